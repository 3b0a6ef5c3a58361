"""Finds the earlier sentences that a sentence refers to, from its words alone.

A dependency parse of every sentence would cost more than ranking the sentences does.
"""

import re
from collections.abc import Sequence

_WORD = re.compile(r"[^\W_]+(?:[-&][^\W_]+)*|[,;:]")
_PRONOUN_CLASSES = {
    **dict.fromkeys(["he", "him", "his"], "masculine"),
    **dict.fromkeys(["she", "her"], "feminine"),
    **dict.fromkeys(["it", "its"], "neuter"),
    **dict.fromkeys(["they", "them", "their"], "plural"),
}
_PERSONAL_CLASSES = ("masculine", "feminine")
_PERSONAL_SUBJECTS = frozenset(["I", "We", "we", "You", "you", "He", "he", "She", "she"])
_POSSESSIVES = frozenset(["his", "her", "its", "their"])
_DETERMINERS = frozenset(
    re.findall(
        r"\S+",
        "a an the this that these those some many most all each every no both several such "
        "other another my our your there i we you",
    )
)
_CLAUSE_OPENERS = frozenset(
    re.findall(
        r"\S+",
        "and but or because that which who when while if although though after before since "
        "until unless as so where whether , ; :",
    )
)
_INTRODUCTORY_WORDS = frozenset(
    re.findall(
        r"\S+",
        "in on at by for from with after before during since until as although though while "
        "when if despite following according however also then later today now meanwhile but "
        "and yet so thus therefore moreover furthermore additionally instead currently "
        "originally finally eventually subsequently born upon under through throughout between "
        "to once because",
    )
)
_EXPLETIVE = re.compile(
    r"\bit(?:\s+(?:is|was|has been|will be|would be|may be|can be)|['\u2019]s)\s+(?:\w+\s+){1,3}?"
    r"(?:that|whether)\b|\bit(?:\s+is|\s+was|['\u2019]s)\s+(?:\w+\s+)?"
    r"(?:important|possible|impossible|necessary|essential|easy|hard|difficult|illegal|best)\s+to\b"
    r"|\bit\s+(?:seems|appears|follows)\s+that\b",
    re.IGNORECASE,
)
# The start of a sentence that refers to the previous sentence as a whole.
_DISCOURSE_ANAPHOR = re.compile(
    r"\W*(?:(?:However|But|And|Yet),?\s+)?"
    r"(?:(?i:this|that|these|those|such|both|neither|the (?:former|latter|same|other|rest))\b"
    r"(?!\s+(?:[A-Z]|who\b))|(?:Yes|No)\s*[,.!]|(?:Otherwise|Instead|If so|If not)\b"
    r"|(?:So|Nor)\s+(?:is|are|was|were|do|does|did|has|have|can|will)\b)"
)
# Verb phrase ellipsis, as in "The basic plan does not."
_ELLIPSIS = re.compile(
    r"\b(?:is|are|was|were|do|does|did|has|have|had|can|cannot|could|may|might|must|shall|should"
    r"|will|would|wo(?=n[^.])|ca(?=n))"
    r"(?:n?['\u2019]t|\s+not)?(?:,?\s+(?:too|either|as well|so))?\s*[.!]$"
)
# What follows a singular subject, as opposed to "culture" in "Popular culture".
_SINGULAR_VERB = re.compile(
    r"\w+(?:(?<![su])s|ed|ly|ew|[ao]ught)|came|became|had|did|can|may|must|will|also|now|won"
    r"|lost|led|made"
    r"|took|wrote|ran|went|gave|got|began|left|met|held|sold|built|rose|fell|stood|spent|paid|kept"
)
# A name, or "The" and up to three words, and the word that follows as its verb.
_SIMPLE_SUBJECT = re.compile(
    rf"""(?P<phrase>
        [A-Z]\w*+ (?:\ [A-Z\d][\w-]*+){{0,4}}+ (?<!^The)
      | The (?:\ [a-z-]+){{1,3}}? (?=\ (?:is|are|was|were|has|have)\b)
      | The (?:\ [a-z-]+){{1,3}}? (?<!ly) (?=\ (?:{_SINGULAR_VERB.pattern})\b(?!\ (?:of|\w+ed)\b))
    ) \ (?!(?:and|or|of|in|on|as|at|for|from|with|by|to|the|an?|de|van|von)\b) (?P<verb>[a-z]+)""",
    re.VERBOSE,
)
# A location, a time or the agent of a passive verb is seldom the antecedent of "it" or "they".
_OBLIQUE_NAME = re.compile(r" (?:in|on|at|near|from|by)(?: the)?(?: [A-Z]\w*)+")
# The number of words at the start of a clause in which a pronoun has no antecedent in the clause.
MAX_PRONOUN_POSITION = 6
MAX_INTRODUCTORY_WORDS = 14
# "They" may refer to a plural noun up to this many sentences earlier.
MAX_PLURAL_DISTANCE = 3
_PLURAL_NOUN = re.compile(r"(?<=\w\w[^\Wsuia])s\b|\b(?:people|children|men|women|and)\b")


def find_antecedents(sentences: Sequence[str]) -> list[tuple[int, ...]]:
    """Return, for each of the consecutive `sentences`, the indices of those that it refers to.

    A run of sentences with the same pronoun as subject all refer to the sentence before the run.
    """
    antecedents: list[tuple[int, ...]] = []
    # The antecedents of the previous sentence's subject, by pronoun class.
    subject_antecedents: dict[str, tuple[int, ...]] = {}
    # The latest sentences that have a name as subject, and that have a name anywhere.
    named_subject: tuple[int, ...] = ()
    named: tuple[int, ...] = ()
    plural_index = -MAX_PLURAL_DISTANCE - 1
    for index, sentence in enumerate(sentences):
        previous = (index - 1,) if index else ()
        words = _WORD.findall(_EXPLETIVE.sub("there", sentence))
        subject_index = _find_subject(words)
        references: set[int] = set()
        current_subject: dict[str, tuple[int, ...]] = {}
        for position in _find_unbound_pronouns(words, subject_index):
            pronoun_class = _PRONOUN_CLASSES[words[position].lower()]
            default = named_subject + named if pronoun_class in _PERSONAL_CLASSES else ()
            if pronoun_class == "plural" and index - plural_index <= MAX_PLURAL_DISTANCE:
                default = (plural_index, *previous)
            indices = subject_antecedents.get(pronoun_class, default or previous)
            references.update(indices)
            if position == subject_index and words[position].lower() not in _POSSESSIVES:
                current_subject[pronoun_class] = indices
        is_answer = bool(index) and sentences[index - 1].endswith("?")
        if is_answer or _DISCOURSE_ANAPHOR.match(sentence) or _ELLIPSIS.search(sentence[-40:]):
            references.update(previous)
        antecedents.append(tuple(sorted(references)))
        if not _PERSONAL_SUBJECTS.isdisjoint(words[subject_index : subject_index + 1]):
            # The subject is not a new referent, so only "it" can have a new antecedent.
            subject_antecedents.pop("neuter", None)
            subject_antecedents |= current_subject
        else:
            subject_antecedents = current_subject
        if _PLURAL_NOUN.search(sentence):
            plural_index = index
            if "plural" not in current_subject:
                subject_antecedents.pop("plural", None)
        if _starts_with_name(words[subject_index : subject_index + 2]):
            named_subject = named = (index,)
        elif personal := [*filter(None, map(current_subject.get, _PERSONAL_CLASSES))]:
            named_subject, named = personal[0][:1], personal[0][-1:]
        elif any(map(_is_name, words[1:])):
            named = (index,)
    return antecedents


def find_first_mentions(sentences: Sequence[str]) -> dict[int, int]:
    """Map each of `sentences` whose subject is "The film" or a name to that word's first use."""
    first_mentions: dict[int, int] = {}
    first_indices: dict[str, int] = {}
    for index, sentence in enumerate(sentences):
        words = _WORD.findall(sentence)
        first, second, *_ = [*words[_find_subject(words) :][:2], "a", "a"]
        key = second if first.lower() == "the" else first if _is_name(first) else None
        if key in first_indices:
            first_mentions[index] = first_indices[key]
        first_indices |= dict.fromkeys(set(words).difference(first_indices), index)
    return first_mentions


def resolve_subject(sentence: str, antecedent: str) -> str | None:
    """Return `sentence` with the subject of `antecedent` in place of its subject pronoun.

    Return None unless that subject agrees with the pronoun, and `antecedent` has no other name.
    """
    words = list(_WORD.finditer(sentence))
    subject_index = _find_subject([word[0] for word in words])
    subject = _SIMPLE_SUBJECT.match(antecedent)
    if not subject or subject_index >= len(words):
        return None
    pronoun, phrase = words[subject_index], subject["phrase"]
    pronoun_class = _PRONOUN_CLASSES.get(pronoun[0].lower())
    has_article = phrase.startswith("The ")
    is_plural = phrase.endswith("s") and not subject["verb"].endswith("s")
    if not (pronoun_class and (has_article or _is_name(phrase.split()[0]))):
        return None
    if not _CLAUSE_OPENERS.isdisjoint(phrase.split()):  # "The movie which premiered"
        return None
    if pronoun_class in _PERSONAL_CLASSES:
        agrees = not has_article and _starts_with_name([*phrase.split(), subject["verb"]][:2])
    else:
        agrees = is_plural == (pronoun_class == "plural")
    agrees &= is_plural or bool(_SINGULAR_VERB.fullmatch(subject["verb"]))
    # The agent of a passive verb is a likely antecedent of "he" or "she".
    predicate = antecedent[subject.end() :]
    if pronoun_class not in _PERSONAL_CLASSES or " by " not in predicate:
        predicate = _OBLIQUE_NAME.sub("", predicate)
    if (
        not agrees
        or re.search(" [A-Z]", predicate)
        or sentence[pronoun.end() : pronoun.end() + 1] != " "
    ):
        return None
    if has_article and pronoun.start():
        phrase = f"t{phrase[1:]}"
    suffix = "'s" if pronoun[0].lower() in _POSSESSIVES else ""
    return f"{sentence[: pronoun.start()]}{phrase}{suffix}{sentence[pronoun.end() :]}"


def _find_subject(words: list[str]) -> int:
    """Return the index of the first word after any introductory phrase, as in "In 1921, she"."""
    if not words or not (words[0].lower() in _INTRODUCTORY_WORDS or words[0].endswith("ing")):
        return 0
    for index, word in enumerate(words[1:MAX_INTRODUCTORY_WORDS], 1):
        if word in ("he", "she", "it", "they"):
            return index
        if word == "," and not "".join(words[index + 1 : index + 2]).isdigit():
            return index + 1
    return 0


def _find_unbound_pronouns(words: list[str], subject_index: int) -> list[int]:
    """Return the indices of the pronouns in `words` that precede any possible antecedent."""
    indices = []
    for index, word in enumerate(words[subject_index:][:MAX_PRONOUN_POSITION], subject_index):
        if index > subject_index and word in _CLAUSE_OPENERS:
            break
        is_subject = index == subject_index
        pronoun = word.lower() if is_subject and not word.isupper() else word
        # A later possessive, or the subject of "Ada said she left", refers to the subject.
        if pronoun in _PRONOUN_CLASSES and (is_subject or pronoun in ("it", "him", "them")):
            indices.append(index)
    if indices:
        return indices
    # A later pronoun that follows no noun of its class: '"We won," he said' or "I think it is".
    has_noun = has_plural_noun = False
    for index, word in enumerate(words):
        if (
            word in ("he", "she", "him", "his", "her")
            or (word == "it" and not has_noun)
            or (word in ("they", "them") and not has_plural_noun)
        ):
            return [index]
        if _is_name(word) and (index or _starts_with_name(words[:2])):
            break
        has_noun |= word.lower() in ("a", "an", "the", "my", "our", "your", "this")
        has_plural_noun |= bool(_PLURAL_NOUN.search(word))
    return []


def _starts_with_name(words: list[str]) -> bool:
    """Return False for "Critics praised" and "Sadly", whose capital only starts the sentence."""
    if not words or not _is_name(words[0]):
        return False
    second = words[-1] if len(words) > 1 else ""
    is_singular = second.endswith("s") or second[:1].isupper()
    return is_singular or not words[0].endswith(("ts", "cs", "ers", "ors", "ews", "ally", "ing"))


def _is_name(word: str) -> bool:
    lowercase = word.lower()
    return word[0].isupper() and not (
        lowercase in _DETERMINERS
        or lowercase in _INTRODUCTORY_WORDS
        or lowercase in _PRONOUN_CLASSES
    )
