"""`allennlp report`: renders a predictions file as one web page."""

import argparse
import sys
from pathlib import Path

from tqdm import tqdm

from rationale_plugins.commands import common
from rationale_plugins.commands.summaries import SUMMARIES
from rationale_plugins.formats import jsonl
from rationale_plugins.report.page import write_report


def add_subparser(parser: argparse._SubParsersAction) -> argparse.ArgumentParser:
    """Add the `report` command to `parser`, and return its own parser."""
    subparser = parser.add_parser(
        "report", description=SUMMARIES["report"], help=SUMMARIES["report"]
    )
    subparser.add_argument("predictions", help="a file that `allennlp predict` wrote")
    subparser.add_argument("-o", "--output-file", default="report.html", help="the page")
    subparser.add_argument("--title", help="its heading (default = the file's name)")
    subparser.add_argument(
        "--extra-column",
        action="append",
        default=[],
        metavar="NAME",
        help="another column of the input to include in the page; may be repeated",
    )
    common.set_command_function(subparser, _run_report)
    return subparser


def _run_report(args: argparse.Namespace) -> None:
    path = args.predictions
    rows = [(jsonl.format_location(path, line), row) for line, row in jsonl.read_rows(path)]
    write_report(
        tqdm(rows, "rendering", unit=" rows", delay=1),
        args.output_file,
        args.title or Path(path).name,
        args.extra_column,
        common.get_input_paths(path),
    )
    print(
        f"Wrote {args.output_file}, with {len(rows):,} rows. Open it in a browser.", file=sys.stderr
    )
