"""Validation and writing of the output files that a user names.

A path is a regular file, `-` for standard output, or a stream such as a pipe or `/dev/stdout`.
A regular file whose name ends in `.gz` is compressed.
"""

import fcntl
import gzip
import json
import os
import re
import stat
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from io import UnsupportedOperation
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from rationale_plugins.common.atomic import replace_atomically
from rationale_plugins.common.errors import InputError, split_into_batches

type OutputPath = str | os.PathLike[str]

_DESCRIPTOR_PATH = re.compile(r"/dev/(stdout|stderr|fd/\d+)|/proc/self/fd/\d+")
_LINES_PER_GZIP_MEMBER = 128
_PREDICTION_KEYS = {"id", "confidence", "abstained"}


class OutputType(NamedTuple):
    """A type of output file. An existing file is replaced only by an output of its own type.

    `matches` receives the existing file, in binary mode and decompressed. It may raise
    `ValueError` for content that it cannot parse.
    """

    description: str
    matches: Callable[[IO[bytes]], bool]


def make_jsonl_type(description: str, required_keys: Iterable[str]) -> OutputType:
    """Return the type of JSONL files whose first line is an object with all `required_keys`."""
    keys = set(required_keys)
    return OutputType(description, lambda file: _parse_keys(file.readline()) >= keys)


def make_json_type(description: str, is_valid: Callable[[dict[str, Any]], bool]) -> OutputType:
    """Return the type of files that hold one JSON object for which `is_valid` is true."""

    def has_valid_object(file: IO[bytes]) -> bool:
        content = json.load(file)
        return isinstance(content, dict) and is_valid(content)

    return OutputType(description, has_valid_object)


def make_prefix_type(description: str, prefix: bytes) -> OutputType:
    """Return the type of files whose content starts with `prefix`."""
    return OutputType(description, lambda file: file.read(len(prefix)) == prefix)


def make_predictions_type(first_line: str = "") -> OutputType:
    """Return the type of prediction files: this package's, or any with the keys of `first_line`.

    `first_line` is from the new output, because other packages' predictors have no fixed schema.
    """

    def has_prediction_keys(file: IO[bytes]) -> bool:
        keys = _parse_keys(file.readline())
        return keys >= _PREDICTION_KEYS or (bool(keys) and keys == _parse_keys(first_line))

    return OutputType("a predictions file", has_prediction_keys)


def validate_outputs(
    outputs: Iterable[tuple[OutputPath | None, OutputType | None]],
    input_paths: Iterable[OutputPath] = (),
) -> None:
    """Raise `InputError` unless every `(path, type)` of `outputs` can be written without loss.

    A path must differ from `input_paths` and the other outputs, also through links. If it exists,
    it must be empty or of the same type, and not locked by `stream_lines`. A path of `None` is
    skipped; a type of `None` leaves the content check to a later call.
    """
    inputs = ["/dev/stdin" if path == "-" else path for path in input_paths if path]
    previous_paths: list[OutputPath] = []
    for path, output_type in outputs:
        if not path:
            continue
        local_path = "/dev/stdout" if path == "-" else path
        name = "standard output" if path == "-" else path
        if any(_is_same_file(local_path, input_path) for input_path in inputs):
            raise InputError(f"{name} is an input of this command; choose another output file")
        if _is_stream(path):
            continue
        if any(_is_same_file(path, previous_path) for previous_path in previous_paths):
            raise InputError(f"{path} is given for two outputs; they need different files")
        previous_paths.append(path)
        if os.path.exists(path):
            _validate_existing_file(path, output_type)


def write_output(path: OutputPath, lines: Iterable[str]) -> None:
    """Write `lines` to `path`. A regular file is replaced atomically, after the last line."""
    if _is_stream(path):
        stream_lines(path, lines)
        return
    with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.writelines(_encode_lines(path, lines))


def stream_lines(path: OutputPath, lines: Iterable[str]) -> None:
    """Write each of `lines` to `path` as soon as it is produced.

    A regular file is locked against other writers, and holds only complete lines after any error.
    Its previous content is kept if `lines` fails before producing a line.
    """
    if is_standard_output(path):
        _write_standard_output(lines)
        return
    chunks = _encode_lines(path, lines)
    first_chunks = list(islice(chunks, 1))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "ab", buffering=0) as file:
        if not _is_stream(path):
            _lock_file(file, fcntl.LOCK_EX)
            file.truncate(0)
        for chunk in chain(first_chunks, chunks):
            _append_chunk(file.fileno(), chunk, path)


def is_standard_output(path: OutputPath | None) -> bool:
    """Return whether `path` names standard output."""
    return path is not None and os.fspath(path) in ("-", "/dev/stdout", "/dev/fd/1")


def _parse_keys(line: str | bytes) -> set[str]:
    content = json.loads(line)
    return set(content) if isinstance(content, dict) else set()


def _is_stream(path: OutputPath) -> bool:
    if is_standard_output(path) or _DESCRIPTOR_PATH.fullmatch(os.fspath(path)):
        return True
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def _is_same_file(first_path: OutputPath, second_path: OutputPath) -> bool:
    if os.path.exists(first_path) and os.path.exists(second_path):
        # One terminal or `/dev/null` can be both an input and an output.
        return os.path.isfile(first_path) and os.path.samefile(first_path, second_path)
    return os.path.realpath(first_path) == os.path.realpath(second_path)


def _is_gzip(path: OutputPath) -> bool:
    return os.fspath(path).lower().endswith(".gz")


def _validate_existing_file(path: OutputPath, output_type: OutputType | None) -> None:
    if os.path.isdir(path):
        raise InputError(f"{path} is a directory; the output must be a file")
    # Mode `r+b` fails for a read-only file, which an atomic rename would replace.
    with open(path, "r+b") as raw_file:
        _lock_file(raw_file, fcntl.LOCK_SH)
        file: Any = gzip.GzipFile(fileobj=raw_file, mode="rb") if _is_gzip(path) else raw_file
        with suppress(ValueError, EOFError, gzip.BadGzipFile, zlib.error):
            if output_type is None or not file.peek(1) or output_type.matches(file):
                return
    assert output_type is not None
    raise InputError(
        f"{path} exists and is not {output_type.description}; "
        "choose another output file, or delete it first"
    )


def _lock_file(file: IO[bytes], operation: int) -> None:
    try:
        fcntl.flock(file, operation | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(
            f"another process is writing {file.name}; choose another output file"
        ) from None


def _encode_lines(path: OutputPath, lines: Iterable[str]) -> Iterator[bytes]:
    """Yield chunks of bytes such that any prefix of the chunks is a valid file."""
    if not _is_gzip(path):
        yield from map(str.encode, lines)
        return
    for batch in split_into_batches(lines, lambda batch, _: len(batch) == _LINES_PER_GZIP_MEMBER):
        yield gzip.compress("".join(batch).encode())
    # A file of zero bytes is not valid gzip.
    yield gzip.compress(b"")


def _write_standard_output(lines: Iterable[str]) -> None:
    is_redirected_to_file = False
    with suppress(UnsupportedOperation):
        is_redirected_to_file = _is_regular_file(sys.stdout.fileno())
    sys.stdout.flush()
    for line in lines:
        if is_redirected_to_file:
            _append_chunk(sys.stdout.fileno(), line.encode(), "standard output")
        else:
            print(line, end="", flush=True)


def _is_regular_file(descriptor: int) -> bool:
    return stat.S_ISREG(os.fstat(descriptor).st_mode)


def _append_chunk(descriptor: int, chunk: bytes, name: OutputPath) -> None:
    """Write all of `chunk`, or remove the part that was written before the disk became full."""
    written_count = 0
    try:
        while written_count < len(chunk):
            written_count += os.write(descriptor, chunk[written_count:])
    except OSError as error:
        if written_count and _is_regular_file(descriptor):
            os.ftruncate(descriptor, os.lseek(descriptor, -written_count, os.SEEK_CUR))
        error.filename = os.fspath(name)
        raise
