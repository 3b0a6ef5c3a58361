"""The packed forward pass for a GPU: bf16 weights, one QKV projection and flash attention."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import dropout, linear

from rationale_plugins.encoding.layers import Layer
from rationale_plugins.encoding.packed import PackedBatch, run_layers


def encode_batch(
    model: Any,
    layers: Sequence[Layer],
    batch: PackedBatch,
    max_length: int,
    every_token: bool,
    states: Tensor | None = None,
) -> Tensor:
    """Encode `batch`, whose sequences have at most `max_length` tokens. See `run_layers`.

    Nothing is read back from the device, so a CUDA graph can capture this function.
    """
    kernels = _FlashKernels(batch, max_length, model.training)
    with torch.autocast(model.device.type, torch.bfloat16, cache_enabled=False):
        return run_layers(model, _fuse_layers(layers), batch, kernels, every_token, states)


def run_flash_attention(
    query: Tensor, key: Tensor, value: Tensor, offsets: Tensor, max_length: int, rate: float
) -> Tensor:
    """Attend within each sequence of `offsets`. The tensors are (tokens, heads, head size).

    The public `varlen_attn` has no dropout, so this calls the operator that it wraps.
    """
    return torch.ops.aten._flash_attention_forward(
        query, key, value, offsets, offsets, max_length, max_length, rate, False, False
    )[0]


class _FlashKernels:
    def __init__(self, batch: PackedBatch, max_length: int, is_training: bool) -> None:
        self._batch, self._max_length, self._is_training = batch, max_length, is_training

    def apply_dropout(self, rows: Tensor, rate: float, site: int) -> Tensor:
        return dropout(rows, rate, self._is_training)

    def compute_attention(self, layer: Layer, queries: Tensor, states: Tensor, site: int) -> Tensor:
        # Shape: (tokens, heads, head size)
        query, key, value = (
            layer.prepare_inputs(states).view(len(states), 3, layer.heads, -1).unbind(1)
        )
        rate = layer.attention_dropout if self._is_training else 0.0
        output = run_flash_attention(query, key, value, self._batch.offsets, self._max_length, rate)
        output = output.flatten(1)
        return output if queries is states else output.index_select(0, self._batch.cls_indices)


def _fuse_layers(layers: Sequence[Layer]) -> list[Layer]:
    """Return `layers` with bf16 weights, and with `prepare_inputs` as the fused QKV projection."""
    groups = []
    for layer in layers:
        projections: list[list[Any]] = [
            [layer.query, layer.key, layer.value],
            [layer.attention_output.dense],
            [layer.intermediate],
            [layer.output.dense],
        ]
        for modules in projections:
            groups += [[module.weight for module in modules], [module.bias for module in modules]]
    row_counts = [[len(parameter) for parameter in group] for group in groups]
    tensors = iter(_ConcatenateAsBf16.apply(row_counts, *chain.from_iterable(groups)))

    def get_next_linear() -> partial[Tensor]:
        return partial(linear, weight=next(tensors), bias=next(tensors))

    return [
        layer._replace(
            prepare_inputs=get_next_linear(),
            attention_output=layer.attention_output._replace(dense=get_next_linear()),
            intermediate=get_next_linear(),
            output=layer.output._replace(dense=get_next_linear()),
        )
        for layer in layers
    ]


class _ConcatenateAsBf16(torch.autograd.Function):
    """Concatenates groups of fp32 `parameters` in bf16, with one multi-tensor copy for all groups.

    `row_counts` has a list for each group, with the number of rows of each parameter.
    """

    @staticmethod
    def forward(ctx: Any, row_counts: list[list[int]], *parameters: Tensor) -> tuple[Tensor, ...]:
        ctx.row_counts = row_counts
        outputs: list[Tensor] = []
        targets: list[Tensor] = []
        for counts in row_counts:
            first = parameters[len(targets)]
            outputs.append(first.new_empty(sum(counts), *first.shape[1:], dtype=torch.bfloat16))
            targets += outputs[-1].split_with_sizes(counts)
        torch._foreach_copy_(targets, parameters)
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        groups = map(Tensor.split_with_sizes, output_gradients, ctx.row_counts, strict=True)
        sources = list(chain.from_iterable(groups))
        gradients = [source.new_empty(source.shape, dtype=torch.float32) for source in sources]
        torch._foreach_copy_(gradients, sources)
        return None, *gradients
