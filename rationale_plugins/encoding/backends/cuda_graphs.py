"""CUDA graphs of a module's forward and backward passes, which autograd can call like functions.

A small batch spends most of its time launching kernels. A graph launches all of them at once.
"""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor

from rationale_plugins.compat.gc_utils import pause_gc
from rationale_plugins.encoding.recompute import fork_random_state, get_random_state

# Maps an input buffer on the device to an output tensor. It may use the module's parameters.
Computation = Callable[[Tensor], Tensor]


def capture_graph(run: Callable[[], None], pool: Any) -> Callable[[], None]:
    """Record the kernels of `run` with memory from `pool`, and return their replay function."""
    graph, stream = torch.cuda.CUDAGraph(), _get_capture_stream(torch.cuda.current_device())
    # Collecting an earlier graph would invalidate this capture.
    with pause_gc(), torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
        run()
    return graph.replay


@functools.cache
def _get_capture_stream(device_index: int) -> torch.cuda.Stream:
    """Return one stream for all captures, because a pool reuses memory only within a stream."""
    return torch.cuda.Stream(device_index)


def create_memory_pool() -> Any:
    return torch.cuda.graph_pool_handle()


class GraphCache:
    """The graphs of one module. They share a memory pool, so a replay overwrites the last one's.

    A copy or a pickle starts empty.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.clear_graphs()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def clear_graphs(self) -> None:
        self._signature: list[Any] = []
        self._graphs: dict[Hashable, _Graph] = {}
        self.pool: Any = None
        # One flat buffer for the parameter gradients of all graphs.
        self.gradients: Tensor | None = None
        # The autograd context whose activations are in the pool.
        self.active_context_id: object = None

    def run_graph(
        self, module: torch.nn.Module, key: Hashable, compute: Computation, inputs: Tensor
    ) -> Tensor:
        """Return `compute(inputs)` from the graph for `key`, which is captured on first use.

        `inputs` is on the host. `key` must determine its shape and the behaviour of `compute`.
        """
        parameters, signature = _inspect_module(module)
        trainable = [parameter for parameter in parameters if parameter.requires_grad]
        trainable = trainable if torch.is_grad_enabled() else []
        key = key, module.training, bool(trainable)
        with self.lock:
            if signature != self._signature:
                self.clear_graphs()
                self._signature, self.pool = signature, create_memory_pool()
            if key not in self._graphs:
                self._graphs[key] = _Graph(self, module, compute, inputs, trainable)
            graph = self._graphs[key]
            if trainable:
                return _Replay.apply(self, graph, inputs, *trainable)
            self.active_context_id = None
            return graph.run_forward(inputs)


def _inspect_module(root: torch.nn.Module) -> tuple[list[Tensor], list[Any]]:
    """Return the parameters of `root`, and the values that its graphs depend on.

    This runs on every call, and is several times faster than `root.parameters()`.
    """
    modules: list[Any] = [root]
    parameters: list[Tensor] = []
    rates = []
    for module in modules:
        if module is not None:
            modules += module._modules.values()
            parameters += module._parameters.values()
            if type(module) is torch.nn.Dropout:
                rates.append(module.p)
    parameters = [parameter for parameter in parameters if parameter is not None]
    storage = [(parameter.data_ptr(), parameter.requires_grad) for parameter in parameters]
    return parameters, [storage, rates]


class _BoundComputation(torch.nn.Module):
    """Lets `functional_call` substitute the parameters of `module` while `compute` runs."""

    def __init__(self, module: torch.nn.Module, compute: Computation) -> None:
        super().__init__()
        self.module, self.compute = module, compute

    def forward(self, inputs: Tensor) -> Tensor:
        return self.compute(inputs)


class _Graph:
    """The captured forward pass of `compute`, and its backward pass if anything is `trainable`."""

    def __init__(
        self,
        cache: GraphCache,
        module: torch.nn.Module,
        compute: Computation,
        inputs: Tensor,
        trainable: list[Tensor],
    ) -> None:
        bound = _BoundComputation(module, compute)
        names: dict[Tensor, str] = {tensor: name for name, tensor in bound.named_parameters()}
        self._shapes = [parameter.shape for parameter in trainable]
        self._sizes = [parameter.numel() for parameter in trainable]
        self._has_gradient: list[bool] = []
        self.device = next(iter(names)).device

        def run_forward() -> None:
            with torch.set_grad_enabled(bool(trainable)):
                self._output = torch.func.functional_call(bound, aliases, (self._inputs,))

        def run_backward() -> None:
            gradients = torch.autograd.grad(
                self._output, list(aliases.values()), self._output_gradient, allow_unused=True
            )
            self._has_gradient = [gradient is not None for gradient in gradients]
            targets = [view for view in self._split_gradients(self._gradients) if view is not None]
            sources = [gradient for gradient in gradients if gradient is not None]
            torch._foreach_copy_(targets, sources)

        def create_aliases() -> dict[str, Tensor]:
            # A parameter's own accumulator node is bound to a stream that must not be captured.
            return {names[tensor]: tensor.detach().requires_grad_() for tensor in trainable}

        with (
            torch.inference_mode(False),
            torch.autocast(self.device.type, enabled=False),
            torch.cuda.device_of(next(iter(names))),
            fork_random_state(self.device),
        ):
            self._inputs = inputs.to(self.device, copy=True)
            # One eager pass initializes the libraries, which a capture must not do.
            aliases = create_aliases()
            run_forward()
            if trainable:
                if cache.gradients is None:
                    cache.gradients = trainable[0].new_zeros(sum(self._sizes))
                self._gradients = cache.gradients
                self._output_gradient = torch.zeros_like(self._output)
                run_backward()
            aliases = create_aliases()
            self._replay_forward = capture_graph(run_forward, cache.pool)
            if trainable:
                self._replay_backward = capture_graph(run_backward, cache.pool)

    def run_forward(self, inputs: Tensor) -> Tensor:
        self._inputs.copy_(inputs, non_blocking=True)
        self._replay_forward()
        return self._output.detach().clone()

    def run_backward(self, output_gradient: Tensor) -> list[Tensor | None]:
        self._output_gradient.copy_(output_gradient)
        self._replay_backward()
        return self._split_gradients(self._gradients.clone())

    def _split_gradients(self, flat: Tensor) -> list[Tensor | None]:
        segments = zip(flat.split(self._sizes), self._shapes, self._has_gradient, strict=True)
        return [segment.view(shape) if is_used else None for segment, shape, is_used in segments]


class _Replay(torch.autograd.Function):
    """Applied to `(cache, graph, inputs, *trainable)`."""

    @staticmethod
    def forward(ctx: Any, cache: GraphCache, graph: _Graph, inputs: Tensor, *_: Tensor) -> Tensor:
        ctx.cache, ctx.graph, ctx.inputs = cache, graph, inputs
        ctx.random_state = get_random_state(graph.device)
        ctx.context_id = cache.active_context_id = object()
        return graph.run_forward(inputs)

    @staticmethod
    def backward(ctx: Any, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        with ctx.cache.lock:
            if ctx.cache.active_context_id is not ctx.context_id:
                # A later replay overwrote the activations. Recompute them with the same dropout.
                with fork_random_state(ctx.graph.device, ctx.random_state):
                    ctx.graph.run_forward(ctx.inputs)
            ctx.cache.active_context_id = None
            return None, None, None, *ctx.graph.run_backward(output_gradients[0])
