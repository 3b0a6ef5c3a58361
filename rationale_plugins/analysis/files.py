"""Reads predictions, in this package's, ERASER's or SQuAD's format, and joins them to the gold."""

import logging
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Literal, NamedTuple

from rationale_plugins.analysis.records import (
    AnswerRecord,
    LabelCanonicalizer,
    ResponseRecord,
    SelectionRecord,
    build_answer_record,
    build_selection_record,
    extract_gold,
)
from rationale_plugins.common.errors import InputError, add_error_context
from rationale_plugins.formats import jsonl, tables
from rationale_plugins.formats.adversarial import find_original_id
from rationale_plugins.formats.columns import (
    QUESTION_ALIASES,
    RESPONSE_ALIASES,
    SELECTION_ALIASES,
    Columns,
    normalize_column_name,
)
from rationale_plugins.formats.eraser_results import Highlights
from rationale_plugins.formats.example import Example
from rationale_plugins.formats.fields import cast_integral_float
from rationale_plugins.formats.labels import find_suspect_labels
from rationale_plugins.formats.predictions import (
    JsonObject,
    Prediction,
    ResponsePrediction,
    is_answer_row,
    is_native_row,
    is_response_row,
    parse_prediction,
)
from rationale_plugins.formats.questions import Question, read_questions
from rationale_plugins.formats.responses import Response, read_responses
from rationale_plugins.formats.selection import read_examples
from rationale_plugins.verification.metrics import validate_gold_label

logger = logging.getLogger(__name__)

type RowType = Literal["labels", "answers", "responses"]


class _Entry(NamedTuple):
    location: str
    # Empty if a gold example has no prediction.
    row: JsonObject
    # The validated `row`, if `allennlp predict` wrote it.
    prediction: Prediction | None = None


def read_records(
    path: str, gold_source: str | None = None, columns: dict[str, str] | None = None
) -> list[Any]:
    """Return a record per gold example, for the file at `path`.

    `columns` maps roles to the column names of `gold_source`. Without `gold_source`, the
    predictions must contain their gold.
    """
    if not (entries := list(_read_entries(path))):
        raise InputError(f"{path} holds no predictions")
    row_type = _get_row_type(entries[0].row)
    for entry in entries:
        if (other_type := _get_row_type(entry.row)) != row_type:
            names = " with ".join(sorted([row_type, other_type]))
            raise InputError(f"{entry.location}: the file mixes {names}")
    if gold_source is None:
        examples = _extract_gold_examples(entries, path)
    else:
        read_gold = _read_cached_gold_examples if gold_source == jsonl.STDIN else read_gold_examples
        examples = read_gold(gold_source, row_type, tuple((columns or {}).items()))
        entries = _join_entries(entries, examples, f"{path} and {gold_source}")
    if row_type == "responses":
        return list(map(_build_response_record, entries, examples, strict=True))
    if row_type == "answers":
        return _build_answer_records(entries, examples)
    records = _build_selection_records(entries, examples)
    _validate_labels(records, path, gold_source or "its gold")
    return _fill_missing_rationales(records)


def read_gold_examples(
    source: str, row_type: RowType, columns: tuple[tuple[str, str], ...]
) -> list[Any]:
    """Read `source` as the examples that have predictions of `row_type`.

    `columns` holds (role, column name) pairs.
    """
    if row_type == "responses":
        return list(read_responses(source, Columns(RESPONSE_ALIASES, dict(columns))))
    if row_type == "answers":
        return list(read_questions(source, Columns(QUESTION_ALIASES, dict(columns))))
    return list(read_examples(source, Columns(SELECTION_ALIASES, dict(columns))))


# Standard input can be read only once.
_read_cached_gold_examples = cache(read_gold_examples)


def _get_row_type(row: JsonObject) -> RowType:
    return "answers" if is_answer_row(row) else "responses" if is_response_row(row) else "labels"


def _read_entries(path: str) -> Iterator[_Entry]:
    if tables.is_table(path):
        raise InputError(f"{path}: predictions must be JSON or JSONL, not a table")
    items = list(jsonl.read_items(path))
    for location, value in items:
        with add_error_context(location):
            if is_native_row(value):
                yield _Entry(location, value, parse_prediction(value))
                continue
            row = {normalize_column_name(name): item for name, item in value.items()}
            id_key = next((key for key in ("id", "qid", "annotation_id") if key in row), None)
            if id_key == "annotation_id" or (id_key and row.keys() & {"label", "answer"}):
                yield _Entry(location, row | {"id": row[id_key]})
            elif len(items) == 1 and id_key is None:
                for question_id, answer in value.items():
                    yield _Entry(location, {"id": question_id, "answer": answer})
            else:
                raise InputError(
                    "not a prediction. It needs an 'id' with a 'label' or an 'answer', or "
                    "ERASER's 'annotation_id', or must map SQuAD's ids to answers"
                )


def _extract_gold_examples(entries: Sequence[_Entry], path: str) -> list[Any]:
    examples = []
    for entry in entries:
        with add_error_context(entry.location):
            examples.append(extract_gold(entry.prediction, entry.location))
    id_counts = Counter(str(example.id) for example in examples)
    if repeated_ids := [key for key, count in id_counts.items() if count > 1]:
        logger.warning(
            "%s: %d ids occur more than once, such as %r", path, len(repeated_ids), repeated_ids[0]
        )
    return examples


def _join_entries(
    entries: Sequence[_Entry], examples: Sequence[Example | Question | Response], file_names: str
) -> list[_Entry]:
    """Return the entry of each of `examples`, by id. Repeated ids are matched in order."""
    unmatched: defaultdict[str, deque[_Entry]] = defaultdict(deque)
    for entry in entries:
        unmatched[str(cast_integral_float(entry.row["id"]))].append(entry)
    gold_ids = [str(cast_integral_float(example.id)) for example in examples]
    matches, missing_ids = [], []
    for gold_id, example in zip(gold_ids, examples, strict=True):
        if queue := unmatched[gold_id]:
            matches.append(queue.popleft())
            _validate_same_query(matches[-1], example)
        else:
            matches.append(_Entry(example.origin, {}))
            missing_ids.append(example.id)
    if len(missing_ids) == len(examples):
        raise InputError(f"{file_names} have no id in common")
    if duplicate := next((unmatched[key][0] for key in gold_ids if unmatched[key]), None):
        raise InputError(f"{duplicate.location}: a second prediction for {duplicate.row['id']!r}")
    surplus_ids = [entry.row["id"] for queue in unmatched.values() for entry in queue]
    for ids, problem in (
        (missing_ids, "gold rows have no prediction, and count as wrong"),
        (surplus_ids, "predictions have no gold row, and are left out"),
    ):
        if ids:
            logger.warning("%s: %d %s; the first is %r", file_names, len(ids), problem, ids[0])
    return matches


def _validate_same_query(entry: _Entry, gold: Example | Question | Response) -> None:
    if entry.prediction is None or (isinstance(gold, Example) and not gold.has_query):
        return
    if isinstance(gold, Response):
        name, expected = "response", gold.text
    elif isinstance(gold, Example):
        name, expected = "query", gold.query
    else:
        name, expected = "question", gold.question
    if entry.row[name] != expected:
        raise InputError(
            f"{entry.location}: the id {gold.id!r} has another {name} in {gold.origin}"
        )


def _build_response_record(entry: _Entry, gold: Response) -> ResponseRecord:
    with add_error_context(gold.origin):
        validate_gold_label(gold.label)
    prediction = entry.prediction if isinstance(entry.prediction, ResponsePrediction) else None
    return ResponseRecord(gold, prediction, entry.row)


def _build_answer_records(
    entries: Sequence[_Entry], questions: list[Question]
) -> list[AnswerRecord]:
    questions_by_id = {str(question.id): question for question in questions}
    records = []
    for entry, question in zip(entries, questions, strict=True):
        if not (question.answers or question.unanswerable):
            raise InputError(f"{question.location}: the row has no answers to score against")
        original_id = find_original_id(question, questions_by_id)
        with add_error_context(entry.location):
            records.append(build_answer_record(entry.row, entry.prediction, question, original_id))
    return records


def _build_selection_records(
    entries: Sequence[_Entry], examples: list[Example]
) -> list[SelectionRecord]:
    # The gold labels are canonicalized first, so that predictions take their spelling.
    canonicalize, canonical_examples, records = LabelCanonicalizer(), [], []
    for example in examples:
        with add_error_context(example.origin):
            if example.label is None:
                raise InputError("the row has no label to score against")
            canonical_examples.append(replace(example, label=canonicalize(example.label)))
    for entry, gold in zip(entries, canonical_examples, strict=True):
        with add_error_context(entry.location):
            records.append(build_selection_record(entry.row, entry.prediction, gold, canonicalize))
    return records


def _validate_labels(records: Sequence[SelectionRecord], path: str, gold_name: str) -> None:
    """Compare the gold labels with those that the system predicts or gives a probability.

    Raise `InputError` if the sets are disjoint, or a gold label is a typo or a missing value.
    """
    gold_labels = [str(record.gold.label) for record in records]
    system_labels = {record.label for record in records if record.label is not None}
    for record in records:
        system_labels.update(record.class_scores.get("probabilities", ()))
    if system_labels and system_labels.isdisjoint(gold_labels):
        raise InputError(
            f"{path} has the labels {sorted(system_labels)}, and {gold_name} has "
            f"{sorted(set(gold_labels))}: no label is in both, so rename one set to match the other"
        )
    for label, cause in find_suspect_labels(gold_labels).items():
        if label not in system_labels:
            raise InputError(f"{records[gold_labels.index(label)].gold.origin}: {cause}")


def _fill_missing_rationales(records: list[SelectionRecord]) -> list[SelectionRecord]:
    """If the system selects evidence, give each record without a rationale an empty one."""
    if any(record.rationale for record in records):
        for index, record in enumerate(records):
            if record.rationale is None:
                gold = record.gold
                highlights = (
                    Highlights.from_rationale(gold, (), ())
                    if gold.eraser_annotation
                    else Highlights()
                )
                records[index] = replace(record, rationale=(), highlights=highlights)
    return records
