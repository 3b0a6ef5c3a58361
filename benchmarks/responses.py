"""Measure the `responses` preset on the QA and summary responses of RAGTruth.

    python benchmarks/responses.py predictions.jsonl --precision int8

The file is split by a hash of the source. The preset's weights were fitted on the `tuning` half.
"""

import argparse
import hashlib
import json
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import rationale_plugins as rp
from rationale_plugins.base.calibration import compute_calibration_error
from rationale_plugins.formats.data_directory import expand_path
from rationale_plugins.formats.predictions import ResponsePrediction
from rationale_plugins.verification.metrics import SUPPORTS, ResponseMetrics


def read_split(split: str) -> list[dict]:
    """Return the rows of the `tuning` or `test` half."""
    with Path(expand_path("$RATIONALE_DATA/claims/ragtruth-train.jsonl")).open() as file:
        return [
            row
            for row in map(json.loads, file)
            if int(hashlib.sha256(row["source_id"].encode()).hexdigest(), 16) % 2
            == (split == "test")
        ]


def score_predictions(predictions: list[ResponsePrediction]) -> dict[str, float]:
    """Return the metrics in percent. A claim is unsupported if it overlaps a gold span."""
    metrics = ResponseMetrics()
    # Per claim and per response: (predicted as supported, annotated as supported, confidence).
    outcomes: dict[str, list[tuple[bool, bool, float]]] = defaultdict(list)
    for prediction in predictions:
        spans = prediction.gold_spans or []
        metrics.add_gold(prediction, prediction.gold_label or "", spans)
        outcomes["response"].append(
            (prediction.label == SUPPORTS, not spans, prediction.confidence)
        )
        for claim in prediction.claims:
            is_supported = not any(start < claim.end and claim.start < end for start, end in spans)
            outcomes["claim"].append((claim.label == SUPPORTS, is_supported, claim.confidence))
    scores = metrics.compute_metrics()
    for level, items in outcomes.items():
        predicted, gold, confidences = map(np.array, zip(*items, strict=True))
        scores[f"{level}_calibration_error"] = compute_calibration_error(
            confidences, predicted == gold
        )
        scores[f"{level}_auc"] = roc_auc_score(
            gold, np.where(predicted, confidences, 1 - confidences)
        )
    return {name: round(100 * float(value), 1) for name, value in sorted(scores.items())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("predictions", type=Path, help="reused if it exists, and otherwise written")
    parser.add_argument("--split", choices=["tuning", "test"], default="test")
    parser.add_argument("--precision", default="auto", help="the encoders' `precision`")
    arguments = parser.parse_args()
    if not arguments.predictions.exists():
        checker = rp.load("responses", overrides={"settings.precision": arguments.precision})
        start_time = time.process_time()
        with arguments.predictions.open("w") as file:
            for result in checker.stream(read_split(arguments.split), batch_size=8):
                print(json.dumps(result.row), file=file, flush=True)
        print(f"{time.process_time() - start_time:.0f} CPU seconds")
    groups = defaultdict(list)
    for row in map(json.loads, arguments.predictions.read_text().splitlines()):
        for task in ("all", row["task"]):
            groups[task].append(ResponsePrediction.model_validate(row))
    for task, predictions in groups.items():
        print(task, len(predictions), json.dumps(score_predictions(predictions)))


if __name__ == "__main__":
    main()
