"""Documents and their sentences. Examples with the same text share one `Document`."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakValueDictionary

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.sentences import split_sentences

if TYPE_CHECKING:
    from rationale_plugins.formats.structure import Structure

MAX_SENTENCES = 20_000

# Character offsets, end-exclusive.
Span = tuple[int, int]


class Source(NamedTuple):
    """The name and character range of one text in a multi-text `Document`."""

    name: str
    start: int
    end: int
    # For a part of a file: its page, if the format has pages, and its offset in the file's text.
    page: int | None = None
    offset: int = 0

    def locate_span(self, start: int, end: int) -> dict[str, Any]:
        """Return the prediction fields that cite [`start`, `end`) of the concatenated text."""
        return {
            "source": self.name,
            "source_start": start - self.start + self.offset,
            "source_end": end - self.start + self.offset,
            "page": self.page,
        }


@dataclass(frozen=True, eq=False)
class Document:
    """A `text`, the `spans` of its sentences, and the `sources` that it was concatenated from."""

    text: str
    spans: tuple[Span, ...]
    sources: tuple[Source, ...] = ()
    # The indices of the sentences that are the title of the next source.
    titles: frozenset[int] = frozenset()
    # For an excerpt, the original document and the index there of each sentence.
    excerpt_of: tuple[Document, tuple[int, ...]] | None = None
    # For retrieved passages, the structure that their sentences have in their files.
    structure: Structure | None = field(default=None, repr=False)
    max_sentences: int = MAX_SENTENCES

    def __post_init__(self) -> None:
        if len(self.spans) > self.max_sentences:
            raise InputError(
                f"the document has {len(self.spans):,} sentences; "
                f"the limit is {self.max_sentences:,}"
            )

    def __len__(self) -> int:
        return len(self.spans)

    @property
    def sentences(self) -> list[str]:
        return [self.text[start:end] for start, end in self.spans]

    @staticmethod
    def from_text(text: str) -> Document:
        """Split `text` into sentences. The offsets refer to the unmodified text."""
        return _get_cached_document(text, _split_sentences)

    @staticmethod
    def from_sentences(sentences: Sequence[str]) -> Document:
        """Join `sentences` with single spaces, and keep their boundaries."""
        return _get_cached_document(tuple(sentences), _join_sentences)

    @staticmethod
    def from_sources(texts: Mapping[str, str]) -> Document:
        """Split each of the named `texts` into sentences, and join the texts with blank lines."""
        return _concatenate([(name, Document.from_text(text)) for name, text in texts.items()])

    @staticmethod
    def from_passages(passages: Iterable[tuple[str | None, Document]]) -> Document:
        """Join `passages`, which are (title, body) pairs, with blank lines.

        The sources are named "1", "2" and so on. A title is one sentence, in a source such as
        "1.title", so that the offsets within a body do not depend on it.
        """
        return _get_cached_document(tuple(passages), _join_passages)

    def extract_excerpt(self, indices: Iterable[int]) -> Document:
        """Return the sentences at `indices` as a document, in which they keep their structure."""
        indices = tuple(indices)
        excerpt = _join_sentences([self.text[slice(*self.spans[index])] for index in indices])
        return replace(excerpt, excerpt_of=(self, indices))

    def get_source(self, sentence_index: int) -> Source | None:
        """Return the source of the sentence at `sentence_index`, or None if there are none."""
        start, _ = self.spans[sentence_index]
        next_index = bisect_right(self.sources, start, key=lambda source: source.start)
        return self.sources[next_index - 1] if next_index else None


def find_overlapping_spans(spans: Iterable[Span], start: int, end: int) -> list[int]:
    """Return the indices of the `spans` that overlap [`start`, `end`)."""
    return [
        index for index, (left, right) in enumerate(spans) if max(left, start) < min(right, end)
    ]


# A document is cached while an example references it (training) or while it is recent (streaming).
_document_cache: WeakValueDictionary[Hashable, Document] = WeakValueDictionary()
_recent_documents: deque[Document] = deque(maxlen=1024)


def _get_cached_document(content: Hashable, build: Callable[[Any], Document]) -> Document:
    document = _document_cache.get(content)
    if document is None:
        document = _document_cache[content] = build(content)
        _recent_documents.append(document)
    return document


def _split_sentences(text: str) -> Document:
    return Document(text, tuple(split_sentences(text)))


def _join_passages(passages: Sequence[tuple[str | None, Document]]) -> Document:
    named_documents, titles, sentence_count = [], set(), 0
    for number, (title, body) in enumerate(passages, 1):
        if title:
            titles.add(sentence_count)
            named_documents.append((f"{number}.title", _join_sentences([title])))
        named_documents.append((str(number), body))
        sentence_count += bool(title) + len(body)
    return replace(_concatenate(named_documents), titles=frozenset(titles))


def _concatenate(named_documents: Sequence[tuple[str, Document]]) -> Document:
    spans, sources, offset = [], [], 0
    for name, document in named_documents:
        spans += [(offset + start, offset + end) for start, end in document.spans]
        sources.append(Source(name, offset, offset + len(document.text)))
        offset += len(document.text) + 2
    text = "\n\n".join(document.text for _, document in named_documents)
    return Document(text, tuple(spans), tuple(sources))


def _join_sentences(sentences: Sequence[str]) -> Document:
    spans, start = [], 0
    for sentence in sentences:
        spans.append((start, start + len(sentence)))
        start += len(sentence) + 1
    return Document(" ".join(sentences), tuple(spans))
