"""The rationale paper's analyses of the evidence selected in `runs` (section 5, appendix D)."""

from collections.abc import Sequence
from itertools import combinations, product
from statistics import fmean

import numpy as np

from rationale_plugins.analysis.records import SelectionRecord
from rationale_plugins.analysis.runs import Run, group_compared_systems, match_seeds
from rationale_plugins.analysis.scores import compute_metrics
from rationale_plugins.analysis.table import Table, join_names
from rationale_plugins.formats.fields import normalize_label

_LENGTH_TITLES = ("The query alone", "One sentence", "Two", "More")


def tabulate_precision(runs: Sequence[Run]) -> Table:
    """Tabulate rationale precision by gold and predicted label (Table 4)."""
    table = Table()
    for run in runs:
        for gold_label, label in product(run.gold_labels, repeat=2):
            records = [
                record
                for record in run.records
                if record.gold.label == gold_label and record.label == label
            ]
            precision = compute_metrics(records).get("rationale_precision")
            table.add_fraction(run.system, f"{gold_label}, predicted {label}", precision)
    return table


def tabulate_subsets(runs: Sequence[Run]) -> Table:
    """Tabulate the other systems by how many seeds of the first one are correct (Table 5)."""
    reference_runs, *other_systems = group_compared_systems(runs).values()
    # Shape: (seed_count, record_count)
    is_correct = np.array([[record.is_correct for record in run.records] for run in reference_runs])
    overall_f1 = {
        run: compute_metrics(run.records)["macro_f1"] for group in other_systems for run in group
    }
    table = Table()
    for correct_count in reversed(range(len(reference_runs) + 1)):
        column = f"{correct_count}/{len(reference_runs)}"
        indices = np.flatnonzero(is_correct.sum(0) == correct_count)
        table.add_count("Rows", column, len(indices))
        for run in overall_f1 if len(indices) else ():
            values = compute_metrics([run.records[index] for index in indices])
            cells = {f"F1 {label}": values.get(f"label/{label}/f1") for label in run.gold_labels}
            cells["Macro F1"] = values["macro_f1"]
            cells["against all rows"] = values["macro_f1"] - overall_f1[run]
            for name, value in cells.items():
                table.add_fraction(join_names(run.system, name), column, value)
    return table


def tabulate_stability(runs: Sequence[Run]) -> Table:
    """Tabulate how often each sentence of a pair alone gives the pair's label (Table 8).

    The first system selects the pairs. Only the examples count on which the second system predicts
    the same label from one of the two sentences.
    """
    table = Table()
    pair_runs, single_runs, *_ = group_compared_systems(runs).values()
    for pair_run, single_run in match_seeds(pair_runs, single_runs):
        for label in pair_run.gold_labels:
            shared_matches, added_matches = [], []
            for pair, single in zip(pair_run.records, single_run.records, strict=True):
                if pair.label == single.label == label and _is_extension(pair, single):
                    matches = _match_sentence_labels(pair_run, pair, label)
                    shared_index = pair.rationale.index(single.rationale[0])
                    shared_matches.append(matches[shared_index])
                    added_matches.append(matches[1 - shared_index])
            table.add_fraction("The shared sentence", label, _compute_mean(shared_matches))
            table.add_fraction("The added sentence", label, _compute_mean(added_matches))
            table.add_count("Rows", label, len(shared_matches))
    return table


def tabulate_agreement(runs: Sequence[Run]) -> Table:
    """Tabulate how often two systems agree on the label, then the rationale (section 5.3)."""
    table, systems = Table(), group_compared_systems(runs)
    for first_system, second_system in combinations(systems, 2):
        row = f"{first_system} and {second_system}"
        for first_run, second_run in match_seeds(systems[first_system], systems[second_system]):
            label_matches, rationale_matches = [], []
            for first, second in zip(first_run.records, second_run.records, strict=True):
                label_matches.append(first.label is not None and first.label == second.label)
                if label_matches[-1] and None not in (first.rationale, second.rationale):
                    rationale_matches.append(first.rationale == second.rationale)
            table.add_fraction(row, "Same label", _compute_mean(label_matches))
            table.add_fraction(row, "Of those, same rationale", _compute_mean(rationale_matches))
    return table


def tabulate_lengths(runs: Sequence[Run]) -> Table:
    """Tabulate how often the query alone, one sentence or a pair is selected (section 5)."""
    table, max_length = Table(), len(_LENGTH_TITLES) - 1
    for run in runs:
        rationales = [record.rationale for record in run.records if record.rationale is not None]
        lengths = [min(len(rationale), max_length) for rationale in rationales]
        for length, column in enumerate(_LENGTH_TITLES):
            is_shown = lengths and (length < max_length or length in lengths)
            fraction = lengths.count(length) / len(lengths) if is_shown else None
            table.add_fraction(join_names(run.test, run.system), column, fraction)
    return table


def _is_extension(pair: SelectionRecord, single: SelectionRecord) -> bool:
    pair_indices, single_indices = pair.rationale or (), single.rationale or ()
    return len(pair_indices) == 2 and len(single_indices) == 1 and single_indices[0] in pair_indices


def _match_sentence_labels(run: Run, record: SelectionRecord, label: str) -> list[bool]:
    """Return whether each sentence of the rationale of `record`, probed alone, gives `label`."""
    if record.prediction is None or record.prediction.probes is None:
        raise run.make_field_error(record, "probes", "predict with --probe")
    probes = record.prediction.probes.each_sentence
    return [
        normalize_label(max(probe, key=probe.__getitem__)) == normalize_label(label)
        for probe in probes
    ]


def _compute_mean(values: list[bool]) -> float | None:
    return fmean(values) if values else None
