"""Finds the introduction of each list item, in nested lists too."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rationale_plugins.formats.markup import (
    ITEM_SEPARATOR,
    LIST_ANNOUNCEMENT,
    MARKDOWN_HEADING,
    ListMarker,
    is_complete_sentence,
    parse_list_marker,
)

MAX_LIST_DEPTH = 8
# A bulleted list ends after this many consecutive sentences that have no marker.
MAX_ITEM_SENTENCES = 3
# "The parties agree as follows:" precedes every clause of a contract, and qualifies none.
_PREAMBLE = re.compile(r"\bagree[sd]?\b[^.]{0,60}\bfollow")


@dataclass
class _OpenList:
    style: str
    indent: int
    introduction: int | None
    last_ordinal: int


def find_introductions(sentences: Sequence[str], gaps: Sequence[str]) -> dict[int, int]:
    """Map the index of each list item of `sentences` to the index of its introduction.

    `gaps` has the whitespace before each sentence. A fragment that starts in lowercase is treated
    as an item of the sentence that it continues.
    """
    introductions: dict[int, int] = {}
    depths = [0] * len(sentences)
    stack: list[_OpenList] = []
    # The introduction of a list whose items have no markers.
    unmarked_introduction: int | None = None
    unmarked_count = 0
    for index, (sentence, gap) in enumerate(zip(sentences, gaps, strict=True)):
        previous = sentences[index - 1] if index else "."
        marker = parse_list_marker(sentence)
        unmarked_count = 0 if marker else unmarked_count + 1
        introduction = None
        if marker:
            indent = len(gap.rpartition("\n")[2].expandtabs(4))
            introduction = _add_item(stack, index, marker, indent, sentence, previous)
            unmarked_introduction = None
        elif MARKDOWN_HEADING.match(sentence):
            unmarked_introduction = None
            stack.clear()
        elif ends_with_colon(previous) and not ends_with_colon(sentence):
            introduction = unmarked_introduction = index - 1
        elif unmarked_introduction is not None and _is_next_item(previous, gap, sentence):
            introduction = unmarked_introduction
        else:
            unmarked_introduction = None
            if sentence[0].islower() and not is_complete_sentence(previous):
                introduction = index - 1
        is_new_paragraph = not marker and gap.count("\n") > 1 and gap.endswith("\n")
        if is_new_paragraph or unmarked_count > MAX_ITEM_SENTENCES:
            stack = [level for level in stack if level.last_ordinal]
        if introduction is not None and depths[introduction] < MAX_LIST_DEPTH:
            introductions[index] = introduction
            depths[index] = depths[introduction] + 1
    return introductions


def ends_with_colon(text: str) -> bool:
    """Return whether `text` ends with a colon, before any emphasis marks or dash."""
    return text.rstrip("*_ -\u2013\u2014").endswith(":")


def _is_next_item(previous: str, gap: str, sentence: str) -> bool:
    """Return whether `sentence` follows the item `previous` in a list that has no markers."""
    if ends_with_colon(sentence):
        return False
    return bool(ITEM_SEPARATOR.search(previous[-12:])) or (
        not is_complete_sentence(previous) and gap.count("\n") < 2
    )


def _add_item(
    stack: list[_OpenList], index: int, marker: ListMarker, indent: int, item: str, previous: str
) -> int | None:
    """Add the `item` at `index` to a list of `stack`, or open one, and return its introduction."""
    follows_item = parse_list_marker(previous) is not None
    is_introduced = bool(
        ends_with_colon(previous)
        or not (is_complete_sentence(previous) or ITEM_SEPARATOR.search(previous[-12:]))
        or LIST_ANNOUNCEMENT.search(previous)
        or previous.endswith("?")
    )
    # The depths of the open lists that have the item's style, and of those that it can continue.
    depths = [depth for depth, level in enumerate(stack) if level.style in marker.ordinals]
    is_bullet = 0 in marker.ordinals.values()
    if not is_bullet:
        siblings = [
            depth
            for depth in depths
            if marker.ordinals[stack[depth].style] == stack[depth].last_ordinal + 1
        ]
        if not siblings and 1 not in marker.ordinals.values():  # The numbering has a gap.
            siblings = depths
    elif ends_with_colon(previous) or (is_introduced and not follows_item):
        siblings = []
    else:
        siblings = [depth for depth in depths if stack[depth].indent == indent]
        # Without indentation, an item that ends with a colon closes the nested list.
        siblings = siblings[:1] if ends_with_colon(item) else siblings
        siblings = siblings or [depth for depth in depths if stack[depth].indent > indent][:1]
    if siblings:
        del stack[siblings[-1] + 1 :]
        stack[-1].last_ordinal = marker.ordinals[stack[-1].style]
        return stack[-1].introduction
    if depths and not follows_item:
        del stack[depths[0] :]
    starts_in_lowercase = item[marker.end : marker.end + 1].islower()
    if follows_item:
        is_introduced |= bool(stack) and indent > stack[-1].indent
    else:
        is_introduced |= index > 0 and (is_bullet or starts_in_lowercase)
    if not starts_in_lowercase and _PREAMBLE.search(previous):
        is_introduced = False
    style = min(marker.ordinals, key=marker.ordinals.__getitem__)
    introduction = index - 1 if is_introduced else None
    stack.append(_OpenList(style, indent, introduction, marker.ordinals[style]))
    del stack[:-MAX_LIST_DEPTH]
    return introduction
