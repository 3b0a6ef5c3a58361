"""Formats predictions and metrics as plain text, for a terminal."""

import re
from collections.abc import Mapping

from rationale_plugins.formats.predictions import JsonObject, get_extra_columns, parse_prediction
from rationale_plugins.report.formatting import collapse_whitespace, format_percent
from rationale_plugins.report.views import build_view

# The metrics that a summary shows.
METRIC_TITLES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "supported_claims": "Supported claims",
    "supported_citations": "Supported citations",
    "span_f1": "Span F1",
    "macro_f1": "Macro F1",
    "rationale_precision": "Rationale precision",
    "rationale_recall": "Rationale recall",
    "rationale_f1": "Rationale F1",
    "evidence_precision": "Evidence precision",
    "em": "Exact match",
    "f1": "F1",
    "HasAns_f1": "F1, answerable",
    "NoAns_f1": "F1, unanswerable",
    "answer_in_wh": "Answer in its node",
    "no_oracle": "Rows with no oracle",
    "coverage": "Answered",
    "calibration_error": "Calibration error",
}
# Control characters, bidirectional overrides and lone surrogates.
_UNSAFE_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def format_single_line(value: object) -> str:
    """Format `value` on one line, with escapes for characters that a terminal would interpret."""
    return _escape_unsafe_characters(collapse_whitespace(value))


def format_metrics(values: Mapping[str, float]) -> str:
    """Format the `values` that have an entry in `METRIC_TITLES`, one per line."""
    return "".join(
        f"  {title:<20}{format_percent(values[name], 1):>7}\n"
        for name, title in METRIC_TITLES.items()
        if name in values
    )


def format_prediction(row: JsonObject) -> str:
    """Format a `row` that `allennlp predict` wrote, with its evidence."""
    prediction = parse_prediction(row)
    view = build_view(prediction)
    lines = [
        collapse_whitespace(f"[{prediction.id}] {view.query}"),
        f"  => {collapse_whitespace(view.format_result())} "
        f"({format_percent(prediction.confidence)})",
        *view.format_evidence(),
    ]
    if view.is_truncated:
        lines.append("     (some text was too long for the encoder, and was cut)")
    if columns := [f"{name}: {value}" for name, value in get_extra_columns(row).items()]:
        lines.append("     " + collapse_whitespace("; ".join(columns)))
    return "\n".join(map(_escape_unsafe_characters, lines))


def _escape_unsafe_characters(text: str) -> str:
    return _UNSAFE_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)
