"""`allennlp export`: saves a trained model's transformer as a Hugging Face checkpoint."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from allennlp.commands import Subcommand
from allennlp.models.archival import load_archive
from overrides import overrides
from transformers import AutoTokenizer

from rationale_plugins.archival import archives, bundle
from rationale_plugins.commands import common
from rationale_plugins.commands.summaries import SUMMARIES
from rationale_plugins.common.errors import InputError


@Subcommand.register("export")
class Export(Subcommand):
    """Write the transformer and tokenizer of `archive_file` to `output_directory`."""

    @overrides
    def add_subparser(self, parser: argparse._SubParsersAction) -> argparse.ArgumentParser:
        summary = SUMMARIES[self.name]
        subparser = parser.add_parser(self.name, description=summary, help=summary)
        subparser.add_argument("archive_file", help="a model.tar.gz, or its run directory")
        subparser.add_argument("output_directory", help="a new or empty directory")
        common.set_command_function(subparser, _run_export)
        return subparser


def _run_export(args: argparse.Namespace) -> None:
    source, target = Path(args.archive_file), Path(args.output_directory).expanduser().resolve()
    if target.exists() and not (target.is_dir() and not any(target.iterdir())):
        raise InputError(f"{args.output_directory} exists and is not an empty directory")
    run_directory = source if source.is_dir() else archives.extract_archive(str(source))
    if (tokenizer_path := bundle.find_component(run_directory, bundle.MAIN_ENCODER)) is None:
        raise InputError(f"{source} is not a trained model with a transformer encoder")
    with archives.translate_archive_errors(source):
        model = load_archive(run_directory).model
    if not hasattr(model, "encoder"):
        raise InputError(f"cannot export a model of type {type(model).__name__}")
    transformer = model.encoder.transformer
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target.parent) as directory:
        checkpoint = Path(directory, "checkpoint")
        transformer.save_pretrained(checkpoint)
        AutoTokenizer.from_pretrained(tokenizer_path).save_pretrained(checkpoint)
        checkpoint.replace(target)
    contents = "encoder only" if transformer is transformer.base_model else "with its head"
    print(f"Wrote {type(transformer).__name__} ({contents}) to {target}", file=sys.stderr)
