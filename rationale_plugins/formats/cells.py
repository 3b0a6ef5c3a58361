"""Parsing of lists and objects that were serialized into a table cell."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from rationale_plugins.common.errors import InputError

# NumPy separates items with spaces, and wraps values as in `array([0], dtype=int32)`.
_NUMPY_TOKEN = re.compile(
    r"""
      (?P<item> '(?:[^'\\]|\\.)*' | "(?:[^"\\]|\\.)*" | [\d.]+ | [\])}] )
      (?P<missing_comma> \s+ (?=['"\[{\w]) )?
    | \b (?:array|list|np\.\w+) (?=\()
    | , \s* (?: dtype=[^),]+ | shape=\([\d, ]*\) )
    """,
    re.VERBOSE,
)
_STRING_CONTAINER = re.compile(r"""\[(['"]).*\1\]|\{'\w+':.*""", re.DOTALL)
_BODY_KEYS = {"text", "sentences"}


def parse_cell(cell: str) -> Any:
    """Return the list or dict that `cell` contains as JSON or as a Python or NumPy `repr`.

    Return any other cell unchanged. Raise `InputError` for a malformed list or dict of strings.
    """
    text = cell.strip()
    if not text.startswith(("[", "{")):
        return cell
    for parse in (json.loads, _parse_repr):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if isinstance(value := parse(text), list | dict):
                return value
    if _STRING_CONTAINER.fullmatch(text):
        raise InputError(f"the cell {text[:60]!r} is a malformed or truncated list or object")
    return cell


def parse_text_cell(cell: str) -> Any:
    """Return `parse_cell(cell)` if it contains strings or passages. "[1]" remains text."""
    value = parse_cell(cell)
    if isinstance(value, list):
        is_passage = any(isinstance(item, dict) and item.keys() & _BODY_KEYS for item in value)
        return value if not value or isinstance(value[0], str) or is_passage else cell
    if isinstance(value, dict):
        return value if all(isinstance(item, str) for item in value.values()) else cell
    return cell


def _parse_repr(text: str) -> Any:
    def rewrite_token(match: re.Match[str]) -> str:
        return (match["item"] or "") + ("," if match["missing_comma"] else "")

    return ast.literal_eval(_NUMPY_TOKEN.sub(rewrite_token, text))
