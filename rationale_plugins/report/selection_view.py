"""The view of a label and its rationale."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby, zip_longest

from rationale_plugins.formats.predictions import SelectionPrediction
from rationale_plugins.report.folding import Block, find_visible_indices, split_into_blocks
from rationale_plugins.report.formatting import (
    collapse_whitespace,
    format_percent,
    format_source_titles,
)
from rationale_plugins.report.segments import Segment
from rationale_plugins.report.view import PredictionView, Quotation


class SelectionView(PredictionView[SelectionPrediction]):
    template_name = "selection_card.html"

    def __init__(self, prediction: SelectionPrediction) -> None:
        super().__init__(prediction)
        self.query, self.is_truncated = prediction.query, prediction.truncated
        self.output = self.label = None if prediction.abstained else prediction.label
        self.best_guess, self.gold = prediction.best_guess, prediction.gold_label
        self.selected = {sentence.index: sentence for sentence in prediction.rationale}
        self.gold_sets = [set(indices) for indices in prediction.gold_evidence or () if indices]

    def get_evidence(self) -> list[Quotation]:
        return [Quotation(item.text, item.source, item.page) for item in self.prediction.rationale]

    def get_search_text(self) -> str:
        titles = format_source_titles(self.prediction.sources or [])
        return "\n".join([self.prediction.document, *titles])

    def format_evidence(self) -> Iterator[str]:
        document, spans = self.prediction.document, self.prediction.sentence_spans
        visible_indices = find_visible_indices(len(spans), self.selected)
        for is_visible, indices in groupby(range(len(spans)), visible_indices.__contains__):
            if not is_visible:
                yield "     ..."
                continue
            for index in indices:
                if sentence := self.selected.get(index):
                    text = sentence.text
                    if sentence.share is not None:
                        text += f" ({format_percent(sentence.share, sign='+')})"
                    quotation = Quotation(text, sentence.source, sentence.page)
                    yield "  >> " + collapse_whitespace(quotation.format_text())
                else:
                    yield "     " + collapse_whitespace(document[slice(*spans[index])])
        if not self.selected:
            yield "     (no sentence was selected)"

    def split_sources(self) -> Iterator[tuple[str | None, list[Block]]]:
        """Yield the title and the blocks of each source. An unnamed document has no title."""
        prediction = self.prediction
        spans = [(start, end) for start, end in prediction.sentence_spans]
        evidence_indices = prediction.gold_indices.union(self.selected)
        visible_indices = find_visible_indices(len(spans), evidence_indices)
        sources = prediction.sources or []
        regions = [(source.start, source.end) for source in sources]
        for title, (start, end) in zip_longest(
            format_source_titles(sources), regions or [(0, len(prediction.document))]
        ):
            indices = range(bisect_left(spans, (start,)), bisect_left(spans, (end,)))
            # The last sentence of one source is no context for the first of the next.
            is_relevant = (
                len(visible_indices) == len(spans)
                or not evidence_indices
                or not evidence_indices.isdisjoint(indices)
            )
            visible = visible_indices if is_relevant else ()
            yield title, list(split_into_blocks((start, end), spans, indices, visible))

    def split_block(self, block: Block) -> Iterator[Segment]:
        """Yield the text of `block` as annotated sentences and the text between them."""
        document, offset = self.prediction.document, block.start
        for index in block.sentence_indices:
            start, end = self.prediction.sentence_spans[index]
            if start == end:
                continue
            css_class = "gold" if index in self._gold_notes else None
            superscript = " · ".join(self._format_notes(index))
            yield Segment(document[offset:start])
            yield Segment(document[start:end], index in self.selected, css_class, superscript)
            offset = end
        yield Segment(document[offset : block.end].rstrip())

    @cached_property
    def _gold_notes(self) -> dict[int, str]:
        """The note of each gold sentence, which numbers its sets if there are alternatives."""
        set_numbers: dict[int, list[str]] = {}
        for set_number, indices in enumerate(self.gold_sets, 1):
            for index in indices:
                set_numbers.setdefault(index, []).append(str(set_number))
        return {
            index: f"gold set {', '.join(numbers)}" if len(self.gold_sets) > 1 else "gold"
            for index, numbers in set_numbers.items()
        }

    def _format_notes(self, index: int) -> Iterator[str]:
        if scores := self.prediction.sentence_scores:
            yield ">0.99" if 0.995 <= scores[index] < 1 else f"{scores[index]:.2f}"
        if index in self.selected and (share := self.selected[index].share) is not None:
            yield f"{'for' if share >= 0 else 'against'} {format_percent(share, sign='+')}"
        if index in self._gold_notes:
            yield self._gold_notes[index]
