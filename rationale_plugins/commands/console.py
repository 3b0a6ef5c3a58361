"""The `allennlp` console script. Commands that load no model start without AllenNLP or torch."""

import argparse
import atexit
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from rationale_plugins.commands.summaries import SUMMARIES
from rationale_plugins.compat.gc_utils import pause_gc

# Each is a module of this package with an `add_subparser` function.
STANDALONE_COMMANDS = ("analyze", "report", "score")
# Where AllenNLP looks for other plugins, which may add or replace commands.
_PLUGIN_FILES = (".allennlp_plugins", "~/.allennlp/plugins")
_PLUGIN_PACKAGES = ("allennlp_semparse", "allennlp_server")


def run_console_script(run_upstream: Callable[[], None]) -> None:
    """Run the command in `sys.argv`. `run_upstream` is AllenNLP's own entry point."""
    parser = argparse.ArgumentParser(prog="allennlp", description="Run AllenNLP")
    version = import_module("allennlp.version").VERSION
    parser.add_argument("--version", action="version", version=f"%(prog)s {version}")
    subparsers = parser.add_subparsers(title="Commands", metavar="")
    match sys.argv[1:]:
        case [name, *_] if name in STANDALONE_COMMANDS:
            import_module(f"rationale_plugins.commands.{name}").add_subparser(subparsers)
            args = parser.parse_args()
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            args.func(args)
        case [] | ["-h" | "--help" | "--version"] if not _has_other_plugins():
            for name, summary in SUMMARIES.items():
                subparsers.add_parser(name, help=summary)
            parser.parse_args()
            parser.print_help()
        case _:
            _run_model_command(run_upstream)


def _run_model_command(run_upstream: Callable[[], None]) -> None:
    """Call `run_upstream`, without the cost of collecting the libraries' permanent objects."""
    has_succeeded = False
    # A plugin's open files may depend on the interpreter's teardown to be flushed.
    # The only flag of `predict` that starts with `--i` is `--include-package`.
    has_plugins = _has_other_plugins() or any(flag.startswith("--i") for flag in sys.argv)

    # Handlers run in reverse order, so this one follows those of the imports below.
    @atexit.register
    def skip_teardown() -> None:
        if has_succeeded and sys.argv[1:2] == ["predict"] and not has_plugins:
            logging.shutdown()
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(0)
        # Otherwise C++ extensions would report their frozen objects as leaks.
        gc.unfreeze()

    with pause_gc():
        import_module("allennlp.commands")
        import_module("rationale_plugins.registry")
        gc.freeze()
    run_upstream()
    has_succeeded = True


def _has_other_plugins() -> bool:
    has_file = any(Path(path).expanduser().is_file() for path in _PLUGIN_FILES)
    return has_file or any(map(find_spec, _PLUGIN_PACKAGES))
