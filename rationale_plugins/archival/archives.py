"""Locates the archive of an earlier run, and reads it without building its model."""

import gzip
import json
import pickle
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import torch

from rationale_plugins.archival.tar import read_tar
from rationale_plugins.common.errors import InputError
from rationale_plugins.formats import data_directory


def is_archive(name: str) -> bool:
    """Return whether `name` has the suffix of a model archive."""
    return name.endswith(".tar.gz")


def create_missing_archive_error(path: Path) -> InputError:
    """Create the error for a missing `path`. For `runs/CONFIG/`, it gives the training command."""
    command = f"allennlp train {'/'.join(path.parts[1:-1])}"
    hint = f"; `{command}` makes it" if path.parts[:1] == ("runs",) and path.suffix else ""
    return InputError(f"there is no archive at {path}{hint}")


def resolve_archive(archive: str) -> Path:
    """Return the expanded path of `archive`, or raise `InputError` if it is not a file."""
    if not (path := Path(data_directory.expand_path(archive))).is_file():
        raise create_missing_archive_error(path)
    return path


@contextmanager
def translate_archive_errors(archive: str | Path) -> Iterator[None]:
    """Translate errors in extracting or unpickling `archive` to `InputError`."""
    try:
        yield
    except pickle.UnpicklingError:
        raise InputError(
            f"the weights in {archive} contain more than tensors, and were not loaded"
        ) from None
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{archive} is not a model's archive, or is damaged ({error})") from None


def extract_archive(archive: str) -> Path:
    """Extract `archive` once, to a temporary directory that exists until the process exits."""
    path = resolve_archive(archive)
    return _extract_cached(path.absolute(), path.stat().st_mtime_ns)


def read_config(archive: str) -> dict[str, Any]:
    """Read the training config in `archive`."""
    return json.loads((extract_archive(archive) / "config.json").read_bytes())


def read_tokens(archive: str, namespace: str) -> list[str]:
    """Read `namespace` of the vocabulary in `archive`. An absent namespace is empty."""
    path = extract_archive(archive) / "vocabulary" / f"{namespace}.txt"
    lines = path.read_bytes().decode().split("\n")[:-1] if path.exists() else []
    return [line.replace("@@NEWLINE@@", "\n") for line in lines]


def read_weights(archive: str, module: str) -> dict[str, torch.Tensor]:
    """Read the state dict of the submodule `module` in `archive`. An absent module's is empty."""
    with translate_archive_errors(archive):
        state = torch.load(extract_archive(archive) / "weights.th", map_location="cpu", mmap=True)
    prefix = f"{module}."
    return {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}


def copy_to_temporary_directory(file: Path) -> Path:
    """Link or copy `file` to a path that outlives the directory that `load_archive` deletes."""
    target = Path(mkdtemp(dir=_get_temporary_directory().name), file.name)
    try:
        target.hardlink_to(file)
    except OSError:
        shutil.copyfile(file, target)
    return target


@cache
def _get_temporary_directory() -> TemporaryDirectory:
    return TemporaryDirectory()


@cache
def _extract_cached(path: Path, mtime_ns: int) -> Path:
    directory = mkdtemp(dir=_get_temporary_directory().name)
    with translate_archive_errors(path), read_tar(path) as tar:
        tar.extractall(directory)
    return Path(directory)
