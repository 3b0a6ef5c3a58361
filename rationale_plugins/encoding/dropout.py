"""Dropout masks that depend on the sequence and not on its batch.

The sampled backward pass encodes some sequences again in a different batch, and is unbiased only
if they get the same masks. So each step draws one long noise vector, and each sequence draws an
offset into that vector for each dropout site.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from rationale_plugins.common.devices import copy_to_device

SITES_PER_LAYER = 3
_OFFSET_COUNT = 1 << 20


def get_dropout_rates(model: torch.nn.Module) -> set[float]:
    """Return the nonzero dropout rates that `model` applies in its current mode."""
    if not model.training:
        return set()
    return {module.p for module in model.modules() if isinstance(module, torch.nn.Dropout)} - {0}


@dataclass(frozen=True)
class DropoutMasks:
    # For each dropout rate: 0 where an element is dropped, 1 / (1 - rate) elsewhere.
    noise: dict[float, Tensor]
    # Shape: (sequences, sites)
    offsets: Tensor

    @classmethod
    def draw_for_model(cls, model: Any, sequence_count: int, max_length: int) -> Self | None:
        """Draw one step's masks for sequences padded to `max_length`, or None without dropout."""
        if not (rates := get_dropout_rates(model)):
            return None
        config = model.config
        widths = [config.hidden_size, config.num_attention_heads * max_length]
        if config.model_type == "modernbert":
            widths.append(config.intermediate_size)
        max_mask_size = max_length * max(widths)
        site_count = SITES_PER_LAYER * config.num_hidden_layers + 1
        ones = torch.ones(_OFFSET_COUNT + max_mask_size, device=model.device)
        noise = {rate: torch.nn.functional.dropout(ones, rate) for rate in sorted(rates)}
        offsets = torch.randint(_OFFSET_COUNT, (sequence_count, site_count), device=model.device)
        return cls(noise, offsets)

    def select_sequences(self, indices: list[int]) -> Self:
        return replace(self, offsets=self.offsets[copy_to_device(indices, self.offsets.device)])

    def read_mask(self, rate: float, offsets: Tensor, width: int) -> Tensor:
        """Return the mask of shape (len(offsets), width) that starts at `offsets` in the noise."""
        return self.noise[rate].unfold(0, width, 1).index_select(0, offsets)
