"""Validates, locks, recovers and replaces the directory that a run writes to."""

import json
import os
import re
import shutil
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from allennlp.common import Params
from filelock import FileLock, Timeout

from rationale_plugins.archival import bundle
from rationale_plugins.archival.from_archive import inline_model_config
from rationale_plugins.common.atomic import replace_atomically
from rationale_plugins.common.config_values import iterate_strings
from rationale_plugins.common.errors import InputError
from rationale_plugins.compat.patches import RUN_LOCK_NAME
from rationale_plugins.formats import data_directory
from rationale_plugins.formats.slices import strip_slice

PLOT_NAME = "lr-losses.png"
_ARCHIVE_NAME = "model.tar.gz"
# A forced run writes to this subdirectory, so the earlier run is intact until it succeeds.
_STAGING_NAME = "replacement"
# The staging directory's name while its files move up.
_COMMIT_NAME = ".replacement-complete"
_LOG_FILE = re.compile(r"out(_worker\d+)?\.log")
# Everything that training writes. No other file is ever deleted.
_RUN_FILE = re.compile(
    rf"""({_STAGING_NAME}/)?(
        {_LOG_FILE.pattern} | {_ARCHIVE_NAME} | {PLOT_NAME}
        | (config|meta|metrics(_epoch_\d+)?)\.json
        | (best|(model|training)_state_e\d+_b\d+)(_w\d+)?\.th
        | vocabulary/([^/]+\.txt|\.lock)
        | {bundle.DIRECTORY_NAME}/(format\.json|annotator-\w+\.tar\.gz|[^/]+/.+)
        | log/(train|validation)/events\.out\.tfevents\.[^/]+ | wandb/.+ | \.partial-.+
    )""",
    re.VERBOSE,
)
# The values of these keys are names, even if a directory has the same name.
_NAME_KEYS = {"type", "datasets_for_vocab_creation", "include_in_archive", "sorting_keys"}


@contextmanager
def open_run(
    directory: Path,
    params: Params,
    config_path: Path,
    *,
    force: bool = False,
    recover: bool = False,
    dry_run: bool = False,
) -> Iterator[Path]:
    """Lock `directory` for the run of `params`, and yield the directory to write to.

    With `force`, an earlier run is replaced only if the context exits normally and `dry_run` is
    false. With `recover`, the yielded directory has a `config.json` only if it can be resumed.
    """
    if force and recover:
        raise InputError("--force and --recover are mutually exclusive")
    with _lock_directory(directory):
        _finish_commit(directory)
        if recover:
            output_directory = _prepare_recovery(directory, params)
        else:
            inputs = [config_path, *_iterate_input_paths(params.params)]
            output_directory = _prepare_new_run(directory, inputs, force)
        is_staged = output_directory != directory
        try:
            yield output_directory
        except BaseException as error:
            if isinstance(error, Exception):
                _record_failure(output_directory, keep_files=recover)
            if is_staged:
                message = f"{directory} is unchanged; this run's log is in {output_directory}"
                print(message, file=sys.stderr)
            raise
        if is_staged and dry_run:
            _delete_run_files(output_directory)
        elif is_staged:
            _delete_run_files(directory, keep=_is_staged_or_archive)
            output_directory.rename(directory / _COMMIT_NAME)
            _finish_commit(directory)


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    lock_path = directory / RUN_LOCK_NAME
    if not lock_path.exists():
        _validate_run_directory(directory)  # Leave no lock file in an unrelated directory.
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(lock_path).acquire(timeout=0)
    except Timeout:
        raise InputError(f"another process is writing to {directory}") from None
    with lock:
        yield


def _prepare_new_run(directory: Path, inputs: Iterable[Path], force: bool) -> Path:
    _validate_run_directory(directory)
    if not _is_unused(directory):
        if not force:
            raise InputError(
                f"{directory} contains an earlier run. Add --force to replace it, --recover to "
                "resume it, or -s to use another directory"
            )
        _validate_replaceable(directory, inputs)
    output_directory = directory / _STAGING_NAME if _has_results(directory) else directory
    _delete_run_files(output_directory)
    if output_directory != directory:
        _create_staging_directory(output_directory)
    return output_directory


def _create_staging_directory(staging_directory: Path) -> None:
    staging_directory.mkdir(exist_ok=True)
    (staging_directory / RUN_LOCK_NAME).touch()  # Marks it as validated; see `compat.patches`.


def _prepare_recovery(directory: Path, params: Params) -> Path:
    """Select the interrupted run of `params`, and reset it if it has saved no weights."""
    staging_directory = directory / _STAGING_NAME
    if _read_json_object(staging_directory / "config.json") and not _find_changed_keys(
        staging_directory, params
    ):
        directory = staging_directory
    elif _is_unused(directory):
        _delete_run_files(directory)
        return directory
    elif changed_keys := _find_changed_keys(directory, params):
        raise InputError(
            f"cannot recover {directory}: its {changed_keys[0]} does not match this config's"
        )
    if not _has_results(directory):
        _delete_run_files(directory)
    elif _read_json_object(directory / "config.json") != params.params:
        with replace_atomically(directory / "config.json") as temporary_path:
            params.to_file(str(temporary_path))  # Restores a `from_archive` block.
    return directory


def _find_changed_keys(directory: Path, params: Params) -> list[str]:
    saved = Params(_read_json_object(directory / "config.json")).as_flat_dict()
    current = params.as_flat_dict()
    if saved != current and saved.get("model.type") != "from_archive":
        # Archiving has replaced any `from_archive` block in the saved config.
        current = Params(inline_model_config(params.params)).as_flat_dict()
    return [key for key in current | saved if current.get(key, ...) != saved.get(key, ...)]


def _validate_run_directory(directory: Path) -> None:
    is_run = any(_is_run(directory / name) for name in ("", _STAGING_NAME, _COMMIT_NAME))
    if not (is_run or _is_unused(directory)):
        raise InputError(
            f"{directory} is not empty and is not a run directory; add -s to use another directory"
        )


def _validate_replaceable(directory: Path, inputs: Iterable[Path]) -> None:
    resolved_directory = directory.resolve()
    prefix = f"--force cannot replace {directory}"
    if Path.cwd().is_relative_to(resolved_directory):
        raise InputError(f"{prefix}: it contains the working directory")
    for path in inputs:
        # The second path differs from the first if the input is a symbolic link.
        for location in (path.resolve(), path.parent.resolve() / path.name):
            if Path(os.path.normpath(location)).is_relative_to(resolved_directory):
                raise InputError(f"{prefix}: {path} is an input of this run")
    for name in _iterate_files(directory):
        if not _RUN_FILE.fullmatch(name):
            raise InputError(f"{prefix}: training did not write {name}; move or delete that file")


def _iterate_input_paths(config: dict[str, Any]) -> Iterator[Path]:
    for keys, parent in iterate_strings(config):
        path = data_directory.expand_path(strip_slice(parent[keys[-1]]))
        if _NAME_KEYS.isdisjoint(keys) and os.path.exists(path):
            yield Path(path)


def _is_run(directory: Path) -> bool:
    """Return whether `directory` has the two files that AllenNLP writes first in every run."""
    config, meta = (_read_json_object(directory / name) for name in ("config.json", "meta.json"))
    return meta.keys() == {"version"} and config.keys() >= {"model", "trainer"}


def _is_unused(directory: Path) -> bool:
    """Return whether `directory` has only logs, or an empty config left by a killed run."""
    return all(
        _LOG_FILE.fullmatch(name)
        or (name == "config.json" and not (directory / name).stat().st_size)
        for name in _iterate_files(directory)
    )


def _has_results(directory: Path) -> bool:
    return any(any(directory.glob(pattern)) for pattern in ("*.th", _ARCHIVE_NAME, PLOT_NAME))


def _is_staged_or_archive(name: str) -> bool:
    return name == _ARCHIVE_NAME or name.startswith(f"{_STAGING_NAME}/")


def _read_json_object(path: Path) -> dict[str, Any]:
    """Return the object in `path`, or an empty one if the file is missing or is not an object."""
    try:
        value = json.loads(path.read_bytes())
    except FileNotFoundError, ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _iterate_files(directory: Path) -> Iterator[str]:
    """Yield the relative path of each file and symbolic link, except the lock files."""
    for parent, _, filenames in directory.walk():
        for filename in filenames:
            name = (parent / filename).relative_to(directory).as_posix()
            if name.removeprefix(f"{_STAGING_NAME}/") != RUN_LOCK_NAME:
                yield name


def _delete_run_files(directory: Path, keep: Callable[[str], Any] = _LOG_FILE.fullmatch) -> None:
    """Delete the files that training wrote, except those whose relative path `keep` accepts."""
    names = [name for name in _iterate_files(directory) if _RUN_FILE.fullmatch(name)]
    # The config and metadata go last, so that after a kill the rest is still provably a run.
    for name in sorted(names, key=lambda name: name in ("config.json", "meta.json")):
        if not keep(name):
            (directory / name).unlink()
            for parent in Path(name).parents[:-1]:
                with suppress(OSError):  # It is not empty yet.
                    (directory / parent).rmdir()


def _finish_commit(directory: Path) -> None:
    """Move a successful forced run's files up. After a kill, calling it again completes it."""
    if not (source := directory / _COMMIT_NAME).is_dir():
        return
    for name in list(_iterate_files(source)):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).replace(directory / name)
    shutil.rmtree(source)


def _record_failure(directory: Path, keep_files: bool) -> None:
    """Log the current exception. A run with no results keeps only its log, and can be repeated."""
    if not (keep_files or _has_results(directory)):
        _delete_run_files(directory)
    # A full disk must not hide the original error.
    with suppress(OSError), (directory / "out.log").open("a", encoding="utf-8") as log_file:
        traceback.print_exc(file=log_file)
