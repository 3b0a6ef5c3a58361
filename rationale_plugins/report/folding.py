"""Chooses the sentences of a long text that a card shows, and those that it folds."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from rationale_plugins.formats.documents import Span

# A longer text is shown only around its evidence.
MAX_UNFOLDED_SENTENCES = 8
# The summary line of a fold is about as long as one sentence.
_MIN_FOLDED_SENTENCES = 2


class Block(NamedTuple):
    """A range of characters, and the indices of its sentences."""

    start: int
    end: int
    sentence_indices: range
    is_folded: bool = False


def find_visible_indices(sentence_count: int, evidence_indices: Collection[int]) -> Collection[int]:
    """Return `evidence_indices` and their neighbours, or every index if the text is short.

    Without `evidence_indices`, the start of the text is visible.
    """
    if sentence_count <= MAX_UNFOLDED_SENTENCES:
        return range(sentence_count)
    return {index + offset for index in evidence_indices or [1] for offset in (-1, 0, 1)}


def split_into_blocks(
    region: Span, spans: Sequence[Span], indices: range, visible_indices: Collection[int]
) -> Iterator[Block]:
    """Yield blocks that partition `region`, whose sentences are those of `spans` at `indices`.

    Each run of sentences outside `visible_indices` is a folded block.
    """
    fold_mask: list[bool] = []
    for is_hidden, run in groupby(index not in visible_indices for index in indices):
        run_length = len(list(run))
        fold_mask += [is_hidden and run_length >= _MIN_FOLDED_SENTENCES] * run_length
    start, first_index = region[0], indices.start
    for is_folded, run in groupby(fold_mask):
        end_index = first_index + len(list(run))
        end = spans[end_index][0] if end_index < indices.stop else region[1]
        yield Block(start, end, range(first_index, end_index), is_folded)
        start, first_index = end, end_index
    if not indices:
        yield Block(*region, indices)
