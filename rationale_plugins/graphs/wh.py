"""Detection of a question's wh-word and wh-phrase."""

from rationale_plugins.formats.triggers import WH_WORDS
from rationale_plugins.graphs.parse import Parse, WordSpan

_SUBJECT_START_POS = {"DET", "PRON", "PROPN", "NOUN", "ADJ", "NUM"}
_SUBORDINATE_RELATIONS = {"relcl", "advcl", "acl"}


def find_wh_word(parse: Parse) -> int | None:
    """Return the index of the first wh-word outside a subordinate clause, or else of the last.

    The result is `where` in "When she left, where did she go?", and `what` in "He joined a firm
    which made what?". It is None if `parse` has no wh-word.
    """
    candidates = [index for index, word in enumerate(parse.words) if word.lower() in WH_WORDS]
    for is_excluded in (_is_in_name, _is_conjunction):
        candidates = [index for index in candidates if not is_excluded(parse, index)] or candidates
    for index in candidates:
        relations = (parse.relations[ancestor] for ancestor in parse.iter_ancestors(index))
        if _SUBORDINATE_RELATIONS.isdisjoint(relations):
            return index
    return candidates[-1] if candidates else None


def find_wh_phrase(parse: Parse, wh_index: int) -> WordSpan:
    """Return the span of word `wh_index` and the words it modifies, as "how many old ships"."""
    end = wh_index + 1
    if parse.words[wh_index].lower() in ("what", "which", "whose", "how"):
        sentence_end = next(boundary for _, boundary in parse.sentences if boundary > wh_index)
        while end < sentence_end and parse.pos[end] in ("ADJ", "ADV", "NOUN", "PROPN", "NUM"):
            end += 1
    return wh_index, end


def _is_conjunction(parse: Parse, index: int) -> bool:
    """Distinguish "when she left" from "when did she leave" by word order; the parser can fail."""
    precedes_subject = index + 1 < len(parse) and parse.pos[index + 1] in _SUBJECT_START_POS
    return precedes_subject and parse.words[index].lower() in ("when", "where")


def _is_in_name(parse: Parse, index: int) -> bool:
    """Detect a capitalized wh-word inside a sentence, as in "Doctor Who" and "the WHO"."""
    is_capitalized = parse.words[index] != parse.words[index].lower()
    return is_capitalized and index not in parse.sentence_starts and parse.pos[index - 1] != "PUNCT"
