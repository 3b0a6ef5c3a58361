"""Confidence intervals and a paired test, by a bootstrap clustered by document."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from rationale_plugins.base.accumulator import MetricAccumulator, SumKey

# With fewer documents there are too few clusters to resample, so rows are resampled instead.
_MIN_DOCUMENTS = 20


class Difference(NamedTuple):
    value: float
    interval: tuple[float, float]
    p: float


def assign_clusters(records: Sequence[Any]) -> tuple[str, list[int]]:
    """Return the resampling unit ("documents" or "rows") and the cluster id of each of `records`.

    An adversarial variant is in the cluster of its original.
    """
    index_by_id = {str(record.gold.id): index for index, record in enumerate(records)}
    original_indices = [
        index_by_id.get(getattr(record, "original_id", None) or "", index)
        for index, record in enumerate(records)
    ]
    texts = [records[index].text for index in original_indices]
    unit = "documents" if len(set(texts)) >= _MIN_DOCUMENTS else "rows"
    keys = texts if unit == "documents" else original_indices
    cluster_ids: dict[Any, int] = {}
    return unit, [cluster_ids.setdefault(key, len(cluster_ids)) for key in keys]


def resample_metrics(
    accumulators: Sequence[MetricAccumulator], cluster_ids: list[int], sample_count: int
) -> dict[str, NDArray]:
    """Return each metric's `sample_count` bootstrap values, NaN where a resample has no row for it.

    `accumulators` and `cluster_ids` have one item per record. The seed is fixed, so calls with
    equal `cluster_ids` are paired.
    """
    key_indices: dict[SumKey, int] = {}
    entries = [
        (value, key_indices.setdefault(key, len(key_indices)), cluster_id)
        for accumulator, cluster_id in zip(accumulators, cluster_ids, strict=True)
        for key, value in accumulator.sums.items()
    ]
    values, row_indices, column_indices = zip(*entries, strict=True)
    cluster_count, generator = max(cluster_ids) + 1, np.random.default_rng(0)
    # Shape: (key_count, cluster_count)
    sums = csr_array((values, (row_indices, column_indices)), (len(key_indices), cluster_count))
    samples: defaultdict[str, NDArray] = defaultdict(lambda: np.full(sample_count, np.nan))
    for sample_index in range(sample_count):
        drawn_clusters = generator.integers(cluster_count, size=cluster_count)
        # Shape: (cluster_count,)
        weights = np.bincount(drawn_clusters, minlength=cluster_count)
        total = type(accumulators[0])()
        total.sums.update(zip(key_indices, (sums @ weights).tolist(), strict=True))
        for name, value in total.compute_metrics().items():
            samples[name][sample_index] = value
    return dict(samples)


def compute_interval(samples: NDArray) -> tuple[float, float]:
    """Return the central 95% interval of `samples`."""
    low, high = np.nanpercentile(samples, [2.5, 97.5]).tolist()
    return low, high


def compute_difference(value: float, samples: NDArray) -> Difference:
    """Return the interval and two-sided p-value of the difference `value`, from its `samples`.

    The p-value is the fraction of samples that are as far from `value` as `value` is from 0.
    """
    samples = samples[~np.isnan(samples)]
    extreme_count = int((abs(samples - value) >= abs(value) - 1e-12).sum())
    return Difference(value, compute_interval(samples), (extreme_count + 1) / (len(samples) + 1))
