"""CSV and TSV files: separator detection and quoting."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from more_itertools import peekable, side_effect

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats import headers, jsonl
from rationale_plugins.formats.columns import Columns

# The tab is first, so that a single-column file is not split at its commas.
_SEPARATORS = "\t,;|"


def read_cells(file: Any, columns: Columns) -> tuple[int, Iterator[list[str]]]:
    """Return the index of the header row in the binary `file`, and the rows from there on."""
    csv.field_size_limit(max(csv.field_size_limit(), jsonl.MAX_LINE_BYTES))
    lines = _read_lines(file)
    first_lines = list(islice(lines, headers.MAX_HEADER_ROWS))
    splits = [_split_line(index, line, columns) for index, line in enumerate(first_lines)]
    candidates = [candidate for _, candidate in splits]
    if not any(candidate.match_count for candidate in candidates):
        _validate_utf8(first_lines)
    if (header := headers.find_header(candidates, columns)) is None:
        return 0, iter(())
    separator, _ = splits[header.row_index]
    lines = chain(first_lines[header.row_index :], lines)
    return header.row_index, _parse_lines(lines, separator, header.cells)


def _read_lines(file: Any) -> Iterator[str]:
    # The decoder reads ahead. Escaping an invalid byte defers the error to the row that has it.
    text = io.TextIOWrapper(file, "utf-8-sig", "surrogateescape", newline="")
    while line := text.readline(jsonl.MAX_LINE_BYTES + 1):
        jsonl.validate_line_length(line)
        yield line


def _validate_utf8(texts: list[str]) -> None:
    """Raise `UnicodeDecodeError` if `texts` contain escaped bytes."""
    "".join(texts).encode(errors="surrogateescape").decode()


def _split_line(index: int, line: str, columns: Columns) -> tuple[str, headers.HeaderCandidate]:
    """Split `line` at the separator that gives the most column names, then the most cells."""
    splits = []
    for separator in _SEPARATORS:
        cells = next(csv.reader([line.rstrip("\r\n")], delimiter=separator), [])
        candidate = headers.build_candidate(index, cells, columns)
        splits.append((separator, candidate._replace(has_open_quote=line.count('"') % 2 == 1)))
    return max(splits, key=lambda split: (split[1].match_count, split[1].filled_count))


def _parse_lines(lines: Iterable[str], separator: str, header: list[str]) -> Iterator[list[str]]:
    """Yield the cells of each row. A quoted cell may span several of `lines`.

    Many TSV writers quote nothing. So a TSV line with as many cells as `header` is read literally
    if its quoting is invalid, or if a quoted cell would swallow separators of complete rows.
    """

    def is_complete_tsv_row(line: str) -> bool:
        return separator == "\t" and line.count("\t") == len(header) - 1

    is_spaced = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
    remaining_lines = peekable(lines)
    while remaining_lines:
        row_lines: list[str] = []
        reader = csv.reader(
            side_effect(row_lines.append, remaining_lines),
            delimiter=separator,
            strict=True,
            skipinitialspace=is_spaced,
        )
        try:
            cells = next(reader)
            is_literal = "\t" in "".join(cells) and all(map(is_complete_tsv_row, row_lines))
        except csv.Error:
            if not (is_literal := is_complete_tsv_row(row_lines[0])):
                raise _build_quoting_error(row_lines[0]) from None
        if is_literal:
            cells = row_lines[0].rstrip("\r\n").split("\t")
            remaining_lines.prepend(*row_lines[1:])
        _validate_utf8(cells)
        if not is_complete_tsv_row(row_lines[0]) or len(row_lines) > 1:
            _validate_quoting(cells, separator, len(header))
        yield cells


def _validate_quoting(cells: list[str], separator: str, column_count: int) -> None:
    for cell in cells:
        contains_row = (
            separator == "\t" and "\n" in cell and 1 < column_count <= cell.count("\t") + 1
        )
        if contains_row or (cell.startswith(' "') and cell.count('"') == 1):
            raise _build_quoting_error(cell)


def _build_quoting_error(text: str) -> InputError:
    return InputError(
        f"invalid quoting in {text[:40]!r}. Enclose the cell in quotation marks, with no space "
        "before them, and double the quotation marks inside it"
    )
