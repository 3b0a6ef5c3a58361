"""AllenNLP plugins for models that show the evidence behind each prediction.

Python imports this module at start-up (see `compat.hook`), so the API is imported on first use.
"""

# Type checkers treat this name as true, so start-up need not import `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from rationale_plugins.api.loading import Answerer, Checker, Selector, load
    from rationale_plugins.api.results import Answer, CheckedResponse, Verdict, save_report
    from rationale_plugins.common.errors import InputError

__all__ = [
    "Answer",
    "Answerer",
    "CheckedResponse",
    "Checker",
    "InputError",
    "Selector",
    "Verdict",
    "load",
    "save_report",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from rationale_plugins.api import loading, results

    return getattr(results if name == "save_report" else loading, name)
