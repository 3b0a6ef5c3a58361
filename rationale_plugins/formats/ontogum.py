"""Reader for coreference JSONL: one `{sentences, clusters}` document per line."""

from collections.abc import Iterator
from typing import NamedTuple

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats import jsonl
from rationale_plugins.formats.fields import (
    Fields,
    parse_inclusive_span,
    validate_strings,
    validate_type,
)
from rationale_plugins.formats.slices import read_slice


class CorefDocument(NamedTuple):
    sentences: list[list[str]]
    # Document-level word spans, end-exclusive. They are end-inclusive in the file.
    clusters: list[list[tuple[int, int]]]
    origin: str


def read_documents(source: str) -> Iterator[CorefDocument]:
    """Yield the documents of `source`, a path with an optional slice."""
    return read_slice(
        source,
        lambda path: jsonl.read_records(path, _parse_document),
        lambda document: " ".join(map(" ".join, document.sentences)),
    )


def _parse_document(fields: Fields, origin: str) -> CorefDocument:
    sentences = [
        validate_strings(item, "a sentence") for item in fields.get_required("sentences", list)
    ]
    if not (word_count := sum(map(len, sentences))):
        raise InputError("the document has no words")
    clusters = [
        [
            parse_inclusive_span(span, word_count, "word")
            for span in validate_type(item, "a cluster", list)
        ]
        for item in fields.get_required("clusters", list)
    ]
    return CorefDocument(sentences, clusters, origin)
