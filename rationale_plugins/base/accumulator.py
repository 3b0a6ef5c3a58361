"""Metrics as running sums, which can be merged across examples, processes and resamples."""

from collections import defaultdict
from typing import Any, Self

# The first item is the category of the sum, such as "total" or "rows".
SumKey = tuple[Any, ...]


class MetricAccumulator:
    """Accumulates named sums, and computes means from them."""

    def __init__(self) -> None:
        self.sums: defaultdict[SumKey, float] = defaultdict(float)

    def add_values(self, **values: float) -> None:
        """Add one example's `values` to the means of the same names."""
        for name, value in values.items():
            self.sums["total", name] += value
            self.sums["rows", name] += 1

    def merge_sums(self, other: MetricAccumulator) -> Self:
        """Add the sums of `other` in place, and return `self`."""
        for key, value in other.sums.items():
            self.sums[key] += value
        return self

    def get_category(self, category: str) -> dict[Any, float]:
        """Return the nonzero sums in `category`, by name."""
        return {key[1]: value for key, value in self.sums.items() if key[0] == category and value}

    def compute_metrics(self) -> dict[str, float]:
        """Compute each mean over the examples that have a value for it."""
        return {
            name: self.sums.get(("total", name), 0) / example_count
            for name, example_count in self.get_category("rows").items()
        }


def divide_or_zero(numerator: float, denominator: float) -> float:
    """Return `numerator / denominator`, or 0 if `denominator` is 0."""
    return numerator / denominator if denominator else 0.0


def compute_f1(precision: float, recall: float) -> float:
    """Compute F1 from `precision` and `recall`."""
    return divide_or_zero(2 * precision * recall, precision + recall)
