"""Word stems for lexical overlap."""

import re
import unicodedata
from functools import lru_cache

from Stemmer import Stemmer

type WordSet = frozenset[str]

_FUNCTION_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a an the s of in on at to for by from with as into and or that this these those its his "
        "her their",
    )
)
# Without its cache, the stemmer has no state between calls, so threads can share it.
_stem_words = Stemmer("english", maxCacheSize=0).stemWords
_STOP_WORDS = _FUNCTION_WORDS.union(
    re.findall(
        r"\w+",
        "am is are was were be been being has have had do does did will would can could may might "
        "i you he she it we they me him us them my your our there not no but than who which",
    )
)
_STOP_STEMS = frozenset(_stem_words(_STOP_WORDS))


def _tokenize_text(text: str) -> list[str]:
    return re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold())


@lru_cache(1 << 14)
def get_stem_sequence(text: str) -> tuple[str, ...]:
    """Return the lowercase stem of each word of `text`, in order."""
    return tuple(_stem_words(_tokenize_text(text)))


@lru_cache(1 << 14)
def get_stem_set(text: str) -> WordSet:
    """Return the set of stems of `text`, without function words unless it has no other words."""
    tokens = frozenset(_tokenize_text(text))
    return frozenset(_stem_words(tokens - _FUNCTION_WORDS or tokens))


def get_content_stems(text: str) -> WordSet:
    """Return the set of stems of `text`, without function words, auxiliaries and pronouns."""
    return get_stem_set(text) - _STOP_STEMS


def compute_jaccard(first: WordSet, second: WordSet) -> float:
    """Return the Jaccard similarity of `first` and `second`, or 0 if both are empty."""
    shared_count = len(first & second)
    return shared_count and shared_count / (len(first) + len(second) - shared_count)
