"""Vary one part of `multirc_two_s` at a time, and track how often it selects two sentences."""

import argparse
import random
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import batched
from typing import Any
from unittest.mock import patch

import running
import torch
from allennlp.training import TrainerCallback
from torch import Tensor

from rationale_plugins.formats.selection import read_examples
from rationale_plugins.selection.metrics import SelectionMetrics
from rationale_plugins.selection.models.sentence_selector import SentenceSelector
from rationale_plugins.selection.modules import losses

VALIDATION_PATH = "$RATIONALE_DATA/multirc/val.jsonl"
METRIC_NAMES = ("pairs", "accuracy", "rationale_precision", "rationale_f1", "accuracy_full")
LARGE_BATCHES = {
    "settings.batch_size": 16,
    "settings.learning_rate": 2e-5,
    "trainer.optimizer.correct_bias": True,
}


def _drop_before_pooling() -> Any:
    compute_logits = SentenceSelector._compute_logits
    return patch.multiple(
        SentenceSelector,
        _compute_logits=lambda model, batch, rows: compute_logits(
            model, batch, model.dropout(rows)
        ),
        _classify_pooled=lambda model, rows, members: model.classifier(rows[members].amax(1)),
    )


def _drop_target_loss() -> Any:
    return patch.object(losses, "combine_losses", lambda _, rationale_loss, __: rationale_loss)


def _balance_negatives_by_size() -> Any:
    """Give the single sentences and the pairs half of the negatives' weight each."""

    def compute_loss(
        model: Any, rationales: Any, logits: Tensor, mask: Tensor, labels: Tensor
    ) -> Tensor:
        counts = [len(row.sentences) for row in rationales.rows]
        is_single = torch.arange(mask.size(1)) <= torch.tensor(counts)[:, None]
        is_single = is_single.to(mask.device)
        gold_mask = torch.from_numpy(rationales.compute_gold_mask()).to(mask.device)
        temperatures = model.temperature, model.label_temperature
        single_loss, pair_loss = (
            losses.compute_rationale_loss(logits, mask & subset, labels, gold_mask)
            for subset in (is_single, ~is_single)
        )
        target_loss = losses.compute_target_loss(logits, mask, labels, *temperatures)
        return losses.combine_losses(target_loss, (single_loss + pair_loss) / 2, gold_mask)

    return patch.object(SentenceSelector, "_compute_loss", compute_loss)


@dataclass(frozen=True)
class Variant:
    overrides: dict[str, Any] = field(default_factory=dict)
    create_patch: Callable[[], Any] | None = None


VARIANTS = {
    "paper": Variant(),
    "dropout_before_pooling": Variant(create_patch=_drop_before_pooling),
    "large_batches": Variant(LARGE_BATCHES),
    "large_batches_no_target_loss": Variant(LARGE_BATCHES, _drop_target_loss),
    "large_batches_balanced_sizes": Variant(LARGE_BATCHES, _balance_negatives_by_size),
    "large_batches_fast_head": Variant(
        LARGE_BATCHES | {"trainer.optimizer.parameter_groups": [[["^classifier"], {"lr": 1e-3}]]}
    ),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--rows", type=int, default=800, help="sampled from the validation file")
    parser.add_argument("--interval", type=int, default=6000, help="training rows between scores")


def run_variants(args: argparse.Namespace) -> None:
    jobs = [(name, seed) for seed in args.seeds for name in args.variants]
    running.run_jobs(partial(_train_variant, args), jobs, args.processes, args.directory)


def print_results(results: list[dict[str, Any]]) -> None:
    print("| Variant | Seed | Training rows |", " | ".join(METRIC_NAMES), "|")
    for result in sorted(results, key=lambda result: (result["variant"], result["seed"])):
        cells = [result["variant"], str(result["seed"]), str(result["row_count"])]
        print("|", " | ".join(cells + [f"{result[name]:.1f}" for name in METRIC_NAMES]), "|")


def _train_variant(args: argparse.Namespace, name: str, seed: int) -> None:
    variant, directory = VARIANTS[name], args.directory / f"{name}_{seed}"
    if variant.create_patch:
        variant.create_patch().start()
    examples = random.Random(0).sample(list(read_examples(VALIDATION_PATH)), args.rows)

    @TrainerCallback.register("score_pairs")
    class ScoringCallback(TrainerCallback):
        row_count = 0

        def on_batch(self, trainer: Any, inputs: list[Any], *_: Any, **__: Any) -> None:
            batch_size = len(inputs[0]["rows"])
            self.row_count += batch_size
            if self.row_count % args.interval < batch_size:
                scores = _score_model(trainer.model, trainer.data_loader.reader, examples)
                running.append_result(
                    args.results, variant=name, seed=seed, row_count=self.row_count, **scores
                )

    overrides = {"settings.seed": seed, "settings.encoder": args.encoder} | variant.overrides
    overrides |= args.overrides | {"trainer.callbacks": ["score_pairs"]}
    running.train_config("multirc_two_s", overrides, directory)
    shutil.rmtree(directory)


@torch.no_grad()
def _score_model(model: Any, reader: Any, examples: list[Any]) -> dict[str, float]:
    metrics = SelectionMetrics()
    model.eval()
    for batch in batched(map(reader.build_candidates, examples), 64, strict=False):
        for decision in model(list(batch))["predictions"]:
            example = decision.example
            metrics.add_example(example.label, decision.label, example.evidence, decision.rationale)
            metrics.add_values(pairs=len(decision.rationale) == 2)
    model.train()
    scores = metrics.compute_metrics()
    return {name: 100 * scores[name] for name in METRIC_NAMES}
