"""Decoding of pair scores: the best alignment, its alternatives, and explanations of answers."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import zip_longest

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rationale_plugins.alignment.modules import constraints
from rationale_plugins.alignment.modules.agreement import SentenceAgreement, compute_agreement
from rationale_plugins.alignment.modules.answer import AlignedPair, Alignment, AnswerOption
from rationale_plugins.alignment.modules.boundaries import is_repeated_answer
from rationale_plugins.alignment.modules.problem import AlignmentProblem, Assignment, Mask
from rationale_plugins.alignment.modules.search import Search
from rationale_plugins.alignment.modules.spans import SpanScores
from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.documents import Span
from rationale_plugins.formats.words import get_stem_set
from rationale_plugins.graphs.graph import PREDICATE, Graph
from rationale_plugins.graphs.pipeline import QuestionGraphs


@dataclass
class DecodingOptions:
    """The options that can change without retraining. `docs/alignment.md` describes each."""

    search: str = "beam"
    beam_size: int = 20
    k: int | None = 3
    one_sentence: bool = False
    match_entities: bool = False
    wh_weight: float = 1.0
    agreement_weight: float = 0.0
    reader_weight: float = 0.0
    max_gap: float | None = None
    answer_from: str = "sentence"
    backoff: bool = True
    alternatives: int = 2

    def __post_init__(self) -> None:
        Search(self.search, self.beam_size)  # Validates both.
        if self.answer_from not in ("sentence", "node"):
            raise InputError(f"answer_from must be sentence or node; got {self.answer_from!r}")
        for name, value in vars(self).items():
            if isinstance(value, int | float) and value < 0:
                raise InputError(f"{name} must not be negative; got {value}")


class AlignmentDecoder:
    """Decode a batch of `examples` under `options`. Every list has one element per example.

    Each of `scores` is (question_nodes, context_nodes). `span_scores` is the QA model's output on
    each whole context, which `options.reader_weight` requires. `agreements` replaces the default
    result of `score_sentences`.
    """

    def __init__(
        self,
        options: DecodingOptions,
        examples: Sequence[QuestionGraphs],
        scores: Sequence[Tensor],
        span_scores: Sequence[SpanScores] = (),
        agreements: Sequence[dict[int, SentenceAgreement]] = (),
    ) -> None:
        self._options, self._examples = options, examples
        self._search = Search(options.search, options.beam_size)
        inputs = zip_longest(examples, scores, span_scores, agreements)
        self._terms = [self._compute_terms(*arguments) for arguments in inputs]
        self._problems = list(map(self._build_problem, examples, self._terms, strict=True))

    def find_best_alignments(self) -> list[Alignment | None]:
        """Return the best alignments, with None where no alignment is admissible."""
        masks = [np.ones(len(example.context.nodes), bool) for example in self._examples]
        return self._search_alignments(masks)

    def find_rejected_sentences(self, alignments: Sequence[Alignment | None]) -> dict[int, Span]:
        """Map example indices to the QA model's top sentence, if `alignments` avoid it.

        A sentence counts only if its agreement term is lower than that of the alignment.
        """
        rejected = {}
        for index, alignment in enumerate(alignments):
            context, terms = self._examples[index].context, self._terms[index]
            if alignment is not None and terms.keys() >= {"reader", "agreement"}:
                top_node = terms["reader"][alignment.wh_index].argmax()
                top_sentence = context.sentences[context.nodes[top_node].sentence]
                agreement = sum(pair.terms["agreement"] for pair in alignment.pairs)
                has_lower_agreement = terms["agreement"][:, top_node].sum() < agreement
                if has_lower_agreement and top_sentence != _get_answer_sentence(context, alignment):
                    rejected[index] = top_sentence
        return rejected

    def update_reader_term(self, index: int, span_scores: SpanScores) -> None:
        """Replace the QA model's scores for the example at `index` by `span_scores`."""
        example, terms = self._examples[index], self._terms[index]
        terms["reader"] = self._compute_reader_term(example, span_scores)
        self._problems[index] = self._build_problem(example, terms)

    def get_answer_region(self, index: int, alignment: Alignment) -> Span:
        """Return the part of context `index` from which the answer of `alignment` is extracted."""
        if self._options.answer_from == "node":
            return alignment.answer_node
        return _get_answer_sentence(self._examples[index].context, alignment)

    def compute_margins(self, alignments: Sequence[Alignment | None]) -> list[float]:
        """Return each of `alignments`' lead over the best one that answers in another sentence."""
        masks = [
            _mark_disjoint_nodes(context, [_get_answer_sentence(context, best)]) if best else None
            for (_, _, context), best in zip(self._examples, alignments, strict=True)
        ]
        return [
            max(best.score - runner_up.score, 0) if best and runner_up else np.inf
            for best, runner_up in zip(alignments, self._search_alignments(masks), strict=True)
        ]

    def find_alternatives(
        self, best_answers: Sequence[AnswerOption]
    ) -> list[tuple[AnswerOption, ...]]:
        """Return the next best answer nodes after `best_answers`, with their alignments."""
        alternatives: list[tuple[AnswerOption, ...]] = [() for _ in best_answers]
        for _ in range(self._options.alternatives):
            inputs = zip(self._examples, best_answers, alternatives, strict=True)
            masks = [_mark_alternative_nodes(*arguments) for arguments in inputs]
            for index, alignment in enumerate(self._search_alignments(masks)):
                if alignment is not None:
                    alternatives[index] += (AnswerOption(alignment.answer_node, alignment),)
        return alternatives

    def explain_answers(self) -> list[AnswerOption | None]:
        """Return the best alignment for each example's `explain` span, if any (section 5.2)."""
        spans = [example.example.explain for example in self._examples]
        results = zip(spans, self.align_spans(spans), strict=True)
        return [AnswerOption(span, alignment) if span else None for span, alignment in results]

    def align_spans(self, spans: Sequence[Span | None]) -> list[Alignment | None]:
        """Return each example's best alignment whose wh-node is aligned to its item of `spans`."""
        masks = [
            constraints.compute_answer_node_mask(example.context, [span]) if span else None
            for example, span in zip(self._examples, spans, strict=True)
        ]
        return self._search_alignments(masks)

    def _compute_terms(
        self,
        example: QuestionGraphs,
        scores: Tensor,
        span_scores: SpanScores | None,
        agreements: dict[int, SentenceAgreement] | None,
    ) -> dict[str, NDArray]:
        """Return the weighted terms of the pair scores, each (question_nodes, context_nodes)."""
        _, question, context = example
        terms = {"match": scores.detach().cpu().numpy().astype(float)}
        # Scaling around the wh-node's best score leaves S_max, and so the worst gap, comparable.
        wh_scores = terms["match"][question.wh]
        wh_scores += (self._options.wh_weight - 1) * (wh_scores - wh_scores.max())
        if weight := self._options.agreement_weight:
            terms["agreement"] = weight * compute_agreement(question, context, agreements)
        if span_scores is not None:
            terms["reader"] = self._compute_reader_term(example, span_scores)
        return terms

    def _compute_reader_term(self, example: QuestionGraphs, span_scores: SpanScores) -> NDArray:
        term = np.zeros((len(example.question.nodes), len(example.context.nodes)))
        term[example.question.wh] = span_scores.score_regions(_extend_node_spans(example.context))
        return self._options.reader_weight * term

    def _build_problem(
        self, example: QuestionGraphs, terms: dict[str, NDArray]
    ) -> AlignmentProblem:
        _, question, context = example
        scores = torch.from_numpy(reduce(np.add, terms.values()))
        problem = constraints.build_problem(scores, question, context, self._options.k)
        if self._options.one_sentence:
            sentence_ids = np.array([node.sentence for node in context.nodes])
            locality_mask = problem.locality_mask & (sentence_ids == sentence_ids[:, None])
            problem = replace(problem, locality_mask=locality_mask)
        if self._options.match_entities:
            return problem.restrict_pairs(constraints.compute_entity_mask(question, context))
        return problem

    def _search_alignments(self, wh_masks: Sequence[Mask | None]) -> list[Alignment | None]:
        """Restrict each wh-node to its mask, (context_nodes,). A mask of None skips the example."""
        problems = {
            index: self._problems[index].restrict_pairs(mask, self._examples[index].question.wh)
            for index, mask in enumerate(wh_masks)
            if mask is not None
        }
        alignments: list[Alignment | None] = [None] * len(wh_masks)
        for index, assignment in zip(problems, self._search([*problems.values()]), strict=True):
            if assignment is not None:
                alignments[index] = self._build_alignment(index, assignment)
        return alignments

    def _build_alignment(self, index: int, assignment: Assignment) -> Alignment:
        (_, question, context), terms = self._examples[index], self._terms[index]
        scores = reduce(np.add, terms.values())
        reported_terms = terms if len(terms) > 1 else {}
        pairs = tuple(
            AlignedPair(
                question.nodes[row][:2],
                context.nodes[column][:2],
                float(scores[row, column]),
                {name: float(term[row, column]) for name, term in reported_terms.items()},
            )
            for row, column in enumerate(assignment)
        )
        return Alignment(pairs, question.wh or 0, float(scores.max()))


def _mark_alternative_nodes(
    example: QuestionGraphs, best: AnswerOption, alternatives: Sequence[AnswerOption]
) -> Mask | None:
    """Mark the arguments that add a word to the question, and overlap or repeat no answer."""
    if best.alignment is None:
        return None
    _, question, context = example
    spans = [answer.span for answer in (best, *alternatives) if answer.span]
    query_terms = get_stem_set(question.text)
    answers = [context.text[start:end] for start, end in spans]
    is_informative = np.array(
        [
            node.role != PREDICATE
            and not get_stem_set(node.text) <= query_terms
            and not is_repeated_answer(node.text, answers)
            for node in context.nodes
        ]
    )
    return is_informative & _mark_disjoint_nodes(context, [best.alignment.answer_node, *spans])


def _mark_disjoint_nodes(context: Graph, spans: Sequence[Span]) -> Mask:
    return constraints.compute_span_overlaps(context, spans).sum(0) == 0


def _get_answer_sentence(context: Graph, alignment: Alignment) -> Span:
    return next(span for span in context.sentences if alignment.answer_node[0] < span[1])


def _extend_node_spans(context: Graph) -> list[Span]:
    """Extend each node over the adjacent text that is in no node, within its sentence."""
    starts = sorted([*(node.start for node in context.nodes), len(context.text)])
    ends = sorted([0, *(node.end for node in context.nodes)])
    spans = []
    for node in context.nodes:
        sentence_start, sentence_end = context.sentences[node.sentence]
        previous_end = ends[bisect_right(ends, node.start) - 1]
        next_start = starts[bisect_left(starts, node.end)]
        spans.append((max(previous_end, sentence_start), min(next_start, sentence_end)))
    return spans
