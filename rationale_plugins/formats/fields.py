"""Typed access to the fields of a JSON object, with errors that name the field."""

import json
import math
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.columns import normalize_column_name

_TYPE_NAMES = {
    str: "a string",
    int: "an integer",
    float: "a number",
    list: "a list",
    dict: "an object",
}


class Fields:
    """The fields of `row` by normalized name. `description` identifies `row` in error messages."""

    def __init__(self, row: Any, description: str = "the row") -> None:
        self._description = description
        self._values: dict[str, Any] = {}
        for name, value in validate_type(row, description, dict).items():
            key = normalize_column_name(str(name))
            if key in self._values:
                raise InputError(f"{description} has two fields named {key!r}")
            self._values[key] = value.item() if isinstance(value, np.generic) else value

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def get_optional(self, name: str, *types: type) -> Any:
        """Return the field `name`, validated against `types`, or None if it is absent or null."""
        value = self._values.get(name)
        if isinstance(value, float) and math.isnan(value):  # An empty cell of a data frame.
            return None
        return value if value is None or not types else validate_type(value, repr(name), *types)

    def get_required(self, name: str, *types: type) -> Any:
        """Return the field `name`, which must be present and have one of `types`."""
        if name not in self:
            names = ", ".join(self._values) or "none"
            raise InputError(f"{self._description} has no {name!r} field (its fields: {names})")
        return validate_type(self._values[name], repr(name), *types)

    def get_label(self, name: str) -> str | None:
        """Return the field `name` as a class name, or None if it is blank. 1 and 1.0 give "1"."""
        value = cast_integral_float(self.get_optional(name))
        if isinstance(value, int):
            value = json.dumps(value)
        return None if value is None else validate_type(value, repr(name), str).strip() or None


@lru_cache(1 << 12)
def normalize_label(label: str) -> str:
    """Normalize the Unicode form, case, spacing and final period of `label`, for comparison."""
    folded = unicodedata.normalize("NFKC", label).casefold()
    return " ".join(folded.replace("_", " ").split()).removesuffix(".") or label


def validate_type(value: Any, description: str, *types: type) -> Any:
    """Return `value` if its type is one of `types`. `description` names it in the error."""
    if type(value) not in types:
        expected = " or ".join(_TYPE_NAMES[value_type] for value_type in types)
        actual = json.dumps(value, default=str, skipkeys=True)[:60]
        raise InputError(f"{description} must be {expected}; got {actual}")
    if isinstance(value, str) and not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError as error:
            raise InputError(
                f"{description} has an unpaired surrogate at offset {error.start}"
            ) from None
    return value


def cast_integral_float(value: Any) -> Any:
    """Convert `value` to `int` if it is an integral float. Return any other value unchanged."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def validate_strings(value: Any, description: str, word_count: int | None = None) -> list[str]:
    """Validate that `value` is a list of strings, of length `word_count` if that is set."""
    items = validate_type(value, description, list)
    strings = [validate_type(item, f"each item of {description}", str) for item in items]
    if word_count is not None and len(strings) != word_count:
        raise InputError(f"{description} has {len(strings)} items for {word_count} words")
    return strings


def validate_numbers(
    values: Iterable[Any], description: str, count: int | None = None
) -> list[float]:
    """Validate that `values` are finite numbers, and that there are `count` if that is set."""
    numbers = list(values)
    for value in numbers:
        if type(value) not in (int, float) or not math.isfinite(value):
            raise InputError(f"{description} must contain only finite numbers; got {value!r:.60}")
    if count is not None and len(numbers) != count:
        raise InputError(f"{description} must contain {count} numbers; got {len(numbers)}")
    return numbers


def parse_inclusive_span(value: Any, length: int, unit: str) -> tuple[int, int]:
    """Convert `value`, `[first, last]` in a sequence of `length` `unit`s, to be end-exclusive."""
    match value:
        case [int(first), int(last)] if 0 <= first <= last < length:
            return first, last + 1
    raise InputError(
        f"a {unit} span must be [first, last] with 0 <= first <= last < {length}; got {value}"
    )
