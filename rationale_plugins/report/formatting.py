"""Formats the values that both the cards and the terminal text show."""

import json
from collections.abc import Sequence
from typing import Any

from rationale_plugins.formats.predictions import SourceSpan


def collapse_whitespace(value: object) -> str:
    """Return `str(value)`, stripped, with each run of whitespace replaced by one space."""
    return " ".join(str(value).split())


def format_percent(fraction: float, decimals: int = 0, sign: str = "") -> str:
    """Format `fraction` as a percentage, which reads 0% or 100% only if that is its exact value.

    `sign` is the sign option of `format`. 0.996 gives "99.6%", and 0.9996 gives ">99.9%".
    """
    magnitude = abs(fraction)
    for precision in (decimals, max(decimals, 1)):
        if (
            magnitude in (0, 1)
            or magnitude > 1
            or round(100 * magnitude, precision) not in (0, 100)
        ):
            return format(fraction, f"{sign}z.{precision}%")
    bound = 0.999 if magnitude > 0.5 else 0.001
    bound = bound if fraction > 0 else -bound
    return f"{'>' if fraction > bound else '<'}{bound:{sign}.1%}"


def format_source(name: str | None, page: int | None) -> str | None:
    """Format the `name` of a source with its `page`, such as "manual.pdf, page 3"."""
    return name if name is None or page is None else f"{name}, page {page}"


def format_source_titles(sources: Sequence[SourceSpan]) -> list[str]:
    """Format a heading for each of `sources`. A list of passages has the names "1", "2.title"."""
    numbers = list(dict.fromkeys(source.name.removesuffix(".title") for source in sources))
    if numbers == [str(number) for number in range(1, len(numbers) + 1)]:
        return [f"Passage {source.name.removesuffix('.title')}" for source in sources]
    return [str(format_source(source.name, source.page)) for source in sources]


def format_value(value: Any) -> str | None:
    """Return a string or None unchanged, and any other `value` as JSON."""
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, default=str)
