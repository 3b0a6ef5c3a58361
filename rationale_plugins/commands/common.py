"""Flags and error handling that the subcommands share.

`console` runs some commands without AllenNLP, so only the functions that need it import it.
"""

import argparse
import os
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from rationale_plugins.commands import terminal
from rationale_plugins.common.allocator import reuse_freed_memory
from rationale_plugins.common.errors import InputError
from rationale_plugins.formats import data_directory
from rationale_plugins.formats.slices import strip_slice
from rationale_plugins.report.text import format_single_line

# Shells report 128 plus the signal number.
_SIGINT_EXIT_STATUS = 130
_SIGPIPE_EXIT_STATUS = 141


def replace_subcommand(name: str) -> Any:
    """Return a class decorator that registers a replacement for the upstream subcommand `name`."""
    from allennlp.commands import Subcommand

    # `exist_ok=True` would log the replacement on every run.
    del Subcommand._registry[Subcommand][name]
    return Subcommand.register(name)


def set_command_function(
    parser: argparse.ArgumentParser, run: Callable[[argparse.Namespace], Any]
) -> None:
    """Make `run` the function of `parser`. A user error exits with one line and no traceback."""

    def run_command(args: argparse.Namespace) -> Any:
        reuse_freed_memory()
        try:
            with terminal.suppress_library_logs():
                return run(args)
        except KeyboardInterrupt:
            _exit_interrupted()
        except BrokenPipeError:
            # Otherwise the flush at exit would raise the error again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(_SIGPIPE_EXIT_STATUS)
        except Exception as error:
            cause = error if isinstance(error, InputError | OSError) else _get_user_cause(error)
            if os.environ.get("ALLENNLP_DEBUG") or cause is None:
                raise
            sys.exit(f"error: {format_single_line(cause)}")

    terminal.suppress_plugin_log()
    parser.set_defaults(func=run_command)


def _exit_interrupted() -> NoReturn:
    print("\ninterrupted", file=sys.stderr)
    sys.exit(_SIGINT_EXIT_STATUS)


def _get_user_cause(error: Exception) -> Exception | str | None:
    """Return what to print for an `error` from AllenNLP, or None for a bug. Exit on SIGTERM."""
    from allennlp.common.util import SigTermReceived

    from rationale_plugins.common.user_errors import get_worker_message, is_user_error

    if isinstance(error, SigTermReceived):
        _exit_interrupted()
    if not is_user_error(error):
        return None
    cause = f"the config has no {error}" if isinstance(error, KeyError) else error
    return get_worker_message(error) or cause


def add_column_flag(parser: argparse.ArgumentParser) -> None:
    """Add `--column` to `parser`."""
    parser.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="ROLE=NAME",
        help="the input column for a role, such as document=body; may be repeated",
    )


def add_precision_flag(parser: argparse.ArgumentParser) -> None:
    """Add `--min-precision` to `parser`."""
    parser.add_argument(
        "--min-precision",
        type=float,
        help="abstain where needed for this fraction of predictions to be correct, such as 0.95",
    )


def add_shard_flag(parser: argparse.ArgumentParser) -> None:
    """Add `--shard` to `parser`."""
    parser.add_argument(
        "--shard",
        metavar="K/N",
        help="process only shard K of N, counting from 1; rows with one document share a shard",
    )


def make_flag_optional(parser: argparse.ArgumentParser, flag: str, description: str) -> None:
    """Make the upstream `flag` of `parser` default to `None`, with `description` as its help."""
    action = parser._option_string_actions[flag]
    action.required, action.default, action.help = False, None, description


def make_gpu_default(parser: argparse.ArgumentParser) -> None:
    """Make `--cuda-device` of `parser` default to `None`, which selects the GPU if there is one."""
    make_flag_optional(
        parser, "--cuda-device", "id of the GPU, or -1 for the CPU (default = GPU if any)"
    )


def parse_columns(args: argparse.Namespace) -> dict[str, str]:
    """Parse the `--column` flags of `args` into column names by role."""
    columns = {}
    for assignment in args.column:
        role, separator, name = assignment.partition("=")
        if not separator:
            raise InputError(f"--column takes ROLE=NAME, such as document=body; got {assignment!r}")
        columns[role.strip().lower()] = name
    return columns


def build_archive_overrides(args: argparse.Namespace) -> dict[str, Any]:
    """Return `--overrides` of `args`, merged with those for `--column` and `--min-precision`."""
    from rationale_plugins.api.presets import read_model_config
    from rationale_plugins.archival.archives import translate_archive_errors
    from rationale_plugins.common import configs
    from rationale_plugins.common.readers import get_column_overrides

    overrides = configs.parse_override_argument(args.overrides)
    if columns := parse_columns(args):
        with translate_archive_errors(args.archive_file):
            overrides |= get_column_overrides(read_model_config(args.archive_file), columns)
    if args.min_precision is not None:
        overrides["model.min_precision"] = args.min_precision
    return overrides


def get_input_paths(*sources: str | None) -> list[str]:
    """Return the local path of each data source in `sources`, without its slice. Skip `None`."""
    return [data_directory.expand_path(strip_slice(source)) for source in sources if source]
