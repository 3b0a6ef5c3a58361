"""Reads questions from SQuAD's JSON, MRQA's JSONL, and plain `{question, context}` rows."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import accumulate, groupby
from operator import attrgetter
from typing import Any

from rationale_plugins.common.errors import InputError, add_error_context
from rationale_plugins.formats import tables
from rationale_plugins.formats.answers import find_answer_spans, match_numeral, parse_answers
from rationale_plugins.formats.cells import parse_cell, parse_text_cell
from rationale_plugins.formats.columns import QUESTION_ALIASES, Columns
from rationale_plugins.formats.documents import Source, Span
from rationale_plugins.formats.fields import Fields, parse_inclusive_span, validate_type
from rationale_plugins.formats.labels import is_missing_value
from rationale_plugins.formats.slices import read_slice

# The limit for a text that is parsed as a whole. A longer context is reduced to an excerpt first.
MAX_CHARACTERS = 100_000
MAX_CONTEXT_CHARACTERS = 20_000_000
# Separates named texts, and the passages of an excerpt.
_SEPARATOR = "\n\n"
DEFAULT_COLUMNS = Columns(QUESTION_ALIASES)
_TRUE_CELLS = ("true", "1", "1.0", "yes", "y", "t")
_FALSE_CELLS = ("false", "0", "0.0", "no", "n", "f", "", "nan")


@dataclass(frozen=True)
class Question:
    """A question and its context, with optional gold answers."""

    id: Any
    question: str
    context: str
    answers: tuple[str, ...] = ()
    # The annotated spans of the answers, or all of their occurrences if none are annotated.
    answer_spans: tuple[Span, ...] = ()
    # The input states that the context has no answer, as in SQuAD 2.0.
    unanswerable: bool = False
    # A candidate answer whose alignment the prediction must include.
    explain: Span | None = None
    # The file and line, for error messages.
    origin: str = field(default="the input", compare=False)
    # The input columns that have no role. They are copied to the prediction.
    extra: Mapping[str, Any] = field(default_factory=dict, compare=False)
    # The named texts that `context` was concatenated from.
    sources: tuple[Source, ...] = ()
    # If this is an excerpt: the whole example, and the spans of its context that were kept.
    original: Question | None = field(default=None, repr=False)
    passages: tuple[Span, ...] = ()

    @property
    def texts(self) -> tuple[str, str]:
        return self.question, self.context

    @property
    def location(self) -> str:
        """The file, line and id, for error messages."""
        return f"{self.origin}: id {self.id!r}"

    @property
    def segment_starts(self) -> list[int]:
        """The offsets in `context` of its independent texts: passages, sources, or all of it."""
        if self.passages:
            lengths = (end - start + len(_SEPARATOR) for start, end in self.passages[:-1])
            return list(accumulate(lengths, initial=0))
        # The retrieved parts of one file are one text, so that a table row follows its header.
        files = groupby(self.sources, attrgetter("name"))
        return [next(sources).start for _, sources in files] or [0]

    def make_excerpt(self, passages: Sequence[Span]) -> Question:
        """Return this example with only the sorted, disjoint `passages` of its context."""
        context = _SEPARATOR.join(self.context[start:end] for start, end in passages)
        excerpt = replace(
            self, context=context, sources=(), original=self, passages=tuple(passages)
        )

        def convert_spans(spans: Sequence[Span]) -> tuple[Span, ...]:
            return tuple(
                (start - first + offset, end - first + offset)
                for offset, (first, last) in zip(excerpt.segment_starts, passages, strict=False)
                for start, end in spans
                if first <= start and end <= last
            )

        explain = next(iter(convert_spans([self.explain] if self.explain else [])), None)
        return replace(excerpt, answer_spans=convert_spans(self.answer_spans), explain=explain)

    def restore_span(self, span: Span) -> Span:
        """Convert `span` of an excerpt's context to offsets in the context of `original`."""
        if not self.passages:
            return span
        index = bisect_right(starts := self.segment_starts, span[0]) - 1
        first, last = self.passages[index]
        return span[0] - starts[index] + first, min(span[1] - starts[index] + first, last)


def validate_text_length(text: str, limit: int = MAX_CHARACTERS) -> str:
    """Return `text`, or raise `InputError` if it has more than `limit` characters."""
    if len(text) > limit:
        raise InputError(f"a text has {len(text):,} characters; the limit is {limit:,}")
    return text


def read_questions(source: str, columns: Columns = DEFAULT_COLUMNS) -> Iterator[Question]:
    """Yield the questions of `source`: a path, `-` for standard input, or a slice of either."""

    def read_file(path: str) -> Iterator[Question]:
        has_text_cells = tables.has_text_cells(path)
        question_count = 0
        for origin, row in tables.read_rows(path, columns):
            with add_error_context(origin):
                for question in _parse_row(row, columns, has_text_cells):
                    question_count += 1
                    question_id = question_count if question.id is None else question.id
                    yield replace(question, id=question_id, origin=origin)

    get_text = attrgetter("question" if columns.uses_retrieval else "context")
    return read_slice(source, read_file, get_text)


def parse_question(
    row: Mapping[str, Any], columns: Columns = DEFAULT_COLUMNS, has_text_cells: bool = False
) -> Question:
    """Parse a plain `row`. `has_text_cells` indicates that every value is a string from a table."""
    values, extra = columns.split_row(validate_type(row, "the row", dict))
    fields = Fields(_convert_cells(values) if has_text_cells else values)
    context, sources = _parse_context(fields)
    question = _parse_entry(fields, context, "id", locates_answers=not columns.uses_retrieval)
    return replace(question, extra=extra, sources=sources)


def _convert_cells(cells: dict[str, str]) -> dict[str, Any]:
    """Convert text `cells`, by role, to JSON values."""
    context, answers = cells["context"], cells.get("answers", "")
    start = cells.get("answer_start", "").strip()
    is_impossible = cells.get("is_impossible", "").strip().lower()
    if is_impossible not in _TRUE_CELLS + _FALSE_CELLS:
        raise InputError(f"'is_impossible' must be true or false; got {cells['is_impossible']!r}")
    return cells | {
        "id": cells.get("id", "").strip() or None,
        "context": parse_text_cell(context),
        "answers": _convert_answer_cell(answers if start else answers.strip(), context),
        "answer_start": float(start) if re.fullmatch(r"\d+(\.0)?", start) else parse_cell(start),
        "is_impossible": is_impossible in _TRUE_CELLS,
        "explain": _convert_answer_cell(cells.get("explain", "").strip(), context),
    }


def _convert_answer_cell(cell: str, context: str) -> Any:
    if is_missing_value(cell) and not re.search(rf"(?<!\w){re.escape(cell)}(?!\w)", context):
        return None
    # "[1]" is text if the context contains it, but "[]" always means unanswerable.
    value = cell if cell != "[]" and cell in context else parse_cell(cell)
    return match_numeral(value, context) if isinstance(value, str) else value


def _parse_row(row: dict[str, Any], columns: Columns, has_text_cells: bool) -> Iterator[Question]:
    """Yield the questions of a SQuAD file, an MRQA paragraph or a plain row."""
    fields = Fields(row)
    match_count = columns.count_matches(row, inflected=True)
    if has_text_cells:
        yield parse_question(row, columns, has_text_cells)
    elif "data" in fields and match_count < 2:
        yield from _parse_squad(fields)
    elif "qas" in fields:
        # MRQA's scorer reads `qid`. An `id` next to it comes from the source dataset.
        yield from _parse_paragraph(fields, "qid", "id")
    elif match_count or "header" not in fields:
        yield parse_question(row, columns)


def _parse_squad(fields: Fields) -> Iterator[Question]:
    for article_number, article in enumerate(fields.get_required("data", list), 1):
        with add_error_context(f"article {article_number}"):
            paragraphs = Fields(article, "the article").get_required("paragraphs", list)
        for paragraph_number, paragraph in enumerate(paragraphs, 1):
            with add_error_context(f"article {article_number}, paragraph {paragraph_number}"):
                yield from _parse_paragraph(Fields(paragraph, "the paragraph"), "id", "qid")


def _parse_paragraph(fields: Fields, id_name: str, fallback_id_name: str) -> Iterator[Question]:
    context, sources = _parse_context(fields)
    for question_number, entry in enumerate(fields.get_required("qas", list), 1):
        with add_error_context(f"question {question_number}"):
            entry = Fields(entry, "the question")
            id_key = id_name if id_name in entry else fallback_id_name
            yield replace(_parse_entry(entry, context, id_key), sources=sources)


def _parse_context(fields: Fields) -> tuple[str, tuple[Source, ...]]:
    """Return the context, which is a text or texts by name, as one text with its sources."""
    name = "passage" if "passage" in fields and "context" not in fields else "context"
    context, sources, offset = fields.get_required(name, str, dict), [], 0
    if isinstance(context, dict):
        for source_name, text in context.items():
            validate_type(text, f"the context {source_name!r}", str)
            source_name = validate_type(str(source_name), "the name of a context", str)
            sources.append(Source(source_name, offset, offset + len(text)))
            offset += len(text) + len(_SEPARATOR)
        context = _SEPARATOR.join(context.values())
    return validate_text_length(context, MAX_CONTEXT_CHARACTERS), tuple(sources)


def _parse_entry(
    fields: Fields, context: str, id_name: str, locates_answers: bool = True
) -> Question:
    question_id = fields.get_optional(id_name)
    with nullcontext() if question_id is None else add_error_context(f"id {question_id!r}"):
        raw_answers = _get_raw_answers(fields)
        answers = [] if raw_answers is None else parse_answers(raw_answers, context)
        unanswerable = raw_answers is not None and not answers
        if fields.get_optional("is_impossible") == 1:
            answers, unanswerable = [], True
        if not locates_answers:
            spans = []
        elif "detected_answers" in fields:
            spans = _parse_detected_spans(fields.get_required("detected_answers", list), context)
        else:
            spans = [span for answer in answers for span in find_answer_spans(answer, context)]
        question = validate_text_length(fields.get_required("question", str))
        explain = _locate_explain(fields.get_optional("explain", str, dict, int, float), context)
    texts, unique_spans = tuple(answer.text for answer in answers), tuple(dict.fromkeys(spans))
    return Question(question_id, question, context, texts, unique_spans, unanswerable, explain)


def _get_raw_answers(fields: Fields) -> Any:
    """Return `answers`, combined with a separate `answer_start` field, or None if it is blank."""
    answers = fields.get_optional("answers", list, dict, str, int, float)
    start = fields.get_optional("answer_start")
    if answers in (None, ""):
        return None
    if answers == {}:
        return []
    is_same_shape = isinstance(answers, list) == isinstance(start, list)
    if start in (None, "") or isinstance(answers, dict) or not is_same_shape:
        return answers
    return {"text": answers, "answer_start": start}


def _parse_detected_spans(detected_answers: list[Any], context: str) -> list[Span]:
    return [
        parse_inclusive_span(span, len(context), "character")
        for answer in detected_answers
        for span in Fields(answer, "a detected answer").get_required("char_spans", list)
    ]


def _locate_explain(value: Any, context: str) -> Span | None:
    if value in (None, "", {}):
        return None
    if len(answers := parse_answers(value, context)) != 1:
        raise InputError(f"'explain' must be one answer; got {len(answers)}")
    if len(spans := find_answer_spans(answers[0], context)) != 1:
        cause = "is not in the context"
        if spans:
            cause = f"has {len(spans)} matches; pass it as {{text, answer_start}}"
        raise InputError(f"the answer to explain, {answers[0].text[:60]!r}, {cause}")
    return spans[0]
