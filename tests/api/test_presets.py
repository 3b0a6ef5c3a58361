"""Presets and checkpoints in place of an archive, and the export to a checkpoint."""

import json
from pathlib import Path

import pytest
import torch
from tiny import FIXTURES
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

import rationale_plugins as rp

pytestmark = pytest.mark.usefixtures("temporary_working_directory")


@pytest.fixture(params=["claims", "questions"])
def preset(request, get_nli_path, get_qa_path):
    """The preset's name, and a tiny checkpoint for it."""
    return request.param, (get_nli_path if request.param == "claims" else get_qa_path)("bert")


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def test_checkpoint_name_selects_its_preset(allennlp, preset):
    name, checkpoint = preset
    Path(name).mkdir()  # A data directory does not hide the preset.
    source, overrides = FIXTURES / name / "new.jsonl", {"settings.encoder": checkpoint}
    allennlp("predict", checkpoint, source, "--output-file", "checkpoint.jsonl")
    allennlp("predict", name, source, "--output-file", "preset.jsonl", "-o", json.dumps(overrides))
    expected = [result.row for result in rp.load(checkpoint).stream(source)]
    assert read_jsonl("checkpoint.jsonl") == read_jsonl("preset.jsonl") == expected


def test_evaluate_accepts_a_checkpoint(allennlp, preset):
    name, checkpoint = preset
    allennlp("evaluate", checkpoint, FIXTURES / name / "val.jsonl", "--output-file", "metrics.json")
    metrics = json.loads(Path("metrics.json").read_text())
    assert 0 <= metrics["accuracy" if name == "claims" else "f1"] <= 1


def test_existing_model_takes_precedence_over_a_preset(archive):
    Path("questions").symlink_to(archive)
    assert isinstance(rp.load("questions"), rp.Selector)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("claim", r"a preset \(claims, responses, questions\)"),
        ("./claims", "there is no archive at claims"),
    ],
)
def test_unknown_source_is_an_input_error(source, message):
    with pytest.raises(rp.InputError, match=message):
        rp.load(source)


def test_export_keeps_the_trained_weights_and_head(allennlp, train, get_nli_path, tmp_path):
    checkpoint = get_nli_path("bert")
    labels = {"entailment": "SUPPORTS", "contradiction": "REFUTES", "neutral": "NOT ENOUGH INFO"}
    archive = train("nli", tmp_path / "run", settings__encoder=checkpoint, settings__labels=labels)
    allennlp("export", archive, "exported")
    exported, original = map(
        AutoModelForSequenceClassification.from_pretrained, ("exported", checkpoint)
    )
    trained = rp.load(archive).predictor._model.encoder.transformer
    inputs = AutoTokenizer.from_pretrained("exported")("It is red.", "No.", return_tensors="pt")
    torch.testing.assert_close(exported(**inputs).logits, trained(**inputs).logits)
    assert not exported(**inputs).logits.equal(original(**inputs).logits)
    assert exported.config.id2label == original.config.id2label


def test_export_refuses_a_directory_with_files(allennlp, archive):
    allennlp("export", archive.parent, "exported")
    assert AutoModel.from_pretrained("exported").config.model_type == "bert"
    with pytest.raises(SystemExit, match="is not an empty directory"):
        allennlp("export", archive, "exported")
