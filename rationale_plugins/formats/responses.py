"""Reads generated responses with their passages, also in the columns of Ragas and DeepEval."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

from rationale_plugins.common.errors import InputError, add_error_context
from rationale_plugins.formats import plain, tables
from rationale_plugins.formats.cells import parse_cell, parse_text_cell
from rationale_plugins.formats.columns import RESPONSE_ALIASES, Columns
from rationale_plugins.formats.documents import Document, Span
from rationale_plugins.formats.fields import Fields
from rationale_plugins.formats.slices import read_slice

DEFAULT_COLUMNS = Columns(RESPONSE_ALIASES)
MAX_RESPONSE_CHARACTERS = 200_000


@dataclass(frozen=True)
class Response:
    """A generated `text`, the `document` of passages that it should rest on, and optional gold."""

    id: Any
    text: str
    document: Document
    question: str = ""
    label: str | None = None
    # The gold unsupported character spans of `text`. None if they are not annotated.
    spans: tuple[Span, ...] | None = None
    # The file and line, for error messages.
    origin: str = "the input"
    # The input columns that have no role. They are copied to the prediction.
    extra: Mapping[str, Any] = field(default_factory=dict, compare=False)


def read_responses(source: str, columns: Columns = DEFAULT_COLUMNS) -> Iterator[Response]:
    """Yield the responses of `source`: a path, `-` for standard input, or a slice of either."""

    def read_file(path: str) -> Iterator[Response]:
        has_text_cells = tables.has_text_cells(path)
        for row_number, (origin, row) in enumerate(tables.read_rows(path, columns), 1):
            response = parse_response(row, origin, columns, has_text_cells)
            yield replace(response, id=row_number) if response.id is None else response

    get_text = attrgetter("text" if columns.uses_retrieval else "document.text")
    return read_slice(source, read_file, get_text)


def parse_response(
    row: Mapping[str, Any],
    origin: str,
    columns: Columns = DEFAULT_COLUMNS,
    has_text_cells: bool = False,
) -> Response:
    """Parse `row`, of the form `{id?, question?, response, documents, label?, spans?}`.

    `origin` locates it in error messages. `has_text_cells` indicates that it is from a table.
    """
    with add_error_context(origin):
        Fields(row)  # Validates the type and the field names.
        values, extra = columns.split_row(row)
        if has_text_cells:
            values |= {
                "id": values.get("id", "").strip() or None,
                "document": parse_text_cell(values["document"]),
                # The cell "[]" has no spans, and a blank cell is not annotated.
                "spans": parse_cell(cell) if (cell := values.get("spans", "").strip()) else None,
            }
        fields = Fields(values)
        # A short answer, such as a year, may have been saved as a number.
        text = str(fields.get_required("response", str, int, float))
        if len(text) > MAX_RESPONSE_CHARACTERS:
            raise InputError(
                f"the response has {len(text):,} characters; "
                f"the limit is {MAX_RESPONSE_CHARACTERS:,}"
            )
        spans = None
        if (items := fields.get_optional("spans", list)) is not None:
            spans = tuple(_parse_span(item, len(text)) for item in items)
        label = fields.get_label("label")
        if label is None and spans is not None:
            label = "UNSUPPORTED" if spans else "SUPPORTS"
        document = _parse_passages(fields.get_required("document", str, list, dict))
        question = fields.get_optional("question", str) or ""
    return Response(
        fields.get_optional("id"), text, document, question, label, spans, origin, extra
    )


def _parse_passages(content: Any) -> Document:
    if isinstance(content, dict) and not content.keys() <= {"title", "text", "sentences"}:
        return plain.parse_document(content)
    return plain.parse_passages(content if isinstance(content, list) else [content] * bool(content))


def _parse_span(item: Any, length: int) -> Span:
    match item:
        case {"start": int(start), "end": int(end)} | [int(start), int(end)]:
            if 0 <= start <= end <= length:
                return start, end
    raise InputError(
        f"each item of 'spans' must have 'start' and 'end', with 0 <= start <= end <= {length}; "
        f"got {item!r:.60} (`--column spans=` ignores them)"
    )
