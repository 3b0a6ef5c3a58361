"""Runs tasks in dependency order, one per GPU. A failure cancels only the dependent tasks."""

import logging
import multiprocessing
import os
import time
from collections.abc import Iterable
from graphlib import TopologicalSorter
from multiprocessing.connection import wait
from typing import Any, NamedTuple

import torch

from rationale_plugins.common.errors import InputError
from rationale_plugins.experiments.tasks import Task, run_command
from rationale_plugins.report.text import format_single_line

logger = logging.getLogger(__name__)

_VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"


class _Job(NamedTuple):
    task: Task
    process: Any
    gpu: str | None
    start_time: float


def sort_tasks(tasks: Iterable[Task]) -> list[Task]:
    """Return `tasks` and their transitive dependencies, in topological order."""
    return list(TopologicalSorter(_build_graph(tasks)).static_order())


def assign_gpus(job_count: int | None) -> list[str | None]:
    """Return the GPU id, if any, of each of `job_count` parallel jobs (default: one per GPU)."""
    if not (gpu_count := torch.cuda.device_count()):
        return [None] * (job_count or 1)
    visible_devices = os.environ.get(_VISIBLE_DEVICES) or ",".join(map(str, range(gpu_count)))
    gpu_ids = visible_devices.split(",")
    return [gpu_ids[index % gpu_count].strip() for index in range(job_count or gpu_count)]


class Scheduler:
    """Runs `tasks` and their dependencies, one process for each of `gpus` at a time.

    `force` reruns the tasks whose settings or data changed.
    """

    def __init__(self, tasks: Iterable[Task], gpus: list[str | None], force: bool) -> None:
        self._graph = _build_graph(tasks)
        self._sorter = TopologicalSorter(self._graph)
        self._idle_gpus, self._force = list(gpus), force
        self._thread_count = max(torch.get_num_threads() // len(gpus), 1)
        self._jobs_by_sentinel: dict[Any, _Job] = {}
        # The error message of each completed task, or `None` if it succeeded.
        self._errors: dict[Task, str | None] = {}
        # Forking saves each task the imports, but could inherit CUDA state.
        can_fork = gpus[0] is None and "forkserver" in multiprocessing.get_all_start_methods()
        self._context: Any = multiprocessing.get_context("forkserver" if can_fork else "spawn")
        if can_fork:
            self._context.set_forkserver_preload(
                ["rationale_plugins.registry", "allennlp.commands"]
            )

    def run_tasks(self) -> dict[Task, str]:
        """Run every task that is not up to date, and return the error of each one that failed."""
        self._sorter.prepare()
        ready_tasks: list[Task] = []
        try:
            while self._sorter.is_active():
                # Newly ready tasks go first, so a model's predictions precede the next training.
                ready_tasks[:0] = self._sorter.get_ready()
                if ready_tasks and self._idle_gpus:
                    self._start_task(ready_tasks.pop(0))
                    continue
                for sentinel in wait(list(self._jobs_by_sentinel)):
                    self._join_job(self._jobs_by_sentinel.pop(sentinel))
        finally:
            for job in self._jobs_by_sentinel.values():
                job.process.kill()
                job.process.join()
        return {task: error for task, error in self._errors.items() if error}

    def _start_task(self, task: Task) -> None:
        try:
            if failed_tasks := list(filter(self._errors.get, task.dependencies)):
                raise InputError(f"its dependency {failed_tasks[0].name} failed")
            arguments = task.prepare_run(self._force)
        except (InputError, OSError) as error:
            self._mark_completed(task, str(error))
            return
        if arguments is None:
            self._mark_completed(task)
            return
        gpu = self._idle_gpus.pop(0)
        environment = dict(os.environ) | ({} if gpu is None else {_VISIBLE_DEVICES: gpu})
        process = self._context.Process(
            target=run_command, args=(arguments, task.log_path, environment, self._thread_count)
        )
        process.start()
        self._jobs_by_sentinel[process.sentinel] = _Job(task, process, gpu, time.monotonic())
        logger.info("Started %s%s", task.name, "" if gpu is None else f" on GPU {gpu}")

    def _join_job(self, job: _Job) -> None:
        task = job.task
        job.process.join()
        self._idle_gpus.append(job.gpu)
        if exit_code := job.process.exitcode:
            last_line = task.log_path.read_text(errors="replace").strip().rpartition("\n")[2]
            cause = f"terminated by signal {-exit_code}" if exit_code < 0 else last_line
            self._mark_completed(task, f"{cause} (see {task.log_path})")
        else:
            task.finish_run()
            self._mark_completed(task)
            self._log_progress(f"Finished {task.name} in {time.monotonic() - job.start_time:.0f} s")

    def _mark_completed(self, task: Task, error: str | None = None) -> None:
        self._errors[task] = error
        self._sorter.done(task)
        if error:
            self._log_progress(f"FAILED {task.name}: {error}")

    def _log_progress(self, message: str) -> None:
        logger.info("[%d/%d] %s", len(self._errors), len(self._graph), format_single_line(message))


def _build_graph(tasks: Iterable[Task]) -> dict[Task, tuple[Task, ...]]:
    """Return the direct dependencies of `tasks` and of their transitive dependencies."""
    graph: dict[Task, tuple[Task, ...]] = {}
    for task in tasks:
        graph |= _build_graph(task.dependencies) | {task: task.dependencies}
    return graph
