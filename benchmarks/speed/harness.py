"""Timing and table output. Each system runs in its own process, and the systems alternate."""

import multiprocessing
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

# Maps input rows to one result for each.
System = Callable[[Sequence[Any]], list[Any]]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BATCH_SIZES = {"cpu": (4, 8, 16, 32, 64), "cuda": (128, 256, 512)}[DEVICE]
ALLENNLP_SCRIPT = Path(sys.executable).with_name("allennlp")
_worker_systems: list[System] = []


@dataclass
class Measurement:
    seconds: float = 0.0
    gigabytes: float = 0.0
    results: list[Any] = field(default_factory=list)

    @property
    def rate(self) -> float:
        return len(self.results) / self.seconds


@contextmanager
def start_workers(
    builders: dict[str, Callable[[], System]],
) -> Iterator[dict[str, ProcessPoolExecutor]]:
    """Build each system in its own process, so that its peak memory can be measured."""
    with ExitStack() as stack:
        context = multiprocessing.get_context("spawn")
        workers = {name: stack.enter_context(ProcessPoolExecutor(1, context)) for name in builders}
        for future in [workers[name].submit(_build_system, builders[name]) for name in builders]:
            future.result()
        yield workers


def measure_systems(
    workers: dict[str, ProcessPoolExecutor], rows: Sequence[Any], round_size: int
) -> dict[str, Measurement]:
    """Run every system on `rows`, alternating after each `round_size` rows."""
    measurements = {name: Measurement() for name in workers}
    for start in range(0, len(rows), round_size):
        for name, measurement in measurements.items():
            future = workers[name].submit(_run_system, rows[start : start + round_size])
            seconds, gigabytes, results = future.result()
            measurement.seconds += seconds
            measurement.gigabytes = max(measurement.gigabytes, gigabytes)
            measurement.results += results
    return measurements


def wait_for_idle_threads() -> None:
    """Sleep until the previous system's threads have stopped spinning."""
    time.sleep(0.05)


def measure_time(
    function: Callable[[], Any], clock: Callable[[], float] = time.perf_counter
) -> tuple[float, Any]:
    """Return the seconds that `function` and its GPU kernels take, and its result."""
    start, result = clock(), function()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return clock() - start, result


def disable_cudnn_attention() -> Any:
    """Return a context without cuDNN attention, which is slow because it plans each new shape."""
    return sdpa_kernel(
        [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    )


def bind_best_batch_size(
    name: str, builder: Callable[[int], System], rows: Sequence[Any]
) -> Callable[[], System]:
    """Return `builder` with the batch size that is fastest on `rows`."""
    seconds = {}
    for batch_size in BATCH_SIZES:
        system = torch.no_grad()(builder(batch_size))
        seconds[batch_size] = min(measure_time(partial(system, rows))[0] for _ in range(2))
    print(name, "by batch size:", {size: f"{total:.2f} s" for size, total in seconds.items()})
    return partial(builder, min(seconds, key=seconds.__getitem__))


def measure_peak_flops() -> float:
    """Return the best rate of several large bf16 matrix multiplications."""
    size = 2048 if DEVICE == "cpu" else 8192
    matrix = torch.randn(size, size, device=DEVICE).bfloat16()
    return 2 * size**3 / min(measure_time(lambda: matrix @ matrix.T)[0] for _ in range(20))


def print_row(*cells: object) -> None:
    texts = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def format_agreement(actual: Iterable[Any], expected: Iterable[Any]) -> str:
    matches = [left == right for left, right in zip(actual, expected, strict=False)]
    return f"{sum(matches)} of {len(matches)}"


def _build_system(builder: Callable[[], System]) -> None:
    torch.set_grad_enabled(False)
    _worker_systems.append(builder())


def _run_system(rows: Sequence[Any]) -> tuple[float, float, list[Any]]:
    """Return the seconds, the peak resident gigabytes and the results."""
    if DEVICE == "cuda":
        seconds, results = measure_time(lambda: _worker_systems[0](rows))
        return seconds, torch.cuda.max_memory_reserved() / 1e9, results
    wait_for_idle_threads()
    Path("/proc/self/clear_refs").write_text("5")
    seconds, results = measure_time(lambda: _worker_systems[0](rows))
    kilobytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return seconds, int(kilobytes) / 1e6, results
