"""Detection of the header row of a table, which may follow a title."""

from collections.abc import Sequence
from typing import NamedTuple

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.columns import Columns

MAX_HEADER_ROWS = 20
_MAX_TITLE_ROWS = 3


class HeaderCandidate(NamedTuple):
    row_index: int
    cells: list[str]
    # Cells that are column names: exactly, and with plurals included.
    exact_count: int
    match_count: int
    filled_count: int
    # The row opens a quoted cell that continues on the next line.
    has_open_quote: bool = False

    @property
    def is_strong_match(self) -> bool:
        """False for a single plural, such as "Claims", which is often a title."""
        return self.exact_count > 0 or self.match_count > 1


def build_candidate(row_index: int, cells: list[str], columns: Columns) -> HeaderCandidate:
    """Count the `cells` of the row at `row_index` that are names in `columns`."""
    names = [cell.strip(' "') for cell in cells if cell.strip("\t,;| ")]
    match_counts = columns.count_matches(names), columns.count_matches(names, inflected=True)
    return HeaderCandidate(row_index, cells, *match_counts, len(names))


def find_header(candidates: Sequence[HeaderCandidate], columns: Columns) -> HeaderCandidate | None:
    """Return the first of `candidates` that names a column and is not a title such as "Review".

    Return None if all are blank. Raise `InputError` if there is no header, or it is ambiguous.
    """
    if not (rows := [row for row in candidates if row.filled_count]):
        return None
    matches = [row for row in rows if row.is_strong_match]
    if not (matches := matches or [row for row in rows if row.match_count]):
        role = columns.required_roles[-1]
        raise InputError(
            f"found no header with a column such as {', '.join(columns.default_aliases[role])}; "
            f"the file begins {','.join(rows[0].cells)[:60]!r}. "
            f"Name the column with --column {role}=NAME"
        )
    first, *following = rows[rows.index(matches[0]) :]
    is_padded = first.filled_count == 1 < len(first.cells)
    for row in following[:_MAX_TITLE_ROWS] if first.match_count == 1 else ():
        if row.has_open_quote:
            break
        if row.match_count > 1 or (row.exact_count and is_padded and row.filled_count > 1):
            return row
    for row in following[:1]:
        if len(first.cells) == 1 and row.exact_count and row.filled_count > 1:
            raise InputError(
                f"row {first.row_index + 1} or row {row.row_index + 1} could be the header; "
                "remove the title, or put the text in quotation marks"
            )
    return first
