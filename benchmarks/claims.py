"""Measure a claim checker on samples of public claim verification sets.

    python benchmarks/claims.py claims wice scifact --count 100

Each file is split by a hash of the document. The preset's weights were fitted on the `tuning` half.
The model `baseline` has the preset's NLI checkpoint classify the ranker's five best sentences.
"""

import argparse
import hashlib
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

import rationale_plugins as rp
from rationale_plugins.base.calibration import compute_calibration_error
from rationale_plugins.base.encoder_config import EncoderConfig
from rationale_plugins.common.configs import load_config
from rationale_plugins.formats.data_directory import expand_path
from rationale_plugins.formats.selection import parse_example
from rationale_plugins.selection.metrics import SelectionMetrics
from rationale_plugins.verification.modules.relations import DEFAULT_LABELS

FILES = {
    "wice": "wice-dev",
    "scifact": "scifact-train",
    "contractnli": "contractnli-dev",
    "expertqa": "expertqa-dev",
    "fool_me_twice": "fool_me_twice-dev",
    "vitaminc": "vitaminc-sample",
}
BASELINE_SENTENCE_COUNT = 5

type Row = dict[str, Any]


def compute_hash(text: str) -> int:
    return int(hashlib.sha256(text.encode()).hexdigest(), 16)


def read_sample(name: str, split: str, count: int) -> list[Row]:
    """Return `count` rows of the `tuning` or `test` half of the set `name`."""

    def is_in_split(row: Row) -> bool:
        document = row["documents"][0]
        key = document.get("title") or document.get("text") or " ".join(document["sentences"])
        return compute_hash(key) % 2 == (split == "test")

    with Path(expand_path(f"$RATIONALE_DATA/claims/{FILES[name]}.jsonl")).open() as file:
        rows = filter(is_in_split, map(json.loads, file))
        return sorted(rows, key=lambda row: compute_hash(str(row["id"])))[:count]


class Baseline:
    """Retrieval and one NLI pass, with no titles, context, agreement or pruning."""

    def __init__(self, overrides: dict[str, str]) -> None:
        model_config = load_config("presets/claims", overrides).params["model"]
        configs = {key: EncoderConfig(**model_config[key]) for key in ("ranker", "encoder")}
        self._models = {
            key: (config.build_encoder(None, with_head=True), config.build_tokenizer(None, 512))
            for key, config in configs.items()
        }

    @torch.no_grad()
    def _encode_pairs(self, key: str, pairs: list[tuple[str, str]]) -> torch.Tensor:
        encoder, tokenizer = self._models[key]
        return encoder([tokenizer.layout.build_pair(*tokenizer(pair)) for pair in pairs])

    def predict_rows(self, rows: list[Row]) -> Iterator[Row]:
        for encoder, _ in self._models.values():
            encoder.eval()
        class_names = self._models["encoder"][0].transformer.config.id2label
        for row in rows:
            example = parse_example(row, row["id"])
            sentences = example.document.sentences
            indices = [i for i in range(len(sentences)) if i not in example.document.titles]
            scores = self._encode_pairs("ranker", [(example.query, sentences[i]) for i in indices])
            ranking = scores[:, 0].argsort(descending=True)[:BASELINE_SENTENCE_COUNT]
            selected = sorted(indices[position] for position in ranking)
            premise = " ".join(sentences[index] for index in selected)
            probabilities = self._encode_pairs("encoder", [(premise, example.query)])[0].softmax(0)
            yield {
                "label": DEFAULT_LABELS[class_names[int(probabilities.argmax())]],
                "confidence": probabilities.max().item(),
                "rationale": [{"index": index} for index in selected],
                "gold_label": example.label,
                "gold_evidence": example.evidence,
            }


def score_predictions(predictions: list[Row]) -> dict[str, float]:
    """Return the metrics in percent. If the set has two labels, so do the predictions."""
    gold = np.array([row["gold_label"] for row in predictions])
    predicted = np.array([row["label"] for row in predictions], object)
    is_supported = gold == "SUPPORTS"
    if "NOT ENOUGH INFO" not in gold:
        predicted[predicted != "SUPPORTS"] = gold[~is_supported][0]
    evidence_metrics = SelectionMetrics()
    for row, label in zip(predictions, predicted, strict=True):
        rationale = tuple(sentence["index"] for sentence in row["rationale"])
        evidence_metrics.add_example(row["gold_label"], label, row.get("gold_evidence"), rationale)
    metrics = evidence_metrics.compute_metrics()
    is_binary_correct = (predicted == "SUPPORTS") == is_supported
    scores = {
        "balanced_accuracy": np.mean(
            [is_binary_correct[is_supported].mean(), is_binary_correct[~is_supported].mean()]
        ),
        "accuracy": metrics["accuracy"],
    }
    if "NOT ENOUGH INFO" in gold:
        confidences = np.array([row["confidence"] for row in predictions])
        scores["calibration_error"] = compute_calibration_error(confidences, predicted == gold)
    if any(has_evidence := [bool(row.get("gold_evidence")) for row in predictions]):
        accuracy = (predicted == gold)[has_evidence].mean()
        scores["gold_sentence_if_correct"] = metrics["accuracy_part"] / accuracy
        scores |= {name: metrics[name] for name in ("rationale_precision", "rationale_recall")}
    return {name: round(100 * float(value), 1) for name, value in scores.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="`baseline`, or anything that rp.load accepts")
    parser.add_argument("sets", nargs="*", choices=FILES, help="the default is all")
    parser.add_argument("--split", choices=["tuning", "test"], default="test")
    parser.add_argument("--count", type=int, default=100, help="claims per set")
    parser.add_argument("--output-directory", type=Path, help="where to save the predictions")
    parser.add_argument("--precision", default="auto", help="the encoders' `precision`")
    arguments = parser.parse_args()
    overrides = {"model.encoder.precision": arguments.precision}
    is_baseline = arguments.model == "baseline"
    model = Baseline(overrides) if is_baseline else rp.load(arguments.model, overrides=overrides)
    for name in arguments.sets or FILES:
        rows, start_time = read_sample(name, arguments.split, arguments.count), time.process_time()
        if isinstance(model, Baseline):
            predictions = list(model.predict_rows(rows))
        else:
            predictions = [result.row for result in model.stream(rows)]
        costs = {
            "sentences": np.mean([len(row["rationale"]) for row in predictions]).round(1),
            "cpu_seconds_per_claim": round((time.process_time() - start_time) / len(rows), 2),
        }
        print(name, len(rows), json.dumps(score_predictions(predictions) | costs), flush=True)
        if arguments.output_directory:
            arguments.output_directory.mkdir(parents=True, exist_ok=True)
            lines = (json.dumps(row) + "\n" for row in predictions)
            (arguments.output_directory / f"{name}.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    main()
