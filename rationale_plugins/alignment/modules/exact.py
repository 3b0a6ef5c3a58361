"""Exact search: max-product on a spanning forest of the question, then branch and bound."""

import heapq
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rationale_plugins.alignment.modules.problem import AlignmentProblem, Assignment, ProblemBatch
from rationale_plugins.common.errors import InputError

MAX_BRANCHES = 5000


def solve_exactly(problems: Sequence[AlignmentProblem]) -> list[Assignment | None]:
    """Return the optimal assignment of each of `problems`, or None if none is admissible."""
    return list(map(_run_branch_and_bound, problems, solve_relaxation(problems), strict=True))


def solve_relaxation(problems: Sequence[AlignmentProblem]) -> list[Assignment | None]:
    """Return the optimum of each of `problems` if only spanning forest edges are constrained."""
    batch = ProblemBatch(problems)
    return batch.unpad_assignments(*run_max_product(batch))


def run_max_product(batch: ProblemBatch) -> tuple[Tensor, Tensor]:
    """Return the optimal assignments of `batch` on spanning forests, and their total scores.

    The shapes are (batch_size, question_nodes) and (batch_size,). The cost is O(m n^2).
    """
    batch_size, question_size, _ = batch.scores.shape
    rows = batch.make_tensor(np.arange(batch_size))
    forests = [_build_forest(problem.question_edges, question_size) for problem in batch.problems]
    # Shape: (question_nodes, 2, batch_size)
    traversal = batch.make_tensor(np.array(forests).transpose(1, 2, 0))
    # Upward pass: the best score of each question node's subtree, given its context node.
    # Shape: (batch_size, question_nodes, context_nodes)
    subtree_scores = batch.scores.clone()
    for node, parent in traversal[1:].flip(0):
        # Shape: (batch_size, context_nodes of the parent, context_nodes of the child)
        scores = torch.where(batch.locality_mask, subtree_scores[rows, node][:, None], -torch.inf)
        subtree_scores[rows, parent] += scores.amax(2).masked_fill((node == parent)[:, None], 0)
    # Downward pass: the best context node of each question node, given its parent's.
    assignments = rows.new_zeros(batch_size, question_size)
    totals = subtree_scores.new_zeros(batch_size)
    for node, parent in traversal:
        # Shape: (batch_size, context_nodes)
        mask = batch.locality_mask[rows, assignments[rows, parent]] | (node == parent)[:, None]
        scores = subtree_scores[rows, node].masked_fill(~mask, -torch.inf)
        best_scores, assignments[rows, node] = scores.max(1)
        totals += best_scores.masked_fill(node != parent, 0)
    return assignments, totals


def _build_forest(edges: Sequence[tuple[int, int]], node_count: int) -> list[tuple[int, int]]:
    """Return (node, parent) pairs in breadth-first order. A root is its own parent."""
    neighbors: list[list[int]] = [[] for _ in range(node_count)]
    for source, target in edges:
        neighbors[source].append(target)
        neighbors[target].append(source)
    parents: dict[int, int] = {}
    for root in range(node_count):
        queue = [(root, root)]
        for node, parent in queue:
            if node not in parents:
                parents[node] = parent
                queue += [(child, node) for child in neighbors[node]]
    return list(parents.items())


def _run_branch_and_bound(
    problem: AlignmentProblem, assignment: Assignment | None
) -> Assignment | None:
    """Return the optimum of `problem`, given the optimal `assignment` of its relaxation.

    A relaxed optimum that violates no edge is optimal. Otherwise branch on a violated edge: its
    source either keeps its context node, which restricts its target, or takes another.
    """
    if assignment is None:
        return None
    heap: list[tuple[float, int, Assignment, AlignmentProblem]] = []
    for step in range(MAX_BRANCHES):
        for source, target in problem.question_edges:
            target_mask = problem.locality_mask[assignment[source]]
            if not target_mask[assignment[target]]:
                break
        else:
            return assignment
        source_mask = np.arange(len(target_mask)) == assignment[source]
        branches = (
            problem.restrict_pairs(source_mask, source).restrict_pairs(target_mask, target),
            problem.restrict_pairs(~source_mask, source),
        )
        for index, relaxed in enumerate(solve_relaxation(branches)):
            if relaxed is not None:
                upper_bound = branches[index].gather_scores(relaxed).sum().item()
                # The second element breaks ties in favor of the newest branch.
                heapq.heappush(heap, (-upper_bound, -2 * step - index, relaxed, branches[index]))
        if not heap:
            return None
        _, _, assignment, problem = heapq.heappop(heap)
    raise InputError(
        f"exact search exceeded its limit of {MAX_BRANCHES:,} branches; shorten the question"
    )
