"""Loading an experiment spec, running its tasks and writing its results."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from rationale_plugins.common import configs
from rationale_plugins.common.errors import InputError, add_error_context
from rationale_plugins.experiments.grid import Grid
from rationale_plugins.experiments.scheduler import Scheduler, assign_gpus, sort_tasks
from rationale_plugins.experiments.sections import ResultsPage
from rationale_plugins.experiments.spec import ExperimentSpec
from rationale_plugins.formats import data_directory
from rationale_plugins.formats.slices import strip_slice


class ExperimentRunner:
    """Runs the spec file `spec_path`, with the JSON `overrides`, in `directory`.

    `analysis_names` selects analyses; the default is all. Each task imports `packages`.
    """

    def __init__(
        self,
        spec_path: str,
        overrides: str,
        directory: Path,
        analysis_names: Sequence[str] | None = None,
        packages: Sequence[str] = (),
    ) -> None:
        self.page = ResultsPage(directory)
        self._directory = directory
        self._arguments = [spec_path, "-o", overrides] if overrides else [spec_path]
        values = configs.load_config(spec_path, overrides).as_dict(quiet=True)
        with add_error_context(spec_path):
            spec = ExperimentSpec(values)
            self._analyses, grid = spec.analyses, Grid(spec, directory, packages)
            self._points = {}
            for name in analysis_names or spec.analyses:
                if name not in spec.analyses:
                    raise InputError(f"no analysis {name!r}; it has {', '.join(spec.analyses)}")
                self._points[name] = list(grid.iterate_points(spec.analyses[name]))
        self._tasks = sort_tasks(point.task for points in self._points.values() for point in points)

    def iterate_commands(self) -> Iterator[list[str]]:
        """Yield the command line of each task, in dependency order."""
        for task in self._tasks:
            output_flag = [] if task.is_training else ["--output-file", str(task.output_path)]
            yield ["allennlp", *task.arguments, *output_flag]

    def run_experiment(self, job_count: int | None = None, force: bool = False) -> list[str]:
        """Run `job_count` tasks at a time, write the results, and return the error messages.

        `force` reruns the tasks whose settings or data changed.
        """
        sources = {source for task in self._tasks for source in task.sources}
        input_paths = [data_directory.expand_path(strip_slice(source)) for source in sources]
        self._directory.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self._directory / ".lock", timeout=0).acquire()
        except Timeout:
            raise InputError(f"another experiment is running in {self._directory}") from None
        with lock:
            self.page.validate_outputs(self._points, input_paths)
            task_errors = Scheduler(self._tasks, assign_gpus(job_count), force).run_tasks()
            errors = [f"{task.name}: {error}" for task, error in task_errors.items()]
            for name, points in self._points.items():
                if error := self.page.write_section(self._analyses[name], points, task_errors):
                    errors.append(error)
            self.page.write_page(self._arguments, self._analyses)
        return errors
