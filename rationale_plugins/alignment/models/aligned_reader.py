"""A pretrained QA model whose answers are checked and explained by sub-part alignment."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import batched
from typing import Any

from allennlp.models import Model
from overrides import overrides

from rationale_plugins.alignment.models.extraction import EncodedExample
from rationale_plugins.alignment.models.qa_baseline import QABaseline
from rationale_plugins.alignment.modules import rejection, sources
from rationale_plugins.alignment.modules.agreement import (
    DETECTOR_WEIGHTS,
    SentenceAgreement,
    score_sentences,
)
from rationale_plugins.alignment.modules.answer import AnswerDecision
from rationale_plugins.alignment.modules.decoding import AlignmentDecoder, DecodingOptions
from rationale_plugins.formats.documents import Span
from rationale_plugins.graphs.pipeline import QuestionGraphs

_DECODING = DecodingOptions(search="exact", agreement_weight=1, reader_weight=1)
# The number of examples whose token vectors are in memory at once.
_CHUNK_SIZE = 64

type Agreements = dict[int, SentenceAgreement]


@Model.register("aligned_reader")
class AlignedReader(QABaseline):
    """Answer without training, with an extractive QA checkpoint as `encoder`.

    The agreement scores exclude distractors from the QA model's input, and unmatched question words
    add to its null score. Each answer is then aligned, with the checkpoint's own representations.
    The parameters are those of `QABaseline`, and so is the loss.
    """

    @overrides(check_signature=False)
    def forward(self, rows: list[QuestionGraphs], scored: bool = False) -> dict[str, Any]:
        """Return "predictions" for `rows`, and "loss" if `scored`. Training predicts nothing."""
        questions = [example.example for example in rows]
        if scored and self.training:
            return super().forward(questions, scored)
        answers, span_scores = [], []
        for examples in batched(rows, _CHUNK_SIZE, strict=False):
            agreements = [
                score_sentences(example.question, example.context, DETECTOR_WEIGHTS)
                if example.can_be_aligned
                else {}
                for example in examples
            ]
            encoded, distractors = self._read_contexts(examples, agreements)
            decisions = list(map(self._decide_answer, examples, encoded, distractors, strict=True))
            answers += self._align_answers(examples, agreements, encoded, decisions)
            span_scores += [item.scores for item in encoded]
        answers = self._finalize_answers(answers)
        if not scored:
            return {"predictions": answers}
        return self._score_batch(questions, self._compute_losses(questions, span_scores), answers)

    def _read_contexts(
        self, examples: Sequence[QuestionGraphs], agreements: Sequence[Agreements]
    ) -> tuple[list[EncodedExample], list[list[Span]]]:
        """Return the QA model's output for `examples`, and the sentences that it did not receive.

        A distractor takes the span probability and raises the null score, so the first pass omits
        the suspects. Only if that is inconclusive does a second pass read the whole context.
        """
        questions = [example.example for example in examples]
        suspects = list(map(rejection.find_suspects, examples, agreements, strict=True))
        distractors = [
            [example.context.sentences[index] for index in sorted(logits)]
            for example, logits in zip(examples, suspects, strict=True)
        ]
        encoded = self._extractor.score_examples(questions, exclusions=distractors)
        has_null_score, probe_results = (
            self._extractor.has_null_score,
            self._extractor.probe_results,
        )
        undecided = {}
        for index, logits in enumerate(suspects):
            if logits:
                first_pass = rejection.ReducedPass(
                    examples[index].context, logits, encoded[index].scores, has_null_score
                )
                if not first_pass.is_conclusive(probe_results.compute_strength(first_pass.scores)):
                    undecided[index] = first_pass
        second_pass = self._extractor.score_examples([questions[index] for index in undecided])
        for (index, first_pass), whole in zip(undecided.items(), second_pass, strict=True):
            if not first_pass.should_reject(whole.scores):
                encoded[index], distractors[index] = whole, []
        return encoded, distractors

    def _decide_answer(
        self, example: QuestionGraphs, encoded: EncodedExample, distractors: list[Span]
    ) -> AnswerDecision:
        """Extract the answers, and record whether the QA model alone decided the result."""
        scores = encoded.scores
        if other_sources := sources.find_other_sources(example.example):
            scores = scores.penalize_regions(other_sources, sources.OTHER_SOURCE_PENALTY)
        answer = self._extractor.extract_answer(example.example, scores, self._span_count)
        if answer.best.span is None or not example.can_be_aligned:
            return answer
        reader_declines = self._extractor.has_null_score and encoded.scores.null_log_odds > 0
        overrules_reader = self.allow_no_answer and (answer.no_answer_logit > 0) != reader_declines
        has_other_span = scores.find_best_span() != encoded.scores.find_best_span()
        if distractors or overrules_reader or has_other_span:
            return replace(answer, method="alignment", distractors=tuple(distractors))
        return replace(answer, method="reader")

    def _align_answers(
        self,
        examples: Sequence[QuestionGraphs],
        agreements: Sequence[Agreements],
        encoded: Sequence[EncodedExample],
        answers: list[AnswerDecision],
    ) -> list[AnswerDecision]:
        """Add the best alignment to each of `answers`, their alternatives and `explain` spans."""
        indices = [index for index, answer in enumerate(answers) if answer.method != "backoff"]
        score_pairs = self._extractor.matcher.score_pairs
        decoder = AlignmentDecoder(
            _DECODING,
            [examples[i] for i in indices],
            [score_pairs(examples[i], encoded[i].vectors, encoded[i].layout) for i in indices],
            [encoded[i].scores for i in indices],
            [agreements[i] for i in indices],
        )
        options = [[answers[index].best, *answers[index].alternatives] for index in indices]
        for rank in range(self._span_count):
            spans = [ranked[rank].span if rank < len(ranked) else None for ranked in options]
            for ranked, alignment in zip(options, decoder.align_spans(spans), strict=True):
                if alignment is not None:
                    ranked[rank] = replace(ranked[rank], alignment=alignment)
        results = zip(indices, options, decoder.explain_answers(), strict=True)
        for index, (best, *alternatives), explained in results:
            answer = answers[index]
            # An answer that overlaps no context node has no alignment.
            is_backoff = best.alignment is None and answer.method == "reader"
            answers[index] = replace(
                answer,
                method="backoff" if is_backoff else answer.method,
                best=best,
                alternatives=tuple(alternatives),
                explained=explained,
            )
        return answers
