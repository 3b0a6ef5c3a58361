"""`allennlp experiment`: train and predict a grid, and write its tables and figures."""

import argparse
import shlex
from pathlib import Path

from allennlp.commands import Subcommand
from overrides import overrides

from rationale_plugins.commands import common
from rationale_plugins.commands.summaries import SUMMARIES
from rationale_plugins.common import configs
from rationale_plugins.common.errors import InputError
from rationale_plugins.experiments.runner import ExperimentRunner


@Subcommand.register("experiment")
class Experiment(Subcommand):
    """Run the training and prediction tasks of an experiment spec, and write `results.md`."""

    @overrides
    def add_subparser(self, parser: argparse._SubParsersAction) -> argparse.ArgumentParser:
        summary = SUMMARIES[self.name]
        subparser = parser.add_parser(self.name, description=summary, help=summary)
        subparser.add_argument(
            "spec", help="a jsonnet file, or a name such as experiments/alignment"
        )
        subparser.add_argument("-s", "--serialization-dir", help="default = runs/<spec name>")
        subparser.add_argument("-o", "--overrides", default="", help="JSON to override the spec")
        subparser.add_argument("--only", nargs="+", metavar="NAME", help="run only these analyses")
        subparser.add_argument("--jobs", type=int, help="parallel tasks (default = the GPUs, or 1)")
        subparser.add_argument("--dry-run", action="store_true", help="only list the commands")
        subparser.add_argument(
            "--force", action="store_true", help="rerun the tasks whose settings or data changed"
        )
        common.set_command_function(subparser, _run_experiment)
        return subparser


def _run_experiment(args: argparse.Namespace) -> None:
    if args.jobs is not None and args.jobs < 1:
        raise InputError(f"--jobs must be at least 1; got {args.jobs}")
    directory = Path(args.serialization_dir or Path("runs", configs.get_run_name(args.spec)))
    runner = ExperimentRunner(args.spec, args.overrides, directory, args.only, args.include_package)
    if args.dry_run:
        print(*map(shlex.join, runner.iterate_commands()), sep="\n")
        return
    errors = runner.run_experiment(args.jobs, args.force)
    print(f"The results are in {runner.page.path}")
    if errors:
        raise InputError(f"{len(errors)} tasks or analyses failed. The first is {errors[0]}")
