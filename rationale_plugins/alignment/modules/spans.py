"""Extractive QA (Devlin et al. 2019): answer spans from start and end logits."""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch import Tensor

from rationale_plugins.alignment.modules.windows import WindowLayout
from rationale_plugins.common.devices import select_by_index
from rationale_plugins.encoding.tokenizer import TokenizedText
from rationale_plugins.formats.documents import Span

MAX_ANSWER_WORDPIECES = 30
# The score of a region in which no span starts.
MIN_LOG_PROBABILITY = -50.0


class SpanScores:
    """Start and end distributions over all wordpieces of `context` and "no answer".

    `logits` is (context wordpieces + 1, 2), and its last row is "no answer". One softmax covers
    all windows of the context. No span crosses a character offset in `boundaries`.
    """

    def __init__(
        self,
        logits: Tensor,
        context: TokenizedText,
        is_question_truncated: bool,
        boundaries: Sequence[int] = (),
    ) -> None:
        self._logits, self._log_probs = logits, logits.log_softmax(0)
        self._context, self._boundaries = context, boundaries
        self.is_question_truncated = is_question_truncated

    @classmethod
    def from_logits(cls, logits: Tensor, layout: WindowLayout) -> SpanScores:
        """Select the example at `layout` from the packed `logits` of a batch, (tokens, 2)."""
        # The context has no answer only if every window predicts that. Shape: (1, 2)
        no_answer_logits = select_by_index(logits, layout.cls_indices).amin(0, keepdim=True)
        example_logits = torch.cat(
            [select_by_index(logits, layout.context_indices), no_answer_logits]
        )
        return cls(example_logits, layout.context, layout.is_question_truncated, layout.boundaries)

    def restrict_to_region(self, region: Span) -> SpanScores:
        """Return the distributions given that the answer, if any, is in the characters `region`."""
        start, end = self._context.find_token_spans([region])[0]
        logits = torch.cat([self._logits[start:end], self._logits[-1:]])
        context = self._context.select_span(region)
        return SpanScores(logits, context, self.is_question_truncated, self._boundaries)

    def penalize_regions(self, regions: Sequence[Span], penalty: float) -> SpanScores:
        """Return the distributions in which a span in `regions` has `penalty` less in logits."""
        logits = self._logits.clone()
        for start, end in self._context.find_token_spans(regions):
            logits[start:end] -= penalty / 2
        return SpanScores(logits, self._context, self.is_question_truncated, self._boundaries)

    def score_regions(self, regions: Sequence[Span]) -> NDArray[np.float64]:
        """Return the log-probability of the best span that starts in each of `regions`."""
        # Shape: (context wordpieces,)
        scores = self._span_log_probs.max(1, initial=MIN_LOG_PROBABILITY)
        spans = self._context.find_token_spans(regions)
        return np.array([scores[slice(*span)].max(initial=MIN_LOG_PROBABILITY) for span in spans])

    def compute_loss(self, answer_spans: Sequence[Span] | None) -> Tensor | None:
        """Return half the negative log marginal likelihood of `answer_spans` (None: no answer).

        The result is None if no answer span contains a wordpiece.
        """
        if answer_spans is None:
            return -self._log_probs[-1].mean()
        starts, ends = self._context.find_token_spans(answer_spans).T
        if not (is_nonempty := starts < ends).any():
            return None
        # Shape: (non-empty answer spans,)
        start_log_probs = select_by_index(self._log_probs[:, 0], starts[is_nonempty])
        end_log_probs = select_by_index(self._log_probs[:, 1], ends[is_nonempty] - 1)
        return -(start_log_probs + end_log_probs).logsumexp(0) / 2

    def iter_best_spans(
        self, count: int = 1, max_gap: float = np.inf
    ) -> Iterator[tuple[Span, float]]:
        """Yield up to `count` disjoint spans, best first, with their mean start/end posterior.

        A span's log-probability is less than `max_gap` below the best span's.
        """
        scores = self._span_log_probs.copy()
        min_score = scores.max(initial=-np.inf) - max_gap
        # Shape: (context wordpieces, MAX_ANSWER_WORDPIECES)
        last_indices = np.arange(len(scores))[:, None] + np.arange(MAX_ANSWER_WORDPIECES)
        for _ in range(count):
            if scores.max(initial=-np.inf) <= min_score:
                return
            first, last_offset = divmod(int(scores.argmax()), MAX_ANSWER_WORDPIECES)
            last = first + last_offset
            posterior = np.exp(self._host_log_probs[[first, last], [0, 1]]).mean()
            yield self._get_character_span(first, last), float(posterior)
            # Exclude every span that overlaps this one.
            scores[: last + 1][last_indices[: last + 1] >= first] = -np.inf

    def find_best_span(self) -> Span | None:
        """Return the best span, or None if the context has no wordpiece."""
        return next((span for span, _ in self.iter_best_spans()), None)

    @property
    def null_log_odds(self) -> float:
        """The log-odds of "no answer" against the best span."""
        return float(self._host_log_probs[-1].sum() - self._span_log_probs.max(initial=-np.inf))

    @property
    def max_span_logit(self) -> float:
        """The best span's start plus end logit, which is comparable between two inputs."""
        return float(self._logits[-1].sum()) - self.null_log_odds

    @cached_property
    def _span_log_probs(self) -> NDArray[np.float32]:
        """Shape: (first wordpiece, length - 1); -inf if it splits a word or crosses a boundary."""
        start_mask, end_mask = self._compute_boundary_masks()
        starts = np.where(start_mask, self._host_log_probs[:-1, 0], -np.inf)
        ends = np.where(end_mask, self._host_log_probs[:-1, 1], -np.inf)
        ends = np.pad(ends, (0, MAX_ANSWER_WORDPIECES), constant_values=-np.inf)
        scores = starts[:, None] + sliding_window_view(ends, MAX_ANSWER_WORDPIECES)[:-1]
        for index in self._context.starts.searchsorted(self._boundaries).tolist():
            for first in range(max(index - MAX_ANSWER_WORDPIECES, 0), index):
                scores[first, index - first :] = -np.inf
        return scores

    @cached_property
    def _host_log_probs(self) -> NDArray[np.float32]:
        return self._log_probs.detach().cpu().numpy()

    def _compute_boundary_masks(self) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Return the wordpieces at which an answer may start, and those at which it may end."""
        text, _, starts, ends, word_ids = self._context
        # Shape: (context wordpieces + 1,); True for a boundary inside an alphanumeric sequence
        splits_word = np.zeros(len(starts) + 1, bool)
        for index in np.flatnonzero(word_ids[1:] == word_ids[:-1]) + 1:
            splits_word[index] = text[starts[index] - 1 : starts[index] + 1].isalnum()
        spans = zip(starts.tolist(), ends.tolist(), strict=True)
        is_visible = np.array([bool(text[start:end].strip()) for start, end in spans], bool)
        return is_visible & ~splits_word[:-1], is_visible & ~splits_word[1:]

    def _get_character_span(self, first: int, last: int) -> Span:
        text, _, starts, ends, _ = self._context
        start, end = int(starts[first]), int(ends[last])
        # Some tokenizers include a word's leading space, and some omit a final combining accent.
        start = end - len(text[start:end].lstrip())
        while end < len(text) and unicodedata.combining(text[end]):
            end += 1
        return start, end
