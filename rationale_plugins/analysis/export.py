"""Converts predictions to the input formats of ERASER's and SQuAD's official scorers."""

from collections.abc import Iterator, Sequence
from typing import Any

from rationale_plugins.analysis.records import AnswerRecord, ResponseRecord, SelectionRecord
from rationale_plugins.common.errors import InputError, add_error_context
from rationale_plugins.common.json_output import dump_json
from rationale_plugins.common.outputs import OutputType, make_json_type, make_jsonl_type
from rationale_plugins.formats import eraser_results


def format_export(records: Sequence[Any]) -> list[str]:
    """Return the lines of ERASER's JSONL for selection `records`, or of SQuAD's JSON object."""
    if isinstance(records[0], ResponseRecord):
        raise InputError("--export requires labels or answers; responses have no official scorer")
    if isinstance(records[0], AnswerRecord):
        return [dump_json(_build_squad_object(records)) + "\n"]
    return [dump_json(row) + "\n" for row in _build_eraser_rows(records)]


def make_export_type(records: Sequence[Any]) -> OutputType:
    """Return the type of the existing files that an export of `records` may replace."""
    if isinstance(records[0], SelectionRecord):
        return make_jsonl_type("an ERASER export", ["annotation_id", "rationales"])
    question_ids = {str(record.gold.id) for record in records}

    # SQuAD's format has no fixed key, so only the ids distinguish it from other JSON.
    def is_squad_export(content: dict[str, Any]) -> bool:
        has_text_values = all(isinstance(value, str) for value in content.values())
        return has_text_values and not question_ids.isdisjoint(content)

    return make_json_type("a SQuAD export for these questions", is_squad_export)


def _build_squad_object(records: Sequence[AnswerRecord]) -> dict[str, str | None]:
    answers = {}
    for record in records:
        if not record.row:
            continue
        if (question_id := str(record.gold.id)) in answers:
            raise InputError(f"SQuAD's format has one answer per id, and {question_id!r} repeats")
        answers[question_id] = record.answer
    return answers


def _build_eraser_rows(records: Sequence[SelectionRecord]) -> Iterator[dict[str, Any]]:
    # The scorer requires an optional field in every row or in none.
    score_names = set.intersection(*(set(record.class_scores) for record in records))
    # It looks a label up among the gold file's raw values, and raises `KeyError` for any other.
    raw_labels: dict[str | None, Any] = {}
    for gold in (record.gold for record in records):
        raw_labels.setdefault(
            gold.label, gold.eraser_annotation.raw_label if gold.eraser_annotation else gold.label
        )
    for record in records:
        with add_error_context(record.gold.origin):
            if record.label not in raw_labels:
                raise InputError(
                    f"ERASER's scorer requires one of the gold labels {list(raw_labels)} for "
                    f"every row; the prediction for {record.gold.id!r} has {record.label!r}"
                )
            raw_label = raw_labels[record.label]
            class_scores = {
                name: {raw_labels.get(label, label): score for label, score in scores.items()}
                for name, scores in record.class_scores.items()
                if name in score_names
            }
            # With probes it also uses the label as a key of the scores, and JSON keys are strings.
            if score_names - {"probabilities"} and not isinstance(raw_label, str):
                raise InputError(
                    f"ERASER's scorer cannot read probes with the non-string gold label "
                    f"{raw_label!r}; predict without --probe"
                )
            yield eraser_results.serialize_prediction(
                record.gold, raw_label, record.highlights, class_scores
            )
