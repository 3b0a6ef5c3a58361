"""Calibrated confidence, and abstaining to keep a precision."""

import json

import numpy as np
import pytest
from allennlp.predictors import Predictor
from models import make_predictor
from scipy.special import expit
from tiny import FIXTURES

from rationale_plugins.base.calibration import (
    Calibration,
    CalibrationExample,
    compute_calibration_error,
)
from rationale_plugins.common.errors import InputError

VALIDATION_PATH = FIXTURES / "claims/val.jsonl"


def sample_overconfident_predictions(seed, count=4000):
    """Sample features whose log-odds are 10 times too large, and whose second column is noise."""
    random = np.random.default_rng(seed)
    features = np.column_stack([random.exponential(20, count), random.normal(size=count)])
    return features, (random.random(count) < expit(features[:, 0] / 10)).astype(float)


def fit_calibration(features, correctness):
    calibration = Calibration(features.shape[1])
    calibration.fit_examples(list(map(CalibrationExample, features, correctness, strict=False)))
    return calibration


def test_calibration_generalizes_to_new_examples():
    calibration = fit_calibration(*sample_overconfident_predictions(0))
    features, correctness = sample_overconfident_predictions(1, 20_000)
    assert (
        compute_calibration_error(Calibration(2).compute_confidences(features), correctness) > 0.15
    )
    confidences = calibration.compute_confidences(features)
    assert compute_calibration_error(confidences, correctness) < 0.02
    for precision in (0.85, 0.9, 0.97):
        answered = correctness[confidences >= calibration.get_threshold(precision)]
        assert precision - 0.005 < answered.mean() < precision + 0.025
    assert calibration.get_threshold(0.5) == 0


def test_calibration_error_matches_manual_computation():
    confidences, correctness = np.array([0.55, 0.55, 0.95, 1.0]), np.array([1, 0, 1, 0.5])
    assert compute_calibration_error(confidences, correctness) == pytest.approx((0.1 + 0.45) / 4)


def test_few_correct_examples_bound_confidence_and_precision():
    calibration = fit_calibration(np.arange(8.0)[:, None], np.ones(8))
    assert calibration.compute_confidences([[7.0]]) < 0.97
    with pytest.raises(InputError, match=r"the 8 held-out rows support at most 0\.888"):
        calibration.get_threshold(0.95)


@pytest.mark.parametrize("log_odds", [np.linspace(3, 6, 30), np.full(30, 4.0)])
def test_perfect_validation_accuracy_keeps_uncertain_predictions_uncertain(log_odds):
    calibration = fit_calibration(log_odds[:, None], np.ones(30))
    uncertain, moderate, certain = calibration.compute_confidences([[0.0], [1.0], [5.0]])
    assert uncertain == pytest.approx(0.5, abs=0.08)
    assert moderate == pytest.approx(expit(1), abs=0.08)
    assert certain > 0.95


def test_min_precision_requires_calibration(bert):
    with pytest.raises(InputError, match="trained with validation rows"):
        make_predictor(bert, min_precision=0.9).predict("Red?", "Mars is red.")


def test_training_calibrates_without_changing_labels(archive):
    predictor = Predictor.from_path(archive)
    rows = predictor.predict_batch_json(
        list(map(json.loads, VALIDATION_PATH.read_text().splitlines()))
    )
    accuracy = np.mean([row["label"] == row["gold_label"] for row in rows])
    assert np.mean([row["confidence"] for row in rows]) == pytest.approx(accuracy, abs=0.06)
    for row in rows:
        assert row["label"] == max(row["probabilities"], key=row["probabilities"].get)
        assert sum(row["probabilities"].values()) == pytest.approx(1)


def test_abstention_reports_best_guess(allennlp, archive, capsys):
    overrides = {"model.min_confidence": 1.0}
    row = Predictor.from_path(archive, overrides=overrides).predict("Red?", "Mars is red.")
    assert (row["abstained"], row["label"]) == (True, None)
    assert (
        row["best_guess"] == Predictor.from_path(archive).predict("Red?", "Mars is red.")["label"]
    )
    allennlp("evaluate", archive, VALIDATION_PATH, "-o", json.dumps(overrides))
    assert json.loads(capsys.readouterr().out)["coverage"] == 0


def test_zero_epoch_run_recalibrates_archive(train, archive, tmp_path):
    settings = {"settings.encoder": str(archive), "settings.epochs": 0}
    settings["settings.validation"] = str(FIXTURES / "claims/train.jsonl")
    before, after = map(
        Predictor.from_path, (archive, train("fever_single_s", tmp_path, **settings))
    )
    assert (before._model.calibration.rows, after._model.calibration.rows) == (16, 48)
    assert before.predict("Red?", "Mars.")["logits"] == after.predict("Red?", "Mars.")["logits"]
