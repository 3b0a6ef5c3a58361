"""Splits a generated response into claims, each of which can be checked alone."""

import re
from bisect import bisect_right
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from rationale_plugins.formats.citations import NUMBERED_SOURCES, find_citations, parse_numbers
from rationale_plugins.formats.documents import Document
from rationale_plugins.formats.lists import ends_with_colon
from rationale_plugins.formats.markup import (
    MARKDOWN_HEADING,
    is_complete_sentence,
    parse_list_marker,
    split_table_row,
    strip_markup,
)
from rationale_plugins.formats.premises import build_premise
from rationale_plugins.formats.structure import Structure, analyze_structure
from rationale_plugins.selection.modules.relatedness import get_terms
from rationale_plugins.verification import discourse, restatement

_CODE_BLOCK = re.compile(r"^[ \t]*(```|~~~)[^`\n]*$.*?(?:^[ \t]*\1[`~]*[ \t\r]*$|\Z)", re.M | re.S)
_LINK = re.compile(r"!?\[([^\[\]\n]{1,200})\]\([^\s)]{1,500}\)")
_BOLD_LINE = re.compile(r"(\*\*|__)[^*_]+\1:?")
_ITALICS = re.compile(r"(?<![\w*])([*_])(?=\w)([^*_\n]{1,200})\1(?![\w*])")
_BIBLIOGRAPHY = re.compile(
    r"^[#* ]*(?:sources?|references?|citations?)[*: ]*"
    r"(?:[\r\n]+ *(?:[-*] |\d+[.)] |\[\^?\d+\]|https?:)[^\r\n]*)+",
    re.IGNORECASE | re.MULTILINE,
)
_SIGNATURE = re.compile(
    r"^(?:(?:best|kind|warm) regards|regards|sincerely|best|cheers),\s+[^.\n]{1,60}\s*\Z",
    re.IGNORECASE | re.MULTILINE,
)
# A quantity other than a small count, such as that of a list's items.
_QUANTITY = re.compile(r"\d[\d.,]*\d|[$\u20ac\u00a3]\d")
_POLAR_ANSWER = re.compile(
    r"(?:(?P<yes>yes|yep|(?:that(?: is|'s) )?correct)|no|nope)"
    r"(?:\s?[,.!:;\u2013\u2014]+\s*|\s-\s|$)",
    re.IGNORECASE,
)
# What remains of "Yes, it is." and "No, you can't."
_ELLIPTICAL_CLAUSE = re.compile(
    r"(?:(?:it|they|he|she|you|there|we|that)(?: \w+|['\u2019]\w+)(?:n?['\u2019]t| not)?)?\W*",
    re.IGNORECASE,
)
_NUMBERED_SOURCES = re.compile(rf"\b{NUMBERED_SOURCES}", re.IGNORECASE)
# The number of earlier statements in which the referent of a pronoun is searched.
_MAX_ANTECEDENT_DISTANCE = 3


@dataclass
class Claim:
    """The character span of a claim in its response, and the `statement` that is checked."""

    start: int
    end: int
    # Without markup and attribution, and with its pronoun, introduction or question filled in.
    statement: str
    # The names or numbers of the sources that it cites.
    citations: list[str] = field(default_factory=list)


def extract_claims(response: str, question: str = "", sources: Collection[str] = ()) -> list[Claim]:
    """Return the claims of `response`, which answers `question` and may cite `sources` by name."""
    text = response
    for pattern in (_CODE_BLOCK, _BIBLIOGRAPHY, _SIGNATURE):
        text = pattern.sub(lambda match: "\n" * len(match[0]), text)
    citations = list(find_citations(text, sources))
    characters = list(text)
    for start, end, _ in citations:
        characters[start:end] = " " * (end - start)
    document = Document.from_text("".join(characters))
    structure = analyze_structure(document)
    claims_by_sentence: list[list[Claim]] = []
    question = " ".join(question.split())
    context = _Context(question, [question] if question else [])
    for index, (start, end) in enumerate(document.spans):
        if marker := parse_list_marker(document.text[start:end]):
            start += 0 if marker.can_be_initial else marker.end
        statements = _build_statements(structure, index, context)
        cited = [parse_numbers(mark) for mark in _NUMBERED_SOURCES.findall(text[start:end])]
        claims = [Claim(start, end, item, [*sum(cited, ())]) for item in statements]
        if len(claims) == 2:  # "Yes" and the rest of the sentence.
            polar_answer = re.search(
                r"(?i)\**\b(?:yes|yep|correct|no|nope)\b\**|$", text[start:end]
            )
            assert polar_answer
            claims[0].end = start + polar_answer.end()
            claims[1].start = end - len(text[claims[0].end : end].lstrip(" ,.!:;*-\u2013\u2014"))
        claims_by_sentence.append(claims)
    sentence_starts = [start for start, _ in document.spans]
    for citation in citations:
        index = bisect_right(sentence_starts, citation.start) - 1
        line_start = text.rfind("\n", 0, citation.start) + 1
        starts_line = not document.text[line_start : citation.start].strip()
        if starts_line and index + 1 < len(sentence_starts):
            index += "\n" not in text[citation.end : sentence_starts[index + 1]]
        for claim in claims_by_sentence[index] if index >= 0 else ():
            claim.citations += citation.sources
    return [
        replace(claim, citations=list(dict.fromkeys(claim.citations)))
        for claims in claims_by_sentence
        for claim in claims
    ]


@dataclass
class _Context:
    """What the sentences so far contribute to the next one."""

    question: str
    # The nearest first.
    antecedents: list[str]
    is_answered: bool = False


def _build_statements(structure: Structure, index: int, context: _Context) -> list[str]:
    """Return the statements of the sentence at `index`, and update `context`."""
    sentence = structure.sentences[index]
    text = _remove_markup(sentence)
    if MARKDOWN_HEADING.match(sentence) and not text.endswith("?"):
        context.antecedents.insert(0, text)
        return []
    if index in structure.table_headers:
        return [build_premise(structure, [structure.table_headers[index], index])]
    if split_table_row(sentence) and sentence.startswith("|"):
        return []
    if text.endswith("?"):
        context.question, context.is_answered = text, False
        context.antecedents.insert(0, text)
    if (statement := _extract_statement(text)) is None:
        return []
    is_last = index == len(structure.sentences) - 1
    if not is_last and (ends_with_colon(text) or _is_heading(structure, index, statement)):
        context.antecedents.insert(0, statement)
        # An introduction is otherwise checked as a part of each item that completes it.
        next_text = _remove_markup(structure.sentences[index + 1])
        is_factual = _QUANTITY.search(statement) and not restatement.is_fragment(statement)
        return [statement] if is_factual and not restatement.is_fragment(next_text) else []
    statements, is_fragment = [], False
    if polar_answer := _POLAR_ANSWER.match(statement):
        statement = statement[polar_answer.end() :]
        is_affirmative = bool(polar_answer["yes"])
        restated = restatement.restate_polar_answer(context.question, is_affirmative)
        question_terms = get_terms(context.question)
        if _ELLIPTICAL_CLAUSE.fullmatch(statement):
            context.is_answered = True
            return [restated] if restated else []
        # A clause that repeats the question states the answer itself.
        if restated and 2 * len(question_terms & get_terms(statement)) < len(question_terms):
            statements.append(restated)
        statement = statement[0].upper() + statement[1:]
    elif is_fragment := restatement.is_fragment(statement):
        statement = _complete_fragment(structure, index, statement, context)
    elif (introduction := _get_introduction(structure, index)) and _is_stem(introduction, text):
        statement = f"{introduction} {statement[0].lower()}{statement[1:]}"
    statement = restatement.resolve_pronoun(statement, context.antecedents)
    context.antecedents = [statement, *context.antecedents][:_MAX_ANTECEDENT_DISTANCE]
    context.is_answered |= not (is_fragment and parse_list_marker(sentence))
    return [*statements, statement]


def _remove_markup(sentence: str) -> str:
    text = _ITALICS.sub(r"\2", strip_markup(_LINK.sub(r"\1", sentence).lstrip("> ")))
    # A removed citation leaves a space before the punctuation.
    return re.sub(r" (?=[.,;:!?](?: |$))", "", text)


def _extract_statement(text: str) -> str | None:
    if (start := discourse.find_statement_start(text)) is None:
        return None
    statement = discourse.remove_remarks(text[start:])
    return statement[:1].upper() + statement[1:] if start else statement


def _is_heading(structure: Structure, index: int, text: str) -> bool:
    """Return whether the sentence at `index` is a title for the sentences after it."""
    sentence = structure.sentences[index]
    if is_complete_sentence(text) or _POLAR_ANSWER.match(text):
        return False
    has_title_form = (
        _BOLD_LINE.fullmatch(sentence) or structure.introductions.get(index + 1) == index
    )
    return bool(has_title_form) and not re.search(r"\d|: ", text) and restatement.is_fragment(text)


def _get_introduction(structure: Structure, index: int) -> str | None:
    """Return what the introduction of the list item at `index` asserts, without its colon."""
    if (parent := structure.introductions.get(index)) is None:
        return None
    introduction = _extract_statement(_remove_markup(structure.sentences[parent]))
    return None if not introduction or introduction.endswith(".") else introduction.rstrip(": ")


def _is_stem(introduction: str, item: str) -> bool:
    """Return whether `item` completes the clause `introduction`, as after "You must not:"."""
    last_word = introduction.rpartition(" ")[2].lower()
    return item[0].islower() or last_word in ("not", "never", "cannot", "must", "may", "can", "to")


def _complete_fragment(structure: Structure, index: int, fragment: str, context: _Context) -> str:
    if introduction := _get_introduction(structure, index):
        introduction = restatement.resolve_pronoun(introduction, context.antecedents[1:])
        return f"{introduction}: {fragment.rstrip('.;, ')}."
    if context.question and not context.is_answered and ": " not in fragment:
        return restatement.restate_short_answer(context.question, fragment)
    return fragment
