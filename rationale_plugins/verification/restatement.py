"""Rewrites a short answer or a sentence with a pronoun as a statement that can be read alone."""

import re

from rationale_plugins.graphs.parse import Parse
from rationale_plugins.verification.claim_parts import (
    MAX_CLAIM_WORDS,
    SUBJECT_RELATIONS,
    get_subtree,
    parse_claim,
)

_FINITE_TAGS = frozenset(["VBZ", "VBP", "VBD", "MD"])
_AUXILIARIES = frozenset(
    re.findall(
        r"\S+",
        "am is are was were do does did has have had can could may might must shall should will "
        "would",
    )
)
_WH_WORDS = frozenset(["who", "whom", "whose", "what", "which", "when", "where", "why", "how"])
_SECOND_PERSON = {"I": "you", "my": "your", "me": "you", "am": "are", "we": "you", "our": "your"}
_SINGULAR_PRONOUNS = frozenset(["it", "its", "this", "that"])
_PERSONAL_PRONOUNS = frozenset(["he", "she", "his", "her"])
_PLURAL_PRONOUNS = frozenset(["they", "their", "these", "those"])
_POSSESSIVES = frozenset(["its", "his", "her", "their"])
# A longer noun phrase is reduced to the words up to its head.
_MAX_PHRASE_WORDS = 8
_MAX_SHORT_ANSWER_WORDS = 12
_MAX_SIMPLE_CLAUSE_WORDS = 12


def is_fragment(text: str) -> bool:
    """Return whether `text` is a short phrase that has neither a finite verb nor an imperative."""
    if len(text.split()) > _MAX_SHORT_ANSWER_WORDS:
        return False
    parse = parse_claim(text)
    return not any(
        (tag in _FINITE_TAGS and parse.relations[index] not in ("relcl", "advcl", "amod"))
        or (tag == "VB" and parse.heads[index] == index and len(parse) > 2)
        for index, tag in enumerate(parse.tags)
    )


def restate_polar_answer(question: str, is_affirmative: bool) -> str | None:
    """Return the yes-no `question` as a statement, or None if it is not such a question."""
    parse = parse_claim(question)
    if not parse.words or parse.words[0].lower() not in _AUXILIARIES:
        return None
    negation = [] if is_affirmative else ["not"]
    subject_end = _find_subject_end(parse, 0)
    subject, predicate = _get_text(parse, 1, subject_end), _get_text(parse, subject_end, len(parse))
    return _join_statement([subject, parse.words[0].lower(), *negation, predicate])


def restate_short_answer(question: str, answer: str) -> str:
    """Return the statement that the phrase `answer` makes in reply to `question`."""
    parse, answer = parse_claim(question), answer.rstrip(".! ")
    words = [word.lower() for word in parse.words]
    # The question may start with a preposition: "In which year".
    wh_index = next((index for index, word in enumerate(words[:2]) if word in _WH_WORDS), None)
    verb = next(
        (
            index
            for index, word in enumerate(words)
            if word in _AUXILIARIES or (parse.tags[index] in _FINITE_TAGS and index)
        ),
        None,
    )
    if wh_index is None or verb is None or verb < wh_index:
        return f"{question.rstrip('?.: ')}: {answer}."
    answer_parse = parse_claim(answer)
    starts_with_preposition = answer_parse.pos[0] in ("ADP", "SCONJ")
    if answer_parse.pos[0] in ("ADP", "SCONJ", "DET", "ADV") or answer_parse.tags[0] == "TO":
        answer = answer[0].lower() + answer[1:]
    if words[wh_index : wh_index + 2] == ["how", "many"] and answer_parse.pos[-1] == "NUM":
        answer += f" {_get_text(parse, wh_index + 2, verb)}"
    has_inverted_subject = words[verb] in _AUXILIARIES and any(
        relation in (*SUBJECT_RELATIONS, "attr", "expl") and parse.heads[index] >= verb < index
        for index, relation in enumerate(parse.relations)
    )
    if not (has_inverted_subject or words[verb] in ("do", "does", "did")):
        return _join_statement([answer, _get_text(parse, verb, len(parse))])
    if not starts_with_preposition and wh_index:
        answer = f"{words[0]} {answer}"
    elif not starts_with_preposition and words[wh_index] in ("when", "where"):
        answer = answer if "ADP" in parse.pos[-2:] else f"in {answer}"
    subject_end = _find_subject_end(parse, verb)
    subject = _get_text(parse, verb + 1, subject_end)
    return _join_statement(
        [subject, words[verb], _get_text(parse, subject_end, len(parse)), answer]
    )


def resolve_pronoun(statement: str, antecedents: list[str]) -> str:
    """Replace a pronoun in the subject of `statement` by a noun phrase of `antecedents`.

    `antecedents` are the earlier statements, the nearest first. Return `statement` if it has no
    such pronoun, or no phrase agrees with it.
    """
    parse = parse_claim(statement)
    if (index := _find_subject_pronoun(parse)) is None:
        return statement
    pronoun = parse.words[index].lower()
    before, after = statement[: parse.starts[index]], statement[parse.ends[index] :]
    if pronoun in ("this", "that") and antecedents and _is_clause_referent(antecedents[0]):
        return f"{antecedents[0].rstrip('.!: ')}, which{after}"
    for antecedent in antecedents:
        if phrase := _find_referent(parse_claim(antecedent), pronoun):
            if phrase in statement:
                break
            if pronoun in _POSSESSIVES:
                phrase += "'s"
            after = re.sub(r"^['\u2019](s|re)\b", lambda m: " is" if m[1] == "s" else " are", after)
            return before + (phrase if before else phrase[0].upper() + phrase[1:]) + after
    return statement


def _is_clause_referent(antecedent: str) -> bool:
    """Return whether "this" refers to all of `antecedent`, as opposed to its subject."""
    parse = parse_claim(antecedent)
    is_simple = len(parse) <= _MAX_SIMPLE_CLAUSE_WORDS and any(
        parse.get_dependents(index, *SUBJECT_RELATIONS)
        for index, head in enumerate(parse.heads)
        if head == index
    )
    return not (is_simple or antecedent.endswith("?")) and len(parse) <= MAX_CLAIM_WORDS // 2


def _find_subject_pronoun(parse: Parse) -> int | None:
    root = next((index for index, head in enumerate(parse.heads) if head == index), 0)
    for subject in parse.get_dependents(root, *SUBJECT_RELATIONS)[:1] if len(parse) else ():
        index = min([subject, *parse.get_dependents(subject, "poss")])
        word = parse.words[index].lower()
        # "It is important to rest" has no referent.
        is_expletive = (
            word == "it"
            and parse.get_dependents(root, "ccomp", "xcomp")
            and (
                parse.get_dependents(root, "acomp", "auxpass")
                or parse.words[root].startswith(("take", "seem", "appear"))
            )
        )
        if word in _SINGULAR_PRONOUNS | _PERSONAL_PRONOUNS | _PLURAL_PRONOUNS and not is_expletive:
            return index
    return None


def _find_referent(parse: Parse, pronoun: str) -> str | None:
    """Return the most prominent noun phrase of `parse` that agrees with `pronoun`."""
    ranks = {"nsubj": 0, "nsubjpass": 0, "dobj": 1, "attr": 1}
    if pronoun in _PERSONAL_PRONOUNS:
        ranks = {"nsubj": 0, "nsubjpass": 0, "poss": 1}
    nouns = [
        index
        for index, relation in enumerate(parse.relations)
        if relation in ranks and parse.pos[index] in ("NOUN", "PROPN")
    ]
    nouns.sort(key=lambda noun: (ranks[parse.relations[noun]], len([*parse.iter_ancestors(noun)])))
    for noun in nouns:
        is_plural = parse.tags[noun] in ("NNS", "NNPS") or bool(parse.get_dependents(noun, "conj"))
        is_person = parse.pos[noun] == "PROPN" and not parse.get_dependents(noun, "det")
        if is_plural != (pronoun in _PLURAL_PRONOUNS):
            continue
        if pronoun in _PERSONAL_PRONOUNS and not is_person:
            continue
        indices = get_subtree(parse, noun, "appos", "relcl", "acl", "punct")
        end = max(indices) + 1 if len(indices) <= _MAX_PHRASE_WORDS else noun + 1
        is_reduced = parse.relations[noun] == "poss" or "," in parse.words[noun:end]
        phrase = _get_text(parse, min(indices), noun + 1 if is_reduced else end)
        return re.sub(r"^(?:[Aa]n?|The) ", "the ", phrase)
    return None


def _find_subject_end(parse: Parse, auxiliary: int) -> int:
    """Return the index after the subject that follows the inverted `auxiliary` of a question."""
    head = auxiliary if parse.relations[auxiliary] not in ("aux", "auxpass") else None
    head = parse.heads[auxiliary] if head is None else head
    subjects = parse.get_dependents(head, *SUBJECT_RELATIONS, "expl")
    subjects += parse.get_dependents(head, "attr")
    subject = next((index for index in subjects if index > auxiliary), auxiliary + 1)
    subject = min(subject + (parse.pos[subject : subject + 1] == ["DET"]), len(parse) - 1)
    end = max(get_subtree(parse, subject, "punct")) + 1
    last = len(parse) - (parse.words[-1] == "?")
    # In "Is the X200 waterproof?", the parser often takes the predicate for the subject's head.
    needs_predicate = auxiliary == 0 or parse.words[auxiliary] in ("do", "does", "did")
    return last - 1 if needs_predicate and end >= last > auxiliary + 2 else end


def _get_text(parse: Parse, start: int, end: int) -> str:
    return parse.text[slice(*parse.get_character_span(start, end))] if start < end else ""


def _join_statement(phrases: list[str]) -> str:
    text = " ".join(filter(None, (phrase.rstrip("? ") for phrase in phrases)))
    text = re.sub(r"\b(?:I|my|me|am|we|our)\b", lambda match: _SECOND_PERSON[match[0]], text)
    return f"{text[:1].upper()}{text[1:]}."
