"""The functions that `compat.patches` installs in `allennlp.models.archival`."""

import os
import tarfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from allennlp.common import Params

from rationale_plugins.archival import bundle
from rationale_plugins.archival.from_archive import inline_source_archive
from rationale_plugins.archival.portable_config import get_portable_files, redirect_to_bundle
from rationale_plugins.archival.tar import read_tar, write_tar

# Upstream's `archive_model` passes only the archive's path to `open_tar`.
_run_directory: ContextVar[Path] = ContextVar("run_directory")


def open_tar(path: str | os.PathLike, mode: str) -> AbstractContextManager[tarfile.TarFile]:
    """Replace `tarfile.open`: verify `path` on reading, and strip absolute paths on writing."""
    if mode.startswith("w"):
        return write_tar(path, get_portable_files(_run_directory.get()))
    return read_tar(path)


def archive_model(
    upstream_function: Callable[..., str],
    serialization_dir: str | os.PathLike,
    weights: str = "best.th",
    archive_path: str | os.PathLike | None = None,
    include_in_archive: list[str] | None = None,
) -> str:
    """Archive the run in `serialization_dir` with its bundle, and with no source archive needed."""
    inline_source_archive(Path(serialization_dir))
    included = list(dict.fromkeys([*(include_in_archive or ()), bundle.DIRECTORY_NAME]))
    with _run_directory.set(Path(serialization_dir)):
        return upstream_function(serialization_dir, weights, archive_path, included)


def load_dataset_readers(upstream_function: Any, config: Params, serialization_dir: str) -> Any:
    """Build the readers of `config` with the encoder that is bundled in `serialization_dir`."""
    redirect_to_bundle(config.params, serialization_dir)
    return upstream_function(config, serialization_dir)


def load_model(
    upstream_function: Any, config: Params, weights_path: str, serialization_dir: str, device: int
) -> Any:
    """Build the model of `config` with the encoder that is bundled in `serialization_dir`."""
    redirect_to_bundle(config.params, serialization_dir)
    return upstream_function(config, weights_path, serialization_dir, device)
