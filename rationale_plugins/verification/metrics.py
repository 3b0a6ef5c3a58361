"""The metrics of checked responses, at the level of responses and of characters."""

from collections.abc import Iterable, Sequence
from typing import get_args

from rationale_plugins.base.accumulator import MetricAccumulator, compute_f1, divide_or_zero
from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.fields import normalize_label
from rationale_plugins.formats.predictions import ClaimLabel, ResponsePrediction
from rationale_plugins.verification.modules.relations import DEFAULT_LABELS, find_relation

SUPPORTS, REFUTES, NOT_ENOUGH_INFO = get_args(ClaimLabel.__value__)
_SUPPORTED_LABELS = frozenset(["faithful", "grounded"])
# These gold labels do not distinguish REFUTES from NOT ENOUGH INFO.
_UNSUPPORTED_LABELS = frozenset(
    ["unsupported", "not supported", "hallucinated", "hallucination", "unfaithful", "false", "no"]
)


def find_correct_labels(gold_label: str) -> set[str]:
    """Return the labels of a response that agree with `gold_label`. An unknown one has none."""
    if normalize_label(gold_label) in _UNSUPPORTED_LABELS:
        return {REFUTES, NOT_ENOUGH_INFO}
    if normalize_label(gold_label) in _SUPPORTED_LABELS:
        return {SUPPORTS}
    relation = find_relation(gold_label)
    return {DEFAULT_LABELS[relation]} if relation else set()


def validate_gold_label(gold_label: str | None) -> str:
    """Return `gold_label`. Raise `InputError` if it is None or unknown."""
    if gold_label is None:
        raise InputError("the row has neither a label nor spans to score against")
    if not find_correct_labels(gold_label):
        raise InputError(
            f"the label must be {SUPPORTS}, {REFUTES}, {NOT_ENOUGH_INFO} or UNSUPPORTED; "
            f"got {gold_label!r}"
        )
    return gold_label


class ResponseMetrics(MetricAccumulator):
    """`docs/responses.md` defines the metrics."""

    def add_claims(self, prediction: ResponsePrediction) -> None:
        """Count the supported claims and citations of `prediction`, which need no gold."""
        for claim in prediction.claims:
            self.add_values(supported_claims=claim.label == SUPPORTS)
            for citation in claim.citations:
                self.add_values(supported_citations=citation.label == SUPPORTS)

    def add_gold(
        self,
        prediction: ResponsePrediction | None,
        label: str,
        spans: Sequence[Sequence[int]] | None,
    ) -> None:
        """Score `prediction` against the gold `label` and `spans`. None counts as wrong."""
        predicted = prediction.label if prediction else None
        correct_labels = find_correct_labels(label)
        self.add_values(accuracy=predicted in correct_labels)
        if SUPPORTS in correct_labels:
            self.add_values(supported_recall=predicted == SUPPORTS)
        else:
            self.add_values(unsupported_recall=predicted in (REFUTES, NOT_ENOUGH_INFO))
        if spans is None:
            return
        claims = prediction.claims if prediction else []
        marked = _get_offsets((s.start, s.end) for c in claims for s in c.unsupported_spans)
        gold = _get_offsets(spans)
        self.sums["characters", "predicted"] += len(marked)
        self.sums["characters", "gold"] += len(gold)
        self.sums["characters", "shared"] += len(marked & gold)

    def compute_metrics(self) -> dict[str, float]:
        """Return every metric by name. A metric that applies to no response is omitted."""
        metrics = super().compute_metrics()
        if {"supported_recall", "unsupported_recall"} <= metrics.keys():
            recalls = metrics["supported_recall"], metrics["unsupported_recall"]
            metrics["balanced_accuracy"] = sum(recalls) / 2
        if counts := self.get_category("characters"):
            precision = divide_or_zero(counts.get("shared", 0), counts.get("predicted", 0))
            recall = divide_or_zero(counts.get("shared", 0), counts.get("gold", 0))
            metrics["span_precision"], metrics["span_recall"] = precision, recall
            metrics["span_f1"] = compute_f1(precision, recall)
        return metrics


def _get_offsets(spans: Iterable[Sequence[int]]) -> set[int]:
    return {offset for span in spans for offset in range(*span)}
