"""Parquet files, read as the objects that a JSONL export would contain."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow
from pyarrow.parquet import ParquetFile

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats import jsonl

_BATCH_ROWS = 1024


def read_rows(path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield (origin, row) for each row of `path`. Dates and other non-JSON values become text."""
    with jsonl.translate_read_errors(lambda: path), jsonl.open_binary(path) as file:
        try:
            batches = ParquetFile(file).iter_batches(_BATCH_ROWS)
            rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="strict"))
            for row_number, row in enumerate(rows, 1):
                yield f"{path}, row {row_number}", json.loads(json.dumps(row, default=str))
        except pyarrow.ArrowException as error:
            raise InputError(f"not a readable Parquet file ({error})") from None
