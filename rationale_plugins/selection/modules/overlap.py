"""Section 5.4: word overlap between a sentence and a query of the form `question || answer`."""

import re
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from rationale_plugins.formats.example import Example, Rationale

# Shape: (sentences, 3). The question overlap, the answer overlap and the length in characters.
OverlapCounts = NDArray[np.int64]


@lru_cache(1 << 16)
def extract_words(text: str) -> frozenset[str]:
    """Return the lower-case words of `text`, without punctuation and spaCy's stop words."""
    from spacy.lang.en.stop_words import STOP_WORDS

    return frozenset(re.findall(r"\w+", text.lower())) - STOP_WORDS


def extract_query_words(query: str) -> tuple[frozenset[str], frozenset[str]]:
    """Return the question's and the answer's words. A `query` without `||` is all answer."""
    question, _, answer = query.rpartition("||")
    return extract_words(question), extract_words(answer)


def count_overlaps(example: Example) -> OverlapCounts:
    """Count the words that each sentence of `example` has in common with its query."""
    question, answer = extract_query_words(example.query)
    counts = [
        (len(extract_words(text) & question), len(extract_words(text) & answer), len(text))
        for text in example.document.sentences
    ]
    return np.array(counts, np.int64).reshape(-1, 3)


def compute_relevance(counts: OverlapCounts, question_weight: float) -> NDArray[np.float64]:
    """Return the paper's r for each sentence in `counts`, rounded so that equal sums tie."""
    return (question_weight * counts[:, 0] + counts[:, 1]).round(9)


def select_sentence(counts: OverlapCounts, question_weight: float) -> tuple[Rationale, list[int]]:
    """Return the most relevant sentence in `counts` (the shorter on a tie) and its two overlaps."""
    if not len(counts):
        return (), [0, 0]
    index = int(np.lexsort((counts[:, 2], -compute_relevance(counts, question_weight)))[0])
    return (index,), counts[index, :2].tolist()
