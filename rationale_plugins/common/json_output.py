"""Strict JSON. RFC 8259 has no NaN or Infinity, so they are written as `null`."""

import json
from typing import Any


def dump_json(value: Any, **options: Any) -> str:
    """Return `json.dumps(value, **options)`, with `null` for each float that is not finite."""
    try:
        return json.dumps(value, allow_nan=False, **options)
    except ValueError:
        return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), **options)


def replace_non_finite(text: str) -> str:
    """Rewrite `text` from `json.dumps` as one line of strict JSON. Return other text unchanged."""
    if "NaN" not in text and "Infinity" not in text:
        return text
    try:
        return dump_json(json.loads(text)) + "\n"
    except ValueError:
        return text
