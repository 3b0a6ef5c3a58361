"""Registers the commands that need no AllenNLP as subcommands of AllenNLP's own parser."""

import argparse
from importlib import import_module

from allennlp.commands import Subcommand
from overrides import overrides

from rationale_plugins.commands.console import STANDALONE_COMMANDS


def _register_command(name: str) -> None:
    @Subcommand.register(name)
    class StandaloneCommand(Subcommand):
        requires_plugins = False

        @overrides
        def add_subparser(self, parser: argparse._SubParsersAction) -> argparse.ArgumentParser:
            return import_module(f"rationale_plugins.commands.{name}").add_subparser(parser)


for _name in STANDALONE_COMMANDS:
    _register_command(_name)
