"""ERASER's metrics (DeYoung et al. 2020), whose unit is an (example, document) pair."""

from collections.abc import Collection, Sequence

import numpy as np

from rationale_plugins.analysis.records import SelectionRecord
from rationale_plugins.base.accumulator import MetricAccumulator, compute_f1, divide_or_zero
from rationale_plugins.common.errors import InputError
from rationale_plugins.formats import eraser
from rationale_plugins.formats.eraser_results import get_sentence_token_spans
from rationale_plugins.formats.example import TokenSpan

_MIN_IOU = 0.5
_PROBE_BY_METRIC = {"comprehensiveness": "without_rationale", "sufficiency": "rationale_alone"}


def add_record(accumulator: MetricAccumulator, record: SelectionRecord) -> None:
    """Add the faithfulness, span and AUPRC metrics that `record` supports to `accumulator`."""
    _add_faithfulness(accumulator, record)
    marks, highlights = record.gold.eraser_annotation, record.highlights
    if marks is None:
        return
    for docid, sentence_range in marks.documents.items():
        gold_spans = {span for span in marks.evidence if span.docid == docid}
        if highlights.spans is not None:
            predicted_spans = {span for span in highlights.spans if span.docid == docid}
            _add_span_metrics(accumulator, predicted_spans, gold_spans)
        if not (gold_tokens := _get_token_indices(gold_spans)):
            continue
        if scores := (highlights.token_scores or {}).get(docid):
            accumulator.add_values(token_auprc=compute_auprc(scores, gold_tokens))
        if scores := (highlights.sentence_scores or {}).get(docid):
            sentence_spans = get_sentence_token_spans(record.gold)[
                sentence_range.start : sentence_range.stop
            ]
            gold_sentences = eraser.find_sentence_indices(gold_spans, sentence_spans)
            accumulator.add_values(sentence_auprc=compute_auprc(scores, gold_sentences))


def derive_metrics(accumulator: MetricAccumulator, means: dict[str, float]) -> dict[str, float]:
    """Return the F1 scores that are not means, from the counts in `accumulator` and its `means`."""
    if "token_f1" not in means:
        return {}
    values = {"iou_f1": compute_f1(means.get("iou_precision", 0), means.get("iou_recall", 0))}
    counts = accumulator.get_category("micro")
    for unit in ("iou", "token"):
        hit_count, total_count = counts.get((unit, "hits"), 0), counts.get((unit, "total"), 0)
        values[f"{unit}_micro_f1"] = divide_or_zero(2 * hit_count, total_count)
    return values


def compute_auprc(scores: Sequence[float], gold_indices: Collection[int]) -> float:
    """Return the trapezoidal area under the precision-recall curve of `scores`."""
    from sklearn.metrics import auc, precision_recall_curve

    is_gold = np.isin(np.arange(len(scores)), list(gold_indices))
    precision, recall, _ = precision_recall_curve(is_gold, np.asarray(scores, float))
    return float(auc(recall, precision))


def _add_faithfulness(accumulator: MetricAccumulator, record: SelectionRecord) -> None:
    if not (probabilities := record.class_scores.get("probabilities")):
        return
    label = record.label or max(probabilities, key=probabilities.__getitem__)
    for metric, probe_name in _PROBE_BY_METRIC.items():
        if (probe := record.class_scores.get(probe_name)) is None:
            continue
        if label not in probabilities or label not in probe:
            raise InputError(f"the prediction for {record.gold.id!r} has no score for {label!r}")
        accumulator.add_values(**{metric: probabilities[label] - probe[label]})


def _add_span_metrics(
    accumulator: MetricAccumulator, predicted_spans: set[TokenSpan], gold_spans: set[TokenSpan]
) -> None:
    span_hit_count = sum(
        any(_compute_iou(predicted, gold) >= _MIN_IOU for gold in gold_spans)
        for predicted in predicted_spans
    )
    if predicted_spans:
        accumulator.add_values(iou_precision=span_hit_count / len(predicted_spans))
    if gold_spans:
        accumulator.add_values(iou_recall=span_hit_count / len(gold_spans))
    predicted_tokens, gold_tokens = map(_get_token_indices, (predicted_spans, gold_spans))
    token_hit_count = len(predicted_tokens & gold_tokens)
    if predicted_tokens or gold_tokens:
        precision = divide_or_zero(token_hit_count, len(predicted_tokens))
        recall = divide_or_zero(token_hit_count, len(gold_tokens))
        f1 = compute_f1(precision, recall)
        accumulator.add_values(token_precision=precision, token_recall=recall, token_f1=f1)
    accumulator.sums["micro", ("iou", "hits")] += span_hit_count
    accumulator.sums["micro", ("iou", "total")] += len(predicted_spans) + len(gold_spans)
    accumulator.sums["micro", ("token", "hits")] += token_hit_count
    accumulator.sums["micro", ("token", "total")] += len(predicted_tokens) + len(gold_tokens)


def _compute_iou(first: TokenSpan, second: TokenSpan) -> float:
    intersection = max(min(first.end, second.end) - max(first.start, second.start), 0)
    return divide_or_zero(
        intersection, first.end - first.start + second.end - second.start - intersection
    )


def _get_token_indices(spans: set[TokenSpan]) -> set[int]:
    return {index for span in spans for index in range(span.start, span.end)}
