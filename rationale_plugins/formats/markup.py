"""Recognizes list markers, table rows and headings in one line or sentence."""

import re
from typing import NamedTuple

_LIST_MARKER = re.compile(
    r"""\s*(?:
        (?P<bullet>[-*+\u2022\u2013\u2014\u00b7\u25aa\u25cf\u25e6\u2023]) \s+ (?:\[[ xX]\]\s+)?
      | (?P<section>\d{1,2}(?:\.\d{1,2})+) (?:\.\s+ | \s+(?=[A-Z(\u201c"][^\s.]{2}|A\s))
      | (?P<open>\()? (?P<label>\d{1,2}|[a-zA-Z]|[ivx]{2,5}|[IVX]{2,5})
        (?P<close>\)\s* | \.\s+)
    )""",
    re.VERBOSE,
)
_ROMAN_UNITS = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
_ROMAN_VALUES = {"x" * (value // 10) + _ROMAN_UNITS[value % 10]: value for value in range(1, 40)}
_CELL_SEPARATOR = re.compile(r"(?<!\\)\|")
MARKDOWN_HEADING = re.compile(r"(#{1,6})\s+")
_EMPHASIS = re.compile(r"(?<!\w)(\*\*|__|`)(?=\S)([^*`\n]{1,200}?)\1")
_TITLE_FIELD = re.compile(r"(?:\([\w ]+\) )?(?:title|subject): ", re.IGNORECASE)
# The end of a sentence: terminal punctuation, then any closing marks and citations.
_TERMINAL_PUNCTUATION = re.compile(
    r"[.!?\u2026\u3002\uff01\uff1f](?:[\"'\u201d\u2019)\]*_ ]|\[\d{1,3}\]){0,8}$"
)
LIST_ANNOUNCEMENT = re.compile(r"\b(?:following|follows|below)\b", re.IGNORECASE)
ITEM_SEPARATOR = re.compile(r"[;,](?: ?(?:and/or|and|or))?$")
MAX_HEADING_WORDS = 10
# The level of a heading that has no "#" marks, below that of any heading that has them.
PLAIN_HEADING_LEVEL = 7


class ListMarker(NamedTuple):
    """The bullet, number or letter that starts a list item."""

    # The item's position by numbering style. "(i)" is a letter or a numeral. A bullet has 0.
    ordinals: dict[str, int]
    # The offset of the item's text.
    end: int

    @property
    def can_be_initial(self) -> bool:
        """Whether the marker has the form of the initial in "J. Smith"."""
        return "A." in self.ordinals


def is_complete_sentence(text: str) -> bool:
    """Return whether `text` ends with terminal punctuation, before any closing marks."""
    return _TERMINAL_PUNCTUATION.search(text[-24:]) is not None


def parse_list_marker(text: str) -> ListMarker | None:
    """Return the list marker at the start of `text`, or None."""
    match = _LIST_MARKER.match(text)
    if match is None:
        return None
    if match["bullet"]:
        return ListMarker({match["bullet"]: 0}, match.end())
    if match["section"]:
        *parents, ordinal = match["section"].split(".")
        return ListMarker({".".join(parents): int(ordinal)}, match.end())
    label = match["label"]
    ordinals = {"1": int(label)} if label.isdigit() else {}
    if label.lower() in _ROMAN_VALUES:
        ordinals["i" if label.islower() else "I"] = _ROMAN_VALUES[label.lower()]
    if len(label) == 1 and label.isalpha():
        ordinals["a" if label.islower() else "A"] = ord(label.lower()) - ord("a") + 1
    template = f"{match['open'] or ''}{{}}{match['close'].strip()}"
    styles = {template.format(style): ordinal for style, ordinal in ordinals.items()}
    return ListMarker(styles, match.end()) if styles else None


def split_table_row(text: str) -> list[str]:
    """Return the cells of `text`, or [] unless it has cells separated by pipes or tabs."""
    if "|" in text:
        cells = _CELL_SEPARATOR.split(text.strip().removeprefix("|").removesuffix("|"))
    elif "\t" in text.strip() and not parse_list_marker(text):
        cells = text.split("\t")
    else:
        return []
    return [cell.strip().replace("\\|", "|") for cell in cells] if len(cells) > 1 else []


def get_heading_level(text: str) -> int | None:
    """Return the level of `text` as a heading, or None if it does not have the form of one."""
    if match := MARKDOWN_HEADING.match(text):
        return len(match[1])
    if _TITLE_FIELD.match(text):
        return 0
    marker = parse_list_marker(text)
    title = strip_markup(text)
    words = title.split(maxsplit=MAX_HEADING_WORDS)
    if not words or len(words) > MAX_HEADING_WORDS or title[0].islower() or title[-1] in ",;:":
        return None
    if is_complete_sentence(title):  # A numbered heading such as "4. Governing Law."
        is_title_case = all(word[0].isupper() or len(word) <= 3 for word in words)
        return PLAIN_HEADING_LEVEL if marker and is_title_case else None
    return PLAIN_HEADING_LEVEL if any(map(str.isalpha, title)) else None


def strip_markup(text: str) -> str:
    """Remove the list marker, heading marks, emphasis and redundant whitespace of `text`."""
    text = " ".join(text.split())
    if match := MARKDOWN_HEADING.match(text):
        text = text[match.end() :]
    if (marker := parse_list_marker(text)) and not marker.can_be_initial:
        text = text[marker.end :]
    return strip_emphasis(text)


def strip_emphasis(text: str) -> str:
    """Remove Markdown's bold and code marks from `text`."""
    return _EMPHASIS.sub(r"\2", text)
