"""Oracle construction (section 3.4): the training target, from the answer and word overlap."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from rationale_plugins.alignment.modules.constraints import build_problem, compute_answer_node_mask
from rationale_plugins.alignment.modules.problem import AlignmentProblem, OracleAssignment
from rationale_plugins.alignment.modules.search import Search
from rationale_plugins.formats.words import compute_jaccard, get_stem_set
from rationale_plugins.graphs.pipeline import QuestionGraphs

# Breaks ties in favor of the context node that is nearer to the answer.
DISTANCE_PENALTY = 1e-9


def has_oracle(example: QuestionGraphs) -> bool:
    """Return whether `example` has a wh-node and a context node that overlaps an answer."""
    answer_mask = compute_answer_node_mask(example.context, example.example.answer_spans)
    return example.question.wh is not None and bool(answer_mask.any())


def compute_oracles(
    examples: Sequence[QuestionGraphs], k: int | None, search: Search
) -> list[OracleAssignment]:
    """Return a* for each of `examples`, found by `search` under the locality constraint `k`.

    Each example must satisfy `has_oracle`. A question node other than the wh-node is unaligned if
    it has no word in common with its context node.
    """
    problems = [_build_oracle_problem(example, k) for example in examples]
    oracles = []
    for problem, assignment in zip(problems, search(problems), strict=True):
        # All question nodes can align to the answer node, so the problem is feasible.
        assert assignment is not None
        has_overlap = (problem.scores > 0).tolist()
        oracle = [
            node if has_overlap[index][node] or index == problem.first_node else None
            for index, node in enumerate(assignment)
        ]
        oracles.append(tuple(oracle))
    return oracles


def _build_oracle_problem(example: QuestionGraphs, k: int | None) -> AlignmentProblem:
    """Score pairs by Jaccard similarity (S_oracle), and restrict the wh-node to answer nodes."""
    gold, question, context = example
    answer_mask = compute_answer_node_mask(context, gold.answer_spans)
    question_words = [get_stem_set(node.text) for node in question.nodes]
    # The wh-node is compared with the answer text, which favors the smallest node containing it.
    answer_text = " ".join(gold.context[start:end] for start, end in gold.answer_spans)
    question_words[question.wh or 0] = get_stem_set(answer_text)
    context_words = [get_stem_set(node.text) for node in context.nodes]
    # Shape: (question_nodes, context_nodes)
    similarity = [
        [compute_jaccard(left, right) for right in context_words] for left in question_words
    ]
    # The offset of 0.25 makes all distances distinct, in favor of the earlier node.
    distances = abs(np.arange(len(context_words)) - answer_mask.argmax() + 0.25)
    scores = torch.from_numpy(np.array(similarity, float) - DISTANCE_PENALTY * distances)
    problem = build_problem(scores, question, context, k).restrict_pairs(answer_mask, question.wh)
    return replace(problem, first_node=question.wh)
