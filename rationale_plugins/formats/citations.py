"""Citation marks in a generated response, such as "[2]" and "(Passage 1)"."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

SOURCE_NOUN = r"(?:passage|source|document|doc|context|chunk|reference|ref)s?"
_NUMBER = r"\d{1,3}(?:\s?[-\u2013]\s?\d{1,3})?"
_NUMBERS = rf"{_NUMBER}(?:\s?(?:[,;&]|,? and)\s?(?:{SOURCE_NOUN}\W{{0,2}})?{_NUMBER}){{0,30}}"
NUMBERED_SOURCES = rf"{SOURCE_NOUN}[ _:#]{{0,3}}{_NUMBERS}"
_ATTRIBUTION = r"(?:(?:see|from|per) |sources?: )?"
_MARK = re.compile(
    r"(?P<code>`[^`\n]*`)"
    rf"|\[\^?(?P<numbers>{_NUMBERS})\](?:\([^\s)]{{1,300}}\))?"
    r"|\u3010(?P<wide>\d{1,3})[^\u3011\n]{0,80}\u3011"
    rf"|[\[(]{_ATTRIBUTION}(?P<worded>{NUMBERED_SOURCES})[\])]"
    rf"|[\[(]{_ATTRIBUTION}(?P<name>[^\[\]()\n]{{1,200}})[\])]",
    re.IGNORECASE,
)
# A longer range, such as "[10-90]", is not a citation.
_MAX_RANGE_LENGTH = 20


class Citation(NamedTuple):
    """The character span of a citation mark, and the names or numbers of the sources it cites."""

    start: int
    end: int
    sources: tuple[str, ...]


def find_citations(text: str, source_names: Collection[str]) -> Iterator[Citation]:
    """Yield the citation marks of `text`. A name in brackets must be one of `source_names`."""
    for match in _MARK.finditer(text):
        if match["code"]:
            continue
        if match["name"]:
            names = [match["name"]] if match["name"] in source_names else match["name"].split(",")
            sources = tuple(name.strip() for name in names)
            if all(name in source_names and not name.isdecimal() for name in sources):
                yield Citation(*match.span(), sources)
        elif sources := parse_numbers(match["numbers"] or match["wide"] or match["worded"]):
            yield Citation(*match.span(), sources)


def parse_numbers(text: str) -> tuple[str, ...]:
    """Return the source numbers in `text`: "1", "2" and "3" for "passages 1-3"."""
    numbers: list[int] = []
    for match in re.finditer(_NUMBER, text):
        first, *others = map(int, re.findall(r"\d+", match[0]))
        cited = range(first, max([first, *others]) + 1)
        if len(cited) > _MAX_RANGE_LENGTH:
            return ()
        numbers += cited
    if 0 in numbers and len(numbers) > 1:  # An interval, such as "[0, 1]".
        return ()
    return tuple(map(str, dict.fromkeys(numbers)))
