"""Splits a file into passages, each stored with the sentences that it depends on."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rationale_plugins.formats.documents import Document, Span
from rationale_plugins.formats.markup import MARKDOWN_HEADING
from rationale_plugins.formats.sentences import split_sentences
from rationale_plugins.formats.structure import analyze_structure
from rationale_plugins.retrieval.extracted import ExtractedText

# Lengths in characters. A passage ends at a heading, at the first paragraph break after the
# minimum, or at the last sentence that fits the maximum.
MIN_PASSAGE_LENGTH = 500
MAX_PASSAGE_LENGTH = 2000
# A longer run of text with no sentence boundary is split at whitespace.
MAX_SENTENCE_LENGTH = 2000
_SENTENCE_PART = re.compile(
    rf"\S(?:.{{0,{MAX_SENTENCE_LENGTH - 2}}}\S(?!\S)|\S{{0,{MAX_SENTENCE_LENGTH - 1}}})", re.DOTALL
)
_MAX_GAP_LENGTH = 200


class Sentence(NamedTuple):
    """A sentence of a file. Its links are the indices of other sentences, as in `Structure`."""

    sentence_index: int
    # The offset in the file's text.
    start: int
    text: str
    # The whitespace since the previous sentence, or None if it is too long to keep.
    gap: str | None
    # The page on which the sentence starts.
    page: int | None
    introduction: int | None
    table_header: int | None
    antecedents: Sequence[int]
    headings: Sequence[int]
    is_section_heading: bool


def split_passages(extracted: ExtractedText) -> Iterator[list[Sentence]]:
    """Yield each passage of `extracted`: its context sentences, then its consecutive sentences.

    The context is the headings, list introductions, table headers and antecedents.
    """
    text = extracted.text
    spans = tuple(_split_bounded_sentences(text))
    # `__wrapped__` bypasses the cache, which would keep hundreds of files in memory.
    structure = analyze_structure.__wrapped__(Document(text, spans, max_sentences=len(spans)))

    def build_sentence(index: int) -> Sentence:
        start, end = spans[index]
        gap_start = spans[index - 1][1] if index else start
        return Sentence(
            index,
            start,
            text[start:end],
            text[gap_start:start] if start - gap_start <= _MAX_GAP_LENGTH else None,
            extracted.get_page(start),
            structure.introductions.get(index),
            structure.table_headers.get(index),
            structure.antecedents.get(index, ()),
            structure.headings.get(index, ()),
            index in structure.section_headings,
        )

    for indices in _group_sentences(text, spans):
        yield list(map(build_sentence, structure.add_context(indices, headings=True)))


def _split_bounded_sentences(text: str) -> Iterator[Span]:
    for start, end in split_sentences(text):
        if end - start <= MAX_SENTENCE_LENGTH:
            yield start, end
        else:
            yield from (match.span() for match in _SENTENCE_PART.finditer(text, start, end))


def _group_sentences(text: str, spans: Sequence[Span]) -> Iterator[range]:
    """Yield the sentence indices of each passage."""
    first_index = 0
    for index in range(1, len(spans)):
        (start, end), (previous_start, previous_end) = spans[index], spans[index - 1]
        passage_start = spans[first_index][0]
        is_new_paragraph = text.count("\n", previous_end, start) > 1
        is_boundary = MARKDOWN_HEADING.match(text, start) or (
            is_new_paragraph and previous_end - passage_start >= MIN_PASSAGE_LENGTH
        )
        follows_heading = MARKDOWN_HEADING.match(text, previous_start)
        if (is_boundary and not follows_heading) or end - passage_start > MAX_PASSAGE_LENGTH:
            yield range(first_index, index)
            first_index = index
    yield range(first_index, len(spans))
