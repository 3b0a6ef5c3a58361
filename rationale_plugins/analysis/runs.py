"""A predictions file, identified by system, test set, seed and training size."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import cycle, islice
from typing import Any

from rationale_plugins.analysis import files
from rationale_plugins.analysis.records import ResponseRecord
from rationale_plugins.analysis.scores import find_wh_ids, validate_same_examples
from rationale_plugins.common.errors import InputError


@dataclass(frozen=True)
class Run:
    path: str
    system: str
    test: str = ""
    seed: int = 1
    # The number of training examples.
    size: int | None = None
    # The gold file, and its column names by role.
    gold: str | None = None
    columns: dict[str, str] = field(default_factory=dict, compare=False)

    @cached_property
    def records(self) -> list[Any]:
        records = files.read_records(self.path, self.gold, self.columns)
        if isinstance(records[0], ResponseRecord):
            raise InputError(f"{self.path} has checked responses; use `allennlp score` for them")
        return records

    @property
    def gold_labels(self) -> list[str]:
        return sorted({record.gold.label for record in self.records})

    def make_field_error(self, record: Any, field_name: str, advice: str) -> InputError:
        """Return the error for a `record` without `field_name`, ending with `advice`."""
        return InputError(
            f"{self.path}: the row {record.gold.id!r} has no {field_name!r}; {advice}"
        )


def group_runs[K: Hashable](runs: Sequence[Run], key: Callable[[Run], K]) -> dict[K, list[Run]]:
    """Group `runs` by `key`, in order of first occurrence."""
    groups: dict[K, list[Run]] = {}
    for run in runs:
        groups.setdefault(key(run), []).append(run)
    return groups


def group_compared_systems(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Group `runs` by system, for an analysis that compares systems example by example."""
    validate_same_examples({run.path: run.records for run in runs})
    if len(systems := group_runs(runs, lambda run: run.system)) < 2:
        raise InputError(f"this analysis compares 2 systems or more; got {len(systems)}")
    return systems


def match_seeds(first_runs: list[Run], second_runs: list[Run]) -> Iterator[tuple[Run, Run]]:
    """Pair `first_runs` with `second_runs` in order, cycling the shorter list."""
    pair_count = max(len(first_runs), len(second_runs))
    return islice(zip(cycle(first_runs), cycle(second_runs)), pair_count)


def has_multiple_sizes(runs: Sequence[Run]) -> bool:
    """Return whether any system has `runs` with different training sizes."""
    return len({(run.system, run.size) for run in runs}) > len({run.system for run in runs})


def find_wh_ids_by_test(runs: Sequence[Run]) -> dict[str, set[str]]:
    """Return the ids of the wh-questions of each test set of `runs`."""
    groups = group_runs(runs, lambda run: run.test)
    return {test: find_wh_ids(run.records for run in group) for test, group in groups.items()}
