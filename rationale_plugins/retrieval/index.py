"""A cached full-text index of a directory of documents."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from filelock import FileLock
from more_itertools import interleave_longest, peekable
from tqdm import tqdm

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.documents import MAX_SENTENCES, Document
from rationale_plugins.retrieval import full_text
from rationale_plugins.retrieval.excerpts import SEPARATOR, build_document
from rationale_plugins.retrieval.extraction import SUFFIXES, MissingExtraError, extract_text
from rationale_plugins.retrieval.files import list_files
from rationale_plugins.retrieval.passages import Sentence, split_passages
from rationale_plugins.retrieval.store import FileRecord, Store, get_cache_path, open_transaction
from rationale_plugins.retrieval.summary import IndexSummary

# The default limit on the text that one query retrieves.
MAX_CHARACTERS = 12_000
MAX_PASSAGES = 10
# A passage whose BM25 score is below this fraction of the best one's is not retrieved.
MIN_SCORE_FRACTION = 0.5
# BM25 gives no weight to a word that half of the passages have. In a smaller index than this, that
# can be any word, so the scores only order the passages.
_MIN_PASSAGES_FOR_CUTOFF = 20
# An interrupted update loses at most this much work.
_COMMIT_INTERVAL_SECONDS = 5

type Passage = tuple[str, list[Sentence]]


class DocumentIndex:
    """The passages of the files in `directory`. The constructor calls `update`.

    No connection stays open between calls, so threads and forked processes can share an instance.
    """

    summary: IndexSummary

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self._display_name = os.fspath(directory)
        self.directory = Path(directory).expanduser().resolve()
        if not (self._display_name and self.directory.is_dir()):
            cause = "is not a directory" if self.directory.is_file() else "does not exist"
            raise InputError(f"documents must be a directory; {self._display_name!r} {cause}")
        self.cache_path = get_cache_path(self.directory)
        self.update()

    def update(self) -> IndexSummary:
        """Index the files that were added or changed, drop the deleted ones, and set `summary`."""
        # The index contains the documents' text.
        self.cache_path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with FileLock(self.cache_path.with_suffix(".lock")):
            signatures, skipped = list_files(self.directory)
            with open_transaction(self.cache_path) as store:
                store.create_tables()
                stored = {record.name: record.signature for record in store.read_files()}
                outdated_names = [
                    name
                    for name in stored
                    if name not in signatures or stored[name] != signatures[name]
                ]
                for name in outdated_names:
                    store.delete_file(name)
            new_names = sorted(name for name in signatures if stored.get(name) != signatures[name])
            self._insert_files(new_names, signatures)
            with open_transaction(self.cache_path) as store:
                records = list(store.read_files())
        incomplete: dict[str, str] = {}
        for record in records:
            if record.problem:
                (incomplete if record.is_indexed else skipped)[record.name] = record.problem
        document_count = sum(record.is_indexed for record in records)
        removed_count = len(stored.keys() - signatures.keys())
        self.summary = IndexSummary(
            self._display_name, document_count, len(new_names), removed_count, skipped, incomplete
        )
        if not document_count:
            causes = "; ".join(self.summary.format_problems()) or "it has no files"
            raise InputError(
                f"{self._display_name} has no readable document ({', '.join(SUFFIXES)}): {causes}"
            )
        return self.summary

    def retrieve_document(
        self, query: str | Sequence[str], max_characters: int = MAX_CHARACTERS
    ) -> Document:
        """Return the passages that rank highest for `query`, or for each of several queries.

        Each query adds at most `max_characters`, unless its best passage is longer. Files are in
        order of rank, and each file's sentences in their own order. The document is empty if no
        passage has a content word of `query`.
        """
        queries = [query] if isinstance(query, str) else query
        with open_transaction(self.cache_path) as store:
            rankings = [list(_select_passages(store, text, max_characters)) for text in queries]
        sentences_by_file: dict[str, dict[int, Sentence]] = {}
        sentence_count = 0
        for name, sentences in interleave_longest(*rankings):
            file_sentences = sentences_by_file.setdefault(name, {})
            additions = [item for item in sentences if item.sentence_index not in file_sentences]
            if (sentence_count := sentence_count + len(additions)) > MAX_SENTENCES:
                raise InputError(
                    f"{len(queries):,} queries retrieve more than {MAX_SENTENCES:,} sentences"
                )
            file_sentences |= {sentence.sentence_index: sentence for sentence in additions}
        return build_document(sentences_by_file)

    def _insert_files(self, names: Iterable[str], signatures: dict[str, str]) -> None:
        remaining_names = peekable(tqdm(names, "indexing", unit=" files", delay=2, disable=None))
        while remaining_names:
            deadline = time.monotonic() + _COMMIT_INTERVAL_SECONDS
            with open_transaction(self.cache_path) as store:
                for name in remaining_names:
                    store.insert_file(*self._parse_file(name, signatures[name]))
                    if time.monotonic() > deadline:
                        break

    def _parse_file(self, name: str, signature: str) -> tuple[FileRecord, Iterable[list[Sentence]]]:
        try:
            extracted = extract_text(self.directory / name)
        except MissingExtraError:
            raise
        except InputError as error:
            return FileRecord(name, signature, False, str(error)), ()
        except OSError as error:
            return FileRecord(name, None, False, error.strerror), ()
        return FileRecord(name, signature, True, extracted.warning), split_passages(extracted)


def _select_passages(store: Store, query: str, max_characters: int) -> Iterator[Passage]:
    """Yield the best passages for `query`, up to a total length of `max_characters`."""
    ranking = full_text.rank_passages(store.connection, query, MAX_PASSAGES)
    has_cutoff = store.count_passages(_MIN_PASSAGES_FOR_CUTOFF) == _MIN_PASSAGES_FOR_CUTOFF
    lengths: dict[tuple[str, int], int] = {}
    for rank, (passage_id, score) in enumerate(ranking):
        name, sentences = store.read_passage(passage_id)
        lengths |= {
            (name, item.sentence_index): len(item.text) + max(len(item.gap or ""), len(SEPARATOR))
            for item in sentences
        }
        is_weak = has_cutoff and score < MIN_SCORE_FRACTION * ranking[0][1]
        if rank and (is_weak or sum(lengths.values()) > max_characters):
            return
        yield name, sentences
