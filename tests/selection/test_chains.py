"""Evidence chains, and sentence voting."""

import json
from itertools import combinations

import numpy as np
import pytest
import torch
from allennlp.predictors import Predictor
from hypothesis import given
from hypothesis import strategies as st
from models import make_example, make_model, make_predictor

from rationale_plugins.selection.dataset_readers.sentence_candidates import SentenceCandidatesReader
from rationale_plugins.selection.models.evidence_chain import EvidenceChain
from rationale_plugins.selection.models.sentence_vote import SentenceVote, _build_evidence
from rationale_plugins.selection.modules import chains

DOCUMENT = ["Mars is red.", "The sea is cold.", "", "It has two moons.", "No.", "It is old."]


def enumerate_subsets(items, max_size):
    return [subset for size in range(max_size + 1) for subset in combinations(items, size)]


@given(st.integers(0, 2**32), st.integers(1, 4), st.sampled_from([1, 2, 50]))
def test_best_chain_outscores_its_subsets_and_a_wide_beam_is_exact(seed, max_length, beam_size):
    random = np.random.default_rng(seed)
    rows = [list(range(count)) for count in random.integers(0, 7, 3)]
    tables = [
        {chain: random.normal() for chain in enumerate_subsets(row, max_length)} for row in rows
    ]
    requests = []

    def score_chains(row_chains):
        requests.extend((index, chain) for index, group in enumerate(row_chains) for chain in group)
        return [[tables[index][chain] for chain in group] for index, group in enumerate(row_chains)]

    row_scores = chains.search_chains(rows, score_chains, max_length, beam_size, 0.5)
    for table, scores in zip(tables, row_scores, strict=True):
        best = chains.get_best_chain(scores)
        assert table[best] == max(table[subset] for subset in enumerate_subsets(best, max_length))
        assert beam_size < 50 or table[best] == max(table.values())
    assert len(requests) == len(set(requests))


@pytest.mark.parametrize("evidence", [[0], [0, 3], [[0, 1, 3, 5], [4]], [0, 1, 3, 4, 5]])
def test_ranking_sample_targets_gold_over_negatives(bert, evidence):
    row = SentenceCandidatesReader(bert).build_candidates(
        make_example("Red?", DOCUMENT, evidence=evidence)
    )
    golds = list(map(set, row.example.evidence))
    for _ in range(30):
        sample = chains.RankingSample(row, 3)
        target = sample.chains[sample.rankings[0][0]]
        single, *negatives = (sample.chains[index] for index in sample.rankings[1])
        assert any(set(target) <= gold and len(target) == min(len(gold), 3) for gold in golds)
        assert set(single) <= set(target)
        assert all(gold.isdisjoint(negative) for negative in negatives for gold in golds)
        assert all(len(chain) <= 3 and 2 not in chain for chain in sample.chains)
        assert sample.chains[np.argmax(sample.label_weights)] == target


def test_chain_learns_a_label_that_depends_on_two_sentences(train, write_rows, tmp_path):
    """The label is whether two sentences agree, which max-pooling cannot express."""
    rows = [
        {
            "query": "is it",
            "document": [*["no"] * offset, f"mars {first}", "no", f"sea {second}"],
            "label": str(first == second),
            "evidence": [offset, offset + 2],
        }
        for first in ("red", "cold")
        for second in ("red", "cold")
        for offset in (0, 1)
    ]
    settings = {"train": write_rows(rows * 200), "validation": write_rows(rows, "val.jsonl")}
    settings |= {"learning_rate": 3e-3, "batch_size": 8}
    overrides = {f"settings.{name}": value for name, value in settings.items()}
    train("quick/multirc_chain_s", tmp_path / "run", **overrides)
    assert json.loads((tmp_path / "run/metrics.json").read_text())["validation_accuracy_full"] == 1
    result = Predictor.from_path(tmp_path / "run").predict("is it", rows[0]["document"])
    assert [sentence["index"] for sentence in result["rationale"]] == [0, 2]


def test_rows_with_and_without_evidence_train_in_one_batch(bert):
    reader, model = SentenceCandidatesReader(bert), make_model(bert, EvidenceChain, supervised=True)
    rows = [
        reader.build_candidates(make_example("Red?", DOCUMENT, evidence=gold))
        for gold in ([0, 1], [], [2])
    ]
    output = model.train()(rows, torch.tensor([0, 1, 2]))
    output["loss"].backward()
    searched_examples = [decision.example for decision in output["predictions"]]
    assert searched_examples == [row.example for row in rows[1:]]
    assert {gold for gold, _ in model._metrics.confusion} == {"no", "maybe"}
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_truncated_chain_is_flagged(bert):
    predictor = make_predictor(bert, EvidenceChain, supervised=True)
    predictor._model.ranker.size_prior.data[2] = 99
    result = predictor.predict("Red?", ["the sea is cold " * 10, "mars is red " * 10])
    assert result["truncated_sentences"] == [1]


def test_vote_logits_are_the_mean_over_the_most_decisive_sentences(bert):
    predictor = make_predictor(bert, SentenceVote, max_sentences=3)
    logits = {
        index: np.array(list(predictor.predict("Good?", [text])["logits"].values()))
        for index, text in enumerate(DOCUMENT)
        if text
    }
    voters = sorted(
        sorted(logits, key=lambda index: logits[index].max() - logits[index].mean())[-3:]
    )
    result = predictor.predict("Good?", DOCUMENT)
    mean = np.mean([logits[index] for index in voters], 0)
    assert [sentence["index"] for sentence in result["rationale"]] == voters
    assert list(result["logits"].values()) == pytest.approx(mean, abs=1e-5)
    runner_up, label = mean.argsort()[-2:]
    margins = np.array([logits[index][label] - logits[index][runner_up] for index in voters])
    shares = [sentence["share"] for sentence in result["rationale"]]
    assert shares == pytest.approx(margins / abs(margins).sum(), abs=1e-4)


def test_opposing_sentence_has_a_negative_share(bert):
    row = SentenceCandidatesReader(bert).build_candidates(
        make_example("Good?", ["a", "b", "c", "d"])
    )
    logits = torch.tensor([[4.0, 0, -4], [0, 0.1, 0], [0, 3, -3], [3, 0, -3]])
    model = make_model(bert, SentenceVote, max_sentences=3)
    [voters] = model._select_voters(logits[None], torch.ones(1, 4, dtype=torch.bool)).tolist()
    evidence = _build_evidence(row, logits, voters)
    assert (evidence.rationale, evidence.vote_shares) == (
        (0, 2, 3),
        pytest.approx([0.4, -0.3, 0.3]),
    )
