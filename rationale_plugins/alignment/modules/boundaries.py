"""Corrections to the boundaries of an extracted answer, and detection of repeated answers."""

import re
import unicodedata
from collections.abc import Iterable

from rationale_plugins.formats.documents import Span
from rationale_plugins.formats.words import get_stem_set

# A longer sequence of non-Latin words is a quotation, not a name.
_MAX_NAME_CHARACTERS = 40
_MAX_UNSPACED_NAME_CHARACTERS = 12
_MAX_NAME_WORDS = 4
# The number of characters that are examined on each side of an answer.
_MARGIN = 120
# Spaces, hyphens, middle dots and zero-width joiners, which occur between the words of a name.
_NAME_SEPARATORS = " \u00a0\u3000-\u00b7\u30fb\u200c\u200d"

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?:[a-z]+|\.(?=\s\d))?"
_DATE = rf"(?:\d\d?\s{_MONTH}|{_MONTH}\s\d\d?(?!\d)|{_MONTH}(?=\s\d{{4}}))(?:,?\s\d{{4}})?"
_QUANTITY = r"[-\u2212+]?[$\u20ac\u00a3\u00a5]?\d+(?:[.,:]\d+)*"
_SYMBOL_UNIT = r"\s?(?:%|\u00b0[CF]?)"
_UNIT = rf"(?:{_SYMBOL_UNIT}|\s?(?:[ap]\.?m\b\.?|(?!(?:to|and)\b)[A-Za-z]{{1,3}}\b))?"
_RANGE = re.compile(
    rf"""
    (?<![\w.,:/-]) (?P<between>between\s)?
    (?P<lower> {_DATE} | (?P<lower_number>{_QUANTITY}) (?P<unit>{_UNIT}) )
    (?: \s?[-\u2010-\u2015~]\s? | \s(?:to|until|till|through)\s | (?(between)\sand\s|(?!)) )
    (?P<upper> {_DATE} | (?P<upper_number>{_QUANTITY}) ) (?![\d/]|[-.,:]\d)
    """,
    re.VERBOSE,
)
_LOWER_CUE = re.compile(
    r"\b(min|minimum|lowest|lower(?: \w+)? (?:limit|bound|end)|smallest|least|fewest|shortest|"
    r"cheapest|coldest|lightest|youngest|earliest|first (?:year|month|day|date|page)|"
    r"beg[iau]n(?:s|ning)?|start(?:s|ed|ing)?|commenced?|born|birth|opens?|opening|"
    r"(?:take|took) (?:office|power|the throne))\b",
    re.IGNORECASE,
)
_UPPER_CUE = re.compile(
    r"\b(max|maximum|highest|upper(?: \w+)? (?:limit|bound|end)|largest|at most|longest|hottest|"
    r"heaviest|oldest|latest|(?:last|final) (?:year|month|day|date|page)|end(?:s|ed|ing)?|"
    r"finish(?:es|ed)?|until|died?|death|closes?|closing|retired?|(?:leave|left) office)\b",
    re.IGNORECASE,
)
_WHOLE_RANGE_CUE = re.compile(
    r"\b(what|which) (?:(?!of)\w+ ){0,3}(range|span|period)\b|"
    r"\b(what|which) (years|dates|hours)\b|\bbetween wh",
    re.IGNORECASE,
)
# The questions whose answer can be one number or date.
_VALUE_QUESTION = re.compile(r"\b(what|which|when|how (?!did|does|do|was|is)\w+)\b", re.IGNORECASE)
_YEAR = re.compile(r"\b\d{4}\b")
_CLAUSE_END = re.compile(r"[.;!?]\s|\n")


def adjust_span(question: str, context: str, span: Span) -> Span:
    """Extend `span` to whole non-Latin names, and reduce a range to the end that is asked for."""
    return find_range_endpoint(question, context, span) or _extend_to_names(context, span)


def remove_range_cues(question: str) -> str:
    """Return `question` without the words that ask for one end of a range."""
    return _UPPER_CUE.sub(" ", _LOWER_CUE.sub(" ", question))


def find_clause(context: str, span: Span) -> str:
    """Return the text around `span`, up to the nearest sentence punctuation on each side."""
    before = _CLAUSE_END.split(context[max(span[0] - _MARGIN, 0) : span[0]])[-1]
    after = _CLAUSE_END.split(context[span[1] : span[1] + _MARGIN])[0]
    return before + context[slice(*span)] + after


def is_repeated_answer(answer: str, earlier_answers: Iterable[str]) -> bool:
    """Return whether the words of `answer` include, or are among, those of an earlier answer."""
    stems = get_stem_set(answer)
    return any(
        stems <= earlier or stems >= earlier
        for earlier in filter(None, map(get_stem_set, earlier_answers))
    )


def _extend_to_names(text: str, span: Span) -> Span:
    """A tokenizer splits a name in a rare script into characters or bytes, so a span may cut it."""
    start, end = span
    if text[start:end].isascii():
        return span
    neighborhood = text[max(start - _MARGIN, 0) : end + _MARGIN]
    # In a text that is written in the other script, adjacent words are not part of the name.
    if 2 * len(re.findall("[A-Za-z]", neighborhood)) < sum(map(_is_non_latin, neighborhood)):
        return span
    return _find_name(text, start)[0], max(_find_name(text, end - 1)[1], end)


def _find_name(text: str, offset: int) -> Span:
    """Return the sequence of non-Latin words at `offset`; it is empty if that is not a name."""
    if not _is_non_latin(text[offset]):
        return offset, offset

    def find_edge(index: int, step: int) -> int:
        while abs(index - offset) <= _MAX_NAME_CHARACTERS:
            for next_index in (index + step, index + 2 * step):
                character = text[next_index] if 0 <= next_index < len(text) else "."
                if character not in _NAME_SEPARATORS:
                    break
            if not _is_non_latin(character):
                break
            index = next_index
        return index

    start, end = find_edge(offset, -1), find_edge(offset, 1) + 1
    words = re.split(f"[{re.escape(_NAME_SEPARATORS)}]", text[start:end])
    wide_count = sum(unicodedata.east_asian_width(letter) == "W" for letter in text[start:end])
    is_name = (
        end - start <= _MAX_NAME_CHARACTERS
        and len(words) <= _MAX_NAME_WORDS
        and wide_count <= _MAX_UNSPACED_NAME_CHARACTERS
    )
    return (start, end) if is_name else (offset, offset)


def _is_non_latin(character: str) -> bool:
    """Return whether `character` is a letter or a vowel sign of a script other than Latin."""
    is_letter_or_mark = unicodedata.category(character)[0] in "LM"
    name = unicodedata.name(character, "")
    return is_letter_or_mark and not name.startswith(("LATIN", "COMBINING", "MODIFIER", "MICRO"))


def find_range_endpoint(question: str, context: str, span: Span) -> Span | None:
    """Return the lower or upper end of the range at `span`, if `question` asks for only one."""
    cues = [cue for cue in (_LOWER_CUE, _UPPER_CUE) if cue.search(question)]
    if len(cues) != 1 or _WHOLE_RANGE_CUE.search(question) or not _VALUE_QUESTION.search(question):
        return None
    start, end = span
    search_start = max(start - _MARGIN, 0)
    matches = [
        match
        for match in _RANGE.finditer(context, search_start, end + _MARGIN)
        if match.start("lower") < end and start < match.end() and _is_ascending(match)
    ]
    if len(matches) != 1:
        return None
    match, is_lower = matches[0], cues[0] is _LOWER_CUE
    # In "the maximum load is 20-25 kg" and "work began in 1402-1403", the range is the answer.
    clause = _CLAUSE_END.split(context[search_start : match.start()])[-1]
    # A span with many other words does not answer with the range.
    extra_words = (context[start : match.start()] + " " + context[match.end() : end]).split()
    if cues[0].search(clause) or len(extra_words) > 3:
        return None
    first, last = match.span("lower" if is_lower else "upper")
    if not is_lower:  # Include the unit that follows the range.
        unit = re.match(_SYMBOL_UNIT + "|" + re.escape(match["unit"] or ""), context[last:][:8])
        last = max(end, last + (unit.end() if unit else 0))
    if first <= start and end <= last:
        return span
    year = _YEAR.search(context, first, last) if re.search(r"(?i)\byear\b", question) else None
    return year.span() if year else (first, last)


def _is_ascending(match: re.Match[str]) -> bool:
    """Distinguish a range from a score (24-10), and from one with an abbreviated end (1402-19)."""
    if not (match["lower_number"] and match["upper_number"]) or re.search(r"a\.?m", match["unit"]):
        return True
    lower, upper = (
        re.search(r"-?\d+(\.\d+)?", re.sub(r"[^\d.:-]", "", number.replace("\u2212", "-")))
        for number in match.group("lower_number", "upper_number")
    )
    is_before_common_era = re.match(r"\s?B\.?C", match.string[match.end() : match.end() + 4])
    return bool(is_before_common_era or (lower and upper and float(lower[0]) < float(upper[0])))
