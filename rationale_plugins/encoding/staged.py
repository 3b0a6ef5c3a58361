"""An encoder's forward pass in stages, so that the caller can drop sequences after each stage."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from rationale_plugins.common.devices import Indices, copy_to_device, select_by_index
from rationale_plugins.encoding import packed
from rationale_plugins.encoding.backends import flash
from rationale_plugins.encoding.encoder import Encoder
from rationale_plugins.encoding.layers import Layer
from rationale_plugins.encoding.tokenizer import Tokens


class StagedEncoding:
    """Stores the hidden states of `sequences` between stages.

    `split_offsets` has the offset of each sequence's second segment: the sentence of a pair.
    """

    def __init__(
        self, encoder: Encoder, sequences: Sequence[Tokens], split_offsets: Sequence[int]
    ) -> None:
        self._encoder, self._sequences, self._depth = encoder, sequences, 0
        self._lengths = packed.get_lengths(sequences)
        # Shape: (sequences, 3). The offsets of `[CLS]`, the first segment and the second segment.
        starts = [(0, 1, max(offset, 1)) for offset in split_offsets]
        self._segment_starts = np.minimum(starts, self._lengths[:, None])
        self._states: dict[int, Tensor] = {}

    def advance_to_depth(self, indices: Indices, depth: int) -> Tensor:
        """Run the sequences at `indices` up to layer `depth`, and discard the others.

        Returns `[CLS]` and the mean of each segment, concatenated. Shape: (indices, 3 * hidden).
        """
        if not depth:
            width, device = 3 * self._encoder.hidden_size, self._encoder.transformer.device
            return torch.zeros(len(indices), width, device=device)
        summaries = self._run_chunks(indices, partial(self._advance_chunk, depth))
        self._states, self._depth = {index: self._states[index] for index in indices}, depth
        return summaries

    def finish_encoding(self, indices: Indices) -> Tensor:
        """Run the remaining layers on the sequences at `indices`. Return their `[CLS]` vectors."""
        return self._run_chunks(indices, partial(self._encode_chunk, None)).float()

    def _run_chunks(
        self, indices: Indices, run_chunk: Callable[[Indices, list[Layer]], Tensor]
    ) -> Tensor:
        chunks = self._encoder.split_chunks(self._lengths[indices])
        jobs = [partial(run_chunk, indices[chunk]) for chunk in chunks]
        outputs = torch.cat(self._encoder.run_jobs(jobs, self._sequences[0]))
        return select_by_index(outputs, np.argsort(np.concatenate(chunks)))

    def _advance_chunk(self, depth: int, indices: Indices, layers: list[Layer]) -> Tensor:
        # Shape: (tokens, hidden)
        states, lengths = self._encode_chunk(depth, indices, layers), self._lengths[indices]
        self._states.update(zip(indices, states.split(lengths.tolist()), strict=True))
        starts = self._segment_starts[indices] + (lengths.cumsum() - lengths)[:, None]
        token_indices = torch.arange(len(states), device=states.device)
        # Shape: (indices * 3, hidden)
        means = embedding_bag(token_indices, states, copy_to_device(starts.ravel(), states.device))
        return means.view(len(indices), -1)

    def _encode_chunk(self, depth: int | None, indices: Indices, layers: list[Layer]) -> Tensor:
        model, layers = self._encoder.transformer.base_model, layers[self._depth : depth]
        chunk, every_token = [self._sequences[index] for index in indices], depth is not None
        states = torch.cat([self._states.pop(index) for index in indices]) if self._depth else None
        if self._encoder.uses_cuda_backend:
            batch = packed.PackedBatch.upload_sequences(chunk, model.device)
            max_length = int(self._lengths[indices].max())
            return flash.encode_batch(model, layers, batch, max_length, every_token, states)
        with self._encoder.create_autocast():
            return packed.encode_sequences(model, layers, chunk, None, every_token, states)
