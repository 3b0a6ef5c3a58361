"""Beam search, exact search and the losses, compared with enumeration on small random graphs."""

from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rationale_plugins.alignment.modules import exact
from rationale_plugins.alignment.modules.beam import run_beam_search
from rationale_plugins.alignment.modules.losses import compute_hinge_loss, compute_local_loss
from rationale_plugins.alignment.modules.problem import AlignmentProblem, ProblemBatch
from rationale_plugins.alignment.modules.search import ALGORITHMS, Search
from rationale_plugins.common.errors import InputError
from rationale_plugins.graphs.graph import Edge, Graph

SEEDS = st.integers(0, 2**32)
EXHAUSTIVE_BEAM_SIZE = 3000


def generate_problem(rng, forbidden_fraction):
    """Return a random problem. Either graph may have cycles or several components."""
    shape = question_size, context_size = rng.integers(1, 6), rng.integers(1, 6)

    def sample_edges(node_count, density):
        return [pair for pair in combinations(range(node_count), 2) if rng.random() < density]

    context_edges = tuple(Edge(*pair, "argument") for pair in sample_edges(context_size, 0.4))
    context = Graph("", (), (None,) * context_size, context_edges)
    locality_mask = context.within(rng.choice([0, 1, 1, 1, 2, np.inf]))
    scores = torch.from_numpy(rng.normal(size=shape))
    problem = AlignmentProblem(
        scores, sample_edges(question_size, rng.choice([0.3, 0.6, 0.9])), locality_mask
    )
    return problem.restrict_pairs(rng.random(shape) >= forbidden_fraction * rng.integers(2))


def generate_batch(seed, forbidden_fraction=0.25):
    rng = np.random.default_rng(seed)
    return [generate_problem(rng, forbidden_fraction) for _ in range(6)]


def enumerate_assignments(problem):
    """Map every admissible assignment of `problem` to its score."""
    scores, mask = problem.scores.tolist(), problem.locality_mask
    return {
        nodes: total
        for nodes in product(range(len(mask)), repeat=len(scores))
        if all(mask[nodes[source], nodes[target]] for source, target in problem.question_edges)
        and (total := sum(row[node] for row, node in zip(scores, nodes, strict=True))) > -np.inf
    }


def run_batched_beam(problems, beam_size):
    """Run beam search without the exact search that follows an exhausted beam."""
    batch = ProblemBatch(problems)
    return batch.unpad_assignments(*run_beam_search(batch, beam_size))


def run_reference_beam(problem, beam_size):
    """Implement section 3.3 with loops. A hypothesis is a set of aligned pairs."""
    scores, beam, mask = problem.scores.tolist(), [frozenset()], problem.locality_mask
    edges = [*problem.question_edges, *(edge[::-1] for edge in problem.question_edges)]
    for _ in scores:
        totals = {}
        for pairs in beam:
            aligned = dict(pairs)
            unaligned = set(range(len(scores))) - set(aligned)
            anchors = [(aligned[source], target) for source, target in edges if source in aligned]
            frontier = {target for _, target in anchors} & unaligned or unaligned
            if not aligned and problem.first_node is not None:
                frontier = [problem.first_node]
            for question_node, node in product(frontier, range(len(mask))):
                if all(mask[anchor, node] for anchor, target in anchors if target == question_node):
                    extended = pairs | {(question_node, node)}
                    totals[extended] = sum(scores[row][column] for row, column in extended)
        beam = sorted((pairs for pairs in totals if totals[pairs] > -np.inf), key=totals.get)
        beam = beam[-beam_size:]
    return tuple(node for _, node in sorted(beam[-1])) if beam else None


@given(SEEDS)
def test_exact_search_is_optimal_and_beam_search_is_admissible(seed):
    problems = generate_batch(seed)
    totals = list(map(enumerate_assignments, problems))
    expected = [max(scores, key=scores.get, default=None) for scores in totals]
    assert Search("exact")(problems) == expected
    assert run_batched_beam(problems, EXHAUSTIVE_BEAM_SIZE) == expected
    for beam_size in (1, 3):
        for scores, assignment in zip(totals, Search("beam", beam_size)(problems), strict=True):
            assert assignment in scores if scores else assignment is None


def test_random_problems_cover_the_edge_cases():
    problems = [problem for seed in range(60) for problem in generate_batch(seed)]
    optima = Search("exact")(problems)
    assert optima != exact.solve_relaxation(problems), "no cycle changes an optimum"
    assert None in optima, "no problem is infeasible"
    results = list(zip(run_batched_beam(problems, 1), optima, strict=True))
    assert any(greedy is None and optimum for greedy, optimum in results), "no exhausted beam"
    assert any(greedy and greedy != optimum for greedy, optimum in results), "no search error"


@given(SEEDS, st.integers(1, 5), st.sampled_from([None, 0]))
def test_batched_beam_search_equals_the_reference(seed, beam_size, first_node):
    problems = [replace(problem, first_node=first_node) for problem in generate_batch(seed)]
    expected = [run_reference_beam(problem, beam_size) for problem in problems]
    assert run_batched_beam(problems, beam_size) == expected


def test_device_search_differs_only_for_an_exhausted_beam_on_a_cyclic_question():
    search, recovered_count = Search("beam", 1), 0
    for seed in range(60):
        problems = list(filter(enumerate_assignments, generate_batch(seed)))
        assignments = [tuple(tensor.tolist()) for tensor in search._solve_on_device(problems)]
        for problem, actual, expected in zip(problems, assignments, search(problems), strict=True):
            is_exhausted = run_batched_beam([problem], 1) == [None]
            recovered_count += is_exhausted and actual == expected
            if actual != expected:
                assert is_exhausted and len(problem.question_edges) >= 3
                assert actual not in enumerate_assignments(problem)
    assert recovered_count > 5


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_batching_by_size_preserves_the_input_order(algorithm):
    sizes = [900, 3, 700, 5]
    problems = [
        AlignmentProblem(
            torch.arange(size).float().expand(2, size), [(0, 1)], np.eye(size, dtype=bool)
        )
        for size in sizes
    ]
    assert Search(algorithm)(problems) == [(size - 1, size - 1) for size in sizes]


def test_exact_search_raises_at_the_branch_limit(monkeypatch):
    monkeypatch.setattr(exact, "MAX_BRANCHES", 1)
    with pytest.raises(InputError, match="limit of 1 branches"):
        Search("exact")([problem for seed in range(60) for problem in generate_batch(seed)])


@settings(max_examples=40)
@given(SEEDS, st.sampled_from([Search("exact"), Search("beam", EXHAUSTIVE_BEAM_SIZE)]))
def test_hinge_loss_equals_enumeration(seed, search):
    rng, oracles = np.random.default_rng(seed), []
    problems = generate_batch(seed, forbidden_fraction=0)
    for problem in problems:
        assignments = list(enumerate_assignments(problem))
        gold = assignments[rng.integers(len(assignments))]
        problem.scores[range(len(gold)), gold] += rng.choice([0, 2, 6])
        oracles.append(tuple(None if rng.random() < 0.3 else node for node in gold))
    losses = compute_hinge_loss(problems, oracles, search).tolist()
    for problem, oracle, loss in zip(problems, oracles, losses, strict=True):
        candidates = [
            (score, sum(gold not in (None, node) for node, gold in zip(nodes, oracle, strict=True)))
            for nodes, score in enumerate_assignments(problem).items()
        ]
        oracle_score = max(score for score, hamming in candidates if not hamming)
        assert loss == pytest.approx(max(map(sum, candidates)) - oracle_score)
        assert (loss == 0) == all(oracle_score >= score + hamming for score, hamming in candidates)


def test_hinge_gradient_is_predicted_pairs_minus_oracle_pairs():
    scores = torch.tensor([[0.0, 0.5, 0], [0, 0.2, 0], [3, 0, 0]], requires_grad=True)
    problem = AlignmentProblem(scores, [(0, 1)], np.eye(3, dtype=bool))
    compute_hinge_loss([problem], [(0, None, 0)], Search()).sum().backward()
    assert scores.grad.tolist() == [[-1, 1, 0], [-1, 1, 0], [0, 0, 0]]


def test_local_loss_ignores_unaligned_nodes():
    scores = torch.tensor([[1.0, 3], [5, 5], [1, 1]]).log()
    assert compute_local_loss([scores], [(1, None, 0)]).item() == pytest.approx(-np.log(3 / 8))
