"""Splitting sequences into chunks whose activations fit in memory."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

CPU_CHUNK_TOKENS = 1536
# Small enough to stay in a CPU's caches, and to give each thread several chunks.
CPU_INFERENCE_CHUNK_TOKENS = 768
GPU_INFERENCE_CHUNK_TOKENS = 32768
# In a padded chunk, the shortest sequence has at least this fraction of the longest one's length.
MIN_PADDED_FILL = 0.7
_MIN_GPU_CHUNK_TOKENS = 1024
# Bytes that training stores per token, layer and hidden unit, with and without flash attention.
_FLASH_ACTIVATION_BYTES, _PORTABLE_ACTIVATION_BYTES = 40, 160
# The gradients, their graph buffer and Adam's two moments each have the size of the weights.
_WEIGHT_COPY_COUNT = 4


def split_chunks(lengths: NDArray[np.int64], token_limit: int, min_fill: float) -> list[list[int]]:
    """Group the indices of `lengths` into chunks of at most `token_limit` tokens, longest first.

    A longer sequence gets a chunk of its own. Within a chunk, the shortest sequence is at least
    `min_fill` times the longest. The last chunk is filled first, since it is not recomputed.
    """
    order = np.argsort(-lengths, kind="stable")[::-1]
    sorted_lengths = lengths[order]
    offsets = np.concatenate([[0], sorted_lengths.cumsum()])
    min_lengths = min_fill * sorted_lengths
    chunks, start = [], 0
    while start < len(order):
        token_end = offsets.searchsorted(offsets[start] + token_limit, "right") - 1
        fill_end = min_lengths.searchsorted(sorted_lengths[start], "right")
        end = max(min(int(token_end), int(fill_end)), start + 1)
        chunks.append(order[start:end][::-1].tolist())
        start = end
    return chunks[::-1]


def estimate_gpu_chunk_tokens(model: Any, uses_flash: bool) -> int:
    """Return a power of two of tokens whose training activations fit in half the free memory."""
    device, config = model.device, model.config
    cached_bytes = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    weight_bytes = sum(parameter.nbytes for parameter in model.parameters())
    free_bytes = torch.cuda.mem_get_info(device)[0] + cached_bytes
    activation_bytes = (free_bytes - _WEIGHT_COPY_COUNT * weight_bytes) // 2
    unit_bytes = _FLASH_ACTIVATION_BYTES if uses_flash else _PORTABLE_ACTIVATION_BYTES
    token_count = activation_bytes // (unit_bytes * config.hidden_size * config.num_hidden_layers)
    return 1 << (max(token_count, _MIN_GPU_CHUNK_TOKENS).bit_length() - 1)
