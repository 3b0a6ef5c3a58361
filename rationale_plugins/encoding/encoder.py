"""Encoding any number of sequences, in working memory that does not depend on that number."""

import logging
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rationale_plugins.common.devices import select_by_index
from rationale_plugins.common.errors import InputError
from rationale_plugins.encoding import chunking, packed, padded
from rationale_plugins.encoding.attention import get_padded_length
from rationale_plugins.encoding.backends import cuda
from rationale_plugins.encoding.backends.cuda_graphs import GraphCache
from rationale_plugins.encoding.backends.onednn import can_use_onednn
from rationale_plugins.encoding.dropout import DropoutMasks, get_dropout_rates
from rationale_plugins.encoding.layer_cache import InferenceLayerCache
from rationale_plugins.encoding.layers import Layer, get_layers, has_known_layers
from rationale_plugins.encoding.precision import (
    create_autocast,
    get_max_int8_error,
    validate_precision,
)
from rationale_plugins.encoding.recompute import Recomputed
from rationale_plugins.encoding.sampling import SampledBackward
from rationale_plugins.encoding.threads import run_in_parallel
from rationale_plugins.encoding.tokenizer import Tokens

logger = logging.getLogger(__name__)

# With more chunks than this, storing the last one saves little time, so a CPU halves their size.
_MAX_FULL_SIZE_CHUNKS = 5
# The graphs' memory pool is kept between steps, so they get a fraction of a chunk's memory.
_GRAPH_MEMORY_DIVISOR = 4


class Request(NamedTuple):
    """The input of one call, and the decisions that hold for all of its chunks."""

    sequences: Sequence[Tokens]
    lengths: NDArray[np.int64]
    every_token: bool
    masks: DropoutMasks | None
    uses_cuda_backend: bool


class Encoder(torch.nn.Module):
    """Wraps a Hugging Face encoder and returns its last layer's vectors.

    # Parameters

    transformer : `PreTrainedModel`
    precision : `str`
        The precision of matrix multiplications: `auto`, `int8`, `bf16` or `fp32`.
    backward_share : `float`, optional
        The fraction of a call's sequences that get a backward pass (see `sampling`). The default
        is the exact gradient, which a GPU also computes wherever sampling would not be faster.
    chunk_tokens : `int`, optional
        The number of tokens that are encoded at a time. Training stores one chunk's activations
        and recomputes the others. On a GPU, the default depends on the free memory.
    """

    def __init__(
        self,
        transformer: Any,
        precision: str = "auto",
        backward_share: float | None = None,
        chunk_tokens: int | None = None,
    ) -> None:
        super().__init__()
        if backward_share is not None and not 0 < backward_share <= 1:
            raise InputError(f"backward_share must be null or in (0, 1]; got {backward_share}")
        self.transformer = transformer
        self.precision = validate_precision(precision)
        self.backward_share = backward_share
        self.chunk_tokens = chunk_tokens
        self.is_packed = has_known_layers(transformer)
        self._inference_layers = InferenceLayerCache()
        self._graphs = GraphCache()
        self._gpu_training_tokens: int | None = None
        # Lowered by each out-of-memory error.
        self._max_chunk_tokens = sys.maxsize
        self.train()

    @property
    def hidden_size(self) -> int:
        return self.transformer.config.hidden_size

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self._inference_layers.clear()
        if self.backward_share is not None and not self.is_packed:
            # Hugging Face's dropout cannot give a sample the masks that it had in the first pass.
            self.transformer.eval()
        return self

    def forward(self, sequences: Sequence[Tokens]) -> Tensor:
        """Return the `[CLS]` vectors of `sequences`, in order. Shape: (sequences, hidden)."""
        request = self._create_request(sequences, every_token=False)
        if self.backward_share is None or not self._should_sample(request):
            return self._encode_indices(request, list(range(len(sequences))))
        budget = max(self.backward_share * len(sequences), 1)
        encode = partial(self._encode_indices, request)
        return SampledBackward.apply(encode, len(sequences), budget, *self._get_trainable())

    def encode_tokens(self, sequences: Sequence[Tokens]) -> Tensor:
        """Return every token's vector, with an exact gradient. Shape: (tokens, hidden)."""
        request = self._create_request(sequences, every_token=True)
        return self._encode_indices(request, list(range(len(sequences))))

    def _create_request(self, sequences: Sequence[Tokens], every_token: bool) -> Request:
        lengths, uses_cuda_backend = packed.get_lengths(sequences), self.uses_cuda_backend
        masks = None
        if self.is_packed and not uses_cuda_backend:
            max_length = get_padded_length(int(lengths.max()), self.transformer.device)
            masks = DropoutMasks.draw_for_model(self.transformer, len(sequences), max_length)
        return Request(sequences, lengths, every_token, masks, uses_cuda_backend)

    @property
    def uses_cuda_backend(self) -> bool:
        # The backend has no rotary embeddings and no local attention.
        is_modernbert = self.transformer.config.model_type == "modernbert"
        is_allowed = self.is_packed and self.precision != "fp32" and not is_modernbert
        return is_allowed and cuda.supports_model(self.transformer)

    def _should_sample(self, request: Request) -> bool:
        if not (self.training and torch.is_grad_enabled()):
            return False
        if not request.uses_cuda_backend:
            return True
        # The exact gradient of a small batch is one graph, and flash dropout depends on the batch.
        is_large = int(request.lengths.sum()) > cuda.MAX_GRAPH_TOKENS
        return is_large and not get_dropout_rates(self.transformer)

    def _encode_indices(self, request: Request, indices: list[int]) -> Tensor:
        """Encode the sequences at `indices`. On an out-of-memory error, halve the chunks."""
        lengths = request.lengths[indices]
        while True:
            token_limit = self._get_token_limit(lengths)
            try:
                return self._encode_in_chunks(request, indices, token_limit)
            except torch.OutOfMemoryError:
                if (chunk_size := min(token_limit, int(lengths.sum()))) <= lengths.max():
                    raise
            self._graphs.clear_graphs()
            self._max_chunk_tokens = chunk_size // 2
            logger.warning(
                "The GPU is out of memory; retrying with chunk_tokens=%d", chunk_size // 2
            )

    def _encode_in_chunks(self, request: Request, indices: list[int], token_limit: int) -> Tensor:
        graph_limit = min(cuda.MAX_GRAPH_TOKENS, token_limit // _GRAPH_MEMORY_DIVISOR)
        lengths = request.lengths[indices]
        if request.uses_cuda_backend and lengths.sum() <= token_limit:
            graphs = self._graphs if request.lengths.sum() <= graph_limit else None
            return self._encode_chunk(request, indices, graphs=graphs)

        chunks = self.split_chunks(lengths, token_limit)
        jobs = [
            partial(self._encode_chunk, request, [indices[i] for i in chunk]) for chunk in chunks
        ]
        # Autograd visits the last chunk first, so that chunk's activations can be stored.
        trainable = self._get_trainable() if torch.is_grad_enabled() and len(jobs) > 1 else []
        recomputed_count = len(jobs) - 1 if trainable else 0
        # One context for all chunks, so that those without gradients share one cast of the weights.
        with self.create_autocast():
            vectors = [Recomputed.apply(job, *trainable) for job in jobs[:recomputed_count]]
            vectors += self.run_jobs(
                jobs[recomputed_count:], request.sequences[0], request.every_token
            )
        if self.training or torch.is_grad_enabled():
            # A fused optimizer changes the weights without incrementing their versions.
            self._inference_layers.clear()
        # For each vector, the position of its sequence in `indices`.
        positions = np.concatenate(chunks)
        if request.every_token:
            positions = positions.repeat(lengths[positions])
        return select_by_index(torch.cat(vectors), positions.argsort(stable=True)).to(
            self.transformer.dtype
        )

    def _encode_chunk(
        self,
        request: Request,
        indices: list[int],
        layers: list[Layer] | None = None,
        graphs: GraphCache | None = None,
    ) -> Tensor:
        chunk, base_model = [request.sequences[i] for i in indices], self.transformer.base_model
        if request.uses_cuda_backend:
            return cuda.encode_sequences(base_model, chunk, request.every_token, graphs)
        with self.create_autocast():
            if not self.is_packed:
                return padded.encode_sequences(self.transformer, chunk, request.every_token)
            masks = request.masks and request.masks.select_sequences(indices)
            layers = layers or self._get_layers(chunk[0])
            return packed.encode_sequences(base_model, layers, chunk, masks, request.every_token)

    def run_jobs(
        self, jobs: Sequence[Callable[[Any], Tensor]], sample: Tokens, every_token: bool = False
    ) -> list[Tensor]:
        """Call each of `jobs` with the layers to encode one chunk. `sample` is any sequence."""
        if not self.is_packed:
            return [job(None) for job in jobs]
        # A pass that is repeated for its gradient must not be in int8.
        requested = "fp32" if self.training else self.precision
        max_int8_error = get_max_int8_error(requested, self.hidden_size, every_token)
        layers = self._get_layers(sample, max_int8_error)
        if can_use_onednn(self.transformer):
            return run_in_parallel([partial(job, layers) for job in jobs])
        return [job(layers) for job in jobs]

    def _get_layers(self, sample: Tokens, max_int8_error: float = 0) -> list[Layer]:
        base_model = self.transformer.base_model
        if torch.is_grad_enabled():
            return get_layers(base_model)
        with self.create_autocast():
            return self._inference_layers(base_model, max_int8_error, sample)

    def create_autocast(self) -> torch.autocast:
        return create_autocast(self.precision, self.transformer.device)

    def _get_trainable(self) -> list[torch.nn.Parameter]:
        return [parameter for parameter in self.parameters() if parameter.requires_grad]

    def split_chunks(
        self, lengths: NDArray[np.int64], token_limit: int | None = None
    ) -> list[list[int]]:
        """Group the indices of `lengths` into chunks. See `chunking.split_chunks`."""
        min_fill = 0 if self.is_packed else chunking.MIN_PADDED_FILL
        return chunking.split_chunks(
            lengths, token_limit or self._get_token_limit(lengths), min_fill
        )

    def _get_token_limit(self, lengths: NDArray[np.int64]) -> int:
        if self.transformer.device.type == "cuda":
            return min(self.chunk_tokens or self._get_gpu_token_limit(), self._max_chunk_tokens)
        limit = min(self.chunk_tokens or chunking.CPU_CHUNK_TOKENS, self._max_chunk_tokens)
        if self.is_packed and can_use_onednn(self.transformer):
            return min(limit, chunking.CPU_INFERENCE_CHUNK_TOKENS)
        has_many_chunks = lengths.sum() > _MAX_FULL_SIZE_CHUNKS * limit
        return limit // 2 if torch.is_grad_enabled() and has_many_chunks else limit

    def _get_gpu_token_limit(self) -> int:
        if not torch.is_grad_enabled():
            return chunking.GPU_INFERENCE_CHUNK_TOKENS
        if self._gpu_training_tokens is None:
            self._gpu_training_tokens = chunking.estimate_gpu_chunk_tokens(
                self.transformer, self.uses_cuda_backend
            )
        return self._gpu_training_tokens
