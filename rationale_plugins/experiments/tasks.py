"""One `allennlp` command of an experiment, and the state file that records whether it finished."""

import hashlib
import json
import multiprocessing
import os
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rationale_plugins.common import outputs
from rationale_plugins.common.errors import InputError
from rationale_plugins.formats import data_directory
from rationale_plugins.formats.slices import strip_slice
from rationale_plugins.graphs.identity import compute_cached_digest


@dataclass(frozen=True, eq=False)
class Task:
    """A `train` or `predict` command.

    Its output is determined by `settings`, the data in `sources` and the outputs of `dependencies`.
    """

    name: str
    arguments: list[str]
    output_path: Path
    log_path: Path
    settings: dict[str, Any]
    sources: tuple[str, ...]
    dependencies: tuple[Task, ...]

    @property
    def is_training(self) -> bool:
        return self.arguments[0] == "train"

    def prepare_run(self, force: bool) -> list[str] | None:
        """Record the start of a run and return its arguments, or `None` if the task is up to date.

        The dependencies must have finished. `force` allows replacing a stale output.
        """
        fingerprint, previous_state = self._compute_fingerprint(), self._load_state()
        is_unchanged = previous_state.get("fingerprint") == fingerprint
        has_output = self.output_path.exists()
        if is_unchanged and previous_state["finished"] and has_output:
            return None
        has_weights = self.is_training and any(self.output_path.parent.glob("*.th"))
        if (has_output or has_weights) and not (is_unchanged or force):
            raise InputError("it was run with other settings or data; --force replaces it")
        state = {"fingerprint": fingerprint, "finished": False}
        if self.is_training:
            if not is_unchanged and (start_time := self._get_training_start_time()):
                state |= {"replaces": previous_state, "replaces_run": start_time}
            flags = ["--recover" if is_unchanged else "--force"]
        else:
            outputs.validate_outputs([(self.output_path, outputs.make_predictions_type())])
            self.output_path.unlink(missing_ok=True)
            self._temporary_path.unlink(missing_ok=True)
            flags = ["--output-file", str(self._temporary_path)]
        self._save_state(state)
        return [*self.arguments, *flags]

    def finish_run(self) -> None:
        """Move the output of a successful run into position, and record that it finished."""
        if not self.is_training:
            self._temporary_path.replace(self.output_path)
        self._save_state({"fingerprint": self._load_state()["fingerprint"], "finished": True})

    @property
    def _state_path(self) -> Path:
        return self.log_path.with_suffix(".json")

    @property
    def _temporary_path(self) -> Path:
        return self.output_path.with_suffix(".partial")

    def _compute_fingerprint(self) -> str:
        paths = [
            Path(data_directory.resolve_data_file(strip_slice(source))) for source in self.sources
        ]
        paths += [dependency.output_path for dependency in self.dependencies]
        digests = [compute_cached_digest(_list_files(path)) for path in paths]
        description = json.dumps([self.settings, digests], sort_keys=True)
        return hashlib.sha256(description.encode()).hexdigest()

    def _load_state(self) -> dict[str, Any]:
        state = json.loads(self._state_path.read_bytes()) if self._state_path.exists() else {}
        # A failed `train --force` restores the previous run, whose state is then valid again.
        if "replaces" in state and state["replaces_run"] == self._get_training_start_time():
            return state["replaces"]
        return state

    def _save_state(self, state: dict[str, Any]) -> None:
        outputs.write_output(self._state_path, [json.dumps(state)])

    def _get_training_start_time(self) -> int | None:
        config_path = self.output_path.with_name("config.json")
        return config_path.stat().st_mtime_ns if config_path.exists() else None


def run_command(
    arguments: list[str], log_path: Path, environment: dict[str, str], thread_count: int
) -> None:
    """Run `allennlp` with `arguments` in this child process, which exits when its parent does."""
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.environ.clear()
    os.environ.update(environment)
    with log_path.open("w") as log_file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log_file.fileno(), stream.fileno())
    import torch
    from allennlp.commands import main

    torch.set_num_threads(thread_count)
    sys.argv = ["allennlp", *arguments, "--file-friendly-logging"]
    main()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _list_files(path: Path) -> list[Path]:
    # A user-defined dataset reader may read a directory.
    return sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
