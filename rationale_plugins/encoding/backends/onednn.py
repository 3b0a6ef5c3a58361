"""Encoder layers for CPU inference, with weights cast and prepacked for oneDNN once.

Prepacking saves a cast and a reorder in each matrix multiplication, and allows GELU to be fused
with it. In fp32, oneDNN is also twice as fast as torch's default on some processors. The
operators are private, so the model's own `Linear` layers are used where they fail the probe.
"""

import logging
from collections.abc import Iterator
from functools import cache
from typing import Any

import torch
from torch import Tensor

from rationale_plugins.encoding.backends.int8 import has_int8_operators, quantize_layers
from rationale_plugins.encoding.backends.probe import verify_operators
from rationale_plugins.encoding.layers import Layer, get_layers
from rationale_plugins.encoding.tokenizer import Tokens

logger = logging.getLogger(__name__)

# The number of input rows for which oneDNN optimizes the weight layout.
TYPICAL_ROW_COUNT = 512
# Relative errors. The fp32 value is below the difference between exact and approximate GELU.
PROBE_TOLERANCES = {torch.float32: 1e-5, torch.bfloat16: 2e-2}


def can_use_onednn(model: Any) -> bool:
    """Return whether `model` is fp32 on a CPU with oneDNN, and gradients are disabled."""
    is_cpu_fp32 = model.device.type == "cpu" and model.dtype == torch.float32
    return is_cpu_fp32 and torch.backends.mkldnn.is_available() and not torch.is_grad_enabled()


class _PrepackedLinear:
    def __init__(self, linear: Any, dtype: torch.dtype, fuse_gelu: bool = False) -> None:
        self._weight = torch.ops.mkldnn._reorder_linear_weight(
            linear.weight.detach().to(dtype), TYPICAL_ROW_COUNT
        )
        self._bias = linear.bias.detach().to(dtype)
        self._post_op: tuple[Any, ...] = ("gelu", [], "none") if fuse_gelu else ("none", [], "")

    def __call__(self, inputs: Tensor) -> Tensor:
        inputs = inputs.to(self._bias.dtype)
        return torch.ops.mkldnn._linear_pointwise(inputs, self._weight, self._bias, *self._post_op)


@cache
def has_float_operators(dtype: torch.dtype) -> bool:
    """Return whether oneDNN's operators match `Linear` in `dtype`, with and without GELU."""

    def compute_outputs(linear: torch.nn.Linear, inputs: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        expected = linear(inputs)
        yield _PrepackedLinear(linear, dtype)(inputs), expected
        yield _PrepackedLinear(linear, dtype, fuse_gelu=True)(inputs), torch.nn.GELU()(expected)

    return verify_operators(f"oneDNN {dtype}", compute_outputs, PROBE_TOLERANCES[dtype])


def build_layers(
    model: Any, dtype: torch.dtype, max_int8_error: float, sample: Tokens
) -> list[Layer]:
    """Return the layers of `model` in int8 if their error is below `max_int8_error`, else `dtype`.

    `sample` is any input, read for its special tokens.
    """
    if max_int8_error and has_int8_operators():
        layers, error = quantize_layers(model, sample.ids[0], sample.ids[-1], dtype)
        logger.debug("The int8 calibration error is %.3f; the limit is %s", error, max_int8_error)
        if error < max_int8_error:
            return layers
    if not has_float_operators(dtype):
        return get_layers(model)
    return [_prepack_layer(layer, dtype) for layer in get_layers(model)]


def _prepack_layer(layer: Layer, dtype: torch.dtype) -> Layer:
    prepacked = layer.replace_linears(
        lambda linear: _PrepackedLinear(
            linear, dtype, layer.has_gelu and linear is layer.intermediate
        )
    )
    return prepacked._replace(activation=torch.nn.Identity()) if layer.has_gelu else prepacked
