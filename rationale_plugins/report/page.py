"""The report: one self-contained HTML file, whose script inserts one page of cards at a time."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from typing import IO

from markupsafe import Markup

from rationale_plugins.analysis.correctness import Correctness, PredictionMetrics, grade_prediction
from rationale_plugins.common import outputs
from rationale_plugins.common.errors import InputError, add_error_context
from rationale_plugins.common.json_output import dump_json
from rationale_plugins.formats.predictions import JsonObject, get_extra_columns, parse_prediction
from rationale_plugins.report import cards
from rationale_plugins.report.cards import ENVIRONMENT, read_asset
from rationale_plugins.report.formatting import (
    collapse_whitespace,
    format_percent,
    format_source,
    format_value,
)
from rationale_plugins.report.text import METRIC_TITLES
from rationale_plugins.report.view import PredictionView
from rationale_plugins.report.views import VIEW_CLASSES, build_view

# Pairs of a location, for error messages, and a row that `allennlp predict` wrote.
type LocatedRows = Iterable[tuple[str, JsonObject]]

_FILTER_TITLES = {
    "wrong": "Wrong",
    "reason": "Right for the wrong reason",
    "abstained": "Abstained",
    "no_answer": "No answer",
}


def write_report(
    rows: LocatedRows,
    path: outputs.OutputPath,
    title: str,
    extra_columns: Sequence[str] = (),
    input_paths: Iterable[outputs.OutputPath] = (),
) -> None:
    """Write the report of `rows` to `path` atomically, with only the named `extra_columns`.

    Raise `InputError` if `path` is one of `input_paths`, or an existing file that is no report.
    """
    outputs.validate_outputs([(path, outputs.OutputType("a report", _is_report))], input_paths)
    outputs.write_output(path, [render_report(rows, title, extra_columns)])


def render_report(rows: LocatedRows, title: str, extra_columns: Sequence[str] = ()) -> str:
    """Render `rows` under `title`. Of the input's other columns, embed only `extra_columns`."""
    if isinstance(extra_columns, str):
        raise InputError(f"extra_columns must be a list of names; got {extra_columns!r}")
    entries: list[JsonObject] = []
    metrics, prediction_types = PredictionMetrics(), set()
    # The search index stores a document once, however many rows share it.
    text_indices: dict[str, int] = {}
    available_columns: JsonObject = {}
    filter_names: set[str] = set()
    for location, row in rows:
        with add_error_context(location):
            prediction = parse_prediction(row)
        available_columns |= (columns := get_extra_columns(row))
        named_columns = {name: columns[name] for name in extra_columns if name in columns}
        view, correctness = build_view(prediction), grade_prediction(prediction)
        filters = _evaluate_filters(view, correctness)
        filter_names.update(filters)
        entries.append(
            {
                "html": cards.render_card(view, correctness, named_columns),
                "label": view.label,
                "filters": [name for name, matches in filters.items() if matches],
                "fields": _build_fields(view, correctness),
                "extraValues": [format_value(columns.get(name)) for name in extra_columns],
                "textIndex": text_indices.setdefault(view.get_search_text(), len(text_indices)),
            }
        )
        metrics.add_prediction(prediction)
        prediction_types.add(type(prediction))
    if not entries:
        raise InputError(f"{title} holds no rows")
    if unknown_names := [name for name in extra_columns if name not in available_columns]:
        raise InputError(
            f"no row has the extra column {unknown_names[0]!r}; "
            f"the extra columns are {list(available_columns)}"
        )
    content = {"entries": entries, "texts": list(text_indices), "extraColumns": list(extra_columns)}
    data = dump_json(content, ensure_ascii=False)
    script = "".join(map(read_asset, ("search.js", "export.js", "report.js")))
    html = ENVIRONMENT.from_string(read_asset("report.html")).render(
        title=title,
        style=cards.read_styles("page.css", "report.css"),
        summary=_build_summary(metrics),
        filters={name: text for name, text in _FILTER_TITLES.items() if name in filter_names},
        labels=sorted({entry["label"] for entry in entries} - {None}),
        legend=cards.render_legend(
            view_class for schema, view_class in VIEW_CLASSES.items() if schema in prediction_types
        ),
        # Only these two sequences can change where the HTML parser ends a script element.
        data=Markup(data.replace("</", "<\\/").replace("<!", "<\\u0021")),
        script=Markup(script),
        script_hash=compute_script_hash(script),
    )
    # UTF-8 cannot encode a lone surrogate, such as a truncated emoji leaves.
    return html.encode(errors="replace").decode()


def render_notebook_cell(row: JsonObject) -> str:
    """Render the card of `row`, with its style sheet."""
    return f"<style>{cards.read_styles()}</style>{cards.render_row(row)}"


def compute_script_hash(script: str) -> str:
    """Return the hash by which a Content Security Policy allows the inline `script`."""
    return f"sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}"


def _is_report(file: IO[bytes]) -> bool:
    head = file.read(1 << 20)
    return head.startswith(b"<!doctype html>") and b'<p id="legend" class="rp-card">' in head


def _evaluate_filters(view: PredictionView, correctness: Correctness) -> dict[str, bool]:
    """Return whether the prediction of `view` matches each filter that can be evaluated for it."""
    matches = {
        "wrong": None if correctness.is_correct is None else not correctness.is_correct,
        "reason": correctness.has_wrong_reason,
        "abstained": view.prediction.abstained,
        "no_answer": getattr(view.prediction, "no_answer", None),
    }
    return {name: is_match for name, is_match in matches.items() if is_match is not None}


def _build_fields(view: PredictionView, correctness: Correctness) -> JsonObject:
    """Build the row of the CSV export. The search also reads its strings."""
    evidence = list(view.get_evidence())
    sources = (format_source(quotation.source, quotation.page) for quotation in evidence)
    return {
        "id": format_value(view.prediction.id),
        "query": view.query,
        "prediction": view.output,
        "best_guess": view.best_guess,
        "confidence": view.prediction.confidence,
        "abstained": view.prediction.abstained,
        "gold": view.gold,
        "correct": correctness.is_correct,
        "evidence": "\n".join(collapse_whitespace(quotation.text) for quotation in evidence),
        "source": "\n".join(filter(None, sources)),
    }


def _build_summary(metrics: PredictionMetrics) -> dict[str, str]:
    summary = {"Rows": f"{metrics.row_count:,}"}
    if metrics.unknown_label_count:
        summary["Gold label not one of the model's"] = f"{metrics.unknown_label_count:,}"
    if 0 < metrics.graded_count < metrics.row_count:
        summary["With gold"] = f"{metrics.graded_count:,}"
    values = metrics.compute_values()
    return summary | {
        title: format_percent(values[name], 1)
        for name, title in METRIC_TITLES.items()
        if name in values
    }
