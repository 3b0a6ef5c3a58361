"""The exception for invalid user input, and helpers that propagate it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """An invalid file, row or setting. The message names its location and the cause."""


@contextmanager
def add_error_context(location: str) -> Iterator[None]:
    """Prefix `location` to the message of any `InputError` that the block raises."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}") from None


def split_into_batches[Item](
    items: Iterable[Item], is_full: Callable[[list[Item], Item], bool]
) -> Iterator[list[Item]]:
    """Yield `items` in batches, starting a new one when `is_full(batch, next_item)` is true.

    If `items` raises `InputError`, the incomplete batch is yielded before the error propagates.
    """
    batch: list[Item] = []
    try:
        for item in items:
            if is_full(batch, item) and batch:
                yield batch
                batch = []
            batch.append(item)
    except InputError:
        if batch:
            yield batch
        raise
    if batch:
        yield batch
