"""Expansion of an experiment spec into the training and prediction tasks that its analyses need."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from allennlp.common.params import with_overrides

from rationale_plugins.analysis.runs import Run
from rationale_plugins.common import configs
from rationale_plugins.common.errors import add_error_context
from rationale_plugins.experiments.spec import AnalysisSpec, ExperimentSpec, TestSetSpec
from rationale_plugins.experiments.tasks import Task
from rationale_plugins.formats.slices import add_sample_suffix


class GridPoint(NamedTuple):
    """One predictions file, the task that writes it, and its test set."""

    run: Run
    task: Task
    test_set: TestSetSpec

    @property
    def training_task(self) -> Task:
        return self.task.dependencies[0]


class Grid:
    """The tasks of `spec`, each built once. They write to `directory` and import `packages`."""

    def __init__(self, spec: ExperimentSpec, directory: Path, packages: Sequence[str] = ()) -> None:
        self._spec, self._directory = spec, directory
        self._package_flags = [word for name in packages for word in ("--include-package", name)]
        self._get_config = cache(self._load_config)
        self._get_training_task = cache(self._build_training_task)
        self._get_prediction_task = cache(self._build_prediction_task)

    def iterate_points(self, analysis: AnalysisSpec) -> Iterator[GridPoint]:
        """Yield a point for each system, test set, training size and seed of `analysis`."""
        test_sets = [self._spec.tests[name] for name in analysis.tests]
        for system in (self._spec.systems[name] for name in analysis.systems):
            trained_system = self._spec.systems[system.model or system.name]
            sizes = [system.size or trained_system.size]
            if analysis.kind == "curves":
                sizes = sorted({*sizes, *(system.sizes or trained_system.sizes)})
            seeds = [seed for seed in system.seeds if not analysis.seeds or seed in analysis.seeds]
            for test_set, size, seed in product(test_sets, sizes, seeds):
                task = self._get_prediction_task(system.name, test_set.name, seed, size)
                # Predictions include their gold evidence, but not its token offsets.
                gold_path = test_set.file if analysis.kind == "eraser" else None
                path = str(task.output_path)
                run = Run(path, system.title, test_set.title, seed, size or None, gold_path)
                yield GridPoint(run, task, test_set)

    def _load_config(self, system_name: str, seed: int) -> dict[str, Any]:
        system = self._spec.systems[system_name]
        with add_error_context(f"system {system_name!r}"):
            params = configs.load_config(system.config, system.overrides | {"settings.seed": seed})
        return params.as_dict(quiet=True)

    def _build_training_task(self, system_name: str, seed: int, size: int) -> Task:
        system, label = self._spec.systems[system_name], _format_label(system_name, seed, size)
        overrides = system.overrides | {"settings.seed": seed}
        config = self._get_config(system_name, seed)
        if size:
            data_path = config["train_data_path"]
            key = "train_data_path.file" if isinstance(data_path, dict) else "train_data_path"
            overrides[key] = add_sample_suffix(get_data_source(data_path), size, seed)
            config = with_overrides(config, {key: overrides[key]})
        dependencies = {
            key: self._get_referenced_task(name, seed) for key, name in system.references.items()
        }
        overrides |= {key: str(task.output_path) for key, task in dependencies.items()}
        run_directory = self._directory / "models" / label
        flags = ["-s", str(run_directory), "-o", json.dumps(overrides), *self._package_flags]
        data_paths = [config.get("train_data_path"), config.get("validation_data_path")]
        return Task(
            name=f"train {label}",
            arguments=["train", system.config, *flags],
            output_path=run_directory / "model.tar.gz",
            log_path=self._directory / "logs" / f"{label}.train.log",
            settings=config,
            sources=tuple(filter(None, map(get_data_source, data_paths))),
            dependencies=tuple(dependencies.values()),
        )

    def _build_prediction_task(
        self, system_name: str, test_name: str, seed: int, size: int
    ) -> Task:
        system, test_set = self._spec.systems[system_name], self._spec.tests[test_name]
        training_task = self._get_training_task(system.model or system_name, seed, size)
        overrides = (system.overrides if system.model else {}) | test_set.overrides
        flags = [*test_set.flags, "-o", json.dumps(overrides)]
        paths = [str(training_task.output_path), test_set.file]
        label = f"{_format_label(system_name, seed, size)}.{test_name}"
        return Task(
            name=f"predict {label}",
            arguments=["predict", *paths, *flags, "--use-dataset-reader", *self._package_flags],
            output_path=self._directory / "predictions" / f"{label}.jsonl",
            log_path=self._directory / "logs" / f"{label}.predict.log",
            settings={"file": test_set.file, "flags": flags},
            sources=(test_set.file,),
            dependencies=(training_task,),
        )

    def _get_referenced_task(self, system_name: str, seed: int) -> Task:
        """Return the system's training task for `seed`, or for its first seed if it lacks that."""
        system = self._spec.systems[system_name]
        seed = seed if seed in system.seeds else system.seeds[0]
        return self._get_training_task(system_name, seed, system.size)


def get_data_source(data_path: Any) -> str:
    """Return the file that a config's `data_path` names. It is a string, an object or `None`."""
    return data_path.get("file", "") if isinstance(data_path, dict) else data_path or ""


def _format_label(system_name: str, seed: int, size: int) -> str:
    return f"{system_name}/seed{seed}" + (f"-{size}rows" if size else "")
