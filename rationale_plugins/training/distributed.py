"""Distributed training on shards of unequal length.

`DistributedDataParallel` requires a gradient for every parameter in every process and step. A
process may have no examples left, or none with an oracle, so this module averages the gradients.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, compress, repeat
from typing import Any

import torch
import torch.distributed as dist
from allennlp.nn.parallel import DdpAccelerator, DdpWrappedModel
from allennlp.nn.util import dist_reduce, dist_reduce_sum
from overrides import overrides

from rationale_plugins.common.distributed import gather_from_processes


class BroadcastAccelerator(DdpAccelerator):
    """Broadcasts rank 0's initial weights. The trainer must call `average_gradients`."""

    @overrides(check_signature=False)
    def wrap_model(self, model: Any) -> tuple[Any, DdpWrappedModel]:
        for tensor in model.to(self.cuda_device).state_dict().values():
            dist.broadcast(tensor, 0)
        return model, DdpWrappedModel(model, self.local_rank, self.world_size)


def average_gradients(model: torch.nn.Module) -> None:
    """Average `model`'s gradients over processes. One that is None in all of them stays None."""
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    has_gradient = torch.tensor([int(parameter.grad is not None) for parameter in trainable])
    if not (parameters := list(compress(trainable, dist_reduce_sum(has_gradient).tolist()))):
        return
    gradients = [
        torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        for parameter in parameters
    ]
    # Shape: (total_parameter_size,)
    flat_gradients = torch.cat([gradient.flatten() for gradient in gradients])
    dist.all_reduce(flat_gradients.div_(dist.get_world_size()))
    sizes = [parameter.numel() for parameter in parameters]
    for parameter, gradient in zip(parameters, flat_gradients.split(sizes), strict=True):
        parameter.grad = gradient.view_as(parameter)


def reduce_boolean_buffers(model: torch.nn.Module) -> None:
    """Set each Boolean buffer of `model` to its logical OR over processes."""
    for buffer in model.buffers():
        if buffer.dtype == torch.bool:
            buffer.copy_(dist_reduce(buffer.int(), dist.ReduceOp.MAX))


class EqualLengthLoader:
    """Gives `loader` the longest shard's length, so learning rates agree across processes.

    With `pad_batches`, it yields empty batches until that shard ends. Upstream truncates it.
    """

    def __init__(self, loader: Any, pad_batches: bool) -> None:
        self._loader, self._pad_batches = loader, pad_batches
        self.reader = getattr(loader, "reader", None)
        self.set_target_device = loader.set_target_device
        self.iter_instances = loader.iter_instances
        try:
            self._length = max(gather_from_processes(len(loader)))
        except TypeError:
            self._length = -1

    def __len__(self) -> int:
        if self._length < 0:
            raise TypeError("a lazy loader has no length")
        return self._length

    def __iter__(self) -> Iterator[Any]:
        return _pad_with_empty_batches(self._loader) if self._pad_batches else iter(self._loader)


def _pad_with_empty_batches(loader: Iterable[Any]) -> Iterator[Any]:
    batch: dict[str, Any]
    for batch in chain(loader, repeat({})):
        if not dist_reduce_sum(int(bool(batch))):
            return
        yield batch
