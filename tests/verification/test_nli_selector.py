"""The claim checker, on tiny checkpoints."""

import json
import shutil

import pytest
import torch
from allennlp.predictors import Predictor
from models import NLI_LABELS, make_predictor
from tiny import ARCHITECTURES, FIXTURES, MAX_LENGTH
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import rationale_plugins as rp
from rationale_plugins.base.encoder_config import EncoderConfig
from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.selection import parse_example
from rationale_plugins.verification.models.nli_selector import NliSelector
from rationale_plugins.verification.modules.relations import infer_labels
from rationale_plugins.verification.modules.scoring import Combiner, compute_agreement

SENTENCES = ["Venus has clouds.", "The sea is cold.", "Mars has moons.", "The river is old."]


def make_nli_predictor(checkpoint, **options):
    options = {"labels": NLI_LABELS} | options
    return make_predictor(checkpoint, NliSelector, {"query_first": False}, **options)


@pytest.fixture
def ranker_path(get_nli_path):
    return get_nli_path("bert", ("score",))


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "bart"])
def test_probabilities_combine_the_checkpoint_and_agreement(get_nli_path, architecture):
    name, claim = get_nli_path(architecture), "It is red."
    result = make_nli_predictor(name).predict(claim, ["Mars is red.", "The sea is red."])
    premise = " ".join(sentence["text"] for sentence in result["rationale"])
    inputs = AutoTokenizer.from_pretrained(name)(premise, claim, return_tensors="pt")
    if architecture in ("distilbert", "modernbert", "bart"):
        inputs.pop("token_type_ids", None)
    logits = AutoModelForSequenceClassification.from_pretrained(name)(**inputs).logits
    offsets = torch.tensor([compute_agreement(claim, premise).offsets])
    expected = Combiner()(logits[:, [1, 0, 2]], offsets)[0].exp().tolist()
    actual = [result["probabilities"][label] for label in ("yes", "no", "maybe")]
    assert actual == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("claim", "premise", "checkpoint_logits", "expected"),
    [
        ("The dog is brown.", "The dog is white.", [-3, 4, -2], "contradiction"),
        ("The dog is brown.", "The cat is brown.", [-3, 4, -2], "neutral"),
        ("The dog is brown.", "The dog is brown.", [3, -3, -1], "entailment"),
        ("The tenant sued the landlord.", "The landlord sued the tenant.", [2, -4, -1], "neutral"),
        ("The dog is brown.", "", [5, -4, -4], "neutral"),
    ],
)
def test_agreement_corrects_the_checkpoint(claim, premise, checkpoint_logits, expected):
    offsets = torch.tensor([compute_agreement(claim, premise).offsets])
    index = Combiner()(torch.tensor([checkpoint_logits]).float(), offsets).argmax()
    assert ("entailment", "contradiction", "neutral")[index] == expected


@pytest.mark.parametrize("has_ranker", [False, True])
def test_batching_does_not_change_predictions(get_nli_path, ranker_path, has_ranker):
    ranker = EncoderConfig(ranker_path, "fp32") if has_ranker else None
    predictor = make_nli_predictor(get_nli_path("bert"), ranker=ranker, max_sentences=3)
    rows = [
        {"query": query, "document": SENTENCES[:count]}
        for query in ("Mars has moons", "it")
        for count in (4, 0, 1, 3)
    ]
    for row, batched in zip(rows, predictor.predict_batch_json(rows), strict=True):
        expected = predictor.predict_json(row)
        assert batched["rationale"] == expected["rationale"]
        for field in ("logits", "sentence_scores"):
            assert batched[field] == pytest.approx(expected[field], abs=1e-4)


def test_ranker_determines_the_first_retrieved_sentence(get_nli_path, ranker_path):
    ranker = EncoderConfig(ranker_path, "fp32")
    predictor = make_nli_predictor(get_nli_path("bert"), ranker=ranker, max_sentences=1)
    tokenizer = AutoTokenizer.from_pretrained(ranker_path)
    inputs = tokenizer(["Rain fell."] * 4, SENTENCES, padding=True, return_tensors="pt")
    scores = AutoModelForSequenceClassification.from_pretrained(ranker_path)(**inputs).logits
    assert predictor.predict("Rain fell.", SENTENCES)["rationale"][0]["index"] == scores.argmax()
    with pytest.raises(InputError, match=r"a ranker must have one logit; .* has 3"):
        make_nli_predictor(get_nli_path("bert"), ranker=EncoderConfig(get_nli_path("bert")))


def test_list_item_is_shown_with_its_introduction(get_nli_path):
    predictor = make_nli_predictor(get_nli_path("bert"), max_sentences=1)
    text = "Guests shall not:\n(a) smoke;\n(b) bring pets."
    rationale = predictor.predict("Guests may bring pets.", text)["rationale"]
    assert rationale[0]["text"] == "Guests shall not:"


def test_encoder_work_does_not_grow_with_the_document(get_nli_path):
    predictor, input_counts = make_nli_predictor(get_nli_path("bert"), max_sentences=3), []
    predictor._model.encoder.register_forward_pre_hook(
        lambda _, inputs: input_counts.append(len(inputs[0]))
    )
    predictor.predict("Mars has moons.", SENTENCES * 200)
    assert sum(input_counts) < 2**3


def test_truncated_passage_is_reported_even_if_it_is_not_selected(get_nli_path):
    predictor = make_nli_predictor(get_nli_path("bert"))
    result = predictor.predict("Mars has moons.", ["Mars has moons.", "The sea " * MAX_LENGTH])
    assert (result["truncated_sentences"], result["truncated_query"]) == ([1], False)
    assert not predictor.predict("Mars has moons.", ["The sea is cold. " * 8] * 3)["truncated"]


@pytest.mark.parametrize("document", ["", "---"])
def test_empty_document_is_neutral(get_nli_path, document):
    result = make_nli_predictor(get_nli_path("bert")).predict("Is it red?", document)
    assert (result["label"], result["rationale"]) == ("maybe", [])


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["Refuted", "NEI", "Supported"], ["Supported", "Refuted", "NEI"]),
        (["false", "true"], ["true", "false", "false"]),
        (["SUPPORTS", "UNSUPPORTED"], ["SUPPORTS", "UNSUPPORTED", "UNSUPPORTED"]),
        (["relevant", "irrelevant"], None),
        (["true", "yes", "false"], None),
    ],
)
def test_labels_are_matched_to_relations_by_name(labels, expected):
    inferred = infer_labels(labels)
    assert (inferred and list(inferred.values())) == expected


def test_archive_bundles_the_ranker(train, get_nli_path, ranker_path, tmp_path):
    copy = shutil.copytree(ranker_path, tmp_path / "ranker")
    settings = {"settings.encoder": get_nli_path("bert"), "settings.ranker": str(copy)}
    archive = train("my_data/claims", tmp_path / "run", **settings)
    shutil.rmtree(copy)
    model = rp.load(archive)
    expected = AutoModelForSequenceClassification.from_pretrained(ranker_path).state_dict()
    actual = model.predictor._model.ranker.encoder.transformer.state_dict()
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)
    assert set(model("Mars has moons.", SENTENCES).row["logits"]) == {"SUPPORTS", "REFUTES"}
    assert model("Mars has moons.", "").confidence <= 0.5


def test_training_adds_gold_evidence_and_a_neutral_passage(get_nli_path):
    predictor = make_nli_predictor(get_nli_path("bert"), max_sentences=1)
    row = {"query": "Mars has moons.", "document": SENTENCES, "evidence": [1]}
    candidates = predictor._dataset_reader.build_candidates(parse_example(row, "a test"))
    model, requests = predictor._model.train(), []
    classify_sentences = model._classify_sentences
    model._classify_sentences = lambda batch: requests.extend(batch) or classify_sentences(batch)
    model([candidates], torch.tensor([0]))["loss"].backward()
    assert [sentences for _, sentences in requests] == [(1, 2), (2,)]
    assert model.combiner.bias.grad.abs().min() > 0


@pytest.mark.parametrize("is_nli_checkpoint", [True, False])
def test_other_labels_or_encoders_get_a_linear_layer(
    train, get_nli_path, bert, write_rows, tmp_path, is_nli_checkpoint
):
    labels = ["on topic", "off topic"] if is_nli_checkpoint else ["SUPPORTS", "REFUTES"]
    path = write_rows({"claim": "Mars?", "text": SENTENCES, "label": label} for label in labels * 2)
    settings = {"settings.train": path, "settings.validation": path}
    encoder = get_nli_path("bert") if is_nli_checkpoint else bert
    archive = train("my_data/claims", tmp_path / "run", settings__encoder=encoder, **settings)
    settings |= {"settings.encoder": str(archive), "settings.epochs": 0}
    recalibrated = train("my_data/claims", tmp_path / "recalibrated", **settings)
    before, after = (rp.load(source)("Mars?", SENTENCES).row for source in (archive, recalibrated))
    assert set(before["logits"]) == set(labels)
    assert after["logits"] == pytest.approx(before["logits"])


def test_nonstandard_class_names_are_mapped_or_rejected(get_nli_path):
    binary = make_nli_predictor(get_nli_path("bert", ("entailment", "not_entailment")))
    assert binary.predict("Red?", "Mars is red.")["probabilities"]["no"] < 1e-6
    unnamed = get_nli_path("bert", ("LABEL_0", "LABEL_1", "LABEL_2"))
    with pytest.raises(InputError, match=r"has the classes \['LABEL_0'.*model.classes"):
        make_nli_predictor(unnamed)
    named = make_nli_predictor(unnamed, classes=["contradiction", "entailment", "neutral"])
    expected = make_nli_predictor(get_nli_path("bert")).predict("Red?", "Mars.")
    assert named.predict("Red?", "Mars.") == expected
    with pytest.raises(InputError, match="must map a relation to the label 'maybe'"):
        make_nli_predictor(get_nli_path("bert"), labels=NLI_LABELS | {"neutral": "no"})


@pytest.mark.parametrize("architecture", ["roberta", "bart"])
def test_nli_archive_is_self_contained_and_can_be_fine_tuned(
    allennlp, train, get_nli_path, tmp_path, architecture
):
    checkpoint = shutil.copytree(get_nli_path(architecture), tmp_path / "checkpoint")
    settings = {"settings.encoder": str(checkpoint), "settings.precision": "fp32"}
    allennlp("train", "nli", "-s", tmp_path / "nli", "-o", json.dumps(settings))
    shutil.rmtree(checkpoint)
    archive = tmp_path / "nli/model.tar.gz"
    result = Predictor.from_path(archive).predict("Red?", "Mars is red.")
    expected = make_nli_predictor(get_nli_path(architecture)).predict("Red?", "Mars is red.")
    assert set(result["logits"]) == {"SUPPORTS", "REFUTES", "NOT ENOUGH INFO"}
    assert result["logits"]["SUPPORTS"] == pytest.approx(expected["logits"]["yes"], abs=1e-5)

    before = torch.load(tmp_path / "nli/best.th")
    name = next(key for key in before if key.endswith(("dense.weight", "fc1.weight")))
    for config in ["fever_nli"] + ["fever_single_s"] * (architecture == "roberta"):
        train(config, tmp_path / config, settings__encoder=str(archive))
        after = torch.load(tmp_path / config / "best.th")
        key = name if name in after else name.replace(".roberta", "")
        assert 0 < (after[key] - before[name]).abs().max() < 1e-3
    allennlp("evaluate", tmp_path / "fever_nli/model.tar.gz", FIXTURES / "claims/val.jsonl")
