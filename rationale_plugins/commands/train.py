"""`allennlp train`, with a default run directory, `settings` overrides and packaged configs."""

import argparse
import json
import shlex
from pathlib import Path
from typing import Any

from allennlp.commands import train
from allennlp.common import Params
from overrides import overrides

from rationale_plugins.archival import archives
from rationale_plugins.commands import common, terminal
from rationale_plugins.common import configs
from rationale_plugins.common.config_values import iterate_strings
from rationale_plugins.common.errors import InputError
from rationale_plugins.common.readers import set_reader_columns
from rationale_plugins.graphs.encoder_validation import prepare_encoder_config
from rationale_plugins.report import text
from rationale_plugins.training.run_directory import open_run

_BEST_PREFIX = "best_validation_"


@common.replace_subcommand("train")
class Train(train.Train):
    """Adds `--data` and `--column` to upstream's flags, and makes `-s` optional."""

    @overrides
    def add_subparser(self, parser: argparse._SubParsersAction) -> argparse.ArgumentParser:
        subparser = super().add_subparser(parser)
        common.make_flag_optional(
            subparser,
            "--serialization-dir",
            "directory in which to save the model and its logs (default = runs/<config name>)",
        )
        add_data_flags(subparser)
        common.set_command_function(subparser, _run_training)
        return subparser


def add_data_flags(parser: argparse.ArgumentParser) -> None:
    """Add `--data` and `--column` to `parser`."""
    parser.add_argument("--data", help="the config's `settings.data`: your file or directory")
    common.add_column_flag(parser)


def load_training_config(args: argparse.Namespace) -> Params:
    """Load and validate `args.param_path`, with overrides from `-o`, `--data` and `--column`."""
    data_override = {"settings.data": args.data} if args.data else {}
    params = configs.load_config(
        args.param_path, configs.parse_override_argument(args.overrides) | data_override
    )
    set_reader_columns(params.params, common.parse_columns(args))
    match params.params:
        case {"distributed": dict(), "model": {"type": "srl_bert"}}:
            raise InputError("AllenNLP's SRL scorer cannot run distributed; train on one device")
    _validate_source_archives(params.params)
    prepare_encoder_config(params.params)
    return params


def _run_training(args: argparse.Namespace) -> None:
    params = load_training_config(args)
    directory = Path(args.serialization_dir or Path("runs", configs.get_run_name(args.param_path)))
    run = open_run(
        directory,
        params,
        configs.find_config(args.param_path),
        force=args.force,
        recover=args.recover,
        dry_run=args.dry_run,
    )
    with run as output_directory, terminal.suppress_training_log():
        train.train_model(
            params,
            str(output_directory),
            recover=(output_directory / "config.json").exists(),
            node_rank=args.node_rank,
            include_package=args.include_package,
            dry_run=args.dry_run,
            file_friendly_logging=args.file_friendly_logging,
        )
    if not args.dry_run and args.node_rank == 0:
        print(_format_summary(directory))


def _validate_source_archives(config: dict[str, Any]) -> None:
    """Report a missing archive now, since the model is built only after all the data is read."""
    for keys, block in iterate_strings(config):
        match keys:
            case ("model", "encoder" | "reader", "start_from" | "model_name"):
                name = block.get("start_from") or block["model_name"]
                if archives.is_archive(name):
                    archives.resolve_archive(name)


def _format_summary(directory: Path) -> str:
    metrics = json.loads((directory / "metrics.json").read_bytes())
    best_metrics = {
        key.removeprefix(_BEST_PREFIX): value
        for key, value in metrics.items()
        if key.startswith(_BEST_PREFIX)
    }
    # It is measured on the examples that calibration was fitted to, so it is too low.
    best_metrics.pop("calibration_error", None)
    table = text.format_metrics(best_metrics) or "".join(
        f"  {name:<20}{value:>7.3f}\n" for name, value in best_metrics.items()
    )
    epoch = f", after epoch {metrics['best_epoch'] + 1}" if "best_epoch" in metrics else ""
    archive = shlex.quote(str(directory / "model.tar.gz"))
    return (
        (f"\nOn the validation rows{epoch}:\n{table}" if table else "")
        + f"\nThe model is {archive}, and the full log is beside it.\n"
        + f"To use it: allennlp predict {archive} YOUR_FILE"
    )
