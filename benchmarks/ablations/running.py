"""Trains variants of a packaged config side by side, each in its own process."""

import json
import multiprocessing
import traceback
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import torch
from allennlp.commands.train import train_model

from rationale_plugins.common import configs


def train_config(config: str, overrides: dict[str, Any], directory: Path) -> Any:
    """Train `config` in `directory` without validation, and return the last epoch's model."""
    overrides = {"settings.validation": None, "trainer.checkpointer": None} | overrides
    params = configs.load_config(config, overrides)
    params["trainer"].pop("patience", None)
    return train_model(params, directory, force=True, return_model=True).eval()


def append_result(path: Path, **values: Any) -> None:
    with path.open("a") as file:
        file.write(json.dumps(values) + "\n")


def run_jobs(
    function: Callable[..., None], jobs: Iterable[tuple], process_count: int, directory: Path
) -> None:
    """Call `function(*job)` for each of `jobs` in a new process, with a log in `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(process_count, context, max_tasks_per_child=1) as executor:
        futures = {job: executor.submit(_run_job, function, job, directory) for job in jobs}
        for job, future in futures.items():
            if error := future.exception():
                print(f"{job} failed:", *traceback.format_exception(error), flush=True)


def _run_job(function: Callable[..., None], job: tuple, directory: Path) -> None:
    torch.set_num_threads(1)
    log_path = directory / f"{'_'.join(map(str, job))}.log"
    with log_path.open("w") as log, redirect_stdout(log), redirect_stderr(log):
        function(*job)
