"""The interface through which cards, the report and terminal text read a prediction of any type."""

from collections.abc import Iterable, Iterator
from typing import ClassVar, NamedTuple

from rationale_plugins.report.formatting import format_source


class Quotation(NamedTuple):
    """A `text` of the evidence, with the name and page number of its source if it has them."""

    text: str
    source: str | None = None
    page: int | None = None

    def format_text(self) -> str:
        """Return `text`, followed by its source in brackets."""
        source = format_source(self.source, self.page)
        return self.text if source is None else f"{self.text} [{source}]"


class PredictionView[PredictionType]:
    """Presents a `prediction`. `views.VIEW_CLASSES` has one subclass per prediction type."""

    # A template that extends `card.html`. Its blocks `legend` and `glossary` go in a page's legend.
    template_name: ClassVar[str]

    query: str
    # The label or answer. None if the model withheld it.
    output: str | None
    # The report's filter by label has an option for each distinct value.
    label: str | None
    best_guess: str | None = None
    gold: str | None = None
    is_truncated: bool = False

    def __init__(self, prediction: PredictionType) -> None:
        self.prediction = prediction

    def get_evidence(self) -> Iterable[Quotation]:
        """Return the texts that the result was computed from, for the CSV export."""
        raise NotImplementedError

    def get_search_text(self) -> str:
        """Return the card's documents and their names. Rows with equal text share one copy."""
        raise NotImplementedError

    def format_sources(self) -> str:
        """Format the distinct sources of the evidence, with their pages."""
        sources = (format_source(item.source, item.page) for item in self.get_evidence())
        return "; ".join(dict.fromkeys(filter(None, sources)))

    def format_result(self) -> str:
        """Format the result for a terminal."""
        if self.output is not None:
            return self.output
        return f"abstained; best guess: {self.best_guess}" if self.best_guess else "abstained"

    def format_evidence(self) -> Iterator[str]:
        """Yield indented lines for a terminal. The caller escapes their control characters."""
        raise NotImplementedError
