"""Time the presets' three encoders against other runtimes, from text pairs to their outputs."""

import argparse
import random
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import harness
import numpy as np
import runtimes
import torch
from runtimes import NLI_CHECKPOINT, QA_CHECKPOINT, RANKER_CHECKPOINT, Pairs
from transformers import AutoModelForQuestionAnswering, AutoModelForSequenceClassification

from rationale_plugins.common.allocator import raise_malloc_thresholds
from rationale_plugins.encoding import checkpoints
from rationale_plugins.encoding.classifying import ClassifyingEncoder
from rationale_plugins.encoding.encoder import Encoder
from rationale_plugins.encoding.tokenizer import WordpieceTokenizer
from rationale_plugins.formats.questions import read_questions
from rationale_plugins.formats.selection import read_examples

CHECKPOINTS = {"nli": NLI_CHECKPOINT, "ranker": RANKER_CHECKPOINT, "qa": QA_CHECKPOINT}
DEFAULT, FP32 = "Ours auto", "PyTorch fp32"
_NLI_SENTENCE_COUNT = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoders", nargs="+", choices=CHECKPOINTS, default=list(CHECKPOINTS))
    parser.add_argument("--rows", type=int, default=64, help="FEVER claims or SQuAD questions")
    parser.add_argument("--single-rows", type=int, default=5, help="rows that are timed alone")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument(
        "--batch-sizes", type=int, nargs="+", default=[4, 16], help="a peer gets its fastest"
    )
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    parser.add_argument("--onnx-directory", type=Path, default=runtimes.DEFAULT_ONNX_DIRECTORY)


def run_benchmark(args: argparse.Namespace) -> None:
    raise_malloc_thresholds()
    torch.set_grad_enabled(False)
    for name in args.encoders:
        checkpoint, rows = CHECKPOINTS[name], _sample_rows(name, args.rows)
        systems = _build_our_systems(checkpoint)
        for runtime in runtimes.RUNTIMES:
            predict = runtimes.load_runtime(runtime, checkpoint, args.onnx_directory)
            systems[runtime] = [partial(predict, batch_size=size) for size in args.batch_sizes]
        print(f"\n{checkpoint}: {len(rows)} rows, {sum(map(len, rows))} pairs")
        _compare_systems(systems, rows, args, partial(_get_decisions, name, rows))


def _compare_systems(
    systems: dict[str, list[Callable[[Pairs], Any]]],
    rows: list[Pairs],
    args: argparse.Namespace,
    get_decisions: Callable[[list[Any]], list[Any]],
) -> None:
    """Print a table of `systems`, each of which has a function for each batch size."""
    clock = time.process_time if args.cpu_time else time.perf_counter
    for variants in systems.values():
        variants[0](rows[0])
    seconds = {name: np.zeros(len(variants)) for name, variants in systems.items()}
    outputs: dict[str, list[Any]] = {name: [] for name in systems}
    for indices in np.array_split(range(len(rows)), args.rounds):
        pairs = list(chain.from_iterable(rows[index] for index in indices))
        for name, variants in systems.items():
            runs = [harness.measure_time(partial(predict, pairs), clock) for predict in variants]
            seconds[name] += [duration for duration, _ in runs]
            outputs[name].extend(runs[0][1])
    latencies: dict[str, list[float]] = {name: [] for name in systems}
    for row in rows[: args.single_rows]:
        for name, variants in systems.items():
            durations = [harness.measure_time(partial(each, row), clock)[0] for each in variants]
            latencies[name].append(min(durations))
    harness.print_header("System", "Pairs a second", "Our speedup", "One row, ms", "As fp32")
    for name in systems:
        harness.print_row(
            name,
            len(outputs[name]) / seconds[name].min(),
            seconds[name].min() / seconds[DEFAULT].min(),
            1000 * statistics.median(latencies[name]),
            harness.format_agreement(get_decisions(outputs[name]), get_decisions(outputs[FP32])),
        )


def _build_our_systems(checkpoint: str) -> dict[str, list[Callable[[Pairs], Any]]]:
    is_qa = checkpoint == QA_CHECKPOINT
    model_class = AutoModelForQuestionAnswering if is_qa else AutoModelForSequenceClassification
    model = checkpoints.load_model(checkpoint, checkpoints.load_config(checkpoint), model_class)
    model, tokenizer = model.to(harness.DEVICE), WordpieceTokenizer(checkpoint, 512)

    def predict_pairs(encoder: Encoder, pairs: Pairs) -> Any:
        ids = tokenizer(list(chain.from_iterable(pairs)))
        sequences = list(map(tokenizer.layout.build_pair, ids[::2], ids[1::2], strict=True))
        if not is_qa:
            return encoder(sequences).cpu().numpy()
        logits = model.qa_outputs(encoder.encode_tokens(sequences)).cpu()
        windows = logits.split([len(sequence.ids) for sequence in sequences])
        return [runtimes.find_best_span(window.numpy())[1] for window in windows]

    encoder_class = Encoder if is_qa else ClassifyingEncoder
    return {
        f"Ours {precision}": [partial(predict_pairs, encoder_class(model, precision).eval())]
        for precision in (("auto", "bf16", "int8") if harness.DEVICE == "cpu" else ("auto",))
    }


def _sample_rows(name: str, row_count: int) -> list[Pairs]:
    """Return the pairs that the encoder `name` reads for each of `row_count` random rows."""
    if name == "qa":
        questions = read_questions("$RATIONALE_DATA/squad/dev-v1.1.json")
        rows = [[(question.question, question.context)] for question in questions]
    else:
        rows = []
        for example in read_examples("$RATIONALE_DATA/fever/val.jsonl"):
            sentences = [text for text in example.document.sentences if text.strip()]
            if name == "nli":
                rows.append([(" ".join(sentences[:_NLI_SENTENCE_COUNT]), example.query)])
            else:
                rows.append([(example.query, sentence) for sentence in sentences])
    return random.Random(0).sample(rows, row_count)


def _get_decisions(name: str, rows: Sequence[Pairs], outputs: list[Any]) -> list[Any]:
    """Return each row's answer span, label or best sentence, given the `outputs` of its pairs."""
    if name == "qa":
        return outputs
    ends = np.cumsum([len(row) for row in rows])
    return [logits.argmax() for logits in np.split(np.stack(outputs), ends[:-1])]
