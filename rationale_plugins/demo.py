"""`make demo`: check generated responses, then train and run both papers' systems."""

import shlex
import subprocess
import sys
from pathlib import Path

from rationale_plugins.common import outputs
from rationale_plugins.formats.jsonl import read_rows
from rationale_plugins.report.text import format_prediction

# For each directory in runs/: its preset (None trains the config of that name), sample and caption.
_DEMOS = {
    "demo_responses": ("responses", "responses", "Each claim was checked against its evidence."),
    "demo": (None, "claims", "Each label was computed from the claim and the marked sentence."),
    "demo_answers": (None, "questions", "Each answer was read from where its links lead."),
}


def main() -> None:
    """Run each demo, and print its first predictions and the path of its report."""
    report_paths = []
    for name, (preset, sample, caption) in _DEMOS.items():
        directory, input_path = f"runs/{name}", f"fixtures/{sample}/val.jsonl"
        predictions_path, report_path = f"{directory}/predictions.jsonl", f"{directory}/report.html"
        _remove_previous_outputs(predictions_path, report_path)
        if preset is None:
            _run_allennlp("train", name, "--force")
        _run_allennlp("predict", preset or directory, input_path, "--output-file", predictions_path)
        print(f"\n{caption} The first three:")
        for _, prediction in list(read_rows(predictions_path))[:3]:
            print(f"\n{format_prediction(prediction)}")
        _run_allennlp("report", predictions_path, "-o", report_path, "--title", f"Sample {sample}")
        report_paths.append(report_path)
    print("\nOpen these in a browser:", *report_paths, sep="\n  ")


def _remove_previous_outputs(predictions_path: str, report_path: str) -> None:
    """Delete the last demo's outputs, because `train --force` refuses files it did not write."""
    output_types = {
        predictions_path: outputs.make_predictions_type(),
        report_path: outputs.make_prefix_type("a report", b"<!doctype html>"),
    }
    outputs.validate_outputs(output_types.items())
    for path in output_types:
        Path(path).unlink(missing_ok=True)


def _run_allennlp(*arguments: str) -> None:
    print(f"\n$ allennlp {shlex.join(arguments)}", flush=True)
    if exit_status := subprocess.call([sys.executable, "-m", "allennlp", *arguments]):
        sys.exit(exit_status)


if __name__ == "__main__":
    main()
