"""Selection of the dtype for the encoder's matrix multiplications."""

import math

import torch

from rationale_plugins.common.errors import InputError

PRECISIONS = ("auto", "int8", "bf16", "fp32")
# Below this range, quantization costs as much as it saves. Above it, no encoder that we measured
# stays within MAX_INT8_ERROR.
INT8_HIDDEN_SIZES = range(256, 513)
# Between the errors of MiniLM and BERT-base. Above it, int8 can change more than 1 label in 200.
MAX_INT8_ERROR = 0.04


def validate_precision(precision: str) -> str:
    """Return `precision`. Raise `InputError` unless it is in `PRECISIONS`."""
    if precision not in PRECISIONS:
        raise InputError(f"precision must be one of {', '.join(PRECISIONS)}; got {precision!r}")
    return precision


def has_fast_bf16(device: torch.device) -> bool:
    """Return whether matrix multiplications on `device` are faster in bf16 than in fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    capabilities = torch.cpu.get_capabilities()
    # Intel's AVX-512 bf16 instructions are slower than fp32. Only AMD's processors have SSE4a.
    has_amd_bf16 = capabilities.get("avx512_bf16") and capabilities.get("sse4a")
    return bool(has_amd_bf16 or capabilities.get("amx_bf16") or capabilities.get("bf16"))


def get_max_int8_error(precision: str, hidden_size: int, returns_all_tokens: bool) -> float:
    """Return the calibration error below which a CPU encoder uses int8. 0 disables int8."""
    capabilities = torch.cpu.get_capabilities()
    # Without VNNI instructions, oneDNN's 16-bit intermediate sums can saturate.
    if not any(capabilities.get(name) for name in ("avx512_vnni", "avx_vnni")):
        return 0
    if precision != "auto":
        return math.inf if precision == "int8" else 0
    # int8 is 1.5 times as fast as fp32, but gains under 15% on fast bf16. Spans have more near
    # ties than labels have: int8 changes over 1% of an annotator's spans.
    if has_fast_bf16(torch.device("cpu")) or returns_all_tokens:
        return 0
    return MAX_INT8_ERROR if hidden_size in INT8_HIDDEN_SIZES else 0


def create_autocast(precision: str, device: torch.device) -> torch.autocast:
    """Return the autocast context for `precision` on `device`.

    Only matrix multiplications use bf16. Weights, the residual stream and layer norms are fp32.
    """
    return torch.autocast(
        device.type,
        torch.bfloat16,
        enabled=precision == "bf16" or (precision != "fp32" and has_fast_bf16(device)),
        # Chunks that shared one cast of a weight would accumulate its gradient in bf16.
        cache_enabled=not torch.is_grad_enabled(),
    )
