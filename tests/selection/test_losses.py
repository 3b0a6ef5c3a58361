"""The model's loss against a loop-based implementation of the paper's equations."""

import math
from functools import partial
from itertools import combinations

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from models import make_example, make_model
from transformers import AutoTokenizer

from rationale_plugins.selection.dataset_readers.sentence_candidates import SentenceCandidatesReader
from rationale_plugins.selection.models import sentence_selector as model_module
from rationale_plugins.selection.modules.candidates import select_positives

SENTENCES = ["Mars is red.", "It has two moons.", "The air is thin.", "Rain is rare.", "No."]


def compute_reference_loss(model, row, label):
    size, evidence = model.max_sentences, row.example.evidence
    query_vector, *vectors = (model.encoder([tokens])[0] for tokens in row.build_inputs())
    logits = {(): model.classifier(query_vector)}
    for length in range(1, size + 1):
        for subset in combinations(range(len(vectors)), length):
            pooled = torch.stack([vectors[index] for index in subset]).amax(0)
            logits[subset] = model.classifier(pooled)
    # As in the paper, z is the logits of one rationale.
    normalizer = sum(torch.exp(z.max() / model.temperature) for z in logits.values())
    target = 0
    for z in logits.values():
        tempered = torch.exp(z / model.label_temperature)
        weight = torch.exp(z.max() / model.temperature) / normalizer
        target = target - weight * torch.log(tempered[label] / tempered.sum())
    if not (model.supervised and evidence):
        return target
    gold = select_positives(evidence, size)
    positives = [-torch.log(torch.sigmoid(z[label])) for key, z in logits.items() if key in gold]
    negatives = [
        -torch.log(1 - torch.sigmoid(z.max())) for key, z in logits.items() if key not in gold
    ]
    return (target + (sum(positives) / len(positives) + sum(negatives) / len(negatives)) / 2) / 2


@st.composite
def draw_labelled_example(draw):
    count = draw(st.integers(0, len(SENTENCES)))
    groups = st.lists(st.lists(st.integers(0, count - 1), min_size=1), max_size=3)
    evidence = draw(groups) if count else []
    return make_example("Is Mars red?", SENTENCES[:count], evidence=evidence), draw(
        st.integers(0, 2)
    )


@pytest.mark.parametrize("supervised", [False, True])
@pytest.mark.parametrize("size", [1, 2, 3])
def test_loss_and_gradient_match_reference(bert, monkeypatch, size, supervised):
    monkeypatch.setattr(model_module, "_POOLING_BLOCK_SIZE", 7)
    model = make_model(bert, max_sentences=size, supervised=supervised, label_temperature=0.3)
    model.double()
    reader = SentenceCandidatesReader(bert)
    parameters = [model.classifier.weight, model.encoder.transformer.embeddings.LayerNorm.weight]

    @settings(max_examples=15)
    @given(st.lists(draw_labelled_example(), min_size=1, max_size=3))
    def check_batch(batch):
        examples, labels = zip(*batch, strict=True)
        rows = list(map(reader.build_candidates, examples))
        actual = model(rows, torch.tensor(labels))["loss"]
        expected = sum(
            map(partial(compute_reference_loss, model), rows, labels, strict=True)
        ) / len(rows)
        torch.testing.assert_close(actual, expected)
        gradients = [torch.autograd.grad(loss, parameters) for loss in (actual, expected)]
        torch.testing.assert_close(*gradients)

    check_batch()


@pytest.mark.parametrize(
    ("evidence", "size", "expected"),
    [
        ([(0,), (2, 3)], 1, {(0,), (2,), (3,)}),
        ([(0,), (2, 3), (4, 5, 6)], 2, {(0,), (2, 3)}),
        ([(4, 5, 6)], 2, {(4, 5), (4, 6), (5, 6)}),
        ([], 2, set()),
    ],
)
def test_positives_are_fitting_rationales_or_their_subsets(evidence, size, expected):
    assert select_positives(evidence, size) == expected


def test_blackbox_matches_hugging_face_on_the_whole_document(bert):
    model = make_model(bert, model_module.Blackbox)
    inputs = AutoTokenizer.from_pretrained(bert)("Red?", " ".join(SENTENCES), return_tensors="pt")
    logits = model.classifier(model.encoder.transformer(**inputs).last_hidden_state[0, 0])
    row = SentenceCandidatesReader(bert).build_candidates(make_example("Red?", SENTENCES))
    loss = model([row], torch.tensor([2]))["loss"]
    assert loss.item() == pytest.approx(-math.log(logits.softmax(0)[2].item()), abs=1e-5)
