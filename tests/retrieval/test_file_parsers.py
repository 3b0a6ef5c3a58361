"""Text extraction from each file format."""

import sys

import pytest
from document_helpers import (
    LIBRARY,
    SCAN,
    draw_lines,
    draw_row,
    draw_text,
    format_paragraph,
    write_docx,
    write_pdf,
)

from rationale_plugins.common.errors import InputError
from rationale_plugins.retrieval import extraction
from rationale_plugins.retrieval.extraction import extract_text
from rationale_plugins.retrieval.parsers import docx


def get_page(extracted, text):
    return extracted.get_page(extracted.text.index(text))


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        (
            "<h2>Fees</h2><p>It is <b>5*3</b>\n <a href=x>a_b</a> &amp; more.",
            "## Fees\n\nIt is 5*3 a_b & more.",
        ),
        ("<title>Fees</title><p>None.", "# Fees\n\nNone."),
        (
            "<script>a</script><nav>b</nav><p hidden>c</p><!--d--><p>Five <del>six</del>days",
            "Five days",
        ),
        ('<?xml version="1.0"?><!DOCTYPE html><html><p>One</html>', "One"),
        ("<header>One</header><main>Two</main>", "One\n\nTwo"),
        ("<ul><li>a<ol start=3><li>b<li>c</ol><li>d</ul>", "- a\n    3. b\n    4. c\n- d"),
        ("<ol type=a><li>b<li>c</ol>", "(a) b\n(b) c"),
        ("<dl><dt>Term<dd>Two years</dl>", "Term:\n\nTwo years"),
        ("<p>10<sup>3</sup> on the 1<sup>st</sup>", "10^3 on the 1st"),
        ("<table><tr><th>Mass<td>9 kg<tr><th>Flow:<td>4</table>", "- Mass: 9 kg\n- Flow: 4"),
        ("<table><tr><td><h2>Left</h2><td><p>Right.</table>", "## Left\n\nRight."),
        (
            "<table><caption>Fees</caption><tr><td>A<td>B"
            "<tr><td rowspan=2>x|y<td><p>1<p>2<tr><td>3<br>4<!--5--></table>",
            "Fees:\n| A | B |\n| --- | --- |\n| x\\|y | 1 2 |\n| x\\|y | 3 4 |",
        ),
        (
            "<table><tr><th rowspan=2>Plan<th colspan=2>Fee<tr><th>2024<th>2025"
            "<tr><td>A<td>1<td>2</table>",
            "| Plan | Fee 2024 | Fee 2025 |\n| --- | --- | --- |\n| A | 1 | 2 |",
        ),
        (
            "<table><tr><th colspan=2>Fees<tr><th>Plan<th>Fee<tr><td>A<td>1</table>",
            "Fees:\n| Plan | Fee |\n| --- | --- |\n| A | 1 |",
        ),
    ],
)
def test_html_is_converted_to_markdown(tmp_path, html, expected):
    (tmp_path / "page.HTML").write_text(html)
    assert extract_text(tmp_path / "page.HTML").text == expected


@pytest.mark.parametrize(
    ("declaration", "encoding"), [("", "utf-8"), ("<meta charset=cp1252>", "cp1252")]
)
def test_html_is_decoded(tmp_path, declaration, encoding):
    (tmp_path / "page.html").write_text(f"{declaration}<p>The café costs 5 €.", encoding)
    assert extract_text(tmp_path / "page.html").text == "The café costs 5 €."


def test_markdown_comment_is_blanked_without_changing_offsets(tmp_path):
    content = "# Fees\n<!-- It was\n4 euros. -->\nIt is 5 euros."
    (tmp_path / "fees.md").write_text(content)
    text = extract_text(tmp_path / "fees.md").text
    assert "4 euros" not in text
    assert text.index("It is") == content.index("It is")


def test_docx_keeps_headings_lists_and_tables(tmp_path):
    rows = "".join(
        "<w:tr>" + "".join(f"<w:tc>{format_paragraph(cell)}</w:tc>" for cell in row) + "</w:tr>"
        for row in (("Part", "Price"), ("Seal", "5"))
    )
    body = (
        format_paragraph("Supply", '<w:pStyle w:val="Title"/>')
        + format_paragraph("Duties", '<w:pStyle w:val="Heading1"/>')
        + format_paragraph("deliver", '<w:numPr><w:ilvl w:val="0"/><w:numId w:val="1"/></w:numPr>')
        + "<w:p><w:del><w:r><w:delText>Old</w:delText></w:r></w:del>"
        + f"<w:ins><w:r><w:t>New</w:t></w:r></w:ins></w:p><w:tbl>{rows}</w:tbl>"
    )
    assert extract_text(write_docx(tmp_path / "a.docx", body)).text == (
        "# Supply\n\n## Duties\n\n- deliver\n\nNew\n\n| Part | Price |\n| --- | --- |\n| Seal | 5 |"
    )


def test_printed_pdf_keeps_headings_lists_tables_and_pages():
    extracted = extract_text(LIBRARY / "manuals/pump.pdf")
    assert "## Warranty\n\nThe warranty does not cover:\n\n- damage from frost;\n" in extracted.text
    assert "without water for more than thirty seconds;\n- worn seals." in extracted.text
    assert (
        "| Model | Flow | Weight |\n| --- | --- | --- |\n| X100 | 40 l/min | 9 kg |\n"
        "| X200 | 60 l/min | 11 kg |\n| X300 | 90 l/min | 14 kg |\n| X400 | 120 l/min | 19 kg |"
    ) in extracted.text
    assert [get_page(extracted, text) for text in ("| Model", "| X400", "filter")] == [1, 2, 2]


def test_pdf_paragraph_continues_across_columns_and_pages(tmp_path):
    first_page = (
        draw_text("Notice", 100, font="Bold")
        + draw_lines(["The manufacturer gives the notice to", "Birch Freight, and the manu-"])
        + draw_lines(["facturer pays any third-", "party fees that are due in"], left=320)
    )
    pages = [first_page, draw_lines(["the first year."]), "", draw_lines(["It is final."])]
    pages = [page + draw_text(f"Draft, page {n}", 760) for n, page in enumerate(pages, 1)]
    extracted = extract_text(write_pdf(tmp_path / "a.pdf", *pages))
    assert extracted.text == (
        "###### Notice\n\nThe manufacturer gives the notice to Birch Freight, and the manufacturer "
        "pays any third-party fees that are due in the first year.\n\nIt is final."
    )
    assert [get_page(extracted, text) for text in ("due", "first", "final")] == [1, 2, 4]


def test_pdf_table_without_lines_keeps_its_header_across_pages(tmp_path):
    header = ("Plan", "Fee", "Terms")
    first_page = draw_row(header, 660) + draw_row(("Basic", "5", "paid in"), 675)
    first_page += draw_row(("", "", "advance"), 687) + draw_row(("Trial", "", "none"), 702)
    second_page = draw_row(header, 120) + draw_row(("Gold", "9", "monthly"), 135)
    second_page += draw_row(("1.", "Pay."), 200) + draw_row(("2.", "Sign."), 212)
    extracted = extract_text(write_pdf(tmp_path / "a.pdf", first_page, second_page))
    assert extracted.text == (
        "| Plan | Fee | Terms |\n| --- | --- | --- |\n| Basic | 5 | paid in advance |\n"
        "| Trial |  | none |\n| Gold | 9 | monthly |\n\n1. Pay.\n2. Sign."
    )
    assert get_page(extracted, "| Gold") == 2


def test_scanned_pages_are_reported(tmp_path):
    pages = draw_lines(["It is signed."]), SCAN, "", SCAN + " " + draw_text("Exhibit A", 400)
    assert "page 2, 4;" in extract_text(write_pdf(tmp_path / "a.pdf", *pages)).warning
    with pytest.raises(InputError, match="no text layer on any page"):
        extract_text(write_pdf(tmp_path / "a.pdf", SCAN))


def test_encrypted_pdf_is_reported(tmp_path):
    key = "0" * 64
    trailer = (
        f"/ID [<00> <00>] /Encrypt <</Filter /Standard /V 1 /R 2 /P -4 /O <{key}> /U <{key}> >>"
    )
    with pytest.raises(InputError, match="requires a password"):
        extract_text(write_pdf(tmp_path / "a.pdf", draw_lines(["Text."]), trailer=trailer))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pdf", b"text", "not a valid PDF"),
        ("a.docx", b"text", "not a valid DOCX"),
        ("a.txt", "café".encode("cp1252"), "not UTF-8"),
        ("a.txt", "text".encode("utf-16-le"), "NUL characters"),
        ("a.md", b" \n", "has no text"),
        ("a.html", b"<script>run()</script>", "has no text"),
        ("a.html", b"<table><tr><td colspan=999999999>a<td>b<tr><td>c</table>", "1,000,000 cells"),
        ("a.rtf", b"text", "suffix must be one of"),
    ],
)
def test_unreadable_file_is_an_input_error(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        extract_text(tmp_path / name)


def test_size_limits(tmp_path, monkeypatch):
    with (tmp_path / "a.txt").open("wb") as file:
        file.truncate((20 << 20) + 1)
    with pytest.raises(InputError, match="limit of 20 MiB"):
        extract_text(tmp_path / "a.txt")
    monkeypatch.setattr(docx, "MAX_XML_BYTES", 1 << 20)
    with pytest.raises(InputError, match="uncompressed XML exceeds"):
        extract_text(write_docx(tmp_path / "a.docx", " " * (1 << 20)))


def test_missing_library_names_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "rationale_plugins.retrieval.parsers.pdf", raising=False)
    monkeypatch.setitem(sys.modules, "pdfplumber", None)
    with pytest.raises(extraction.MissingExtraError, match=r"rationale_plugins\[documents\]"):
        extract_text(LIBRARY / "manuals/pump.pdf")
