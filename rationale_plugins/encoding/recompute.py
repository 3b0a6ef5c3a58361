"""Activation checkpointing: recompute activations in the backward pass instead of storing them.

torch's own `checkpoint` keeps each chunk's autograd graph. Those many small objects fragment the
heap, so that memory still grows with the number of chunks.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor


def get_random_state(device: torch.device) -> Tensor:
    """Return the state of the generator that dropout on `device` uses."""
    return torch.cuda.get_rng_state(device) if device.type == "cuda" else torch.get_rng_state()


@contextmanager
def fork_random_state(device: torch.device, state: Tensor | None = None) -> Iterator[None]:
    """Set the generator of `device` to `state`, if any. Restore it and the CPU's on exit."""
    is_cuda = device.type == "cuda"
    with torch.random.fork_rng([device] if is_cuda else []):
        if state is not None and is_cuda:
            torch.cuda.set_rng_state(state, device)
        elif state is not None:
            torch.set_rng_state(state)
        yield


class Recomputed(torch.autograd.Function):
    """Applied to `(compute, *parameters)`. Both calls of `compute` get the same random state."""

    @staticmethod
    def forward(ctx: Any, compute: Callable[[], Tensor], *parameters: Tensor) -> Tensor:
        ctx.compute, ctx.parameters = compute, parameters
        ctx.random_state = get_random_state(parameters[0].device)
        return compute()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        with fork_random_state(ctx.parameters[0].device, ctx.random_state), torch.enable_grad():
            outputs = ctx.compute()
        return None, *torch.autograd.grad(outputs, ctx.parameters, gradients, allow_unused=True)
