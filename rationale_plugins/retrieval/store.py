"""The SQLite file that caches the passages of a directory."""

import hashlib
import json
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from rationale_plugins.common.errors import InputError
from rationale_plugins.retrieval import full_text
from rationale_plugins.retrieval.passages import Sentence

CACHE_DIRECTORY_VARIABLE = "RATIONALE_CACHE"
# Increment this when the schema or the output of a parser changes. A release also invalidates it.
FORMAT_VERSION = 1
LOCK_TIMEOUT_SECONDS = 600
_TABLE_NAMES = ("files", "passages", "passage_terms")
_SCHEMA = (
    "CREATE TABLE files (name TEXT PRIMARY KEY, signature TEXT, is_indexed INTEGER, problem TEXT)",
    "CREATE TABLE passages (id INTEGER PRIMARY KEY, name TEXT, sentences BLOB)",
    "CREATE INDEX passages_by_name ON passages (name)",
)


class FileRecord(NamedTuple):
    name: str
    # None if the next update must read the file again.
    signature: str | None
    is_indexed: bool
    # Why the file, or a part of it, is not indexed.
    problem: str | None


def get_cache_path(directory: Path) -> Path:
    """Return the path of the index of `directory`, a resolved path, in the user's cache."""
    digest = hashlib.sha256(os.fsencode(directory)).hexdigest()[:32]
    default_directory = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "rationale_plugins")
    cache_directory = Path(os.environ.get(CACHE_DIRECTORY_VARIABLE) or default_directory)
    return cache_directory.expanduser().absolute() / "documents" / f"{digest}.sqlite"


class Store:
    """The tables of an index, accessed through `connection`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def create_tables(self) -> None:
        """Create empty tables, unless the file has those of this release."""
        if self.connection.execute("PRAGMA user_version").fetchone() == (_compute_version(),):
            return
        for name in _TABLE_NAMES:
            self.connection.execute(f"DROP TABLE IF EXISTS {name}")
        for statement in _SCHEMA:
            self.connection.execute(statement)
        full_text.create_table(self.connection)
        self.connection.execute(f"PRAGMA user_version = {_compute_version()}")

    def read_files(self) -> Iterator[FileRecord]:
        return map(FileRecord._make, self.connection.execute("SELECT * FROM files"))

    def delete_file(self, name: str) -> None:
        """Remove the file `name` and its passages, if it is in the index."""
        rows = self.connection.execute("DELETE FROM passages WHERE name = ? RETURNING id", [name])
        full_text.delete_passages(self.connection, [passage_id for (passage_id,) in rows])
        self.connection.execute("DELETE FROM files WHERE name = ?", [name])

    def insert_file(self, record: FileRecord, passages: Iterable[list[Sentence]]) -> None:
        """Add `record` and its `passages`. The file's path is searchable, without its suffix."""
        self.connection.execute("INSERT INTO files VALUES (?, ?, ?, ?)", record)
        stem = record.name.rpartition(".")[0]
        for sentences in passages:
            content = zlib.compress(json.dumps(sentences).encode(), 1)
            statement = "INSERT INTO passages (name, sentences) VALUES (?, ?)"
            passage_id = self.connection.execute(statement, [record.name, content]).lastrowid or 0
            text = " ".join(sentence.text for sentence in sentences)
            full_text.insert_passages(self.connection, [(passage_id, stem, text)])

    def count_passages(self, max_count: int) -> int:
        """Return the number of passages, or `max_count` if there are more."""
        statement = "SELECT count(*) FROM (SELECT 1 FROM passages LIMIT ?)"
        return self.connection.execute(statement, [max_count]).fetchone()[0]

    def read_passage(self, passage_id: int) -> tuple[str, list[Sentence]]:
        """Return the file name and the sentences of the passage with `passage_id`."""
        statement = "SELECT name, sentences FROM passages WHERE id = ?"
        name, content = self.connection.execute(statement, [passage_id]).fetchone()
        return name, list(map(Sentence._make, json.loads(zlib.decompress(content))))


@contextmanager
def open_transaction(path: Path) -> Iterator[Store]:
    """Open the index at `path` for one transaction, which is committed unless the block raises."""
    try:
        connection = sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS)
        with closing(connection), connection:
            connection.execute("BEGIN")
            yield Store(connection)
    except (sqlite3.Error, zlib.error) as error:
        raise InputError(
            f"cannot use the document index {path}: {error}. If the file is damaged, delete it"
        ) from None


@cache
def _compute_version() -> int:
    return zlib.crc32(f"{FORMAT_VERSION} {version('rationale_plugins')}".encode()) >> 1
