"""Two ways to read the next batch while a GPU works on the current one."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor


def prefetch_batches[T](batches: Iterator[list[T]]) -> Iterator[list[T]]:
    """Yield non-empty `batches`, reading one in advance. An error follows the batches before it."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(next, batches, None)
        while batch := future.result():
            future = executor.submit(next, batches, None)
            yield batch


def pipeline_batches[Batch, Result](
    batches: Iterator[Batch], start: Callable[[Batch], Callable[[], list[Result]]]
) -> Iterator[Result]:
    """Yield the results of `batches` in order. An error follows the results before it.

    `start` queues a batch on the device and returns a function that waits for its results. While
    the device works, the caller consumes the previous results and the next batch is read. This
    uses one thread, because a second would delay every kernel launch by holding the GIL.
    """
    finish: Callable[[], list[Result]] = list
    while True:
        try:
            batch = next(batches)
        except StopIteration:
            yield from finish()
            return
        except Exception:
            yield from finish()
            raise
        results = finish()
        finish = start(batch)
        yield from results
