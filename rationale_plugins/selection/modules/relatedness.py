"""Lexical relatedness of a query and a text, and the labels that mean insufficient evidence."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

from rationale_plugins.formats.words import get_content_stems

# In the form that `normalize_label` returns.
NEUTRAL_LABELS = frozenset(
    [
        *("not enough info", "not enough information", "notenoughinfo", "nei", "noinfo", "no info"),
        *("neutral", "unknown", "unverifiable", "not mentioned", "notmentioned"),
        *("insufficient evidence", "unsupported", "not supported", "not entailment"),
    ]
)
# Longer words are cut to this prefix, which matches inflections that the stemmer does not know.
_MAX_TERM_LENGTH = 6
# Thai, Lao, Burmese, Khmer, kana, Han and Hangul: word boundaries are absent or follow a particle.
_UNSEGMENTED_RUN = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+)"
)


@lru_cache(1 << 14)
def get_terms(text: str) -> frozenset[str]:
    """Return the content stems of `text`, with character bigrams for unsegmented scripts."""
    segments = [text] if text.isascii() else _UNSEGMENTED_RUN.split(text)
    stems = get_content_stems(" ".join(segments[::2]))
    terms = {stem[:_MAX_TERM_LENGTH] if stem.isalpha() else stem for stem in stems}
    for run in segments[1::2]:
        terms.update(list(map("".join, pairwise(run))) or run)
    return frozenset(terms)


def is_related(query: str, texts: Iterable[str]) -> bool:
    """Return whether any of `texts` has a term of `query`, or any word if `query` has no terms."""
    if query_terms := get_terms(query):
        return any(not query_terms.isdisjoint(get_terms(text)) for text in texts)
    return any(any(map(str.isalnum, text)) for text in texts)
