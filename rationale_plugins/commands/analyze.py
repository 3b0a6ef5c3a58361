"""`allennlp analyze`: makes a table or figure of either paper from prediction files."""

import argparse
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rationale_plugins.analysis import analysis_types
from rationale_plugins.analysis.analysis_types import ANALYSIS_TYPES
from rationale_plugins.analysis.runs import Run
from rationale_plugins.commands import common
from rationale_plugins.commands.summaries import SUMMARIES
from rationale_plugins.formats.data_directory import expand_path
from rationale_plugins.report.text import format_single_line

# SYSTEM[:TEST][@ROWS]=FILE
_RUN_ARGUMENT = re.compile(r"([^=:@]+)(?::([^=@]+))?(?:@([1-9]\d*))?=(.+)")


def add_subparser(parser: argparse._SubParsersAction) -> argparse.ArgumentParser:
    """Add the `analyze` command to `parser`, and return its own parser."""
    analysis_lines = [
        f"  {name:<12} {(analysis.function.__doc__ or '').partition('\n')[0]}"
        for name, analysis in ANALYSIS_TYPES.items()
    ]
    subparser = parser.add_parser(
        "analyze",
        description=SUMMARIES["analyze"],
        help=SUMMARIES["analyze"],
        epilog="\n".join(["analyses:", *analysis_lines]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    subparser.add_argument("analysis", choices=ANALYSIS_TYPES, metavar="ANALYSIS", help="see below")
    subparser.add_argument(
        "files",
        nargs="+",
        metavar="[SYSTEM[:TEST][@ROWS]=]FILE",
        help="predictions. Files with the same name are seeds; ROWS is the training size",
    )
    subparser.add_argument("--gold", help="the file that all of them predicted")
    subparser.add_argument("--metrics", nargs="+", help="columns, as `score` names them")
    subparser.add_argument("--by", choices=["paper", "confidence"], help="how `coverage` ranks")
    subparser.add_argument("--output-dir", default="analysis", help="for the tables and figures")
    common.add_column_flag(subparser)
    common.set_command_function(subparser, _run_analysis)
    return subparser


def _run_analysis(args: argparse.Namespace) -> None:
    runs = list(_parse_runs(args))
    options = {name: value for name in ("metrics", "by") if (value := getattr(args, name))}
    table = analysis_types.run_analysis(args.analysis, runs, options)
    input_paths = common.get_input_paths(args.gold, *(run.path for run in runs))
    paths = analysis_types.save_table(table, Path(args.output_dir), args.analysis, input_paths)
    print("\n".join(map(format_single_line, table.format_markdown().splitlines())))
    print(f"\nWrote {', '.join(map(str, paths))}", file=sys.stderr)


def _parse_runs(args: argparse.Namespace) -> Iterator[Run]:
    seed_counts, columns = Counter[tuple](), common.parse_columns(args)
    for argument in args.files:
        match = None if os.path.exists(argument) else _RUN_ARGUMENT.fullmatch(argument)
        system, test, size, path = match.groups("") if match else (argument, "", "", argument)
        seed_counts[system, test, size] += 1
        seed = seed_counts[system, test, size]
        yield Run(
            expand_path(path), system, test, seed, int(size) if size else None, args.gold, columns
        )
