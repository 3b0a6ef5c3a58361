"""Reads selection examples in any supported format, which is detected from each row's fields."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any

from rationale_plugins.common.errors import InputError, add_error_context
from rationale_plugins.formats import eraser, jsonl, plain, tables
from rationale_plugins.formats.columns import SELECTION_ALIASES, Columns
from rationale_plugins.formats.example import Example
from rationale_plugins.formats.fields import Fields
from rationale_plugins.formats.slices import read_slice

DEFAULT_COLUMNS = Columns(SELECTION_ALIASES)


def read_examples(source: str, columns: Columns = DEFAULT_COLUMNS) -> Iterator[Example]:
    """Yield the examples of `source`: a path, `-` for standard input, or a slice of either."""

    def read_file(path: str) -> Iterator[Example]:
        corpus = None if path == jsonl.STDIN else eraser.Corpus(Path(path).parent)
        has_text_cells = tables.has_text_cells(path)
        for row_number, (origin, row) in enumerate(tables.read_rows(path, columns), 1):
            example = parse_example(row, origin, columns, corpus, has_text_cells)
            yield replace(example, id=row_number) if example.id is None else example

    get_text = attrgetter("query" if columns.uses_retrieval else "document.text")
    return read_slice(source, read_file, get_text)


def parse_example(
    row: Mapping[str, Any],
    origin: str,
    columns: Columns = DEFAULT_COLUMNS,
    corpus: eraser.Corpus | None = None,
    has_text_cells: bool = False,
) -> Example:
    """Parse `row` as a plain, ERASER or symmetric FEVER example.

    `origin` locates the row in error messages. `corpus` provides the documents of an ERASER row.
    `has_text_cells` indicates that every value is a string from a table.
    """
    extra: dict[str, Any] = {}
    with add_error_context(origin):
        fields = Fields(row)
        has_document = (
            has_text_cells
            or "document" in columns.user_columns
            or any(alias in fields for alias in SELECTION_ALIASES["document"])
        )
        if "evidence_sentence" in fields and not has_document:
            example = plain.parse_symmetric_fever(fields)
        elif "annotation_id" not in fields or has_document:
            values, extra = columns.split_row(row)
            if has_text_cells:
                values = plain.convert_cells(values)
            example = plain.parse_plain_example(Fields(values))
        elif corpus is None:
            raise InputError("an ERASER row must be read from a file next to its documents")
        else:
            example = eraser.parse_annotation(fields, corpus)
    return replace(example, origin=origin, extra=extra)
