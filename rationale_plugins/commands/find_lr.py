"""`allennlp find-lr`, for every config that `allennlp train` accepts."""

import argparse
from pathlib import Path

from allennlp.commands import find_learning_rate
from allennlp.commands.train import TrainModel
from allennlp.common import logging as common_logging
from allennlp.common.meta import META_NAME, Meta
from allennlp.common.util import prepare_environment
from overrides import overrides

from rationale_plugins.commands import common, terminal
from rationale_plugins.commands.train import add_data_flags, load_training_config
from rationale_plugins.common import configs
from rationale_plugins.common.atomic import replace_atomically
from rationale_plugins.common.errors import InputError
from rationale_plugins.training.run_directory import PLOT_NAME, open_run

_SMOOTHING = 0.98  # Upstream's value.


@common.replace_subcommand("find-lr")
class FindLearningRate(find_learning_rate.FindLearningRate):
    """Adds `--data` and `--column` to upstream's flags."""

    @overrides
    def add_subparser(self, parser: argparse._SubParsersAction) -> argparse.ArgumentParser:
        subparser = super().add_subparser(parser)
        add_data_flags(subparser)
        common.set_command_function(subparser, _find_learning_rate)
        return subparser


def _find_learning_rate(args: argparse.Namespace) -> None:
    params = load_training_config(args)
    if params.get("distributed", None):
        raise InputError("find-lr runs in one process; remove the config's `distributed` block")
    if params.get("train_data_path", None) is None or params["trainer"].get("num_epochs") == 0:
        raise InputError("find-lr requires a config with a train_data_path and at least 1 epoch")
    directory, config_path = Path(args.serialization_dir), configs.find_config(args.param_path)
    run = open_run(directory, params, config_path, force=args.force)
    with run as output_directory, terminal.suppress_training_log():
        params.to_file(str(output_directory / "config.json"))
        Meta.new().to_file(output_directory / META_NAME)
        common_logging.FILE_FRIENDLY_LOGGING = args.file_friendly_logging
        common_logging.prepare_global_logging(output_directory)
        prepare_environment(params)
        for key in ("evaluation", "include_in_archive", "distributed"):
            params.pop(key, None)
        # The search is meant to diverge, which the `rationale` trainer treats as an error.
        if params["trainer"].get("type", None) == "rationale":
            params["trainer"]["type"] = "gradient_descent"
        train_loop = TrainModel.from_params(
            params, serialization_dir=str(output_directory), local_rank=0
        )
        learning_rates, losses = find_learning_rate.search_learning_rate(
            train_loop.trainer,
            start_lr=args.start_lr,
            end_lr=args.end_lr,
            num_batches=args.num_batches,
            linear_steps=args.linear,
            stopping_factor=args.stopping_factor,
        )
        losses = find_learning_rate._smooth(losses, _SMOOTHING)
        with replace_atomically(output_directory / PLOT_NAME) as temporary_path:
            find_learning_rate._save_plot(learning_rates, losses, str(temporary_path))
    print(f"The plot of loss against learning rate is {directory / PLOT_NAME}")
