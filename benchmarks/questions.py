"""Compare the `questions` preset with its QA checkpoint alone: F1, and CPU time per question.

SQuAD's dev sets are split by article, and the other sets by context, into a tuning half and a
reporting half.

Usage: python benchmarks/questions.py [--checkpoint NAME] [--precision NAME] [--size N] [SET ...]
"""

import argparse
import hashlib
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from statistics import fmean
from typing import Any

import torch

from rationale_plugins.alignment.metrics import compute_squad_scores
from rationale_plugins.alignment.modules.distractors import add_distractors
from rationale_plugins.api.presets import load_archive
from rationale_plugins.formats import adversarial, jsonl
from rationale_plugins.formats.data_directory import expand_path
from rationale_plugins.formats.questions import Question, read_questions
from rationale_plugins.formats.words import get_content_stems
from rationale_plugins.graphs.pipeline import GraphPipeline

DATA_DIRECTORY = "$RATIONALE_DATA"
SQUAD_1, SQUAD_2 = "squad/dev-v1.1.json", "squad/dev-v2.0-half.json"
BATCH_SIZE = 32


@cache
def read_titles() -> dict[str, str]:
    """Map the ids of SQuAD's dev questions to the titles of their articles."""
    return {
        entry["id"]: article["title"]
        for name in (SQUAD_1, SQUAD_2)
        for article in jsonl.read_json(expand_path(f"{DATA_DIRECTORY}/{name}"))["data"]
        for paragraph in article["paragraphs"]
        for entry in paragraph["qas"]
    }


def get_document_key(question: Question) -> str:
    return read_titles().get(str(question.id).split("-")[0], question.context)


@cache
def read_half(name: str, is_tuning: bool = False) -> list[Question]:
    """Return the tuning or the reporting half of the file `name`, shuffled."""
    questions = [
        question
        for question in read_questions(f"{DATA_DIRECTORY}/{name}")
        if hashlib.sha256(get_document_key(question).encode()).digest()[0] % 2 == is_tuning
    ]
    random.Random(0).shuffle(questions)
    return questions


def build_addsent(size: int) -> list[Question]:
    """Return adversarial questions, each with its distractor at a random sentence boundary."""
    questions, generator = read_half("squad/addsent.json"), random.Random(0)
    by_id = {question.id: question for question in questions}
    return [
        # A fraction of 1 is the end of the context.
        next(adversarial.move_distractors([original, variant], min(generator.uniform(0, 1.2), 1)))
        for variant in questions
        if (original := by_id[variant.id.split("-")[0]]) is not variant
    ][:size]


def build_other_paragraph(size: int) -> list[Question]:
    """Add the article's paragraph that has the most question words and no gold answer."""
    questions, generator, results = read_half(SQUAD_1), random.Random(0), []
    for question in questions[:size]:
        title, query_terms = get_document_key(question), get_content_stems(question.question)
        paragraphs = {other.context for other in questions if get_document_key(other) == title}
        candidates = [text for text in paragraphs if not any(map(text.count, question.answers))]
        if candidates:
            text = max(sorted(candidates), key=lambda x: len(query_terms & get_content_stems(x)))
            offset = generator.choice([0, len(question.context)])
            results.append(adversarial.insert_sentence(question, text, offset))
    return results


def build_synthetic(size: int) -> list[Question]:
    examples = list(GraphPipeline().iter_question_graphs(read_half(SQUAD_1)[:size]))
    pairs = zip(add_distractors(examples, 1), examples, strict=True)
    return [question for question, (gold, *_) in pairs if question.context != gold.context]


def build_long_document(size: int) -> list[Question]:
    """Ask each question of all paragraphs of SQuAD 1.1 dev, as one text."""
    paragraphs = (question.context for question in read_questions(f"{DATA_DIRECTORY}/{SQUAD_1}"))
    context = "\n\n".join(dict.fromkeys(paragraphs))
    return [replace(gold, context=context, answer_spans=()) for gold in read_half(SQUAD_1)[:size]]


BUILDERS: dict[str, Callable[[int], list[Question]]] = {
    "squad2": lambda size: read_half(SQUAD_2)[:size],
    "squad1": lambda size: read_half(SQUAD_1)[:size],
    "shifts": lambda size: read_half("squad/squadshifts-new_wiki.json")[:size],
    "bioasq": lambda size: read_half("mrqa/BioASQ.jsonl.gz")[:size],
    "nq": lambda size: read_half("squad/nq-qed-dev.json")[:size],
    "addsent": build_addsent,
    "paragraph": build_other_paragraph,
    "synthetic": build_synthetic,
    "long": build_long_document,
}


def load_systems(checkpoint: str, precision: str) -> dict[str, Any]:
    """Return the archives of the plain QA model and of the preset, which caches its graphs."""
    common = {"settings.encoder": checkpoint, "settings.precision": precision}
    plain = {"model.type": "qa_baseline"}
    graph_cache = {"dataset_reader.graphs.cache": f"{DATA_DIRECTORY}/graph_cache.sqlite"}
    reader = {"dataset_reader": {"type": "questions", "max_context_characters": 6000}}
    return {
        "reader": load_archive("questions", overrides=common | plain | reader),
        "preset": load_archive("questions", overrides=common | graph_cache),
    }


@torch.inference_mode()
def compare_systems(systems: dict[str, Any], questions: Sequence[Question]) -> str:
    """Run `systems` on alternating batches of `questions`, and format their results."""
    list(systems["preset"].dataset_reader.build_instances(questions))  # Fills the graph cache.
    answers: dict[str, list[Any]] = {name: [] for name in systems}
    seconds = dict.fromkeys(systems, 0.0)
    for start in range(0, len(questions), BATCH_SIZE):
        for name, archive in systems.items():
            start_time = time.process_time()
            instances = archive.dataset_reader.build_instances(questions[start:][:BATCH_SIZE])
            examples = [instance["rows"].metadata for instance in instances]
            answers[name] += [answer.to_json() for answer in archive.model(examples)["predictions"]]
            seconds[name] += time.process_time() - start_time
    cells = []
    for name, predictions in answers.items():
        always_f1, default_f1 = (
            100 * fmean(compute_squad_scores(row["answer"], gold.answers)[1] for row, gold in pairs)
            for pairs in (
                zip((row.get("best_guess", row) for row in predictions), questions, strict=True),
                zip(predictions, questions, strict=True),
            )
        )
        milliseconds = 1000 * seconds[name] / len(questions)
        cells.append(
            f"{name}: always {always_f1:.1f}, default {default_f1:.1f}, {milliseconds:.0f} ms"
        )
    return f"{len(questions)} questions; " + "; ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", choices=BUILDERS)
    parser.add_argument("--checkpoint", default="deepset/roberta-base-squad2")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--size", type=int, default=900)
    args = parser.parse_args()
    systems = load_systems(args.checkpoint, args.precision)
    for name in args.sets or BUILDERS:
        print(f"{name}: {compare_systems(systems, BUILDERS[name](args.size))}", flush=True)


if __name__ == "__main__":
    main()
