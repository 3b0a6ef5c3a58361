"""Beam search over partial alignments (section 3.3)."""

import numpy as np
import torch
from torch import Tensor

from rationale_plugins.alignment.modules.problem import Mask, ProblemBatch


def run_beam_search(batch: ProblemBatch, beam_size: int) -> tuple[Tensor, Tensor]:
    """Return the best assignments of `batch` and their total scores, on its device.

    The shapes are (batch_size, question_nodes) and (batch_size,). A total is -inf if none of the
    `beam_size` hypotheses could be completed. Each step extends a hypothesis by a question node
    adjacent to an aligned one, or by any unaligned node if there is no such node.
    """
    batch_size, question_size, context_size = batch.scores.shape
    pair_count = question_size * context_size
    adjacency, node_mask, first_mask = map(batch.make_tensor, _build_question_masks(batch))
    rows = batch.make_tensor(np.arange(batch_size)[:, None])
    node_indices = batch.make_tensor(np.arange(question_size))
    # A hypothesis is hashed by the sum of its pairs' codes, which does not depend on their order.
    pair_codes = batch.make_tensor(np.random.default_rng(0).integers(1 << 55, size=pair_count))

    # Shape: (batch_size, hypotheses, question_nodes, context_nodes); -inf if locality is violated
    pair_scores = batch.scores[:, None]
    # Shape: (batch_size, hypotheses, question_nodes); -1 for an unaligned node
    assignments = rows.new_full((batch_size, 1, question_size), -1)
    next_mask, is_reached = first_mask[:, None], assignments >= 0
    # Shape: (batch_size, hypotheses)
    totals, hashes = pair_scores.new_zeros(batch_size, 1), rows.new_zeros(batch_size, 1)
    for step in range(question_size):
        # Once a question is fully aligned, its padding nodes follow in order.
        next_mask = torch.where(node_mask[:, None, step, None], next_mask, node_indices == step)
        extended = pair_scores + torch.where(next_mask, totals[:, :, None], -torch.inf)[..., None]
        # A hypothesis has at most step + 1 duplicates, so these include `beam_size` distinct ones.
        # Shape: (batch_size, candidates); flat indices of (hypothesis, question node, context node)
        totals, candidates = _select_top(extended.flatten(1), beam_size * (step + 1))
        hashes = hashes[rows, candidates // pair_count] + pair_codes[candidates % pair_count]
        totals = totals.masked_fill(_mark_duplicates(hashes), -torch.inf)
        # Shape: (batch_size, hypotheses)
        totals, top_indices = _select_top(totals, beam_size)
        hashes, candidates = hashes[rows, top_indices], candidates[rows, top_indices]
        parents, context_nodes = candidates // pair_count, candidates % context_size
        question_nodes = candidates // context_size % question_size
        assignments = assignments[rows, parents]
        assignments.scatter_(2, question_nodes[..., None], context_nodes[..., None])
        if step < question_size - 1:
            # Shape: (batch_size, hypotheses, question_nodes)
            is_neighbor = adjacency[rows, question_nodes]
            # Shape: (batch_size, hypotheses, question_nodes, context_nodes)
            too_far = is_neighbor[..., None] & ~batch.locality_mask[rows, context_nodes][:, :, None]
            pair_scores = pair_scores[rows, parents].masked_fill_(too_far, -torch.inf)
            is_reached = is_reached[rows, parents] | is_neighbor
            is_unaligned = (assignments < 0) & node_mask[:, None]
            frontier = is_unaligned & is_reached
            next_mask = torch.where(frontier.any(2, keepdim=True), frontier, is_unaligned)
    return assignments[:, 0], totals[:, 0]


def _build_question_masks(batch: ProblemBatch) -> tuple[Mask, Mask, Mask]:
    """Return the adjacency matrices, the non-padding nodes and the nodes that may come first."""
    batch_size, question_size, _ = batch.scores.shape
    adjacency = np.zeros((batch_size, question_size, question_size), bool)
    node_mask = np.arange(question_size) < [[len(problem.scores)] for problem in batch.problems]
    first_mask = node_mask.copy()
    for index, problem in enumerate(batch.problems):
        for source, target in problem.question_edges:
            adjacency[index, source, target] = adjacency[index, target, source] = True
        if problem.first_node is not None:
            first_mask[index] = np.arange(question_size) == problem.first_node
    return adjacency, node_mask, first_mask


def _select_top(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    return scores.topk(min(count, scores.size(1)))


def _mark_duplicates(hashes: Tensor) -> Tensor:
    """Return True for each element of `hashes` that also occurs earlier in its row."""
    sorted_hashes, indices = hashes.sort(stable=True)
    is_duplicate = sorted_hashes[:, 1:] == sorted_hashes[:, :-1]
    return torch.zeros_like(hashes, dtype=torch.bool).scatter(1, indices[:, 1:], is_duplicate)
