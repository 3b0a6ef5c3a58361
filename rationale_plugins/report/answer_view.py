"""The view of an answer and its alignment."""

from collections.abc import Iterator
from functools import cached_property

from rationale_plugins.formats.documents import Span, find_overlapping_spans
from rationale_plugins.formats.predictions import AnswerCandidate, AnswerPrediction, AnswerSpan
from rationale_plugins.formats.sentences import split_sentences
from rationale_plugins.report.folding import Block, find_visible_indices, split_into_blocks
from rationale_plugins.report.formatting import collapse_whitespace, format_source
from rationale_plugins.report.view import PredictionView, Quotation

# A context of at most this length is never folded, so it needs no sentence segmentation.
_MAX_UNFOLDED_CHARACTERS = 1500


class AnswerView(PredictionView[AnswerPrediction]):
    template_name = "answer_card.html"

    def __init__(self, prediction: AnswerPrediction) -> None:
        super().__init__(prediction)
        self.query, self.is_truncated = prediction.question, prediction.truncated_question
        self.output = None if prediction.abstained else prediction.answer
        # An answer is free text, so it is no option of the filter by label.
        self.label = None
        self.best_guess = prediction.best_guess.answer if prediction.best_guess else None
        if prediction.gold_answers is not None:
            self.gold = " | ".join(dict.fromkeys(prediction.gold_answers)) or "no answer"

    def get_evidence(self) -> list[Quotation]:
        """Return the sentences that contain the answer."""
        prediction = self.prediction
        if prediction.abstained or (span := prediction.span) is None:
            return []
        spans = self._sentence_spans
        return [
            Quotation(prediction.context[slice(*spans[index])], prediction.source, prediction.page)
            for index in find_overlapping_spans(spans, *span)
        ]

    def get_search_text(self) -> str:
        texts = [self.prediction.context[start:end] for _, (start, end) in self._regions]
        return "\n".join([*texts, *dict.fromkeys(title for title, _ in self._regions if title)])

    def format_result(self) -> str:
        if self.prediction.no_answer:
            parts = ", ".join(f'"{span.text}"' for span in self.prediction.unmatched)
            return f"no answer: nothing matches {parts}" if parts else "no answer"
        return super().format_result() if self.output is None else _format_answer(self.prediction)

    def format_evidence(self) -> Iterator[str]:
        prediction = self.prediction
        if not prediction.no_answer:
            yield from _format_alignment(prediction)
        elif prediction.best_guess:
            yield f"     rejected guess: {_format_answer(prediction.best_guess)}"
        for sentence in prediction.distractors:
            yield f"     excluded as a distractor: {collapse_whitespace(sentence.text)}"
        if prediction.explained:
            yield f"     asked about: {_format_answer(prediction.explained)}"
            yield from _format_alignment(prediction.explained)
        if prediction.alternatives and not prediction.no_answer:
            yield f"     alternatives: {'; '.join(map(_format_answer, prediction.alternatives))}"
        if prediction.passages is not None:
            character_count = sum(end - start for start, end in prediction.passages)
            yield (
                f"     (read the passages that rank highest: {character_count:,} of "
                f"{len(prediction.context):,} characters)"
            )

    def split_sources(self) -> Iterator[tuple[str | None, list[Block]]]:
        """Yield the title and the blocks of each part of the context that the model read."""
        if sum(end - start for _, (start, end) in self._regions) <= _MAX_UNFOLDED_CHARACTERS:
            yield from ((title, [Block(*region, range(0))]) for title, region in self._regions)
            return
        spans, evidence_indices = self._sentence_spans, self._find_evidence_indices()
        visible_indices = find_visible_indices(len(spans), evidence_indices)
        first_index = 0
        for (title, region), region_spans in zip(self._regions, self._region_spans, strict=True):
            indices = range(first_index, first_index := first_index + len(region_spans))
            is_relevant = not evidence_indices or not evidence_indices.isdisjoint(indices)
            visible = visible_indices if is_relevant else ()
            yield title, list(split_into_blocks(region, spans, indices, visible))

    def _find_evidence_indices(self) -> set[int]:
        prediction = self.prediction
        texts = [*prediction.distractors, *(link.context for link in prediction.alignment)]
        spans = [(prediction.best_guess or prediction).span, *((t.start, t.end) for t in texts)]
        return {
            index
            for span in filter(None, spans)
            for index in find_overlapping_spans(self._sentence_spans, *span)
        }

    @cached_property
    def _regions(self) -> list[tuple[str | None, Span]]:
        """The parts of the context that the model read, each with the title of its source."""
        passages = self.prediction.passages
        sources = [
            (format_source(source.name, source.page), source.start, source.end)
            for source in self.prediction.sources or ()
        ]
        return [
            (title, (max(start, first), min(end, last)))
            for title, first, last in sources or [(None, 0, len(self.prediction.context))]
            for start, end in ([[first, last]] if passages is None else passages)
            if max(start, first) < min(end, last)
        ]

    @cached_property
    def _region_spans(self) -> list[list[Span]]:
        """The sentence spans of each of `_regions`, as offsets in the context."""
        context = self.prediction.context
        return [
            [(first + start, first + end) for start, end in split_sentences(context[first:last])]
            for _, (first, last) in self._regions
        ]

    @cached_property
    def _sentence_spans(self) -> list[Span]:
        return [span for spans in self._region_spans for span in spans]


def _format_answer(answer: AnswerSpan) -> str:
    return collapse_whitespace(Quotation(answer.answer, answer.source, answer.page).format_text())


def _format_alignment(candidate: AnswerCandidate) -> Iterator[str]:
    if not candidate.alignment:
        yield "     (no alignment)"
        return
    question_nodes = _pad_column([link.question.text for link in candidate.alignment])
    context_nodes = _pad_column([link.context.text for link in candidate.alignment])
    for index, link in enumerate(candidate.alignment):
        note = "  weakest" if index == candidate.weakest_link else ""
        yield f"     {question_nodes[index]} -> {context_nodes[index]} {link.score:z6.1f}{note}"


def _pad_column(texts: list[str]) -> list[str]:
    cells = list(map(collapse_whitespace, texts))
    width = max(map(len, cells))
    return [cell.ljust(width) for cell in cells]
