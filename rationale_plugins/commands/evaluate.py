"""`allennlp evaluate`, with the GPU as the default, guarded outputs and printed metrics."""

import argparse
import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from allennlp.commands import evaluate
from overrides import overrides

from rationale_plugins.commands import common
from rationale_plugins.common import outputs
from rationale_plugins.common.devices import resolve_cuda_device
from rationale_plugins.common.errors import InputError
from rationale_plugins.common.json_output import dump_json, replace_non_finite


@common.replace_subcommand("evaluate")
class Evaluate(evaluate.Evaluate):
    """Evaluate an archive on labelled files, and print the metrics as JSON."""

    @overrides
    def add_subparser(self, parser: argparse._SubParsersAction) -> argparse.ArgumentParser:
        subparser = super().add_subparser(parser)
        common.make_gpu_default(subparser)
        common.add_column_flag(subparser)
        common.add_precision_flag(subparser)
        common.set_command_function(subparser, _run_evaluate)
        return subparser


def _run_evaluate(args: argparse.Namespace) -> dict[str, float]:
    if "," in args.input_file and os.path.isfile(args.input_file):
        # Upstream would split an unquoted path at the comma.
        args.input_file = json.dumps(args.input_file)
    sources = _parse_sources(args.input_file)
    metrics_paths = _get_output_paths(
        args.output_file, sources, ".outputs" if args.auto_names in ("METRICS", "ALL") else None
    )
    predictions_paths = _get_output_paths(
        args.predictions_output_file,
        sources,
        ".preds" if args.auto_names in ("PREDS", "ALL") else None,
    )
    # These checks precede the evaluation. The exact ones need its output.
    metrics_type = outputs.make_json_type("a metrics file", _has_only_metrics)
    jsonl_type = outputs.make_jsonl_type("a predictions file", ())
    local_sources = [source for source in sources if isinstance(source, str)]
    outputs.validate_outputs(
        [(path, metrics_type) for path in metrics_paths]
        + [(path, jsonl_type) for path in predictions_paths],
        common.get_input_paths(args.archive_file, args.weights_file, *local_sources),
    )
    args.cuda_device = resolve_cuda_device(args.cuda_device)
    # Upstream writes its outputs in place, so it is given temporary files.
    with TemporaryDirectory() as directory:
        metrics_files = [f"{directory}/{index}.json" for index in range(len(metrics_paths))]
        predictions_files = [
            f"{directory}/{index}.jsonl" for index in range(len(predictions_paths))
        ]
        args.output_file = ",".join(metrics_files) or None
        args.predictions_output_file = ",".join(predictions_files) or None
        args.auto_names = "NONE"
        args.overrides = common.build_archive_overrides(args)
        metrics = evaluate.evaluate_from_args(args)
        if not any(map(outputs.is_standard_output, metrics_paths + predictions_paths)):
            print(dump_json(metrics, indent=2))
        for temporary_path, path in zip(metrics_files, metrics_paths, strict=True):
            _copy_metrics(temporary_path, path)
        for temporary_path, path in zip(predictions_files, predictions_paths, strict=True):
            _copy_predictions(temporary_path, path)
    return metrics


def _parse_sources(input_file: str) -> list[Any]:
    """Split `input_file` as upstream does: into JSON values if possible, else at each comma."""
    try:
        return json.loads(f"[{input_file}]")
    except json.JSONDecodeError:
        return input_file.split(",")


def _get_output_paths(flag_value: str | None, sources: list[Any], suffix: str | None) -> list[str]:
    """Return a path for each of `sources`: from `flag_value`, or the source with `suffix`."""
    if flag_value is None:
        return []
    if suffix is not None:
        if not all(isinstance(source, str) for source in sources):
            raise InputError("--auto-names requires inputs that are paths, not JSON objects")
        return [str(Path(path).with_suffix(suffix)) for path in common.get_input_paths(*sources)]
    if len(paths := flag_value.split(",")) != len(sources):
        raise InputError(
            f"expected one output file for each of {len(sources)} inputs; got {flag_value!r}"
        )
    return paths


def _has_only_metrics(content: dict[str, Any]) -> bool:
    # By AllenNLP's convention, only a name that starts with `_` can have a non-numeric value.
    return all(
        name.startswith("_") or isinstance(value, int | float | None)
        for name, value in content.items()
    )


def _copy_metrics(temporary_path: str, path: str) -> None:
    metrics = json.loads(Path(temporary_path).read_bytes())
    metrics_type = outputs.make_json_type(
        "a metrics file", lambda content: not content or bool(content.keys() & metrics.keys())
    )
    outputs.validate_outputs([(path, metrics_type)])
    outputs.write_output(path, [dump_json(metrics, indent=2) + "\n"])


def _copy_predictions(temporary_path: str, path: str) -> None:
    with open(temporary_path, encoding="utf-8") as file:
        outputs.validate_outputs([(path, outputs.make_predictions_type(file.readline()))])
        file.seek(0)
        outputs.write_output(path, map(replace_non_finite, file))
