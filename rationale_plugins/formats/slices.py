"""Subsets of a file: `[:95%]` and `[shard 2/8]` by document, and `[500 rows]` at random."""

import hashlib
import random
import re
from collections.abc import Callable, Iterable, Iterator

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats import data_directory

_RANGE = re.compile(r"(.+)\[(?:(\d+)%)?:(?:(\d+)%)?\]")
_SAMPLE = re.compile(r"(.+)\[(\d+) rows(?:@(\d+))?\]")
_SHARD = re.compile(r"(.+)\[shard (\d+)/(\d+)\]")


def strip_slice(source: str) -> str:
    """Return `source` without its slice suffixes."""
    match = _SHARD.fullmatch(source) or _SAMPLE.fullmatch(source) or _RANGE.fullmatch(source)
    return strip_slice(match[1]) if match else source


def add_sample_suffix(source: str, row_count: int, seed: int) -> str:
    """Return `source` with a suffix that samples `row_count` rows, replacing any existing one."""
    match = _SAMPLE.fullmatch(source)
    return f"{match[1] if match else source}[{row_count} rows@{seed}]"


def add_shard_suffix(source: str, shard: str | None) -> str:
    """Return `source` with a suffix that selects `shard` ("K/N"), unless `shard` is None."""
    if shard is None:
        return source
    if not _SHARD.fullmatch(sharded_source := f"{source}[shard {shard}]"):
        raise InputError(f"the shard must have the form K/N, such as 2/8; got {shard!r}")
    return sharded_source


def read_slice[Record](
    source: str,
    read_file: Callable[[str], Iterable[Record]],
    get_document: Callable[[Record], str],
) -> Iterator[Record]:
    """Yield the records of `read_file(local_path)` that the suffixes of `source` select, in order.

    Ranges and shards depend on the SHA-256 of `get_document(record)`, not on record order.
    """
    if match := _SHARD.fullmatch(source):
        shard_number, shard_count = int(match[2]), int(match[3])
        if not 1 <= shard_number <= shard_count:
            raise InputError(f"there is no shard {shard_number} of {shard_count}; the first is 1")
        for record in read_slice(match[1], read_file, get_document):
            if _hash_document(get_document(record)) % shard_count == shard_number - 1:
                yield record
    elif match := _SAMPLE.fullmatch(source):
        records = list(read_slice(match[1], read_file, get_document))
        yield from _sample_records(records, int(match[2]), int(match[3] or 0), source)
    elif match := _RANGE.fullmatch(source):
        records = list(read_slice(match[1], read_file, get_document))
        documents = sorted(set(map(get_document, records)), key=_hash_document)
        start = _compute_split_index(int(match[2] or 0), len(documents))
        end = _compute_split_index(int(match[3] or 100), len(documents))
        if not (selected := set(documents[start:end])):
            raise InputError(f"{source} has no rows: the file has {len(documents)} documents")
        yield from (record for record in records if get_document(record) in selected)
    else:
        yield from read_file(data_directory.resolve_data_file(source))


def _sample_records[Record](
    records: list[Record], sample_size: int, seed: int, source: str
) -> list[Record]:
    """Sample `records` in order. For a fixed `seed`, a sample contains every smaller sample."""
    if not 0 < sample_size <= len(records):
        raise InputError(f"{source} requests {sample_size:,} of {len(records):,} rows")
    generator = random.Random(seed)
    permutation = sorted(range(len(records)), key=lambda _: generator.random())
    return [records[index] for index in sorted(permutation[:sample_size])]


def _compute_split_index(percent: int, document_count: int) -> int:
    # A split inside the file leaves at least one document on each side.
    return max(document_count * percent // 100, 1) if percent else 0


def _hash_document(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest())
