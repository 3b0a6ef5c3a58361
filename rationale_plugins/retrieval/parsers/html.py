"""Converts HTML to Markdown, with Beautiful Soup and markdownify."""

import re
import string
from typing import IO, Any

from bs4 import BeautifulSoup, Comment, Tag
from markdownify import ATX, MarkdownConverter

from rationale_plugins.common.errors import InputError
from rationale_plugins.retrieval.extracted import ExtractedText
from rationale_plugins.retrieval.parsers.tables import format_caption, format_table

MAX_TABLE_CELLS = 1_000_000
_IGNORED_TAGS = frozenset({"head", "script", "style", "template", "nav", "svg", "del", "s"})
_HIDDEN_STYLE = re.compile(r"display\s*:\s*none", re.IGNORECASE)
# Only the text of these is kept.
_UNFORMATTED_TAGS = ("a", "b", "strong", "i", "em", "code", "kbd", "samp", "img", "video", "hr")
# Block elements that markdownify would treat as inline.
_BLOCK_TAGS = ("header", "footer", "main", "aside", "address", "summary", "details", "blockquote")
_DEFINITION_TAGS = ("dl", "dt", "dd")
_LIST_LABELS = {"a": string.ascii_lowercase, "A": string.ascii_uppercase}


def parse_file(file: IO[bytes]) -> ExtractedText:
    """Return the visible text of the HTML `file`."""
    return ExtractedText(convert_html(BeautifulSoup(file, "lxml")))


def convert_html(soup: BeautifulSoup) -> str:
    """Return the Markdown for `soup`, which this function modifies."""
    title = soup.title.get_text(" ", strip=True) if soup.title else ""
    for tag in soup.find_all(_is_ignored):
        # Removing the element would take time linear in the number of its siblings.
        tag.name = "span"
        tag.clear()
    for tag in soup.find_all("dt"):
        tag.string = format_caption(tag.get_text())
    for tag in soup.find_all([*_BLOCK_TAGS, *_DEFINITION_TAGS]):
        tag.name = "div"
    for table in soup.find_all("table"):
        _unwrap_layout_table(table)
    converter = _Converter(
        strip=list(_UNFORMATTED_TAGS),
        heading_style=ATX,
        bullets="-",
        escape_asterisks=False,
        escape_underscores=False,
        # Joins the lines of a paragraph.
        wrap=True,
        wrap_width=None,
    )
    text = converter.convert_soup(soup).strip()
    return f"# {title}\n\n{text}" if title and text and not soup.h1 else text


class _Converter(MarkdownConverter):
    def convert_li(self, item: Tag, text: str, parent_tags: set[str]) -> str:
        # `convert_ol` adds the numbers, in linear time.
        return "- " + text.strip().replace("\n", "\n    ") + "\n" if text.strip() else ""

    def convert_ol(self, tag: Tag, text: str, parent_tags: set[str]) -> str:
        labels = _LIST_LABELS.get(str(tag.get("type")), "")
        first, *items = re.split(r"^- ", text, flags=re.MULTILINE)
        numbered_items = (
            f"({labels[number - 1]}) {item}" if number <= len(labels) else f"{number}. {item}"
            for number, item in enumerate(items, _get_count(tag, "start"))
        )
        base_converter: Any = super()
        return base_converter.convert_list(tag, first + "".join(numbered_items), parent_tags)

    def convert_sup(self, tag: Tag, text: str, parent_tags: set[str]) -> str:
        # Otherwise an exponent or a footnote number would extend the number before it.
        return f"^{text}" if text.lstrip("-\u2212")[:1].isdigit() else text

    def convert_tr(self, row: Tag, text: str, parent_tags: set[str]) -> str:
        return ""  # `convert_table` reads the cells.

    def convert_table(self, table: Tag, text: str, parent_tags: set[str]) -> str:
        lines = [format_caption(table.caption.get_text())] if table.caption else []
        grid = self._build_grid(table)
        if _has_only_row_headers(table):
            lines += (f"- {name.rstrip(':')}: {value}" for name, value in grid)
        else:
            lines += filter(None, format_table(grid))
        return "\n\n" + "\n".join(lines) + "\n\n"

    def _build_grid(self, table: Tag) -> list[list[str]]:
        """Return the cell texts of `table`. A merged cell is repeated in each of its positions."""
        rows = table.find_all("tr")
        grid: list[dict[int, str]] = [{} for _ in rows]
        column_count = 0
        for row_index, row in enumerate(rows):
            column_index = 0
            for cell in _find_cells(row):
                while column_index in grid[row_index]:
                    column_index += 1
                end_index = column_index + _get_count(cell, "colspan")
                if (column_count := max(column_count, end_index)) * len(rows) > MAX_TABLE_CELLS:
                    raise InputError(f"a table exceeds the limit of {MAX_TABLE_CELLS:,} cells")
                text = self._convert_cell(cell)
                for cells in grid[row_index : row_index + _get_count(cell, "rowspan")]:
                    cells |= dict.fromkeys(range(column_index, end_index), text)
        return [[cells.get(index, "") for index in range(column_count)] for cells in grid]

    def _convert_cell(self, cell: Tag) -> str:
        converter: Any = self
        children = (child for child in cell.children if not isinstance(child, Comment))
        texts = (converter.process_element(child, {"_inline"}) for child in children)
        return " ".join("".join(texts).split())


def _is_ignored(tag: Tag) -> bool:
    is_hidden = tag.has_attr("hidden") or _HIDDEN_STYLE.search(str(tag.get("style", "")))
    return tag.name in _IGNORED_TAGS or bool(is_hidden)


def _unwrap_layout_table(table: Tag) -> None:
    """Replace `table` by block elements if it only positions its content."""
    rows = [row for row in table.find_all("tr") if row.find_parent("table") is table]
    has_grid = len(rows) > 1 and any(len(_find_cells(row)) > 1 for row in rows)
    if not has_grid or table.find(["table", "h1"]) or table.get("role") == "presentation":
        for tag in [table, *rows, *(cell for row in rows for cell in _find_cells(row))]:
            tag.name = "div"


def _has_only_row_headers(table: Tag) -> bool:
    """Return whether each row of `table` is a name and a value, so that no row is a header."""
    return all(
        [cell.name for cell in _find_cells(row)] == ["th", "td"] for row in table.find_all("tr")
    ) and not (table.find(colspan=True) or table.find(rowspan=True))


def _find_cells(row: Tag) -> list[Tag]:
    return list(row.find_all(["th", "td"], recursive=False))


def _get_count(tag: Tag, attribute: str) -> int:
    value = str(tag.get(attribute, ""))
    return max(int(value), 1) if value.isdecimal() else 1
