"""Restores file order after multi-process loading, so that a seed determines the batches."""

from typing import Any

from allennlp.data import Field, Instance


class OrderedInstance(Instance):
    """An instance with `fields` that records its `index` in the input file."""

    __slots__ = ("file_index",)

    def __init__(self, fields: dict[str, Field], index: int) -> None:
        super().__init__(fields)
        self.file_index = index


def restore_order(loader: Any) -> None:
    """Sort the in-memory instances of `loader` by file index, if they all have one."""
    instances = getattr(loader, "_instances", None) or []
    if all(isinstance(instance, OrderedInstance) for instance in instances):
        instances.sort(key=lambda instance: instance.file_index)
