"""The dataset reader for every selection format."""

import logging
import re
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

from allennlp.data import DatasetReader, Instance
from overrides import overrides

from rationale_plugins.archival import bundle
from rationale_plugins.base.instance_order import OrderedInstance
from rationale_plugins.common.errors import InputError
from rationale_plugins.encoding.tokenizer import Ids, WordpieceTokenizer
from rationale_plugins.formats.columns import SELECTION_ALIASES, Columns
from rationale_plugins.formats.documents import Document
from rationale_plugins.formats.example import Example
from rationale_plugins.formats.fields import normalize_label
from rationale_plugins.formats.labels import find_suspect_labels
from rationale_plugins.formats.selection import read_examples
from rationale_plugins.selection.dataset_readers.fields import CandidatesField, GoldLabelField
from rationale_plugins.selection.modules.candidates import Candidates

logger = logging.getLogger(__name__)

_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
_BRACKET_TOKEN = re.compile("|".join(_BRACKETS))


def normalize_text(text: str, restore_brackets: bool = True) -> str:
    """Collapse the whitespace of `text`. `restore_brackets` converts tokens such as `-LRB-`."""
    if restore_brackets:
        text = _BRACKET_TOKEN.sub(lambda match: _BRACKETS[match[0]], text)
    # Some tokenizers distinguish a line break or a double space from a single space.
    return " ".join(text.split())


@DatasetReader.register("sentence_candidates")
class SentenceCandidatesReader(DatasetReader):
    """Reads ERASER, symmetric FEVER and plain examples as (query, sentence) candidates.

    # Parameters

    model_name : The encoder whose tokenizer is used, or None for a model without an encoder.
    max_length : The maximum number of wordpieces in an encoder input.
    query_separator : A string in the query to replace with the separator token.
    query_first : Whether the query precedes the sentence in an encoder input.
    restore_brackets : Whether to convert Penn Treebank tokens such as `-LRB-` to brackets.
    remove_evidence : Whether to delete the gold evidence sentences from each document.
    columns : The column name for each role that does not use a default name.
    keep_labels : Labels to train on although they look like a missing value or a typo.
    """

    def __init__(
        self,
        model_name: str | None,
        max_length: int = 512,
        query_separator: str | None = None,
        query_first: bool = True,
        restore_brackets: bool = False,
        remove_evidence: bool = False,
        columns: dict[str, str] | None = None,
        keep_labels: list[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            manual_distributed_sharding=True, manual_multiprocess_sharding=True, **kwargs
        )
        self._tokenizer = None
        if model_name is not None:
            source = bundle.resolve_source(model_name, self.serialization_dir)
            self._tokenizer = WordpieceTokenizer(source, max_length)
        self.columns = Columns(SELECTION_ALIASES, columns or {})
        self._query_separator = query_separator
        self._query_first = query_first
        self._restore_brackets = restore_brackets
        self._remove_evidence = remove_evidence
        self._keep_label_keys = set(map(normalize_label, keep_labels or ()))
        self._token_cache: WeakKeyDictionary[Document, dict[int, Ids]] = WeakKeyDictionary()

    @overrides
    def _read(self, file_path: Any) -> Iterable[Instance]:
        examples = self._read_records(file_path, read_examples)
        if examples and not examples[0].has_query and examples[0].extra:
            unused_columns = ", ".join(examples[0].extra)
            logger.info("%s has no query column. Unused columns: %s", file_path, unused_columns)
        labels = (example.label for example in examples if example.label)
        suspect_reasons: dict[str | None, str] = {
            label: reason
            for label, reason in find_suspect_labels(labels).items()
            if normalize_label(label) not in self._keep_label_keys
        }
        for index, example in self.shard_iterable(enumerate(examples)):
            label_field = GoldLabelField(example, suspect_reasons.get(example.label))
            yield OrderedInstance(
                self.text_to_instance(example).fields | {"labels": label_field}, index
            )

    def _read_records[Record](
        self, file_path: Any, read_file: Callable[[str, Columns], Iterable[Record]]
    ) -> list[Record]:
        """Return the first `max_instances` records that `read_file` parses from `file_path`."""
        if file_path is None:  # A run with zero epochs has no training data.
            return []
        records = list(islice(read_file(str(file_path), self.columns), self.max_instances))
        if not records:
            raise InputError(f"{file_path} holds no rows")
        return records

    @overrides(check_signature=False)
    def text_to_instance(self, example: Example) -> Instance:
        """Build an unlabeled instance from `example`, for prediction."""
        if self._remove_evidence and example.evidence:
            example = example.remove_sentences(set().union(*example.evidence))
        return Instance({"rows": CandidatesField(example, self.build_candidates)})

    def build_candidates(self, example: Example) -> Candidates:
        """Tokenize the query and the sentences of `example`."""
        if self._tokenizer is None:
            return Candidates.build_untokenized(example)
        query, separator = self._normalize_text(example.query), self._query_separator
        segments = query.split(separator) if separator else [query]
        return Candidates(
            example,
            self._tokenizer.layout,
            self._tokenizer.tokenize_segments([segment.strip() for segment in segments]),
            self._tokenize_document(example.document, self._tokenizer),
            self._query_first,
        )

    def _tokenize_document(
        self, document: Document, tokenizer: WordpieceTokenizer
    ) -> dict[int, Ids]:
        """Return the token ids of each non-empty sentence of `document`, by sentence index."""
        if document not in self._token_cache:
            token_ids = tokenizer([self._normalize_text(text) for text in document.sentences])
            self._token_cache[document] = {
                index: ids for index, ids in enumerate(token_ids) if len(ids)
            }
        return self._token_cache[document]

    def _normalize_text(self, text: str) -> str:
        return normalize_text(text, self._restore_brackets)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_token_cache": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state | {"_token_cache": WeakKeyDictionary()}
