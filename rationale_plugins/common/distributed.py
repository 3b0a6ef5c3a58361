"""Communication between the processes of a distributed run."""

import torch.distributed as dist


def gather_from_processes[T](value: T) -> list[T]:
    """Return every process's `value`, in rank order. Without a process group, return `[value]`."""
    if not (dist.is_available() and dist.is_initialized()):
        return [value]
    values = [value] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values
