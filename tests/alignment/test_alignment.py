"""Scoring, decoding, the oracle and the losses of the alignment model, with untrained weights."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from allennlp.modules.span_extractors import SelfAttentiveSpanExtractor
from answer_helpers import (
    build_alignment_model,
    build_graphs,
    decode_scores,
    get_aligned_texts,
    load_examples,
    make_question,
    predict_answers,
)
from transformers import AutoModel, AutoTokenizer

from rationale_plugins.alignment.modules.constraints import compute_entity_mask
from rationale_plugins.alignment.modules.decoding import DecodingOptions
from rationale_plugins.alignment.modules.oracle import compute_oracles, has_oracle
from rationale_plugins.alignment.modules.search import Search
from rationale_plugins.common.errors import InputError

CONTEXT = "Denver won the Super Bowl in 2016. Boston won the Champ Bowl in 1991."
LONG_CONTEXT = "The old mill stood by the slow green river. " * 100 + "Ada wrote it in 1854."


@pytest.fixture
def model(bert, get_qa_path):
    return build_alignment_model(bert, get_qa_path)


def test_pair_scores_equal_dot_products_of_allennlp_span_vectors(model, bert):
    example = build_graphs("Who built the mill?", "Ada built the old mill. It fell.")
    inputs = AutoTokenizer.from_pretrained(bert)(*example.example.texts, return_tensors="pt")
    hidden_states = AutoModel.from_pretrained(bert)(**inputs).last_hidden_state
    extractor = SelfAttentiveSpanExtractor(32)
    extractor._global_attention._module.weight = model.scorer.attention.weight

    def pool_nodes(graph, segment):
        offsets = [(node.start, node.end - 1) for node in graph.nodes]
        spans = [[inputs.char_to_token(0, offset, segment) for offset in pair] for pair in offsets]
        return extractor(hidden_states, torch.tensor([spans]))[0]

    expected = pool_nodes(example.question, 0) @ pool_nodes(example.context, 1).T
    scores, *_ = model.compute_pair_scores([example])
    torch.testing.assert_close(scores[0], expected, atol=1e-3, rtol=0)


def test_answers_and_loss_are_independent_of_batching(model):
    examples = [
        *load_examples()[::3],
        build_graphs("Who wrote it?", LONG_CONTEXT[-600:], answers="Ada"),
    ]
    examples += [build_graphs("Capital of Peru?", "It is Lima.", answers="Lima")]
    with torch.no_grad():
        batched, singles = model(examples, True), [model([example], True) for example in examples]
    expected_loss = np.mean([single["loss"] for single in singles])
    assert batched["loss"] == pytest.approx(expected_loss, rel=1e-4)
    for answer, single in zip(batched["predictions"], singles, strict=True):
        actual, expected = answer.to_json(), single["predictions"][0].to_json()
        assert (actual["start"], actual["end"]) == (expected["start"], expected["end"])
        assert get_aligned_texts(actual) == get_aligned_texts(expected)
    assert model.get_metrics(reset=True)["no_oracle"] == pytest.approx(1 / len(examples))


@pytest.mark.parametrize("k", [1, 3, None])
def test_alignments_satisfy_locality_and_scores_sum_over_pairs(model, k):
    predictions = predict_answers(model, *load_examples(), k=k)
    for (_, question, context), prediction in zip(load_examples(), predictions, strict=True):
        node_indices = {node[:2]: index for index, node in enumerate(context.nodes)}
        candidates, distances = [prediction, *prediction["alternatives"]], context.distances()
        assert len(candidates) > 1
        for candidate in candidates:
            pairs = candidate["alignment"]
            assert candidate["answer"] == context.text[candidate["start"] : candidate["end"]]
            question_texts = [pair["question"]["text"] for pair in pairs]
            assert question_texts == [node.text for node in question.nodes]
            spans = [(pair["context"]["start"], pair["context"]["end"]) for pair in pairs]
            for first, second, _ in question.edges:
                assert distances[node_indices[spans[first]], node_indices[spans[second]]] <= (
                    k or 99
                )
            assert candidate["score"] == pytest.approx(sum(pair["score"] for pair in pairs))
        scores = [candidate["score"] for candidate in candidates]
        assert scores == sorted(scores, reverse=True)


@pytest.mark.parametrize("answer_from", ["sentence", "node"])
def test_qa_model_receives_only_the_wh_aligned_region(model, answer_from):
    def predict_answer(context):
        example = build_graphs("Who won the Champ Bowl?", context)
        return decode_scores(model, example, {("Who", "Boston"): 5}, answer_from=answer_from)

    original = predict_answer(CONTEXT)
    edited = predict_answer(CONTEXT.replace("Denver won", "Oslo never lost"))
    assert original["answer"] in ("Boston" if answer_from == "node" else CONTEXT[35:])
    assert (original["answer"], original["posterior"]) == (edited["answer"], edited["posterior"])


def test_worst_gap_detects_a_distractor_and_constraints_reject_it(model):
    example = build_graphs("When did Denver win the Super Bowl?", CONTEXT, explain="2016")
    scores = {("When", "in 1991"): 9, ("When", "in 2016"): 2, ("win", "won"): 5}
    scores |= {("Denver", "Denver"): 4, ("Denver", "Boston"): 3}
    scores |= {("the Super Bowl", "the Super Bowl"): 4, ("the Super Bowl", "the Champ Bowl"): 1}
    # Rule-based coreference could otherwise connect the two sentences.
    edges = tuple(edge for edge in example.context.edges if edge.edge_type != "coreference")
    example = example._replace(context=replace(example.context, edges=edges))

    def align_texts(scores, **options):
        return get_aligned_texts(decode_scores(model, example, scores, **options))

    wrong = decode_scores(model, example, scores, max_gap=8)
    assert get_aligned_texts(wrong)["When"] == "in 1991"
    assert (wrong["score"], wrong["worst_gap"], wrong["abstained"]) == (18, 8, False)
    assert wrong["alignment"][wrong["weakest_link"]]["context"]["text"] == "the Champ Bowl"
    assert (wrong["explained"]["answer"], wrong["explained"]["score"]) == ("2016", 15)

    withheld = decode_scores(model, example, scores, max_gap=7.9)
    assert (withheld["answer"], withheld["start"], withheld["abstained"]) == ("", None, True)
    assert withheld["best_guess"]["answer"] == wrong["answer"]
    assert align_texts(scores, match_entities=True)["When"] == "in 2016"
    close_scores = scores | {("When", "in 2016"): 8}
    assert align_texts(close_scores, wh_weight=1)["When"] == "in 2016"
    assert align_texts(close_scores, wh_weight=5)["When"] == "in 1991"
    unconstrained = align_texts(scores, search="independent")
    assert (unconstrained["When"], unconstrained["Denver"]) == ("in 1991", "Denver")


def test_model_abstains_without_an_admissible_alignment(model):
    example = build_graphs("When did Chicago win?", CONTEXT)
    (output,) = predict_answers(model, example, match_entities=True)
    assert (output["abstained"], output["method"], output["alignment"]) == (True, "alignment", [])


def test_entity_constraint_exempts_the_wh_node():
    _, question, context = build_graphs("Which American team beat Boston?", "Denver beat Boston.")
    assert question.nodes[0].entities
    mask = compute_entity_mask(question, context)
    assert mask.tolist() == [[True] * 3, [True] * 3, [False, False, True]]


@pytest.mark.parametrize(
    ("name", "value"),
    [("search", "greedy"), ("beam_size", 0), ("k", -1), ("max_gap", -0.5), ("answer_from", "x")],
)
def test_invalid_decoding_option_is_reported_with_its_value(name, value):
    with pytest.raises(InputError, match=f"^{name} must .*; got {value!r}$"):
        DecodingOptions(**{name: value})


@pytest.mark.parametrize("text", ["Capital of Peru?", "Name the capital.", ""])
def test_question_without_a_wh_node_backs_off(model, text):
    example = build_graphs(text, "Lima is the capital of Peru.")
    (output,) = predict_answers(model, example)
    assert (output["method"], output["worst_gap"], output["abstained"]) == ("backoff", None, False)
    assert predict_answers(model, example, backoff=False)[0]["abstained"]


@pytest.mark.parametrize("context", ["Paris", "Hello.", "", " \n", "\u200b"])
def test_context_without_nodes_backs_off(model, context):
    (output,) = predict_answers(model, build_graphs("Where is it?", context))
    assert output["method"] == "backoff"
    assert output["abstained"] == (not context[:1].isalpha())


@pytest.mark.parametrize("invisible", ["\u200b", "\u00ad"])
def test_node_without_wordpieces_has_finite_scores_and_gradients(model, invisible):
    question = make_question(f"Who saw {invisible}?", f"Ada saw {invisible}", answers="Ada")
    example = build_graphs("Who saw X?", "Ada saw X", answers="Ada")._replace(example=question)
    scores = model.compute_pair_scores([example])[0][0]
    assert scores.shape == (3, 3)
    assert scores.isfinite().all()
    model.train()([example], True)["loss"].backward()
    assert all(
        weight.grad.isfinite().all() for weight in model.parameters() if weight.requires_grad
    )


@pytest.mark.parametrize(
    ("text", "context", "answer", "expected"),
    [
        # Words match by stem, and a tie goes to the node nearer to the answer.
        ("When did Boston play?", "Boston played. Boston played in 1991.", "1991", [4, 2, 3]),
        # "prevail" has no word in common with any node.
        ("When did Boston prevail?", "Boston won in 1991.", "1991", [2, 0, None]),
        # The match for "Oslo" violates the locality constraint.
        ("When did Oslo play?", "Oslo slept. Boston played in 1991.", "1991", [4, None, 3]),
        # No node contains the answer, so the node with the largest overlap is used.
        ("What happened?", "Ada saw the old mill.", "saw the old mill", [2, None]),
        ("What joins them?", "Ada sang and Bo ran.", "and", None),
    ],
)
def test_oracle_assignment(text, context, answer, expected):
    example = build_graphs(text, context, answers=answer)
    assert has_oracle(example) == (expected is not None)
    for search in (Search("beam"), Search("exact")) if expected else ():
        assert compute_oracles([example], 3, search) == [tuple(expected)]


def test_batch_without_oracles_has_a_differentiable_zero_loss(model, caplog):
    loss = model.train()([build_graphs("Capital?", "It is Lima.", answers="Lima", id="x")], True)[
        "loss"
    ]
    loss.backward()
    assert (loss.item(), model.get_metrics(reset=True)) == (0, {"no_oracle": 1})
    assert "have no oracle" in caplog.text
    assert "id 'x'" in caplog.text


def test_training_aligns_an_answer_in_the_last_window(model):
    example = build_graphs("Who wrote it in 1854?", LONG_CONTEXT[-1500:], answers="Ada")
    optimizer = torch.optim.Adam(model.encoder.parameters(), 3e-3)
    for _ in range(12):
        optimizer.zero_grad()
        model([example], True)["loss"].backward()
        optimizer.step()
    assert predict_answers(model, example, answer_from="node")[0]["answer"] == "Ada"


def test_each_line_of_a_list_is_a_sentence_with_nodes():
    context = build_graphs("Who?", "The old mill\nAda built the mill\nBo sold the farm").context
    assert [
        context.text[start:end] for start, end in context.sentences
    ] == context.text.splitlines()
    assert context.nodes[0].text == "The old mill"
