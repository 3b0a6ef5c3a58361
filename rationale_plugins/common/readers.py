"""Introspection of any registered `DatasetReader`, built-in or user-defined."""

import json
import tarfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from allennlp.common.file_utils import cached_path
from allennlp.common.from_params import infer_constructor_params
from allennlp.common.params import with_overrides
from allennlp.data import DatasetReader

from rationale_plugins.common.errors import InputError

_READER_KEYS = ("dataset_reader", "validation_dataset_reader")


def has_custom_read(reader_class: type[DatasetReader]) -> bool:
    """Return whether `reader_class` reads files with code from outside this package."""
    return any(
        method is not DatasetReader.read and not _is_builtin(method)
        for method in (reader_class.read, reader_class._read)
    )


def resolve_reader_class(reader_config: Mapping[str, Any] | str) -> type[DatasetReader]:
    """Return the class that `reader_config`, a config block or a registered name, builds."""
    name = reader_config if isinstance(reader_config, str) else reader_config.get("type")
    return DatasetReader if name is None else DatasetReader.resolve_class_name(name)[0]


def get_column_overrides(config: Mapping[str, Any], columns: Mapping[str, str]) -> dict[str, Any]:
    """Return the overrides that add `columns` (column name by role) to the readers of `config`.

    Raise `InputError` if `columns` is not empty and a reader has no `columns` parameter.
    """
    overrides: dict[str, Any] = {}
    for key in filter(config.get, _READER_KEYS):
        reader_class = resolve_reader_class(reader_config := config[key])
        if "columns" not in infer_constructor_params(reader_class):
            if columns:
                raise InputError(
                    f"--column requires a reader with a `columns` parameter; {key} is "
                    f"{reader_class.__name__}, which has none"
                )
        elif isinstance(reader_config, str):
            if columns:
                overrides[key] = {"type": reader_config, "columns": dict(columns)}
        elif reader_config.get("columns") is not None:
            overrides |= {f"{key}.columns.{role}": name for role, name in columns.items()}
        # An empty block lets `-o` add a role to the archive later. A user-defined constructor gets
        # none, because it may pass `columns` to the base class itself.
        elif columns or _is_builtin(reader_class.__init__):
            overrides[f"{key}.columns"] = dict(columns)
    return overrides


def set_reader_columns(config: dict[str, Any], columns: Mapping[str, str]) -> None:
    """Add `columns` (column name by role) to the readers of a training `config`, in place."""
    config.update(with_overrides(config, get_column_overrides(config, columns)))


def read_archived_config(source: str) -> dict[str, Any]:
    """Return the config of `source`, an archive or run directory, without extracting weights."""
    if (path := Path(cached_path(source))).is_dir():
        return json.loads((path / "config.json").read_bytes())
    with tarfile.open(path) as archive, suppress(ValueError):
        for member in archive:
            if Path(member.name) == Path("config.json") and (file := archive.extractfile(member)):
                return json.load(file)
    raise InputError(f"{source} is not a model's archive, or is damaged (no valid config.json)")


def _is_builtin(function: Callable[..., Any]) -> bool:
    return function.__module__.startswith("rationale_plugins.")
