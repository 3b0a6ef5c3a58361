"""Agreement between a claim and its evidence in names, numbers and semantic roles.

Only the claim is parsed. The evidence is matched by word stems, so that many sets of evidence can
be compared at little cost.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import permutations
from typing import NamedTuple

from rationale_plugins.formats.words import WordSet, get_content_stems, get_stem_sequence
from rationale_plugins.graphs.parse import Parse
from rationale_plugins.verification.claim_parts import SUBJECT_RELATIONS, get_subtree, parse_claim
from rationale_plugins.verification.quantities import Quantity, extract_quantities

_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+")
_CLAUSE_END = re.compile(r"(?<=[.!?;])\s+|,?\s+(?:and|but|while|whereas)\s+")
_NEGATION = re.compile(r"\b(?:not|no(?! (?:more|less|fewer))|never|neither)\b|n['\u2019]t", re.I)
_UNIVERSAL = re.compile(r"\s*(?:all|every|each|both)\b", re.IGNORECASE)
_COMPARISON = re.compile(
    r"""(?P<first>.+?) \s (?:
        (?P<greater> taller|longer|higher|larger|bigger|heavier|faster|wider|deeper|greater|warmer
                   | hotter|more(?:\ \w+)? ) \ than
      | (?P<less> shorter|lower|smaller|lighter|slower|narrower|cheaper|colder|(?:less|fewer)
                  (?:\ \w+)? ) \ than
      | (?P<older> older ) \ than | (?P<younger> younger|newer ) \ than
      | (?P<earlier> before|earlier\ than ) | (?P<later> after|later\ than )
    ) \s (?P<second>\D.*)""",
    re.VERBOSE,
)
_SYMMETRIC_VERBS = get_content_stems(
    "marry wed meet met date divorce border resemble match equal join face play fight fought tie "
    "merge collaborate work partner star agree compete collide interact bind correlate associate "
    "link connect share speak spoke talk argue overlap adjoin"
)


class AgreementFeatures(NamedTuple):
    """Signs that evidence does not agree with a claim. Each is 0 if there is no such sign."""

    # 1 if a quantity of the claim is absent and the evidence has another of its dimension.
    number_mismatch: float
    # The fractions of the claim's quantities and name words that are absent.
    missing_numbers: float
    missing_names: float
    # 1 if every word of the claim's subject is absent, and 0.5 if its head or a modifier is.
    subject_missing: float
    # 1 if the evidence has the claim's verb with two of its arguments exchanged.
    swapped_roles: float
    # 1 if the evidence's numbers satisfy the claim's bound or comparison, -1 if they violate it.
    comparison: float


class _Predicate(NamedTuple):
    verb: str
    is_passive: bool
    subject: WordSet
    # The words of each other argument, by its preposition or "".
    arguments: dict[str, WordSet]


class _ClaimAnalysis(NamedTuple):
    names: WordSet
    subject_head: WordSet
    subject_modifiers: WordSet
    subject_phrase: WordSet
    predicates: list[_Predicate]


def compute_agreement_features(claim: str, evidence: str) -> AgreementFeatures:
    """Return the features of the text `evidence` for `claim`."""
    analysis = _analyze_claim(claim)
    sentences = _SENTENCE_END.split(evidence)
    evidence_words = frozenset(
        stem for sentence in sentences for stem in get_stem_sequence(sentence)
    )
    claimed = extract_quantities(claim)
    stated = [quantity for sentence in sentences for quantity in extract_quantities(sentence)]
    missing = [quantity for quantity in claimed if not _find_matches(quantity, stated)]
    unmatched = {other.dimension for other in stated if not _find_matches(other, list(claimed))}
    subject_missing = 0.5 * (not analysis.subject_modifiers <= evidence_words)
    if analysis.subject_head and analysis.subject_head.isdisjoint(evidence_words):
        subject_missing = 1.0 if analysis.subject_phrase.isdisjoint(evidence_words) else 0.5
    is_negated = _NEGATION.search(claim) or _NEGATION.search(evidence)
    return AgreementFeatures(
        number_mismatch=float(any(quantity.dimension in unmatched - {""} for quantity in missing)),
        missing_numbers=len(missing) / (len(claimed) or 1),
        missing_names=len(analysis.names - evidence_words) / (len(analysis.names) or 1),
        subject_missing=subject_missing,
        swapped_roles=float(any(_is_swapped(item, sentences) for item in analysis.predicates)),
        comparison=0.0
        if is_negated
        else _check_range(claim, stated) or _check_comparison(claim, evidence),
    )


@lru_cache(1 << 12)
def _analyze_claim(claim: str) -> _ClaimAnalysis:
    parse = parse_claim(claim)
    names = [index for index, pos in enumerate(parse.pos) if pos == "PROPN"]
    subjects = [
        subject
        for index, head in enumerate(parse.heads)
        if index == head
        for subject in parse.get_dependents(index, *SUBJECT_RELATIONS)
        if parse.pos[subject] != "PRON"
    ][:1]
    modifiers = [
        modifier
        for subject in subjects
        for modifier in parse.get_dependents(subject, "compound", "amod", "nummod", "poss")
        if modifier > subject or parse.pos[modifier] != "NUM"  # "Room 12", but not "12 rooms".
    ]
    phrase = set().union(*(get_subtree(parse, subject) for subject in subjects))
    if any(parse.pos[subject] == "PROPN" for subject in subjects):  # Any part of a name suffices.
        subjects += [index for index in modifiers if parse.pos[index] == "PROPN"]
        modifiers = [index for index in modifiers if index not in subjects]
    return _ClaimAnalysis(
        names=_get_stems(parse, names),
        subject_head=_get_stems(parse, subjects),
        subject_modifiers=_get_stems(parse, modifiers),
        subject_phrase=_get_stems(parse, phrase),
        predicates=list(_extract_predicates(parse)),
    )


def _get_stems(parse: Parse, indices: list[int] | set[int]) -> WordSet:
    content = (index for index in indices if parse.pos[index] not in ("DET", "ADP", "PRON"))
    return get_content_stems(" ".join(parse.words[index] for index in content))


def _extract_predicates(parse: Parse) -> Iterator[_Predicate]:
    def get_argument(head: int) -> WordSet:
        return _get_stems(parse, get_subtree(parse, head, "prep", "relcl", "acl", "appos"))

    for verb, pos in enumerate(parse.pos):
        subjects = parse.get_dependents(verb, *SUBJECT_RELATIONS)
        verb_stems = get_content_stems(parse.words[verb]) - _SYMMETRIC_VERBS
        if pos != "VERB" or not subjects or not verb_stems:
            continue
        objects = parse.get_dependents(verb, "dobj", "dative")
        arguments = {"": frozenset().union(*map(get_argument, objects))}
        for head in (verb, *objects):
            for preposition in parse.get_dependents(head, "prep", "agent", "dative"):
                for noun in parse.get_dependents(preposition, "pobj"):
                    arguments[parse.words[preposition].lower()] = get_argument(noun)
        is_passive = parse.relations[subjects[0]] == "nsubjpass"
        yield _Predicate(min(verb_stems), is_passive, get_argument(subjects[0]), arguments)


def _is_swapped(predicate: _Predicate, sentences: list[str]) -> bool:
    """Return whether `sentences` have the arguments of `predicate` only in exchanged roles."""
    orders = set()
    for sequence in map(get_stem_sequence, sentences):
        if predicate.verb not in sequence:
            continue
        index = sequence.index(predicate.verb)
        before, after = set(sequence[:index]), set(sequence[index + 1 :])
        is_passive = "by" in sequence[index + 1 : index + 3] or _follows_copula(sequence, index)
        for preposition, argument in predicate.arguments.items():
            subject, other = predicate.subject - argument, argument - predicate.subject
            is_reversed = is_passive != predicate.is_passive
            if is_reversed and (preposition not in ("", "by") or "by" not in after | {preposition}):
                continue
            left, right = (after, before) if is_reversed else (before, after)
            if subject & left and other & right:
                orders.add("same")
            elif subject and subject <= right - left and other & left and not other & right:
                orders.add("swapped")
        for first, second in permutations(("from", "to")):
            words, others = predicate.arguments.get(first), predicate.arguments.get(second)
            if words and others and second in after:
                start = sequence.index(second, index) + 1
                if (words - others) & set(sequence[start : start + 2]) and others <= after:
                    orders.add("swapped")
    return orders == {"swapped"}


def _follows_copula(sequence: tuple[str, ...], index: int) -> bool:
    return not set(get_stem_sequence("is are was were be been")).isdisjoint(
        sequence[max(index - 2, 0) : index]
    )


def _find_matches(quantity: Quantity, others: list[Quantity]) -> list[Quantity]:
    """Return the `others` that can denote the same value as `quantity`."""

    def is_match(other: Quantity) -> bool:
        if quantity.dimension == other.dimension:
            return quantity.overlaps(other)
        # The same number may count "people" in one text and "residents" in the other.
        return quantity.overlaps(other) and not other.is_range and quantity.literal == other.literal

    return list(filter(is_match, others))


def _check_range(claim: str, stated: list[Quantity]) -> float:
    """Return 1 or -1 if the `stated` values satisfy or violate the one range of `claim`, else 0."""
    ranges = [quantity for quantity in extract_quantities(claim) if quantity.is_range]
    if len(ranges) != 1 or not ranges[0].dimension:
        return 0.0
    values = [quantity for quantity in stated if quantity.dimension == ranges[0].dimension]
    if values and all(map(ranges[0].contains, values)):
        return 1.0
    violations = [not ranges[0].overlaps(value) for value in values]
    return -float(any(violations) if _UNIVERSAL.match(claim) else bool(values) and all(violations))


def _check_comparison(claim: str, evidence: str) -> float:
    """Return 1 or -1 if the values in `evidence` satisfy or violate "A is taller than B"."""
    match = _COMPARISON.match(claim) if len(claim) < 300 else None
    if match is None:
        return 0.0
    clauses = _CLAUSE_END.split(evidence)
    subject = _analyze_claim(claim).subject_head | _analyze_claim(claim).subject_modifiers
    operands = subject, get_content_stems(match["second"])
    values = []
    for words, other_words in permutations(operands):
        unique, other = words - other_words, other_words - words
        quantities = [
            quantity
            for clause in clauses
            if unique
            and unique <= get_content_stems(clause)
            and not other & get_content_stems(clause)
            for quantity in extract_quantities(clause)
            if not quantity.is_range and not unique & get_content_stems(f"{quantity.literal:g}")
        ]
        values.append(quantities)
    pairs = [
        (first, second)
        for first in values[0]
        for second in values[1]
        if first.dimension == second.dimension
    ]
    if len(pairs) != 1 or pairs[0][0].overlaps(pairs[0][1]):
        return 0.0
    first, second = pairs[0]
    is_year = first.dimension == "year"
    if match["older"] or match["younger"]:
        if first.dimension not in ("year", "duration", ""):
            return 0.0
        expects_greater = bool(match["older"]) != is_year
    elif is_year != bool(match["earlier"] or match["later"]):
        return 0.0
    else:
        expects_greater = bool(match["greater"] or match["later"])
    return 1.0 if (first.low > second.low) == expects_greater else -1.0
