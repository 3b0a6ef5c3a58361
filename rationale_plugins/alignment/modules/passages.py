"""Passage ranking, which reduces a long context to the passages that match the question."""

import re
import sqlite3
from collections.abc import Iterator
from functools import lru_cache
from threading import Lock

from rationale_plugins.formats.documents import Source, Span
from rationale_plugins.formats.questions import Question
from rationale_plugins.retrieval import full_text

MAX_PASSAGE_CHARACTERS = 1000
# A shorter paragraph, such as a heading, is joined to the text that follows it.
_MIN_PASSAGE_CHARACTERS = 200
_PARAGRAPH_END = re.compile(r"\n\s*\n")
# The ends of a sentence, of a line and of a word, in order of preference.
_FALLBACK_ENDS = tuple(map(re.compile, (r"[.!?][\"')\u201d]?\s|\u3002", r"\n", r"\s")))
_TRIMMED_TEXT = re.compile(r"\S(.*\S)?", re.DOTALL)


def select_passages(example: Question, max_characters: int) -> Question:
    """Return `example`, or an excerpt of it if its context is longer than `max_characters`.

    The excerpt has the passages with the highest BM25 scores that fit, in document order. The
    passage that contains `example.explain` is always included.
    """
    if len(example.context) <= max_characters:
        return example
    index = _build_index(example.context, example.sources)
    selected: list[Span] = []
    if example.explain:
        start, end = example.explain
        selected += [span for span in index.passages if span[0] < end and start < span[1]]
    character_count = sum(end - start for start, end in selected)
    for start, end in index.rank_passages(example.question) or index.passages:
        if (start, end) not in selected:
            if (character_count := character_count + end - start) > max_characters:
                break
            selected.append((start, end))
    return example.make_excerpt(list(_merge_adjacent(example, sorted(selected))))


class _PassageIndex:
    """An in-memory FTS5 index of the passages of `context`, and of the names of its `sources`."""

    def __init__(self, context: str, sources: tuple[Source, ...]) -> None:
        entries = [
            (source.name, span)
            for source in sources or [Source("", 0, len(context))]
            for span in _split_passages(context, source.start, source.end)
        ]
        self.passages = [span for _, span in entries]
        # Instances may be read by a prefetching thread.
        self._lock = Lock()
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        full_text.create_table(self._database)
        full_text.insert_passages(
            self._database,
            ((index, name, context[slice(*span)]) for index, (name, span) in enumerate(entries)),
        )

    def __del__(self) -> None:
        self._database.close()

    def rank_passages(self, question: str) -> list[Span]:
        """Return the passages that contain a content word of `question`, best first."""
        with self._lock:
            ranking = full_text.rank_passages(self._database, question)
        return [self.passages[index] for index, _ in ranking]


_build_index = lru_cache(4)(_PassageIndex)


def _split_passages(text: str, start: int, end: int) -> Iterator[Span]:
    """Yield the non-blank passages of `text[start:end]`: paragraphs, or parts of long ones."""
    while start < end:
        earliest, latest = start + _MIN_PASSAGE_CHARACTERS, min(start + MAX_PASSAGE_CHARACTERS, end)
        boundary = latest
        if match := _PARAGRAPH_END.search(text, earliest, latest):
            boundary = match.end()
        elif latest < end:
            for pattern in _FALLBACK_ENDS:
                if matches := list(pattern.finditer(text, earliest, latest)):
                    boundary = matches[-1].end()
                    break
        if match := _TRIMMED_TEXT.search(text, start, boundary):
            yield match.span()
        start = boundary


def _merge_adjacent(example: Question, passages: list[Span]) -> Iterator[Span]:
    """Join the sorted `passages` that continue one paragraph of `example`."""
    while passages:
        (start, end), *passages = passages
        while passages and not (gap := example.context[end : passages[0][0]]).strip():
            if _PARAGRAPH_END.search(gap):
                break
            end = passages.pop(0)[1]
        yield start, end
