"""The request queue, with functions in place of a model."""

import pytest

from rationale_plugins.common.errors import InputError
from rationale_plugins.server.batching import QueueFullError, RequestQueue


def make_queue(batch_size=4, max_rows=100, max_bytes=100):
    """Return a queue that doubles numbers, and the list of the batches that it runs."""
    batches = []

    def predict_rows(rows):
        batches.append(rows)
        # A model may fail before it yields the earlier rows of the batch.
        if "crash" in rows:
            raise RuntimeError("a bug")
        for row in rows:
            if row == "invalid":
                raise InputError("not a number")
            yield 2 * row

    return RequestQueue(predict_rows, batch_size, max_rows, max_bytes), batches


def drain_queue(queue):
    queue.close()
    queue.process_rows()


def test_requests_share_batches_in_round_robin_order():
    queue, batches = make_queue()
    requests = [queue.submit_rows(rows, 1) for rows in ([1, 2, 3, 4, 5], [10], [], [20, 30])]
    drain_queue(queue)
    assert batches == [[1, 10, 20, 2], [30, 3, 4, 5]]
    results = [[future.result(0) for future in futures] for futures in requests]
    assert results == [[2, 4, 6, 8, 10], [20], [], [40, 60]]


@pytest.mark.parametrize(("bad_row", "error"), [("invalid", InputError), ("crash", RuntimeError)])
@pytest.mark.parametrize("bad_indices", [{0}, {3}, {7}, {1, 2, 6}, set(range(8))])
def test_failing_rows_do_not_fail_their_batch(bad_row, error, bad_indices):
    queue, batches = make_queue(batch_size=8)
    futures = queue.submit_rows([bad_row if i in bad_indices else i for i in range(8)], 1)
    drain_queue(queue)
    for index, future in enumerate(futures):
        if index in bad_indices:
            assert isinstance(future.exception(0), error)
        else:
            assert future.result(0) == 2 * index
    assert len(batches) < 16


def test_full_queue_refuses_whole_requests_and_cancellation_frees_it():
    queue, batches = make_queue(max_rows=3, max_bytes=10)
    futures = queue.submit_rows([1, 2], 8)
    for rows, byte_count in (([3, 4], 2), ([3], 3)):
        with pytest.raises(QueueFullError, match="holds 2 rows of 8 bytes"):
            queue.submit_rows(rows, byte_count)
    futures[0].cancel()
    queue.submit_rows([3, 4], 6)
    drain_queue(queue)
    assert batches == [[3, 2, 4]]
    assert queue.row_count == 0
