"""The registry of analyses, and the functions that validate, run and save one."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from rationale_plugins.analysis import (
    answer_tables,
    score_tables,
    selection_figures,
    selection_tables,
)
from rationale_plugins.analysis.records import AnswerRecord, SelectionRecord
from rationale_plugins.analysis.runs import Run, has_multiple_sizes
from rationale_plugins.analysis.table import Table
from rationale_plugins.common.atomic import replace_atomically
from rationale_plugins.common.errors import InputError
from rationale_plugins.common.outputs import OutputPath, OutputType, validate_outputs, write_output
from rationale_plugins.formats.fields import validate_strings


class AnalysisType(NamedTuple):
    # Takes the runs, then the analysis's options as keyword arguments.
    function: Callable[..., Table]
    # None if the analysis accepts either type.
    record_type: type | None = None
    # Without these, a second test set or training size would be averaged as another seed.
    multiple_tests: bool = True
    multiple_sizes: bool = True


ANALYSIS_TYPES = {
    "scores": AnalysisType(score_tables.tabulate_scores),
    "seeds": AnalysisType(score_tables.tabulate_seeds),
    "curves": AnalysisType(selection_figures.plot_learning_curves),
    "labels": AnalysisType(score_tables.tabulate_labels, SelectionRecord),
    "eraser": AnalysisType(score_tables.tabulate_eraser, SelectionRecord),
    **{
        name: AnalysisType(function, SelectionRecord, multiple_tests=False, multiple_sizes=False)
        for name, function in {
            "precision": selection_tables.tabulate_precision,
            "subsets": selection_tables.tabulate_subsets,
            "stability": selection_tables.tabulate_stability,
            "agreement": selection_tables.tabulate_agreement,
            "logits": selection_figures.plot_logits,
            "overlap": selection_figures.plot_overlap,
        }.items()
    },
    "lengths": AnalysisType(
        selection_tables.tabulate_lengths, SelectionRecord, multiple_sizes=False
    ),
    "ablations": AnalysisType(score_tables.tabulate_ablations, AnswerRecord),
    "adversarial": AnalysisType(score_tables.tabulate_adversarial, AnswerRecord),
    "robustness": AnalysisType(score_tables.tabulate_robustness, AnswerRecord),
    "triggers": AnalysisType(answer_tables.tabulate_triggers, AnswerRecord, multiple_sizes=False),
    "coverage": AnalysisType(answer_tables.plot_coverage, AnswerRecord, multiple_sizes=False),
}


def validate_analysis(name: str, options: Mapping[str, Any], test_count: int) -> None:
    """Raise `InputError` unless the analysis `name` accepts `options` and `test_count` tests."""
    if name not in ANALYSIS_TYPES:
        raise InputError(f"there is no analysis {name!r}; use one of {', '.join(ANALYSIS_TYPES)}")
    valid_options = list(inspect.signature(ANALYSIS_TYPES[name].function).parameters)[1:]
    if unknown_options := [option for option in options if option not in valid_options]:
        raise InputError(f"the analysis {name!r} takes no {unknown_options[0]!r}")
    validate_strings(options.get("metrics", []), "'metrics'")
    if options.get("by", "paper") not in ("paper", "confidence"):
        raise InputError(f"'by' must be paper or confidence; got {options['by']!r}")
    if test_count > 1 and not ANALYSIS_TYPES[name].multiple_tests:
        raise InputError(f"the analysis {name!r} takes one test set; got {test_count}")


def run_analysis(name: str, runs: Sequence[Run], options: Mapping[str, Any]) -> Table:
    """Run the analysis `name` on `runs`, with `options` as its keyword arguments."""
    validate_analysis(name, options, len({run.test for run in runs}))
    analysis = ANALYSIS_TYPES[name]
    record_type = analysis.record_type or type(runs[0].records[0])
    for run in runs:
        if not isinstance(run.records[0], record_type):
            content = "answers" if isinstance(run.records[0], AnswerRecord) else "labels"
            raise InputError(f"{run.path} holds {content}, which do not fit this {name!r} analysis")
    if has_multiple_sizes(runs) and not analysis.multiple_sizes:
        raise InputError(f"the analysis {name!r} takes one training size per system")
    if "metrics" in options:
        score_tables.validate_metric_patterns(runs, options["metrics"])
    table = analysis.function(runs, **options)
    if not any(table.cells.values()):
        raise InputError(f"these predictions hold nothing for the analysis {name!r}")
    return table


def save_table(
    table: Table, directory: Path, name: str, input_paths: Iterable[OutputPath] = ()
) -> list[Path]:
    """Write `table` as `name`.md and .csv in `directory`, and its figure as .png and .pdf.

    Return the paths. Write nothing if one is among `input_paths`, or is a file of another type.
    """
    markdown_path, csv_path = directory / f"{name}.md", directory / f"{name}.csv"
    figure_paths = [directory / f"{name}.png", directory / f"{name}.pdf"] if table.figure else []

    # A data frame's CSV also starts with an empty header cell, but has no Markdown file beside it.
    def is_csv_table(file: IO[bytes]) -> bool:
        return file.read(1) == b"," and markdown_path.exists()

    description = "a table that `allennlp analyze` wrote"
    figure_type = OutputType("a matplotlib figure", lambda file: b"Matplotlib" in file.read())
    outputs = [
        (markdown_path, OutputType(description, _is_markdown_table)),
        (csv_path, OutputType(description, is_csv_table)),
        *((path, figure_type) for path in figure_paths),
    ]
    validate_outputs(outputs, input_paths)
    write_output(markdown_path, [table.format_markdown()])
    write_output(csv_path, [table.format_csv()])
    for path in figure_paths:
        with replace_atomically(path) as temporary_path:
            table.figure.savefig(temporary_path)
    return [path for path, _ in outputs]


def _is_markdown_table(file: IO[bytes]) -> bool:
    return file.readline().startswith(b"|  |") and all(line.startswith(b"|") for line in file)
