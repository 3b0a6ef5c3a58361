"""Attention within each of many packed sequences, on any device.

Each sequence is padded to one of a few lengths, and adjacent sequences of one padded length form a
group that is computed in one call. That also limits the number of distinct shapes, each of which
costs a kernel compilation on a CPU.
"""

import math
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from rationale_plugins.common.devices import copy_to_device
from rationale_plugins.encoding.dropout import DropoutMasks
from rationale_plugins.encoding.relative_positions import QUERY_SCALE, RelativePositions
from rationale_plugins.encoding.rotary_positions import RotaryPositions

_MAX_SHORT_LENGTH = 64
# Each group launches its own kernels, so a GPU gets fewer groups with more padding.
_GPU_MULTIPLE = 64
# Above this length, the scores are stored only if dropout requires it.
_MAX_UNFUSED_LENGTH = 512
# Local attention takes this many queries at a time. It is a multiple of every padding multiple.
_WINDOW_BLOCK_SIZE = 128
# The bias outside the window. It is finite, because a padding query may have no token in reach.
_OUTSIDE_WINDOW_BIAS = -1e9
_LOG2_E = math.log2(math.e)
# Unnormalized weights whose sum is in this range have not overflowed or underflowed bf16.
_SAFE_SUM_RANGE = 2.0**-90, 2.0**90


def get_padded_length(length: Any, device: torch.device) -> Any:
    """Round up `length`, an integer or an array: on a CPU to a multiple of 8, or of 16 above 64."""
    multiple = 8 + 8 * (length > _MAX_SHORT_LENGTH) if device.type == "cpu" else _GPU_MULTIPLE
    return -(-length // multiple) * multiple


class PositionEncoding(NamedTuple):
    """How a layer's attention depends on positions. In BERT it does not."""

    relative: RelativePositions | None = None
    rotary: RotaryPositions | None = None
    # The maximum distance between a query and the keys that it attends to.
    window: int | None = None

    @property
    def ignores_key_bias(self) -> bool:
        """Whether a vector that is added to every key leaves the attention weights unchanged."""
        return self.relative is None and self.rotary is None


class _Group(NamedTuple):
    sequences: slice
    # Shape: (sequences * heads, 1, padded length). 0 for a token, minus infinity for padding.
    bias: Tensor


class GroupedAttention:
    """Attention for sequences of `lengths`. A slot is one head's vector at one padded position."""

    def __init__(self, lengths: NDArray[np.int64], heads: int, device: torch.device) -> None:
        padded_lengths = get_padded_length(lengths, device)
        token_offsets = lengths.cumsum() - lengths
        slot_offsets = (padded_lengths.cumsum() - padded_lengths) * heads
        # Shape: (tokens,)
        first_slots = np.repeat(slot_offsets - token_offsets, lengths) + np.arange(lengths.sum())
        head_strides = np.repeat(padded_lengths, lengths)
        # Shape: (tokens * heads,). The slot of each row of a (tokens * heads, head size) matrix.
        slots = (first_slots[:, None] + head_strides[:, None] * np.arange(heads)).ravel()
        # Shape: (slots,). The inverse of `slots`. Padding reads the first row of its sequence.
        source_rows = np.repeat(token_offsets * heads, padded_lengths * heads)
        source_rows[slots] = np.arange(len(slots))
        bias = np.full(len(source_rows), -np.inf, np.float32)
        bias[slots] = 0

        self._heads = heads
        self._source_rows, self._slots = (
            copy_to_device(source_rows, device),
            copy_to_device(slots, device),
        )
        self._padding_slots = copy_to_device(np.flatnonzero(bias != 0), device)
        groups = list(_group_lengths(padded_lengths.tolist(), device))
        self._slot_counts = [(span.stop - span.start) * heads * length for span, length in groups]
        biases = copy_to_device(bias, device).split(self._slot_counts)
        self._groups = [
            _Group(span, group_bias.view(-1, 1, length))
            for (span, length), group_bias in zip(groups, biases, strict=True)
        ]

    def __call__(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        masks: DropoutMasks | None,
        rate: float,
        site: int,
        positions: PositionEncoding,
    ) -> Tensor:
        """Each tensor is (tokens, hidden), but `query` may be (sequences, hidden), for `[CLS]`."""
        head_size = key.size(1) // self._heads
        every_token = len(query) == len(key)
        if every_token:
            queries = self._pad_groups(query.view(-1, head_size))
        else:
            queries = query.view(-1, head_size).split([len(group.bias) for group in self._groups])
        keys = self._pad_groups(key.view(-1, head_size))
        values = self._pad_groups(value.view(-1, head_size))
        outputs = []
        for group, *inputs in zip(self._groups, queries, keys, values, strict=True):
            # Shape: (sequences * heads, padded length or 1, head size)
            q, k, v = (tensor.view(len(group.bias), -1, head_size) for tensor in inputs)
            bias, dropout_mask = group.bias, None
            if positions.relative is not None:
                q = q * QUERY_SCALE
                bias = positions.relative.compute_bias(q, k).add_(bias.to(q.dtype))
            if positions.rotary is not None:
                q, k = map(positions.rotary.rotate_vectors, (q, k))
            if masks is not None:
                mask_size = self._heads * q.size(1) * k.size(1)
                dropout_mask = masks.read_mask(
                    rate, masks.offsets[group.sequences, site], mask_size
                )
            if positions.window is None or k.size(1) <= positions.window + 1:
                output = _attend_group(q, k, v, bias, dropout_mask)
            else:
                output = _attend_locally(q, k, v, bias, dropout_mask, positions.window)
            outputs.append(output.reshape(-1, head_size))
        output = torch.cat(outputs)
        if every_token:
            output = _gather_rows(output, self._slots, self._source_rows, self._padding_slots)
        return output.view_as(query)

    def _pad_groups(self, rows: Tensor) -> tuple[Tensor, ...]:
        return _gather_rows(rows, self._source_rows, self._slots, None).split(self._slot_counts)


def _group_lengths(lengths: list[int], device: torch.device) -> Iterator[tuple[slice, int]]:
    """Yield each run of equal `lengths` with that length. On a CPU, run sizes are powers of two."""
    start = 0
    for length, run in groupby(lengths):
        end = start + len(list(run))
        while remaining := end - start:
            count = 1 << (remaining.bit_length() - 1) if device.type == "cpu" else remaining
            yield slice(start, start + count), length
            start += count


def _attend_locally(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor,
    dropout_mask: Tensor | None,
    window: int,
) -> Tensor:
    """Run `_attend_group` on the keys within `window` of each query, in linear time."""
    positions = torch.arange(key.size(1), device=key.device)
    outputs = []
    for start in range(0, query.size(1), _WINDOW_BLOCK_SIZE):
        rows = slice(start, min(start + _WINDOW_BLOCK_SIZE, query.size(1)))
        columns = slice(max(start - window, 0), rows.stop + window)
        # Shape: (rows, columns)
        is_outside = (positions[rows, None] - positions[columns]).abs() > window
        block_bias = bias[:, :, columns] + is_outside * _OUTSIDE_WINDOW_BIAS
        block_mask = None
        if dropout_mask is not None:
            block_mask = dropout_mask.view(len(query), query.size(1), -1)[:, rows, columns]
        inputs = query[:, rows], key[:, columns], value[:, columns]
        outputs.append(_attend_group(*inputs, block_bias, block_mask).view_as(inputs[0]))
    return torch.cat(outputs, 1)


def _attend_group(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor, dropout_mask: Tensor | None
) -> Tensor:
    """`query`, `key` and `value` are (sequences * heads, padded length, head size)."""
    bias = bias.to(query.dtype)
    # On a CPU, the fused kernel takes two to four times as long in bf16.
    is_cpu_bf16 = query.is_cpu and query.dtype == torch.bfloat16
    if dropout_mask is None and (not is_cpu_bf16 or key.size(1) > _MAX_UNFUSED_LENGTH):
        query, key, value, bias = (tensor[:, None] for tensor in (query, key, value, bias))
        return scaled_dot_product_attention(query, key, value, bias)
    if dropout_mask is not None or torch.is_grad_enabled():
        return _attend_with_softmax(query, key, value, bias, dropout_mask)
    # Most of a softmax's time goes to subtracting the maximum, which is seldom necessary.
    scale = query.size(2) ** -0.5 * _LOG2_E
    weights = torch.baddbmm(bias, query, key.mT, beta=_LOG2_E, alpha=scale).exp2_()
    sums = weights.sum(2, keepdim=True)
    output = torch.bmm(weights, value).div_(sums)
    if not (clamped_sums := sums.clamp(*_SAFE_SUM_RANGE)).equal(sums):
        # Recompute only these heads, so that the rounding of other sequences does not change.
        unsafe = (clamped_sums != sums).any(1)[:, 0]
        inputs = query[unsafe], key[unsafe], value[unsafe], bias[unsafe]
        output[unsafe] = _attend_with_softmax(*inputs, None)
    return output


def _attend_with_softmax(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor, dropout_mask: Tensor | None
) -> Tensor:
    scores = torch.baddbmm(bias, query, key.mT, alpha=query.size(2) ** -0.5)
    # A softmax over short rows is faster in fp32. Over long rows, the cast costs more.
    weights = (scores.float() if key.size(1) <= _MAX_SHORT_LENGTH else scores).softmax(2)
    if dropout_mask is not None:
        weights = weights * dropout_mask.view_as(weights)
    return torch.bmm(weights.to(value.dtype), value)


def _gather_rows(rows: Tensor, indices: Tensor, inverse: Tensor, unread: Tensor | None) -> Tensor:
    if not rows.requires_grad:
        return rows.index_select(0, indices)
    return _InvertibleGather.apply(rows, indices, inverse, unread)


class _InvertibleGather(torch.autograd.Function):
    """`rows[indices]`, whose gradient is a gather by `inverse` and is zero for `unread` rows."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, indices: Tensor, inverse: Tensor, unread: Any) -> Tensor:
        ctx.inverse, ctx.unread = inverse, unread
        return rows.index_select(0, indices)

    @staticmethod
    def backward(ctx: Any, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        gradient = output_gradients[0].index_select(0, ctx.inverse)
        if ctx.unread is not None:
            gradient.index_fill_(0, ctx.unread, 0)
        return gradient, None, None, None
