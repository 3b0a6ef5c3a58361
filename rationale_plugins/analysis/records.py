"""Pairs a prediction, in any supported format, with its gold example."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from rationale_plugins.alignment.metrics import compute_squad_scores
from rationale_plugins.common.errors import InputError
from rationale_plugins.formats import eraser_results
from rationale_plugins.formats.documents import Document
from rationale_plugins.formats.eraser_results import Highlights
from rationale_plugins.formats.example import Example, Rationale, normalize_rationales
from rationale_plugins.formats.fields import (
    Fields,
    normalize_label,
    validate_numbers,
    validate_type,
)
from rationale_plugins.formats.predictions import (
    AnswerPrediction,
    JsonObject,
    Prediction,
    ResponsePrediction,
    SelectionPrediction,
)
from rationale_plugins.formats.questions import Question
from rationale_plugins.formats.responses import Response

_CLASS_SCORE_NAMES = ("probabilities", "rationale_alone", "without_rationale")


@dataclass(frozen=True)
class SelectionRecord:
    gold: Example
    # None if the system abstained, or made no prediction.
    label: str | None = None
    # None for a system that selects no evidence.
    rationale: Rationale | None = None
    # Set only if `gold` is in ERASER's format.
    highlights: Highlights = field(default_factory=Highlights)
    # Probabilities by label, for each of `_CLASS_SCORE_NAMES` that the prediction has.
    class_scores: dict[str, dict[str, float]] = field(default_factory=dict)
    # The JSON object in the file. Empty if the prediction is missing.
    row: JsonObject = field(default_factory=dict)
    # The validated `row`, if `allennlp predict` wrote it.
    prediction: SelectionPrediction | None = None

    @property
    def text(self) -> str:
        return self.gold.document.text

    @property
    def is_correct(self) -> bool:
        return self.label == self.gold.label


@dataclass(frozen=True)
class AnswerRecord:
    gold: Question
    # None if the system made no prediction.
    answer: str | None = None
    abstained: bool = True
    is_aligned: bool = False
    answer_node_text: str | None = None
    # The id of the original question, if `gold` is an adversarial variant.
    original_id: str | None = None
    row: JsonObject = field(default_factory=dict)

    @property
    def text(self) -> str:
        return self.gold.context

    @cached_property
    def em_and_f1(self) -> tuple[float, float]:
        return compute_squad_scores(self.answer, self.gold.answers)

    @property
    def f1(self) -> float:
        return self.em_and_f1[1]


@dataclass(frozen=True)
class ResponseRecord:
    gold: Response
    # None if the prediction is missing.
    prediction: ResponsePrediction | None = None
    row: JsonObject = field(default_factory=dict)

    @property
    def text(self) -> str:
        return self.gold.document.text


type Record = SelectionRecord | AnswerRecord | ResponseRecord


class LabelCanonicalizer(dict[str, str]):
    """Maps each label to the first spelling seen among those that normalize to the same key."""

    def __call__(self, label: str) -> str:
        return self.setdefault(normalize_label(validate_type(label, "a label", str)), label)


def extract_gold(prediction: Prediction | None, location: str) -> Example | Question | Response:
    """Rebuild the gold example that `prediction`, read at `location`, contains."""
    if isinstance(prediction, AnswerPrediction) and prediction.gold_answers is not None:
        return Question(
            prediction.id,
            prediction.question,
            prediction.context,
            tuple(prediction.gold_answers),
            unanswerable=not prediction.gold_answers,
            origin=location,
        )
    if isinstance(prediction, SelectionPrediction) and prediction.gold_label is not None:
        document = Document(prediction.document, _get_sentence_spans(prediction))
        evidence = normalize_rationales(prediction.gold_evidence or ())
        return Example(
            prediction.id, prediction.query, document, prediction.gold_label, evidence, location
        )
    if isinstance(prediction, ResponsePrediction) and prediction.gold_label is not None:
        spans = prediction.gold_spans
        return Response(
            prediction.id,
            prediction.response,
            Document(prediction.document, ()),
            label=prediction.gold_label,
            spans=None if spans is None else tuple((start, end) for start, end in spans),
            origin=location,
        )
    raise InputError("the row holds no gold label or answers; name the gold file too")


def build_answer_record(
    row: JsonObject, prediction: Prediction | None, gold: Question, original_id: str | None
) -> AnswerRecord:
    """Build the record of `row`, which is another system's if `prediction` is None."""
    if not row:
        return AnswerRecord(gold, original_id=original_id)
    answer = (
        "" if row["answer"] is None else str(validate_type(row["answer"], "'answer'", str, int))
    )
    is_aligned, node_text = False, None
    if isinstance(prediction, AnswerPrediction):
        is_aligned, node_text = prediction.is_aligned, prediction.answer_node_text
    abstained = bool(row.get("abstained", not answer))
    return AnswerRecord(gold, answer, abstained, is_aligned, node_text, original_id, row)


def build_selection_record(
    row: JsonObject, prediction: Prediction | None, gold: Example, canonicalize: LabelCanonicalizer
) -> SelectionRecord:
    """Build the record of `row`, which is another system's if `prediction` is None."""
    if not row:
        return SelectionRecord(gold)
    highlights, rationale = Highlights(), None
    if isinstance(prediction, SelectionPrediction):
        label, class_scores = prediction.label, _extract_class_scores(row)
        if (rationale := prediction.selected_indices) is not None:
            if _get_sentence_spans(prediction) != gold.document.spans:
                raise InputError(f"the id {gold.id!r} has other sentences in {gold.origin}")
            if gold.eraser_annotation is not None:
                sentence_scores = validate_numbers(prediction.sentence_scores, "'sentence_scores'")
                highlights = Highlights.from_rationale(gold, rationale, sentence_scores)
    else:
        prediction, fields = None, Fields(row)
        if "label" in fields:
            label, class_scores = fields.get_label("label"), _extract_class_scores(row)
        else:
            label = fields.get_label("classification")
            class_scores = eraser_results.parse_class_scores(fields)
            highlights = eraser_results.parse_highlights(fields, gold)
            rationale = highlights.find_sentence_indices(gold)
    for name, scores in class_scores.items():
        values = validate_numbers(scores.values(), repr(name))
        class_scores[name] = dict(zip(map(canonicalize, scores), values, strict=True))
    label = canonicalize(label) if label else None
    return SelectionRecord(gold, label, rationale, highlights, class_scores, row, prediction)


def _extract_class_scores(row: JsonObject) -> dict[str, Any]:
    fields = validate_type(row.get("probes") or {}, "'probes'", dict) | row
    names = [name for name in _CLASS_SCORE_NAMES if name in fields]
    return {name: validate_type(fields[name], repr(name), dict) for name in names}


def _get_sentence_spans(prediction: SelectionPrediction) -> tuple[tuple[int, int], ...]:
    return tuple((start, end) for start, end in prediction.sentence_spans)
