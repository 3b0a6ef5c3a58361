"""Splits a compound claim into self-contained parts, each of which the claim entails."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

from rationale_plugins.graphs.parse import VERB_POS, Parse
from rationale_plugins.graphs.spacy_models import DEFAULT_MODEL, Parser

MAX_PARTS = 8
MAX_CLAIM_WORDS = 120
SUBJECT_RELATIONS = ("nsubj", "nsubjpass")
_COMPLEMENT_RELATIONS = ("dobj", "attr", "acomp", "oprd", "prep", "agent", "pobj", "dative")
# A conjunction in the scope of one of these words does not entail its conjuncts.
_NON_DISTRIBUTIVE_WORDS = frozenset(
    re.findall(
        r"\S+",
        "not n't n\u2019t no never neither nor none nobody without only if unless between among "
        "respectively together combined total",
    )
)
_SEPARATORS = frozenset([",", "and", "."])
_PARSER = Parser(DEFAULT_MODEL)
_MAX_CACHED_PARSES = 4096
_cached_parses: dict[str, Parse] = {}


class ClaimPart(NamedTuple):
    """A sentence that states one part of a claim, and the character span of that part."""

    text: str
    start: int
    end: int


class _Clause(NamedTuple):
    """A part, as word indices and inserted words. `focus` has the indices that it alone states."""

    head: int
    words: list[int | str]
    focus: set[int]


def parse_claim(claim: str) -> Parse:
    """Return the dependency parse of `claim`."""
    return parse_claims([claim])[claim]


def parse_claims(claims: Iterable[str]) -> dict[str, Parse]:
    """Return and cache the parse of each of `claims`. A batch is faster than single calls."""
    parses: dict[str, Any] = {claim: _cached_parses.get(claim) for claim in claims}
    if missing := [claim for claim, parse in parses.items() if parse is None]:
        parses.update(zip(missing, _PARSER(missing), strict=True))
        if len(_cached_parses) > _MAX_CACHED_PARSES:
            _cached_parses.clear()
        _cached_parses.update(parses)
    return parses


@lru_cache(1 << 12)
def split_claim(claim: str) -> tuple[ClaimPart, ...]:
    """Return the parts of `claim` in order, or the whole claim if it has only one.

    Sentences, non-restrictive appositives and relative clauses, and predicates, objects and
    adjectives that are joined by "and" or "but" are separate parts.
    """
    parse = parse_claim(claim)
    clauses: list[_Clause] = []
    for start, end in parse.sentences if len(parse) <= MAX_CLAIM_WORDS else ():
        indices = range(start, end)
        root = next(index for index in indices if parse.heads[index] == index)
        if not parse.get_dependents(root, *SUBJECT_RELATIONS, "expl", "csubj"):
            clauses.clear()  # A fragment, or a wrong parse.
            break
        if predicatives := _split_predicatives(parse, root, indices):
            clauses += predicatives
            continue
        for clause in _detach_modifiers(parse, _Clause(root, [*indices], {*indices})):
            for predicate in _split_predicates(parse, clause):
                clauses += _split_complements(parse, predicate)
    if not 1 < len(clauses) <= MAX_PARTS:
        return (ClaimPart(claim, 0, len(claim)),)
    parts = (_build_part(parse, clause) for clause in clauses)
    return tuple(sorted(parts, key=lambda part: part.start))


def get_subtree(parse: Parse, head: int, *excluded: str) -> set[int]:
    """Return `head` and its descendants, without its children with an `excluded` relation."""
    children = (child for child in parse.children[head] if parse.relations[child] not in excluded)
    return {head}.union(*(get_subtree(parse, child) for child in children))


def _remove_words(clause: _Clause, indices: set[int]) -> _Clause:
    words = [word for word in clause.words if word not in indices]
    return _Clause(clause.head, words, clause.focus - indices)


def _split_predicatives(parse: Parse, verb: int, sentence: range) -> list[_Clause]:
    """Split "is warm, light and machine washable" at its separators, or return [].

    The parser often misreads such lists, because their words can also be nouns or verbs.
    """
    prefix = [*range(sentence.start, verb + 1)]
    groups = groupby(sentence[len(prefix) :], lambda index: parse.words[index] in _SEPARATORS)
    items = [[*indices] for is_separator, indices in groups if not is_separator]
    if not (
        parse.words[verb] in ("is", "are", "was", "were")
        and "and" in parse.words[verb : sentence.stop]
        and len(items) > 1
        and all(len(item) <= 2 for item in items)
        and parse.pos[items[0][-1]] == "ADJ"
        and len(items[0]) == 1
        and _is_distributive(parse, _Clause(verb, [*sentence], set()), sentence.stop)
    ):
        return []
    clauses = [_Clause(verb, [*prefix, *items[0]], {*prefix, *items[0]})]
    for item in items[1:]:
        # The tagger labels "works" in "is free and works offline" as a plural noun.
        is_finite = parse.tags[item[0]] in ("VBZ", "VBP", "VBD", "MD", "NNS")
        clauses.append(_Clause(verb, [*prefix[: -1 if is_finite else None], *item], {*item}))
    return clauses


def _detach_modifiers(parse: Parse, clause: _Clause) -> Iterator[_Clause]:
    """Yield each appositive or relative clause between commas, and the rest of `clause`."""
    for index in sorted(clause.focus):
        relation, noun = parse.relations[index], parse.heads[index]
        if index not in clause.focus or relation not in ("appos", "relcl"):
            continue
        modifier = get_subtree(parse, index)
        first, last = min(modifier), max(modifier)
        if not noun < first or parse.words[first - 1] != ",":
            continue
        noun_words = get_subtree(parse, noun, "appos", "relcl", "conj", "cc")
        subject: list[int | str] = [word for word in sorted(noun_words) if word < first - 1]
        if relation == "appos":
            if not _is_appositive(parse, index, modifier):
                continue
            copula = "was" if parse.tags[clause.head] == "VBD" else "is"
            yield _Clause(index, [*subject, copula, *sorted(modifier)], modifier)
        elif first in parse.get_dependents(index, *SUBJECT_RELATIONS):
            if parse.tags[first] not in ("WP", "WDT"):
                continue
            yield _Clause(index, [*subject, *sorted(modifier - {first})], modifier)
        else:
            continue
        closing_comma = {last + 1} if parse.words[last + 1 : last + 2] == [","] else set()
        clause = _remove_words(clause, modifier | {first - 1} | closing_comma)
    yield clause


def _is_appositive(parse: Parse, head: int, phrase: set[int]) -> bool:
    """Return False for the list items and absolute clauses that the parser labels `appos`."""
    words = [parse.words[index].lower() for index in sorted(phrase)]
    following = parse.words[max(phrase) + 1 : max(phrase) + 3]
    is_listed = parse.get_dependents(head, "conj", "appos") or "and" in following
    return words[0] in ("a", "an", "the") and not is_listed and "being" not in words


def _find_conjuncts(parse: Parse, head: int, clause: _Clause) -> list[int]:
    """Return `head` and the words that "and" or "but" joins to it, or [] if there are none."""
    conjuncts = [head]
    for conjunct in conjuncts:
        conjuncts += filter(clause.words.__contains__, parse.get_dependents(conjunct, "conj"))
    conjunctions = {
        parse.words[index].lower()
        for conjunct in conjuncts
        for index in parse.get_dependents(conjunct, "cc")
    }
    is_conjunction = len(conjuncts) > 1 and conjunctions and conjunctions <= {"and", "but"}
    return sorted(conjuncts) if is_conjunction else []


def _is_distributive(parse: Parse, clause: _Clause, end: int) -> bool:
    """Return whether no negation or similar word of `clause` has scope over the word at `end`."""
    words = {index: parse.words[index].lower() for index in clause.words if isinstance(index, int)}
    return not any(
        word in _NON_DISTRIBUTIVE_WORDS and (index < end or word in ("respectively", "combined"))
        for index, word in words.items()
    )


def _split_predicates(parse: Parse, clause: _Clause) -> Iterator[_Clause]:
    """Yield a clause for each coordinated predicate, with the words that the predicates share."""
    verbs = _find_conjuncts(parse, clause.head, clause)
    if not verbs or any(parse.pos[verb] not in VERB_POS for verb in verbs):
        yield clause
        return
    present = {word for word in clause.words if isinstance(word, int)}
    phrases = [get_subtree(parse, verb, "conj", "cc", "preconj") & present for verb in verbs]
    auxiliaries = parse.get_dependents(clause.head, "aux", "auxpass")
    subjects = parse.get_dependents(clause.head, *SUBJECT_RELATIONS)
    subject_end = min([clause.head, *auxiliaries])
    if subjects and max(get_subtree(parse, subjects[0])) < subject_end:
        subject_end = max(get_subtree(parse, subjects[0])) + 1
    prefix = [word for word in clause.words if isinstance(word, str) or word < subject_end]
    shares_subject = not all(parse.get_dependents(verb, *SUBJECT_RELATIONS) for verb in verbs[1:])
    scope_end = clause.head if auxiliaries else subject_end
    if shares_subject and not _is_distributive(parse, clause, scope_end):
        yield clause
        return
    last_verb = verbs[-1]
    for position, (verb, phrase) in enumerate(zip(verbs, phrases, strict=True)):
        words: list[int | str] = [*sorted(phrase)]
        own_subjects = parse.get_dependents(verb, *SUBJECT_RELATIONS, "expl")
        if position == 0:
            words = [*prefix, *(index for index in sorted(phrase) if index >= subject_end)]
        elif not own_subjects:
            is_finite = parse.tags[verb] in ("VBZ", "VBP", "VBD")
            if is_finite or parse.get_dependents(verb, "aux", "auxpass"):
                words = [*prefix, *words]
            else:
                words = [*prefix, *auxiliaries, *words]
        elif subjects and parse.words[own_subjects[0]] in ("he", "she", "it", "they"):
            antecedent = sorted(get_subtree(parse, subjects[0]) & present)
            words = [
                new for old in words for new in (antecedent if old == own_subjects[0] else [old])
            ]
        shares_object = (  # "wrote and directed the film"
            0 < last_verb - verb <= 4
            and parse.tags[verb] == parse.tags[last_verb]
            and parse.get_dependents(last_verb, "dobj", "agent")
            and all(parse.pos[index] == "PUNCT" for index in phrase if index > verb)
        )
        if shares_object:
            shared = sorted(index for index in phrases[-1] if index > last_verb)
            words = [*words[: words.index(verb) + 1], *shared]
        yield _Clause(verb, words, phrase)


def _split_complements(parse: Parse, clause: _Clause) -> Iterator[_Clause]:
    """Yield a clause for each conjunct of the first coordinated complement of `clause`."""
    complements = parse.get_dependents(clause.head, *_COMPLEMENT_RELATIONS)
    for complement in complements:
        if parse.relations[complement] in ("prep", "agent", "dative"):
            complements += parse.get_dependents(complement, "pobj")
        conjuncts = _find_conjuncts(parse, complement, clause)
        if conjuncts and _is_distributive(parse, clause, complement):
            break
    else:
        yield clause
        return
    phrases = [get_subtree(parse, conjunct, "conj", "cc", "preconj") for conjunct in conjuncts]
    coordination = get_subtree(parse, complement)
    for conjunct, phrase in zip(conjuncts, phrases, strict=True):
        phrase = _trim_punctuation(parse, phrase & {*clause.words})
        words = _remove_words(clause, coordination - phrase).words
        focus = phrase if conjunct != complement else clause.focus - coordination | phrase
        yield _Clause(clause.head, words, {index for index in focus if index <= max(phrase)})


def _trim_punctuation(parse: Parse, indices: set[int]) -> set[int]:
    """Remove the separators at both ends of the phrase at `indices`."""
    content = [index for index in indices if parse.words[index] not in ",;:."] or [*indices]
    return {index for index in indices if min(content) <= index <= max(content)}


def _build_part(parse: Parse, clause: _Clause) -> ClaimPart:
    text, previous = "", None
    for word in clause.words:
        if isinstance(word, str):
            text += f" {word}"
        else:
            has_no_space = word > 0 and parse.ends[word - 1] == parse.starts[word]
            is_attached = has_no_space and (previous == word - 1 or parse.words[word] in ",;:.")
            text += parse.words[word] if is_attached else f" {parse.words[word]}"
        previous = word
    text = text.strip(" ,;:.").removeprefix("and ").removeprefix("but ")
    # The span is the last run of consecutive words, so that it contains no other part.
    last = max(_trim_punctuation(parse, clause.focus))
    first = next(index for index in range(last, -1, -1) if index - 1 not in clause.focus)
    focus = _trim_punctuation(parse, {*range(first, last + 1)})
    return ClaimPart(
        f"{text[:1].upper()}{text[1:]}.", *parse.get_character_span(min(focus), max(focus) + 1)
    )
