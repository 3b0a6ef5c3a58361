"""The upstream coreference reader's instances, with tensors in place of one field per span."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from allennlp.data import Instance, Token
from allennlp.data.fields import MetadataField, TensorField, TextField
from allennlp.data.token_indexers import PretrainedTransformerMismatchedIndexer
from allennlp_models.coref.util import _normalize_word

from rationale_plugins.common.errors import InputError
from rationale_plugins.graphs.parse import Cluster


class CorefInstanceBuilder:
    """Builds instances with the token indexers and `max_span_width` of `reader`."""

    def __init__(self, reader: Any) -> None:
        if reader._wordpiece_modeling_tokenizer is not None:
            raise InputError("wordpiece_modeling_tokenizer is not supported; spans must be words")
        self._indexers, self._max_width = reader._token_indexers, reader._max_span_width
        for indexer in self._indexers.values():
            if isinstance(indexer, PretrainedTransformerMismatchedIndexer):
                indexer._allennlp_tokenizer = _CachingTokenizer(indexer._matched_indexer)

    def __call__(
        self, sentences: Sequence[Sequence[str]], clusters: Sequence[Cluster] | None = None
    ) -> Instance:
        """Return an instance with inclusive spans, as in AllenNLP. `clusters` are end-exclusive."""
        words = [_normalize_word(word) for sentence in sentences for word in sentence]
        sentence_ids = np.repeat(np.arange(len(sentences)), list(map(len, sentences)))
        # Shape: (words * max_width,)
        starts = np.repeat(np.arange(len(words)), self._max_width)
        ends = starts + np.tile(np.arange(self._max_width), len(words))
        in_sentence = sentence_ids[starts] == np.append(sentence_ids, [-1] * self._max_width)[ends]
        # Shape: (spans, 2)
        spans = np.stack([starts[in_sentence], ends[in_sentence]], 1)
        fields: dict[str, Any] = {
            "text": TextField([Token(word) for word in words], self._indexers),
            "spans": TensorField(torch.from_numpy(spans), padding_value=-1),
        }
        if clusters is not None:
            gold = [[(start, end - 1) for start, end in cluster] for cluster in clusters]
            cluster_ids = {span: index for index, cluster in enumerate(gold) for span in cluster}
            labels = [cluster_ids.get((start, end), -1) for start, end in spans.tolist()]
            fields["span_labels"] = TensorField(torch.tensor(labels), padding_value=-1)
            fields["metadata"] = MetadataField({"original_text": words, "clusters": gold})
        return Instance(fields)


class _CachingTokenizer:
    """Tokenizes each distinct word once. Upstream calls the tokenizer for every occurrence."""

    def __init__(self, indexer: Any) -> None:
        self._tokenizer = indexer._allennlp_tokenizer

    def intra_word_tokenize(self, words: list[str]) -> tuple[list[Token], list[Any]]:
        tokens, offsets = list(self._tokenizer.single_sequence_start_tokens), []
        for word in words:
            wordpieces = _tokenize_word(self._tokenizer, word)
            offsets.append((len(tokens), len(tokens) + len(wordpieces) - 1) if wordpieces else None)
            tokens += wordpieces
        return tokens + self._tokenizer.single_sequence_end_tokens, offsets


@lru_cache(maxsize=1 << 16)
def _tokenize_word(tokenizer: Any, word: str) -> list[Token]:
    tokens, _ = tokenizer.intra_word_tokenize([word])
    end = len(tokens) - len(tokenizer.single_sequence_end_tokens)
    return tokens[len(tokenizer.single_sequence_start_tokens) : end]
