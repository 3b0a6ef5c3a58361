"""The constraints that define the set of admissible alignments (sections 2 and 5)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from rationale_plugins.alignment.modules.problem import AlignmentProblem, Mask
from rationale_plugins.formats.documents import Span
from rationale_plugins.formats.words import get_stem_set
from rationale_plugins.graphs.graph import Graph


def build_problem(
    scores: Tensor, question: Graph, context: Graph, k: int | None
) -> AlignmentProblem:
    """Combine `scores` with the locality constraint.

    Adjacent `question` nodes must align to `context` nodes that are at most `k` edges apart, or in
    the same connected component if `k` is None.
    """
    edges = [(edge.first, edge.second) for edge in question.edges]
    return AlignmentProblem(scores, edges, context.within(np.inf if k is None else k))


def compute_entity_mask(question: Graph, context: Graph) -> Mask:
    """Return the hard entity constraint, (question_nodes, context_nodes).

    A `context` node must contain every word of the entities of the `question` node. The wh-node is
    exempt, because the answer to "which NFL team" need not contain "NFL".
    """
    mask = np.ones((len(question.nodes), len(context.nodes)), bool)
    for index, question_node in enumerate(question.nodes):
        if question_node.entities and index != question.wh:
            entity_words = [get_stem_set(entity.text) for entity in question_node.entities]
            required_words = frozenset().union(*entity_words) & get_stem_set(question_node.text)
            mask[index] = [required_words <= get_stem_set(node.text) for node in context.nodes]
    return mask


def compute_span_overlaps(context: Graph, spans: Sequence[Span]) -> NDArray[np.float64]:
    """Return the fraction of each of `spans` in each `context` node, (spans, context_nodes)."""
    # Shape: (context_nodes,)
    node_starts, node_ends = np.array([node[:2] for node in context.nodes]).reshape(-1, 2).T
    # Shape: (spans, 1)
    span_starts, span_ends = np.array(spans).reshape(-1, 2).T[:, :, None]
    overlap_lengths = np.minimum(node_ends, span_ends) - np.maximum(node_starts, span_starts)
    return overlap_lengths.clip(0) / (span_ends - span_starts).clip(1)


def compute_answer_node_mask(context: Graph, answer_spans: Sequence[Span]) -> Mask:
    """Mark the `context` nodes that contain one of `answer_spans`, or else the largest fraction."""
    overlap = compute_span_overlaps(context, answer_spans).max(0, initial=0)
    return (overlap > 0) & (overlap == overlap.max(initial=0))
