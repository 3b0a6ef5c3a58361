"""The on-disk cache of annotations: one SQLite file that several processes can share."""

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from rationale_plugins.common.errors import InputError

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"RPgc")
LOCK_TIMEOUT_SECONDS = 600


class AnnotationCache:
    """Maps (annotator identity, text) to a JSON value, in the SQLite file at `path`.

    No connection stays open between calls, so a process that holds a cache can fork.
    """

    def __init__(self, path: str) -> None:
        self._path = Path(path)

    def get(self, identity: str, texts: Iterable[str]) -> dict[str, Any]:
        """Return the cached value under `identity` of each of `texts` that has one."""
        if not self._path.exists():
            return {}
        values = {}
        query = "SELECT value FROM annotations WHERE key = ?"
        with self._open_transaction("DEFERRED") as connection:
            if self._has_table(connection):
                for text in texts:
                    if row := connection.execute(query, [_compute_key(identity, text)]).fetchone():
                        values[text] = json.loads(zlib.decompress(row[0]))
        return values

    def put(self, identity: str, values: Mapping[str, Any]) -> None:
        """Store `values`, by text, under `identity` in one transaction. Existing entries stay."""
        rows = [
            (_compute_key(identity, text), zlib.compress(json.dumps(value).encode(), 1))
            for text, value in values.items()
        ]
        with self._open_transaction("IMMEDIATE") as connection:
            if not self._has_table(connection):
                connection.execute("CREATE TABLE annotations (key BLOB PRIMARY KEY, value BLOB)")
                connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            connection.executemany("INSERT OR IGNORE INTO annotations VALUES (?, ?)", rows)

    @contextmanager
    def _open_transaction(self, mode: str) -> Iterator[sqlite3.Connection]:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with (
                closing(sqlite3.connect(self._path, timeout=LOCK_TIMEOUT_SECONDS)) as connection,
                connection,
            ):
                connection.execute(f"BEGIN {mode}")
                yield connection
        except (sqlite3.Error, zlib.error, OSError) as error:
            raise InputError(f"cannot use the graph cache {self._path}: {error}") from None

    def _has_table(self, connection: sqlite3.Connection) -> bool:
        """Return False for an empty database. Raise `InputError` for a foreign or newer one."""
        application_id, version, schema_version = (
            connection.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version", "schema_version")
        )
        if schema_version and application_id != _APPLICATION_ID:
            raise InputError(f"{self._path} is another program's database, not a graph cache")
        if version > FORMAT_VERSION:
            raise InputError(
                f"the graph cache {self._path} has format {version}, and this release reads up to "
                f"{FORMAT_VERSION}; upgrade rationale_plugins"
            )
        return bool(schema_version)


def _compute_key(identity: str, text: str) -> bytes:
    return hashlib.sha256(json.dumps([identity, text]).encode()).digest()
