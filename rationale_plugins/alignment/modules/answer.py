"""An answering model's decision on one question."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from rationale_plugins.formats.documents import Span
from rationale_plugins.formats.predictions import (
    AnswerCandidate,
    AnswerPrediction,
    AnswerSpan,
    JsonObject,
    Link,
    SourceSpan,
    TextSpan,
)
from rationale_plugins.formats.questions import Question


class AlignedPair(NamedTuple):
    """The spans of a question node and of the context node that it is aligned to."""

    question: Span
    context: Span
    score: float
    # The summands of `score`. Empty if it is only the dot product.
    terms: dict[str, float]


@dataclass(frozen=True)
class Alignment:
    pairs: tuple[AlignedPair, ...]
    # The index of the wh-node's pair.
    wh_index: int
    # The paper's S_max: the best score of any pair, aligned or not.
    max_score: float

    @property
    def answer_node(self) -> Span:
        return self.pairs[self.wh_index].context

    @property
    def score(self) -> float:
        return sum(pair.score for pair in self.pairs)

    @property
    def weakest_index(self) -> int:
        return min(range(len(self.pairs)), key=lambda index: self.pairs[index].score)

    @property
    def worst_gap(self) -> float:
        """The largest gap. The paper prints a minimum, which would be the best pair's."""
        return self.max_score - self.pairs[self.weakest_index].score


@dataclass(frozen=True)
class AnswerOption:
    """A candidate answer's span, with its alignment and the QA model's posterior."""

    span: Span | None
    alignment: Alignment | None = None
    posterior: float | None = None

    def build_candidate(self, example: Question) -> AnswerCandidate:
        """Convert to the output schema, with the texts that the spans have in `example`."""
        alignment = self.alignment
        links = [
            Link(
                question=_build_question_span(example, pair.question),
                context=_build_context_span(example, pair.context),
                score=pair.score,
                terms=pair.terms,
            )
            for pair in (alignment.pairs if alignment else ())
        ]
        return AnswerCandidate(
            **vars(_build_answer_span(example, self.span)),
            posterior=self.posterior,
            score=alignment.score if alignment else None,
            worst_gap=alignment.worst_gap if alignment else None,
            alignment=links,
            wh_link=alignment.wh_index if alignment else None,
            weakest_link=alignment.weakest_index if alignment else None,
        )


@dataclass(frozen=True)
class AnswerDecision:
    """The model's outputs for a question. `AnswerPrediction` defines their JSON form."""

    example: Question
    method: Literal["alignment", "reader", "backoff"]
    best: AnswerOption
    alternatives: tuple[AnswerOption, ...] = ()
    explained: AnswerOption | None = None
    # The model has a best answer, but abstains.
    withheld: bool = False
    truncated_question: bool = False
    # The inputs of the calibration model.
    confidence_features: tuple[float, ...] = ()
    confidence: float = 0.0
    # The log-odds that the context has no answer. It decides `no_answer`.
    no_answer_logit: float = -math.inf
    no_answer: bool = False
    # The spans of the question that match nothing in the context.
    unmatched: tuple[Span, ...] = ()
    # The sentences that were excluded from the QA model's input.
    distractors: tuple[Span, ...] = ()

    @property
    def abstained(self) -> bool:
        return self.withheld or self.no_answer or self.best.span is None

    @property
    def text(self) -> str:
        return "" if self.abstained else self.best_guess

    @property
    def best_guess(self) -> str:
        return self.example.context[slice(*self.best.span)] if self.best.span else ""

    def to_json(self) -> JsonObject:
        """Serialize the decision as `allennlp predict` writes it."""
        example, best_guess, explained = self.example, None, None
        best_fields = vars(self.best.build_candidate(example))
        if self.abstained and self.best.span:
            best_fields |= vars(_build_answer_span(example, None))
            best_guess = _build_answer_span(example, self.best.span)
        if example.explain is not None:
            explained = (self.explained or AnswerOption(example.explain)).build_candidate(example)
        original = example.original or example
        prediction = AnswerPrediction(
            id=example.id,
            **best_fields,
            best_guess=best_guess,
            method=self.method,
            confidence=self.confidence,
            abstained=self.abstained,
            no_answer=self.no_answer,
            unmatched=[
                _build_question_span(example, span) for span in self.unmatched if self.no_answer
            ],
            distractors=[_build_context_span(example, span) for span in self.distractors],
            alternatives=[option.build_candidate(example) for option in self.alternatives],
            truncated_question=self.truncated_question,
            question=example.question,
            context=original.context,
            sources=[SourceSpan(**source._asdict()) for source in original.sources] or None,
            passages=list(map(list, example.passages)) if example.original else None,
            explained=explained,
            gold_answers=list(example.answers) if example.answers or example.unanswerable else None,
        )
        return prediction.to_json(example.extra)


def _build_question_span(example: Question, span: Span) -> TextSpan:
    return TextSpan(text=example.question[slice(*span)], start=span[0], end=span[1])


def _build_context_span(example: Question, span: Span) -> TextSpan:
    """Locate `span` in the whole context of `example`, and in its source if there are sources."""
    original, (start, end) = example.original or example, example.restore_span(span)
    location: dict[str, Any] = {}
    if index := bisect_right(original.sources, start, key=lambda source: source.start):
        location = original.sources[index - 1].locate_span(start, end)
    return TextSpan(text=original.context[start:end], start=start, end=end, **location)


def _build_answer_span(example: Question, span: Span | None) -> AnswerSpan:
    if span is None:
        return AnswerSpan(answer="", start=None, end=None)
    fields = dict(_build_context_span(example, span))
    return AnswerSpan(answer=fields.pop("text"), **fields)
