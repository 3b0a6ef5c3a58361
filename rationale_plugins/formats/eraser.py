"""Parser for ERASER annotations, whose documents are in `docs/` or `docs.jsonl` next to them."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from pathlib import Path, PureWindowsPath

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats import jsonl
from rationale_plugins.formats.documents import Document, find_overlapping_spans
from rationale_plugins.formats.example import (
    EraserAnnotation,
    Example,
    TokenSpan,
    normalize_rationales,
)
from rationale_plugins.formats.fields import Fields, validate_type


class Corpus:
    """The ERASER documents in `directory`, as sentences of space-separated tokens.

    Evidence offsets count tokens, so both layouts are tokenized exactly as ERASER's loader does.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.get_sentences = lru_cache(maxsize=1024)(self._load_sentences)

    def _load_sentences(self, docid: str) -> list[str]:
        # `PureWindowsPath` splits at both slashes. `is_relative_to` catches a Windows drive letter.
        relative_path, docs_directory = PureWindowsPath(docid), self._directory / "docs"
        path = docs_directory / docid
        is_outside = relative_path.root or ".." in relative_path.parts or "\0" in docid
        if is_outside or not path.is_relative_to(docs_directory):
            raise InputError(f"the docid {docid!r} points outside the documents directory")
        if self._texts_by_docid is None:
            return _read_document_file(path)
        if docid not in self._texts_by_docid:
            raise InputError(f"no document {docid!r} in {self._directory / 'docs.jsonl'}")
        return [line.strip() for line in self._texts_by_docid[docid].split("\n")]

    @cached_property
    def _texts_by_docid(self) -> dict[str, str] | None:
        path = self._directory / "docs.jsonl"
        if not path.exists():
            return None
        texts: dict[str, str] = {}
        for origin, row in jsonl.read_items(str(path)):
            fields = Fields(row, origin)
            docid = str(fields.get_required("docid", str, int))
            text = fields.get_required("document", str)
            if texts.setdefault(docid, text) != text:
                raise InputError(f"{origin} redefines the docid {docid!r} with a different text")
        return texts


def _read_document_file(path: Path) -> list[str]:
    with jsonl.translate_read_errors(lambda: f"cannot read the document {path}"):
        lines = path.read_text("utf-8-sig").split("\n")
    return [" ".join(filter(None, line.strip().split(" "))) for line in lines if line.strip()]


def parse_annotation(fields: Fields, corpus: Corpus) -> Example:
    """Parse the annotation `fields`. Its documents in `corpus` are joined in `docids` order."""
    annotation_id = fields.get_required("annotation_id", str, int)
    groups = [
        [
            parse_token_span(Fields(span, "an evidence span"))
            for span in validate_type(group, "an evidence group", list)
        ]
        for group in fields.get_optional("evidences", list) or []
    ]
    listed_docids = [
        str(validate_type(docid, "a docid", str, int))
        for docid in fields.get_optional("docids", list) or []
    ]
    evidence_spans = frozenset(span for group in groups for span in group)
    cited_docids = sorted({span.docid for span in evidence_spans})

    sentences: list[str] = []
    documents: dict[str, range] = {}
    for docid in dict.fromkeys(listed_docids or cited_docids or [str(annotation_id)]):
        start = len(sentences)
        sentences += corpus.get_sentences(docid)
        documents[docid] = range(start, len(sentences))
    for docid in cited_docids:
        if docid not in documents:
            raise InputError(f"the evidence cites {docid!r}, which is not in 'docids'")

    sentence_spans = compute_token_spans(sentences, documents) if cited_docids else []
    return Example(
        annotation_id,
        fields.get_required("query", str),
        Document.from_sentences(sentences),
        fields.get_label("classification"),
        normalize_rationales(find_sentence_indices(group, sentence_spans) for group in groups),
        eraser_annotation=EraserAnnotation(
            documents, evidence_spans, fields.get_optional("classification")
        ),
    )


def parse_token_span(fields: Fields, docid: str | None = None) -> TokenSpan:
    """Parse `fields` of the form `{docid, start_token, end_token}`. `docid` replaces the first."""
    return TokenSpan(
        str(fields.get_required("docid", str, int)) if docid is None else docid,
        fields.get_required("start_token", int),
        fields.get_required("end_token", int),
    )


def compute_token_spans(sentences: Sequence[str], documents: dict[str, range]) -> list[TokenSpan]:
    """Return the token span of each of `sentences`. `documents` has their indices by docid."""
    spans = []
    for docid, indices in documents.items():
        end = 0
        for index in indices:
            start, end = end, end + sentences[index].count(" ") + 1
            spans.append(TokenSpan(docid, start, end))
    return spans


def find_sentence_indices(
    spans: Iterable[TokenSpan], sentence_spans: Sequence[TokenSpan]
) -> list[int]:
    """Return the indices of the `sentence_spans` that overlap any of `spans`.

    Token offsets are used because the published sentence indices are unreliable. An empty span,
    as in the Movies test file, overlaps no sentence.
    """
    token_counts = {sentence.docid: sentence.end for sentence in sentence_spans}
    indices = set()
    for docid, start, end in spans:
        token_count = token_counts.get(docid, 0)
        if not 0 <= start <= end <= token_count:
            raise InputError(
                f"the evidence covers tokens {start} to {end}, "
                f"but {docid!r} has {token_count} tokens"
            )
        ranges = (span[1:] if span.docid == docid else (0, 0) for span in sentence_spans)
        indices.update(find_overlapping_spans(ranges, start, end))
    return sorted(indices)
