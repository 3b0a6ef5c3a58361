"""Computes every metric of a list of records. `docs/analysis.md` defines the metrics."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

from rationale_plugins.alignment.metrics import AnswerMetrics
from rationale_plugins.analysis import eraser_metrics
from rationale_plugins.analysis.records import AnswerRecord, Record, ResponseRecord, SelectionRecord
from rationale_plugins.base.accumulator import MetricAccumulator
from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.fields import normalize_label
from rationale_plugins.formats.triggers import get_question_type
from rationale_plugins.selection.metrics import SelectionMetrics
from rationale_plugins.verification.metrics import ResponseMetrics


class _SelectionScores(SelectionMetrics):
    """Extends the training metrics with per-label metrics and ERASER's."""

    def compute_metrics(self) -> dict[str, float]:
        values = super().compute_metrics()
        for label, label_scores in self.compute_label_scores().items():
            values |= {f"label/{label}/{name}": value for name, value in label_scores.items()}
        return values | eraser_metrics.derive_metrics(self, values)


def compute_metrics(records: Sequence[Any], wh_ids: set[str] | None = None) -> dict[str, float]:
    """Return the metrics of `records` by name. `wh_ids` is as for `build_accumulators`."""
    return merge_accumulators(build_accumulators(records, wh_ids)).compute_metrics()


def merge_accumulators(accumulators: Sequence[MetricAccumulator]) -> MetricAccumulator:
    """Return the sum of `accumulators`, which are left unchanged."""
    return (
        reduce(MetricAccumulator.merge_sums, accumulators, type(accumulators[0])())
        if accumulators
        else MetricAccumulator()
    )


def build_accumulators(
    records: Sequence[Any], wh_ids: set[str] | None = None
) -> list[MetricAccumulator]:
    """Return an accumulator per record. `wh_ids` defaults to `find_wh_ids([records])`."""
    if all(isinstance(record, SelectionRecord) for record in records):
        return list(map(_accumulate_selection, records))
    if isinstance(records[0], ResponseRecord):
        return list(map(_accumulate_response, records))
    wh_ids = find_wh_ids([records]) if wh_ids is None else wh_ids
    accumulators = [_accumulate_answer(record, str(record.gold.id) in wh_ids) for record in records]
    if any(record.original_id for record in records):
        _add_adversarial_metrics(records, accumulators)
    return accumulators


def find_wh_ids(systems: Iterable[Sequence[Any]]) -> set[str]:
    """Return the ids of the questions that every alignment model among `systems` aligned.

    Each system is a list of records. If none aligns, return the ids of questions with a wh-word.
    """
    answer_records: list[AnswerRecord] = []
    aligner_records: list[AnswerRecord] = []
    for records in systems:
        if records and isinstance(records[0], AnswerRecord):
            answer_records += records
            if any(record.is_aligned for record in records):
                aligner_records += records
    if aligner_records:
        backoffs = [record for record in aligner_records if record.row and not record.is_aligned]
        return _collect_ids(aligner_records) - _collect_ids(backoffs)
    return _collect_ids(
        record for record in answer_records if get_question_type(record.gold.question) != "other"
    )


def validate_same_examples(records_by_path: dict[str, Sequence[Any]]) -> None:
    """Raise `InputError` unless all of `records_by_path` have the same examples, in one order."""
    (first_path, first_records), *other_files = records_by_path.items()
    expected_keys = list(map(_get_example_key, first_records))
    for path, records in other_files:
        if list(map(_get_example_key, records)) != expected_keys:
            raise InputError(
                f"{first_path} and {path} do not hold the same rows in the same order; if only "
                "the order differs, name the gold file"
            )


def _collect_ids(records: Iterable[AnswerRecord]) -> set[str]:
    return {str(record.gold.id) for record in records}


def _get_example_key(record: Record) -> tuple[Any, ...]:
    """Identify an example without its document, which a trigger or an ablation may alter."""
    if isinstance(record, AnswerRecord):
        return str(record.gold.id), record.gold.question, record.gold.answers
    if isinstance(record, ResponseRecord):
        return str(record.gold.id), record.gold.text
    return str(record.gold.id), record.gold.query, normalize_label(record.gold.label or "")


def _accumulate_selection(record: SelectionRecord) -> MetricAccumulator:
    accumulator = _SelectionScores()
    accumulator.add_example(
        record.gold.label or "", record.label, record.gold.evidence, record.rationale
    )
    eraser_metrics.add_record(accumulator, record)
    return accumulator


def _accumulate_response(record: ResponseRecord) -> MetricAccumulator:
    accumulator = ResponseMetrics()
    if record.prediction:
        accumulator.add_claims(record.prediction)
    accumulator.add_gold(record.prediction, record.gold.label or "", record.gold.spans)
    return accumulator


def _accumulate_answer(record: AnswerRecord, is_wh: bool) -> MetricAccumulator:
    accumulator = AnswerMetrics()
    accumulator.add_prediction(
        record.answer,
        record.gold.answers,
        record.abstained,
        record.is_aligned,
        record.answer_node_text,
        is_wh,
    )
    _add_em_and_f1(accumulator, f"type/{get_question_type(record.gold.question)}/", record)
    return accumulator


def _add_adversarial_metrics(
    records: Sequence[AnswerRecord], accumulators: list[MetricAccumulator]
) -> None:
    """Add Jia and Liang's metrics: each question's worst variant, or itself if it has none."""
    indices_by_question = defaultdict(list)
    for index, record in enumerate(records):
        prefix = "adversarial_" if record.original_id else "original_"
        _add_em_and_f1(accumulators[index], prefix, record)
        indices_by_question[record.original_id or str(record.gold.id)].append(index)
    for indices in indices_by_question.values():
        variant_indices = [index for index in indices if records[index].original_id] or indices
        worst_index = min(variant_indices, key=lambda index: records[index].f1)
        _add_em_and_f1(accumulators[worst_index], "worst_", records[worst_index])


def _add_em_and_f1(accumulator: MetricAccumulator, prefix: str, record: AnswerRecord) -> None:
    exact_match, f1 = record.em_and_f1
    accumulator.add_values(**{f"{prefix}em": exact_match, f"{prefix}f1": f1})
