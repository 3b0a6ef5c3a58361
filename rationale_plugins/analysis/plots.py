"""The style shared by all figures. Lines differ in dash pattern as well as in color."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_LINE_STYLES = ("-", "--", "-.", ":")
_MAX_COLUMNS = 3


def create_panels(titles: Sequence[str], x_label: str, y_label: str) -> tuple[Any, dict[str, Any]]:
    """Return a figure and its axes, one for each of `titles`, with the given axis labels."""
    from matplotlib.figure import Figure

    column_count = min(len(titles), _MAX_COLUMNS)
    row_count = math.ceil(len(titles) / column_count)
    figure = Figure((max(4.6 * column_count, 6), 3.8 * row_count), dpi=100, layout="constrained")
    panels = {}
    for position, title in enumerate(titles, 1):
        axes = panels[title] = figure.add_subplot(row_count, column_count, position)
        axes.set(title=escape_label(title), xlabel=x_label, ylabel=y_label)
        axes.grid(alpha=0.3)
    return figure, panels


def get_line_style(index: int) -> tuple[str, str]:
    """Return the color and dash pattern of the line at `index`."""
    return _COLORS[index % len(_COLORS)], _LINE_STYLES[index % len(_LINE_STYLES)]


def plot_mean(axes: Any, x: NDArray, y_by_seed: Any, label: str, marker: str = "") -> None:
    """Plot the mean of `y_by_seed`, of shape (seed_count, len(x)), ± one standard deviation."""
    means, deviations = np.nanmean(y_by_seed, 0), np.nanstd(y_by_seed, 0)
    color, line_style = get_line_style(len(axes.lines))
    axes.plot(x, means, color=color, linestyle=line_style, marker=marker, label=escape_label(label))
    axes.fill_between(x, means - deviations, means + deviations, color=color, alpha=0.15, lw=0)


def estimate_density(points: NDArray, grid: NDArray, bandwidth: float) -> NDArray:
    """Evaluate a Gaussian kernel density estimate of `points` at `grid` along every axis.

    `points` has shape (point_count, dimension_count). The result is in `np.meshgrid` order.
    """
    from sklearn.neighbors import KernelDensity

    coordinates = np.meshgrid(*[grid] * points.shape[1])
    # Shape: (len(grid) ** dimension_count, dimension_count)
    grid_points = np.column_stack([axis.ravel() for axis in coordinates])
    # Overlap fractions repeat, and the cost is proportional to the number of distinct points.
    distinct_points, counts = np.unique(points, axis=0, return_counts=True)
    estimator = KernelDensity(bandwidth=bandwidth).fit(distinct_points, sample_weight=counts)
    return np.exp(estimator.score_samples(grid_points)).reshape(coordinates[0].shape)


def add_legends(figure: Any) -> None:
    """Add a legend to each panel of `figure` that has a labelled line."""
    for axes in figure.axes:
        if axes.get_legend_handles_labels()[0]:
            axes.legend(fontsize="small")


def escape_label(text: str) -> str:
    """Escape `text` for matplotlib, which parses `$` as math and hides a label starting `_`."""
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")
