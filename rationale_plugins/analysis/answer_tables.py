"""The alignment paper's analyses of `runs`: triggers (Table 2) and F1 by coverage (Figure 5)."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from rationale_plugins.analysis import plots
from rationale_plugins.analysis.records import AnswerRecord
from rationale_plugins.analysis.runs import Run, find_wh_ids_by_test, group_runs
from rationale_plugins.analysis.score_tables import select_adversarial_records
from rationale_plugins.analysis.scores import validate_same_examples
from rationale_plugins.analysis.table import Table, join_names
from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.triggers import get_question_type

_COVERAGES = np.arange(5, 101) / 100
_TABULATED_COVERAGES = (0.2, 0.4, 0.6, 0.8, 1.0)
# A system that answers a smaller fraction of the questions is plotted as one point.
_MIN_CURVE_COVERAGE = 0.99


def tabulate_triggers(runs: Sequence[Run]) -> Table:
    """Tabulate F1 by wh-word, on a plain test set and on a second one with triggers (Table 2)."""
    if len(wh_ids := find_wh_ids_by_test(runs)) != 2:
        raise InputError(
            f"this analysis requires 2 test sets, plain and then with triggers; got {len(wh_ids)}"
        )
    table, plain_test, shared_ids = Table(), runs[0].test, set.intersection(*wh_ids.values())
    for (system, _), pair in group_runs(runs, lambda run: (run.system, run.seed)).items():
        if len(pair) != 2:
            continue
        validate_same_examples({run.path: run.records for run in pair})
        plain_run, triggered_run = sorted(pair, key=lambda run: run.test != plain_test)
        f1_pairs_by_type = defaultdict(list)
        for plain, triggered in zip(plain_run.records, triggered_run.records, strict=True):
            has_trigger = plain.row.get("context") != triggered.row.get("context")
            if has_trigger and str(plain.gold.id) in shared_ids:
                wh_word = get_question_type(plain.gold.question)
                f1_pairs_by_type[wh_word].append((plain.f1, triggered.f1))
        for wh_word, f1_pairs in sorted(f1_pairs_by_type.items()):
            plain_f1, triggered_f1 = np.mean(f1_pairs, 0)
            table.add_count(wh_word, "Rows", len(f1_pairs))
            table.add_fraction(wh_word, join_names(system, "normal"), plain_f1)
            table.add_fraction(wh_word, join_names(system, "trigger"), triggered_f1)
            table.add_fraction(wh_word, join_names(system, "drop"), plain_f1 - triggered_f1)
    return table


def plot_coverage(runs: Sequence[Run], by: str = "paper") -> Table:
    """Plot F1 on the most confident fraction of the adversarial questions (Figure 5).

    If `by` is "paper", wh-questions are ranked by worst gap, or by posterior if they have no
    alignment, and a system that abstains is one point. If it is "confidence", all questions are
    ranked by confidence.
    """
    table, wh_ids = Table(), find_wh_ids_by_test(runs)
    table.figure, panels = plots.create_panels(list(wh_ids), "Coverage (%)", "F1")
    for (test, system), seed_runs in group_runs(runs, lambda run: (run.test, run.system)).items():
        curves, points = [], []
        for run in seed_runs:
            records = select_adversarial_records(run, wh_ids[test] if by == "paper" else None)
            if not (answered_f1s := [record.f1 for record in records if not record.abstained]):
                raise InputError(f"{run.path} holds no answer to rank")
            if by == "paper" and len(answered_f1s) < _MIN_CURVE_COVERAGE * len(records):
                points.append((len(answered_f1s) / len(records), fmean(answered_f1s)))
            else:
                curves.append(_compute_coverage_curve(run, records, by))
        row = join_names(test if len(wh_ids) > 1 else "", system)
        for coverage in _TABULATED_COVERAGES:
            for f1 in [curve[_COVERAGES.searchsorted(coverage)] for curve in curves] or [None]:
                table.add_fraction(row, f"F1 at {coverage:.0%}", f1)
        for coverage, f1 in points:
            table.add_fraction(row, "Answered", coverage)
            table.add_fraction(row, "F1 on those", f1)
        if curves:
            plots.plot_mean(panels[test], 100 * _COVERAGES, 100 * np.array(curves), system)
        if points:
            panels[test].plot(*100 * np.mean(points, 0), "kD", label=plots.escape_label(system))
    for axes in table.figure.axes[1:]:
        axes.sharey(table.figure.axes[0])
        axes.autoscale()
    plots.add_legends(table.figure)
    return table


def _compute_coverage_curve(run: Run, records: list[AnswerRecord], by: str) -> np.ndarray:
    """Return the mean F1 of the most confident `records`, at each of `_COVERAGES`."""

    def get_uncertainty(record: AnswerRecord) -> float:
        field_name = by
        if by == "paper":
            field_name = "worst_gap" if record.is_aligned else "posterior"
        value = record.row.get(field_name)
        if field_name not in record.row or not isinstance(value, int | float | None):
            raise run.make_field_error(record, field_name, "ranking requires it as a number")
        if value is None or math.isnan(value):
            return math.inf
        return value if field_name == "worst_gap" else -value

    f1s = [record.f1 for record in sorted(records, key=get_uncertainty)]
    running_means = np.cumsum(f1s) / np.arange(1, len(f1s) + 1)
    record_counts = np.ceil((_COVERAGES * len(f1s)).round(6)).astype(int)
    return running_means[record_counts - 1]
