"""The sub-part alignment model (section 3)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import torch
from allennlp.common import FromParams
from allennlp.data import Vocabulary
from allennlp.models import Model
from overrides import overrides
from torch import Tensor
from torch.nn.functional import softplus

from rationale_plugins.alignment.models.answering_model import AnsweringModel
from rationale_plugins.alignment.models.extraction import AnswerExtractor, SpanHead
from rationale_plugins.alignment.modules.answer import Alignment, AnswerDecision, AnswerOption
from rationale_plugins.alignment.modules.constraints import build_problem
from rationale_plugins.alignment.modules.decoding import AlignmentDecoder, DecodingOptions
from rationale_plugins.alignment.modules.losses import compute_hinge_loss, compute_local_loss
from rationale_plugins.alignment.modules.oracle import compute_oracles, has_oracle
from rationale_plugins.alignment.modules.scoring import PairScorer
from rationale_plugins.alignment.modules.search import Search
from rationale_plugins.alignment.modules.spans import SpanScores
from rationale_plugins.alignment.modules.windows import WindowSplitter
from rationale_plugins.base.encoder_config import EncoderConfig
from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.documents import Span
from rationale_plugins.graphs.pipeline import QuestionGraphs

# The name of the QA model in the config and in the archive.
_READER = "reader"
# The limit on the margin feature, which is infinite if no other sentence has an alignment.
MAX_MARGIN = 200.0


class DecodingConfig(DecodingOptions, FromParams):
    """The `decoding` block of a config."""


@Model.register("subpart_alignment")
class SubpartAlignment(AnsweringModel):
    """Align the question graph to the context graph, then extract the answer at the wh-node.

    # Parameters

    encoder : The transformer that encodes the question and the context for the pair scores.
    reader : The frozen QA model: a `qa_baseline` archive or a Hugging Face QA checkpoint.
    decoding : The search, constraints and score terms. Training uses only `k` and `beam_size`.
    local_weight, hinge_weight : The weights of the two losses of section 3.2.
    training_search : "beam" or "exact", for the oracle and the hinge loss.
    scale : The factor on the dot products.
    max_length : The number of wordpieces in a window, including the question.
    stride : The overlap of consecutive windows, in wordpieces.
    """

    encoder_blocks = ("encoder", _READER)
    # The logit of the QA model's posterior, and those of `_compute_confidence_features`.
    confidence_feature_count = 6

    def __init__(
        self,
        vocab: Vocabulary,
        encoder: EncoderConfig,
        reader: EncoderConfig,
        decoding: DecodingConfig | None = None,
        local_weight: float = 0.0,
        hinge_weight: float = 1.0,
        training_search: str = "beam",
        scale: float = 1.0,
        max_length: int = 512,
        stride: int | None = None,
        **kwargs: Any,
    ) -> None:
        if min(local_weight, hinge_weight) < 0 or min(local_weight + hinge_weight, scale) <= 0:
            raise InputError(
                "scale and at least one loss weight must be positive, and neither weight negative; "
                f"got {scale=}, {local_weight=}, {hinge_weight=}"
            )
        if training_search not in ("beam", "exact"):
            raise InputError(f"training_search must be beam or exact; got {training_search!r}")
        super().__init__(vocab, **kwargs)
        directory = self.serialization_dir
        self.decoding = decoding or DecodingOptions()
        self.training_search = Search(training_search, self.decoding.beam_size)
        self.local_weight, self.hinge_weight = local_weight, hinge_weight

        self.encoder = encoder.build_encoder(directory)
        self.scorer = PairScorer(self.encoder.hidden_size, scale)
        self.needs_training = not encoder.restore_weights(self.scorer, "scorer")
        self._splitter = WindowSplitter(encoder.build_tokenizer(directory, max_length), stride)

        self.reader = reader.build_encoder(directory, _READER).requires_grad_(False)
        self.reader_head = SpanHead(reader, self.reader).requires_grad_(False)
        if not self.reader_head.is_trained:
            raise InputError(
                "reader must be a qa_baseline archive or a Hugging Face checkpoint for extractive "
                f"QA; {reader.name} has no trained span head"
            )
        tokenizer = reader.build_tokenizer(directory, max_length, _READER)
        self._extractor = AnswerExtractor(self.reader, self.reader_head, tokenizer, stride)

    @overrides(check_signature=False)
    def forward(self, rows: list[QuestionGraphs], scored: bool = False) -> dict[str, Any]:
        """Return "predictions" for `rows`, and "loss" if `scored`. Training predicts nothing."""
        is_training = scored and self.training
        supervised = [index for index, example in enumerate(rows) if scored and has_oracle(example)]
        unanswerable = [
            index
            for index, example in enumerate(rows)
            if scored and example.example.unanswerable and example.can_be_aligned
        ]
        if is_training and unanswerable:
            self.scorer.has_null_node = True
        indices = sorted(supervised + unanswerable) if is_training else None
        scores, truncated, null_logits = self.compute_pair_scores(rows, indices)
        answers = [] if is_training else self.decode_answers(rows, scores, truncated, null_logits)
        if not scored:
            return {"predictions": answers}
        losses = self._compute_losses(rows, {index: scores[index] for index in supervised})
        # The log loss of the wh-node's choice between the null node and all context nodes.
        for index, null_logit in null_logits.items():
            if index in unanswerable:
                losses[index] = softplus(-null_logit)
            elif index in losses:
                losses[index] = losses[index] + softplus(null_logit)
        return self._score_batch([example.example for example in rows], losses, answers)

    def compute_pair_scores(
        self, examples: Sequence[QuestionGraphs], indices: list[int] | None = None
    ) -> tuple[dict[int, Tensor], set[int], dict[int, Tensor]]:
        """Return S, (question_nodes, context_nodes), the truncated questions and the null logits.

        All are by index. `indices` selects from `examples`; the default is all that can be aligned.
        A null logit is the log-odds that the wh-node aligns to no context node. There are none
        unless the model was trained with unanswerable questions.
        """
        if indices is None:
            indices = [index for index, example in enumerate(examples) if example.can_be_aligned]
        if not (batch := [examples[index] for index in indices]):
            return {}, set(), {}
        questions = [example.example for example in batch]
        vectors, layouts = self._splitter.encode_examples(self.encoder, questions)
        matrices = dict(zip(indices, self.scorer(vectors, layouts, batch), strict=True))
        null_logits = {}
        for index in indices if self.scorer.has_null_node else ():
            # Shape: (context_nodes + 1,)
            wh_scores = matrices[index][examples[index].question.wh]
            null_logits[index] = wh_scores[-1] - wh_scores[:-1].logsumexp(0)
        truncated = set(compress(indices, (layout.is_question_truncated for layout in layouts)))
        return {index: matrix[:, :-1] for index, matrix in matrices.items()}, truncated, null_logits

    def decode_answers(
        self,
        examples: Sequence[QuestionGraphs],
        scores: dict[int, Tensor],
        truncated: set[int],
        null_logits: Mapping[int, Tensor] | None = None,
    ) -> list[AnswerDecision]:
        """Return the answers to `examples`, given the results of `compute_pair_scores`.

        An example without `scores` backs off to the QA model on its whole context.
        """
        decoder, alignments, span_scores = self._align_examples(examples, scores)
        regions: dict[int, Span | None] = {}
        for position, (index, alignment) in enumerate(zip(scores, alignments, strict=True)):
            if alignment is None:
                span_scores.pop(index, None)
            elif index in span_scores:
                region = decoder.get_answer_region(position, alignment)
                span_scores[index] = span_scores[index].restrict_to_region(region)
            else:
                regions[index] = decoder.get_answer_region(position, alignment)
        if self.decoding.backoff:
            regions |= {index: None for index in range(len(examples)) if index not in scores}
        span_scores |= self._run_qa_model(examples, regions)
        answers = [
            self._extractor.extract_answer(example.example, span_scores[index])
            if index in span_scores
            else AnswerDecision(example.example, "backoff", AnswerOption(None))
            for index, example in enumerate(examples)
        ]

        best_answers = [
            replace(answers[index].best, alignment=alignment)
            for index, alignment in zip(scores, alignments, strict=True)
        ]
        margins = dict(zip(scores, decoder.compute_margins(alignments), strict=True))
        alternatives, max_gap = decoder.find_alternatives(best_answers), self.decoding.max_gap
        null_values = {index: logit.item() for index, logit in (null_logits or {}).items()}
        results = zip(scores, best_answers, alternatives, decoder.explain_answers(), strict=True)
        for index, best, other_answers, explained in results:
            answer, gap = answers[index], best.alignment.worst_gap if best.alignment else 0
            answers[index] = replace(
                answer,
                method="alignment",
                best=best,
                alternatives=other_answers,
                explained=explained,
                no_answer_logit=max(answer.no_answer_logit, null_values.get(index, -math.inf)),
                withheld=answer.withheld or (max_gap is not None and gap > max_gap),
                truncated_question=answer.truncated_question or index in truncated,
            )
        for index, answer in enumerate(answers):
            features = _compute_confidence_features(answer.best.alignment, margins.get(index, 0))
            answers[index] = replace(
                answer, confidence_features=answer.confidence_features + features
            )
        return self._finalize_answers(answers)

    def _align_examples(
        self, examples: Sequence[QuestionGraphs], scores: dict[int, Tensor]
    ) -> tuple[AlignmentDecoder, list[Alignment | None], dict[int, SpanScores]]:
        """Return the decoder, the best alignments and, with `reader_weight`, the span scores.

        A distractor takes nearly all of the QA model's probability, so the ranking of the other
        spans is noise. If agreement rejects the top sentence, the QA model runs again without it.
        """
        indices = list(scores)
        whole_contexts = dict.fromkeys(indices if self.decoding.reader_weight else ())
        span_scores = self._run_qa_model(examples, whole_contexts)
        batch, matrices = [examples[index] for index in indices], [*scores.values()]
        decoder = AlignmentDecoder(self.decoding, batch, matrices, [*span_scores.values()])
        alignments = decoder.find_best_alignments()
        if rejected := decoder.find_rejected_sentences(alignments):
            regions = {indices[position]: sentence for position, sentence in rejected.items()}
            span_scores |= self._run_qa_model(examples, regions, exclude=True)
            for position in rejected:
                decoder.update_reader_term(position, span_scores[indices[position]])
            alignments = decoder.find_best_alignments()
        return decoder, alignments, span_scores

    def _run_qa_model(
        self,
        examples: Sequence[QuestionGraphs],
        regions: Mapping[int, Span | None],
        exclude: bool = False,
    ) -> dict[int, SpanScores]:
        """Score spans in `regions`, or with `exclude` outside them. None is the whole context."""
        batch, spans = [examples[index].example for index in regions], [*regions.values()]
        if exclude:
            encoded = self._extractor.score_examples(batch, (), [[span] for span in spans if span])
        else:
            encoded = self._extractor.score_examples(batch, spans)
        return {index: item.scores for index, item in zip(regions, encoded, strict=True)}

    def _compute_losses(
        self, examples: Sequence[QuestionGraphs], scores: dict[int, Tensor]
    ) -> dict[int, Tensor]:
        """Return the weighted loss for each index in `scores`."""
        if not scores:
            return {}
        batch, matrices = [examples[index] for index in scores], [*scores.values()]
        k, search = self.decoding.k, self.training_search
        oracles = compute_oracles(batch, k, search)
        # Shape: (batch_size,)
        losses = matrices[0].new_zeros(len(batch))
        if self.local_weight:
            losses = losses + self.local_weight * compute_local_loss(matrices, oracles)
        if self.hinge_weight:
            # The search requires finite scores, but NaN or infinity must still reach the loss.
            losses = losses + 0 * torch.stack([matrix.sum() for matrix in matrices])
            problems = [
                build_problem(matrix.nan_to_num(0, 0, 0), question, context, k)
                for matrix, (_, question, context) in zip(matrices, batch, strict=True)
            ]
            losses = losses + self.hinge_weight * compute_hinge_loss(problems, oracles, search)
        return dict(zip(scores, losses.unbind(), strict=True))


def _compute_confidence_features(alignment: Alignment | None, margin: float) -> tuple[float, ...]:
    """Return the log `margin`, the log worst gap, the agreement, and a one-hot `alignment` flag."""
    if alignment is None:
        return 0, 0, 0, 0, 1
    agreement = sum(pair.terms.get("agreement", 0) for pair in alignment.pairs)
    return math.log1p(min(margin, MAX_MARGIN)), -math.log1p(alignment.worst_gap), agreement, 1, 0
