"""Traversal of a JSON config."""

from collections.abc import Iterator
from typing import Any


def iterate_strings(block: Any, prefix: tuple[Any, ...] = ()) -> Iterator[tuple[Any, Any]]:
    """Yield `(keys, parent)` for each string in `block`. The string is `parent[keys[-1]]`."""
    for key, value in block.items() if isinstance(block, dict) else enumerate(block):
        if isinstance(value, str):
            yield (*prefix, key), block
        elif isinstance(value, dict | list):
            yield from iterate_strings(value, (*prefix, key))
