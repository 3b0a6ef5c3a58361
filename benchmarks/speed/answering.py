"""Time answering against a Hugging Face QA model, and from raw text against upstream predictors."""

import argparse
import random
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from tempfile import TemporaryDirectory
from typing import Any

import annotators
import harness
import runtimes
import torch
from allennlp.predictors import Predictor
from transformers import AutoConfig, AutoModelForQuestionAnswering, AutoTokenizer

import rationale_plugins as rp
from rationale_plugins.archival import bundle
from rationale_plugins.formats.questions import read_questions
from rationale_plugins.graphs.spacy_models import DEFAULT_MODEL, EntityTagger, Parser

SETS = {"SQuAD": "squad/dev-v1.1.json", "BioASQ": "mrqa/BioASQ.jsonl.gz"}
_INT8_OVERRIDES = {f"model.{block}.precision": "int8" for block in ("encoder", "reader")}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("archive", help="an alignment model whose reader has its encoder's size")
    parser.add_argument("--annotators", nargs=2, metavar=("SRL", "COREF"), help="for raw text")
    parser.add_argument("--words", type=int, default=80_000, help="about how many to read a set")


def build_aligner(archive: str, overrides: dict[str, Any]) -> harness.System:
    model = rp.load(archive, overrides=overrides)
    return lambda rows: [result.answer for result in model.stream(rows)]


def build_qa_model(archive: str, dtype: torch.dtype, batch_size: int) -> harness.System:
    """Return a QA model of the same size, with random weights and length-sorted windows."""
    source = bundle.resolve_source(archive, None)
    model = AutoModelForQuestionAnswering.from_config(
        AutoConfig.from_pretrained(source, num_labels=2), dtype=dtype
    )
    tokenizer, forward = AutoTokenizer.from_pretrained(source), runtimes.create_torch_forward(model)
    return lambda rows: runtimes.find_answers(
        tokenizer, forward, [(row["question"], row["context"]) for row in rows], batch_size
    )


def build_upstream_pipeline(archive: str, srl: str, coref: str) -> harness.System:
    """Annotate each distinct text once, and encode each question in fp32, with no search."""
    frames, clusters = Predictor.from_path(srl), Predictor.from_path(coref)
    parser, entities = Parser(DEFAULT_MODEL), EntityTagger(DEFAULT_MODEL)
    encode = build_qa_model(archive, torch.float32, 1)

    def answer_questions(rows: Sequence[Any]) -> list[Any]:
        parses = parser(list({row[name] for row in rows for name in ("question", "context")}))
        entities(parses)
        for parse in parses:
            annotators.predict_upstream_frames(frames, parse)
            annotators.predict_upstream_clusters(clusters, parse)
        return encode(rows)

    return answer_questions


def run_benchmark(args: argparse.Namespace) -> None:
    harness.print_header("Set", "System", "Questions a second", "Ratio to ours", "GB")
    with TemporaryDirectory() as directory:
        cached = {"dataset_reader.graphs.cache": f"{directory}/cache"}
        plain = partial(build_qa_model, args.archive, torch.bfloat16)
        tuning = _sample_rows("SQuAD", args.words // 4, seed=2)
        builders = {
            "Ours, cached graphs": partial(build_aligner, args.archive, cached),
            "Ours, cached, int8": partial(build_aligner, args.archive, cached | _INT8_OVERRIDES),
            "A plain reader, bf16": harness.bind_best_batch_size("The plain reader", plain, tuning),
        }
        pipeline = rp.load(
            args.archive, cuda_device=-1, overrides=cached
        ).predictor._dataset_reader._graphs
        for name in SETS:
            pipeline.annotate_texts(
                text for row in _sample_rows(name, args.words) for text in row.values()
            )
        _compare_systems(builders, args.words)
    if args.annotators:
        graphs = {
            f"dataset_reader.graphs.{layer}": {"type": annotator_type, "archive": path}
            for layer, annotator_type, path in zip(
                ("frames", "coreference"), ("srl", "coref"), args.annotators, strict=True
            )
        }
        builders = {
            "Ours, raw text": partial(
                build_aligner, args.archive, graphs | {"dataset_reader.graphs.cache": None}
            ),
            "Upstream predictors": partial(build_upstream_pipeline, args.archive, *args.annotators),
        }
        _compare_systems(builders, args.words // 4)


def _compare_systems(builders: dict[str, Any], word_count: int) -> None:
    with harness.start_workers(builders) as workers:
        harness.measure_systems(workers, _sample_rows("SQuAD", 1, seed=1)[:2], 2)
        for name in SETS:
            rows = _sample_rows(name, word_count)
            measurements = harness.measure_systems(workers, rows, -(-len(rows) // 2))
            our_rate = next(iter(measurements.values())).rate
            for system, measurement in measurements.items():
                rate, gigabytes = measurement.rate, measurement.gigabytes
                harness.print_row(f"{name} ({len(rows)})", system, rate, rate / our_rate, gigabytes)


def _sample_rows(name: str, word_count: int, seed: int = 0) -> list[dict[str, str]]:
    """Return random passages, each with all of its questions, up to `word_count` words."""
    questions = read_questions(f"$RATIONALE_DATA/{SETS[name]}")
    passages, rows = (
        [
            list(passage_questions)
            for _, passage_questions in groupby(questions, lambda row: row.context)
        ],
        [],
    )
    for passage_questions in random.Random(seed).sample(passages, len(passages)):
        rows += [{"question": row.question, "context": row.context} for row in passage_questions]
        if (
            word_count := word_count
            - len(passage_questions) * len(passage_questions[0].context.split())
        ) <= 0:
            break
    return rows
