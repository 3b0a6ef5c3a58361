"""The search for the smallest set of sentences that gives the verdict of all retrieved ones."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rationale_plugins.formats.example import Rationale
from rationale_plugins.formats.structure import Structure
from rationale_plugins.selection.modules.relatedness import get_terms
from rationale_plugins.verification.modules.relations import CONTRADICTION, ENTAILMENT, NEUTRAL

# The number of passages that are classified together first. If they decide the claim with
# `_MIN_EARLY_EXIT_PROBABILITY`, the others are not read.
_LEADING_COUNT = 3
_MIN_EARLY_EXIT_PROBABILITY = 0.7
# Two passages conflict if one entails the claim and one contradicts it, with this probability.
_MIN_CLEAR_PROBABILITY = 0.6
# The weights of the supporting passage, the refuting one, and both together. No label exceeds 0.6.
_CONFLICT_WEIGHTS = (0.4, 0.4, 0.2)
# A subset must keep the label's probability, because one that covers only a part of the claim
# often has the same label by a small margin.
_MAX_PROBABILITY_LOSS = 0.04
# A subset that loses more of the claim's terms than this does not keep an entailment's probability.
_MAX_LOST_TERMS = 1
# Every subset of a rationale with at most this many sentences is tried.
_MAX_EXHAUSTIVE_SIZE = 3


class Classification(NamedTuple):
    """The model's output for one set of sentences."""

    label_log_probs: NDArray[np.float64]
    # The probability of each of `RELATIONS`. All are 0 if the labels are not relations.
    relation_probs: NDArray[np.float64]
    # Whether the sentences name the claim's subject.
    has_subject: bool = True

    @property
    def verdict(self) -> tuple[int, int]:
        """The label and the relation, which differ in meaning if two relations share a label."""
        return int(self.label_log_probs.argmax()), int(self.relation_probs.argmax())

    @property
    def probability(self) -> float:
        """The probability of the label."""
        return float(np.exp(self.label_log_probs.max()))

    @property
    def is_conclusive(self) -> bool:
        """Whether the sentences clearly entail the claim, or clearly contradict it."""
        contradiction = self.relation_probs[CONTRADICTION] if self.has_subject else 0
        return max(self.relation_probs[ENTAILMENT], contradiction) >= _MIN_EARLY_EXIT_PROBABILITY

    def preserves(self, other: Classification) -> bool:
        """Return whether this has the verdict of `other`, and is not much less certain of it."""
        # A sentence about a similar subject is often classified as a contradiction.
        if other.verdict[1] == CONTRADICTION and other.has_subject and not self.has_subject:
            return False
        min_probability = other.probability - _MAX_PROBABILITY_LOSS
        return self.verdict == other.verdict and self.probability >= min_probability


@dataclass
class RationaleSearch:
    """The search for one claim. The caller classifies its requests, batched with other claims'.

    # Parameters

    structure : The document's structure. Every set that is classified has its required context.
    premises : The retrieved sentences with all their context, in as few inputs as they fit.
    passages : Each retrieved sentence with all its context, by index, in order of retrieval.
    salient_passages : The `passages` that are classified alone whatever the verdict is.
    pair_count : The number of passages to try with the first, if none gives the verdict alone.
    claim_terms : The claim's content stems.
    """

    structure: Structure
    premises: Sequence[Rationale]
    passages: Mapping[int, Rationale]
    salient_passages: Sequence[Rationale]
    pair_count: int
    claim_terms: frozenset[str] = frozenset()
    classifications: dict[Rationale, Classification] = field(default_factory=dict)
    # The result, once `generate_requests` is exhausted.
    rationale: Rationale = ()
    label_log_probs: NDArray[np.float64] = field(init=False)

    def generate_requests(self) -> Iterator[list[Rationale]]:
        """Yield sets of sentences, which must be in `classifications` before the next step."""
        for sets in self._generate_steps():
            if requests := [
                item for item in dict.fromkeys(sets) if item not in self.classifications
            ]:
                yield requests

    def _generate_steps(self) -> Iterator[Sequence[Rationale]]:
        leading = merge_sets(islice(self.passages.values(), _LEADING_COUNT))
        # The leading passages are one input only if they are all in the first premise.
        joint_sets = [leading if {*leading} <= {*self.premises[0]} else self.premises[0]]
        yield [*joint_sets, *self.salient_passages]
        if conflict := self._find_conflict():
            self.rationale = merge_sets(conflict)
            yield [self.rationale]
            members = [self.classifications[member] for member in (*conflict, self.rationale)]
            probabilities = np.exp([member.label_log_probs for member in members])
            self.label_log_probs = np.log(np.dot(_CONFLICT_WEIGHTS, probabilities))
            return
        if not self.classifications[joint_sets[0]].is_conclusive:
            joint_sets += self.premises
            yield joint_sets
        self.rationale = self._select_deciding_set(joint_sets)
        if self.classifications[self.rationale].verdict[1] == NEUTRAL:
            yield from self._select_closest_passage()
        else:
            yield from self._select_passages()
            yield from self._remove_headings()
            yield from self._remove_sentences()
        self.label_log_probs = self.classifications[self.rationale].label_log_probs

    def _select_deciding_set(self, joint_sets: Sequence[Rationale]) -> Rationale:
        """Return the classified set that determines the verdict.

        Unrelated sentences dilute an entailment, so any set may give it, unless the passages
        together contradict the claim.
        """
        # Without relations, every probability is 0, and the last set has the most sentences.
        decisive = min(reversed(joint_sets), key=self._get_neutral_probability)
        if self.classifications[decisive].verdict[1] == CONTRADICTION:
            return decisive
        best = max([*joint_sets, *self.salient_passages], key=self._get_entailment_probability)
        # Without relations, the relation in `verdict` is meaningless.
        has_relations = self.classifications[best].relation_probs.any()
        is_entailed = has_relations and self.classifications[best].verdict[1] == ENTAILMENT
        return best if is_entailed else decisive

    def _get_entailment_probability(self, sentences: Rationale) -> float:
        return self.classifications[sentences].relation_probs[ENTAILMENT]

    def _get_neutral_probability(self, sentences: Rationale) -> float:
        return self.classifications[sentences].relation_probs[NEUTRAL]

    def _find_conflict(self) -> tuple[Rationale, Rationale] | None:
        """Return a supporting and a refuting passage, if there are both."""
        probs = {item: self.classifications[item].relation_probs for item in self.salient_passages}
        pairs = [
            (supporting, refuting)
            for supporting in probs
            if probs[supporting][ENTAILMENT] >= _MIN_CLEAR_PROBABILITY
            for refuting in probs
            if probs[refuting][CONTRADICTION] >= _MIN_CLEAR_PROBABILITY
            and self.classifications[refuting].has_subject
        ]
        return max(
            pairs,
            key=lambda pair: probs[pair[0]][ENTAILMENT] * probs[pair[1]][CONTRADICTION],
            default=None,
        )

    def _select_closest_passage(self) -> Iterator[Sequence[Rationale]]:
        """Reduce a neutral rationale to the passage that is closest to deciding the claim."""
        salient_passages = sorted(self.salient_passages, key=self._get_neutral_probability)
        for passage in [*salient_passages, *self.passages.values()]:
            is_context = any({*passage} < {*other} for other in self.passages.values())
            if not is_context and (yield from self._try_subsets([passage])):
                break
        yield from self._remove_headings()

    def _select_passages(self) -> Iterator[Sequence[Rationale]]:
        """Reduce the rationale to one passage, to a pair, or to the first half of `passages`."""
        passages = [item for item in self.passages.values() if {*item} <= {*self.rationale}]
        pairs = [(passages[0], other) for other in passages[1 : 1 + self.pair_count]]
        for members in [*zip(passages), *pairs, passages[: len(passages) // 2 + 1]]:
            if (yield from self._try_subsets([merge_sets(members)])):
                return

    def _remove_headings(self) -> Iterator[Sequence[Rationale]]:
        """Remove all optional context from the rationale, unless the verdict depends on it."""
        indices = [index for index, item in self.passages.items() if {*item} <= {*self.rationale}]
        yield from self._try_subsets([self.structure.add_context(indices)])

    def _remove_sentences(self) -> Iterator[Sequence[Rationale]]:
        """Remove each sentence that the verdict does not depend on, the last retrieved first."""
        add_context = self.structure.add_context
        ranks = {index: rank for rank, index in enumerate(self.passages)}
        for index in sorted(self.rationale, key=lambda index: -ranks.get(index, len(ranks))):
            yield from self._try_subsets([add_context({*self.rationale} - {index})])
        # A sentence can become unnecessary when another is removed, so try all that remain.
        while len(self.rationale) <= _MAX_EXHAUSTIVE_SIZE:
            sizes = range(1, len(self.rationale))
            subsets = (item for size in sizes for item in combinations(self.rationale, size))
            if not (yield from self._try_subsets(map(add_context, subsets))):
                return

    def _count_terms(self, sentences: Rationale) -> int:
        """Return the number of the claim's terms in `sentences`."""
        terms = (get_terms(self.structure.sentences[index]) for index in sentences)
        return len(self.claim_terms & frozenset().union(*terms))

    def _is_statement(self, sentences: Rationale) -> bool:
        """Return False if `sentences` are only headings, introductions or table headers."""
        parents = self.structure.introductions, self.structure.table_headers
        stems = {parent.get(index) for parent in parents for index in self.rationale}
        return not {*sentences} <= stems | self.structure.section_headings

    def _try_subsets(
        self, candidates: Iterable[Rationale]
    ) -> Generator[list[Rationale], None, bool]:
        """Replace the rationale with the smallest of `candidates` that preserves its verdict."""
        subsets = [
            item for item in candidates if {*item} < {*self.rationale} and self._is_statement(item)
        ]
        current = self.classifications[self.rationale]
        if current.verdict[1] == ENTAILMENT and current.relation_probs.any():
            min_count = self._count_terms(self.rationale) - _MAX_LOST_TERMS
            subsets = [
                item
                for item in subsets
                if item in self.classifications or self._count_terms(item) >= min_count
            ]
        yield subsets
        sufficient = [item for item in subsets if self.classifications[item].preserves(current)]
        self.rationale = min(
            sufficient,
            key=lambda item: (len(item), -self.classifications[item].probability),
            default=self.rationale,
        )
        return bool(sufficient)


def merge_sets(sets: Iterable[Rationale]) -> Rationale:
    """Return the union of `sets` of sentence indices, in document order."""
    return tuple(sorted(set().union(*sets)))
