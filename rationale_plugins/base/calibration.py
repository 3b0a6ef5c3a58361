"""Maps a model's confidence features to its probability of being correct."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit

from rationale_plugins.common.errors import InputError

FloatArray = NDArray[np.float64]
_PRECISION_GRID = np.linspace(0, 1, 1001)
_BIN_COUNT = 10
# The precision of a normal prior on the standardized slopes of all features but the first.
_L2_WEIGHT = 0.5
_MIN_SLOPE = 0.01
# Pseudo-examples at which the model's own probability is correct. They determine the confidence
# where the validation examples do not, such as at low probabilities if all of those are correct.
_ANCHOR_PROBABILITIES = np.array([0.35, 0.5, 0.65, 0.8, 0.9])


class CalibrationExample(NamedTuple):
    """A validation prediction's confidence features and correctness."""

    # Each must increase with certainty. The first is the log-odds of the model's probability.
    features: Sequence[float]
    # 0 or 1 for a label; F1 for an answer.
    correctness: float


class Calibration(torch.nn.Module):
    """Logistic regression on `feature_count` features (Platt 1999), stored in buffers.

    Until it is fitted, the confidence is the model's uncalibrated probability.
    """

    slopes: torch.Tensor
    intercept: torch.Tensor
    thresholds: torch.Tensor
    rows: torch.Tensor

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.register_buffer("slopes", torch.eye(feature_count)[0].clone())
        self.register_buffer("intercept", torch.zeros(()))
        # For each precision, the lowest confidence that achieves it; infinite if none does.
        self.register_buffer("thresholds", torch.full(_PRECISION_GRID.shape, torch.inf))
        # The number of examples that it was fitted to.
        self.register_buffer("rows", torch.tensor(0))

    def compute_confidences(self, features: Sequence[Sequence[float]] | FloatArray) -> FloatArray:
        """Map `features`, of shape (examples, feature_count), to one confidence per example."""
        slopes = self.slopes.cpu().double().numpy()
        return expit(np.reshape(features, (-1, len(slopes))) @ slopes + self.intercept.item())

    def fit_examples(self, examples: Sequence[CalibrationExample]) -> None:
        """Fit the regression and the abstention thresholds to validation `examples`."""
        features, correctness = map(np.array, zip(*examples, strict=True))
        slopes, intercept = _fit_regression(features, correctness.astype(float))
        self.slopes.copy_(torch.from_numpy(slopes))
        self.intercept.fill_(intercept)
        thresholds = _compute_thresholds(self.compute_confidences(features), correctness)
        self.thresholds.copy_(torch.from_numpy(thresholds))
        self.rows.fill_(len(examples))

    def get_threshold(self, precision: float) -> float:
        """Return the lowest confidence at which the validation examples achieved `precision`."""
        if not self.rows:
            raise InputError("min_precision needs a model that was trained with validation rows")
        thresholds = self.thresholds.cpu().numpy()
        if np.isinf(threshold := thresholds[_PRECISION_GRID.searchsorted(precision - 1e-9)]):
            raise InputError(
                f"min_precision is {precision}, but the {int(self.rows):,} held-out rows support "
                f"at most {_PRECISION_GRID[np.isfinite(thresholds)].max():.3f}"
            )
        return float(threshold)


def compute_calibration_error(confidences: FloatArray, correctness: FloatArray) -> float:
    """Compute the expected calibration error of `confidences`, over 10 bins of equal width."""
    bins = np.minimum(confidences * _BIN_COUNT, _BIN_COUNT - 1).astype(int)
    return float(abs(np.bincount(bins, confidences - correctness)).sum() / len(bins))


def _fit_regression(features: FloatArray, correctness: FloatArray) -> tuple[FloatArray, float]:
    # Platt's smoothed targets, as if there were one more correct and one more incorrect example.
    positives, negatives = correctness.sum(), (1 - correctness).sum()
    targets = correctness * (positives + 1) / (positives + 2) + (1 - correctness) / (negatives + 2)
    mean, std = features.mean(0), np.where(features.std(0) > 1e-6, features.std(0), np.inf)
    anchors = np.tile(mean, (len(_ANCHOR_PROBABILITIES), 1))
    anchors[:, 0] = logit(_ANCHOR_PROBABILITIES)
    features, targets = np.vstack([features, anchors]), np.append(targets, _ANCHOR_PROBABILITIES)
    std[0] = features[:, 0].std()
    # Shape: (examples + anchors, feature_count + 1)
    inputs = np.column_stack([(features - mean) / std, np.ones(len(features))])
    l2_weights = np.array([0, *[_L2_WEIGHT] * (len(mean) - 1), 0])

    def compute_loss_and_gradient(weights: FloatArray) -> tuple[float, FloatArray]:
        logits = inputs @ weights
        loss = -(targets * log_expit(logits) + (1 - targets) * log_expit(-logits)).sum()
        gradient = inputs.T @ (expit(logits) - targets)
        return loss + l2_weights @ weights**2 / 2, gradient + l2_weights * weights

    # A positive first slope keeps the model's ranking, even if the examples are uninformative.
    bounds = [(_MIN_SLOPE, None), *[(0, None)] * (len(mean) - 1), (None, None)]
    weights = minimize(compute_loss_and_gradient, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    slopes = weights[:-1] / std
    return slopes, float(weights[-1] - slopes @ mean)


def _compute_thresholds(confidences: FloatArray, correctness: FloatArray) -> FloatArray:
    """For each precision, find the lowest threshold whose Wilson lower bound (z=1) reaches it."""
    order = np.argsort(-confidences, kind="stable")
    ranked, counts = confidences[order], np.arange(1, len(order) + 1)
    precisions = correctness[order].cumsum() / counts
    margins = np.sqrt(counts * (precisions * (1 - precisions)).clip(0) + 0.25)
    lower_bounds = (counts * precisions + 0.5 - margins) / (counts + 1)
    # A threshold cannot separate examples of equal confidence.
    lower_bounds[:-1][ranked[:-1] == ranked[1:]] = -1
    suffix_maxima = np.maximum.accumulate(lower_bounds[::-1])[::-1]
    # Shape: (precision_grid_size,)
    answered_counts = (suffix_maxima[:, None] >= _PRECISION_GRID - 1e-9).sum(0)
    return np.concatenate([[np.inf], (ranked[:-1] + ranked[1:]) / 2, [0]])[answered_counts]
