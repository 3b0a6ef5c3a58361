"""Readers for JSON and JSON Lines files, with errors that name the file and line."""

import gzip
import json
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import count
from typing import IO, Any

from rationale_plugins.common.errors import InputError, add_error_context
from rationale_plugins.formats.fields import Fields, validate_type

STDIN = "-"
MAX_LINE_BYTES = 16 << 20
MAX_JSON_BYTES = 512 << 20
# An object on the first line, followed by another object. No single JSON value starts like this.
_JSONL_PREFIX = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{.*\}[ \t\r]*\n\s*\{")


def read_rows(path: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield (line number, object) for each non-blank line of the JSONL file at `path`."""
    line_number = 0
    with (
        translate_read_errors(lambda: format_location(path, line_number) if line_number else path),
        open_binary(path) as file,
    ):
        for line_number in count(1):
            if not (line := file.readline(MAX_LINE_BYTES + 1)):
                return
            if (row := _parse_line(line)) is not None:
                yield line_number, row


def read_records[Record](path: str, parse: Callable[[Fields, str], Record]) -> Iterator[Record]:
    """Yield `parse(fields, origin)` for each row of `path`. `origin` is the file and line."""
    for line_number, row in read_rows(path):
        with add_error_context(origin := format_location(path, line_number)):
            yield parse(Fields(row), origin)


def read_items(path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield (origin, object) for each line of `path`.

    A `.json` file may instead be one object, or an array of objects.
    """
    if not has_suffix(path, ".json") or _starts_like_jsonl(path):
        yield from (
            (format_location(path, line_number), row) for line_number, row in read_rows(path)
        )
    elif isinstance(value := read_json(path), list):
        for item_number, item in enumerate(value, 1):
            origin = f"{path}, item {item_number}"
            yield origin, validate_type(item, f"{origin}: the row", dict)
    else:
        yield format_location(path, 1), validate_type(value, f"{path}: the row", dict)


def _starts_like_jsonl(path: str) -> bool:
    with translate_read_errors(lambda: path), open_binary(path) as file:
        return _JSONL_PREFIX.match(file.read(2 * MAX_LINE_BYTES)) is not None


def read_json(path: str) -> Any:
    """Return the single JSON value in the file at `path`."""
    with translate_read_errors(lambda: path), open_binary(path) as file:
        content = file.read(MAX_JSON_BYTES + 1)
        if len(content) > MAX_JSON_BYTES:
            raise InputError(f"the file exceeds the limit of {MAX_JSON_BYTES >> 20} MiB; use JSONL")
        return json.loads(content)


def format_location(path: str, line_number: int) -> str:
    """Format `path` and `line_number` for an error message."""
    return f"{'standard input' if path == STDIN else path}, line {line_number}"


def has_suffix(path: str, *suffixes: str) -> bool:
    """Return whether `path` ends with one of `suffixes`, ignoring case and `.gz`."""
    return path.lower().removesuffix(".gz").endswith(suffixes)


@contextmanager
def translate_read_errors(get_location: Callable[[], str]) -> Iterator[None]:
    """Re-raise I/O and decoding errors as an `InputError` prefixed with `get_location()`."""
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(f"{get_location()}: not UTF-8 text; save the file as UTF-8") from None
    except (InputError, OSError, EOFError, zlib.error) as error:
        raise InputError(f"{get_location()}: {getattr(error, 'strerror', None) or error}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{get_location()}: not valid JSON ({error})") from None


def open_binary(path: str) -> AbstractContextManager[IO[bytes] | gzip.GzipFile]:
    """Open `path` for reading. `-` is standard input, and a `.gz` file is decompressed."""
    if path == STDIN:
        return nullcontext(sys.stdin.buffer)
    return gzip.open(path) if path.lower().endswith(".gz") else open(path, "rb")


def validate_line_length(line: bytes | str) -> None:
    """Raise `InputError` if `line` is longer than `MAX_LINE_BYTES`."""
    if len(line) > MAX_LINE_BYTES:
        raise InputError(f"the row exceeds the limit of {MAX_LINE_BYTES >> 20} MiB")


def _parse_line(line: bytes) -> dict[str, Any] | None:
    validate_line_length(line)
    if not (text := line.decode("utf-8-sig").rstrip()):
        return None
    try:
        row = json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = str(error).replace("line 1 column", "column")
        raise InputError(
            f"not valid JSON ({cause}); each line must be one JSON object, unless the file name "
            "ends in .json, .csv or .tsv"
        ) from None
    if not isinstance(row, dict):
        raise InputError("each line must be one JSON object; an array of rows needs a .json file")
    return row
