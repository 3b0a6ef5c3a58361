"""Formats a grid of cells as a Markdown table."""

from collections.abc import Sequence
from itertools import pairwise, zip_longest


def format_table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return the Markdown for each of `rows`. A merged cell is repeated in each of its positions.

    A first row that is one merged cell becomes the table's introduction. A header with merged
    cells is combined with the next row, and its own item is empty.
    """
    header, *body = rows
    if len(body) > 1 and any(left and left == right for left, right in pairwise(header)):
        if len(set(header)) == 1:
            return [format_caption(header[0]), *format_table(body)]
        columns = zip_longest(header, body[0], fillvalue="")
        header, body = [" ".join(dict.fromkeys(names)) for names in columns], body[1:]
    delimiter = "|" + " --- |" * len(header)
    lines = [f"{_format_row(header)}\n{delimiter}", *map(_format_row, body)]
    return [""] * (len(rows) - len(lines)) + lines


def format_caption(text: str) -> str:
    """End `text` with a colon, which makes it the introduction of the table that follows."""
    return " ".join(text.split()).rstrip(".:") + ":"


def _format_row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"
