"""The paper's equations on padded tensors.

Shapes: `logits` is (rows, candidates, labels), `labels` is (rows,), and the masks are
(rows, candidates). True marks a real candidate in `mask`, and a gold rationale in `gold_mask`.
Each loss has shape (rows,).
"""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from rationale_plugins.common.devices import copy_to_device


def build_mask(counts: list[int]) -> Tensor:
    """Return `mask`, on the CPU, for rows with these candidate `counts`."""
    return torch.arange(max(counts)) < torch.tensor(counts)[:, None]


def pad_candidates(values: Tensor, counts: list[int]) -> tuple[Tensor, Tensor]:
    """Pad `values`, (sum(counts), ...), with zeros to (rows, candidates, ...). Add its `mask`."""
    mask = build_mask(counts)
    # The indices are computed on the CPU: a boolean index would synchronize with the device.
    indices = copy_to_device(mask.flatten().nonzero()[:, 0], values.device)
    flat = values.new_zeros(mask.numel(), *values.shape[1:]).index_copy_(0, indices, values)
    return flat.unflatten(0, mask.shape), copy_to_device(mask, values.device)


def compute_confidences(logits: Tensor, mask: Tensor) -> Tensor:
    """Return each candidate's maximum over `logits` (Eq. 3), or -inf where `mask` is False."""
    return logits.amax(2).masked_fill(~mask, -torch.inf)


def compute_target_loss(
    logits: Tensor, mask: Tensor, labels: Tensor, temperature: float, label_temperature: float
) -> Tensor:
    """Return Eq. 4 with the candidates' confidences as their scores.

    The gradient also flows through the weights, which is how the model learns to select.
    """
    confidences = compute_confidences(logits, mask)
    return compute_weighted_loss(logits, confidences, labels, temperature, label_temperature)


def compute_weighted_loss(
    logits: Tensor, scores: Tensor, labels: Tensor, temperature: float, label_temperature: float
) -> Tensor:
    """Return Eq. 4: the candidates' cross-entropies, weighted by softmax(scores / temperature).

    `scores` is (rows, candidates), with -inf for padding. `label_temperature` divides `logits`.
    """
    # Shape: (rows, candidates)
    cross_entropies = -_gather_labels((logits / label_temperature).log_softmax(2), labels)
    return ((scores / temperature).softmax(1) * cross_entropies).sum(1)


def compute_rationale_loss(
    logits: Tensor, mask: Tensor, labels: Tensor, gold_mask: Tensor
) -> Tensor:
    """Return the binary cross-entropy of Eq. 6, with half its weight on `gold_mask`."""
    positive_loss = _compute_masked_mean(softplus(-_gather_labels(logits, labels)), gold_mask)
    negative_loss = _compute_masked_mean(softplus(logits.amax(2)), mask & ~gold_mask)
    return (positive_loss + negative_loss) / 2


def combine_losses(label_loss: Tensor, rationale_loss: Tensor, gold_mask: Tensor) -> Tensor:
    """Return the mean of both losses, or `label_loss` for a row with nothing in `gold_mask`."""
    return torch.where(gold_mask.any(1), (label_loss + rationale_loss) / 2, label_loss)


def _gather_labels(values: Tensor, labels: Tensor) -> Tensor:
    """Index `values`, (rows, candidates, labels), by each row's label: (rows, candidates)."""
    return values.gather(2, labels[:, None, None].expand(-1, values.size(1), 1)).squeeze(2)


def _compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum(1) / mask.sum(1).clamp(min=1)
