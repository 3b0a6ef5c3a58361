"""The sampled backward pass: an unbiased gradient estimate from a few of the encoded sequences.

The forward pass stores no activations. Once the gradient of each sequence's vector is known,
a sample drawn in proportion to those gradients' norms is encoded again and reweighted.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def compute_inclusion_probabilities(norms: Tensor, budget: float) -> Tensor:
    """Return `min(1, scale * norms)` with a sum of `budget`, or 1 for every nonzero norm."""
    # Assuming that the k largest norms have probability 1 gives a lower bound on the scale.
    # The bound is exact for one k.
    tail_sums = norms.sort().values.cumsum(0).flip(0)
    certain_counts = torch.arange(len(norms), device=norms.device)
    scales = torch.where(tail_sums > 0, (budget - certain_counts) / tail_sums, 0)
    return (norms * scales.max()).clamp(max=1)


def draw_systematic_sample(probabilities: Tensor) -> Tensor:
    """Return indices that include each with its probability. Their count varies by at most 1."""
    edges = torch.cat([probabilities.new_zeros(1), probabilities.cumsum(0)])
    return (edges + torch.rand_like(edges[0])).floor().diff().nonzero()[:, 0]


class SampledBackward(torch.autograd.Function):
    """Applied to `(encode, count, budget, *parameters)`. `encode` maps indices to vectors."""

    @staticmethod
    def forward(
        ctx: Any, encode: Callable[[list[int]], Tensor], count: int, budget: float, *parameters: Any
    ) -> Tensor:
        ctx.encode, ctx.budget, ctx.parameters = encode, budget, parameters
        return encode(list(range(count)))

    @staticmethod
    def backward(ctx: Any, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        # Shape: (sequences, hidden)
        (gradient,) = output_gradients
        probabilities = compute_inclusion_probabilities(gradient.double().norm(dim=1), ctx.budget)
        indices = draw_systematic_sample(probabilities)
        if not len(indices):  # The gradient is zero everywhere.
            return None, None, None, *map(torch.zeros_like, ctx.parameters)
        reweighted = (gradient[indices] / probabilities[indices, None]).to(gradient.dtype)
        with torch.enable_grad():
            vectors = ctx.encode(indices.tolist())
        gradients = torch.autograd.grad(vectors, ctx.parameters, reweighted, allow_unused=True)
        return None, None, None, *gradients
