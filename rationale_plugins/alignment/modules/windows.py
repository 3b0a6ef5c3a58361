"""Joint encoding of a question and its context, with sliding windows over a long context."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from torch import Tensor

from rationale_plugins.common.devices import Indices
from rationale_plugins.common.errors import InputError, add_error_context
from rationale_plugins.encoding.encoder import Encoder
from rationale_plugins.encoding.tokenizer import TokenizedText, Tokens, WordpieceTokenizer
from rationale_plugins.formats.documents import Span
from rationale_plugins.formats.questions import Question

DEFAULT_STRIDE = 128


@dataclass(frozen=True)
class WindowLayout:
    """The indices of one example's wordpieces in the packed token vectors of a batch."""

    question: TokenizedText
    context: TokenizedText
    # Shape: (windows,)
    cls_indices: Indices
    # Shape: (windows, question wordpieces after truncation)
    question_indices: Indices
    # Each context wordpiece is taken from the window in which it is farthest from an edge.
    # Shape of both: (context wordpieces,)
    context_indices: Indices
    context_window_ids: Indices
    # The sorted character offsets that no answer may cross: those of segments and exclusions.
    boundaries: Sequence[int] = ()

    @property
    def is_question_truncated(self) -> bool:
        return self.question_indices.shape[1] < len(self.question.ids)


class WindowSplitter:
    """Split contexts into windows that fit `tokenizer` and overlap by `stride` wordpieces."""

    def __init__(self, tokenizer: WordpieceTokenizer, stride: int | None) -> None:
        if stride is not None and stride < 0:
            raise InputError(f"stride must not be negative; got {stride}")
        self._tokenizer = tokenizer
        self._stride = stride

    def encode_examples(
        self,
        encoder: Encoder,
        examples: Sequence[Question],
        regions: Sequence[Span | None] = (),
        exclusions: Sequence[Sequence[Span]] = (),
    ) -> tuple[Tensor, list[WindowLayout]]:
        """Return the `encoder`'s packed vectors, (tokens, hidden_size), and each example's layout.

        If an example has a character span in `regions`, only that part of its context is encoded.
        Its spans in `exclusions` are not encoded. Each segment of a context has its own windows.
        """
        texts = self._tokenizer.tokenize_with_offsets(
            [text for pair in examples for text in pair.texts]
        )
        inputs: list[Tokens] = []
        layouts, token_count = [], 0
        for index, example in enumerate(examples):
            question, context = texts[2 * index], texts[2 * index + 1]
            if regions and (region := regions[index]):
                context = context.select_span(region)
            excluded = exclusions[index] if exclusions else ()
            for span in excluded:
                context = context.remove_span(span)
            segment_starts = example.segment_starts
            with add_error_context(example.location):
                windows, layout = self._split_context(
                    question, context, segment_starts, token_count
                )
            inputs += windows
            boundaries = sorted([*segment_starts[1:], *(start for start, _ in excluded)])
            layouts.append(replace(layout, boundaries=boundaries))
            token_count += sum(len(window.ids) for window in windows)
        return encoder.encode_tokens(inputs), layouts

    def _split_context(
        self,
        question: TokenizedText,
        context: TokenizedText,
        segment_starts: Sequence[int],
        token_offset: int,
    ) -> tuple[list[Tokens], WindowLayout]:
        edges = np.unique([0, *context.starts.searchsorted(segment_starts[1:]), len(context.ids)])
        segments = list(pairwise(edges.tolist())) or [(0, 0)]
        template = self._tokenizer.layout.pair
        question_length, budget = self._tokenizer.layout.truncate_lengths(
            len(question.ids), max(end - start for start, end in segments)
        )
        # For each window: its wordpiece range, and the first wordpiece that is taken from it.
        ranges: list[tuple[int, int]] = []
        first_taken: list[int] = []
        for start, end in segments:
            starts = start + self._compute_window_starts(end - start, budget)
            ranges += [(first, min(first + budget, end)) for first in starts.tolist()]
            first_taken += [start, *(starts[:-1] + starts[1:] + budget) // 2]
        question_ids = question.ids[:question_length]
        windows = [template.build_input(question_ids, context.ids[slice(*span)]) for span in ranges]
        cls_indices = np.cumsum([token_offset, *(len(window.ids) for window in windows[:-1])])
        prefix_length, separator_length = (len(gap.ids) for gap in template.special_tokens[:2])
        question_indices = cls_indices[:, None] + prefix_length + np.arange(question_length)
        context_offsets = cls_indices + prefix_length + question_length + separator_length
        positions = np.arange(len(context.ids))
        window_ids = np.searchsorted(first_taken[1:], positions, "right")
        context_indices = (context_offsets - np.array(ranges)[:, 0])[window_ids] + positions
        return windows, WindowLayout(
            question, context, cls_indices, question_indices, context_indices, window_ids
        )

    def _compute_window_starts(self, length: int, budget: int) -> Indices:
        """Return the starts of windows of `budget` wordpieces that cover `length` wordpieces."""
        if length <= budget:
            return np.zeros(1, np.int64)
        stride = min(DEFAULT_STRIDE, budget // 2) if self._stride is None else self._stride
        if stride >= budget:
            raise InputError(
                f"stride must be less than the {budget} context wordpieces that fit in a "
                f"window with this question; got {stride}"
            )
        # The last window ends with the segment, so all of its windows have the same length.
        return np.append(np.arange(0, length - budget, budget - stride), length - budget)
