"""A table of means over seeds, formatted as Markdown or CSV."""

import csv
import io
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

# A row name and a column name.
type CellKey = tuple[str, str]

_MARKDOWN_SYNTAX = re.compile(r"([\\`*\[\]<>|&~$]|(?<!\w)_|_(?!\w))")


@dataclass
class Table:
    """Rows and columns keep their insertion order. A column without values is omitted."""

    # One value per seed.
    cells: dict[CellKey, list[float]] = field(default_factory=dict)
    published: dict[CellKey, float] = field(default_factory=dict)
    # The cells that count examples. The others are percentages.
    count_cells: set[CellKey] = field(default_factory=set)
    # A matplotlib figure of the same results.
    figure: Any = None

    def add_fraction(self, row: str, column: str, fraction: float | None) -> None:
        """Append `fraction`, as a percentage, to a cell. None only reserves the cell's position."""
        values = self.cells.setdefault((row, column), [])
        if fraction is not None:
            values.append(100 * fraction)

    def add_count(self, row: str, column: str, count: int) -> None:
        """Append `count` to the cell at `row` and `column`."""
        self.cells.setdefault((row, column), []).append(count)
        self.count_cells.add((row, column))

    def add_published(self, published: Mapping[str, Mapping[str, float | None]]) -> list[str]:
        """Add `published` percentages, by row and column. Return the columns that have no match."""
        columns = self._get_headers()[1]
        for row, values in published.items():
            for column, value in values.items():
                if column in columns and value is not None:
                    self.published[row, column] = value
                    self.cells.setdefault((row, column), [])
        return sorted(set().union(*published.values()) - set(columns))

    def format_markdown(self) -> str:
        """Format each cell as `mean ± deviation (published)`."""
        rows, columns = self._get_headers()
        lines = [["", *map(escape_markdown, columns)], ["---", *["--:"] * len(columns)]]
        for row in rows:
            lines.append(
                [escape_markdown(row), *(self._format_cell((row, column)) for column in columns)]
            )
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def format_csv(self) -> str:
        """Format each column's means, followed by any deviations and published values."""
        rows, columns = self._get_headers()
        csv_columns: dict[str, list[Any]] = {"": list(map(_escape_formula, rows))}
        for column in columns:
            cells = [self.cells.get((row, column), []) for row in rows]
            means = [round(float(np.mean(cell)), 6) if cell else None for cell in cells]
            deviations = [round(float(np.std(cell)), 6) if cell[1:] else None for cell in cells]
            published = [self.published.get((row, column)) for row in rows]
            for suffix, values in (
                ("", means),
                (" deviation", deviations),
                (" published", published),
            ):
                if any(value is not None for value in values):
                    csv_columns[_escape_formula(column + suffix)] = values
        writer = csv.writer(buffer := io.StringIO(), lineterminator="\n")
        writer.writerows([list(csv_columns), *zip(*csv_columns.values(), strict=True)])
        return buffer.getvalue()

    def _get_headers(self) -> tuple[list[str], list[str]]:
        filled_columns = {column for (_, column), values in self.cells.items() if values}
        keys = [(row, column) for row, column in self.cells if column in filled_columns]
        rows, columns = (list(dict.fromkeys(key[axis] for key in keys)) for axis in (0, 1))
        return rows, columns

    def _format_cell(self, key: CellKey) -> str:
        values, is_count = self.cells.get(key, []), key in self.count_cells
        format_spec = "z,.0f" if is_count else "z.1f"
        terms = [f"{np.mean(values):{format_spec}}"] if values else []
        if len(values) > 1 and (np.std(values) or not is_count):
            terms.append(f"± {np.std(values):{format_spec}}")
        if key in self.published:
            terms.append(f"({self.published[key]:{format_spec}})")
        return " ".join(terms)


def join_names(*names: str) -> str:
    """Join the non-empty `names` into one row or column name."""
    return ": ".join(filter(None, names))


def escape_markdown(text: str) -> str:
    """Escape `text` for use on one line of Markdown."""
    return _MARKDOWN_SYNTAX.sub(r"\\\1", " ".join(text.split()))


def _escape_formula(text: str) -> str:
    """Prevent a spreadsheet from evaluating `text` as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
