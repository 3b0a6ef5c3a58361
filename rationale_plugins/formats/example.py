"""The record that every selection format is parsed into."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from rationale_plugins.formats.documents import Document

# Sentence indices, ascending. The empty tuple is the query-only rationale.
Rationale = tuple[int, ...]


class TokenSpan(NamedTuple):
    """An end-exclusive range of ERASER tokens in the document `docid`."""

    docid: str
    start: int
    end: int


class EraserAnnotation(NamedTuple):
    """The token-level gold data that ERASER's metrics require."""

    # The range of the example's sentence indices, by docid.
    documents: dict[str, range]
    evidence: frozenset[TokenSpan]
    # The unparsed `classification`. ERASER's scorer compares labels by equality.
    raw_label: Any = None


@dataclass(frozen=True)
class Example:
    """A query and a document, with an optional gold label and gold rationales."""

    id: Any
    query: str
    document: Document
    label: str | None = None
    # Alternative rationales. Each is sufficient for the label.
    evidence: tuple[Rationale, ...] = ()
    # The file and line, for error messages.
    origin: str = "the input"
    # False if the input has no query field, as opposed to an empty query.
    has_query: bool = True
    # The input columns that have no role. They are copied to the prediction.
    extra: Mapping[str, Any] = field(default_factory=dict, compare=False)
    # None unless the example is from ERASER.
    eraser_annotation: EraserAnnotation | None = field(default=None, compare=False)

    def keep_sentences(self, indices: Iterable[int]) -> Example:
        """Return a copy that has only the sentences at `indices`, and no gold evidence."""
        document = self.document.extract_excerpt(indices)
        return replace(self, document=document, evidence=(), eraser_annotation=None)

    def remove_sentences(self, indices: Collection[int]) -> Example:
        """Return a copy that has neither the sentences at `indices` nor gold evidence."""
        return self.keep_sentences(
            index for index in range(len(self.document)) if index not in indices
        )


def normalize_rationales(groups: Iterable[Iterable[int]]) -> tuple[Rationale, ...]:
    """Sort each of `groups` of sentence indices, and drop the empty and duplicate groups."""
    return tuple(filter(None, dict.fromkeys(tuple(sorted(set(group))) for group in groups)))
