"""Atomic file replacement, which is safe against a killed process and a full disk."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def replace_atomically(path: str | os.PathLike) -> Iterator[Path]:
    """Yield a temporary path to write, and rename it to `path` if the block succeeds.

    The temporary file has the name of `path`, in a hidden directory beside it.
    """
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target.parent, prefix=".partial-") as temporary_directory:
        temporary_path = Path(temporary_directory, Path(path).name)
        try:
            yield temporary_path
            with temporary_path.open("r+b") as file:
                os.fsync(file.fileno())
        except OSError as error:
            # A failed `write` does not name its file.
            if error.errno and error.filename is None:
                error.filename = os.fspath(path)
            raise
        if target.exists():
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)
