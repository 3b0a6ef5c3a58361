"""`allennlp predict`, with every input format and large batches for this package's models."""

import argparse
import json
import os
import shlex
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from allennlp.commands import predict
from allennlp.common import Tqdm
from allennlp.common import logging as common_logging
from allennlp.common.file_utils import cached_path
from allennlp.common.util import JsonDict, lazy_groups_of
from allennlp.predictors import Predictor
from overrides import overrides

from rationale_plugins.base.predictor import BATCH_SIZE, StreamingPredictor, serialize_predictions
from rationale_plugins.commands import common
from rationale_plugins.commands.documents import add_documents_flag, attach_documents
from rationale_plugins.common import outputs
from rationale_plugins.common.devices import resolve_cuda_device
from rationale_plugins.common.errors import InputError
from rationale_plugins.common.json_output import replace_non_finite
from rationale_plugins.common.readers import has_custom_read
from rationale_plugins.formats import tables
from rationale_plugins.formats.slices import add_shard_suffix
from rationale_plugins.report import text
from rationale_plugins.selection.predictor import SentenceRationalesPredictor
from rationale_plugins.verification.metrics import SUPPORTS
from rationale_plugins.verification.predictor import ResponsesPredictor

# An input error exits with 1, and a usage error with 2.
_UNSUPPORTED_EXIT_STATUS = 3


@common.replace_subcommand("predict")
class Predict(predict.Predict):
    """Predict from an archive, preset or checkpoint. The output is JSONL, except on a terminal."""

    @overrides
    def add_subparser(self, parser: argparse._SubParsersAction) -> argparse.ArgumentParser:
        subparser = super().add_subparser(parser)
        common.make_gpu_default(subparser)
        common.make_flag_optional(
            subparser,
            "--batch-size",
            f"examples per batch (default = {BATCH_SIZE} for rationale_plugins' models, else 1)",
        )
        common.add_column_flag(subparser)
        common.add_precision_flag(subparser)
        common.add_shard_flag(subparser)
        add_documents_flag(subparser)
        subparser.add_argument(
            "--probe",
            action="store_true",
            help="predict again from each rationale alone and without it, for `allennlp score`",
        )
        subparser.add_argument(
            "--min-supported",
            type=float,
            metavar="FRACTION",
            help=f"exit with status {_UNSUPPORTED_EXIT_STATUS} if a smaller fraction of the "
            "responses' claims is supported",
        )
        common.set_command_function(subparser, _run_predict)
        return subparser


def _run_predict(args: argparse.Namespace) -> None:
    if args.silent and not args.output_file:
        raise InputError("--silent requires --output-file")
    if args.batch_size is not None and args.batch_size < 1:
        raise InputError(f"--batch-size must be at least 1; got {args.batch_size}")
    if not 0 <= (args.min_supported or 0) <= 1:
        raise InputError(f"--min-supported must be from 0 to 1; got {args.min_supported}")
    if args.output_file and tables.is_table(args.output_file):
        raise InputError(f"predictions are JSONL, so {args.output_file} needs another extension")
    if not (args.output_file or sys.stdout.isatty()):
        args.output_file = "-"
    input_paths = common.get_input_paths(args.archive_file, args.weights_file, args.input_file)
    outputs.validate_outputs([(args.output_file, None)], input_paths)
    common_logging.FILE_FRIENDLY_LOGGING = args.file_friendly_logging
    args.cuda_device = resolve_cuda_device(args.cuda_device)
    args.overrides = common.build_archive_overrides(args)
    predictor = predict._get_predictor(args)
    if args.probe and not isinstance(predictor, SentenceRationalesPredictor):
        raise InputError("--probe requires a sentence selection model")
    if args.min_supported is not None and not isinstance(predictor, ResponsesPredictor):
        raise InputError("--min-supported requires the `responses` preset")
    attach_documents(predictor, args)
    if isinstance(predictor, StreamingPredictor):
        _run_streaming_predictor(predictor, args)
    elif args.shard:
        raise InputError("--shard requires one of rationale_plugins' models")
    else:
        _write_predictions(args.output_file or os.devnull, _run_upstream_predictor(predictor, args))


def _run_streaming_predictor(predictor: StreamingPredictor, args: argparse.Namespace) -> None:
    source = cached_path(args.input_file) if "://" in args.input_file else args.input_file
    source = add_shard_suffix(str(source), args.shard)
    batch_size = args.batch_size or BATCH_SIZE
    predictor.required_roles = common.parse_columns(args)
    instances = predictor.read_instances(source, args.use_dataset_reader)
    # Probing also calls the dataset reader, which is not thread-safe.
    prefetch = source != "-" and not args.probe
    predictions = predictor.stream_predictions(instances, batch_size, prefetch)
    if args.probe:
        predictions = predictor.add_probes(predictions, batch_size)
    # A progress bar would be interleaved with predictions on standard output.
    has_output_file = bool(args.output_file) and not outputs.is_standard_output(args.output_file)
    if has_output_file:
        total = _count_examples(predictor, source)
        predictions = Tqdm.tqdm(predictions, "predicting", total, unit=" rows", smoothing=0)
    label_counts: Counter[str] = Counter()
    claim_counts: Counter[str] = Counter()
    truncated_ids, unmatched_ids = [], []

    def format_output(output: JsonDict) -> str:
        if output.get("truncated") or output.get("truncated_question"):
            truncated_ids.append(output["id"])
        has_query = not isinstance(predictor, ResponsesPredictor) or output["claims"]
        if predictor.documents and has_query and not output.get("sources"):
            unmatched_ids.append(output["id"])
        if isinstance(predictor, ResponsesPredictor):
            claim_counts.update(claim["label"] for claim in output["claims"])
        outcome = "abstained" if output["abstained"] else output.get("label", "answered")
        label_counts["no answer" if output.get("no_answer") else outcome] += 1
        return (
            predictor.dump_line(output)
            if args.output_file
            else text.format_prediction(output) + "\n\n"
        )

    lines = map(format_output, serialize_predictions(predictions))
    _write_predictions(args.output_file or "-", lines)
    counts = ", ".join(f"{count:,} {label}" for label, count in label_counts.most_common())
    summary = f"{label_counts.total():,} rows: {counts or 'the input is empty'}"
    if isinstance(predictor, ResponsesPredictor):
        summary += f". {claim_counts[SUPPORTS]:,} of {claim_counts.total():,} claims are supported"
    if truncated_ids:
        summary += (
            f". In {len(truncated_ids):,}, text was truncated to the encoder's length limit "
            f"(the first has id {truncated_ids[0]})"
        )
    if unmatched_ids:
        summary += (
            f". For {len(unmatched_ids):,}, nothing in the documents matches "
            f"(the first has id {unmatched_ids[0]})"
        )
    print(text.format_single_line(summary), file=sys.stderr)
    if has_output_file and label_counts:
        report_command = shlex.join(["allennlp", "report", args.output_file])
        print(f"To see them in context: {report_command}", file=sys.stderr)
    if (fraction := claim_counts[SUPPORTS] / (claim_counts.total() or 1)) < (
        args.min_supported or 0
    ):
        print(f"{fraction:.4g} is below --min-supported {args.min_supported}", file=sys.stderr)
        sys.exit(_UNSUPPORTED_EXIT_STATUS)


def _count_examples(predictor: StreamingPredictor, source: str) -> int | None:
    """Return the progress bar's total, or `None` if `source` cannot be counted in advance."""
    (path,) = common.get_input_paths(source)
    is_pipe = path == "/dev/stdin" or not os.path.isfile(path)
    if is_pipe or has_custom_read(type(predictor._dataset_reader)):
        return None
    try:
        return predictor.count_examples(source)
    except InputError:
        # Prediction reports the invalid row when it reaches it.
        return None


def _run_upstream_predictor(predictor: Predictor, args: argparse.Namespace) -> Iterator[str]:
    """Yield the lines that upstream's `predict` would write, and echo them as it does."""
    batch_size = args.batch_size or 1
    manager = predict._PredictManager(
        predictor,
        args.input_file,
        output_file=None,
        batch_size=batch_size,
        print_to_console=not (args.silent or outputs.is_standard_output(args.output_file)),
        has_dataset_reader=args.use_dataset_reader,
        multitask_head=args.multitask_head,
    )
    read_inputs, predict_batch, format_input = (
        (manager._get_instance_data, manager._predict_instances, str)
        if args.use_dataset_reader
        else (manager._get_json_data, manager._predict_json, json.dumps)
    )
    batches = lazy_groups_of(read_inputs(), batch_size)
    results = chain.from_iterable(
        zip(batch, predict_batch(batch), strict=True) for batch in batches
    )
    for index, (model_input, line) in enumerate(results):
        manager._maybe_print_to_console_and_file(index, line, format_input(model_input))
        yield replace_non_finite(line)


def _write_predictions(path: str, lines: Iterator[str]) -> None:
    first_lines = list(islice(lines, 1))
    outputs.validate_outputs([(path, outputs.make_predictions_type(*first_lines))])
    outputs.stream_lines(path, chain(first_lines, lines))
