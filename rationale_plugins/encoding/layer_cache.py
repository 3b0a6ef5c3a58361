"""The layers that prediction prepares once: position tables, and on a CPU prepacked weights."""

import threading
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from rationale_plugins.encoding.backends import onednn
from rationale_plugins.encoding.layers import Layer, get_layers
from rationale_plugins.encoding.tokenizer import Tokens


class InferenceLayerCache:
    """Caches a model's inference layers until a weight changes. A copy or pickle is empty."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.clear()

    def clear(self) -> None:
        # The key and the layers are one attribute, so that other threads see an atomic update.
        self._entry: tuple[Any, list[Layer]] = None, []

    def __call__(self, model: Any, max_int8_error: float, sample: Tokens) -> list[Layer]:
        """Return the layers of `model`: on a CPU, in int8 if their error is below `max_int8_error`.

        Otherwise autocast sets the dtype. `sample` is any input, read for its special tokens.
        """
        is_bf16 = torch.is_autocast_enabled(model.device.type)
        key = max_int8_error, is_bf16, _get_versions(model.parameters())
        with self._lock:
            cached_key, layers = self._entry
            if cached_key != key:
                del layers  # Free the stale layers before building new ones.
                self.clear()
                if onednn.can_use_onednn(model):
                    dtype = torch.bfloat16 if is_bf16 else torch.float32
                    layers = onednn.build_layers(model, dtype, max_int8_error, sample)
                else:
                    layers = get_layers(model)
                self._entry = key, layers
        return layers

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()


def _get_versions(weights: Iterable[Tensor]) -> list[tuple[int, int]]:
    """Return each tensor's address and in-place version. Inference tensors have no version."""
    return [
        (weight.data_ptr(), 0 if weight.is_inference() else weight._version) for weight in weights
    ]
