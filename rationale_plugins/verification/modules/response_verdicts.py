"""Combines the verdicts on statements into those on a claim and on a whole response."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from scipy.special import expit, logit

from rationale_plugins.formats.documents import Document, Span
from rationale_plugins.formats.example import Rationale
from rationale_plugins.formats.predictions import (
    CheckedCitation,
    CheckedClaim,
    ClaimLabel,
    TextSpan,
)
from rationale_plugins.formats.responses import Response
from rationale_plugins.selection.modules.decision import build_evidence_sentence
from rationale_plugins.verification.claim_parts import ClaimPart
from rationale_plugins.verification.metrics import NOT_ENOUGH_INFO, REFUTES, SUPPORTS
from rationale_plugins.verification.modules.search import merge_sets
from rationale_plugins.verification.response_claims import Claim
from rationale_plugins.verification.unsupported_spans import find_unmatched_span, project_span

# In order of precedence: a response has the first label that any of its claims has.
LABELS: tuple[ClaimLabel, ...] = (REFUTES, NOT_ENOUGH_INFO, SUPPORTS)
# The slope and intercept of the calibrated log-odds: that a claim is supported, and that a response
# is correctly labelled as supported or as unsupported. `docs/responses.md` gives their source.
_CLAIM_CALIBRATION = (0.8, 1.5)
_SUPPORTED_CALIBRATION = (0.55, -0.45)
_UNSUPPORTED_CALIBRATION = (1.25, 1.35)
_MIN_PROBABILITY = 1e-6


class StatementVerdict(NamedTuple):
    """A label, the probability that it is on the right side of SUPPORTS, and its evidence."""

    label: ClaimLabel
    confidence: float
    rationale: Rationale = ()
    is_truncated: bool = False


def build_verdict(
    probabilities: Mapping[str, float], rationale: Rationale, is_truncated: bool
) -> StatementVerdict:
    """Return the calibrated verdict for the claim checker's `probabilities`, by label."""
    label = max(LABELS, key=probabilities.__getitem__)
    # The odds of support are those against the likeliest other label; see `scoring.Combiner`.
    competitor = max(probabilities[REFUTES], probabilities[NOT_ENOUGH_INFO])
    support = probabilities[SUPPORTS] / (probabilities[SUPPORTS] + competitor)
    support = _calibrate_probability(support, *_CLAIM_CALIBRATION)
    confidence = support if label == SUPPORTS else 1 - support
    return StatementVerdict(label, confidence, rationale, is_truncated)


@dataclass(frozen=True)
class ClaimCheck:
    """The verdicts on the statement of `claim`, on its `parts`, and against each cited source."""

    claim: Claim
    whole: StatementVerdict
    # Empty if `whole` is SUPPORTS.
    parts: Mapping[ClaimPart, StatementVerdict]
    # None for a source that does not exist.
    citations: Mapping[str, StatementVerdict | None]

    @cached_property
    def verdict(self) -> StatementVerdict:
        """The claim's verdict. The parts decide one that is neither supported nor refuted whole."""
        verdicts = [self.whole, *self.parts.values()]
        combined = self.whole
        if self.whole.label == NOT_ENOUGH_INFO and len(self.parts) > 1:
            combined = _combine_verdicts(list(self.parts.values()))
            verdicts = verdicts[1:]
        return combined._replace(
            rationale=merge_sets(verdict.rationale for verdict in verdicts),
            is_truncated=any(verdict.is_truncated for verdict in verdicts),
        )

    def build_prediction(self, response: Response) -> CheckedClaim:
        """Return the output for this claim of `response`."""
        document, start, end = response.document, self.claim.start, self.claim.end
        text = response.text[start:end]
        spans = {
            project_span(span, self.claim.statement, text) for span in self._find_spans(document)
        }
        return CheckedClaim(
            start=start,
            end=end,
            text=text,
            statement=self.claim.statement,
            label=self.verdict.label,
            confidence=self.verdict.confidence,
            rationale=[build_evidence_sentence(document, i) for i in self.verdict.rationale],
            unsupported_spans=[
                TextSpan(start=start + first, end=start + last, text=text[first:last])
                for first, last in sorted(spans)
                if not any(a <= first and last <= b for a, b in spans - {(first, last)})
            ],
            citations=[
                CheckedCitation(
                    source=source,
                    label=verdict.label if verdict else None,
                    supported=bool(verdict and verdict.label == SUPPORTS),
                    rationale=[
                        build_evidence_sentence(document, index)
                        for index in (verdict.rationale if verdict else ())
                    ],
                )
                for source, verdict in self.citations.items()
            ],
            truncated=self.verdict.is_truncated,
        )

    def _find_spans(self, document: Document) -> list[Span]:
        """Return the unsupported spans of the claim's statement."""
        if self.verdict.label == SUPPORTS:
            return []
        parts = [part for part, verdict in self.parts.items() if verdict.label != SUPPORTS]
        if len(self.parts) > 1 and parts:
            return [(part.start, part.end) for part in parts]
        evidence = " ".join(document.text[slice(*document.spans[i])] for i in self.whole.rationale)
        return [find_unmatched_span(self.claim.statement, evidence)]


def aggregate_checks(checks: Sequence[ClaimCheck]) -> StatementVerdict:
    """Return the verdict on a response with the claims of `checks`."""
    if not checks:
        return StatementVerdict(NOT_ENOUGH_INFO, 0.5)
    label, confidence, *_ = _combine_verdicts([check.verdict for check in checks])
    calibration = _SUPPORTED_CALIBRATION if label == SUPPORTS else _UNSUPPORTED_CALIBRATION
    return StatementVerdict(label, _calibrate_probability(confidence, *calibration))


def get_source_names(document: Document, indices: Rationale) -> set[str]:
    """Return the names of the sources that have the sentences at `indices`, other than titles."""
    sources = (document.get_source(index) for index in indices if index not in document.titles)
    return {source.name for source in sources if source}


def _calibrate_probability(probability: float, slope: float, intercept: float) -> float:
    calibrated = float(expit(slope * logit(probability) + intercept))
    return min(max(calibrated, _MIN_PROBABILITY), 1 - _MIN_PROBABILITY)


def _combine_verdicts(verdicts: Sequence[StatementVerdict]) -> StatementVerdict:
    """Return the verdict on the conjunction of `verdicts`.

    Support has their mean confidence, since a product or a minimum would fall with their number.
    """
    label = min((verdict.label for verdict in verdicts), key=LABELS.index)
    confidences = [verdict.confidence for verdict in verdicts if verdict.label == label]
    return StatementVerdict(label, fmean(confidences) if label == SUPPORTS else max(confidences))
