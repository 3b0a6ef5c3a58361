"""Retrieval of the sentences that together cover a claim."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from rationale_plugins.formats.documents import Document
from rationale_plugins.formats.structure import analyze_structure
from rationale_plugins.selection.modules.relatedness import get_terms

# The number of sentences that the ranker scores for a claim.
SHORTLIST_SIZE = 32
# The ranker logit that covering all of a claim's remaining terms is worth.
_COVERAGE_WEIGHT = 25.0
# The score of full coverage without a ranker, on the scale of a ranker's logits.
_LEXICAL_SCALE = 10.0
# A sentence whose score is this much below the best one's is not retrieved.
_MAX_SCORE_GAP = 10.0


class Retrieved(NamedTuple):
    """A retrieved sentence."""

    sentence_index: int
    # The weighted fraction of the claim's terms in the sentence and its required context.
    coverage: float


class Shortlist(NamedTuple):
    """The sentences that share the most terms with a claim, in descending order of coverage."""

    indices: list[int]
    # For each sentence, the claim's terms that it or its required context contains.
    terms: list[frozenset[str]]
    # The inverse document frequencies of the claim's terms, normalized to a sum of 1.
    term_weights: dict[str, float]

    def compute_coverage(self, terms: frozenset[str]) -> float:
        """Return the total weight of `terms`, a subset of the claim's."""
        return math.fsum(map(self.term_weights.__getitem__, terms))


def build_shortlist(claim: str, document: Document, source_name: str | None = None) -> Shortlist:
    """Return at most `SHORTLIST_SIZE` sentences of `document`, or of one source, for `claim`."""
    claim_terms = get_terms(claim)
    matches = {
        index: terms & claim_terms
        for index, terms in _index_terms(document).items()
        if source_name is None or getattr(document.get_source(index), "name", None) == source_name
    }
    frequencies = Counter(term for terms in matches.values() for term in terms)
    # BM25's inverse document frequency. An absent term is weighted like one that occurs once.
    weights = {
        term: math.log((len(matches) + 2) / (max(frequencies[term], 1) + 0.5))
        for term in claim_terms
    }
    total_weight = math.fsum(weights.values())
    shortlist = Shortlist([], [], {term: weight / total_weight for term, weight in weights.items()})
    ranking = sorted(matches, key=lambda index: -shortlist.compute_coverage(matches[index]))
    indices = ranking[:SHORTLIST_SIZE]
    return shortlist._replace(indices=indices, terms=[matches[index] for index in indices])


def select_sentences(
    shortlist: Shortlist, ranker_scores: Sequence[float], max_count: int
) -> list[Retrieved]:
    """Return at most `max_count` sentences of `shortlist`, in order of selection.

    The first has the best of `ranker_scores`, or the best coverage if there are none. Each later
    one also scores for the claim's terms that the earlier ones lack.
    """
    if not shortlist.indices:
        return []
    scores = ranker_scores or [
        _LEXICAL_SCALE * shortlist.compute_coverage(terms) for terms in shortlist.terms
    ]
    remaining = list(range(len(scores)))
    best = max(remaining, key=scores.__getitem__)
    # A short document is read whole, so that a rationale alone is read as it was in its document.
    min_score = scores[best] - _MAX_SCORE_GAP if len(scores) > max_count else -math.inf
    selected: list[Retrieved] = []
    covered: frozenset[str] = frozenset()
    while len(selected) < max_count:
        coverage = shortlist.compute_coverage(shortlist.terms[best])
        selected.append(Retrieved(shortlist.indices[best], coverage))
        remaining.remove(best)
        covered |= shortlist.terms[best]
        gains = {
            position: scores[position]
            + _COVERAGE_WEIGHT * shortlist.compute_coverage(shortlist.terms[position] - covered)
            for position in remaining
        }
        if not gains or gains[best := max(gains, key=gains.__getitem__)] < min_score:
            break
    return selected


@lru_cache(256)
def _index_terms(document: Document) -> dict[int, frozenset[str]]:
    """Return the terms of each retrievable sentence of `document` and of its required context."""
    structure = analyze_structure(document)
    indices = [
        index for index, text in enumerate(structure.sentences) if any(map(str.isalnum, text))
    ]
    # A title is read with the sentences below it.
    indices = [index for index in indices if index not in document.titles] or indices
    return {
        index: frozenset().union(
            *(get_terms(structure.sentences[member]) for member in structure.add_context([index]))
        )
        for index in indices
    }
