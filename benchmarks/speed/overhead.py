"""Time each preset on thousands of rows, with encoders so small that only the other work remains.

That work is tokenization, parsing, search and output. It bounds a preset's speed on any device. The
encoders have the presets' architectures and tokenizers, one narrow layer and random weights.
"""

import argparse
import json
import random
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import harness
import presets
import runtimes
import serving
import torch
import transformers

import rationale_plugins as rp

ROW_COUNTS = {"claims": 2000, "responses": 100, "questions": 2000}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--presets", nargs="+", choices=ROW_COUNTS, default=list(ROW_COUNTS))
    parser.add_argument("--scale", type=float, default=1, help=f"multiplies {ROW_COUNTS}")


def run_benchmark(args: argparse.Namespace) -> None:
    harness.print_header("Preset", "Interface", "Rows", "Seconds", "Milliseconds a row")
    with TemporaryDirectory() as directory:
        save_checkpoint = partial(_save_small_checkpoint, Path(directory))
        checker_settings = {
            "settings.encoder": save_checkpoint(runtimes.NLI_CHECKPOINT),
            "settings.ranker": save_checkpoint(runtimes.RANKER_CHECKPOINT),
        }
        qa_settings = {"settings.encoder": save_checkpoint(runtimes.QA_CHECKPOINT)}
        for preset in args.presets:
            row_count = round(args.scale * ROW_COUNTS[preset])
            rows = random.Random(0).sample(presets.read_rows(preset), row_count + 2)
            _measure_preset(
                preset, qa_settings if preset == "questions" else checker_settings, rows
            )


def _measure_preset(preset: str, overrides: dict[str, str], rows: list[Any]) -> None:
    """Warm up on the first of `rows`, time the second alone, and then time the others."""
    model, flags = rp.load(preset, overrides=overrides), ["-o", json.dumps(overrides)]
    command = [harness.ALLENNLP_SCRIPT, "predict", *flags, preset]
    with serving.start_server(preset, flags) as (port, _):
        interfaces: dict[str, Callable[[Sequence[Any]], Any]] = {
            "Python": lambda rows: list(model.stream(rows)),
            "Server": partial(serving.send_rows, port, presets.CLIENT_COUNT, []),
            "Command line": partial(presets.measure_command, command),
        }
        for name, predict_rows in interfaces.items():
            predict_rows(rows[:1])
            for group in rows[1:2], rows[2:]:
                seconds, _ = harness.measure_time(partial(predict_rows, group))
                harness.print_row(preset, name, len(group), seconds, 1000 * seconds / len(group))


def _save_small_checkpoint(directory: Path, checkpoint: str) -> str:
    config = transformers.AutoConfig.from_pretrained(checkpoint)
    config.update({"num_hidden_layers": 1, "num_attention_heads": 1})
    config.update(dict.fromkeys(["hidden_size", "intermediate_size", "pooler_hidden_size"], 16))
    torch.manual_seed(0)
    getattr(transformers, config.architectures[0])(config).save_pretrained(directory / checkpoint)
    transformers.AutoTokenizer.from_pretrained(checkpoint).save_pretrained(directory / checkpoint)
    return str(directory / checkpoint)
