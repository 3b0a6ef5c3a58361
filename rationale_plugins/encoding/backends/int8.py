"""Encoder layers with int8 matrix multiplications, for CPU inference.

Activations are quantized dynamically with one scale per token, so no value is clipped and no
sequence affects another's output. Outlier channels would dominate that scale, so part of each
channel's magnitude is first moved into the weights (SmoothQuant, Xiao et al. 2023). Magnitudes
are calibrated on a fixed batch of random wordpieces, so they depend only on the weights.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rationale_plugins.encoding import packed
from rationale_plugins.encoding.backends.probe import verify_operators
from rationale_plugins.encoding.layers import GatedActivation, Layer, get_layers
from rationale_plugins.encoding.tokenizer import Tokens

CALIBRATION_BATCH_SIZE, CALIBRATION_LENGTH = 8, 32
# Adding this to a float32 rounds it to an integer, which its lowest byte then holds.
ROUNDING_OFFSET = 1.5 * 2**23
# Relative error of one linear layer. Quantization alone causes up to 0.01.
PROBE_TOLERANCE = 0.03


class _Scheme(NamedTuple):
    """The quantization parameters for one distribution of inputs."""

    is_centered: bool
    zero_point: int
    # SmoothQuant's alpha: the exponent of the channel magnitude that moves into the weights.
    migration_strength: float


_SYMMETRIC = _Scheme(True, 128, 0.5)
# For the outputs of an activation function, which are mostly near 0 and never far below it.
_ASYMMETRIC = _Scheme(False, 40, 0.4)


class _QuantizedInputs(NamedTuple):
    values: Tensor  # Shape: (tokens, input_size), uint8
    scales: Tensor  # Shape: (tokens, 1)


class _Quantizer:
    """Quantizes the input that `linears` share, calibrated on `samples` (tokens, input_size)."""

    def __init__(self, samples: Tensor, linears: list[Any], scheme: _Scheme) -> None:
        self.zero_point, alpha = scheme.zero_point, scheme.migration_strength
        # Shape of each tensor below: (input_size,)
        self.mean = samples.mean(0)
        self.center = self.mean * scheme.is_centered
        magnitudes = _clamp_to_median((samples - self.center).abs().amax(0))
        squared_norms = torch.stack([linear.weight.square().sum(0) for linear in linears]).sum(0)
        self.gains = _clamp_to_median(squared_norms.sqrt()) ** (1 - alpha) / magnitudes**alpha
        self._shift = -self.center * self.gains if scheme.is_centered else None
        self._rounding_offset = torch.full_like(self.mean, ROUNDING_OFFSET + scheme.zero_point)

    def __call__(self, inputs: Tensor) -> _QuantizedInputs:
        """Quantize `inputs` (tokens, input_size). The asymmetric scheme overwrites them."""
        if self._shift is None:
            inputs.mul_(self.gains)
        else:
            inputs = torch.addcmul(self._shift, inputs.float(), self.gains)
        # Shape: (tokens, 1)
        maxima, minima = inputs.amax(1, keepdim=True), inputs.amin(1, keepdim=True)
        scales = torch.maximum(maxima / (255 - self.zero_point), minima / -self.zero_point)
        scales.clamp_(min=1e-30)
        torch.addcmul(self._rounding_offset, inputs, scales.reciprocal(), out=inputs)
        return _QuantizedInputs(inputs.view(torch.int32).to(torch.uint8), scales)


class _QuantizedLinear:
    def __init__(
        self, linear: Any, quantizer: _Quantizer, output_dtype: torch.dtype, is_key: bool = False
    ) -> None:
        # Shape: (output_size, input_size)
        weight = linear.weight / quantizer.gains
        # Shape: (output_size,)
        scales = weight.abs().amax(1).clamp(min=1e-30) / 127
        rounded_weight = (weight / scales[:, None]).round_()
        # The bias makes the output exact for the mean input. Keys omit that output: a term that
        # all keys share does not change attention, and would cost its scores precision.
        smoothed_mean = (quantizer.mean - quantizer.center) * quantizer.gains
        self._bias = -(rounded_weight @ smoothed_mean) * scales
        if not is_key:
            self._bias += linear(quantizer.mean)
        packed_weight = torch.ops.onednn.qlinear_prepack(rounded_weight.to(torch.int8), None)
        self._weight = packed_weight, scales, torch.zeros(len(scales), dtype=torch.long)
        self._zero_point, self._output_dtype = quantizer.zero_point, output_dtype

    def __call__(self, inputs: _QuantizedInputs) -> Tensor:
        # The operator takes one input scale, so the per-token scales and the bias are applied last.
        values, zero_point = inputs.values, self._zero_point
        # Shape: (tokens, output_size)
        outputs = torch.ops.onednn.qlinear_pointwise(
            values, 1.0, zero_point, *self._weight, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self._bias, outputs, inputs.scales, out=outputs).to(self._output_dtype)


@cache
def has_int8_operators() -> bool:
    """Return whether oneDNN's int8 operators match `Linear`, for both quantization schemes."""

    def compute_outputs(linear: torch.nn.Linear, inputs: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        for scheme, samples in ((_SYMMETRIC, inputs), (_ASYMMETRIC, torch.nn.GELU()(inputs))):
            yield _quantize_linear(linear, samples, scheme)(samples.clone()), linear(samples)

    return verify_operators("oneDNN int8", compute_outputs, PROBE_TOLERANCE)


def quantize_layers(
    model: Any, cls_id: int, sep_id: int, attention_dtype: torch.dtype
) -> tuple[list[Layer], float]:
    """Return the int8 layers of `model`, and their error on the calibration batch.

    The error is that of the `[CLS]` vectors, relative to their deviation from the batch mean. The
    batch includes `cls_id` and `sep_id`, whose hidden states are outliers. Queries, keys and
    values are returned in `attention_dtype`.
    """
    batch = _build_calibration_batch(model.config, cls_id, sep_id)
    layers, states = [], None
    with torch.autocast("cpu", enabled=False):
        for layer in get_layers(model):
            samples: dict[Any, Tensor] = {}
            recording_layer = layer.replace_linears(partial(_record_inputs, samples))
            # Shape: (tokens, hidden)
            states = packed.encode_sequences(model, [recording_layer], batch, None, True, states)
            layers.append(_quantize_layer(layer, samples, attention_dtype))
    assert states is not None
    # Shape: (batch, hidden)
    expected = states[:: len(batch[0].ids)]
    errors = packed.encode_sequences(model, layers, batch, None) - expected
    return layers, (errors.norm() / (expected - expected.mean(0)).norm()).item()


def _build_calibration_batch(config: Any, cls_id: int, sep_id: int) -> list[Tokens]:
    length = min(CALIBRATION_LENGTH, config.max_position_embeddings - 2)
    # Cubing favors low ids, which are the frequent wordpieces.
    quantiles = np.random.RandomState(0).random_sample((CALIBRATION_BATCH_SIZE, length)) ** 3
    batch_ids = (quantiles * config.vocab_size).astype(np.int32)
    batch_ids[:, [0, length // 3, -1]] = cls_id, sep_id, sep_id
    type_ids = (np.arange(length) > length // 3) * (getattr(config, "type_vocab_size", 1) > 1)
    return [Tokens(ids, type_ids.astype(np.int32)) for ids in batch_ids]


def _record_inputs(samples: dict[Any, Tensor], linear: Any) -> Callable[[Tensor], Tensor]:
    return lambda inputs: linear(samples.setdefault(linear, inputs))


def _quantize_layer(
    layer: Layer, samples: dict[Any, Tensor], attention_dtype: torch.dtype
) -> Layer:
    projections = [layer.query, layer.key, layer.value]
    shared_quantizer = _Quantizer(samples[layer.key], projections, _SYMMETRIC)

    def convert_linear(linear: Any) -> Callable[[Any], Tensor]:
        if linear in projections:
            is_key = linear is layer.key and layer.positions.ignores_key_bias
            return _QuantizedLinear(linear, shared_quantizer, attention_dtype, is_key)
        is_gated = isinstance(layer.activation, GatedActivation)
        scheme = _ASYMMETRIC if linear is layer.output.dense and not is_gated else _SYMMETRIC
        return _quantize_linear(linear, samples[linear], scheme)

    activation = torch.ops.aten.gelu_ if layer.has_gelu else layer.activation
    quantized_layer = layer.replace_linears(convert_linear)
    return quantized_layer._replace(prepare_inputs=shared_quantizer, activation=activation)


def _quantize_linear(linear: Any, samples: Tensor, scheme: _Scheme) -> Callable[[Tensor], Tensor]:
    quantizer = _Quantizer(samples, [linear], scheme)
    quantized_linear = _QuantizedLinear(linear, quantizer, torch.float32)
    return lambda inputs: quantized_linear(quantizer(inputs))


def _clamp_to_median(magnitudes: Tensor) -> Tensor:
    """Clamp from below: a channel that is small in calibration can be large on real text."""
    return magnitudes.clamp(min=max(magnitudes.median().item(), 1e-6))
