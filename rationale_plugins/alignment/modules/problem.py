"""The input of every search: pair scores and constraints for one question (section 3.1)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rationale_plugins.common.devices import copy_to_device

type Mask = NDArray[np.bool_]
# The paper's a: the index of the context node for each question node.
type Assignment = tuple[int, ...]
# The paper's a*. None marks an unaligned question node, which is a latent variable.
type OracleAssignment = tuple[int | None, ...]


@dataclass(frozen=True)
class AlignmentProblem:
    """Maximize the sum of `scores`, subject to `locality_mask` on each of `question_edges`."""

    # Shape: (question_nodes, context_nodes)
    scores: Tensor
    question_edges: Sequence[tuple[int, int]]
    # Shape: (context_nodes, context_nodes), symmetric
    locality_mask: Mask
    # The question node that beam search must align first, if any.
    first_node: int | None = None

    def restrict_pairs(self, mask: Mask, question_node: int | None = None) -> AlignmentProblem:
        """Return a copy in which the pairs outside `mask` score -inf.

        `mask` is (question_nodes, context_nodes), or (context_nodes,) for one `question_node`.
        """
        is_forbidden = np.zeros(self.scores.shape, bool)
        is_forbidden[slice(None) if question_node is None else question_node] = ~mask
        scores = self.scores.masked_fill(
            copy_to_device(is_forbidden, self.scores.device), -torch.inf
        )
        return replace(self, scores=scores)

    def gather_scores(self, assignment: Assignment | Tensor) -> Tensor:
        """Return the scores of the pairs in `assignment`, (question_nodes,). Their sum is f(a)."""
        return self.scores.gather(1, copy_to_device(assignment, self.scores.device)[:, None])[:, 0]


class ProblemBatch:
    """Pad `problems` to one size.

    A padding question node has no edges and can only align to context node 0, with score 0.
    """

    def __init__(self, problems: Sequence[AlignmentProblem]) -> None:
        self.problems = problems
        shapes = [problem.scores.shape for problem in problems]
        max_shape = np.max(shapes, 0)
        # Shape: (batch_size, question_nodes, context_nodes)
        self.scores = problems[0].scores.new_full((len(problems), *max_shape), -torch.inf)
        self.scores[:, :, 0] = 0
        # Shape: (batch_size, context_nodes, context_nodes)
        locality_mask = np.zeros((len(problems), max_shape[1], max_shape[1]), bool)
        for index, (question_size, context_size) in enumerate(shapes):
            self.scores[index, :question_size, :context_size] = problems[index].scores
            locality_mask[index, :context_size, :context_size] = problems[index].locality_mask
        self.locality_mask = self.make_tensor(locality_mask)

    def make_tensor(self, array: NDArray) -> Tensor:
        """Copy `array` to the device of the scores."""
        return copy_to_device(array, self.scores.device)

    def unpad_assignments(self, assignments: Tensor, totals: Tensor) -> list[Assignment | None]:
        """Convert `assignments` (batch_size, question_nodes), with None where `totals` is -inf."""
        results = zip(self.problems, assignments.tolist(), totals.tolist(), strict=True)
        return [
            tuple(assignment[: len(problem.scores)]) if total > -np.inf else None
            for problem, assignment, total in results
        ]
