"""Eq. 1: the encoder inputs of an example, and the rationales that can be formed from them."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, combinations, pairwise

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from rationale_plugins.common.errors import InputError
from rationale_plugins.encoding.tokenizer import Ids, Layout, Template, Tokens
from rationale_plugins.formats.example import Example, Rationale

MAX_RATIONALES = 1_000_000

# Whether the query was truncated, and the indices of the truncated sentences.
Truncation = tuple[bool, list[int]]


@dataclass(frozen=True)
class Candidates:
    """A tokenized example. Encoder inputs are built on demand, to save memory."""

    example: Example
    layout: Layout
    query: Ids
    # Keyed by index in the document. Blank sentences are omitted, since they are not evidence.
    sentences: dict[int, Ids]
    query_first: bool = True

    @classmethod
    def build_untokenized(cls, example: Example) -> Candidates:
        """Build the candidates of `example` without token IDs, for a model with no encoder."""
        no_ids, template = np.zeros(0, np.int32), Template((), ())
        texts = enumerate(example.document.sentences)
        sentences = {index: no_ids for index, text in texts if text.strip()}
        return cls(example, Layout(template, template, 0), no_ids, sentences)

    @property
    def location(self) -> str:
        """The example's file and line, for messages."""
        return self.example.origin

    @property
    def singles(self) -> list[Rationale]:
        """The single-sentence rationales, or the empty rationale if there are no sentences."""
        return [(index,) for index in self.sentences] or [()]

    def build_inputs(self) -> list[Tokens]:
        """Return the encoder inputs: the query alone, then the query with each sentence."""
        return [
            self.layout.build_single(self.query),
            *map(self._join_with_query, self.sentences.values()),
        ]

    def joint(self, indices: Collection[int]) -> Tokens:
        """Return one encoder input: the query with the sentences at `indices` concatenated."""
        if not indices:
            return self.layout.build_single(self.query)
        texts = [self.sentences[index] for index in indices]
        return self._join_with_query(texts[0] if len(texts) == 1 else np.concatenate(texts))

    def weights(self, rationales: Sequence[Rationale], scores: Tensor) -> list[float]:
        """Return each document sentence's total weight in the `rationales` that contain it.

        The weights are the softmax of `scores`, which has shape (rationales,).
        """
        totals = [0.0] * len(self.example.document)
        for rationale, weight in zip(rationales, scores.double().softmax(0).tolist(), strict=True):
            for index in rationale:
                totals[index] = min(totals[index] + weight, 1.0)
        return totals

    def expand_values[T](self, values: Sequence[T], default: T) -> list[T]:
        """Return `values`, one for each of `sentences`, in a list indexed like the document.

        An omitted sentence gets `default`.
        """
        expanded = [default] * len(self.example.document)
        for index, value in zip(self.sentences, values, strict=False):
            expanded[index] = value
        return expanded

    def get_truncation(self, joint_indices: Rationale = ()) -> Truncation:
        """Return the truncation of `inputs()` combined with that of `joint(joint_indices)`."""
        is_query_truncated, truncated = self.get_joint_truncation(joint_indices)
        max_length = max(map(len, self.sentences.values()), default=0)
        if self.sentences and len(self.query) + max_length > self.layout.pair_budget:
            query_length, text_length = self._truncate_lengths(max_length)
            is_query_truncated |= query_length < len(self.query)
            truncated += [index for index, ids in self.sentences.items() if len(ids) > text_length]
        return is_query_truncated, sorted(set(truncated))

    def get_joint_truncation(self, indices: Collection[int]) -> Truncation:
        """Return the truncation of `joint(indices)`."""
        if not indices:
            return len(self.query) > self.layout.single_budget, []
        end_offsets = list(accumulate(len(self.sentences[index]) for index in indices))
        query_length, text_length = self._truncate_lengths(end_offsets[-1])
        sentence_ends = zip(indices, end_offsets, strict=True)
        truncated = [index for index, end in sentence_ends if end > text_length]
        return query_length < len(self.query), truncated

    def _join_with_query(self, text: Ids) -> Tokens:
        if self.query_first:
            return self.layout.build_pair(self.query, text)
        return self.layout.build_pair(text, self.query)

    def _truncate_lengths(self, text_length: int) -> tuple[int, int]:
        """Return the lengths of the query and of a text after truncation to one input."""
        if self.query_first:
            return self.layout.truncate_lengths(len(self.query), text_length)
        return self.layout.truncate_lengths(text_length, len(self.query))[::-1]


class RationaleBatch:
    """The rationales of all `rows`: the empty one, then each set of up to `max_size` sentences.

    A row's rationales are ordered by size. Input indices refer to the concatenation of every
    row's `inputs()`.
    """

    def __init__(self, rows: Sequence[Candidates], max_size: int) -> None:
        self.rows, self.max_size = rows, max_size
        members = [_get_members(row, max_size) for row in rows]
        self.counts = list(map(len, members))
        self._offsets = np.cumsum([0, *self.counts])
        input_offsets = np.cumsum([0, *(len(row.sentences) + 1 for row in rows)])
        # Shape: (rationales, max_size). Input indices; a smaller set repeats its last one.
        self.members = np.concatenate(members) + input_offsets[:-1].repeat(self.counts)[:, None]
        # Shape: (inputs,). Each input's sentence index in its document; -1 for the query alone.
        self._sentence_indices = np.array([index for row in rows for index in (-1, *row.sentences)])
        self._input_offsets = input_offsets.tolist()

    def get_rationales(self, indices: NDArray[np.int64]) -> list[Rationale]:
        """Return each row's rationale at `indices`, which has shape (rows,)."""
        sentences = self._sentence_indices[self.members[self._offsets[:-1] + indices]]
        return [tuple(sorted(set(row_sentences) - {-1})) for row_sentences in sentences.tolist()]

    def compute_gold_mask(self) -> NDArray[np.bool_]:
        """Return (rows, max_rationales), with True for the positives of the rationale loss."""
        # Shape: (rationales, max_size)
        sentences = self._sentence_indices[self.members]
        gold_mask = np.zeros((len(self.rows), max(self.counts)), bool)
        for row_index, (start, end) in enumerate(pairwise(self._offsets)):
            for positive in select_positives(self.rows[row_index].example.evidence, self.max_size):
                is_equal = sentences[start:end] == _pad_members(positive, self.max_size)
                gold_mask[row_index, : end - start] |= is_equal.all(1)
        return gold_mask

    def compute_sentence_scores(self, weights: NDArray[np.float64]) -> list[list[float]]:
        """Return, by row, each sentence's total weight in the rationales that contain it.

        `weights` has shape (rationales,).
        """
        # Shape: (rationales, max_size). False for a repeated member.
        is_distinct = np.diff(self.members, prepend=-1) > 0
        # Shape: (inputs,)
        totals = np.bincount(self.members[is_distinct], weights.repeat(is_distinct.sum(1)))
        input_scores = totals.clip(max=1).tolist()
        return [
            row.expand_values(input_scores[start + 1 : end], 0.0)
            for row, (start, end) in zip(self.rows, pairwise(self._input_offsets), strict=True)
        ]


def select_positives(evidence: Sequence[Rationale], max_size: int) -> set[Rationale]:
    """Return the rationales in `evidence` that fit `max_size`, else their subsets of that size.

    With `max_size=1`, every gold sentence is a positive.
    """
    fitting = {gold for gold in evidence if len(gold) <= max_size}
    if fitting and max_size > 1:
        return fitting
    return {subset for gold in evidence for subset in combinations(gold, max_size)}


def _get_members(row: Candidates, max_size: int) -> NDArray[np.int64]:
    sentence_count = len(row.sentences)
    rationale_count = sum(math.comb(sentence_count, size) for size in range(max_size + 1))
    if rationale_count > MAX_RATIONALES:
        raise InputError(
            f"{row.example.origin}: {sentence_count:,} sentences make {rationale_count:,} "
            f"rationales with max_sentences={max_size}; the limit is {MAX_RATIONALES:,}"
        )
    return _enumerate_members(sentence_count, max_size)


@lru_cache(maxsize=64)
def _enumerate_members(sentence_count: int, max_size: int) -> NDArray[np.int64]:
    """Return one row's input indices for each rationale, as (rationales, max_size)."""
    indices = range(1, sentence_count + 1)
    subsets = [subset for size in range(1, max_size + 1) for subset in combinations(indices, size)]
    return np.array([_pad_members(subset, max_size) for subset in [(0,), *subsets]], np.int64)


def _pad_members(members: tuple[int, ...], size: int) -> tuple[int, ...]:
    return members + members[-1:] * (size - len(members))
