"""Builders of small PDF and DOCX files."""

from zipfile import ZIP_DEFLATED, ZipFile

from tiny import FIXTURES

LIBRARY = FIXTURES / "documents/library"
# A page-sized inline image of one pixel.
SCAN = "q 612 0 0 792 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q"


def draw_text(text, top, left=72, size=10, font="Regular"):
    """Return the PDF operators that draw `text` at `top` points from the top of the page."""
    escaped = text.replace("(", r"\(").replace(")", r"\)")
    return f"BT /{font} {size} Tf {left} {792 - top} Td ({escaped}) Tj ET "


def draw_lines(texts, top=120, left=72):
    return "".join(draw_text(text, top + 12 * index, left) for index, text in enumerate(texts))


def draw_row(texts, top):
    return "".join(
        draw_text(text, top, 72 + 120 * index) for index, text in enumerate(texts) if text
    )


def write_pdf(path, *pages, trailer=""):
    """Write a PDF whose `pages` are content streams."""
    fonts = " ".join(
        f"/{name} <</Type /Font /Subtype /Type1 /BaseFont /{font}>>"
        for name, font in {"Regular": "Helvetica", "Bold": "Helvetica-Bold"}.items()
    )
    references = " ".join(f"{3 + 2 * index} 0 R" for index in range(len(pages)))
    objects = [
        "<</Type /Catalog /Pages 2 0 R>>",
        f"<</Type /Pages /Kids [{references}] /Count {len(pages)} /MediaBox [0 0 612 792] "
        f"/Resources <</Font <<{fonts}>> >> >>",
    ]
    for content in pages:
        objects.append(f"<</Type /Page /Parent 2 0 R /Contents {len(objects) + 2} 0 R>>")
        objects.append(f"<</Length {len(content)}>>\nstream\n{content}\nendstream")
    body, entries = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        entries += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    path.write_text(
        f"{body}xref\n0 {len(objects) + 1}\n{entries}trailer\n"
        f"<</Size {len(objects) + 1} /Root 1 0 R {trailer}>>\nstartxref\n{len(body)}\n%%EOF\n"
    )
    return path


def format_paragraph(text, properties=""):
    return f"<w:p><w:pPr>{properties}</w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>"


def write_docx(path, body):
    """Write a DOCX file with the styles `Title` and `Heading1`, and the numbering 1."""
    namespace = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    styles = "".join(
        f'<w:style w:type="paragraph" w:styleId="{style_id}"><w:name w:val="{name}"/></w:style>'
        for style_id, name in {"Title": "Title", "Heading1": "heading 1"}.items()
    )
    numbering = (
        '<w:abstractNum w:abstractNumId="0"><w:lvl w:ilvl="0"><w:numFmt w:val="decimal"/></w:lvl>'
        '</w:abstractNum><w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
    )
    members = {"document": f"<w:body>{body}</w:body>", "styles": styles, "numbering": numbering}
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(f"word/{name}.xml", f"<w:{name} {namespace}>{content}</w:{name}>")
    return path
