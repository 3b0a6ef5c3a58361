"""The `responses` preset through each interface, with a rule in place of the NLI checkpoint."""

import csv
import json

import pytest
import torch
from tiny import FIXTURES

import rationale_plugins as rp
from rationale_plugins.formats.responses import MAX_RESPONSE_CHARACTERS
from rationale_plugins.selection.modules.relatedness import get_terms
from rationale_plugins.verification.models import nli_selector
from rationale_plugins.verification.models.response_checker import ResponseChecker

PASSAGES = ["The pump is red. The pump weighs 42 kg.", "The valve has a steel lid."]
GOLD_PATH = FIXTURES / "responses/val.jsonl"


def classify_by_terms(model, requests):
    """Entail a claim whose terms are in the premise, and refute one that only lacks a number."""
    probabilities = []
    for row, sentences in requests:
        premise = nli_selector._build_premise(row, sentences)
        missing = get_terms(row.example.query) - get_terms(premise)
        relation = 0 if not missing else 1 if all(map(str.isdigit, missing)) else 2
        probabilities.append([0.9 if index == relation else 0.05 for index in range(3)])
    relation_probs = torch.tensor(probabilities)
    label_probs = relation_probs[:, [group[0] for group in model._label_relations]]
    return label_probs.log(), relation_probs, [True] * len(requests)


@pytest.fixture(autouse=True)
def replace_checkpoint(monkeypatch, temporary_working_directory):
    monkeypatch.setattr(ResponseChecker, "_classify_sentences", classify_by_terms)


@pytest.fixture(scope="module")
def overrides(get_nli_path):
    return {"settings.encoder": get_nli_path("bert"), "settings.precision": "fp32"}


@pytest.fixture(scope="module")
def checker(overrides):
    return rp.load("responses", overrides=overrides)


@pytest.fixture
def run_preset(allennlp, overrides):
    return lambda name, *arguments: allennlp(
        name, "responses", *arguments, "-o", json.dumps(overrides)
    )


@pytest.mark.parametrize(
    ("response", "expected_label", "expected_fraction"),
    [
        ("Sure! The pump is red. It weighs 42 kg.", "SUPPORTS", 1),
        ("The pump is red. The pump floats.", "NOT ENOUGH INFO", 0.5),
        ("The pump floats. The pump weighs 50 kg.", "REFUTES", 0),
        ("The passages do not say.", "NOT ENOUGH INFO", None),
    ],
)
def test_response_has_the_worst_label(checker, response, expected_label, expected_fraction):
    result = checker(response, PASSAGES)
    assert (result.label, result.supported_fraction) == (expected_label, expected_fraction)


def test_confidence_does_not_fall_with_length(checker):
    short, long = (checker("The pump is red. " * count, PASSAGES) for count in (1, 30))
    assert (len(long.claims), long.label) == (30, "SUPPORTS")
    assert long.confidence == pytest.approx(short.confidence)


@pytest.mark.parametrize(
    ("documents", "source"),
    [
        (PASSAGES, "2"),
        ([{"title": "Pumps", "text": PASSAGES[0]}, {"title": "Lids", "text": PASSAGES[1]}], "2"),
        ({"pump.md": PASSAGES[0], "valve.md": PASSAGES[1]}, "valve.md"),
        (PASSAGES[1], "1"),
    ],
)
def test_evidence_has_offsets_in_its_passage(checker, documents, source):
    [claim] = checker("Hello! The valve has a steel lid.", documents).claims
    [sentence] = claim.rationale
    assert (claim.start, claim.end, sentence.source) == (7, 33, source)
    assert (sentence.start, sentence.end) == (0, len(PASSAGES[1]))


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("The valve has a steel lid and comes with a free case.", ["comes with a free case"]),
        ("The pump is red. Also, it weighs 50 kg [1].", ["50 kg"]),
        ("The pump is red.", []),
    ],
)
def test_unsupported_part_is_marked(checker, response, expected):
    spans = checker(response, PASSAGES).claims[-1].unsupported_spans
    assert [span.text for span in spans] == expected
    assert [response[span.start : span.end] for span in spans] == expected


def test_each_citation_is_checked_against_its_own_passage(checker):
    documents = {"pump.md": PASSAGES[0], "valve.md": PASSAGES[1], "copy.md": PASSAGES[0]}
    [claim] = checker("The pump is red [1, 2][copy.md][7].", documents).claims
    assert claim.label == "SUPPORTS"
    assert [(item.source, item.label, item.supported) for item in claim.citations] == [
        ("pump.md", "SUPPORTS", True),
        ("valve.md", "NOT ENOUGH INFO", False),
        ("copy.md", "SUPPORTS", True),
        ("7", None, False),
    ]
    assert [item.source for item in claim.citations[2].rationale] == ["copy.md"]


def test_no_passages_support_nothing(checker):
    [claim] = checker("The pump is red.", []).claims
    assert (claim.label, claim.rationale) == ("NOT ENOUGH INFO", [])


def test_batching_does_not_change_results(checker):
    batched, single = ([r.row for r in checker.stream(GOLD_PATH, size)] for size in (8, 1))
    assert batched == single


@pytest.mark.parametrize(
    "names",
    [
        ("user_input", "response", "retrieved_contexts", "reference"),
        ("question", "answer", "contexts", "ground_truth"),
        ("input", "actual_output", "retrieval_context", "context"),
    ],
)
def test_ragas_and_deepeval_columns_work_in_jsonl_and_csv(checker, write_rows, names):
    values = ["Is the pump red?", "Yes.", PASSAGES, "unused"]
    with open("rows.csv", "w", newline="") as file:
        csv.writer(file).writerows([names, values])
    expected = checker("Yes.", PASSAGES, "Is the pump red?").row | {names[3]: "unused"}
    assert expected["label"] == "SUPPORTS"
    for path in ("rows.csv", write_rows([dict(zip(names, values, strict=True))])):
        assert [result.row for result in checker.stream(path)] == [expected]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"response": None}, "'response' must be a string"),
        ({"response": "a" * (MAX_RESPONSE_CHARACTERS + 1)}, "the limit is 200,000"),
        ({"documents": [3]}, "the document at index 0 must be"),
        ({"spans": [{"start": 0, "end": 99}]}, "0 <= start <= end <= 4"),
    ],
)
def test_invalid_row_is_named(checker, write_rows, fields, message):
    path = write_rows([{"response": "Red.", "documents": PASSAGES} | fields])
    with pytest.raises(rp.InputError, match=f"rows.jsonl, line 1: .*{message}"):
        list(checker.stream(path))


@pytest.fixture
def gold_path(write_rows):
    rows = [
        ("The pump is red.", []),
        ("The pump floats.", []),
        ("The pump weighs 50 kg.", [{"start": 16, "end": 18}]),
    ]
    return write_rows({"response": text, "documents": PASSAGES, "spans": s} for text, s in rows)


def test_evaluate_score_and_report_agree(allennlp, run_preset, gold_path):
    run_preset("evaluate", gold_path, "--output-file", "metrics.json")
    run_preset("predict", gold_path, "--output-file", "out.jsonl")
    # The predicted spans are "The pump floats" and "50 kg".
    expected = {"balanced_accuracy": 0.75, "span_precision": 2 / 20, "span_recall": 1}
    with open("metrics.json") as file:
        assert json.load(file).items() >= expected.items()
    for gold in ([], [gold_path]):
        allennlp("score", "out.jsonl", *gold, "--samples", 5, "--output-file", "scores.json")
        with open("scores.json") as file:
            assert json.load(file)["metrics"].items() >= expected.items()
    allennlp("report", "out.jsonl", "-o", "report.html")
    with open("report.html") as file:
        assert "75.0%" in file.read()


def test_min_supported_sets_the_exit_status_after_writing(run_preset, gold_path, capsys):
    run_preset("predict", gold_path, "--output-file", "out.jsonl", "--min-supported", 0.3)
    with pytest.raises(SystemExit, match="3"):
        run_preset("predict", gold_path, "--output-file", "low.jsonl", "--min-supported", 0.4)
    assert "1 of 3 claims are supported" in capsys.readouterr().err
    with open("out.jsonl") as expected, open("low.jsonl") as actual:
        assert actual.read() == expected.read()


def test_archive_is_calibrated_on_labelled_responses(allennlp, overrides, gold_path):
    settings = overrides | {"settings.validation": gold_path}
    allennlp("train", "presets/responses", "-s", "run", "-o", json.dumps(settings))
    checker = rp.load("run/model.tar.gz", overrides={"model.min_confidence": 0.999})
    result = checker("The pump is red.", PASSAGES)
    assert checker.predictor._model.calibration.rows == 3
    assert (result.label, result.row["best_guess"]) == (None, "SUPPORTS")


def test_card_escapes_text_and_marks_each_claim(checker):
    html = checker(
        "The pump is red. The <b>pump</b> floats.", ["<i>The pump is red."]
    )._repr_html_()
    assert 'class="claim supported"' in html and 'class="claim unverified"' in html
    assert "<i>" not in html and "<b>pump" not in html
