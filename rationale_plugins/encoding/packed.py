"""BERT's forward pass on packed sequences, with Hugging Face's own parameters.

The linear layers get one (tokens, hidden) matrix with no padding. If only `[CLS]` is requested,
the last layer computes only those rows.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rationale_plugins.common.devices import copy_to_device
from rationale_plugins.encoding.attention import GroupedAttention
from rationale_plugins.encoding.dropout import SITES_PER_LAYER, DropoutMasks
from rationale_plugins.encoding.layers import Layer, SublayerOutput
from rationale_plugins.encoding.tokenizer import Tokens, get_position_offset

_EMBEDDING_SITE = -1


def get_lengths(sequences: Sequence[Tokens]) -> NDArray[np.int64]:
    return np.array([len(sequence.ids) for sequence in sequences])


def pack_sequences(sequences: Sequence[Tokens], padding_lengths: Any = ()) -> NDArray[np.int32]:
    """Return the fields of a `PackedBatch` as one array, so that one transfer uploads them.

    `padding_lengths` are the lengths, possibly 0, of dummy sequences that follow `sequences`.
    """
    lengths = np.concatenate([get_lengths(sequences), np.asarray(padding_lengths, np.int64)])
    offsets = np.concatenate([[0], lengths.cumsum()])
    padding = np.zeros(offsets[-1] - offsets[len(sequences)], np.int32)
    ids, type_ids = zip(*sequences, strict=True)
    positions = np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)
    positions[offsets[len(sequences)] :] = 0
    cls_indices = offsets[:-1].clip(max=offsets[-1] - 1)
    fields = [*ids, padding, *type_ids, padding, positions, cls_indices, offsets]
    return np.concatenate(fields, dtype=np.int32)


class PackedBatch(NamedTuple):
    # Shape: (tokens,)
    ids: Tensor
    type_ids: Tensor
    positions: Tensor
    # Shape: (sequences,)
    cls_indices: Tensor
    # Shape: (sequences + 1,). Sequence i has the tokens from offsets[i] to offsets[i + 1].
    offsets: Tensor

    @classmethod
    def split_buffer(cls, buffer: Tensor, sequence_count: int) -> Self:
        """Return views of `buffer`, which holds the result of `pack_sequences`."""
        token_count = (len(buffer) - 2 * sequence_count - 1) // 3
        return cls(*buffer.split([token_count] * 3 + [sequence_count, sequence_count + 1]))

    @classmethod
    def upload_sequences(cls, sequences: Sequence[Tokens], device: torch.device) -> Self:
        return cls.split_buffer(copy_to_device(pack_sequences(sequences), device), len(sequences))


class Kernels(Protocol):
    """The operations that differ between backends. `site` numbers the model's dropout sites.

    `rows` and `queries` hold either every token or only the first token of each sequence.
    """

    def apply_dropout(self, rows: Tensor, rate: float, site: int) -> Tensor: ...

    def compute_attention(
        self, layer: Layer, queries: Tensor, states: Tensor, site: int
    ) -> Tensor: ...


class _GroupedKernels:
    """Kernels for any device and precision, with dropout masks that can be reproduced."""

    def __init__(
        self, batch: PackedBatch, lengths: NDArray[np.int64], heads: int, masks: DropoutMasks | None
    ) -> None:
        device = batch.ids.device
        self._positions, self._masks = batch.positions, masks
        self._sequence_indices = copy_to_device(np.repeat(np.arange(len(lengths)), lengths), device)
        self._attention = GroupedAttention(lengths, heads, device)

    def apply_dropout(self, rows: Tensor, rate: float, site: int) -> Tensor:
        if self._masks is None or not rate:
            return rows
        offsets, width = self._masks.offsets[:, site], rows.size(1)
        if len(rows) > len(offsets):
            offsets = offsets[self._sequence_indices] + self._positions * width
        return rows * self._masks.read_mask(rate, offsets, width)

    def compute_attention(self, layer: Layer, queries: Tensor, states: Tensor, site: int) -> Tensor:
        inputs = layer.prepare_inputs(states)
        query_inputs = inputs if queries is states else layer.prepare_inputs(queries)
        query, key, value = layer.query(query_inputs), layer.key(inputs), layer.value(inputs)
        masks = self._masks if layer.attention_dropout else None
        rate = layer.attention_dropout
        return self._attention(query, key, value, masks, rate, site, layer.positions)


def encode_sequences(
    model: Any,
    layers: Sequence[Layer],
    sequences: Sequence[Tokens],
    masks: DropoutMasks | None,
    every_token: bool = False,
    states: Tensor | None = None,
) -> Tensor:
    """Run `run_layers` with the grouped kernels, which are fastest on length-sorted `sequences`."""
    batch = PackedBatch.upload_sequences(sequences, model.device)
    kernels = _GroupedKernels(batch, get_lengths(sequences), layers[0].heads, masks)
    return run_layers(model, layers, batch, kernels, every_token, states)


def run_layers(
    model: Any,
    layers: Sequence[Layer],
    batch: PackedBatch,
    kernels: Kernels,
    every_token: bool,
    states: Tensor | None = None,
) -> Tensor:
    """Return the output of `layers`: (tokens, hidden) if `every_token`, else (sequences, hidden).

    `states` replaces the embeddings of `model`, for `layers` that do not start at its first layer.
    """

    def add_residual(output: SublayerOutput, update: Tensor, residual: Tensor, site: int) -> Tensor:
        update = kernels.apply_dropout(output.dense(update), output.dropout, site)
        return output.norm(residual + update)

    # Shape: (tokens, hidden)
    if states is None:
        states = kernels.apply_dropout(*_embed_tokens(model, batch), _EMBEDDING_SITE)
    for depth, layer in enumerate(layers):
        site = SITES_PER_LAYER * depth
        queries = inputs = layer.attention_input_norm(states)
        if not every_token and depth == len(layers) - 1:
            queries, states = (rows.index_select(0, batch.cls_indices) for rows in (inputs, states))
        attended = kernels.compute_attention(layer, queries, inputs, site)
        states = add_residual(layer.attention_output, attended, states, site + 1)
        # Shape: (tokens or sequences, intermediate)
        intermediate = layer.activation(layer.intermediate(layer.intermediate_input_norm(states)))
        if layer.intermediate_dropout:  # Then the output has none, so they can share a site.
            intermediate = kernels.apply_dropout(intermediate, layer.intermediate_dropout, site + 2)
        states = add_residual(layer.output, intermediate, states, site + 2)
    return states


def _embed_tokens(model: Any, batch: PackedBatch) -> tuple[Tensor, float]:
    """Return the embeddings of `batch` before dropout, and their dropout rate."""
    embeddings = model.embeddings
    if model.config.model_type == "modernbert":
        return embeddings.norm(embeddings.tok_embeddings(batch.ids)), embeddings.drop.p
    states = embeddings.word_embeddings(batch.ids)
    if getattr(embeddings, "token_type_embeddings", None) is not None:
        states = states + embeddings.token_type_embeddings(batch.type_ids)
    if embeddings.position_embeddings is not None:
        positions = batch.positions + get_position_offset(model.config)
        states = states + embeddings.position_embeddings(positions)
    return embeddings.LayerNorm(states), embeddings.dropout.p
