"""The base class of the question answering models."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import torch
from allennlp.data import Vocabulary
from scipy.special import expit
from torch import Tensor

from rationale_plugins.alignment.metrics import AnswerMetrics, compute_squad_scores
from rationale_plugins.alignment.models.extraction import AnswerExtractor
from rationale_plugins.alignment.modules.answer import AnswerDecision
from rationale_plugins.base.model import LOSS_WEIGHT_KEY, CalibratedModel
from rationale_plugins.formats.questions import Question


class AnsweringModel(CalibratedModel):
    """Provide the no-answer decision, confidence, metrics and the batch loss.

    A subclass sets `_extractor` and implements `forward(rows, scored)`; `scored` is True if `rows`
    have gold answers. If `allow_no_answer` is False, the model always returns its best span.
    """

    default_predictor = "answers"
    _extractor: AnswerExtractor

    def __init__(self, vocab: Vocabulary, allow_no_answer: bool = True, **kwargs: Any) -> None:
        super().__init__(vocab, **kwargs)
        self.allow_no_answer = allow_no_answer
        self._metrics = AnswerMetrics()

    def train(self, mode: bool = True) -> Self:
        if mode or self.training:
            self._extractor.clear_cache()
        return super().train(mode)

    def _finalize_answers(self, answers: Sequence[AnswerDecision]) -> list[AnswerDecision]:
        """Decide `no_answer` and the confidence of `answers`, and withhold the uncertain ones."""
        features = [answer.confidence_features for answer in answers if answer.best.span]
        estimates, results = iter(self._compute_confidences(features)), []
        for answer in answers:
            confidence, is_below_threshold = next(estimates) if answer.best.span else (0.0, False)
            no_answer_logit = answer.no_answer_logit if answer.example.context.strip() else math.inf
            if self.allow_no_answer and no_answer_logit > 0:
                unmatched = self._extractor.find_unmatched_words(answer.example).spans
                confidence = float(expit(no_answer_logit))
                answer = replace(answer, no_answer=True, unmatched=unmatched)
            withheld = answer.withheld or is_below_threshold
            results.append(replace(answer, confidence=confidence, withheld=withheld))
        return results

    def _score_batch(
        self,
        examples: Sequence[Question],
        losses: dict[int, Tensor],
        answers: Sequence[AnswerDecision],
    ) -> dict[str, Any]:
        """Update the metrics and return the output of `forward`.

        `losses` is keyed by index in `examples`. `answers` is empty in training, to save decoding.
        """
        for index, example in enumerate(examples):
            self._metrics.add_values(no_oracle=index not in losses)
            if index not in losses:
                self._add_warning(
                    example.location, "have no oracle and do not contribute to the loss"
                )
        for answer in answers:
            gold, alignment = answer.example, answer.best.alignment
            node_text = gold.context[slice(*alignment.answer_node)] if alignment else None
            is_aligned = answer.method != "backoff"
            self._metrics.add_prediction(
                answer.text, gold.answers, answer.abstained, is_aligned, node_text
            )
            if answer.best.span and not answer.no_answer:
                self._add_calibration_example(
                    answer.confidence_features,
                    compute_squad_scores(answer.best_guess, gold.answers)[1],
                )
        # The trainer calls `backward` even if `losses` is empty.
        zero = torch.zeros((), device=next(self.parameters()).device, requires_grad=True)
        loss = sum(losses.values(), zero) / len(examples)
        return {"predictions": answers, "loss": loss, LOSS_WEIGHT_KEY: torch.tensor(len(examples))}
