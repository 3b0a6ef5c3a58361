"""Reads the rows of an input file in the container format that its suffix indicates."""

import codecs
import logging
import os
import shlex
from collections.abc import Iterator
from functools import cache
from typing import Any

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats import delimited, jsonl
from rationale_plugins.formats.columns import TEXT_ROLES, Columns, normalize_column_name

logger = logging.getLogger(__name__)

_DELIMITED_SUFFIXES = (".csv", ".tsv", ".tab")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_DOCUMENT_SUFFIXES = (".md", ".markdown", ".html", ".htm", ".pdf", ".docx")


def is_table(path: str) -> bool:
    """Return whether `path` is a CSV, TSV, workbook or Parquet file."""
    return has_text_cells(path) or jsonl.has_suffix(path, ".parquet")


def has_text_cells(path: str) -> bool:
    """Return whether `read_rows(path)` yields every value as a string."""
    return jsonl.has_suffix(path, *_DELIMITED_SUFFIXES, *_WORKBOOK_SUFFIXES)


def _validate_input_path(path: str) -> None:
    """Raise `InputError` if `path` is a directory or a document, as opposed to a file of rows."""
    directory = os.path.dirname(path) or "."
    if os.path.isdir(path):
        description, directory = "a directory", path
    elif jsonl.has_suffix(path, *_DOCUMENT_SUFFIXES):
        description = "a document"
    elif _is_plain_text(path):
        description = "plain text (line 1 is not a JSON object)"
    else:
        return
    raise InputError(
        f"{path} is {description}, but the input must be a file of rows (CSV, workbook, Parquet "
        "or JSONL). To search documents, pass a file with a `claim`, `question` or `response` "
        f"column to `predict`, and add --documents {shlex.quote(directory)} "
        f"(in Python, load with documents={directory!r})"
    )


def _is_plain_text(path: str) -> bool:
    """Return whether `path` is a `.txt` file that does not start like JSONL."""
    if not (path.lower().endswith(".txt") and os.path.isfile(path)):
        return False
    with jsonl.translate_read_errors(lambda: path), open(path, "rb") as file:
        return file.read(4096).removeprefix(codecs.BOM_UTF8).lstrip()[:1] not in (b"{", b"")


def read_rows(path: str, columns: Columns) -> Iterator[tuple[str, dict[str, Any]]]:
    """Return (origin, row) for each non-blank row of `path`. `columns` identifies the header."""
    _validate_input_path(path)
    if jsonl.has_suffix(path, ".numbers"):
        raise InputError(f"{path}: Numbers files are not supported; export it as CSV or .xlsx")
    if jsonl.has_suffix(path, ".parquet"):
        from rationale_plugins.formats import parquet  # pyarrow is slow to import.

        return parquet.read_rows(path)
    return _read_text_rows(path, columns) if has_text_cells(path) else jsonl.read_items(path)


def _read_text_rows(path: str, columns: Columns) -> Iterator[tuple[str, dict[str, str]]]:
    read_cells = delimited.read_cells
    if jsonl.has_suffix(path, *_WORKBOOK_SUFFIXES):
        from rationale_plugins.formats import workbooks

        read_cells = workbooks.read_cells

    # The row that is being read, numbered as in a spreadsheet.
    row_number = 0
    blank_row_numbers = []
    with (
        jsonl.translate_read_errors(lambda: f"{path}, row {row_number}" if row_number else path),
        jsonl.open_binary(path) as file,
    ):
        header_index, rows = read_cells(file, columns)
        row_number = header_index + 1
        if not (header := [name.strip() for name in next(rows, ())]):
            return
        text_indices = _find_text_indices(header, columns)
        row_number += 1
        for cells in rows:
            # Concatenated files repeat their header.
            if "".join(cells).strip() and [cell.strip(" \ufeff") for cell in cells] != header:
                row = _build_row(header, cells, max(text_indices) + 1)
                if not all(cells[index].strip() for index in text_indices):
                    blank_row_numbers.append(row_number)
                yield f"{path}, row {row_number}", row
            row_number += 1
    if blank_row_numbers:
        _warn_once(
            f"{path}: an empty text in {len(blank_row_numbers):,} rows, "
            f"from row {blank_row_numbers[0]}"
        )


def _find_text_indices(header: list[str], columns: Columns) -> list[int]:
    names = tuple(filter(None, header))
    keys = list(map(normalize_column_name, names))
    if len(set(keys)) < len(keys):
        raise InputError(f"two columns are named {max(keys, key=keys.count)!r}")
    roles = columns.resolve_roles(names)
    return [header.index(name) for role, name in roles.items() if role in TEXT_ROLES]


def _build_row(header: list[str], cells: list[str], min_cell_count: int) -> dict[str, str]:
    if not min_cell_count <= len(cells) <= len(header):
        raise InputError(
            f"the row has {len(cells)} cells, and the header has {len(header)}. Enclose a cell "
            "that contains the separator or a line break in quotation marks"
        )
    padded_cells = cells + [""] * (len(header) - len(cells))
    return {
        name or f"column {column_number}": cell
        for column_number, (name, cell) in enumerate(zip(header, padded_cells, strict=True), 1)
        if name or cell.strip()
    }


@cache
def _warn_once(message: str) -> None:
    logger.warning(message)
