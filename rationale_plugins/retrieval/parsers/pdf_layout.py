"""Groups the lines of a PDF into headings, paragraphs, list items and tables, across pages."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from rationale_plugins.formats.lists import ends_with_colon
from rationale_plugins.formats.markup import is_complete_sentence, parse_list_marker
from rationale_plugins.retrieval.extracted import ExtractedText
from rationale_plugins.retrieval.parsers.tables import format_table

# A heading is bold, or its font is at least this much larger than the body's.
_HEADING_SIZE_RATIO = 1.12
_MAX_HEADING_WORDS = 20
# A shorter line was not broken by word wrapping.
_MIN_WRAPPED_LENGTH = 25
_PAGE_NUMBER = re.compile(r"\W*(page )?\d{1,4}( ?(of|/) ?\d+)?\W*", re.IGNORECASE)
_EMBEDDED_PAGE_NUMBER = re.compile(r"^\d{1,4} | \d{1,4}$|page \d+", re.IGNORECASE)
_WORD = re.compile(r"\w+(?:-\w+)*")


class Cell(NamedTuple):
    """A run of words with no wide gap."""

    text: str
    left: float
    right: float


@dataclass(frozen=True)
class Line:
    """A line of text, or a row of a table that has ruling lines. Coordinates are in points."""

    page: int
    cells: list[Cell]
    top: float
    bottom: float
    font_size: float = 0
    is_bold: bool = False
    is_in_margin: bool = False
    is_ruled: bool = False

    @property
    def text(self) -> str:
        return " ".join(cell.text for cell in self.cells)


def convert_lines(lines: Sequence[Line], page_count: int) -> ExtractedText:
    """Return the Markdown for `lines`, which are in reading order."""
    texts: list[str] = []
    length = 0
    page_offsets: list[int] = []
    for page, separator, text in _Layout(lines).format_blocks():
        texts += [separator if texts else "", text]
        length += len(texts[-2])
        page_offsets += [length] * (page - len(page_offsets))
        length += len(text)
    return ExtractedText("".join(texts), page_offsets + [length] * (page_count - len(page_offsets)))


class _Layout:
    """The `lines` of a document without its running headers, and their typical font and spacing."""

    def __init__(self, lines: Sequence[Line]) -> None:
        styles: Counter[tuple[float, bool]] = Counter()
        for line in lines:
            if not line.is_ruled:
                styles[line.font_size, line.is_bold] += len(line.text)
        body_style: tuple[float, bool] = styles.most_common(1)[0][0] if styles else (0, False)
        self._body_size, self._is_body_bold = body_style
        self._heading_sizes = sorted({size for size, _ in styles}, reverse=True)
        self._lines = self._remove_running_lines(lines)
        gaps = [line.top - previous.bottom for previous, line in pairwise(self._lines)]
        self._line_gap = median_low([gap for gap in gaps if gap > -self._body_size / 2] or [0])
        self._words = {word for line in lines for word in _WORD.findall(line.text.lower())}

    def format_blocks(self) -> Iterator[tuple[int, str, str]]:
        """Yield (page, separator before it, Markdown) for each line or table row."""
        index = 0
        list_indents: list[float] = []
        while index < len(self._lines):
            rows, end_index = self._read_table(index)
            if rows:
                texts = format_table([[cell.text for cell in row.cells] for row in rows])
                pairs = [pair for pair in zip(rows, texts, strict=True) if pair[1]]
                for row_index, (row, text) in enumerate(pairs):
                    yield row.page, "\n" if row_index else "\n\n", text
            else:
                end_index = self._find_paragraph_end(index)
                yield from self._format_paragraph(self._lines[index:end_index], list_indents)
            index = end_index

    def _remove_running_lines(self, lines: Sequence[Line]) -> list[Line]:
        """Remove page numbers and repeated headers and footers, except the first page's header."""
        keys = {}
        for index, line in enumerate(lines):
            neighbors = [*lines[max(index - 1, 0) : index], *lines[index + 1 : index + 2]]
            is_isolated = not any(
                other.page == line.page and abs(other.top - line.top) < 2 * line.font_size
                for other in neighbors
            )
            if line.is_in_margin and is_isolated and not self._is_large(line):
                keys[index] = round(line.top), _EMBEDDED_PAGE_NUMBER.sub("", line.text)
        key_counts = Counter(keys.values())
        removed_indices = {
            index
            for index, key in keys.items()
            if (index and key_counts[key] > 1) or _PAGE_NUMBER.fullmatch(lines[index].text)
        }
        return [line for index, line in enumerate(lines) if index not in removed_indices]

    def _read_table(self, start_index: int) -> tuple[list[Line], int]:
        """Return the rows of any table that starts at `start_index`, and the index after it."""
        header = self._lines[start_index]
        first_text = header.cells[0].text
        is_label = parse_list_marker(f"{first_text} Text") or ends_with_colon(first_text)
        if not header.is_ruled and (len(header.cells) < 2 or is_label):
            return [], start_index
        rows, index = [header], start_index + 1
        while index < len(self._lines):
            previous, line = self._lines[index - 1 : index + 1]
            if not (row := _align_row(header, previous, line)):
                break
            if not (row.is_ruled or row.cells[0].text) and len(line.cells) < len(header.cells) - 1:
                pairs = zip(rows[-1].cells, row.cells, strict=True)  # The cells are wrapped.
                cells = [cell._replace(text=f"{cell.text} {rest.text}") for cell, rest in pairs]
                rows[-1] = replace(rows[-1], cells=cells)
            elif row.text != header.text:  # A header may be repeated on each page.
                rows.append(row)
            index += 1
        return (rows, index) if header.is_ruled or len(rows) > 1 else ([], start_index)

    def _find_paragraph_end(self, start_index: int) -> int:
        index, right_edge = start_index + 1, self._lines[start_index].cells[-1].right
        while index < len(self._lines):
            previous, line = self._lines[index - 1 : index + 1]
            is_new_column = line.page != previous.page or line.top < previous.top
            right_edge = max(right_edge, previous.cells[-1].right)
            if not self._is_continuation(previous, line, is_new_column, right_edge):
                break
            if self._read_table(index)[0]:
                break
            index, right_edge = index + 1, 0 if is_new_column else right_edge
        return index

    def _is_continuation(
        self, previous: Line, line: Line, is_new_column: bool, right_edge: float
    ) -> bool:
        """Return whether `line` continues the paragraph of `previous`."""
        marker = parse_list_marker(line.text)
        is_resized = abs(line.font_size - previous.font_size) > 0.1 * previous.font_size
        if line.is_ruled or is_resized or (marker and not marker.can_be_initial):
            return False
        is_open = not (is_complete_sentence(previous.text) or ends_with_colon(previous.text))
        if is_open and line.text[0].islower() and previous.text[-1] != ";":
            return True
        if line.is_bold != previous.is_bold or len(previous.text) < _MIN_WRAPPED_LENGTH:
            return False
        if not is_new_column:
            max_gap = min(self._line_gap, 1.5 * line.font_size) + 0.3 * line.font_size
            if line.top - previous.bottom > max_gap:
                return False
            right_edge = max(right_edge, line.cells[-1].right)
        # A line is wrapped if the next word did not fit on it.
        word_width = (len(line.text.split()[0]) + 2) * 0.6 * line.font_size
        is_wrapped = previous.cells[-1].right + word_width > right_edge
        return is_wrapped and (is_open or not (is_new_column or marker))

    def _format_paragraph(
        self, lines: Sequence[Line], list_indents: list[float]
    ) -> Iterator[tuple[int, str, str]]:
        """Yield the `lines` of one paragraph. `list_indents` has the left edges of open lists."""
        first, separator, prefix = lines[0], "\n\n", ""
        if level := self._get_heading_level(lines):
            prefix = "#" * level + " "
        if parse_list_marker(first.text) and not level:
            separator, left = "\n" if list_indents else "\n\n", first.cells[0].left
            list_indents[:] = [*(edge for edge in list_indents if edge < left - 8), left]
            prefix = "    " * (len(list_indents) - 1)
        else:
            list_indents.clear()
        for line, next_line in zip(lines, [*lines[1:], None], strict=True):
            text, next_separator = line.text, " "
            if next_line and re.search(r"\w[-\u00ad\u2010]$", text):
                text, next_separator = text[:-1] + self._get_hyphen(text, next_line.text), ""
            yield line.page, separator, prefix + text
            separator, prefix = next_separator, ""

    def _get_hyphen(self, text: str, next_text: str) -> str:
        """Return "-" if the hyphen that ends `text` belongs to a compound, and otherwise ""."""
        head, tail = re.findall(r"\w+", text)[-1].lower(), re.split(r"\W", next_text)[0]
        if not (head.isalpha() and tail.islower()) or f"{head}-{tail}" in self._words:
            return "-"
        return "" if head + tail in self._words else "-"

    def _get_heading_level(self, lines: Sequence[Line]) -> int | None:
        first, text = lines[0], " ".join(line.text for line in lines)
        if len(text.split()) > _MAX_HEADING_WORDS or text.endswith((":", ".", ";", ",")):
            return None
        if self._is_large(first):
            return min(self._heading_sizes.index(first.font_size) + 1, 5)
        is_bold = all(line.is_bold for line in lines) and not self._is_body_bold
        return 6 if is_bold else None

    def _is_large(self, line: Line) -> bool:
        return line.font_size > _HEADING_SIZE_RATIO * self._body_size


def _align_row(header: Line, previous: Line, line: Line) -> Line | None:
    """Return `line` with a cell for each column of `header`, or None if it is not the next row."""
    is_new_page = line.page != previous.page
    if header.is_ruled or line.is_ruled:
        is_same_table = line.top == previous.top or is_new_page
        has_same_shape = line.is_ruled == header.is_ruled and len(line.cells) == len(header.cells)
        is_new_header = is_new_page and _is_other_header(header, previous, line)
        return line if is_same_table and has_same_shape and not is_new_header else None
    if not (is_new_page or 0 < line.top - previous.top < 3.5 * line.font_size):
        return None
    cells = [column._replace(text="") for column in header.cells]
    for cell in line.cells:
        # Columns may be aligned left, right or at the center.
        indices = [
            index
            for index, column in enumerate(header.cells)
            if cell.left < column.right and column.left < cell.right
        ]
        if len(indices) != 1 or cells[indices[0]].text:
            return None
        cells[indices[0]] = cell
    return None if cells[0].text and len(line.cells) == 1 else replace(line, cells=cells)


def _is_other_header(header: Line, previous: Line, line: Line) -> bool:
    """Return whether `line`, the first row on its page, starts a table other than `header`'s."""
    has_digits = [any(map(str.isdigit, row.text)) for row in (previous, line)]
    return line.text != header.text and has_digits == [True, False]
