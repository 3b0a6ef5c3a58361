"""Parsers for rows that contain their document: users' files and the symmetric FEVER test set."""

import re
from bisect import bisect_left
from typing import Any

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.cells import parse_cell, parse_text_cell
from rationale_plugins.formats.documents import Document, find_overlapping_spans
from rationale_plugins.formats.example import Example, Rationale, normalize_rationales
from rationale_plugins.formats.fields import Fields, cast_integral_float, validate_type

_INDEX_LIST = re.compile(r"\s*\d+(\.0)?([\s,;]+\d+)*\s*")
_INTEGRAL_DECIMAL = re.compile(r"^\s*(-?\d+)[.,]0\s*$")
_QUOTATION_MARKS = "\"'\u201c\u201d\u2018\u2019"


def parse_plain_example(fields: Fields) -> Example:
    """Parse `fields` of the form `{id?, query?, document, label?, evidence?}`."""
    document = parse_document(fields.get_required("document", str, list, dict))
    evidence = normalize_rationales(
        [index for item in group for index in _locate_evidence(item, document)]
        for group in _group_evidence(fields.get_optional("evidence", list, str, int, float))
    )
    has_query = "query" in fields
    query = fields.get_required("query", str) if has_query else ""
    if has_query and not query.replace("\u200b", "").strip():
        raise InputError(
            f"the claim or query is blank; got {query!r:.20}. If the task has no query, omit the "
            "field or pass `--column query=`"
        )
    example_id, label = fields.get_optional("id"), fields.get_label("label")
    return Example(example_id, query, document, label, evidence, has_query=has_query)


def convert_cells(cells: dict[str, str]) -> dict[str, Any]:
    """Convert text `cells`, by role, to JSON values. The evidence "0, 2" is sentence indices."""
    evidence: Any = cells.get("evidence", "")
    if _INDEX_LIST.fullmatch(evidence):
        evidence = [int(float(index)) for index in re.findall(r"[\d.]+", evidence)]
    elif isinstance(evidence := parse_cell(evidence), str):
        evidence = evidence.splitlines()
    return cells | {
        "id": cells.get("id", "").strip() or None,
        "document": parse_text_cell(cells["document"]),
        "label": parse_text_cell(_INTEGRAL_DECIMAL.sub(r"\1", cells.get("label", ""))),
        "evidence": evidence,
    }


def parse_symmetric_fever(fields: Fields) -> Example:
    """Parse `fields` of the form `{id, claim, evidence_sentence, label}`."""
    document = Document.from_sentences([fields.get_required("evidence_sentence", str)])
    claim, label = fields.get_required("claim", str), fields.get_label("label")
    return Example(fields.get_optional("id"), claim, document, label, evidence=((0,),))


def parse_passages(items: list[Any]) -> Document:
    """Parse `items`, each a text or `{title?, text | sentences}`, as the sources of a document."""
    return Document.from_passages(_parse_passage(*pair) for pair in enumerate(items))


def _parse_passage(index: int, item: Any) -> tuple[str | None, Document]:
    description = f"the document at index {index}"
    if isinstance(validate_type(item, description, str, dict), str):
        return None, Document.from_text(item)
    fields = Fields(item, description)
    text, sentences = fields.get_optional("text", str), fields.get_optional("sentences", list)
    if (text is None) == (sentences is None):
        raise InputError(
            f"{description} must have exactly one of 'text' and 'sentences'; its fields: "
            f"{', '.join(map(str, item)) or 'none'}"
        )
    title = (fields.get_optional("title", str) or "").strip()
    return title, Document.from_text(text) if sentences is None else _parse_sentences(sentences)


def _parse_sentences(items: list[Any]) -> Document:
    return Document.from_sentences([validate_type(item, "a sentence", str) for item in items])


def parse_document(content: Any) -> Document:
    """Parse `content`: a text, a list of sentences or of passages, or texts by name."""
    if isinstance(content, str):
        return Document.from_text(content)
    if isinstance(content, list) and any(isinstance(item, dict) for item in content):
        return parse_passages(content)
    if isinstance(content, list):
        return _parse_sentences(content)
    texts = {
        str(name): validate_type(text, f"the document {name!r}", str)
        for name, text in content.items()
    }
    return Document.from_sources(texts)


def _group_evidence(evidence: Any) -> list[list[Any]]:
    """Return the alternative rationales in `evidence`. A flat list is one rationale."""
    if not isinstance(evidence, list):
        return [] if evidence is None else [[evidence]]
    is_nested = [isinstance(item, list) for item in evidence]
    if any(is_nested) and not all(is_nested):
        raise InputError("'evidence' mixes lists and single items; put each rationale in a list")
    return evidence if any(is_nested) else [evidence]


def _locate_evidence(item: Any, document: Document) -> Rationale:
    """Return the indices of the sentences that `item` refers to.

    `item` is a sentence index, a `[document_index, sentence_index]` pair or a quotation.
    """
    if isinstance(item, list) and document.sources:
        return (_locate_pair(item, document),)
    item = validate_type(cast_integral_float(item), "an item of 'evidence'", int, str)
    if isinstance(item, int):
        if not 0 <= item < len(document):
            raise InputError(
                f"'evidence' has the sentence index {item}, but the document has {len(document)} "
                "sentences, indexed from 0"
            )
        return (item,)
    unquoted = item.strip().strip(_QUOTATION_MARKS).strip()
    if not re.search(r"\w", unquoted):
        return ()
    if item.strip().isdecimal():
        raise InputError(
            f"the evidence {item!r} could be a sentence index or a quotation; write the index "
            "without quotation marks, or use a longer quotation"
        )
    matches = _find_quotation(item, document) or _find_quotation(unquoted, document, re.IGNORECASE)
    if len(matches) != 1:
        cause = "has several matches; use a longer one" if matches else "is not in the document"
        raise InputError(f"the evidence {item[:60]!r} {cause} (`--column evidence=` ignores it)")
    return matches[0]


def _locate_pair(pair: list[Any], document: Document) -> int:
    """Return the index in `document` of `[document_index, sentence_index]`. Titles do not count."""
    titles = {document.get_source(index) for index in document.titles}
    sources = [source for source in document.sources if source not in titles]
    match [*map(cast_integral_float, pair)]:
        case [int(source_index), int(sentence_index)] if 0 <= source_index < len(sources):
            source = sources[source_index]
            first, end = (bisect_left(document.spans, (n,)) for n in (source.start, source.end + 1))
            if 0 <= sentence_index < end - first:
                return first + sentence_index
            raise InputError(
                f"'evidence' has the pair {pair}, but that document has {end - first} sentences, "
                "indexed from 0"
            )
    raise InputError(
        "a pair in 'evidence' must be [document_index, sentence_index] with "
        f"0 <= document_index < {len(sources)}; got {pair!r:.60}"
    )


def _find_quotation(quotation: str, document: Document, flags: int = 0) -> tuple[Rationale, ...]:
    pattern = r"\s+".join(map(re.escape, quotation.split()))
    # Word boundaries keep a placeholder such as "NA" from matching inside a word.
    pattern = r"(?<!\w)" + re.sub("['\u2019]", "['\u2019]", pattern) + r"(?!\w)"
    matches = re.finditer(pattern, document.text, flags)
    return normalize_rationales(
        find_overlapping_spans(document.spans, *match.span()) for match in matches
    )
