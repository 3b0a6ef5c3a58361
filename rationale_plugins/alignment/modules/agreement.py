"""The agreement term, a penalty on context sentences that are likely distractors.

A correct sentence often lacks some words of the question, so missing words alone cost little.
The penalty is large if the sentence also has other features of a distractor. Words are stemmed,
and "names" include numbers.
"""

import math
import re
from collections import Counter
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rationale_plugins.formats.triggers import WH_WORDS
from rationale_plugins.formats.words import (
    WordSet,
    get_content_stems,
    get_stem_sequence,
    get_stem_set,
)
from rationale_plugins.graphs.graph import Graph, Node

_INTERROGATIVE_WORDS = get_stem_set(" ".join([*WH_WORDS, "many", "much"]))


class DistractorFeatures(NamedTuple):
    """The features of a sentence that lacks some content words of the question."""

    bias: float
    # The fraction of the question's bigrams that occur in the sentence.
    bigram_recall: float
    # The fraction of the sentence's content words that occur in the question.
    word_precision: float
    # The fraction of the question's names that the sentence lacks.
    missing_name_fraction: float
    # Whether another sentence contains a word that this one lacks.
    has_missing_word_elsewhere: float
    # Whether a name that is unique to the sentence has the position of a missing name.
    has_substituted_name: float
    # The two overlap features if each non-question word is unique to the sentence, else 0.
    isolated_bigram_recall: float
    isolated_word_precision: float
    # The fraction of the question's content words in this sentence, and in the best other one.
    word_recall: float = 0
    competing_recall: float = 0
    # The fraction of the sentence that is its longest common subsequence with the question.
    subsequence_precision: float = 0
    # Whether a word that is unique to the sentence has the position of one that another contains.
    has_substituted_word: float = 0
    log_length: float = 0


# Logistic regressions from `benchmarks/fit_agreement_weights.py`.
# The calibration of trained alignment models depends on the first, which uses 8 features.
FEATURE_WEIGHTS = DistractorFeatures(-4.12, 1.84, 0.56, 1.04, 2.67, 1.55, 2.6, 2.69)
DETECTOR_WEIGHTS = DistractorFeatures(
    -4.59, 0.54, -1.59, 1.18, 1.37, 1.45, -0.19, 3.13, 2.43, 2.52, 7.04, -0.07, -0.79
)


class SentenceAgreement(NamedTuple):
    """The question words that a sentence lacks, and the log-odds that it is a distractor."""

    missing_words: WordSet
    distractor_logit: float


class _SentenceWords(NamedTuple):
    sequence: tuple[str, ...]
    content: WordSet
    # All words of the sentence and of the nodes that corefer with its nodes.
    resolved: set[str]
    names: set[str]
    # The content words that no other sentence contains.
    unique: WordSet


def score_sentences(
    question: Graph, context: Graph, weights: DistractorFeatures = FEATURE_WEIGHTS
) -> dict[int, SentenceAgreement]:
    """Map each `context` sentence that lacks `question` words to its agreement under `weights`."""
    return {
        index: SentenceAgreement(missing_words, math.sumprod(weights, features))
        for index, (missing_words, features) in extract_features(question, context).items()
        # `DETECTOR_WEIGHTS` are fitted only to sentences that share a word with the question.
        if features.word_recall or not weights.word_recall
    }


def compute_agreement(
    question: Graph, context: Graph, sentences: dict[int, SentenceAgreement] | None = None
) -> NDArray[np.float64]:
    """Return the agreement term, (question_nodes, context_nodes).

    It is log(1 - p), where p is the probability that the sentence of the `context` node is a
    distractor, divided among the `question` nodes in proportion to their missing words.
    `sentences` defaults to `score_sentences(question, context)`.
    """
    sentences = score_sentences(question, context) if sentences is None else sentences
    sentence_ids = np.array([node.sentence for node in context.nodes])
    agreement = np.zeros((len(question.nodes), len(sentence_ids)))
    for index, (missing_words, distractor_logit) in sentences.items():
        # Shape: (question_nodes, 1)
        counts = np.array(
            [[len(get_stem_set(node.text) & missing_words)] for node in question.nodes]
        )
        penalty = np.logaddexp(0, distractor_logit)
        agreement[:, sentence_ids == index] = -penalty * counts / counts.sum()
    return agreement


def extract_features(
    question: Graph, context: Graph
) -> dict[int, tuple[WordSet, DistractorFeatures]]:
    """Map each `context` sentence that lacks `question` words to those words and its features."""
    sequence = get_stem_sequence(question.text)
    query_terms = frozenset().union(*(get_content_stems(node.text) for node in question.nodes))
    query_terms -= _INTERROGATIVE_WORDS
    names = query_terms & set().union(*(_find_names(question, node) for node in question.nodes))
    bigrams, context_words = set(pairwise(sequence)), get_content_stems(context.text)
    results, sentences = {}, _analyze_sentences(context)
    match_counts = [len(query_terms & sentence.resolved) for sentence in sentences]
    best_count, second_count, *_ = [*sorted(match_counts, reverse=True), 0, 0]
    for index, sentence in enumerate(sentences):
        if missing_words := query_terms - sentence.resolved:
            added_words = sentence.content - set(sequence)
            recall = len(bigrams.intersection(pairwise(sentence.sequence))) / (len(bigrams) or 1)
            precision = 1 - len(added_words) / len(sentence.content) if sentence.content else 0
            missing_names = names & missing_words
            added_names = added_words & sentence.unique & sentence.names
            is_isolated = added_words <= sentence.unique
            competing_count = second_count if match_counts[index] == best_count else best_count
            length = len(sentence.sequence) or 1
            features = DistractorFeatures(
                1,
                recall,
                precision,
                len(missing_names) / (len(names) or 1),
                bool(missing_words & context_words),
                _is_substitution(sequence, missing_names, sentence.sequence, added_names),
                recall * is_isolated,
                precision * is_isolated,
                len(query_terms & sentence.content) / len(query_terms),
                competing_count / len(query_terms),
                _count_common_subsequence(sequence, sentence.sequence) / length,
                _is_substitution(
                    sequence,
                    missing_words & context_words,
                    sentence.sequence,
                    added_words & sentence.unique,
                ),
                math.log(length),
            )
            results[index] = missing_words, features
    return results


def _count_common_subsequence(first: tuple[str, ...], second: tuple[str, ...]) -> int:
    """Return the length of the longest common subsequence of `first` and `second`."""
    lengths = [0] * (len(first) + 1)
    for word in filter(set(first).__contains__, second):
        diagonal = 0
        for index, other in enumerate(first, 1):
            length = diagonal + 1 if word == other else max(lengths[index - 1 : index + 1])
            diagonal, lengths[index] = lengths[index], length
    return lengths[-1]


def _is_substitution(
    question: tuple[str, ...], missing: WordSet, sentence: tuple[str, ...], added: WordSet
) -> bool:
    """Return whether a `missing` and an `added` word have the same left or right neighbor."""

    def find_neighbors(sequence: tuple[str, ...], targets: WordSet) -> set[tuple[int, str]]:
        # The empty string is the neighbor at either end of the sequence.
        bigrams = ((side, *pair) for side in (1, -1) for pair in pairwise(("", *sequence[::side])))
        return {(side, neighbor) for side, neighbor, word in bigrams if word in targets}

    return bool(
        missing and added and find_neighbors(question, missing) & find_neighbors(sentence, added)
    )


def _find_names(graph: Graph, node: Node) -> WordSet:
    """Return the words of `node` in an entity, with a digit, or capitalized in mid-sentence."""
    sentence_offset = graph.sentences[node.sentence][0] - node.start
    names = [entity.text for entity in node.entities]
    for match in re.finditer(r"\w+", node.text):
        is_capitalized = match[0] != match[0].lower() and match.start() > sentence_offset
        if is_capitalized or re.search(r"\d", match[0]):
            names.append(match[0])
    return get_stem_set(" ".join(names)) & get_stem_set(node.text)


@lru_cache(16)
def _analyze_sentences(context: Graph) -> list[_SentenceWords]:
    texts = [context.text[start:end] for start, end in context.sentences]
    sentence_counts = Counter(word for text in texts for word in get_content_stems(text))
    sentences = []
    for text in texts:
        content = get_content_stems(text)
        unique = frozenset(word for word in content if sentence_counts[word] == 1)
        sentences.append(
            _SentenceWords(get_stem_sequence(text), content, set(get_stem_set(text)), set(), unique)
        )
    for node in context.nodes:
        sentences[node.sentence].names.update(_find_names(context, node))
    for first_index, second_index, edge_type in context.edges:
        if edge_type == "coreference":
            first, second = context.nodes[first_index], context.nodes[second_index]
            sentences[first.sentence].resolved.update(get_stem_set(second.text))
            sentences[second.sentence].resolved.update(get_stem_set(first.text))
    return sentences
