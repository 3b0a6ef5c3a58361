"""Replacements for `torch.load` and `torch.save` in AllenNLP's checkpointer and trainer."""

import os
from typing import Any

import numpy as np
import torch

from rationale_plugins.common.atomic import replace_atomically

# Checkpoints store learning rates and metrics as NumPy scalars.
_NUMPY_GLOBALS: list[Any] = [np.float64().__reduce__()[0], np.dtype, np.dtypes.Float64DType]


def load_checkpoint(*args: Any, **kwargs: Any) -> Any:
    """Call `torch.load`, allowing NumPy floats. `weights_only` still prevents code execution."""
    allowed = torch.serialization.get_safe_globals()
    with torch.serialization.safe_globals([item for item in _NUMPY_GLOBALS if item not in allowed]):
        return torch.load(*args, **kwargs)


def save_checkpoint(state: Any, path: str | os.PathLike) -> None:
    """Write `state` to `path` atomically, raising `OSError` if the write fails."""
    with replace_atomically(path) as temporary_path:
        try:
            torch.save(state, temporary_path)
        except RuntimeError as error:
            raise OSError(f"cannot write {path}; is the disk full?") from error
