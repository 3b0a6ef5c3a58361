"""Answer extraction by a QA model whose span head is new, archived or from Hugging Face."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor
from transformers import AutoModelForQuestionAnswering
from transformers.initialization import no_init_weights

from rationale_plugins.alignment.modules import boundaries, no_answer
from rationale_plugins.alignment.modules.answer import AnswerDecision, AnswerOption
from rationale_plugins.alignment.modules.matching import UnmatchedWords, WordMatcher
from rationale_plugins.alignment.modules.sources import get_matchable_text
from rationale_plugins.alignment.modules.spans import SpanScores
from rationale_plugins.alignment.modules.windows import WindowLayout, WindowSplitter
from rationale_plugins.base.encoder_config import EncoderConfig
from rationale_plugins.common.errors import InputError
from rationale_plugins.encoding import checkpoints
from rationale_plugins.encoding.encoder import Encoder
from rationale_plugins.encoding.tokenizer import WordpieceTokenizer
from rationale_plugins.formats.documents import Span
from rationale_plugins.formats.questions import Question
from rationale_plugins.formats.words import get_content_stems

# The number of spans that are examined for each distinct answer that is requested.
_SPANS_PER_ANSWER = 3
# An alternative has at least a thousandth of the best span's probability.
_MAX_ALTERNATIVE_GAP = math.log(1000)


class EncodedExample(NamedTuple):
    """An example's span scores, and its `layout` in the batch's token `vectors`."""

    scores: SpanScores
    vectors: Tensor
    layout: WindowLayout


class SpanHead(torch.nn.Linear):
    """Project the token vectors of `encoder` to start and end logits.

    The weights come from the checkpoint or archive that `config` names, if it is a QA model.
    Otherwise they are random, and `is_trained` is False.
    """

    knows_no_answer: Tensor

    def __init__(self, config: EncoderConfig, encoder: Encoder) -> None:
        super().__init__(encoder.hidden_size, 2)
        from_archive = config.archived or config.starts_from_archive
        source = None if from_archive else config.name
        layers = _load_head_layers(encoder.transformer.config, source)
        self.is_from_qa_checkpoint = bool(layers)
        # Some architectures, such as ModernBERT, transform the vectors before the projection.
        self.before = torch.nn.Sequential(*layers[:-1])
        if layers:
            self.weight, self.bias = layers[-1].weight, layers[-1].bias
        # True once a training batch has contained an unanswerable question.
        self.register_buffer("knows_no_answer", torch.tensor(False))
        is_restored = config.restore_weights(self, "span_head")
        self.is_trained = config.archived or (is_restored if from_archive else bool(layers))
        if layers and not self.is_trained:
            # The archive has no span head, so `layers` still hold uninitialized memory.
            for module in self.modules():
                if reset_parameters := getattr(module, "reset_parameters", None):
                    reset_parameters()

    def score_spans(self, vectors: Tensor, layouts: Sequence[WindowLayout]) -> list[SpanScores]:
        """Return the span scores at each of `layouts` in `vectors`, (tokens, hidden_size)."""
        # Shape: (tokens, 2)
        logits = self(self.before(vectors))
        return [SpanScores.from_logits(logits, layout) for layout in layouts]


class AnswerExtractor:
    """Run a QA model: `encoder` and `head`, on windows of `tokenizer` that overlap by `stride`."""

    def __init__(
        self, encoder: Encoder, head: SpanHead, tokenizer: WordpieceTokenizer, stride: int | None
    ) -> None:
        self._encoder, self._head, self._tokenizer = encoder, head, tokenizer
        self._splitter = WindowSplitter(tokenizer, stride)

    def clear_cache(self) -> None:
        """Discard what was computed from the weights, which training changes."""
        for name in ("matcher", "probe_results"):
            vars(self).pop(name, None)

    @cached_property
    def matcher(self) -> WordMatcher:
        return WordMatcher(self._encoder.transformer.get_input_embeddings(), self._tokenizer)

    @cached_property
    def probe_results(self) -> no_answer.ProbeResults:
        with torch.no_grad():
            encoded = self.score_examples(no_answer.PROBES)
        return no_answer.ProbeResults.from_scores([item.scores for item in encoded])

    @property
    def has_null_score(self) -> bool:
        """Whether the QA model was trained with unanswerable questions."""
        if self._head.knows_no_answer:
            return True
        return self._head.is_from_qa_checkpoint and self.probe_results.has_null_score

    def score_examples(
        self,
        examples: Sequence[Question],
        regions: Sequence[Span | None] = (),
        exclusions: Sequence[Sequence[Span]] = (),
    ) -> list[EncodedExample]:
        """Encode `examples` and score their spans. The rest is as for `encode_examples`."""
        if not examples:
            return []
        vectors, layouts = self._splitter.encode_examples(
            self._encoder, examples, regions, exclusions
        )
        results = zip(self._head.score_spans(vectors, layouts), layouts, strict=True)
        return [EncodedExample(scores, vectors, layout) for scores, layout in results]

    def extract_answer(
        self, example: Question, scores: SpanScores, span_count: int = 1, is_plain: bool = False
    ) -> AnswerDecision:
        """Return the best span in `scores`, and distinct alternatives up to `span_count` in all.

        With `is_plain`, a trained null score alone decides whether there is an answer, and
        improbable alternatives are included.
        """
        options: list[AnswerOption] = []
        texts: list[str] = []
        max_gap = math.inf if is_plain else _MAX_ALTERNATIVE_GAP
        for span, posterior in scores.iter_best_spans(_SPANS_PER_ANSWER * span_count, max_gap):
            span = boundaries.adjust_span(example.question, example.context, span)
            text = example.context[slice(*span)]
            adds_word = bool(get_content_stems(text) - get_content_stems(example.question))
            if not options or (adds_word and not boundaries.is_repeated_answer(text, texts)):
                options.append(AnswerOption(span, None, posterior))
                texts.append(text)
            if len(options) == span_count:
                break
        best = options[0] if options else AnswerOption(None)
        decision = AnswerDecision(
            example,
            "backoff",
            best,
            tuple(options[1:]),
            truncated_question=scores.is_question_truncated,
            confidence_features=(float(logit(np.clip(best.posterior or 0, 1e-6, 1 - 1e-6))),),
        )
        if best.span is None:
            return decision
        if self.has_null_score and is_plain:
            log_odds = no_answer.adjust_null_log_odds(scores.null_log_odds, UnmatchedWords())
            return replace(decision, no_answer_logit=log_odds)
        if self._matches_range(example, best.span):
            # A QA model does not infer that "1881-1954" gives a year of death.
            return replace(decision, confidence_features=(max(*decision.confidence_features, 0),))
        unmatched = self.find_unmatched_words(example)
        if self.has_null_score:
            log_odds = no_answer.adjust_null_log_odds(scores.null_log_odds, unmatched)
        else:
            strength = self.probe_results.compute_strength(scores)
            log_odds = no_answer.estimate_null_log_odds(strength, unmatched)
        return replace(decision, no_answer_logit=log_odds)

    def find_unmatched_words(self, example: Question) -> UnmatchedWords:
        """Return the question words that match neither the context nor its sources' names."""
        return self.matcher.find_unmatched_words(example.question, get_matchable_text(example))

    def _matches_range(self, example: Question, span: Span) -> bool:
        """Return whether `span` is the end of a range whose clause matches the whole question."""
        if boundaries.find_range_endpoint(*example.texts, span) is None:
            return False
        question = boundaries.remove_range_cues(example.question)
        clause = boundaries.find_clause(example.context, span)
        return not self.matcher.find_unmatched_words(question, clause).spans


def _load_head_layers(config: Any, source: str | None) -> list[Any]:
    """Return the layers after the encoder if `config` is a Hugging Face QA model's, else none.

    Their weights come from the checkpoint `source`, and are uninitialized if it is None.
    """
    if not any(name.endswith("ForQuestionAnswering") for name in config.architectures or []):
        return []
    auto_class = AutoModelForQuestionAnswering
    if source is None:
        with no_init_weights():
            model = auto_class.from_config(config, dtype=torch.float32)
    else:
        model = checkpoints.load_model(source, checkpoints.load_config(source), auto_class)
    layers = [
        layer
        for layer in model.children()
        if layer is not model.base_model and not isinstance(layer, torch.nn.Dropout)
    ]
    if model.config.is_encoder_decoder or getattr(layers[-1], "out_features", None) != 2:
        raise InputError(f"{type(model).__name__} is not an encoder with start and end logits")
    return layers
