"""Renders one prediction as an HTML card, which needs no script."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined
from markupsafe import Markup

from rationale_plugins.analysis.correctness import Correctness, grade_prediction
from rationale_plugins.formats.predictions import JsonObject, get_extra_columns, parse_prediction
from rationale_plugins.report import segments
from rationale_plugins.report.formatting import format_percent, format_source, format_value
from rationale_plugins.report.view import PredictionView
from rationale_plugins.report.views import build_view

STYLE_SHEETS = ("cards.css", "response_card.css")


@cache
def read_asset(name: str) -> str:
    """Return the text of the file `name` in this package."""
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def read_styles(*page_sheets: str) -> Markup:
    """Return the style sheets named in `page_sheets`, followed by those of the cards."""
    return Markup("".join(map(read_asset, (*page_sheets, *STYLE_SHEETS))))


def render_card(
    view: PredictionView, correctness: Correctness, extra_columns: Mapping[str, Any]
) -> str:
    """Render `view` with its `correctness` flags and the values of `extra_columns`."""
    metadata = {"id": view.prediction.id, **extra_columns}
    return ENVIRONMENT.get_template(view.template_name).render(
        view=view,
        prediction=view.prediction,
        correctness=correctness,
        metadata={name: text for name, value in metadata.items() if (text := format_value(value))},
    )


def render_row(row: JsonObject) -> str:
    """Render the card of a `row` that `allennlp predict` wrote, with all of its extra columns."""
    prediction = parse_prediction(row)
    return render_card(build_view(prediction), grade_prediction(prediction), get_extra_columns(row))


def render_legend(view_classes: Iterable[type[PredictionView]]) -> Markup:
    """Render the `legend` and `glossary` blocks of the templates of `view_classes`."""
    templates = [ENVIRONMENT.get_template(item.template_name) for item in view_classes]
    blocks = {
        name: Markup().join(
            Markup("".join(template.blocks[name](template.new_context())))
            for template in templates
            if name in template.blocks
        )
        for name in ("legend", "glossary")
    }
    return Markup(ENVIRONMENT.get_template("legend.html").render(blocks))


def _format_number(value: float | None, format_spec: str = "z.1f") -> str:
    return "nan" if value is None else format(value, format_spec)


def _load_template(name: str) -> str:
    """Remove line breaks and indentation, because cards display white space verbatim."""
    return re.sub(r"\n *", "", read_asset(name))


ENVIRONMENT = Environment(
    loader=FunctionLoader(_load_template), autoescape=True, undefined=StrictUndefined
)
ENVIRONMENT.filters["number"] = _format_number
ENVIRONMENT.filters["percent"] = format_percent
ENVIRONMENT.globals.update(segments=segments, format_source=format_source)
