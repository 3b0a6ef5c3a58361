"""Matching of question and context words by a QA model's own representations, without training."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from spacy.lang.en.stop_words import STOP_WORDS
from torch import Tensor
from torch.nn.functional import normalize

from rationale_plugins.alignment.modules.windows import WindowLayout
from rationale_plugins.common.devices import select_by_index
from rationale_plugins.encoding.tokenizer import TokenizedText, WordpieceTokenizer
from rationale_plugins.formats.documents import Span
from rationale_plugins.formats.words import get_stem_set
from rationale_plugins.graphs.pipeline import QuestionGraphs

# The cosine similarity at which two words match. Names of one kind are similar, so they need more.
MIN_WORD_SIMILARITY = 0.3
MIN_NAME_SIMILARITY = 0.55
# The score of two nodes with identical representations.
MAX_MATCH_SCORE = 10.0
# The weight of the last layer's vectors; the rest goes to the input embeddings.
_CONTEXTUAL_WEIGHT = 0.25
# The weight of precision, which prefers the shortest context node that covers a question node.
_PRECISION_WEIGHT = 0.15
_WORD = re.compile(r"[^\W_]{2,}|\d")
# Words that describe the kind of answer or frame the question. A context need not repeat them.
_GENERIC_STEMS = get_stem_set(
    "year month day date time age long old far big large size kind type sort form number place "
    "location located person people thing term word called named known happen occur example mean "
    "reason way minimum maximum lowest highest range percentage percent according tell need "
    "begin began start end"
)


class UnmatchedWords(NamedTuple):
    """The content words of a question that match no word of the context."""

    # Adjacent words are one span of the question.
    spans: tuple[Span, ...] = ()
    # Their fraction of the question's content words.
    fraction: float = 0.0
    # Whether one of them is a name or a number.
    has_name: bool = False


class WordMatcher:
    """Compare words by the input `embeddings` of an encoder, whose tokenizer is `tokenizer`."""

    def __init__(self, embeddings: torch.nn.Embedding, tokenizer: WordpieceTokenizer) -> None:
        self._embeddings, self._tokenizer = embeddings, tokenizer

    @torch.no_grad()
    def find_unmatched_words(self, question: str, context: str) -> UnmatchedWords:
        """Return the words of `question` without an equal stem or a similar word in `context`."""
        words, context_stems = _find_content_words(question), get_stem_set(context)
        words = [word for word in words if not get_stem_set(word[0]) <= _GENERIC_STEMS]
        unmatched = [word for word in words if not get_stem_set(word[0]) <= context_stems]
        candidates = list(dict.fromkeys(word[0] for word in _find_content_words(context)))
        if unmatched and candidates:
            vectors = self._embed_words([word[0] for word in unmatched] + candidates)
            # Shape: (unmatched words,)
            similarities = (vectors[: len(unmatched)] @ vectors[len(unmatched) :].T).amax(1)
            pairs = zip(unmatched, similarities.tolist(), strict=True)
            unmatched = [word for word, value in pairs if value < _get_min_similarity(word)]
        spans: list[Span] = []
        for word in unmatched:
            is_adjacent = spans and question[spans[-1][1] : word.start()] in (" ", "-")
            spans.append((spans.pop()[0] if is_adjacent else word.start(), word.end()))
        has_name = any(_get_min_similarity(word) > MIN_WORD_SIMILARITY for word in unmatched)
        return UnmatchedWords(tuple(spans), len(unmatched) / (len(words) or 1), has_name)

    @torch.no_grad()
    def score_pairs(self, example: QuestionGraphs, vectors: Tensor, layout: WindowLayout) -> Tensor:
        """Return the match scores of `example`, (question_nodes, context_nodes), on the CPU.

        A score is the mean, over the wordpieces of the question node, of the highest cosine
        similarity in the context node (Zhang et al. 2020). `layout` indexes the last layer's
        `vectors`, (tokens, hidden_size); a wordpiece that it lacks has only its input embedding.
        """
        question, context = self._tokenizer.tokenize_with_offsets(example.example.texts)
        # Shape: (question wordpieces, context wordpieces)
        similarities = (
            (self._embed_ids(question.ids) @ self._embed_ids(context.ids).T).cpu().numpy()
        )
        if layout.context_indices.size:
            # Shape: (windows, encoded question wordpieces, hidden_size)
            question_vectors = select_by_index(vectors, layout.question_indices.ravel()).unflatten(
                0, layout.question_indices.shape
            )
            context_vectors = select_by_index(vectors, layout.context_indices)
            mean = context_vectors.mean(0)
            contextual = (
                normalize(question_vectors.mean(0) - mean) @ normalize(context_vectors - mean).T
            )
            encoded = np.ix_(
                range(len(contextual)),
                np.flatnonzero(np.isin(context.starts, layout.context.starts)),
            )
            similarities[encoded] += _CONTEXTUAL_WEIGHT * (
                contextual.cpu().numpy() - similarities[encoded]
            )
        similarities = similarities.clip(0)

        # Shape: (nodes, wordpieces); each row sums to 1, or to 0 for a node with no wordpiece
        question_weights = _compute_node_weights(
            question, [node[:2] for node in example.question.nodes]
        )
        context_weights = _compute_node_weights(
            context, [node[:2] for node in example.context.nodes]
        )
        recall = question_weights @ _pool_maxima(similarities, context_weights)
        precision = (context_weights @ _pool_maxima(similarities.T, question_weights)).T
        scores = MAX_MATCH_SCORE * (
            (1 - _PRECISION_WEIGHT) * recall + _PRECISION_WEIGHT * precision
        )
        # The wh-node stands for the answer, which only the QA model can score.
        scores[example.question.wh] = MAX_MATCH_SCORE
        return torch.from_numpy(scores)

    def _embed_words(self, words: Sequence[str]) -> Tensor:
        """Return unit vectors, (words, embedding_size): the mean of each word's wordpieces."""
        wordpieces = self._tokenizer([f" {word}" for word in words])
        # Shape: (wordpieces,)
        word_ids = torch.arange(len(words)).repeat_interleave(torch.tensor([*map(len, wordpieces)]))
        vectors = self._embed_ids(np.concatenate(wordpieces)).cpu()
        return normalize(
            vectors.new_zeros(len(words), vectors.size(1)).index_add(0, word_ids, vectors)
        )

    def _embed_ids(self, ids: np.ndarray) -> Tensor:
        embeddings = select_by_index(self._embeddings.weight, ids.astype(np.int64))
        return normalize(embeddings - self._mean_embedding.to(embeddings.device))

    @cached_property
    def _mean_embedding(self) -> Tensor:
        """Embeddings share a large common component. Without it, unrelated words are near 0."""
        return self._embeddings.weight.detach().mean(0)


def _find_content_words(text: str) -> list[re.Match[str]]:
    return [word for word in _WORD.finditer(text) if word[0].lower() not in STOP_WORDS]


def _get_min_similarity(word: re.Match[str]) -> float:
    if re.search(r"\d", word[0]):
        return np.inf
    is_name = word.start() > 0 and word[0][0].isupper()
    return MIN_NAME_SIMILARITY if is_name else MIN_WORD_SIMILARITY


def _compute_node_weights(text: TokenizedText, spans: Sequence[Span]) -> np.ndarray:
    """Return (spans, wordpieces) weights, in which function words and punctuation count little."""
    weights = np.full(len(text.ids), 0.1)
    for start, end in text.find_token_spans(
        [word.span() for word in _find_content_words(text.text)]
    ):
        weights[start:end] = 1 / max(end - start, 1)
    starts, ends = text.find_token_spans(spans).T[:, :, None]
    positions = np.arange(len(weights))
    weights = weights * ((starts <= positions) & (positions < ends))
    return weights / weights.sum(1, keepdims=True).clip(1e-9)


def _pool_maxima(similarities: np.ndarray, node_weights: np.ndarray) -> np.ndarray:
    """Return (rows, nodes): the maximum of each row of `similarities` over each node's columns."""
    return np.stack([similarities[:, weights > 0].max(1, initial=0) for weights in node_weights], 1)
