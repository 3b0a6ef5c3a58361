"""Device selection and non-blocking transfers."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rationale_plugins.common.errors import InputError

type Indices = NDArray[np.int64]

# CUDA may block on a larger copy from pageable memory.
_MAX_UNPINNED_BYTES = 1 << 16


def copy_to_device(values: Any, device: torch.device) -> torch.Tensor:
    """Copy `values` to `device` as a tensor, without waiting for the kernels queued there."""
    tensor = torch.as_tensor(values)
    if device.type == "cuda" and tensor.is_cpu and tensor.nbytes > _MAX_UNPINNED_BYTES:
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


def select_by_index(values: torch.Tensor, indices: Any) -> torch.Tensor:
    """Return `values[indices]`, with a non-blocking copy of `indices` to the device."""
    return values[copy_to_device(indices, values.device)]


def resolve_cuda_device(cuda_device: int | None) -> int:
    """Validate and return `cuda_device` (-1 is the CPU). `None` selects the GPU if there is one."""
    if cuda_device is None:
        return torch.cuda.current_device() if torch.cuda.is_available() else -1
    if cuda_device >= torch.cuda.device_count():
        raise InputError(f"there is no GPU {cuda_device}; device -1 is the CPU")
    return cuda_device
