"""Beam search over multi-sentence rationales, and sampling of the rationales that train it."""

from collections.abc import Callable, Sequence
from itertools import combinations, pairwise

import numpy as np
import torch

from rationale_plugins.formats.example import Rationale
from rationale_plugins.selection.modules.candidates import Candidates

ChainScores = dict[Rationale, float]
# Maps each row's chains to their scores.
Scorer = Callable[[list[list[Rationale]]], list[list[float]]]

# The unnormalized label weight of the query alone, which is the only input for an empty document.
_EMPTY_CHAIN_WEIGHT = 0.05


def count_links(chain: Rationale) -> int:
    """Return the number of adjacent sentence pairs in `chain`."""
    return sum(second == first + 1 for first, second in pairwise(chain))


def get_best_chain(scores: ChainScores) -> Rationale:
    """Return the best chain in `scores`. Ties go to the shorter, then the earlier chain."""
    return min(scores, key=lambda chain: (-scores[chain], len(chain), chain))


def search_chains(
    sentence_indices: Sequence[Sequence[int]],
    scorer: Scorer,
    max_length: int,
    beam_size: int,
    link_bonus: float,
) -> list[ChainScores]:
    """Return, by row, every chain that was scored. All subsets of the best chain are included.

    Chains have up to `max_length` of a row's `sentence_indices`, and `scorer` evaluates
    `beam_size` extensions at each length. `link_bonus` favors extension by an adjacent sentence.
    """
    row_scores: list[ChainScores] = [{} for _ in sentence_indices]

    def score_chains(row_chains: list[list[Rationale]]) -> None:
        if any(row_chains):
            for scores, chains, values in zip(
                row_scores, row_chains, scorer(row_chains), strict=True
            ):
                scores.update(zip(chains, values, strict=True))

    score_chains([[(), *((index,) for index in indices)] for indices in sentence_indices])
    for length in range(1, max_length):
        score_chains([_extend_beam(scores, length, beam_size, link_bonus) for scores in row_scores])
    # A subset that scores higher becomes the best chain, and is then compared with its subsets.
    while any(subsets := [_find_unscored_subsets(scores) for scores in row_scores]):
        score_chains(subsets)
    return row_scores


def _extend_beam(
    scores: ChainScores, length: int, beam_size: int, link_bonus: float
) -> list[Rationale]:
    """Return the best chains of `length + 1`, estimated as chain score plus sentence score."""
    sentence_indices = [chain[0] for chain in scores if len(chain) == 1]
    chains = [chain for chain in scores if len(chain) == length]
    estimates: ChainScores = {}
    for chain in sorted(chains, key=lambda chain: -scores[chain])[:beam_size]:
        for index in sentence_indices:
            if index not in chain:
                extended = tuple(sorted((*chain, index)))
                gain = scores[index,] + link_bonus * (count_links(extended) - count_links(chain))
                estimates[extended] = max(estimates.get(extended, -np.inf), scores[chain] + gain)
    return sorted(estimates, key=lambda chain: -estimates[chain])[:beam_size]


def _find_unscored_subsets(scores: ChainScores) -> list[Rationale]:
    best = get_best_chain(scores)
    subsets = (subset for size in range(len(best)) for subset in combinations(best, size))
    return [subset for subset in subsets if subset not in scores]


class RankingSample:
    """A sample of chains of up to `max_length` that replaces search for a `row` with evidence.

    The gold chain must outrank a corrupted copy and one of its own sentences. That sentence must
    outrank the query alone and two negatives: sentences that are in no gold rationale.
    """

    def __init__(self, row: Candidates, max_length: int) -> None:
        nonblank = (sorted(row.sentences.keys() & gold) for gold in row.example.evidence)
        rationales = list(filter(None, nonblank))
        [rationale] = _sample_items(rationales)
        gold = _sample_items(rationale, max_length)
        negative_log_odds = _sample_negatives(row, set().union(*rationales))
        negatives = list(negative_log_odds)

        corruptions = [gold[1:]] if len(gold) > 2 else []
        if negatives:
            # Substitution is twice as likely as deletion or insertion.
            corruptions += [[*gold[1:], negatives[0]]] * 2
            if len(gold) < max_length:
                corruptions.append([*gold, negatives[0]])
        chain_ranking = _deduplicate_chains([gold, *_sample_items(corruptions), gold[:1]])
        sentence_ranking = _deduplicate_chains([gold[:1], *([index] for index in negatives), []])
        self.chains = list(dict.fromkeys(chain_ranking + sentence_ranking))
        # Each ranking is a list of indices into `chains`, and its first chain is the target.
        self.rankings = [
            list(map(self.chains.index, ranking)) for ranking in (chain_ranking, sentence_ranking)
        ]
        # Subtracted from the scores to correct for the sampling distribution (sampled softmax).
        self.log_odds = [
            sum(negative_log_odds.get(index, 0.0) for index in chain) for chain in self.chains
        ]
        # A chain's weight in the label loss is its squared F1 against the gold chain.
        f1 = [2 * len({*chain} & {*gold}) / (len(chain) + len(gold)) for chain in self.chains]
        is_empty = np.array([not chain for chain in self.chains])
        weights = np.square(f1) + _EMPTY_CHAIN_WEIGHT * is_empty
        self.label_weights = (weights / weights.sum()).tolist()


def has_evidence(row: Candidates) -> bool:
    """Return whether `row` has a gold sentence that is not blank."""
    return any(index in row.sentences for gold in row.example.evidence for index in gold)


def _sample_negatives(row: Candidates, gold_indices: set[int]) -> dict[int, float]:
    """Sample two other sentences, favoring overlap with the query. Map each to its log-odds."""
    indices = [index for index in row.sentences if index not in gold_indices]
    query_ids = set(row.query.tolist())
    overlaps = [len(query_ids.intersection(row.sentences[index].tolist())) for index in indices]
    odds = 1.0 + np.square(overlaps)
    return {
        indices[sampled]: np.log(odds[sampled] / odds.mean())
        for sampled in _sample_indices(odds, 2)
    }


def _deduplicate_chains(chains: list[list[int]]) -> list[Rationale]:
    return list(dict.fromkeys(tuple(sorted(chain)) for chain in chains))


def _sample_items[T](items: Sequence[T], count: int = 1) -> list[T]:
    return [items[index] for index in _sample_indices(np.ones(len(items)), count)]


def _sample_indices(odds: np.ndarray, count: int) -> list[int]:
    """Sample without replacement from torch's generator, whose state is in every checkpoint."""
    if not len(odds):
        return []
    return torch.multinomial(torch.from_numpy(odds), min(count, len(odds))).tolist()
