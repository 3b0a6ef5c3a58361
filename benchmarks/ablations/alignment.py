"""Vary one part of sub-part alignment at a time, and score it on SQuAD dev and addSent.

Each variant trains `squad_align_local` with light graphs, and some continue with one epoch of
`squad_align_global`. Its QA model is a `squad_qa_baseline` with the same data and seed.
"""

import argparse
import random
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import batched, product
from typing import Any
from unittest.mock import patch

import numpy as np
import running
import torch

from rationale_plugins.alignment.metrics import compute_squad_scores, contains_answer
from rationale_plugins.alignment.models import subpart_alignment
from rationale_plugins.alignment.modules import oracle
from rationale_plugins.formats.adversarial import find_original_id
from rationale_plugins.formats.questions import Question, read_questions
from rationale_plugins.formats.slices import add_sample_suffix
from rationale_plugins.graphs import building
from rationale_plugins.graphs.pipeline import GraphPipeline

DATA_DIRECTORY = "$RATIONALE_DATA/squad"
BATCH_SIZE = 128
# Each changes the decoding options of a trained model.
DECODINGS: dict[str, dict[str, Any]] = {
    "independent": {"search": "independent"},
    "k=3": {"search": "beam"},
    "k=1": {"search": "beam", "k": 1},
}
# The name of a test set, and a model's answer to one of its questions.
type TestAnswer = tuple[str, Any]


def _keep_wh_oracle() -> Any:
    def compute_oracles(examples: Sequence[Any], *args: Any) -> list[tuple]:
        return [
            tuple(node if index == example.question.wh else None for index, node in enumerate(row))
            for example, row in zip(examples, oracle.compute_oracles(examples, *args), strict=True)
        ]

    return patch.object(subpart_alignment, "compute_oracles", compute_oracles)


def _use_plain_oracle() -> Any:
    return patch.multiple(
        oracle,
        get_stem_set=lambda text: frozenset(re.findall(r"\w+", text.lower())),
        DISTANCE_PENALTY=0,
    )


def _drop_uncovered_words() -> Any:
    return patch.object(building._GraphBuilder, "_iter_uncovered_spans", lambda *_: iter(()))


def _keep_nested_arguments() -> Any:
    def add_frames(builder: Any, frames: Sequence[Any]) -> None:
        builder.roles = {(start, end): building.PREDICATE for (_, start, end), *_ in frames}
        for (_, *predicate), *arguments in frames:
            for role, *span in arguments:
                builder._add_argument(tuple(predicate), role, tuple(span))

    return patch.object(building._GraphBuilder, "add_frames", add_frames)


@dataclass(frozen=True)
class Variant:
    # The number of training questions. The default is `--size`.
    size: int | None = None
    overrides: dict[str, Any] = field(default_factory=dict)
    # The factor on the number of local epochs.
    epoch_factor: int = 1
    create_patch: Callable[[], Any] | None = None


VARIANTS = {
    "baseline": Variant(),
    **{f"{size}_questions": Variant(size) for size in (1500, 3000, 6000)},
    "double_epochs": Variant(epoch_factor=2),
    **{f"scale_{scale}": Variant(overrides={"model.scale": scale}) for scale in (1, 0.04)},
    "plain_oracle": Variant(create_patch=_use_plain_oracle),
    "wh_node_only": Variant(create_patch=_keep_wh_oracle),
    "no_uncovered_words": Variant(create_patch=_drop_uncovered_words),
    "nested_arguments": Variant(create_patch=_keep_nested_arguments),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument(
        "--global-variants", nargs="*", choices=VARIANTS, default=["baseline"], help="add the SVM"
    )
    parser.add_argument("--size", type=int, help="training questions; the default is all")
    parser.add_argument("--epochs", type=int, default=2, help="of the QA and the local models")
    parser.add_argument("--scale", type=float, default=1, help="the baseline's `model.scale`")
    parser.add_argument("--rows", type=int, default=1500, help="of addSent; SQuAD gets half")


def run_variants(args: argparse.Namespace) -> None:
    sizes = dict.fromkeys(VARIANTS[name].size or args.size for name in args.variants)
    for function, names in (_train_reader, sizes), (_train_alignment, args.variants):
        jobs = [(name, seed) for seed in args.seeds for name in names]
        running.run_jobs(partial(function, args), jobs, args.processes, args.directory)


def print_results(results: list[dict[str, Any]]) -> None:
    rows = defaultdict(list)
    for result in results:
        rows[result["variant"], result["system"]].append(result["scores"])
    columns = list(dict.fromkeys(name for result in results for name in result["scores"]))
    print("| Variant | System |", " | ".join(columns), "|")
    for key, runs in sorted(rows.items()):
        cells = (", ".join(f"{run[name]:.1f}" for run in runs if name in run) for name in columns)
        print("|", " | ".join([*key, *cells]), "|")


def _get_overrides(args: argparse.Namespace, size: int | None, seed: int) -> dict[str, Any]:
    path = f"{DATA_DIRECTORY}/train-v1.1.json"
    return {
        "settings.train": add_sample_suffix(path, size, 0) if size else path,
        "settings.seed": seed,
        "settings.encoder": args.encoder,
        "settings.epochs": args.epochs,
        "model.allow_no_answer": False,
    } | args.overrides


def _train_reader(args: argparse.Namespace, size: int | None, seed: int) -> None:
    directory = args.directory / f"reader_{size}_{seed}"
    if not (directory / "model.tar.gz").exists():
        overrides = _get_overrides(args, size, seed)
        model = running.train_config("squad_qa_baseline", overrides, directory)
        test_sets, distractor_offsets = _sample_test_questions(args.rows)
        with torch.no_grad():
            answers = [
                (set_name, answer)
                for set_name, questions in test_sets.items()
                for batch in batched(questions, BATCH_SIZE, strict=False)
                for answer in model(list(batch))["predictions"]
            ]
        variant = "baseline" if size == args.size else f"{size}_questions"
        scores = _score_answers(answers, distractor_offsets)
        running.append_result(
            args.results, variant=variant, system="reader", seed=seed, scores=scores
        )


def _train_alignment(args: argparse.Namespace, name: str, seed: int) -> None:
    variant, directory = VARIANTS[name], args.directory / f"{name}_{seed}"
    if variant.create_patch:
        variant.create_patch().start()
    size = variant.size or args.size
    overrides = _get_overrides(args, size, seed) | {
        "model.scale": args.scale,
        "settings.graphs": "light",
        "settings.reader": str(args.directory / f"reader_{size}_{seed}/model.tar.gz"),
    }
    stages: dict[str, Any] = {"local": {"settings.epochs": variant.epoch_factor * args.epochs}}
    if name in args.global_variants:
        start_from = str(directory / "local/model.tar.gz")
        stages["global"] = {
            "settings.epochs": 1,
            "settings.encoder": None,
            "settings.start_from": start_from,
        }
    test_sets, distractor_offsets = _sample_test_questions(args.rows)
    pipeline = GraphPipeline()
    graphs = {key: list(pipeline.iter_question_graphs(rows)) for key, rows in test_sets.items()}
    for stage, settings in stages.items():
        settings = overrides | variant.overrides | settings
        model = running.train_config(f"squad_align_{stage}", settings, directory / stage)
        for key, answers in _decode_test_sets(model, graphs).items():
            scores = _score_answers(answers, distractor_offsets)
            running.append_result(
                args.results, variant=name, system=f"{stage}, {key}", seed=seed, scores=scores
            )


@torch.no_grad()
def _decode_test_sets(model: Any, test_sets: dict[str, list[Any]]) -> dict[str, list[TestAnswer]]:
    """Return the answers under each of `DECODINGS`. The pair scores are computed once."""
    answers, options = defaultdict(list), replace(model.decoding, alternatives=0)
    for set_name, examples in test_sets.items():
        for batch in batched(examples, BATCH_SIZE, strict=False):
            pair_scores = model.compute_pair_scores(batch)
            for key, changes in DECODINGS.items():
                model.decoding = replace(options, **changes)
                answers[key] += product([set_name], model.decode_answers(batch, *pair_scores))
    return answers


def _sample_test_questions(row_count: int) -> tuple[dict[str, list[Question]], dict[str, int]]:
    """Return the test questions by set, and the offset of each distractor by question id."""
    dev = list(read_questions(f"{DATA_DIRECTORY}/dev-v1.1.json"))
    addsent = {row.id: row for row in read_questions(f"{DATA_DIRECTORY}/addsent.json")}
    # A distractor follows the original context.
    distractor_offsets = {
        question.id: len(addsent[original_id].context.rstrip())
        for question in addsent.values()
        if (original_id := find_original_id(question, addsent))
    }
    adversarial = [addsent[question_id] for question_id in distractor_offsets]
    samples = {
        "SQuAD": random.Random(0).sample(dev, row_count // 2),
        "addSent": random.Random(0).sample(adversarial, row_count),
    }
    return samples, distractor_offsets


def _score_answers(
    answers: list[TestAnswer], distractor_offsets: dict[str, int]
) -> dict[str, float]:
    values = defaultdict(list)
    for set_name, answer in answers:
        question, alignment = answer.example, answer.best.alignment
        values[f"{set_name} F1"].append(compute_squad_scores(answer.text, question.answers)[1])
        if alignment:
            node_text = question.context[slice(*alignment.answer_node)]
            values[f"{set_name} in wh-node"].append(contains_answer(node_text, question.answers))
        if set_name == "addSent" and answer.best.span:
            values["In the distractor"].append(
                answer.best.span[1] > distractor_offsets[question.id]
            )
    return {name: 100 * float(np.mean(scores)) for name, scores in values.items()}
