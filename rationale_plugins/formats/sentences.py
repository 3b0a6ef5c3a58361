"""Sentence segmentation: sentencex, on text in which the characters that mislead it are masked.

Every mask replaces a character with one other character, so offsets refer to the original text.
"""

import re
from collections.abc import Iterator

import sentencex

from rationale_plugins.formats.markup import (
    MARKDOWN_HEADING,
    is_complete_sentence,
    parse_list_marker,
    split_table_row,
)

# A line break after at least this many characters is word wrapping, unless a sentence follows.
_MIN_WRAPPED_LINE_LENGTH = 60
# A line of at least this length that breaks in mid-sentence sets its paragraph's wrap width.
_MIN_WRAP_WIDTH = 25
_LINE_BREAK = re.compile(r"[\r\n]")
_OPEN_LINE_END = re.compile(r" (?:the|an?|of|in|at|by|to|for|from|with|and|or|[A-Z]?[a-z]+,)$")
_SENTENCE_OPENER = r"(?:The|This|These|That|There|An?|It|Its|He|She|They|We|You|Our|In|If|But)\b"
_SENTENCE_START = re.compile(_SENTENCE_OPENER + " [a-z]")

# sentencex panics on multi-byte whitespace between a capital letter and a period.
_NON_ASCII_WHITESPACE = re.compile(r"[^\S\x00-\x7f]")
# sentencex ends no sentence between paired brackets or quotation marks. These have no pair.
_UNPAIRED_BRACKET = re.compile(
    r"""
      [()] (?: (?<=\s[:;].) | (?<=\s[:;]-.) )   # An emoticon.
    | < (?! [^\s<>]+> | [A-Za-z]+\s[\w-]+= )    # Less-than, as opposed to a tag or an address.
    """,
    re.VERBOSE,
)
_APOSTROPHE = re.compile(
    r"""['\u2018\u2019] (?:
        (?<=\w.) (?=\w)
      | (?<!\w.) (?= \d\ds?\b(?!') | (?:till?|tis|twas|em|cause|cos|bout|round|n)\b(?!') | n')
    )""",
    re.VERBOSE | re.IGNORECASE,
)
# A quotation, or else one quotation mark. Single marks can only enclose several sentences if
# punctuation precedes the closing one, which could otherwise be a plural possessive.
_QUOTATION = re.compile(
    r"""
      ["\u201c] (?<![\w.,!?].) (?P<double>[^"\u201c\u201d]*) ["\u201d]
    | ['\u2018] (?<![\w.,!?].)
      (?P<single> [^'\u2018\u2019]*[.,!?] | [^'\u2018\u2019.!?]* ) ['\u2019]
    | ["'\u201c\u2018\u201d\u2019] (?<![.!?].)
    """,
    re.VERBOSE,
)
# A longer quotation, or one that is a whole block, is split into its sentences.
_MAX_UNSPLIT_QUOTATION_LENGTH = 300
_SPEECH_TAG = re.compile(
    r"""\s+ (?:[A-Z][\w-]*\.?\s+){1,3} (?:[a-z]+ly\s+)?
    (?: says|said|asks|wrote|writes|told|tells|thought|replies|cries|say|ask|wanted\ to\ know
      | (?:ask|repli|cri|shout|yell|call|scream|whisper|mutter|murmur|exclaim|demand|[ei]nquir
          |wonder|answer|add|snapp|gasp|insist|repeat|plead|begg|warn|roar|hiss|protest|retort
          |continu|suggest|respond|bark|order|urg|jok|quipp|tweet|interrupt|growl)ed
    )\b (?! \s+(?:that|yes|no|nothing)\b | [,:]\s+["\u201c] )""",
    re.VERBOSE,
)
# Abbreviations that never end a sentence, that precede a number, and that precede a name.
_NON_FINAL_PERIOD = re.compile(
    r"""\. (?:
        (?<=\bM[sx]\.) | (?<=\bP\.S\.) | (?<=\bcf\.) | (?<=\bapprox\.) | (?<=\bincl\.)
      | (?<=\bexcl\.) | (?<=\bviz\.) | (?<=\bvs\.) | (?<=:\s1\.)(?=\s[A-Z])
      | (?<=[a-z]{4}[.?!]\s\d\.)(?=\s[A-Z])
      | (?: (?<=\b[Ee]q\.) | (?<=\b[Cc]h\.) | (?<=\bpp\.) | (?<=\bca\.) | (?<=\b[Vv]ol\.)
          | (?<=\b[Ss]ec\.) | (?<=\b[Aa]rt\.) | (?<=\b[Rr]ef\.) | (?<=\bpara\.) | (?<=\best\.)
          | (?<=\b[Ff]igs\.) | (?<=\bmax\.) | (?<=\bext\.) ) (?=\s[$\d])
    )""",
    re.VERBOSE,
)
# The last letter of a word that ends a sentence although sentencex lists it as an abbreviation.
_FINAL_LETTER = re.compile(
    rf"""
      [a-z] (?=\.\s+["\u201c]?[A-Z])
      (?<=[a-z]{{2}}) (?<![A-Z].{{2}}) (?<![A-Z].{{3}}) (?<![A-Z].{{4}}) (?<!\bal) (?<!\b[dm]r)
      (?<!\bmrs) (?<!\bst) (?<!\bprof)
    | [A-Za-z] (?=\.\s+{_SENTENCE_OPENER}\ [a-z]) (?<!\b[ei]\.[ge]) (?<!\bv)
    | [a-z] (?=\.\s+[A-Z][a-z])
      (?: (?<=\bMay) | (?<=\bAr[ct]) | (?<=\bKen) | (?<=\bBart) | (?<=\bYahoo) | (?<=\bMe) )
    """,
    re.VERBOSE,
)
# The last letter of an abbreviation that can also precede a name. "in the U.S. Customers pay" has
# a boundary; "in the U.S. Senate" and "to the U.S. Mint in" do not.
_FINAL_ABBREVIATION = re.compile(
    r"""\b(
        (?:in|to|from|outside|across|throughout|within)\ the\ [A-Z]\.(?:[A-Z]\.)? (?=[A-Z])
      | (?i:plan|vitamin|type|grade|group|class|option|appendix|annex|schedule|exhibit)\ (?=[A-Z])
      | In(?=c) | C(?=o) | Cor(?=p) | Lt(?=d)
    ) [A-Za-z]
    (?=\.\s+
      (?! Senate|Congress|House|Army|Navy|Marine|Forces|Military|Government|Treasury|Embassy|Open
        | Constitution|Capitol|Census|Customs|Parliament|Billboard|Championships|Nationals|Midwest )
      [A-Z][a-z]+ (?: s\ [a-z] | \ (?!(?:in|on|at|of|for|from|to|by|with|and|or|as)\b)[a-z] )
    )""",
    re.VERBOSE,
)


def split_sentences(text: str) -> Iterator[tuple[int, int]]:
    """Yield the end-exclusive character span of each sentence of `text`. A table row is one."""
    follows_row = False
    for offset, block in split_blocks(text):
        is_row = bool(split_table_row(block))
        if is_row and (follows_row or block.lstrip().startswith("|")):
            spans = [(0, len(block))]
        else:
            boundaries = sentencex.get_sentence_boundaries("en", _mask_block(block))
            spans = [(boundary["start_index"], boundary["end_index"]) for boundary in boundaries]
        follows_row = is_row
        for start, end in spans:
            if sentence := block[start:end].lstrip():
                yield offset + end - len(sentence), offset + start + len(block[start:end].rstrip())


def split_blocks(text: str) -> Iterator[tuple[int, str]]:
    """Yield (offset, line) for each line of `text`. Word-wrapped lines are joined by spaces."""
    offset, wrap_width = 0, _MIN_WRAPPED_LINE_LENGTH
    lines: list[str] = []
    for line in text.splitlines(keepends=True):
        previous_line = lines[-1].strip() if lines else ""
        if _is_continuation(previous_line, line.strip(), wrap_width):
            if len(previous_line) >= _MIN_WRAP_WIDTH:
                wrap_width = min(wrap_width, len(previous_line))
        elif lines:
            block = "".join(lines)
            yield offset, _LINE_BREAK.sub(" ", block)
            offset, lines, wrap_width = offset + len(block), [], _MIN_WRAPPED_LINE_LENGTH
        lines.append(line)
    yield offset, _LINE_BREAK.sub(" ", "".join(lines))


def _is_continuation(previous_line: str, line: str, wrap_width: int) -> bool:
    """Return whether `line` continues `previous_line` in a paragraph wrapped at `wrap_width`."""
    if not (previous_line and line):
        return False
    if any(MARKDOWN_HEADING.match(text) or split_table_row(text) for text in (previous_line, line)):
        return False
    marker = parse_list_marker(line)
    if marker and (not marker.can_be_initial or previous_line[-1] in ".:;"):
        return False
    is_complete = is_complete_sentence(previous_line)
    if not is_complete and line[0].islower():
        return True
    if not is_complete and (_SENTENCE_START.match(line) or previous_line.endswith(":")):
        return False
    if len(previous_line) >= _MIN_WRAP_WIDTH and _OPEN_LINE_END.search(previous_line[-20:]):
        return True
    if wrap_width < _MIN_WRAPPED_LINE_LENGTH:  # The next word did not fit on the line.
        return len(previous_line) + 1 + len(line.split(maxsplit=1)[0]) > wrap_width
    return len(previous_line) >= wrap_width


def _mask_block(block: str) -> str:
    """Replace the characters of `block` that sentencex mishandles."""
    if not block.isascii():
        block = _NON_ASCII_WHITESPACE.sub(" ", block)
    heading = MARKDOWN_HEADING.match(block)
    start = heading.end() if heading else 0
    if marker := parse_list_marker(block[start:]):  # The period in "1." does not end a sentence.
        end = start + marker.end
        block = block[:end].replace(".", ")") + block[end:]
    block = _UNPAIRED_BRACKET.sub("_", block)
    block = _QUOTATION.sub(_mask_quotation, _APOSTROPHE.sub("_", block))
    block = _NON_FINAL_PERIOD.sub("_", block)
    return _FINAL_LETTER.sub("_", _FINAL_ABBREVIATION.sub(r"\1_", block))


def _mask_quotation(match: re.Match[str]) -> str:
    """Mask an unpaired mark, the marks of a long quotation, and "?" or "!" before a speech tag."""
    content = match["double"] or match["single"]
    if not content:
        return "_" * len(match[0])
    block = match.string
    is_introduced = block.endswith((", ", ": "), 0, match.start())
    if content[-1] in "?!" and not is_introduced and _SPEECH_TAG.match(block, match.end()):
        content = content.rstrip("?!").ljust(len(content), ",")
    is_whole_block = match.start() < 80 and match[0] == block.strip()
    if is_whole_block or len(content) > _MAX_UNSPLIT_QUOTATION_LENGTH:
        # The final punctuation moves to the offset of the closing mark, where the sentence ends.
        return f"_{content[:-1]}_{content[-1]}"
    return f"{match[0][0]}{content}{match[0][-1]}"
