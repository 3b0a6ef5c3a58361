"""`allennlp score`: computes a predictions file's metrics and their confidence intervals."""

import argparse
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from rationale_plugins.analysis import bootstrap, export, files, scores
from rationale_plugins.commands import common
from rationale_plugins.commands.summaries import SUMMARIES
from rationale_plugins.common import outputs
from rationale_plugins.common.errors import InputError
from rationale_plugins.common.json_output import dump_json
from rationale_plugins.report.text import format_single_line

_MAX_SAMPLES = 100_000
_SCORES_TYPE = outputs.make_json_type(
    "a file of scores", lambda content: {"metrics", "resampled"} <= content.keys()
)


def add_subparser(parser: argparse._SubParsersAction) -> argparse.ArgumentParser:
    """Add the `score` command to `parser`, and return its own parser."""
    subparser = parser.add_parser("score", description=SUMMARIES["score"], help=SUMMARIES["score"])
    subparser.add_argument("predictions")
    subparser.add_argument(
        "gold", nargs="?", help="the file that was predicted; optional for `predict`'s output"
    )
    subparser.add_argument("--against", metavar="OTHER", help="predictions to test against")
    subparser.add_argument("--samples", type=int, default=1000, help="resamples; 0 for none")
    subparser.add_argument("--output-file", help="write the scores here as JSON; - prints that")
    subparser.add_argument(
        "--export", metavar="FILE", help="write the predictions in the official scorer's format"
    )
    common.add_column_flag(subparser)
    common.set_command_function(subparser, _run_score)
    return subparser


def _run_score(args: argparse.Namespace) -> None:
    if not 0 <= args.samples <= _MAX_SAMPLES:
        raise InputError(f"--samples must be from 0 to {_MAX_SAMPLES:,}; got {args.samples}")
    paths = [args.predictions, args.against] if args.against else [args.predictions]
    systems = [files.read_records(path, args.gold, common.parse_columns(args)) for path in paths]
    scores.validate_same_examples(dict(zip(paths, systems, strict=True)))
    outputs.validate_outputs(
        [(args.output_file, _SCORES_TYPE), (args.export, export.make_export_type(systems[0]))],
        common.get_input_paths(*paths, args.gold),
    )
    result = _compute_result(systems, args.samples)
    if args.export:
        outputs.write_output(args.export, export.format_export(systems[0]))
    if args.output_file:
        outputs.write_output(args.output_file, [dump_json(result, indent=2) + "\n"])
    if not any(map(outputs.is_standard_output, (args.output_file, args.export))):
        print("\n".join(_format_result(result)))


def _compute_result(systems: Sequence[Sequence[Any]], sample_count: int) -> dict[str, Any]:
    """Score the records of the first of `systems`, and compare them with any second system's."""
    wh_ids, (unit, cluster_ids) = scores.find_wh_ids(systems), bootstrap.assign_clusters(systems[0])

    def score_system(records: Sequence[Any]) -> tuple[dict, dict, dict]:
        accumulators = scores.build_accumulators(records, wh_ids)
        total = scores.merge_accumulators(accumulators)
        # Per-label and per-type metrics, whose names contain a slash, come last.
        metrics = dict(
            sorted(total.compute_metrics().items(), key=lambda item: ("/" in item[0], item[0]))
        )
        samples = bootstrap.resample_metrics(accumulators, cluster_ids, sample_count)
        return metrics, total.get_category("rows"), samples

    metrics, row_counts, samples = score_system(systems[0])
    result: dict[str, Any] = {
        "rows": len(systems[0]),
        "missing": sum(not record.row for record in systems[0]),
        "metrics": metrics,
        "counts": {name: int(count) for name, count in row_counts.items()},
        "resampled": {"samples": sample_count, unit: max(cluster_ids) + 1},
        "intervals": {
            name: bootstrap.compute_interval(samples[name]) for name in metrics if name in samples
        },
    }
    if len(systems) == 1:
        return result
    other_metrics, _, other_samples = score_system(systems[1])
    differences = {}
    for name in filter(other_metrics.__contains__, metrics):
        value = metrics[name] - other_metrics[name]
        sample_differences = samples.get(name, np.nan) - other_samples.get(name, np.nan)
        if np.isnan(sample_differences).all():
            differences[name] = {"value": value}
        else:
            differences[name] = bootstrap.compute_difference(value, sample_differences)._asdict()
    return result | {"against": other_metrics, "differences": differences}


def _format_result(result: dict[str, Any]) -> Iterator[str]:
    rows = [["", "%", "95% interval", "rows"]]
    if "against" in result:
        rows[0] += ["other", "difference", "95% interval", "p"]
    for name, value in result["metrics"].items():
        interval = _format_interval(result["intervals"].get(name))
        row_count = f"{result['counts'][name]:,}" if name in result["counts"] else ""
        rows.append([format_single_line(name), f"{100 * value:.2f}", interval, row_count])
        if difference := result.get("differences", {}).get(name):
            rows[-1] += [
                f"{100 * result['against'][name]:.2f}",
                f"{100 * difference['value']:+.2f}",
                _format_interval(difference.get("interval")),
                f"{difference['p']:.3f}" if "p" in difference else "",
            ]
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    for name, *cells in rows:
        padded_cells = map(str.rjust, cells, widths[1:], strict=False)
        yield "  ".join([name.ljust(widths[0]), *padded_cells]).rstrip()
    (_, sample_count), (unit, cluster_count) = result["resampled"].items()
    note = f" Intervals are from {sample_count:,} resamples of {cluster_count:,} {unit}."
    yield f"\n{result['rows']:,} rows.{note if sample_count else ''}"


def _format_interval(interval: tuple[float, float] | None) -> str:
    return f"{100 * interval[0]:.1f} to {100 * interval[1]:.1f}" if interval else ""
