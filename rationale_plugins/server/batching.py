"""The queue through which the rows of all requests reach the model, in batches.

Inference changes torch's thread count and fills caches that have no locks, so one thread runs it.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.predictions import JsonObject

logger = logging.getLogger(__name__)

# The clients of one batch send their next rows a few milliseconds apart. The queue waits for them
# up to this fraction of that batch's duration, so that they share a batch again.
_MAX_DELAY_FRACTION = 0.1
_MAX_DELAY_SECONDS = 0.05

# Yields one output for each input row, in order.
type PredictFunction = Callable[[list[Any]], Iterable[JsonObject]]


class QueueFullError(Exception):
    """The queue has no capacity for a request."""


class _Item(NamedTuple):
    row: Any
    future: Future[JsonObject]


class RequestQueue:
    """Passes the submitted rows to `predict_rows`, at most `batch_size` at a time.

    The unfinished rows are limited to `max_rows`, and their request bodies to `max_bytes`.
    """

    def __init__(
        self, predict_rows: PredictFunction, batch_size: int, max_rows: int, max_bytes: int
    ) -> None:
        self._predict_rows, self._batch_size = predict_rows, batch_size
        self.max_rows, self._max_bytes = max_rows, max_bytes
        self._condition = threading.Condition()
        self._requests: deque[deque[_Item]] = deque()
        self._is_closed = False
        # The rows that are waiting or running.
        self.row_count = self._byte_count = 0

    def submit_rows(self, rows: Sequence[Any], byte_count: int) -> list[Future[JsonObject]]:
        """Queue all of `rows`, which took `byte_count` bytes, or raise `QueueFullError`.

        Return a future for each row. A row whose future is cancelled is not predicted.
        """
        if not rows:
            return []
        items, row_bytes = deque(_Item(row, Future()) for row in rows), byte_count // len(rows)
        with self._condition:
            has_capacity = self._byte_count + byte_count <= self._max_bytes
            if self.row_count + len(rows) > self.max_rows or not has_capacity:
                raise QueueFullError(
                    f"the queue is full: it holds {self.row_count:,} rows of {self._byte_count:,} "
                    f"bytes; its limits are {self.max_rows:,} rows and {self._max_bytes:,} bytes"
                )
            self._update_counts(len(rows), row_bytes)
            for item in items:
                item.future.add_done_callback(lambda _: self._update_counts(-1, row_bytes))
            self._requests.append(items)
            self._condition.notify()
            return [item.future for item in items]

    def process_rows(self) -> None:
        """Predict the queued rows on the calling thread, until the queue is closed and empty."""
        expected_count, delay_seconds = 0, 0.0
        while (batch := self._take_batch(expected_count, delay_seconds)) is not None:
            start_time = time.monotonic()
            self._predict_batch(batch)
            expected_count = min(len(batch) + self.row_count, self._batch_size)
            duration = time.monotonic() - start_time
            delay_seconds = min(_MAX_DELAY_FRACTION * duration, _MAX_DELAY_SECONDS)

    def close(self) -> None:
        """Make `process_rows` return when no row is left."""
        with self._condition:
            self._is_closed = True
            self._condition.notify()

    def _update_counts(self, row_count: int, row_bytes: int) -> None:
        with self._condition:
            self.row_count += row_count
            self._byte_count += row_count * row_bytes

    def _take_batch(self, expected_count: int, delay_seconds: float) -> list[_Item] | None:
        """Wait for a row, then up to `delay_seconds` for `expected_count`. None means closed."""
        with self._condition:
            self._condition.wait_for(lambda: self._requests or self._is_closed)
            if not self._requests:
                return None
            self._condition.wait_for(lambda: self.row_count >= expected_count, delay_seconds)
            batch: list[_Item] = []
            # Round-robin order keeps a request with many rows from delaying all later ones.
            while self._requests and len(batch) < self._batch_size:
                items = self._requests.popleft()
                if (item := items.popleft()).future.set_running_or_notify_cancel():
                    batch.append(item)
                if items:
                    self._requests.append(items)
            return batch

    def _predict_batch(self, batch: list[_Item]) -> None:
        """Resolve the future of each item of `batch`. Bisection isolates the rows that fail."""
        if not batch:
            return
        finished_count = 0
        try:
            outputs = self._predict_rows([item.row for item in batch])
            for item, output in zip(batch, outputs, strict=True):
                item.future.set_result(output)
                finished_count += 1
        except Exception as error:
            if len(batch) == 1 and not finished_count:
                if not isinstance(error, InputError):
                    logger.exception("the model failed on a row")
                # The traceback would keep the batch's tensors alive.
                batch[0].future.set_exception(error.with_traceback(None))
                return
        remaining = batch[finished_count:]
        self._predict_batch(remaining[: len(remaining) // 2])
        self._predict_batch(remaining[len(remaining) // 2 :])
