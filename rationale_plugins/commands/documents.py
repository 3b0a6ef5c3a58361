"""The flag `--documents`, which `predict` and `serve` share."""

import argparse
import os
import sys

from allennlp.predictors import Predictor

from rationale_plugins.base.predictor import StreamingPredictor
from rationale_plugins.common.errors import InputError
from rationale_plugins.retrieval.index import DocumentIndex


def add_documents_flag(parser: argparse.ArgumentParser) -> None:
    """Add `--documents` to `parser`."""
    parser.add_argument(
        "--documents",
        metavar="DIRECTORY",
        type=_validate_directory,
        help="retrieve each row's text from the text, Markdown, HTML, PDF and DOCX files there",
    )


def attach_documents(predictor: Predictor, args: argparse.Namespace) -> None:
    """Index any `--documents` of `args` for `predictor`, and print the summary."""
    if args.documents is None:
        return
    if not isinstance(predictor, StreamingPredictor):
        raise InputError("--documents requires one of rationale_plugins' models")
    index = DocumentIndex(args.documents)
    print(index.summary, file=sys.stderr)
    predictor.set_documents(index)


def _validate_directory(path: str) -> str:
    """Reject a mistyped `path` before the model is loaded."""
    if not os.path.isdir(os.path.expanduser(path)):
        raise argparse.ArgumentTypeError(f"{path!r} is not a directory")
    return path
