"""Excel and OpenDocument workbooks, read as the text that a CSV export would contain."""

import io
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats import headers
from rationale_plugins.formats.columns import Columns
from rationale_plugins.formats.fields import cast_integral_float


def read_cells(file: Any, columns: Columns) -> tuple[int, Iterator[list[str]]]:
    """Return the index of the header row in the binary `file`, and the rows from there on.

    Exactly one visible sheet must have the required `columns`.
    """
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(file.read()))
        sheets = {
            sheet.name: _read_sheet(workbook.get_sheet_by_name(sheet.name, load_merged_cells=True))
            for sheet in workbook.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
        }
    except CalamineError as error:
        raise InputError(f"not a readable workbook ({error})") from None
    names = [name for name, rows in sheets.items() if _has_required_columns(rows, columns)]
    if len(names) > 1:
        raise InputError(
            f"the sheets {', '.join(map(repr, names))} each have the required columns; "
            "hide all but one, or save one as a separate file"
        )
    # If no sheet qualifies, reading the largest one reports what it lacks.
    rows = sheets[names[0]] if names else max(sheets.values(), key=len, default=[])
    header = _find_header(rows, columns)
    return (header.row_index, iter(rows[header.row_index :])) if header else (0, iter(()))


def _read_sheet(sheet: CalamineSheet) -> list[list[str]]:
    values = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows = [list(map(_format_value, row)) for row in values]
    # A vertically merged cell stores its value only in the top row.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _format_value(value: Any) -> str:
    if isinstance(value, CellError):
        return value.value
    return str(value).upper() if isinstance(value, bool) else str(cast_integral_float(value))


def _find_header(rows: list[list[str]], columns: Columns) -> headers.HeaderCandidate | None:
    first_rows = enumerate(rows[: headers.MAX_HEADER_ROWS])
    candidates = [headers.build_candidate(index, cells, columns) for index, cells in first_rows]
    return headers.find_header(candidates, columns)


def _has_required_columns(rows: list[list[str]], columns: Columns) -> bool:
    with suppress(InputError):
        if header := _find_header(rows, columns):
            return columns.has_required_roles(header.cells)
    return False
