"""Time the command line against the Python API at several input sizes, and dataset reading."""

import argparse
import os
import random
import subprocess
import sys
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import harness

import rationale_plugins as rp
from rationale_plugins.formats.data_directory import expand_path
from rationale_plugins.formats.selection import read_examples

FEVER = "$RATIONALE_DATA/fever"
_READER_SCRIPT = """
import sys
from allennlp.data import DatasetReader, Vocabulary
from allennlp.data.data_loaders import MultiProcessDataLoader
reader = DatasetReader.by_name("sentence_candidates")(sys.argv[1])
loader = MultiProcessDataLoader(reader, sys.argv[2], batch_size=8, quiet=True)
loader.index_with(Vocabulary.from_instances(loader.iter_instances()))
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("archive", help="a selector")
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument(
        "--reader-rows", type=int, default=98_000, help="as in FEVER's training set"
    )


def run_process(*arguments: str) -> tuple[float, float]:
    """Run Python with `arguments`, and return its seconds and peak gigabytes."""
    child = subprocess.Popen([sys.executable, *arguments], stderr=subprocess.DEVNULL)
    seconds, (_, status, usage) = harness.measure_time(lambda: os.wait4(child.pid, 0))
    assert status == 0, arguments
    return seconds, usage.ru_maxrss / 1e6


def run_benchmark(args: argparse.Namespace) -> None:
    with TemporaryDirectory() as directory:
        harness.print_header("Work", "Seconds", "GB")
        for source in Path(expand_path(FEVER)).glob("docs*"):
            Path(directory, source.name).symlink_to(source.absolute())
        _measure_command_line(args.archive, args.rows, Path(directory))
        _measure_reading(args.archive, args.reader_rows, Path(directory))
        _measure_api(args.archive, args.rows, Path(directory))


def _measure_command_line(archive: str, row_count: int, directory: Path) -> None:
    for count in sorted({1, max(row_count // 10, 1), row_count, 10 * row_count}):
        source, target = _write_rows("val", count, directory), str(directory / "out.jsonl")
        command = [
            str(harness.ALLENNLP_SCRIPT),
            "predict",
            archive,
            source,
            "--output-file",
            target,
        ]
        harness.print_row(f"`allennlp predict`, {count:,} rows", *run_process(*command))


def _write_rows(split: str, count: int, directory: Path) -> str:
    """Write `count` shuffled FEVER rows, repeated if necessary, and return the file's path."""
    lines = Path(expand_path(FEVER), f"{split}.jsonl").read_text().splitlines()
    random.Random(0).shuffle(lines)
    (path := directory / f"{split}.jsonl").write_text("\n".join(islice(cycle(lines), count)))
    return str(path)


def _measure_reading(archive: str, row_count: int, directory: Path) -> None:
    path = _write_rows("train", row_count, directory)
    harness.print_row(
        f"Start, read and index {row_count:,} FEVER rows",
        *run_process("-c", _READER_SCRIPT, archive, path),
    )


def _measure_api(archive: str, count: int, directory: Path) -> None:
    model, source = rp.load(archive), _write_rows("val", count, directory)
    model("Is it?", "It is.")
    harness.print_row(
        f"`stream`, {count:,} rows", harness.measure_time(lambda: list(model.stream(source)))[0], ""
    )
    reader = rp.load(archive).predictor
    seconds, _ = harness.measure_time(
        lambda: [
            len(instance["rows"].metadata.build_inputs())
            for instance in reader.read_instances(source)
        ]
    )
    harness.print_row(f"Reading and tokenising {count:,} rows", seconds, "")
    texts = [text for example in read_examples(source) for text in example.document.sentences]
    for size in (300, 3000):
        row = {"query": "It is a film.", "document": list(islice(cycle(texts[:300]), size))}
        harness.print_row(
            f"One row of {size:,} sentences",
            harness.measure_time(lambda row=row: model(**row))[0],
            "",
        )
