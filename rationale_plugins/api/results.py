"""The results of the Python API. Offsets are end-exclusive character offsets into the input."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from rationale_plugins.formats.predictions import (
    AnswerCandidate,
    AnswerPrediction,
    CheckedClaim,
    EvidenceSentence,
    JsonObject,
    Link,
    ResponsePrediction,
    SelectionPrediction,
    TextSpan,
    get_extra_columns,
)
from rationale_plugins.report import page, text


@dataclass(frozen=True)
class Result:
    """A prediction. `str` formats it as text, and a notebook renders it as HTML."""

    id: Any
    confidence: float
    abstained: bool
    # The JSON object that `allennlp predict` writes.
    row: JsonObject = field(repr=False)

    @property
    def extra(self) -> JsonObject:
        """The input's other columns."""
        return get_extra_columns(self.row)

    def __str__(self) -> str:
        return text.format_prediction(self.row)

    def _repr_html_(self) -> str:
        return page.render_notebook_cell(self.row)


@dataclass(frozen=True)
class Verdict(Result):
    """A label and its rationale. A sentence with a `source` has offsets into that text."""

    # None if the model abstained.
    label: str | None
    probabilities: dict[str, float]
    rationale: tuple[EvidenceSentence, ...]

    @classmethod
    def from_json(cls, row: JsonObject) -> Self:
        """Build the result from a `row` in the schema of `SelectionPrediction`."""
        prediction = SelectionPrediction.model_validate(row, extra="ignore")
        _apply_source_offsets(prediction.rationale)
        return cls(
            **_get_common_fields(prediction, row),
            label=prediction.label,
            probabilities=prediction.probabilities,
            rationale=tuple(prediction.rationale),
        )


@dataclass(frozen=True)
class AlignedAnswer:
    """An answer and its alignment. A span with a `source` has offsets into that text."""

    # Empty, with no offsets, if the model abstained.
    answer: str
    start: int | None
    end: int | None
    # The name of the text that contains the answer, if the context has named texts.
    source: str | None
    # The page of that text, if it is a file with pages.
    page: int | None
    # Empty after a back-off, or if no alignment satisfies the constraints.
    alignment: tuple[Link, ...]
    worst_gap: float | None

    @property
    def weakest_link(self) -> Link | None:
        return min(self.alignment, key=lambda link: link.score, default=None)


@dataclass(frozen=True)
class Answer(AlignedAnswer, Result):
    """The best answer to a question, and the other candidates."""

    alternatives: tuple[AlignedAnswer, ...]
    # The answer that `explain` names.
    explained: AlignedAnswer | None
    # What decided the result: "alignment", "reader" or "backoff".
    method: str
    # Whether the model predicts that the context has no answer. `abstained` is then True.
    no_answer: bool
    # With `no_answer`, the parts of the question that match nothing in the context.
    unmatched: tuple[TextSpan, ...]
    # The sentences that the agreement scores excluded.
    distractors: tuple[TextSpan, ...]

    @classmethod
    def from_json(cls, row: JsonObject) -> Self:
        """Build the result from a `row` in the schema of `AnswerPrediction`."""
        prediction = AnswerPrediction.model_validate(row, extra="ignore")
        _apply_source_offsets(prediction.distractors)
        return cls(
            **_get_common_fields(prediction, row),
            **vars(_convert_candidate(prediction)),
            alternatives=tuple(map(_convert_candidate, prediction.alternatives)),
            explained=_convert_candidate(prediction.explained) if prediction.explained else None,
            method=prediction.method,
            no_answer=bool(prediction.no_answer),
            unmatched=tuple(prediction.unmatched),
            distractors=tuple(prediction.distractors),
        )


@dataclass(frozen=True)
class CheckedResponse(Result):
    """The verdict on a response and on each claim. Evidence has offsets into its own passage."""

    # None if the model abstained.
    label: str | None
    # The fraction of `claims` that are supported. None if there are none.
    supported_fraction: float | None
    claims: tuple[CheckedClaim, ...]

    @classmethod
    def from_json(cls, row: JsonObject) -> Self:
        """Build the result from a `row` in the schema of `ResponsePrediction`."""
        prediction = ResponsePrediction.model_validate(row, extra="ignore")
        for claim in prediction.claims:
            _apply_source_offsets(claim.rationale)
            for citation in claim.citations:
                _apply_source_offsets(citation.rationale)
        return cls(
            **_get_common_fields(prediction, row),
            label=prediction.label,
            supported_fraction=prediction.supported_fraction,
            claims=tuple(prediction.claims),
        )


def save_report(
    results: Iterable[Result],
    path: str | os.PathLike[str],
    title: str = "Results",
    extra_columns: Sequence[str] = (),
) -> None:
    """Write `results` to `path` as the page that `allennlp report` makes, headed by `title`.

    Of each result's `extra`, the page contains only the keys in `extra_columns`. An existing file
    is replaced only if it is a report.
    """
    rows = ((f"result {number}", result.row) for number, result in enumerate(results, 1))
    page.write_report(rows, path, title, extra_columns)


def _get_common_fields(
    prediction: SelectionPrediction | AnswerPrediction | ResponsePrediction, row: JsonObject
) -> dict[str, Any]:
    return vars(Result(prediction.id, prediction.confidence, prediction.abstained, row))


def _convert_candidate(candidate: AnswerCandidate) -> AlignedAnswer:
    links = tuple(candidate.alignment)
    _apply_source_offsets([candidate, *(link.context for link in links)])
    return AlignedAnswer(
        candidate.answer,
        candidate.start,
        candidate.end,
        candidate.source,
        candidate.page,
        links,
        candidate.worst_gap,
    )


def _apply_source_offsets(spans: Iterable[AnswerCandidate | EvidenceSentence | TextSpan]) -> None:
    """Replace the offsets of each of `spans` that has a source by its offsets in that source."""
    for span in spans:
        if span.source_start is not None and span.source_end is not None:
            span.start, span.end = span.source_start, span.source_end
