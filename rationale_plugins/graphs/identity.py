"""Content digests of an annotator's files, for the keys of the graph cache."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path


def compute_digest(paths: Iterable[Path]) -> str:
    """Return a SHA-256 of the contents of `paths`. Moving or copying the files preserves it."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def compute_cached_digest(paths: Iterable[Path]) -> str:
    """Return `compute_digest(paths)`, cached until a file's size or modification time changes."""
    file_versions = tuple((path, path.stat().st_mtime_ns, path.stat().st_size) for path in paths)
    return _compute_digest_once(file_versions)


@cache
def _compute_digest_once(file_versions: tuple[tuple[Path, int, int], ...]) -> str:
    return compute_digest(path for path, *_ in file_versions)


def list_files(directory: Path) -> list[Path]:
    """Return the sorted files under `directory`, except bytecode and AllenNLP's lock files."""
    files = (path for path in directory.rglob("*") if path.is_file())
    return sorted(path for path in files if path.suffix != ".pyc" and path.name != ".lock")
