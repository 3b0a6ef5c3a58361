"""Conversion of predictions to and from the format of ERASER's scorer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats import eraser
from rationale_plugins.formats.example import EraserAnnotation, Example, Rationale, TokenSpan
from rationale_plugins.formats.fields import Fields, validate_numbers

# ERASER's field name for each class distribution of a prediction.
_CLASS_SCORE_FIELDS = {
    "probabilities": "classification_scores",
    "without_rationale": "comprehensiveness_classification_scores",
    "rationale_alone": "sufficiency_classification_scores",
}
_HARD_SPANS = "hard_rationale_predictions"
_TOKEN_SCORES = "soft_rationale_predictions"
_SENTENCE_SCORES = "soft_sentence_predictions"


@dataclass(frozen=True)
class Highlights:
    """The predicted evidence of one example. Scores are by docid; an absent field is None."""

    spans: tuple[TokenSpan, ...] | None = None
    token_scores: dict[str, list[float]] | None = None
    sentence_scores: dict[str, list[float]] | None = None

    @classmethod
    def from_rationale(
        cls, gold: Example, rationale: Rationale, scores: Sequence[float]
    ) -> Highlights:
        """Build one span per sentence of `rationale`. `scores` has one item per sentence of `gold`.

        An empty rationale gets an empty span, which counts as a miss. Without it, ERASER's scorer
        would exclude the example from precision, or omit all span metrics if it were the first.
        """
        documents, sentence_spans = _get_annotation(gold).documents, get_sentence_token_spans(gold)
        spans = tuple(sentence_spans[index] for index in rationale)
        scores_by_docid = {
            docid: list(scores[indices.start : indices.stop])
            for docid, indices in documents.items()
        }
        return cls(
            spans or (TokenSpan(next(iter(documents)), 0, 0),),
            sentence_scores=scores_by_docid if len(scores) == len(sentence_spans) else None,
        )

    def find_sentence_indices(self, gold: Example) -> Rationale | None:
        """Return the indices of the sentences of `gold` that overlap `spans`."""
        if self.spans is None:
            return None
        return tuple(eraser.find_sentence_indices(self.spans, get_sentence_token_spans(gold)))


def get_sentence_token_spans(gold: Example) -> list[TokenSpan]:
    """Return the token span of each sentence of the ERASER example `gold`."""
    return eraser.compute_token_spans(gold.document.sentences, _get_annotation(gold).documents)


def parse_highlights(fields: Fields, gold: Example) -> Highlights:
    """Parse the `rationales` of the prediction `fields`, and validate them against `gold`."""
    documents = _get_annotation(gold).documents
    expected_lengths = {
        _TOKEN_SCORES: {span.docid: span.end for span in get_sentence_token_spans(gold)},
        _SENTENCE_SCORES: {docid: len(indices) for docid, indices in documents.items()},
    }
    spans: tuple[TokenSpan, ...] | None = None
    scores: dict[str, dict[str, list[float]]] = {}
    for item in fields.get_optional("rationales", list) or []:
        entry = Fields(item, "a rationale")
        if (docid := str(entry.get_required("docid", str, int))) not in documents:
            raise InputError(f"{docid!r} is not a document of this row")
        if (hard_spans := entry.get_optional(_HARD_SPANS, list)) is not None:
            parsed = (eraser.parse_token_span(Fields(span, "a span"), docid) for span in hard_spans)
            spans = (*(spans or ()), *parsed)
        for name, lengths in expected_lengths.items():
            if (values := entry.get_optional(name, list)) is not None:
                numbers = validate_numbers(values, repr(name), lengths.get(docid, 0))
                scores.setdefault(name, {})[docid] = numbers
    return Highlights(spans, scores.get(_TOKEN_SCORES), scores.get(_SENTENCE_SCORES))


def parse_class_scores(fields: Fields) -> dict[str, Any]:
    """Return the class distributions in the prediction `fields`, under this package's names."""
    return {
        name: scores
        for name, eraser_name in _CLASS_SCORE_FIELDS.items()
        if (scores := fields.get_optional(eraser_name, dict)) is not None
    }


def serialize_prediction(
    gold: Example, label: Any, highlights: Highlights, class_scores: dict[str, Any]
) -> dict[str, Any]:
    """Serialize the predicted `label`, `highlights` and `class_scores` of the example `gold`."""
    soft_scores = {
        _TOKEN_SCORES: highlights.token_scores,
        _SENTENCE_SCORES: highlights.sentence_scores,
    }
    # The scorer checks only the first document for spans, so cited documents come first.
    cited_docids = {span.docid for span in highlights.spans or ()}
    docids = sorted(_get_annotation(gold).documents, key=lambda docid: docid not in cited_docids)
    entries = []
    for docid in docids:
        entry: dict[str, Any] = {"docid": docid}
        if highlights.spans is not None:
            entry[_HARD_SPANS] = [
                {"start_token": span.start, "end_token": span.end}
                for span in highlights.spans
                if span.docid == docid
            ]
        for name, scores in soft_scores.items():
            if scores and docid in scores:
                entry[name] = scores[docid]
        entries.append(entry)
    return {"annotation_id": gold.id, "classification": label, "rationales": entries} | {
        eraser_name: class_scores[name]
        for name, eraser_name in _CLASS_SCORE_FIELDS.items()
        if name in class_scores
    }


def _get_annotation(gold: Example) -> EraserAnnotation:
    if gold.eraser_annotation is None:
        raise InputError("ERASER's format counts tokens, so the gold file must be one of ERASER's")
    return gold.eraser_annotation
