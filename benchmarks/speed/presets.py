"""Time each preset through Python, the command line and the server, against its fastest peer.

The peers are those of `preset_peers`. The fastest runtime is chosen for one row and for many. On
the command line, the peer is the script of the runtime that is fastest on many rows, and both times
include the start-up. The server is compared with the peer's Python time, without HTTP.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import harness
import preset_peers
import runtimes
import serving

import rationale_plugins as rp
from rationale_plugins.formats import jsonl
from rationale_plugins.formats.data_directory import expand_path
from rationale_plugins.formats.questions import read_questions
from rationale_plugins.formats.selection import read_examples

# At `--scale 1`, each takes several seconds on two cores.
ROW_COUNTS = {"claims": 12, "responses": 2, "questions": 30}
CLIENT_COUNT = 16
_ROUND_COUNT = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--presets", nargs="+", choices=ROW_COUNTS, default=list(ROW_COUNTS))
    parser.add_argument("--scale", type=float, default=1, help=f"multiplies {ROW_COUNTS}")
    parser.add_argument("--single-rows", type=int, default=3, help="rows that are timed alone")
    parser.add_argument(
        "--runtimes",
        nargs="+",
        choices=runtimes.RUNTIMES,
        default=[name for name in runtimes.RUNTIMES if "int8" not in name],
        help="the default omits ONNX int8, which changes the results (see `encoders`)",
    )
    parser.add_argument("--onnx-directory", type=Path, default=runtimes.DEFAULT_ONNX_DIRECTORY)


def run_benchmark(args: argparse.Namespace) -> None:
    for preset in args.presets:
        row_count = max(round(args.scale * ROW_COUNTS[preset]), 1)
        # Disjoint sets, so that no cache of parsed texts is warm.
        rows = random.Random(0).sample(read_rows(preset), row_count + args.single_rows)
        _measure_preset(preset, rows[:row_count], rows[row_count:], args)


def _measure_preset(
    preset: str, rows: list[Any], single_rows: list[Any], args: argparse.Namespace
) -> None:
    def print_result(interface: str, count: int, seconds: float, peers: dict[str, float]) -> None:
        peer = min(peers, key=peers.__getitem__)
        cells = seconds, peers[peer], peer, peers[peer] / seconds
        harness.print_row(preset, interface, count, *cells)

    model = rp.load(preset)
    peers = {
        runtime: preset_peers.build_peer(preset, runtime, args.onnx_directory)
        for runtime in args.runtimes
    }
    with serving.start_server(preset) as (port, _):
        interfaces = {
            "Python": lambda rows: list(model.stream(rows)),
            "Server": partial(serving.send_rows, port, CLIENT_COUNT, []),
        }
        systems = interfaces | peers
        _measure_groups(systems, [[_build_warm_up_row(preset)]])
        single_seconds = _measure_groups(systems, [[row] for row in single_rows])
        rounds = batched(rows, -(-len(rows) // _ROUND_COUNT), strict=False)
        round_seconds = _measure_groups(systems, list(rounds))
    harness.print_header("Preset", "Interface", "Rows", "Ours, s", "Peer, s", "Peer", "Speedup")
    medians = {name: statistics.median(seconds) for name, seconds in single_seconds.items()}
    totals = {name: sum(seconds) for name, seconds in round_seconds.items()}
    for interface in interfaces:
        for count, seconds in (1, medians), (len(rows), totals):
            print_result(
                interface, count, seconds[interface], {name: seconds[name] for name in peers}
            )

    runtime = min(peers, key=totals.__getitem__)
    our_command = [harness.ALLENNLP_SCRIPT, "predict", preset]
    peer_command = [sys.executable, preset_peers.__file__, preset, runtime, args.onnx_directory]
    for command_rows in single_rows[:1], rows:
        our_seconds = measure_command(our_command, command_rows)
        peer_seconds = {runtime: measure_command(peer_command, command_rows)}
        print_result("Command line", len(command_rows), our_seconds, peer_seconds)


def _measure_groups(
    systems: dict[str, harness.System], groups: Sequence[Sequence[Any]]
) -> dict[str, list[float]]:
    """Return the seconds that each of `systems` takes for each of `groups` of rows."""
    seconds: dict[str, list[float]] = {name: [] for name in systems}
    for rows in groups:
        for name, system in systems.items():
            harness.wait_for_idle_threads()
            duration, results = harness.measure_time(partial(system, rows))
            assert len(results) == len(rows), name
            seconds[name].append(duration)
    return seconds


def measure_command(command: Sequence[Any], rows: Sequence[Any]) -> float:
    """Return the seconds that `command` takes, with a file of `rows` as its last argument."""
    with TemporaryDirectory() as directory:
        path = Path(directory, "rows.jsonl")
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        run_command = partial(subprocess.run, [*command, path], capture_output=True, text=True)
        seconds, process = harness.measure_time(run_command)
    assert len(process.stdout.splitlines()) == len(rows), process.stderr
    return seconds


def _build_warm_up_row(preset: str) -> dict[str, Any]:
    text = "The mill was built in 1820."
    return {
        "claims": {"claim": "The mill is old.", "document": [text]},
        "responses": {"response": "The mill is old.", "documents": [text]},
        "questions": {"question": "When was the mill built?", "context": text},
    }[preset]


def read_rows(preset: str) -> list[dict[str, Any]]:
    if preset == "claims":
        return [
            {
                "claim": example.query,
                "document": list(filter(str.strip, example.document.sentences)),
            }
            for example in read_examples("$RATIONALE_DATA/fever/val.jsonl")
        ]
    if preset == "questions":
        questions = read_questions("$RATIONALE_DATA/squad/dev-v1.1.json")
        return [{"question": row.question, "context": row.context} for row in questions]
    return [
        {"response": row["response"], "documents": [entry["text"] for entry in row["documents"]]}
        for _, row in jsonl.read_rows(expand_path("$RATIONALE_DATA/claims/ragtruth-train.jsonl"))
        if row["task"] == "QA"
    ]
