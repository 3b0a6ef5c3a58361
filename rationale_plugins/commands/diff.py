"""`allennlp diff`, for state dicts that have integer, Boolean or infinite values."""

import argparse
from pathlib import Path

import torch
from allennlp.commands import diff
from allennlp.common.file_utils import cached_path
from allennlp.models.archival import get_weights_path
from allennlp.nn.util import read_state_dict
from overrides import overrides

from rationale_plugins.archival import archives
from rationale_plugins.commands import common


@common.replace_subcommand("diff")
class Diff(diff.Diff):
    """Takes upstream's flags. A checkpoint may also be a run directory."""

    @overrides
    def add_subparser(self, parser: argparse._SubParsersAction) -> argparse.ArgumentParser:
        subparser = super().add_subparser(parser)
        common.set_command_function(subparser, _print_diff)
        return subparser


def _print_diff(args: argparse.Namespace) -> None:
    first = _read_weights(args.checkpoint1, args.strip_prefix_1)
    second = _read_weights(args.checkpoint2, args.strip_prefix_2)
    for key in first.keys() & second.keys():
        if first[key].shape == second[key].shape:
            # inf - inf would make the distance NaN, which upstream prints as unchanged.
            is_equal = first[key] == second[key]
            first[key] = first[key].masked_fill(is_equal, 0)
            second[key] = second[key].masked_fill(is_equal, 0)
    for step in diff.checkpoint_diff(first, second, args.scale, args.threshold):
        step.display()


def _read_weights(checkpoint: str, strip_prefix: str | None) -> dict[str, torch.Tensor]:
    if archives.is_archive(checkpoint):
        path = archives.extract_archive(cached_path(checkpoint))
    else:
        path = Path(diff._get_checkpoint_path(checkpoint))
    with archives.translate_archive_errors(checkpoint):
        weights_path = get_weights_path(path) if path.is_dir() else path
        state = read_state_dict(weights_path, strip_prefix, strict=False)
    return {key: tensor.float() for key, tensor in state.items()}
