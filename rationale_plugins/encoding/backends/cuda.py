"""The CUDA backend: flash attention for every batch, and CUDA graphs for small ones."""

import logging
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.backends.cuda import SDPAParams, can_use_flash_attention

from rationale_plugins.encoding import padded
from rationale_plugins.encoding.backends.cuda_graphs import GraphCache
from rationale_plugins.encoding.backends.flash import encode_batch
from rationale_plugins.encoding.layers import get_layers
from rationale_plugins.encoding.packed import PackedBatch, get_lengths, pack_sequences
from rationale_plugins.encoding.recompute import fork_random_state
from rationale_plugins.encoding.tokenizer import Tokens

logger = logging.getLogger(__name__)

# Above this size, the kernels take longer than their launches, and a graph saves nothing.
MAX_GRAPH_TOKENS = 8192
_MIN_BUCKET_STEP = 256
# A graph has one sequence slot for this many tokens.
_TOKENS_PER_SLOT = 16
_MIN_GRAPH_LENGTH = 128
_HEAD_SIZE_MULTIPLE = 8
# The relative error of bf16 outputs and gradients on the probe's model.
_PROBE_TOLERANCE = 0.05


def encode_sequences(
    model: Any, sequences: Sequence[Tokens], every_token: bool, graphs: GraphCache | None
) -> Tensor:
    """Return the last layer's vectors: every token's, or each sequence's first.

    With `graphs`, the batch is padded to one of a few shapes, and that shape's graph is replayed.
    """
    lengths = get_lengths(sequences)
    token_count, max_length = int(lengths.sum()), int(lengths.max())
    if graphs is None:
        batch = PackedBatch.upload_sequences(sequences, model.device)
        return encode_batch(model, get_layers(model), batch, max_length, every_token)

    bucket_size = get_bucket_size(max(token_count, _TOKENS_PER_SLOT * len(sequences)))
    max_length = max(1 << (max_length - 1).bit_length(), _MIN_GRAPH_LENGTH)
    slot_count = bucket_size // _TOKENS_PER_SLOT + bucket_size // _MIN_GRAPH_LENGTH
    # Attention writes no output for a token outside all sequences, so dummies cover the padding.
    dummy_offsets = _MIN_GRAPH_LENGTH * np.arange(slot_count - len(sequences))
    padding_lengths = (bucket_size - token_count - dummy_offsets).clip(0, _MIN_GRAPH_LENGTH)

    def encode_buffer(buffer: Tensor) -> Tensor:
        batch = PackedBatch.split_buffer(buffer, slot_count)
        return encode_batch(model, get_layers(model), batch, max_length, every_token)

    inputs = torch.from_numpy(pack_sequences(sequences, padding_lengths))
    output = graphs.run_graph(model, (bucket_size, max_length, every_token), encode_buffer, inputs)
    return output[: token_count if every_token else len(sequences)]


def get_bucket_size(token_count: int) -> int:
    """Round `token_count` up to a multiple of 256, with at most four sizes for each doubling."""
    step = max(1 << max((token_count - 1).bit_length() - 3, 0), _MIN_BUCKET_STEP)
    return -(-token_count // step) * step


def supports_model(model: Any) -> bool:
    """Return whether this backend can run `model`, a packed architecture, on its device."""
    config, device = model.config, model.device
    if device.type != "cuda" or model.dtype != torch.float32:
        return False
    if getattr(config, "relative_attention", False):  # Flash attention takes no bias.
        return False
    head_size = config.hidden_size // config.num_attention_heads
    return _has_flash_kernel(device, head_size) and verify_backend(device, head_size)


@cache
def _has_flash_kernel(device: torch.device, head_size: int) -> bool:
    with torch.inference_mode(False), torch.enable_grad():
        head = torch.zeros(1, 1, 1, head_size, dtype=torch.bfloat16, device=device)
        head.requires_grad_()
        arguments = SDPAParams(head, head, head, None, 0.1, False, False)
        return head_size % _HEAD_SIZE_MULTIPLE == 0 and can_use_flash_attention(arguments)


@cache
def verify_backend(device: torch.device, head_size: int) -> bool:
    """Return whether a small model's outputs and gradients match Hugging Face's on `device`.

    The backend uses private operators, which any torch release can change. A failure is logged.
    """
    try:
        with (
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast(device.type, enabled=False),
            fork_random_state(device),
        ):
            error = _measure_probe_error(device, head_size)
        if not error <= _PROBE_TOLERANCE:
            raise ValueError(f"relative error {error:.2g}, tolerance {_PROBE_TOLERANCE}")
    except Exception as failure:  # A changed private operator can raise any type.
        logger.warning(
            "The CUDA backend is unusable with torch %s (%s); using slower portable kernels",
            torch.__version__,
            failure,
        )
        return False
    return True


def _measure_probe_error(device: torch.device, head_size: int) -> float:
    torch.default_generator.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=64,
        hidden_size=2 * head_size,
        intermediate_size=2 * head_size,
        num_hidden_layers=1,
        num_attention_heads=2,
        initializer_range=(2 * head_size) ** -0.5,
        attn_implementation="eager",
    )
    model: Any = transformers.BertModel(config, add_pooling_layer=False)
    model.to(device).eval()
    graphs = GraphCache()
    errors = []
    # The second batch replays the graphs that the first one captured.
    for lengths in (5, 40, 17), (33, 9):
        sequences = [
            Tokens(np.arange(length, 0, -1, dtype=np.int32), np.zeros(length, np.int32))
            for length in lengths
        ]
        expected = padded.encode_sequences(model, sequences, every_token=True)
        direction = torch.randn(expected.shape).to(device)
        actual = encode_sequences(model, sequences, True, graphs)
        gradients = [_compute_gradient(model, output, direction) for output in (actual, expected)]
        for value, reference in (actual, expected), gradients:
            errors.append((value - reference).norm() / reference.norm())
    _validate_dropout(model.train(), sequences, direction, graphs)
    return torch.stack(errors).max().item()


def _validate_dropout(
    model: Any, sequences: Sequence[Tokens], direction: Tensor, graphs: GraphCache
) -> None:
    """Raise unless each replay draws new dropout masks, and a seed determines the gradient."""

    def compute_step_gradient() -> Tensor:
        return _compute_gradient(model, encode_sequences(model, sequences, True, graphs), direction)

    with fork_random_state(model.device):
        first, second = compute_step_gradient(), compute_step_gradient()
    repeated = compute_step_gradient()
    if not (repeated - first).norm() < _PROBE_TOLERANCE * (second - first).norm():
        raise ValueError("dropout in a CUDA graph does not follow the random state")


def _compute_gradient(model: Any, output: Tensor, direction: Tensor) -> Tensor:
    gradients = torch.autograd.grad(output, list(model.parameters()), direction)
    return torch.nn.utils.parameters_to_vector(gradients)
