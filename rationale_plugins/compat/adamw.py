"""A replacement for the removed `transformers.AdamW`, on torch's fused kernel."""

from collections.abc import Iterable
from typing import Any

import torch

# At this step count, beta ** step is 0 and both bias corrections are 1.
_SATURATED_STEP = 2.0**24


class AdamW(torch.optim.AdamW):
    """Optimizes `params`. `correct_bias=False` gives BERT's optimizer, which the papers used."""

    def __init__(self, params: Iterable[Any], correct_bias: bool = True, **kwargs: Any) -> None:
        super().__init__(params, fused=True, **kwargs)
        for group in self.param_groups:
            if not group.get("correct_bias", correct_bias):
                for parameter in group["params"]:
                    self.state[parameter] = {
                        "step": torch.tensor(_SATURATED_STEP, device=parameter.device),
                        "exp_avg": torch.zeros_like(parameter),
                        "exp_avg_sq": torch.zeros_like(parameter),
                    }
