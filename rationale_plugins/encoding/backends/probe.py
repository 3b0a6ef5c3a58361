"""Comparison of torch's private operators, which can change in any release, with `Linear`."""

import logging
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

logger = logging.getLogger(__name__)

ROW_COUNT, INPUT_SIZE, OUTPUT_SIZE = 24, 64, 48


def verify_operators(
    name: str,
    compute_outputs: Callable[[torch.nn.Linear, Tensor], Iterable[tuple[Tensor, Tensor]]],
    tolerance: float,
    device: torch.device | str = "cpu",
) -> bool:
    """Return whether the operators called `name` run and agree with `Linear`. Log a failure.

    `compute_outputs(linear, inputs)` receives a random fp32 layer and its inputs on `device`, and
    yields (actual, expected) pairs. It runs without gradients or autocast. `tolerance` bounds the
    relative error of each pair. The global random state is not used.
    """
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad(), torch.autocast(torch.device(device).type, enabled=False):
        linear = torch.nn.utils.skip_init(torch.nn.Linear, INPUT_SIZE, OUTPUT_SIZE)
        linear.weight.normal_(std=INPUT_SIZE**-0.5, generator=generator)
        linear.bias.normal_(generator=generator)
        inputs = torch.randn(ROW_COUNT, INPUT_SIZE, generator=generator)
        try:
            for actual, expected in compute_outputs(linear.to(device), inputs.to(device)):
                if actual.shape != expected.shape:
                    raise ValueError(f"shape {actual.shape}, expected {expected.shape}")
                error = (actual - expected).norm() / expected.norm()
                if not error <= tolerance:  # Also rejects NaN.
                    raise ValueError(f"relative error {error:.2g}, tolerance {tolerance}")
        except Exception as failure:  # A changed private operator can raise any type.
            logger.warning(
                "The %s operators of torch %s are unusable on this machine (%s); "
                "using slower standard operators",
                name,
                torch.__version__,
                failure,
            )
            return False
    return True
