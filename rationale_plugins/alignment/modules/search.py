"""Selection of the search algorithm, and batching of alignment problems by size."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from rationale_plugins.alignment.modules.beam import run_beam_search
from rationale_plugins.alignment.modules.exact import run_max_product, solve_exactly
from rationale_plugins.alignment.modules.problem import AlignmentProblem, Assignment, ProblemBatch
from rationale_plugins.common.devices import copy_to_device
from rationale_plugins.common.errors import InputError

ALGORITHMS = ("beam", "exact", "independent")
# The limit on the largest tensor of a batch. A single problem may exceed it.
MAX_BATCH_ELEMENTS = 1 << 19


@dataclass(frozen=True)
class Search:
    """Find the highest-scoring alignments with one of `ALGORITHMS`.

    "independent" gives each question node its best context node, without the locality constraint.
    """

    algorithm: str = "beam"
    beam_size: int = 20

    def __post_init__(self) -> None:
        if self.algorithm not in ALGORITHMS:
            raise InputError(
                f"search must be one of {', '.join(ALGORITHMS)}; got {self.algorithm!r}"
            )
        if self.beam_size < 1:
            raise InputError(f"beam_size must be at least 1; got {self.beam_size}")

    def __call__(self, problems: Sequence[AlignmentProblem]) -> list[Assignment | None]:
        """Return an assignment for each of `problems`, or None if none is admissible."""
        if self.algorithm == "independent":
            return [_solve_independently(problem) for problem in problems]
        solve_batch = solve_exactly if self.algorithm == "exact" else self._solve_with_beam
        return self._map_batches(solve_batch, problems)

    def compute_assignment_tensors(self, problems: Sequence[AlignmentProblem]) -> list[Tensor]:
        """Return assignments on the device of `problems`, each of which must be feasible.

        Beam search on a GPU does not synchronize with the host.
        """
        if self.algorithm == "beam" and not problems[0].scores.is_cpu:
            return self._map_batches(self._solve_on_device, problems)
        return [
            copy_to_device(assignment, problems[0].scores.device) for assignment in self(problems)
        ]

    def _solve_with_beam(self, problems: list[AlignmentProblem]) -> list[Assignment | None]:
        batch = ProblemBatch(problems)
        results = batch.unpad_assignments(*run_beam_search(batch, self.beam_size))
        # An exhausted beam does not prove that the problem is infeasible.
        unsolved = [problems[index] for index, result in enumerate(results) if result is None]
        exact_results = iter(solve_exactly(unsolved) if unsolved else ())
        return [result or next(exact_results) for result in results]

    def _solve_on_device(self, problems: list[AlignmentProblem]) -> list[Tensor]:
        """Replace an exhausted beam by the forest optimum; branch and bound needs the host."""
        batch = ProblemBatch(problems)
        padded, totals = run_beam_search(batch, self.beam_size)
        # Shape: (batch_size, question_nodes)
        padded = torch.where(totals[:, None] > -torch.inf, padded, run_max_product(batch)[0])
        return [padded[index, : len(problem.scores)] for index, problem in enumerate(problems)]

    def _map_batches[T](
        self,
        solve_batch: Callable[[list[AlignmentProblem]], list[T]],
        problems: Sequence[AlignmentProblem],
    ) -> list[T]:
        results: dict[int, T] = {}
        for indices in self._group_by_size(problems):
            batch_results = solve_batch([problems[index] for index in indices])
            results.update(zip(indices, batch_results, strict=True))
        return [results[index] for index in range(len(problems))]

    def _group_by_size(self, problems: Sequence[AlignmentProblem]) -> Iterator[list[int]]:
        """Yield indices into `problems`, in batches of similar shape."""
        indices: list[int] = []
        padded_size = 0
        for index in sorted(range(len(problems)), key=lambda index: problems[index].scores.shape):
            question_size, context_size = problems[index].scores.shape
            padded_size = max(padded_size, context_size)
            element_count = padded_size * max(padded_size, self.beam_size * question_size)
            if indices and (len(indices) + 1) * element_count > MAX_BATCH_ELEMENTS:
                yield indices
                indices, padded_size = [], context_size
            indices.append(index)
        if indices:
            yield indices


def _solve_independently(problem: AlignmentProblem) -> Assignment | None:
    best_scores, assignment = problem.scores.max(1)
    return tuple(assignment.tolist()) if best_scores.isfinite().all() else None
