"""Detection of misspelled labels and column names."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

# Tokens that distinguish the members of a series: "class 1", "type b", "stage ii", "aa+".
_ENUMERATOR = re.compile(r"\d+|\b(?:\w|[ivx]+)\b|^[+-]|[+-]$")
_MIN_LENGTH_FOR_TWO_EDITS = 8


def find_intended_name(name: str, candidates: Iterable[str]) -> str | None:
    """Return the item of `candidates` that `name` is probably a misspelling of, or None.

    One edit is allowed. Two are allowed in a long name that keeps its first letter, which
    excludes opposites such as "unsupported" and "decrease".
    """
    for candidate in get_close_matches(name, candidates):
        from nltk import edit_distance  # nltk is slow to import, and is rarely needed here.

        allows_two_edits = len(candidate) >= _MIN_LENGTH_FOR_TWO_EDITS and name[0] == candidate[0]
        max_distance = 2 if allows_two_edits else 1
        is_series = _ENUMERATOR.findall(name) != _ENUMERATOR.findall(candidate)
        if not is_series and edit_distance(name, candidate, transpositions=True) <= max_distance:
            return candidate
    return None
