"""Tables of metrics, with a row per system and columns per test set.

Each analysis takes the `runs` to tabulate. `metrics` holds names or patterns, such as `label/*/f1`.
"""

import logging
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from rationale_plugins.analysis.records import AnswerRecord
from rationale_plugins.analysis.runs import Run, find_wh_ids_by_test, has_multiple_sizes
from rationale_plugins.analysis.scores import compute_metrics
from rationale_plugins.analysis.table import Table, join_names
from rationale_plugins.common.errors import InputError

logger = logging.getLogger(__name__)

_TABLE_2_TITLES = {
    "macro_f1": "Macro F1",
    "accuracy": "Accuracy",
    "rationale_precision": "Rationale P",
    "rationale_recall": "Rationale R",
    "rationale_f1": "Rationale F1",
    "accuracy_full": "Acc. Full",
    "accuracy_part": "Acc. Part",
}
_COLUMN_TITLES = _TABLE_2_TITLES | {
    "evidence_precision": "Evidence P",
    "iou_f1": "IOU F1",
    "token_f1": "Token F1",
    "token_auprc": "Token AUPRC",
    "sentence_auprc": "Sentence AUPRC",
    "comprehensiveness": "Comprehensiveness",
    "sufficiency": "Sufficiency",
    "em": "EM",
    "f1": "F1",
    "wh_f1": "F1, wh",
    "answer_in_wh": "Ans. in wh",
    "adversarial_f1": "Adversarial F1",
    "worst_f1": "Worst-case F1",
}
_SEED_METRICS = ("macro_f1", "accuracy", "rationale_precision", "accuracy_part", "em", "f1")


def tabulate_scores(runs: Sequence[Run], metrics: Sequence[str] | None = None) -> Table:
    """Tabulate the main metrics (rationales, Table 2), or the named `metrics`."""
    default_metrics = [*_TABLE_2_TITLES, "em", "f1", "wh_f1", "answer_in_wh"]
    return _tabulate_metrics(runs, metrics or default_metrics)


def tabulate_labels(runs: Sequence[Run], metrics: Sequence[str] | None = None) -> Table:
    """Tabulate per-label metrics: for symmetric FEVER (Table 3), or with evidence removed."""
    default_metrics = ["label/*/recall", "label/*/f1", "macro_f1", "accuracy"]
    return _tabulate_metrics(runs, metrics or default_metrics)


def tabulate_eraser(runs: Sequence[Run]) -> Table:
    """Tabulate ERASER's metrics (Table 6). The span metrics require the gold file."""
    if not all(run.gold for run in runs):
        logger.warning("IOU and token scores require ERASER's own file as the gold")
    return _tabulate_metrics(
        runs, ["macro_f1", "iou_f1", "token_f1", "*_auprc", "comprehensiveness", "sufficiency"]
    )


def tabulate_seeds(runs: Sequence[Run], metrics: Sequence[str] | None = None) -> Table:
    """Tabulate each seed separately (Table 7)."""
    return _tabulate_metrics(
        runs, metrics or _SEED_METRICS, get_name=lambda run: f"{run.system}, seed {run.seed}"
    )


def tabulate_ablations(runs: Sequence[Run], metrics: Sequence[str] | None = None) -> Table:
    """Tabulate wh-questions, only the adversarial ones if there are any (Tables 1 and 4)."""
    wh_ids = find_wh_ids_by_test(runs)
    return _tabulate_metrics(
        runs,
        metrics or ["answer_in_wh", "f1"],
        lambda run: select_adversarial_records(run, wh_ids[run.test]),
    )


def tabulate_robustness(runs: Sequence[Run]) -> Table:
    """Tabulate F1 on all question types, only the adversarial variants if there are any."""
    return _tabulate_metrics(runs, ["f1"], select_adversarial_records)


def tabulate_adversarial(runs: Sequence[Run]) -> Table:
    """Tabulate F1 on all questions, by each of the three protocols (Table 3)."""
    return _tabulate_metrics(runs, ["f1", "adversarial_f1", "worst_f1"])


def select_adversarial_records(run: Run, ids: set[str] | None = None) -> list[AnswerRecord]:
    """Return the adversarial variants in `run`, or all records if it has none, limited to `ids`."""
    records = [record for record in run.records if record.original_id] or run.records
    return [record for record in records if ids is None or str(record.gold.id) in ids]


def validate_metric_patterns(runs: Sequence[Run], patterns: Sequence[str]) -> None:
    """Raise `InputError` if one of `patterns` matches no metric of `runs`."""
    names = sorted({name for run in runs for name in compute_metrics(run.records)})
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise InputError(f"there is no metric {pattern!r}; these have {', '.join(names)}")


def _tabulate_metrics(
    runs: Sequence[Run],
    patterns: Sequence[str],
    get_records: Callable[[Run], list[Any]] = lambda run: run.records,
    get_name: Callable[[Run], str] = lambda run: run.system,
) -> Table:
    table, wh_ids = Table(), find_wh_ids_by_test(runs)
    shows_sizes, shows_tests = has_multiple_sizes(runs), len(wh_ids) > 1
    values = {run: compute_metrics(get_records(run), wh_ids[run.test]) for run in runs}
    for test in wh_ids:
        names = sorted({name for run in runs if run.test == test for name in values[run]})
        metrics = [name for pattern in patterns for name in names if fnmatchcase(name, pattern)]
        # With a single metric, the test set's name is the whole column title.
        omits_metric = shows_tests and len(patterns) == len(metrics) == 1
        for run in runs:
            row = get_name(run) + (f", {run.size:,} rows" if shows_sizes and run.size else "")
            for metric in dict.fromkeys(metrics):
                title = "" if omits_metric else _get_column_title(metric)
                value = values[run].get(metric) if run.test == test else None
                table.add_fraction(row, join_names(test if shows_tests else "", title), value)
    if not table.cells:
        raise InputError(f"these predictions have none of the metrics {', '.join(patterns)}")
    return table


def _get_column_title(metric: str) -> str:
    """Convert `macro_f1` to "Macro F1", and `label/yes/recall` to "Recall yes"."""
    if "/" not in metric:
        return _COLUMN_TITLES.get(metric, metric)
    group, _, name = metric.partition("/")[2].rpartition("/")
    return f"{_COLUMN_TITLES.get(name, name.capitalize())} {group}"
