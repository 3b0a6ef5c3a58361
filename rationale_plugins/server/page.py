"""The page on which a person tries the model. Its results are the report's cards."""

from importlib.resources import files

from markupsafe import Markup

from rationale_plugins.report import cards
from rationale_plugins.report.page import compute_script_hash
from rationale_plugins.report.views import VIEW_CLASSES
from rationale_plugins.server.tasks import Task


def render_page(task: Task) -> tuple[str, dict[str, str]]:
    """Return the HTML of the page for `task`, and its response headers."""
    template, style, script = (
        files(__package__).joinpath(f"page.{suffix}").read_text(encoding="utf-8")
        for suffix in ("html", "css", "js")
    )
    html = cards.ENVIRONMENT.from_string(template).render(
        task=task,
        style=cards.read_styles("page.css") + Markup(style),
        script=Markup(script),
        legend=cards.render_legend([VIEW_CLASSES[task.prediction_schema]]),
    )
    policy = (
        f"default-src 'none'; style-src 'unsafe-inline'; script-src '{compute_script_hash(script)}'"
        "; connect-src 'self'; img-src data:; form-action 'none'; frame-ancestors 'none'"
    )
    return html, {"Content-Security-Policy": policy}
