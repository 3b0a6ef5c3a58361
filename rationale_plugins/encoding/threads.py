"""Encoding chunks in parallel, each with a fraction of the CPU's threads.

Most of a layer's operations are too small to parallelize, and oneDNN compiles a kernel on one
thread. So parallel chunks scale much better than parallel operations.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

# More workers would mostly wait for the GIL, and each holds a chunk's activations.
_MAX_WORKERS = 8


def run_in_parallel(jobs: Sequence[Callable[[], Tensor]]) -> list[Tensor]:
    """Return the results of `jobs`, which must need no gradient and no random numbers."""
    thread_count = torch.get_num_threads()
    max_workers = max(min(len(jobs) // 2, _MAX_WORKERS), 1)
    worker_count = max(count for count in range(1, max_workers + 1) if thread_count % count == 0)
    if worker_count == 1:
        return [job() for job in jobs]
    executor = ThreadPoolExecutor(
        worker_count, initializer=torch.set_num_threads, initargs=(thread_count // worker_count,)
    )
    try:
        return list(executor.map(lambda job: torch.no_grad()(job)(), jobs))
    finally:
        executor.shutdown(cancel_futures=True)
        # Otherwise, threads that start later would inherit the workers' thread count.
        torch.set_num_threads(thread_count)
