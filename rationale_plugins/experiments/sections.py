"""An experiment's `results.md`: a section for each analysis, with its data, encoders and seeds."""

import json
import os
import re
import shlex
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from allennlp.common import Params
from allennlp.data import DatasetReader

from rationale_plugins.analysis import analysis_types, files
from rationale_plugins.analysis.records import AnswerRecord
from rationale_plugins.analysis.runs import Run
from rationale_plugins.analysis.table import escape_markdown
from rationale_plugins.common import outputs, readers
from rationale_plugins.common.errors import InputError
from rationale_plugins.experiments.grid import GridPoint, get_data_source
from rationale_plugins.experiments.scheduler import sort_tasks
from rationale_plugins.experiments.spec import AnalysisSpec
from rationale_plugins.experiments.tasks import Task
from rationale_plugins.formats.data_directory import DATA_DIRECTORY_VARIABLE

_PAGE_PREFIX = "# Results\n\n    allennlp experiment "
_LEGEND = (
    "Figures are percentages: the mean over seeds ± their population deviation, then any published "
    "figure in brackets."
)
_SECTION_EXTENSIONS = ("md", "csv", "png", "pdf")


class ResultsPage:
    """`results.md` in an experiment's `directory`, and the files of its sections in `tables/`.

    Each section has a hidden manifest: the modification times of the predictions that it used.
    """

    def __init__(self, directory: Path) -> None:
        self.path = directory / "results.md"
        self._tables_directory = directory / "tables"

    def validate_outputs(self, names: Iterable[str], input_paths: Iterable[str]) -> None:
        """Raise `InputError` if the page or the sections `names` would replace any other file."""
        page_type = outputs.make_prefix_type("an experiment's results", _PAGE_PREFIX.encode())
        # Other programs write Markdown, CSV and figures too, so only a manifest identifies them.
        unmatched_type = outputs.OutputType("a table or figure of this experiment", lambda _: False)
        typed_paths: list[tuple[Path, outputs.OutputType | None]] = [(self.path, page_type)]
        for name in names:
            section_type = None if self._get_manifest_path(name).exists() else unmatched_type
            typed_paths += [(path, section_type) for path in self._get_section_paths(name)]
        outputs.validate_outputs(typed_paths, input_paths)

    def write_section(
        self, analysis: AnalysisSpec, points: Sequence[GridPoint], failed_tasks: Container[Task]
    ) -> str | None:
        """Write the table of `analysis` from `points`, without `failed_tasks`. Return any error."""
        finished_points = [point for point in points if point.task not in failed_tasks]
        manifest_path = self._get_manifest_path(analysis.name)
        # An empty manifest marks the section as this experiment's, but not as current.
        outputs.write_output(manifest_path, [])
        section_paths = self._get_section_paths(analysis.name)
        for path in section_paths:
            path.unlink(missing_ok=True)
        paragraphs, error_message = [f"## {escape_markdown(analysis.title)}"], None
        try:
            paragraphs += self._run_analysis(analysis, finished_points)
        except InputError as error:
            error_message = f"analysis {analysis.name}: {error}"
            paragraphs.append(escape_markdown(f"Not made: {error}"))
        if failed_names := [point.task.name for point in points if point.task in failed_tasks]:
            paragraphs.append(
                escape_markdown(f"Left out, because they failed: {', '.join(failed_names)}.")
            )
        outputs.write_output(section_paths[0], ["\n\n".join(paragraphs), "\n"])
        manifest = {
            os.path.relpath(path, self._tables_directory): path.stat().st_mtime_ns
            for path in (point.task.output_path for point in finished_points)
        }
        outputs.write_output(manifest_path, [json.dumps(manifest)])
        return error_message

    def write_page(self, arguments: list[str], names: Iterable[str]) -> None:
        """Write the command's `arguments` and each current section in `names`, from any run."""
        command_line = " ".join(shlex.join(arguments).splitlines())
        blocks = [f"{_PAGE_PREFIX}{command_line}\n\n{_LEGEND}\n"]
        for name in filter(self._is_current, names):
            section = self._get_section_paths(name)[0].read_text("utf-8")
            blocks.append(section.replace(f"]({name}.png)", f"](tables/{name}.png)"))
        outputs.write_output(self.path, ["\n".join(blocks)])

    def _run_analysis(self, analysis: AnalysisSpec, points: Sequence[GridPoint]) -> list[str]:
        """Save the table and figure of `analysis`, and return the paragraphs of its section."""
        if not points:
            raise InputError("it has no predictions")
        is_curve = analysis.kind == "curves"
        runs = [_add_training_size(point) if is_curve else point.run for point in points]
        table = analysis_types.run_analysis(analysis.kind, runs, analysis.options)
        missing_columns = ", ".join(table.add_published(analysis.published))
        analysis_types.save_table(table, self._tables_directory, analysis.name)
        paragraphs = (
            [f"![{escape_markdown(analysis.title)}]({analysis.name}.png)"] if table.figure else []
        )
        paragraphs += [table.format_markdown().rstrip(), escape_markdown(_describe_setup(points))]
        if missing_columns:
            paragraphs.append(escape_markdown(f"Published, but no column here: {missing_columns}."))
        return paragraphs

    def _is_current(self, name: str) -> bool:
        """Return whether the section `name` was written from the predictions that exist now."""
        try:
            manifest = json.loads(self._get_manifest_path(name).read_bytes())
            return self._get_section_paths(name)[0].exists() and all(
                (self._tables_directory / path).stat().st_mtime_ns == modification_time
                for path, modification_time in manifest.items()
            )
        except OSError, ValueError:
            return False

    def _get_manifest_path(self, name: str) -> Path:
        return self._tables_directory / f".{name}.json"

    def _get_section_paths(self, name: str) -> list[Path]:
        return [self._tables_directory / f"{name}.{extension}" for extension in _SECTION_EXTENSIONS]


def _add_training_size(point: GridPoint) -> Run:
    """Return the run of `point`, with the size of the training file if no sample was drawn."""
    task = point.training_task
    if point.run.size or not task.settings.get("train_data_path"):
        return point.run
    # The saved config has archive paths where `task.settings` has "@name".
    run_directory = str(task.output_path.parent)
    reader_config = readers.read_archived_config(run_directory)["dataset_reader"]
    if readers.has_custom_read(readers.resolve_reader_class(reader_config)):
        reader = DatasetReader.from_params(Params(reader_config), serialization_dir=run_directory)
        return replace(point.run, size=sum(1 for _ in reader.read(task.sources[0])))
    is_answer = isinstance(point.run.records[0], AnswerRecord)
    columns = tuple(reader_config.get("columns", {}).items())
    return replace(
        point.run,
        size=len(
            files.read_gold_examples(task.sources[0], "answers" if is_answer else "labels", columns)
        ),
    )


def _describe_setup(points: Sequence[GridPoint]) -> str:
    """Return sentences that list the test sets, training sets, encoders and seeds of `points`."""
    training_tasks = [point.training_task for point in points]
    data_paths = [task.settings.get("train_data_path") for task in training_tasks]
    encoder_configs = [
        task.settings["model"].get(key, {})
        for task in sort_tasks(training_tasks)
        for key in ("encoder", "reader")
    ]
    encoders = [config.get("model_name") for config in encoder_configs if isinstance(config, dict)]
    values_by_title = {
        "Scored on": [
            f"{point.test_set.file} ({len(point.run.records):,} rows)" for point in points
        ],
        # Removing the seed of a sample, as in `[500 rows@2]`, lists each training set once.
        "Trained on": [re.sub(r"@\d+\]$", "]", get_data_source(path)) for path in data_paths],
        "Encoders": [name for name in encoders if name and not name.startswith("@")],
        "Seeds": [str(point.run.seed) for point in points],
    }
    sentences = []
    for title, values in values_by_title.items():
        names = dict.fromkeys(
            value.removeprefix(f"${DATA_DIRECTORY_VARIABLE}/") for value in values if value
        )
        if names:
            sentences.append(f"{title}: {', '.join(names)}.")
    return " ".join(sentences)
