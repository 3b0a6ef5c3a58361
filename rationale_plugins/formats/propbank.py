"""Reader for SRL JSONL: one `{doc?, words, pos?, verbs: [{index, tags}]}` sentence per line."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats import jsonl
from rationale_plugins.formats.fields import Fields, validate_strings
from rationale_plugins.formats.slices import read_slice

_BIO_TAG = re.compile(r"O|[BI]-\S+")


class Predicate(NamedTuple):
    word: int
    is_verb: bool
    tags: list[str]


class Sentence(NamedTuple):
    document: str
    words: list[str]
    predicates: list[Predicate]
    origin: str


def read_sentences(source: str) -> Iterator[Sentence]:
    """Yield the sentences of `source`, a path with an optional slice."""
    return read_slice(
        source,
        lambda path: jsonl.read_records(path, _parse_sentence),
        lambda sentence: sentence.document,
    )


def _parse_sentence(fields: Fields, origin: str) -> Sentence:
    words = validate_strings(fields.get_required("words", list), "'words'")
    pos = validate_strings(
        fields.get_optional("pos", list) or ["VB"] * len(words), "'pos'", len(words)
    )
    predicates = []
    for entry in fields.get_required("verbs", list):
        verb = Fields(entry, "an item of 'verbs'")
        index = verb.get_required("index", int)
        tags = validate_strings(verb.get_required("tags", list), "'tags'", len(words))
        if invalid_tags := [tag for tag in tags if not _BIO_TAG.fullmatch(tag)]:
            raise InputError(f"a tag must be O, B-ROLE or I-ROLE; got {invalid_tags[0]!r}")
        if not (0 <= index < len(words) and tags[index].endswith("-V")):
            raise InputError(f"'index' must be the 0-based index of a word tagged V; got {index}")
        predicates.append(Predicate(index, pos[index].upper().startswith(("V", "AUX")), tags))
    docid = fields.get_optional("doc", str, int)
    return Sentence(" ".join(words) if docid is None else str(docid), words, predicates, origin)
