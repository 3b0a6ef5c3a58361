"""Converts DOCX to Markdown, through the HTML that Mammoth produces."""

from typing import IO
from zipfile import ZipFile

import mammoth
from bs4 import BeautifulSoup

from rationale_plugins.common.errors import InputError
from rationale_plugins.retrieval.extracted import ExtractedText
from rationale_plugins.retrieval.parsers.html import convert_html

MAX_XML_BYTES = 50 << 20
# The title is above every heading.
_STYLE_MAP = "\n".join(
    [
        "p[style-name='Title'] => h1:fresh",
        *(f"p[style-name='Heading {level}'] => h{level + 1}:fresh" for level in range(1, 6)),
    ]
)


def parse_file(file: IO[bytes]) -> ExtractedText:
    """Return the text of the DOCX `file`, with its tracked changes accepted."""
    with ZipFile(file) as archive:
        members = [item for item in archive.infolist() if item.filename.endswith((".xml", ".rels"))]
    if sum(member.file_size for member in members) > MAX_XML_BYTES:
        raise InputError(f"the uncompressed XML exceeds the limit of {MAX_XML_BYTES >> 20} MiB")
    html = mammoth.convert_to_html(file, style_map=_STYLE_MAP, convert_image=lambda _: []).value
    soup = BeautifulSoup(html, "lxml")
    # Mammoth does not compute Word's automatic numbers, so a number would misquote the clause.
    for tag in soup.find_all("ol"):
        tag.name = "ul"
    return ExtractedText(convert_html(soup))
