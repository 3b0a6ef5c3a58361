"""The throughput of `allennlp serve` with concurrent clients, against that of `stream`.

Each client sends one row to /predict and waits for its output. The server and `stream` alternate
on the same rows. CPU time is that of the model's process, so it excludes the clients.
"""

import argparse
import http.client
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from itertools import batched, islice
from pathlib import Path
from typing import Any

from harness import ALLENNLP_SCRIPT, format_agreement, measure_time, print_header, print_row

import rationale_plugins as rp
from rationale_plugins.formats import jsonl

_WARM_UP_ROW_COUNT = 32


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a preset, an archive or a checkpoint")
    parser.add_argument("input_file", help="JSONL rows for the model")
    parser.add_argument("--rows", type=int, default=512)
    parser.add_argument("--round-size", type=int, default=128, help="rows between alternations")
    parser.add_argument("--clients", type=int, default=16)


def run_benchmark(args: argparse.Namespace) -> None:
    numbered_rows = islice(jsonl.read_rows(args.input_file), _WARM_UP_ROW_COUNT + args.rows)
    all_rows = [row for _, row in numbered_rows]
    warm_up_rows, rows = all_rows[:_WARM_UP_ROW_COUNT], all_rows[_WARM_UP_ROW_COUNT:]
    with start_server(args.model) as (port, process_id):
        model, latencies = rp.load(args.model), []
        systems = {
            "stream": (lambda rows: [result.row for result in model.stream(rows)], 0),
            "serve": (partial(send_rows, port, args.clients, latencies), process_id),
        }
        for predict_rows, _ in systems.values():
            predict_rows(warm_up_rows)
        latencies.clear()
        seconds, cpu_seconds = dict.fromkeys(systems, 0.0), dict.fromkeys(systems, 0.0)
        results: dict[str, list[Any]] = {name: [] for name in systems}
        for round_rows in batched(rows, args.round_size, strict=False):
            for name, (predict_rows, process_id) in systems.items():
                start = read_cpu_seconds(process_id)
                duration, outputs = measure_time(partial(predict_rows, round_rows))
                cpu_seconds[name] += read_cpu_seconds(process_id) - start
                seconds[name] += duration
                results[name] += [output.get("label", output.get("answer")) for output in outputs]
    print_header("System", "Rows/s", "Of stream", "Rows/CPU s", "Of stream", "Same result")
    for name in systems:
        print_row(
            name,
            len(rows) / seconds[name],
            f"{seconds['stream'] / seconds[name]:.0%}",
            len(rows) / cpu_seconds[name],
            f"{cpu_seconds['stream'] / cpu_seconds[name]:.0%}",
            format_agreement(results[name], results["stream"]),
        )
    print(f"\nMedian latency with {args.clients} clients: {statistics.median(latencies):.2f} s")


@contextmanager
def start_server(model: str, flags: Sequence[str] = ()) -> Iterator[tuple[int, int]]:
    """Run `allennlp serve` on a free loopback port. Yield the port and the process id."""
    command = [ALLENNLP_SCRIPT, "serve", model, "--port=0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stderr:
                print(line, end="", file=sys.stderr)
                if match := re.search(r"http://127\.0\.0\.1:(\d+)/", line):
                    yield int(match[1]), process.pid
                    return
            sys.exit("the server did not start")
        finally:
            process.terminate()


def send_rows(
    port: int, client_count: int, latencies: list[float], rows: Sequence[Any]
) -> list[Any]:
    """Return the server's output for each of `rows`, and append its seconds to `latencies`."""

    def send_row(row: Any) -> Any:
        start = time.perf_counter()
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request(
                "POST", "/predict", json.dumps(row), {"Content-Type": "application/json"}
            )
            response = connection.getresponse()
            output = json.load(response)
        if response.status != http.HTTPStatus.OK:
            raise RuntimeError(f"status {response.status}: {output}")
        latencies.append(time.perf_counter() - start)
        return output

    with ThreadPoolExecutor(client_count) as executor:
        return list(executor.map(send_row, rows))


def read_cpu_seconds(process_id: int) -> float:
    """Return the CPU time of all threads of `process_id`, or of this process if it is 0."""
    fields = Path(f"/proc/{process_id or 'self'}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
