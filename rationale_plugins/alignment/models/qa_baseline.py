"""The paper's BERT QA baseline."""

from collections.abc import Sequence
from typing import Any

from allennlp.data import Vocabulary
from allennlp.models import Model
from overrides import overrides
from torch import Tensor

from rationale_plugins.alignment.models.answering_model import AnsweringModel
from rationale_plugins.alignment.models.extraction import AnswerExtractor, SpanHead
from rationale_plugins.alignment.modules.spans import SpanScores
from rationale_plugins.base.encoder_config import EncoderConfig
from rationale_plugins.formats.questions import Question


@Model.register("qa_baseline")
class QABaseline(AnsweringModel):
    """Extract the answer from the whole context.

    # Parameters

    encoder : The transformer. A Hugging Face QA checkpoint also supplies the span head.
    max_length : The number of wordpieces in a window, including the question.
    stride : The overlap of consecutive windows, in wordpieces.
    alternatives : The number of other answer spans to report.
    """

    def __init__(
        self,
        vocab: Vocabulary,
        encoder: EncoderConfig,
        max_length: int = 512,
        stride: int | None = None,
        alternatives: int = 2,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, **kwargs)
        self.encoder = encoder.build_encoder(self.serialization_dir)
        self.span_head = SpanHead(encoder, self.encoder)
        self.needs_training = not self.span_head.is_trained
        tokenizer = encoder.build_tokenizer(self.serialization_dir, max_length)
        self._extractor = AnswerExtractor(self.encoder, self.span_head, tokenizer, stride)
        self._span_count = 1 + alternatives

    @overrides(check_signature=False)
    def forward(self, rows: list[Question], scored: bool = False) -> dict[str, Any]:
        """Return "predictions" for `rows`, and "loss" if `scored`. Training predicts nothing."""
        span_scores = [encoded.scores for encoded in self._extractor.score_examples(rows)]
        answers = []
        if not (scored and self.training):
            answers = self._finalize_answers(
                [
                    self._extractor.extract_answer(example, scores, self._span_count, is_plain=True)
                    for example, scores in zip(rows, span_scores, strict=True)
                ]
            )
        if not scored:
            return {"predictions": answers}
        return self._score_batch(rows, self._compute_losses(rows, span_scores), answers)

    def _compute_losses(
        self, examples: Sequence[Question], span_scores: Sequence[SpanScores]
    ) -> dict[int, Tensor]:
        """Return the loss by index in `examples`, for those that have a training target."""
        losses = {}
        for index, (example, scores) in enumerate(zip(examples, span_scores, strict=True)):
            if example.unanswerable and self.training:
                self.span_head.knows_no_answer.fill_(True)
            answer_spans = None if example.unanswerable else example.answer_spans
            if (loss := scores.compute_loss(answer_spans)) is not None:
                losses[index] = loss
        return losses
