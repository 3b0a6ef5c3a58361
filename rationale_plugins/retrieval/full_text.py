"""BM25 ranking of passages, with SQLite's FTS5."""

import re
import sqlite3
import unicodedata
from collections.abc import Iterable

from rationale_plugins.formats.triggers import WH_WORDS
from rationale_plugins.formats.words import get_content_stems


def create_table(connection: sqlite3.Connection) -> None:
    """Create the table `passage_terms`, which stores the terms of each passage but not its text."""
    connection.execute(
        "CREATE VIRTUAL TABLE IF NOT EXISTS passage_terms USING fts5(name, text, content='', "
        "contentless_delete=1, tokenize='porter unicode61 remove_diacritics 2')"
    )


def insert_passages(
    connection: sqlite3.Connection, passages: Iterable[tuple[int, str, str]]
) -> None:
    """Index `passages`, which are (id, name of the source, text) tuples."""
    connection.executemany(
        "INSERT INTO passage_terms(rowid, name, text) VALUES (?, ?, ?)",
        ((passage_id, *map(_normalize_text, texts)) for passage_id, *texts in passages),
    )


def delete_passages(connection: sqlite3.Connection, passage_ids: Iterable[int]) -> None:
    """Remove the passages with `passage_ids` from the index."""
    connection.executemany("DELETE FROM passage_terms WHERE rowid = ?", zip(passage_ids))


def rank_passages(
    connection: sqlite3.Connection, query: str, max_count: int = -1
) -> list[tuple[int, float]]:
    """Return (id, BM25 score) for the passages that have a content word of `query`, best first.

    `query` is plain text. A negative `max_count` returns every match.
    """
    words = dict.fromkeys(re.findall(r"\w+", _normalize_text(query).lower()))
    terms = [word for word in words if get_content_stems(word) and word not in WH_WORDS]
    # A quoted string is never query syntax.
    expression = " OR ".join(f'"{term}"' for term in terms or [""])
    return connection.execute(
        "SELECT rowid, -bm25(passage_terms) AS score FROM passage_terms "
        "WHERE passage_terms MATCH ? ORDER BY score DESC, rowid LIMIT ?",
        [expression, max_count],
    ).fetchall()


def _normalize_text(text: str) -> str:
    """Replace ligatures and other compatibility characters, and compose accents."""
    return unicodedata.normalize("NFKC", text)
