"""Early exit for low-scoring sentences. The remaining sentences run through every layer."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import torch
from allennlp.common.util import lazy_groups_of
from numpy.typing import NDArray
from overrides import overrides
from torch import Tensor

from rationale_plugins.common.errors import InputError
from rationale_plugins.encoding.encoder import Encoder
from rationale_plugins.encoding.staged import StagedEncoding
from rationale_plugins.selection.classifier import Evidence
from rationale_plugins.selection.modules import losses
from rationale_plugins.selection.modules.candidates import Candidates
from rationale_plugins.selection.modules.shared_wordpieces import (
    FEATURE_COUNT,
    compute_overlap_features,
)

_RECALLS = torch.linspace(0, 1, 1001)
_MAX_FIT_SENTENCES = 30_000
# Fewer rows cannot estimate a recall near 1.
_MIN_FIT_ROWS = 100
_FOLD_COUNT = 4
_L2_PENALTY = 100.0

# Maps rows and their inputs' vectors, (inputs, hidden), to the unscreened model's evidence.
EvidenceSelector = Callable[[list[Candidates], Tensor], list[Evidence]]


class Screen(torch.nn.Module):
    """A linear sentence scorer after each of `layers`, fitted to the full model's selections.

    A sentence is dropped if its score is more than a margin below that of its row's top
    `max_sentences`. The margins are the smallest that keep the selected sentences in a fraction
    `recall` of the rows, under cross-validation.
    """

    # Each is flattened from (stages, values per stage).
    weight: Tensor
    shared_weight: Tensor
    margins: Tensor
    # `max_sentences`, then the depths.
    fitted_for: Tensor

    def __init__(
        self, encoder: Encoder, layers: int | list[int], recall: float, max_sentences: int
    ) -> None:
        config = encoder.transformer.config
        depths = [layers] if isinstance(layers, int) else sorted(set(layers))
        if not encoder.is_packed:
            raise InputError(
                "screen_layers requires a packed encoder, such as BERT or RoBERTa; "
                f"got {config.model_type}"
            )
        if not (depths and depths[0] >= 0 and depths[-1] < config.num_hidden_layers):
            raise InputError(
                f"screen_layers must be from 0 to {config.num_hidden_layers - 1}; got {layers}"
            )
        if not 0 < recall <= 1:
            raise InputError(f"screen_recall must be in (0, 1]; got {recall}")
        super().__init__()
        self._depths, self.recall, self._max_sentences = depths, recall, max_sentences
        self.register_buffer("fitted_for", torch.tensor([max_sentences, *depths]))
        self.register_buffer("weight", torch.zeros(len(depths) * 3 * encoder.hidden_size))
        self.register_buffer("shared_weight", torch.zeros(len(depths) * FEATURE_COUNT))
        self.register_buffer("margins", torch.full([len(depths) * len(_RECALLS)], torch.inf))

    @overrides(check_signature=False)
    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *args: Any) -> None:
        """Validate the stored screen. An older one lacks `fitted_for` and `shared_weight`."""
        stored_settings = state.setdefault(f"{prefix}fitted_for", self.fitted_for).tolist()
        stored_size = len(state.get(f"{prefix}weight", ()))
        if (stored_settings, stored_size) != (self.fitted_for.tolist(), len(self.weight)):
            raise InputError(
                f"this model has no screen for screen_layers={self._depths} and max_sentences="
                f"{self._max_sentences}; fit one in a run of 0 epochs, or set screen_layers to null"
            )
        state.setdefault(f"{prefix}shared_weight", torch.zeros_like(self.shared_weight))
        super()._load_from_state_dict(state, prefix, *args)

    def forward(self, encoder: Encoder, rows: list[Candidates]) -> tuple[list[Candidates], Tensor]:
        """Return `rows` without their dropped sentences, and their vectors, (inputs, hidden)."""
        staged, overlap_features, offsets = _prepare_stages(encoder, rows)
        recall_index = int(torch.searchsorted(_RECALLS, self.recall - 1e-6))
        margins = self.margins[recall_index :: len(_RECALLS)].tolist()
        state_weights = self.weight.chunk(len(margins))
        overlap_weights = self.shared_weight.view(-1, FEATURE_COUNT).T.cpu().numpy()
        # Shape: (inputs, stages)
        overlap_scores = overlap_features.numpy() @ overlap_weights
        active_indices = np.arange(offsets[-1])
        for stage, (depth, margin) in enumerate(zip(self._depths, margins, strict=True)):
            # Shape: (active inputs, 3 * hidden)
            states = staged.advance_to_depth(active_indices, depth)
            scores = (states * state_weights[stage]).sum(1).cpu().numpy()
            scores += overlap_scores[active_indices, stage]
            row_scores = np.split(scores, active_indices.searchsorted(offsets[1:-1]))
            # The query alone is never dropped: it competes when predicting from the rationale.
            gaps = np.concatenate([[0, *self._compute_gaps(values[1:])] for values in row_scores])
            active_indices = active_indices[gaps <= margin]
        keep_masks = np.split(np.isin(np.arange(offsets[-1]), active_indices), offsets[1:-1])
        screened_rows = [
            replace(row, sentences=dict(compress(row.sentences.items(), keep_mask[1:])))
            for row, keep_mask in zip(rows, keep_masks, strict=True)
        ]
        return screened_rows, staged.finish_encoding(active_indices)

    @torch.no_grad()
    def fit_stages(
        self, encoder: Encoder, rows: Sequence[Candidates], selector: EvidenceSelector
    ) -> None:
        """Fit each stage's weights and margins to the selections of `selector` on `rows`."""
        rows = [row for row in rows if len(row.sentences) > self._max_sentences]
        if len(rows) < _MIN_FIT_ROWS:
            raise InputError(
                f"screen_layers requires at least {_MIN_FIT_ROWS} examples with more than "
                f"max_sentences={self._max_sentences} sentences; got {len(rows)}"
            )
        stride = math.ceil(sum(len(row.sentences) for row in rows) / _MAX_FIT_SENTENCES)
        rows = rows[:: min(stride, len(rows) // _MIN_FIT_ROWS)]
        # For each stage and row: (sentences, 3 * hidden + FEATURE_COUNT)
        stage_features: list[list[Tensor]] = [[] for _ in self._depths]
        targets, selection_masks = [], []
        for batch in lazy_groups_of(rows, 32):
            staged, overlap_features, offsets = _prepare_stages(encoder, batch)
            indices, input_counts = np.arange(offsets[-1]), np.diff(offsets).tolist()
            for depth, features in zip(self._depths, stage_features, strict=True):
                states = staged.advance_to_depth(indices, depth).cpu()
                batch_features = torch.cat([states, overlap_features], 1).half()
                features += [values[1:] for values in batch_features.split(input_counts)]
            for row, evidence in zip(
                batch, selector(batch, staged.finish_encoding(indices)), strict=True
            ):
                targets.append(torch.tensor(evidence.sentence_scores)[list(row.sentences)])
                rationale = evidence.rationale or ()
                selection_masks.append([index in rationale for index in row.sentences])
        weights = torch.stack([_fit_regression(features, targets) for features in stage_features])
        self.weight.copy_(weights[:, :-FEATURE_COUNT].flatten())
        self.shared_weight.copy_(weights[:, -FEATURE_COUNT:].flatten())
        required_margins = [
            self._compute_required_margins(features, targets, selection_masks)
            for features in stage_features
        ]
        self.margins.copy_(_tabulate_margins(torch.tensor(required_margins)))

    def _compute_required_margins(
        self, features: list[Tensor], targets: list[Tensor], selection_masks: list[list[bool]]
    ) -> list[float]:
        """Return each row's smallest margin that keeps its selection, by cross-validation."""
        margins, row_indices = [], np.arange(len(features))
        for fold in np.array_split(row_indices, _FOLD_COUNT):
            training = np.delete(row_indices, fold)
            weight = _fit_regression(
                [features[index] for index in training], [targets[index] for index in training]
            )
            for index in fold:
                gaps = self._compute_gaps((features[index].float() @ weight).numpy())
                margins.append(float(gaps[selection_masks[index]].max(initial=0)))
        return margins

    def _compute_gaps(self, scores: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return each score's distance below the top `max_sentences`, whose own gap is 0."""
        if len(scores) <= self._max_sentences:
            return np.zeros_like(scores)
        return (np.sort(scores)[-self._max_sentences] - scores).clip(min=0)


def _prepare_stages(
    encoder: Encoder, rows: list[Candidates]
) -> tuple[StagedEncoding, Tensor, NDArray[np.int64]]:
    """Return the staged pass, the inputs' overlap features, and input offsets, (rows + 1,)."""
    row_inputs = [row.build_inputs() for row in rows]
    # The query alone is as long as the query segment of its row's other inputs.
    query_lengths = [len(inputs[0].ids) for inputs in row_inputs for _ in inputs]
    staged = StagedEncoding(
        encoder, [tokens for inputs in row_inputs for tokens in inputs], query_lengths
    )
    features = torch.from_numpy(np.concatenate([compute_overlap_features(row) for row in rows]))
    return staged, features, np.cumsum([0, *map(len, row_inputs)])


def _tabulate_margins(required_margins: Tensor) -> Tensor:
    """Map `required_margins`, (stages, rows), to margins flattened from (stages, recalls).

    At each recall, every stage's margin is at the same rank among its required margins.
    """
    sorted_margins = required_margins.sort().values
    # Shape: (rows,). The lowest rank at which the row passes every stage.
    ranks = torch.searchsorted(sorted_margins, required_margins).amax(0)
    recall_ranks = ranks.float().quantile(_RECALLS, interpolation="higher").long()
    return sorted_margins[:, recall_ranks].flatten()


def _fit_regression(features: list[Tensor], targets: list[Tensor]) -> Tensor:
    """Return the weights of a conditional logistic regression over each row's sentences."""
    # Shape: (sentences, features)
    inputs = torch.cat([values.float() - values.float().mean(0) for values in features])
    scale = inputs.std(0).clamp(min=1e-6)
    # The penalty suits the many hidden-state features, so weaken it for the overlap features.
    scale[-FEATURE_COUNT:] /= 5
    inputs /= scale
    counts = list(map(len, features))
    # Shape of each: (rows, sentences)
    target_weights, mask = losses.pad_candidates(torch.cat(targets).float(), counts)
    weight = torch.zeros(inputs.size(1))
    optimizer = torch.optim.LBFGS([weight], max_iter=40, line_search_fn="strong_wolfe")

    def compute_loss() -> Tensor:
        scores = torch.full(mask.shape, -1e9).masked_scatter(mask, inputs @ weight)
        log_probs = scores.log_softmax(1)
        errors = log_probs.exp() * target_weights.sum(1, keepdim=True) - target_weights
        weight.grad = (errors[mask] @ inputs + _L2_PENALTY * weight) / len(counts)
        penalty = _L2_PENALTY * weight @ weight / 2
        return (penalty - (target_weights * log_probs).sum()) / len(counts)

    optimizer.step(compute_loss)
    return weight / scale
