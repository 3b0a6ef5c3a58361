"""The rationale paper's figures. Each takes `runs`, and returns a table with the figure."""

from collections.abc import Sequence

import numpy as np

from rationale_plugins.analysis import plots
from rationale_plugins.analysis.runs import Run, group_runs
from rationale_plugins.analysis.scores import compute_metrics
from rationale_plugins.analysis.table import Table, join_names
from rationale_plugins.common.errors import InputError
from rationale_plugins.selection.modules.overlap import extract_query_words, extract_words

_GRID = np.linspace(0, 1, 101)
_LOGIT_BANDWIDTH, _OVERLAP_BANDWIDTH = 0.025, 0.12
# Fractions of a density's maximum.
_CONTOUR_LEVELS = np.array([0.3, 0.5, 0.7, 0.9])
# By (is_selected, is_gold).
_SENTENCE_CATEGORIES = {
    (True, True): "Selected, gold",
    (True, False): "Selected, not gold",
    (False, True): "Not selected, gold",
    (False, False): "Not selected, not gold",
}


def plot_learning_curves(runs: Sequence[Run]) -> Table:
    """Plot accuracy, or F1 for answers, by the number of training examples (Figure 5)."""
    if unsized_paths := [run.path for run in runs if run.size is None]:
        raise InputError(f"{unsized_paths[0]} has no training size; name it as SYSTEM@ROWS=FILE")
    table, runs_by_test = Table(), group_runs(runs, lambda run: run.test)
    values = {run: compute_metrics(run.records) for run in runs}
    metric = "accuracy" if "accuracy" in values[runs[0]] else "f1"
    table.figure, panels = plots.create_panels(
        list(runs_by_test), "Training rows", metric.capitalize()
    )
    for size in _get_sizes(runs):
        for run in runs:
            value = values[run][metric] if run.size == size else None
            table.add_fraction(join_names(run.test, run.system), f"{size:,} rows", value)
    for (test, system), group in group_runs(runs, lambda run: (run.test, run.system)).items():
        sizes, seeds = _get_sizes(group), sorted({run.seed for run in group})
        percentages = {(run.seed, run.size): 100 * values[run][metric] for run in group}
        y_by_seed = [[percentages.get((seed, size), np.nan) for size in sizes] for seed in seeds]
        plots.plot_mean(panels[test], np.array(sizes), y_by_seed, system, "o")
    for test, axes in panels.items():
        sizes = _get_sizes(runs_by_test[test])
        axes.set_xscale("log")
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.set_xticks([], minor=True)
    plots.add_legends(table.figure)
    return table


def plot_logits(runs: Sequence[Run]) -> Table:
    """Plot the density of sentence logits for the predicted label, scaled per run (Figure 6)."""
    table, systems = Table(), group_runs(runs, lambda run: run.system)
    table.figure, panels = plots.create_panels(list(systems), "Logit, scaled", "Density")
    for system, system_runs in systems.items():
        logits_by_run = list(map(_collect_scaled_logits, system_runs))
        for category in _SENTENCE_CATEGORIES.values():
            densities = []
            for logits in (run_logits[category] for run_logits in logits_by_run):
                table.add_fraction(
                    system, f"Mean: {category}", logits.mean() if logits.size else None
                )
                if logits.size:
                    densities.append(
                        plots.estimate_density(logits[:, None], _GRID, _LOGIT_BANDWIDTH)
                    )
            if densities:
                plots.plot_mean(panels[system], _GRID, densities, category)
    plots.add_legends(table.figure)
    return table


def plot_overlap(runs: Sequence[Run]) -> Table:
    """Plot the fractions of the question's and the answer's words in the rationale (Figure 7)."""
    table, systems = Table(), group_runs(runs, lambda run: run.system)
    table.figure, panels = plots.create_panels(
        list(systems), "Share of the question's words", "Share of the answer's words"
    )
    for system, system_runs in systems.items():
        for label_index, label in enumerate(system_runs[0].gold_labels):
            overlaps = (_compute_overlaps(run, label) for run in system_runs)
            if not (points_by_run := [points for points in overlaps if points.size]):
                continue
            for points in points_by_run:
                for name, mean in zip(("Question", "Answer"), points.mean(0), strict=True):
                    table.add_fraction(system, f"{name} words, predicted {label}", mean)
            density = plots.estimate_density(np.vstack(points_by_run), _GRID, _OVERLAP_BANDWIDTH)
            axes, levels = panels[system], density.max() * _CONTOUR_LEVELS
            color, line_style = plots.get_line_style(label_index)
            axes.contour(_GRID, _GRID, density, levels, colors=color, linestyles=line_style)
            # A contour has no legend entry, so an empty line provides one.
            axes.plot(
                [], color=color, ls=line_style, label=plots.escape_label(f"Predicted {label}")
            )
    plots.add_legends(table.figure)
    return table


def _get_sizes(runs: Sequence[Run]) -> list[int]:
    return sorted({run.size or 0 for run in runs})


def _collect_scaled_logits(run: Run) -> dict[str, np.ndarray]:
    """Return the sentence logits of `run` by category, min-max scaled over all categories."""
    logits: dict[str, list[float]] = {category: [] for category in _SENTENCE_CATEGORIES.values()}
    for record in run.records:
        if record.prediction is None or record.prediction.sentence_logits is None:
            advice = "only a `sentence_selector` writes them"
            raise run.make_field_error(record, "sentence_logits", advice)
        gold_indices = set().union(*record.gold.evidence)
        for index, logit in enumerate(record.prediction.sentence_logits):
            if logit is not None and np.isfinite(logit):
                key = index in (record.rationale or ()), index in gold_indices
                logits[_SENTENCE_CATEGORIES[key]].append(logit)
    all_logits = [logit for values in logits.values() for logit in values] or [0]
    minimum, scale = min(all_logits), np.ptp(all_logits) or 1
    return {category: (np.array(values) - minimum) / scale for category, values in logits.items()}


def _compute_overlaps(run: Run, label: str) -> np.ndarray:
    """Return shape (record_count, 2), for the records with `label` and a non-empty rationale."""
    points = []
    for record in run.records:
        if record.label == label and record.rationale:
            sentences = record.gold.document.sentences
            rationale_words = extract_words(
                " ".join(sentences[index] for index in record.rationale)
            )
            word_sets = extract_query_words(record.gold.query)
            points.append([len(rationale_words & words) / (len(words) or 1) for words in word_sets])
    return np.array(points)
