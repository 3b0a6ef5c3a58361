"""The schema of the JSON objects that `allennlp predict` writes, one per input example.

Keys are written in field order. Offsets are character offsets, end-exclusive.
"""

import math
import operator
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from rationale_plugins.common.errors import InputError

type JsonObject = dict[str, Any]

# JSON has no NaN or infinity. They are written as `null`, which is read back as NaN.
Number = Annotated[
    float,
    BeforeValidator(lambda value: math.nan if value is None else value),
    WithJsonSchema({"type": ["number", "null"]}),
]
ScoresByLabel = Annotated[dict[str, Number], Field(min_length=1)]
OffsetPair = Annotated[list[int], Field(min_length=2, max_length=2)]

_OMIT_IF_NONE: Any = Field(None, exclude_if=lambda value: value is None)


class _Schema(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, defer_build=True)


class _Prediction(_Schema):
    model_config = ConfigDict(extra="allow")

    id: Any
    """The input's id."""

    def to_json(self, extra_columns: Mapping[str, Any]) -> JsonObject:
        """Serialize the fields, then the input's `extra_columns`.

        A column with the name of a schema field gets the prefix `input_`.
        """
        row = self.model_dump()
        reserved_keys = _get_reserved_keys(row)
        for name, value in extra_columns.items():
            key = name
            while key in reserved_keys or key in row or (key != name and key in extra_columns):
                key = f"input_{key}"
            row[key] = value
        return row


class EvidenceSentence(_Schema):
    """A sentence of a rationale."""

    index: int
    start: int
    end: int
    text: str
    share: float | None = _OMIT_IF_NONE
    """The sentence's signed fraction of a vote."""
    source: str | None = _OMIT_IF_NONE
    """The name of the text that contains the sentence, if the input has named texts."""
    source_start: int | None = _OMIT_IF_NONE
    source_end: int | None = _OMIT_IF_NONE
    page: int | None = _OMIT_IF_NONE


class SourceSpan(_Schema):
    """The position of a named text in `document` or `context`."""

    name: str
    start: int
    end: int
    page: int | None = _OMIT_IF_NONE
    """The page number in the source file, from 1, if its format has pages."""


class Probes(_Schema):
    """The probabilities that the model predicts from subsets of the document."""

    rationale_alone: ScoresByLabel
    without_rationale: ScoresByLabel
    each_sentence: list[ScoresByLabel]
    """One item per sentence of the rationale, if it has more than one."""


class SelectionPrediction(_Prediction):
    """A label, with the sentences that it was computed from."""

    label: str | None
    """Null if the model abstained."""
    probabilities: ScoresByLabel
    confidence: Number
    abstained: bool
    rationale: list[EvidenceSentence]
    sentence_scores: list[Number]
    """Per sentence, the weight of the rationales that contain it. Empty for the blackbox."""
    logits: ScoresByLabel
    truncated: bool
    truncated_query: bool
    truncated_sentences: list[int]
    query: str
    document: str
    sentence_spans: list[OffsetPair]
    sentence_logits: list[float | None] | None = _OMIT_IF_NONE
    """Per sentence, its logit for the label. Null if it was blank or screened out."""
    probes: Probes | None = _OMIT_IF_NONE
    sources: list[SourceSpan] | None = _OMIT_IF_NONE
    best_guess: str | None = _OMIT_IF_NONE
    """The most probable label, if the model abstained."""
    gold_label: str | None = _OMIT_IF_NONE
    gold_evidence: list[list[int]] | None = _OMIT_IF_NONE
    """Alternative sets of sentence indices."""

    @property
    def selected_indices(self) -> tuple[int, ...] | None:
        """The rationale's sentence indices, or None for a model that selects no evidence."""
        if self.sentence_spans and not self.sentence_scores:
            return None
        return tuple(sentence.index for sentence in self.rationale)

    @property
    def gold_indices(self) -> set[int]:
        return set().union(*self.gold_evidence or ())

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        sentence_count = len(self.sentence_spans)
        _validate_indices("rationale", [item.index for item in self.rationale], sentence_count)
        _validate_indices("gold_evidence", sorted(self.gold_indices), sentence_count)
        if self.sentence_scores:
            _validate_length("sentence_scores", self.sentence_scores, sentence_count)
        if self.probes and len(self.rationale) > 1:
            _validate_length("each_sentence", self.probes.each_sentence, len(self.rationale))
        if self.label is None and not self.abstained:
            raise ValueError("'label' is null, but 'abstained' is false")
        return self


class TextSpan(_Schema):
    """A substring of the question or of the context."""

    text: str
    start: int
    end: int
    source: str | None = _OMIT_IF_NONE
    """The name of the text that contains it, if the context has named texts."""
    source_start: int | None = _OMIT_IF_NONE
    source_end: int | None = _OMIT_IF_NONE
    page: int | None = _OMIT_IF_NONE


class Link(_Schema):
    """A question node and the context node that it is aligned to."""

    question: TextSpan
    context: TextSpan
    score: Number
    terms: dict[str, Number] = Field(default_factory=dict, exclude_if=operator.not_)
    """The summands of `score`, if it is more than the dot product."""


class AnswerSpan(_Schema):
    """An answer's text and offsets in the context: empty and null if there is no answer."""

    answer: str
    start: int | None
    end: int | None
    source: str | None = _OMIT_IF_NONE
    """The name of the text that contains the answer, if the input has named texts."""
    source_start: int | None = _OMIT_IF_NONE
    source_end: int | None = _OMIT_IF_NONE
    page: int | None = _OMIT_IF_NONE

    @property
    def span(self) -> tuple[int, int] | None:
        return None if self.start is None or self.end is None else (self.start, self.end)


class AnswerCandidate(AnswerSpan):
    """An answer with its scores. Without an `alignment`, the fields derived from it are null."""

    posterior: float | None
    """The QA model's mean of the start and end probabilities, if it chose the span."""
    score: float | None
    """The sum of the links' scores."""
    worst_gap: float | None
    """The best score of any node pair minus the weakest link's score."""
    alignment: list[Link]
    wh_link: int | None
    """The index in `alignment` of the wh-node's link."""
    weakest_link: int | None
    """The index in `alignment` of the link with the lowest score."""

    @property
    def answer_node_text(self) -> str | None:
        """The text of the context node that the wh-node is aligned to."""
        return None if self.wh_link is None else self.alignment[self.wh_link].context.text

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        for name, index in (("wh_link", self.wh_link), ("weakest_link", self.weakest_link)):
            if self.alignment or index is not None:
                _validate_indices(name, [index], len(self.alignment))
        return self


class AnswerPrediction(AnswerCandidate, _Prediction):
    """An extracted answer, with the alignment that it was read from."""

    best_guess: AnswerSpan | None = _OMIT_IF_NONE
    """The best answer, if the model withheld it."""
    method: Literal["alignment", "reader", "backoff"]
    """What decided: the alignment; the QA model, which the alignment only explains (`reader`);
    or the QA model, without an alignment (`backoff`)."""
    confidence: Number
    """The estimated probability that the answer, or the result `no_answer`, is correct."""
    abstained: bool
    """Whether `answer` is empty, because of `no_answer`, a threshold or a constraint."""
    no_answer: bool | None = _OMIT_IF_NONE
    """Whether the model predicts that the context has no answer. Only 0.1.0's rows lack it."""
    unmatched: list[TextSpan] = Field(default_factory=list, exclude_if=operator.not_)
    """With `no_answer`, the parts of the question that match nothing in the context."""
    distractors: list[TextSpan] = Field(default_factory=list, exclude_if=operator.not_)
    """The sentences that the agreement scores excluded from the QA model's input."""
    alternatives: list[AnswerCandidate]
    truncated_question: bool
    question: str
    context: str
    sources: list[SourceSpan] | None = _OMIT_IF_NONE
    passages: list[OffsetPair] | None = _OMIT_IF_NONE
    """The only spans of `context` that were read, if its passages were ranked."""
    explained: AnswerCandidate | None = _OMIT_IF_NONE
    """The answer that the input's `explain` names."""
    gold_answers: list[str] | None = _OMIT_IF_NONE
    """Empty if the question is unanswerable."""

    @property
    def is_aligned(self) -> bool:
        return self.method != "backoff"

    @model_validator(mode="before")
    @classmethod
    def _drop_extra_columns(cls, row: Any) -> Any:
        """Remove the input columns that have the name of a field which `row` cannot have."""
        if not isinstance(row, dict):
            return row
        unused_keys = _CONDITIONAL_KEYS - _get_reserved_keys(row)
        return {key: value for key, value in row.items() if key not in unused_keys}


type ClaimLabel = Literal["SUPPORTS", "REFUTES", "NOT ENOUGH INFO"]


class CheckedCitation(_Schema):
    """The verdict on a claim from one source that it cites."""

    source: str
    supported: bool
    label: ClaimLabel | None
    """Null if there is no such source."""
    rationale: list[EvidenceSentence]


class CheckedClaim(_Schema):
    """A claim of a response, with the sentences that its label was computed from."""

    start: int
    end: int
    text: str
    statement: str
    """What was checked: `text` without markup, and with its pronoun or question filled in."""
    label: ClaimLabel
    confidence: Number
    rationale: list[EvidenceSentence]
    unsupported_spans: list[TextSpan]
    """Offsets are in the response."""
    citations: list[CheckedCitation]
    truncated: bool


class ResponsePrediction(_Prediction):
    """The verdict on a generated response, and on each of its claims."""

    label: ClaimLabel | None
    """Null if the model abstained."""
    confidence: Number
    abstained: bool
    supported_fraction: float | None
    """The fraction of `claims` with the label SUPPORTS. Null if there are none."""
    claims: list[CheckedClaim]
    truncated: bool
    question: str
    response: str
    document: str
    """The passages, joined by blank lines."""
    sources: list[SourceSpan]
    best_guess: ClaimLabel | None = _OMIT_IF_NONE
    gold_label: str | None = _OMIT_IF_NONE
    gold_spans: list[OffsetPair] | None = _OMIT_IF_NONE


type Prediction = SelectionPrediction | AnswerPrediction | ResponsePrediction

# These are common column names, so they are reserved only in the rows that can have the field.
_SOURCE_KEYS = frozenset({"source", "source_start", "source_end", "page"})
_NO_ANSWER_KEYS = frozenset({"no_answer", "unmatched", "distractors", "passages"})
_CONDITIONAL_KEYS = _SOURCE_KEYS | _NO_ANSWER_KEYS
_RESERVED_KEYS = (
    frozenset(SelectionPrediction.model_fields | AnswerPrediction.model_fields) - _CONDITIONAL_KEYS
)


def is_answer_row(row: Mapping[str, Any]) -> bool:
    """Return whether `row`, from any system, predicts an answer rather than a label."""
    return "answer" in row and "label" not in row


def is_response_row(row: Mapping[str, Any]) -> bool:
    """Return whether `row` has the verdicts on the claims of a generated response."""
    is_other_type = "sentence_spans" in row or "alignment" in row
    return {"supported_fraction", "claims"} <= row.keys() and not is_other_type


def is_native_row(row: Mapping[str, Any]) -> bool:
    """Return whether `row` has keys that only this package writes."""
    return "sentence_spans" in row or {"method", "alignment"} <= row.keys() or is_response_row(row)


def parse_prediction(row: JsonObject) -> Prediction:
    """Validate `row`, without its extra columns. Raise `InputError` for the first invalid field."""
    schema: type[Prediction] = AnswerPrediction if is_answer_row(row) else SelectionPrediction
    if is_response_row(row):
        schema = ResponsePrediction
    try:
        return schema.model_validate(row, strict=True, extra="ignore")
    except ValidationError as error:
        details = error.errors()[0]
        field_path = ".".join(map(str, details["loc"]))
        cause = details["msg"].removeprefix("Value error, ")
        if details["type"] == "missing":
            cause = f"it has no {field_path!r} field"
        elif details["type"] != "value_error":
            cause = f"{field_path!r} is {details['input']!r:.60}: {cause}"
        raise InputError(f"not a row that `allennlp predict` wrote ({cause})") from None


def get_extra_columns(row: Mapping[str, Any]) -> JsonObject:
    """Return the items of `row` that were copied from the input's other columns."""
    reserved_keys = _get_reserved_keys(row)
    return {name: value for name, value in row.items() if name not in reserved_keys}


def _get_reserved_keys(row: Mapping[str, Any]) -> frozenset[str]:
    if is_response_row(row):
        return frozenset([*ResponsePrediction.model_fields, "sentence_spans", "alignment"])
    if not (is_answer_row(row) and isinstance(row.get("no_answer"), bool)):
        return _RESERVED_KEYS
    return _RESERVED_KEYS | (_CONDITIONAL_KEYS if row.get("sources") else _NO_ANSWER_KEYS)


def _validate_indices(name: str, indices: Sequence[int | None], item_count: int) -> None:
    for index in indices:
        if index is None or not 0 <= index < item_count:
            raise ValueError(f"{name!r} has the index {index}, outside [0, {item_count})")


def _validate_length(name: str, items: Sequence[Any], expected_length: int) -> None:
    if len(items) != expected_length:
        raise ValueError(f"{name!r} must have {expected_length} items; got {len(items)}")
