"""Locates the unsupported words of a claim, by aligning its sub-parts with the evidence."""

import re
from difflib import SequenceMatcher

from rationale_plugins.formats.documents import Span
from rationale_plugins.selection.modules.relatedness import get_terms
from rationale_plugins.verification.claim_parts import MAX_CLAIM_WORDS, get_subtree, parse_claim

_WORD = re.compile(r"[$\u20ac\u00a3]?\w+%?")
_DISCOURSE_TERMS = get_terms("also too then now still")


def find_unmatched_span(statement: str, evidence: str) -> Span:
    """Return the span of `statement` that has every argument with a word that `evidence` lacks.

    The arguments are those of the main verb. If none has such a word, the span is all of it.
    """
    parse, evidence_terms = parse_claim(statement), get_terms(evidence)
    roots = [index for index, head in enumerate(parse.heads) if head == index]
    if len(roots) != 1 or len(parse) > MAX_CLAIM_WORDS:
        return 0, len(statement)
    arguments = [get_subtree(parse, child) for child in parse.children[roots[0]]]
    indices = {
        index
        for argument in (*arguments, {*roots})
        if any(
            parse.pos[index] not in ("DET", "ADP", "PUNCT", "CCONJ", "PART")
            and not get_terms(parse.words[index]) <= evidence_terms | _DISCOURSE_TERMS
            for index in argument
        )
        for index in argument
    }
    # A different verb alone is as likely to be a paraphrase.
    if indices <= {*roots}:
        return 0, len(statement)
    return parse.get_character_span(min(indices), max(indices) + 1)


def project_span(span: Span, statement: str, text: str) -> Span:
    """Return the span of `text` that has the words of `span` in its rewritten form, `statement`.

    If rewriting added all those words, return the span of all words of `text`.
    """
    statement_words, words = list(_WORD.finditer(statement)), list(_WORD.finditer(text))
    matcher = SequenceMatcher(
        a=[word[0].lower() for word in statement_words],
        b=[word[0].lower() for word in words],
        autojunk=len(words) > MAX_CLAIM_WORDS,
    )
    matches = [
        words[block.b + offset]
        for block in matcher.get_matching_blocks()
        for offset in range(block.size)
        if span[0] < statement_words[block.a + offset].end() <= span[1]
    ] or words
    return (matches[0].start(), matches[-1].end()) if matches else (0, len(text))
