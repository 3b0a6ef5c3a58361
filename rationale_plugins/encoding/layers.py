"""The submodules of each BERT-like architecture, under one set of names."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers.activations import GELUActivation

from rationale_plugins.encoding.attention import PositionEncoding, get_padded_length
from rationale_plugins.encoding.relative_positions import RelativePositions, has_v3_attention
from rationale_plugins.encoding.rotary_positions import RotaryPositions, has_static_rotation
from rationale_plugins.encoding.tokenizer import ROBERTA_MODEL_TYPES

Operation = Callable[[Any], Tensor]


def _cast_inputs(states: Tensor) -> Tensor:
    """Cast `states` once for the three projections, unless their gradients would sum in bf16."""
    is_cast = not states.requires_grad and torch.is_autocast_enabled(states.device.type)
    return states.bfloat16() if is_cast else states


def _return_input(states: Tensor) -> Tensor:
    return states


class _KeyProjection:
    """The key projection with a zero bias.

    The bias adds a constant to a query's scores, so it does not change the attention weights. In
    some checkpoints it is so large that the scores lose their precision in bf16.
    """

    def __init__(self, linear: torch.nn.Linear) -> None:
        self.weight, self._bias = linear.weight, linear.bias

    @property
    def bias(self) -> Tensor:
        return self._bias * 0  # Distributed training expects a gradient for every parameter.

    def __call__(self, rows: Tensor) -> Tensor:
        return torch.nn.functional.linear(rows, self.weight, self.bias)


class _LinearSlice:
    """Slice `index` of `count` equal slices of the outputs of `linear`, which may lack a bias."""

    def __init__(self, linear: torch.nn.Linear, index: int = 0, count: int = 1) -> None:
        bias = linear.weight.new_zeros(linear.out_features) if linear.bias is None else linear.bias
        self.weight, self.bias = linear.weight.chunk(count)[index], bias.chunk(count)[index]

    def __call__(self, rows: Tensor) -> Tensor:
        return torch.nn.functional.linear(rows, self.weight, self.bias)


@dataclass(frozen=True)
class GatedActivation:
    """Applies `activation` to the first half of each row, and multiplies it by the second."""

    activation: Operation

    def __call__(self, rows: Tensor) -> Tensor:
        inputs, gates = rows.chunk(2, 1)
        return self.activation(inputs) * gates


class SublayerOutput(NamedTuple):
    """The end of a sublayer: a projection, dropout, the residual connection and a layer norm."""

    dense: Operation
    dropout: float
    norm: Operation


class Layer(NamedTuple):
    query: Operation
    key: Operation
    value: Operation
    heads: int
    attention_dropout: float
    attention_output: SublayerOutput
    intermediate: Operation
    activation: Operation
    output: SublayerOutput
    # The preprocessing that the query, key and value projections have in common.
    prepare_inputs: Callable[[Tensor], Any] = _cast_inputs
    positions: PositionEncoding = PositionEncoding()
    # ModernBERT normalizes each sublayer's input, and has its dropout after the activation.
    attention_input_norm: Operation = _return_input
    intermediate_input_norm: Operation = _return_input
    intermediate_dropout: float = 0.0

    @property
    def has_gelu(self) -> bool:
        return isinstance(self.activation, GELUActivation)

    def replace_linears(self, convert: Callable[[Any], Operation]) -> Layer:
        """Return a copy with `convert(linear)` in place of each linear layer."""
        first, second = self.attention_output, self.output
        return self._replace(
            query=convert(self.query),
            key=convert(self.key),
            value=convert(self.value),
            attention_output=first._replace(dense=convert(first.dense)),
            intermediate=convert(self.intermediate),
            output=second._replace(dense=convert(second.dense)),
        )


def has_known_layers(model: Any) -> bool:
    if model.config.model_type == "deberta-v2":
        return bool(has_v3_attention(model.config))
    if model.config.model_type == "modernbert":
        return has_static_rotation(model.config)
    is_known = model.config.model_type in {"bert", "distilbert", *ROBERTA_MODEL_TYPES}
    return is_known and not getattr(model.config, "is_decoder", False)


def get_layers(model: Any) -> list[Layer]:
    if model.config.model_type == "distilbert":
        return [_wrap_distilbert_layer(layer) for layer in model.transformer.layer]
    if model.config.model_type == "deberta-v2":
        max_length = get_padded_length(model.config.max_position_embeddings, model.device)
        tables = RelativePositions.build_tables(model.encoder, max_length)
        return list(map(_wrap_bert_layer, model.encoder.layer, tables, strict=True))
    if model.config.model_type == "modernbert":
        max_length = get_padded_length(model.config.max_position_embeddings, model.device)
        rotary_tables = RotaryPositions.build_tables(model, max_length)
        return [_wrap_modernbert_layer(model, layer, rotary_tables) for layer in model.layers]
    return [_wrap_bert_layer(layer) for layer in model.encoder.layer]


def _wrap_bert_layer(layer: Any, relative_positions: RelativePositions | None = None) -> Layer:
    attention = layer.attention.self
    if relative_positions is None:
        query, key, value = attention.query, _KeyProjection(attention.key), attention.value
    else:  # Here the key bias does matter: it is multiplied by each distance's query.
        query, key, value = attention.query_proj, attention.key_proj, attention.value_proj
    first, second = (
        SublayerOutput(module.dense, module.dropout.p, module.LayerNorm)
        for module in (layer.attention.output, layer.output)
    )
    return Layer(
        query,
        key,
        value,
        attention.num_attention_heads,
        attention.dropout.p,
        first,
        layer.intermediate.dense,
        layer.intermediate.intermediate_act_fn,
        second,
        positions=PositionEncoding(relative=relative_positions),
    )


def _wrap_distilbert_layer(layer: Any) -> Layer:
    attention, ffn = layer.attention, layer.ffn
    return Layer(
        attention.q_lin,
        _KeyProjection(attention.k_lin),
        attention.v_lin,
        attention.n_heads,
        attention.dropout.p,
        SublayerOutput(attention.out_lin, 0.0, layer.sa_layer_norm),
        ffn.lin1,
        ffn.activation,
        SublayerOutput(ffn.lin2, ffn.dropout.p, layer.output_layer_norm),
    )


def _wrap_modernbert_layer(model: Any, layer: Any, tables: dict[str, RotaryPositions]) -> Layer:
    attention, mlp = layer.attn, layer.mlp
    query, key, value = (_LinearSlice(attention.Wqkv, index, 3) for index in range(3))
    # Without dropout, the module is an `Identity`.
    dropout = getattr(attention.out_drop, "p", 0.0)
    is_local = layer.attention_type == "sliding_attention"
    output_norm = model.final_norm if layer is model.layers[-1] else _return_input
    return Layer(
        query,
        key,
        value,
        model.config.num_attention_heads,
        dropout,
        SublayerOutput(_LinearSlice(attention.Wo), dropout, _return_input),
        _LinearSlice(mlp.Wi),
        GatedActivation(mlp.act),
        SublayerOutput(_LinearSlice(mlp.Wo), 0.0, output_norm),
        positions=PositionEncoding(
            rotary=tables[layer.attention_type],
            window=model.config.sliding_window if is_local else None,
        ),
        attention_input_norm=layer.attn_norm,
        intermediate_input_norm=layer.mlp_norm,
        intermediate_dropout=mlp.drop.p,
    )
