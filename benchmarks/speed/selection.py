"""Time selection through the Python API against its peers, from text to label and sentence."""

import argparse
import random
import statistics
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import harness
import peers
from harness import DEVICE
from transformers import AutoTokenizer

import rationale_plugins as rp
from rationale_plugins.archival import bundle
from rationale_plugins.formats.selection import read_examples

PAPER, DEFAULT, BF16, FP32 = "The paper's way", "Ours, default", "Ours, bf16", "Ours, fp32"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("archive", help="a one-sentence BERT selector; its screen is also timed")
    parser.add_argument("--sets", nargs="+", default=["fever", "multirc", "movies", "boolq"])
    parser.add_argument("--sentences", type=int, default=1000, help="approximate, for each set")
    parser.add_argument("--recall", type=float, default=0.995, help="of the screen")
    parser.add_argument("--rounds", type=int, default=2)


def build_selector(archive: str, precision: str, recall: float = 1) -> harness.System:
    overrides = {"model.encoder.precision": precision, "model.screen_recall": recall}
    model = rp.load(archive, overrides=overrides)
    labels = model.predictor._model.labels

    def get_selection(row: dict[str, Any]) -> tuple[int, int]:
        return labels.index(row["label"]), row["rationale"][0]["index"] if row["rationale"] else -1

    return lambda rows: [get_selection(result.row) for result in model.stream(rows)]


def run_benchmark(args: argparse.Namespace) -> None:
    predictor = rp.load(args.archive, cuda_device=-1).predictor
    sample_rows = partial(_sample_rows, predictor._dataset_reader)
    with TemporaryDirectory() as directory:
        builders = _get_builders(args, predictor._model, Path(directory), sample_rows)
        with harness.start_workers(builders) as workers:
            paper_worker = {PAPER: workers.pop(PAPER)} if PAPER in workers else {}
            harness.measure_systems(workers, sample_rows("fever", args.sentences // 10, 1), 512)
            peak_flops = harness.measure_peak_flops()
            print(f"The bf16 peak is {peak_flops / 1e9:.0f} GFLOP/s")
            harness.print_header(
                "Set", "System", "Rows a second", "Default's speedup", "GB", "As fp32", "Of peak"
            )
            for set_name in args.sets:
                rows = sample_rows(set_name, args.sentences, 0)
                measured = harness.measure_systems(workers, rows, -(-len(rows) // args.rounds))
                if set_name == args.sets[0]:
                    measured |= harness.measure_systems(
                        paper_worker, rows[: min(len(rows) // 4, 60)], 1
                    )
                flops = _count_flops(predictor, rows) / measured[BF16].seconds
                for name, measurement in measured.items():
                    harness.print_row(
                        f"{set_name} ({len(rows)})",
                        name,
                        measurement.rate,
                        measured[DEFAULT].rate / measurement.rate,
                        measurement.gigabytes,
                        harness.format_agreement(measurement.results, measured[FP32].results),
                        f"{flops / peak_flops:.0%}" if name == BF16 else "",
                    )
            harness.print_header("One row a call", "Median ms")
            rows = sample_rows("fever", 130 if DEVICE == "cpu" else 2000, 2)
            for name, worker in workers.items():
                calls = [harness.measure_systems({name: worker}, [row], 1)[name] for row in rows]
                harness.print_row(name, 1000 * statistics.median(call.seconds for call in calls))


def _get_builders(
    args: argparse.Namespace, model: Any, directory: Path, sample_rows: Any
) -> dict[str, Any]:
    tokenizer = AutoTokenizer.from_pretrained(bundle.resolve_source(args.archive, None))
    peers.export_checkpoint(model, tokenizer, directory)
    builders = {
        DEFAULT: partial(build_selector, args.archive, "auto"),
        BF16: partial(build_selector, args.archive, "bf16"),
        FP32: partial(build_selector, args.archive, "fp32"),
    }
    if model.screen:
        builders["Ours, screened"] = partial(build_selector, args.archive, "int8", args.recall)
    batched_peers = {"CrossEncoder, bf16": partial(peers.build_cross_encoder, directory)}
    if DEVICE == "cpu":
        peers.export_onnx(directory)
        builders["Ours, int8"] = partial(build_selector, args.archive, "int8")
        builders[PAPER] = partial(peers.build_paper_baseline, directory)
        for precision in ("int8", "fp32"):
            builder = partial(peers.build_onnx_runtime, directory, precision)
            batched_peers[f"ONNX Runtime, {precision}"] = builder
    tuning_rows = sample_rows("fever", args.sentences // 4, 3)
    for name, builder in batched_peers.items():
        builders[name] = harness.bind_best_batch_size(name, builder, tuning_rows)
    return builders


def _sample_rows(
    reader: Any, set_name: str, sentence_count: int, seed: int
) -> list[dict[str, Any]]:
    examples, rows = list(read_examples(f"$RATIONALE_DATA/{set_name}/val.jsonl")), []
    for example in random.Random(seed).sample(examples, len(examples)):
        texts = [
            reader._normalize_text(text) for text in example.document.sentences if text.strip()
        ]
        rows.append({"query": reader._normalize_text(example.query), "document": texts})
        if (sentence_count := sentence_count - len(texts)) <= 0:
            break
    return rows


def _count_flops(predictor: Any, rows: Sequence[Any]) -> float:
    """Count the matrix multiplications, with no padding and only `[CLS]` in the last layer."""
    config = predictor._model.encoder.transformer.config
    width, depth = config.hidden_size, config.num_hidden_layers
    token_flops = 2 * width * (4 * width + 2 * config.intermediate_size)
    candidates = [instance["rows"].metadata for instance in predictor.parse_instances(rows)]
    lengths = [len(sequence.ids) for example in candidates for sequence in example.build_inputs()]
    return sum(
        (depth - 1) * n * (token_flops + 4 * n * width) + token_flops + (n - 1) * 4 * width**2
        for n in lengths
    )
