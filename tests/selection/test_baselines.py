"""The majority label, word overlap, and the two-model pipeline."""

import json
import random

import pytest
import torch
from models import make_example, make_model
from tiny import FIXTURES

import rationale_plugins as rp
from rationale_plugins.selection.dataset_readers.sentence_candidates import SentenceCandidatesReader
from rationale_plugins.selection.models.sentence_pipeline import SentencePipeline
from rationale_plugins.selection.modules import overlap


@pytest.fixture
def fit_baseline(allennlp, write_rows, tmp_path):
    def fit_config(config, rows):
        path = write_rows(rows)
        files = {"settings.train": path, "settings.validation": path}
        allennlp("train", config, "-s", tmp_path / "run", "-o", json.dumps(files))
        return rp.load(tmp_path / "run/model.tar.gz")

    return fit_config


def test_majority_predicts_the_most_frequent_label(fit_baseline):
    rows = [{"query": label, "document": "x", "label": label} for label in "abbc"]
    model = fit_baseline("fever_majority", rows)
    assert [model(query, "Some text.").label for query in "ac"] == ["b", "b"]


def test_highest_overlap_is_selected_and_ties_go_to_the_shorter_sentence():
    sentences = ["The fox, a red one, ran.", "Who is it?", "Red FOX!", "Hens chased geese."]
    counts = overlap.count_overlaps(make_example("Who chased the geese? || the red fox", sentences))
    assert counts[:, :2].tolist() == [[0, 2], [0, 0], [0, 2], [2, 0]]
    assert [overlap.select_sentence(counts, weight)[0] for weight in (0.4, 1.1)] == [(2,), (3,)]


def test_word_overlap_fits_the_question_weight(fit_baseline):
    """The label is True if the answer is in the same sentence as the question's words."""
    generator, rows = random.Random(0), []
    for label in ["True", "False"] * 20:
        answer, distractor = generator.sample(["ash", "elm", "oak", "yew"], 2)
        matching, other = (answer, distractor) if label == "True" else (distractor, answer)
        document = [f"{answer} {other}", f"tall trees {matching}"]
        rows.append({"query": f"tall trees || {answer}", "document": document, "label": label})
    model = fit_baseline("multirc_overlap", rows)
    assert model.predictor._model.question_weight > 0
    assert [result.label for result in model.stream(rows)] == [row["label"] for row in rows]
    assert model("tall trees || oak", "").rationale == ()


def test_pipeline_selector_trains_on_evidence_and_classifier_on_labels(bert):
    model, reader = make_model(bert, SentencePipeline, dropout=0), SentenceCandidatesReader(bert)

    def compute_gradient(module, label, evidence):
        row = reader.build_candidates(
            make_example("mars", ["mars is red", "venus is hot"], evidence=evidence)
        )
        loss = model([row], torch.tensor([label]))["loss"]
        return torch.autograd.grad(loss, module.weight)[0]

    selector, classifier = model.selector_head, model.classifier
    assert compute_gradient(selector, 0, [0]).equal(compute_gradient(selector, 1, [0]))
    assert not compute_gradient(selector, 0, [0]).equal(compute_gradient(selector, 0, [1]))
    assert not compute_gradient(selector, 0, []).any()
    assert not compute_gradient(classifier, 0, [0]).equal(compute_gradient(classifier, 1, [0]))


def test_pipeline_logits_depend_only_on_the_selected_sentence(train, tmp_path):
    model = rp.load(train("fever_pipeline", tmp_path))
    for result in model.stream(FIXTURES / "claims/val.jsonl"):
        repeated = model(result.row["query"], [sentence.text for sentence in result.rationale])
        assert repeated.row["logits"] == pytest.approx(result.row["logits"], abs=1e-4)
