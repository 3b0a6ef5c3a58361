"""Parsing of gold answers, and their location in the context."""

import re
from decimal import Decimal
from typing import Any, NamedTuple

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.documents import Span
from rationale_plugins.formats.fields import Fields, cast_integral_float, validate_type

_NUMERAL = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")


class GoldAnswer(NamedTuple):
    text: str
    # The character offset in the context, if the input has one.
    start: int | None


def parse_answers(value: Any, context: str) -> list[GoldAnswer]:
    """Parse `value`: a string, a number, a `{text, answer_start}` object, or a list of these.

    The Hugging Face layout `{text: [...], answer_start: [...]}` is also accepted. A number is
    spelled as in `context`.
    """
    if isinstance(value, dict):
        fields = Fields(value, "'answers'")
        if isinstance(texts := fields.get_optional("text"), list):
            starts = fields.get_optional("answer_start", list) or [None] * len(texts)
            if len(starts) != len(texts):
                raise InputError(f"'answers' has {len(texts)} texts and {len(starts)} starts")
            pairs = zip(texts, starts, strict=True)
            value = [{"text": text, "answer_start": start} for text, start in pairs]
    items = value if isinstance(value, list) else [value]
    return [_parse_answer(item, context) for item in items]


def _parse_answer(item: Any, context: str) -> GoldAnswer:
    fields = Fields(item if isinstance(item, dict) else {"text": item}, "an answer")
    text = fields.get_required("text", str, int, float)
    if not isinstance(text, str):
        if fields.get_optional("text") is None:
            raise InputError("an answer must be a string or a number; got NaN")
        text = match_numeral(str(text), context)
    start = cast_integral_float(fields.get_optional("answer_start"))
    return GoldAnswer(text, None if start is None else validate_type(start, "'answer_start'", int))


def match_numeral(text: str, context: str) -> str:
    """Return the number `text` as `context` spells it, such as "1,200" for "1200.0".

    Spreadsheets and data frames lose the spelling of a number. Other text is returned unchanged.
    """
    if not re.fullmatch(r"-?\d+(\.\d+)?", text) or text in (numerals := _NUMERAL.findall(context)):
        return text
    matches = (
        numeral for numeral in numerals if Decimal(numeral.replace(",", "")) == Decimal(text)
    )
    return next(matches, text.removesuffix(".0"))


def find_answer_spans(answer: GoldAnswer, context: str) -> list[Span]:
    """Return the span of `answer` in `context`, or every occurrence if it has no start offset."""
    text, start = answer
    if start is not None:
        end = start + len(text)
        if start < 0 or not context.startswith(text, start):
            raise InputError(
                f"the answer is {text!r}, but the context has {context[start:end]!r} at {start}"
            )
        return [(start, end)]
    # Whole words take precedence, so "1" matches inside "1854" only if it occurs nowhere else.
    escaped = re.escape(text.strip())
    for pattern in (rf"(?<!\w){escaped}(?!\w)", rf"(?i)(?<!\w){escaped}(?!\w)", escaped):
        if escaped and (spans := [match.span() for match in re.finditer(pattern, context)]):
            return spans
    return []
