"""Reads the lines and ruled tables of each page of a PDF, with pdfplumber."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import IO, Any

import pdfplumber
from more_itertools import split_when
from pdfminer.pdfdocument import PDFPasswordIncorrect
from pdfplumber.page import Page
from pdfplumber.table import Table
from pdfplumber.utils.exceptions import PdfminerException

from rationale_plugins.common.errors import InputError
from rationale_plugins.retrieval.extracted import ExtractedText
from rationale_plugins.retrieval.parsers.pdf_layout import Cell, Line, convert_lines

MAX_PAGES = 10_000
# Horizontal gaps, as fractions of the font size: between words, and between cells.
_WORD_GAP = 0.15
_CELL_GAP = 1.3
# A page is a scan if images cover this fraction of it and it has fewer words than this.
_SCAN_IMAGE_FRACTION = 0.5
_SCAN_WORD_COUNT = 10
# The fraction of a page's height, at the top and at the bottom, that may hold a running header.
_MARGIN_FRACTION = 0.1
# pdfminer's placeholder for a glyph that has no Unicode value.
_UNMAPPED_GLYPH = "(cid:"

type Word = dict[str, Any]

# pdfminer logs a warning for each irregular font or color, without the name of the file.
logging.getLogger("pdfminer").setLevel(logging.ERROR)


def parse_file(file: IO[bytes]) -> ExtractedText:
    """Return the text of the PDF `file`, with a warning that lists its unreadable pages."""
    lines: list[Line] = []
    unreadable_pages = []
    with _open_pdf(file) as pdf:
        if (page_count := len(pdf.pages)) > MAX_PAGES:
            raise InputError(f"the file has {page_count:,} pages; the limit is {MAX_PAGES:,}")
        for page in pdf.pages:
            all_words = page.extract_words(
                use_text_flow=True, x_tolerance_ratio=_WORD_GAP, return_chars=True
            )
            words = [word for word in all_words if word["chars"][0]["text"][:5] != _UNMAPPED_GLYPH]
            if 2 * len(words) < len(all_words) or _is_scan(page, len(words)):
                unreadable_pages.append(page.page_number)
            lines += _read_lines(page, words)
            page.close()  # Releases the page's objects.
    extracted = convert_lines(lines, page_count)
    if not unreadable_pages:
        return extracted
    pages = ", ".join(map(str, unreadable_pages))
    location = "any page" if len(unreadable_pages) == page_count else f"page {pages}"
    return extracted._replace(warning=f"no text layer on {location}; a scan needs OCR first")


def _open_pdf(file: Any) -> pdfplumber.PDF:
    try:
        return pdfplumber.open(file)
    except PdfminerException as error:
        if isinstance(error.args[0], PDFPasswordIncorrect):
            raise InputError("the file requires a password") from None
        raise error.args[0] from None


def _is_scan(page: Page, word_count: int) -> bool:
    if not word_count:
        return bool(page.images or page.curves)
    image_area = sum(image["width"] * image["height"] for image in page.images)
    page_area = page.width * page.height
    return word_count < _SCAN_WORD_COUNT and image_area > _SCAN_IMAGE_FRACTION * page_area


def _read_lines(page: Page, words: list[Word]) -> Iterator[Line]:
    """Yield the lines of `words` in the order of the content stream, which follows the columns."""
    grids = {table.bbox: grid for table in page.find_tables() if (grid := _read_grid(table))}
    # Browsers draw a bullet as a small shape.
    bullets = [
        shape for shape in page.curves + page.rects if 2 < shape["height"] < 7 > shape["width"] > 2
    ]

    def find_table(word: Word) -> Any:
        x, y = (word["x0"] + word["x1"]) / 2, (word["top"] + word["bottom"]) / 2
        return next((box for box in grids if box[0] < x < box[2] and box[1] < y < box[3]), None)

    emitted_boxes = set()
    for box, group in groupby(words, find_table):
        if box is None:
            for line_words in split_when(group, _is_line_break):
                yield _build_line(page, line_words, bullets)
        elif box not in emitted_boxes:
            emitted_boxes.add(box)
            for row in grids[box]:
                cells = [Cell(text, box[0], box[2]) for text in row]
                yield Line(page.page_number, cells, box[1], box[3], is_ruled=True)


def _is_line_break(previous: Word, word: Word) -> bool:
    overlap = min(previous["bottom"], word["bottom"]) - max(previous["top"], word["top"])
    return overlap < 0.3 * min(previous["height"], word["height"])


def _build_line(page: Page, words: list[Word], bullets: Sequence[dict[str, Any]]) -> Line:
    characters = [character for word in words for character in word["chars"]]
    [(size, _)] = Counter(round(character["size"], 1) for character in characters).most_common(1)
    cells = [
        Cell(" ".join(_read_word(word, size) for word in group), group[0]["x0"], group[-1]["x1"])
        for group in split_when(words, lambda a, b: b["x0"] - a["x1"] > _CELL_GAP * size)
    ]
    top, bottom = words[0]["top"], words[0]["bottom"]
    # Word processors use a private-use character of a symbol font as a bullet.
    if "\ue000" <= cells[0].text[0] <= "\uf8ff":
        cells[0] = cells[0]._replace(text=f"- {cells[0].text[1:].lstrip()}".strip())
    elif any(
        top < shape["top"] < bottom and 0 < cells[0].left - shape["x1"] < 1.5 * size
        for shape in bullets
    ):
        cells[0] = cells[0]._replace(text=f"- {cells[0].text}")
    is_bold = all("bold" in str(character["fontname"]).lower() for character in characters)
    margin = _MARGIN_FRACTION * page.height
    is_in_margin = top < page.bbox[1] + margin or bottom > page.bbox[3] - margin
    return Line(page.page_number, cells, top, bottom, size, is_bold, is_in_margin)


def _read_word(word: Word, font_size: float) -> str:
    """Return the text of `word`, with "^" before a superscript digit that follows a digit."""
    characters = word["chars"]
    for index, (previous, character) in enumerate(pairwise(characters), 1):
        is_raised = character["size"] < 0.85 * font_size <= previous["size"]
        if is_raised and (previous["text"] + character["text"]).isdigit():
            return f"{word['text'][:index]}^{word['text'][index:]}"
    return word["text"]


def _read_grid(table: Table) -> list[list[str]]:
    """Return the cell texts of `table`, or [] if it is only a frame around text."""
    rows = table.rows
    lefts = sorted({cell[0] for cell in table.cells})
    grid = [[""] * len(lefts) for _ in rows]
    tops = [row.bbox[1] for row in rows]
    for row, texts in zip(rows, table.extract(x_tolerance_ratio=_WORD_GAP), strict=True):
        for box, text in zip(row.cells, texts, strict=True):
            if box and text:  # A merged cell is repeated in each of its positions.
                for cells, top in zip(grid, tops, strict=True):
                    if box[1] <= top < box[3]:
                        cells[:] = (
                            text if box[0] <= left < box[2] else cell
                            for cell, left in zip(cells, lefts, strict=True)
                        )
    columns = _merge_columns([column for column in zip(*grid, strict=True) if any(column)])
    return [list(row) for row in zip(*columns, strict=True) if any(row)] if columns[1:] else []


def _merge_columns(columns: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    """Merge the adjacent `columns` that the edges of a cell's shading split."""
    merged = list(columns[:1])
    for column in columns[1:]:
        pairs = [pair for pair in zip(merged[-1], column, strict=True) if all(pair)]
        if pairs and all(left == right for left, right in pairs):
            merged[-1] = [left or right for left, right in zip(merged[-1], column, strict=True)]
        else:
            merged.append(column)
    return merged
