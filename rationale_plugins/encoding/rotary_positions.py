"""Rotary position embeddings (Su et al. 2021), as ModernBERT applies them."""

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor


def has_static_rotation(config: Any) -> bool:
    """Return whether the angles of the ModernBERT `config` are independent of the input length."""
    return all(
        config.rope_parameters[name]["rope_type"] == "default" for name in config.layer_types
    )


class RotaryPositions(NamedTuple):
    # Shape: (max length, head size)
    cosines: Tensor
    sines: Tensor

    @classmethod
    def build_tables(cls, model: Any, max_length: int) -> dict[str, Self]:
        """Return the tables of each layer type of `model`, for sequences of up to `max_length`."""
        positions = torch.arange(max_length, device=model.device)
        # The module reads only the dtype and the device of its first argument.
        weight = model.final_norm.weight
        return {
            layer_type: cls(*model.rotary_emb(weight, positions, layer_type))
            for layer_type in set(model.config.layer_types)
        }

    def rotate_vectors(self, vectors: Tensor) -> Tensor:
        """Rotate `vectors`, (sequences * heads, length, head size), by their positions' angles."""
        length = vectors.size(1)
        first_half, second_half = vectors.chunk(2, 2)
        perpendicular = torch.cat([-second_half, first_half], 2)
        rotated = torch.addcmul(vectors * self.cosines[:length], perpendicular, self.sines[:length])
        return rotated.to(vectors.dtype)
