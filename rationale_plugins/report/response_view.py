"""The view of a generated response and the verdicts on its claims."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from rationale_plugins.formats.predictions import CheckedClaim, ResponsePrediction
from rationale_plugins.report.formatting import collapse_whitespace, format_percent, format_source
from rationale_plugins.report.segments import Segment
from rationale_plugins.report.view import PredictionView, Quotation
from rationale_plugins.verification.metrics import NOT_ENOUGH_INFO, REFUTES, SUPPORTS


class LabelStyle(NamedTuple):
    css_class: str
    symbol: str


_STYLES = {
    SUPPORTS: LabelStyle("supported", "\u2713"),
    REFUTES: LabelStyle("refuted", "\u2717"),
    NOT_ENOUGH_INFO: LabelStyle("unverified", "?"),
}


class ResponseView(PredictionView[ResponsePrediction]):
    template_name = "response_card.html"

    def __init__(self, prediction: ResponsePrediction) -> None:
        super().__init__(prediction)
        self.query, self.is_truncated = prediction.question, prediction.truncated
        self.output = self.label = prediction.label
        self.best_guess, self.gold = prediction.best_guess, prediction.gold_label

    def get_evidence(self) -> list[Quotation]:
        sentences = (sentence for claim in self.prediction.claims for sentence in claim.rationale)
        return list(dict.fromkeys(Quotation(s.text, s.source, s.page) for s in sentences))

    def get_search_text(self) -> str:
        names = [format_source(source.name, source.page) for source in self.prediction.sources]
        return "\n".join([self.prediction.response, self.prediction.document, *filter(None, names)])

    def format_evidence(self) -> Iterator[str]:
        for claim in self.prediction.claims:
            yield (
                f"  {self.get_style(claim).symbol}  {collapse_whitespace(claim.text)}"
                f"  ({claim.label}, {format_percent(claim.confidence)})"
            )
            for span in claim.unsupported_spans:
                yield f"       unsupported: {collapse_whitespace(span.text)}"
            for item in claim.rationale:
                quotation = Quotation(item.text, item.source, item.page)
                yield f"       >> {collapse_whitespace(quotation.format_text())}"
            for note, is_supported in self.format_citations(claim):
                if not is_supported:
                    yield f"       {note}"
        if not self.prediction.claims:
            yield "     (the response makes no claim)"

    def format_claim_count(self) -> str:
        """Format the number of supported claims, such as "2 of 3"."""
        claims = self.prediction.claims
        return f"{sum(claim.label == SUPPORTS for claim in claims)} of {len(claims)}"

    def format_citations(self, claim: CheckedClaim) -> Iterator[tuple[str, bool]]:
        """Yield a note on each citation of `claim`, and whether its source supports the claim."""
        outcomes = {SUPPORTS: "supports it", REFUTES: "refutes it", None: "does not exist"}
        for citation in claim.citations:
            outcome = outcomes.get(citation.label, "does not support it")
            yield f"cites [{citation.source}], which {outcome}", citation.supported

    def get_style(self, claim: CheckedClaim) -> LabelStyle:
        """Return the style of the label of `claim`."""
        return _STYLES[claim.label]

    def is_restated(self, claim: CheckedClaim) -> bool:
        """Return whether the statement of `claim` has a word that its text lacks."""
        words, text_words = (re.findall(r"\w+", t.lower()) for t in (claim.statement, claim.text))
        return not {*words} <= {*text_words}

    def split_response(self) -> Iterator[tuple[int, CheckedClaim | None, str]]:
        """Yield (number, claim, text before it) for each claim, then (0, None, remaining text)."""
        offset = 0
        for number, claim in enumerate(self.prediction.claims, 1):
            yield number, claim, self.prediction.response[offset : claim.start]
            offset = claim.end
        yield 0, None, self.prediction.response[offset:]

    def split_claim(self, claim: CheckedClaim) -> Iterator[Segment]:
        """Yield the text of `claim`, split at its unsupported spans."""
        text, offset = self.prediction.response, claim.start
        for span in claim.unsupported_spans:
            yield Segment(text[offset : span.start])
            yield Segment(text[max(span.start, offset) : span.end], css_class="unsupported")
            offset = span.end
        yield Segment(text[offset : claim.end])
