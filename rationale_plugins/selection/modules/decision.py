"""A selection model's decision on one example."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rationale_plugins.formats.documents import Document
from rationale_plugins.formats.example import Example, Rationale
from rationale_plugins.formats.predictions import (
    EvidenceSentence,
    JsonObject,
    Probes,
    SelectionPrediction,
    SourceSpan,
)


@dataclass(frozen=True)
class Decision:
    """The model's outputs for `example`. `SelectionPrediction` defines their JSON form."""

    example: Example
    logits: dict[str, float]
    probabilities: dict[str, float]
    truncated_query: bool
    truncated_sentences: list[int]
    # Both are None for the blackbox.
    rationale: Rationale | None = None
    sentence_scores: list[float] | None = None
    # Each selected sentence's signed fraction of a vote.
    vote_shares: list[float] | None = None
    sentence_logits: list[float | None] | None = None
    # The fields of `Probes`.
    probes: dict[str, Any] | None = None
    # The inputs of the calibration model.
    confidence_features: Sequence[float] = ()
    confidence: float = 1.0
    abstained: bool = False

    @property
    def label(self) -> str:
        return max(self.logits, key=self.logits.__getitem__)

    @property
    def truncated(self) -> bool:
        return self.truncated_query or bool(self.truncated_sentences)

    def to_json(self) -> JsonObject:
        """Serialize the decision as `allennlp predict` writes it."""
        example, document = self.example, self.example.document
        shares = dict(zip(self.rationale or (), self.vote_shares or (), strict=False))
        prediction = SelectionPrediction(
            id=example.id,
            label=None if self.abstained else self.label,
            probabilities=self.probabilities,
            confidence=self.confidence,
            abstained=self.abstained,
            rationale=[
                build_evidence_sentence(document, index, shares.get(index))
                for index in self.rationale or ()
            ],
            sentence_scores=self.sentence_scores or [],
            logits=self.logits,
            truncated=self.truncated,
            truncated_query=self.truncated_query,
            truncated_sentences=self.truncated_sentences,
            query=example.query,
            document=document.text,
            sentence_spans=[list(span) for span in document.spans],
            sentence_logits=self.sentence_logits,
            probes=Probes(**self.probes) if self.probes else None,
            sources=[SourceSpan(**source._asdict()) for source in document.sources] or None,
            best_guess=self.label if self.abstained else None,
            gold_label=example.label,
            gold_evidence=[list(rationale) for rationale in example.evidence] or None,
        )
        return prediction.to_json(example.extra)


def build_evidence_sentence(
    document: Document, index: int, share: float | None = None
) -> EvidenceSentence:
    """Return the sentence at `index` of `document`, with its source and its `share` of a vote."""
    start, end = document.spans[index]
    source = document.get_source(index)
    return EvidenceSentence(
        index=index,
        start=start,
        end=end,
        text=document.text[start:end],
        share=share,
        **(source.locate_span(start, end) if source else {}),
    )
