"""The local and the structured training loss (section 3.2)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from rationale_plugins.alignment.modules.problem import AlignmentProblem, OracleAssignment
from rationale_plugins.alignment.modules.search import Search
from rationale_plugins.common.devices import copy_to_device


def compute_local_loss(scores: Sequence[Tensor], oracles: Sequence[OracleAssignment]) -> Tensor:
    """Return the log loss of `oracles`, summed over aligned question nodes, (batch_size,).

    Each of `scores` is (question_nodes, context_nodes); each node is an independent decision.
    """
    losses = []
    for logits, oracle in zip(scores, oracles, strict=True):
        targets = copy_to_device([-1 if node is None else node for node in oracle], logits.device)
        losses.append(cross_entropy(logits, targets, ignore_index=-1, reduction="sum"))
    return torch.stack(losses)


def compute_hinge_loss(
    problems: Sequence[AlignmentProblem], oracles: Sequence[OracleAssignment], search: Search
) -> Tensor:
    """Return max(0, max_a [f(a) + Ham(a, a*)] - f(a*)) for each of `problems`, (batch_size,).

    `search` finds both a and a*, the best alignment that is consistent with `oracles`. Latent
    question nodes add nothing to the Hamming loss.
    """
    augmented_problems, oracle_problems = [], []
    for problem, oracle in zip(problems, oracles, strict=True):
        nodes = np.arange(len(problem.locality_mask))
        # Shape: (question_nodes, context_nodes)
        is_error = np.array([nodes != (nodes if node is None else node) for node in oracle])
        hamming_costs = copy_to_device(is_error, problem.scores.device)
        augmented_problems.append(replace(problem, scores=problem.scores + hamming_costs))
        oracle_problems.append(problem.restrict_pairs(~is_error))
    with torch.no_grad():
        assignments = search.compute_assignment_tensors(augmented_problems + oracle_problems)
    losses = []
    for index, problem in enumerate(augmented_problems):
        predicted, gold = assignments[index], assignments[len(problems) + index]
        losses.append((problem.gather_scores(predicted) - problem.gather_scores(gold)).sum())
    return torch.stack(losses).relu()
