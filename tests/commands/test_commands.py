"""`allennlp train`, `evaluate` and `predict`, as users run them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from tiny import ARCHITECTURES, FIXTURES, ROOT

VALIDATION_PATH = FIXTURES / "claims/val.jsonl"
ROW = {"query": "Is Mars red?", "document": "Mars is red. It has two moons."}


def parse_jsonl(text):
    return [json.loads(line) for line in text.splitlines()]


def test_documented_commands_run_in_subprocess(bert, tmp_path):
    def run_allennlp(*arguments):
        command = [Path(sys.executable).with_name("allennlp"), *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    shutil.copytree(FIXTURES / "claims", tmp_path / "data/fever")
    settings = json.dumps({"settings.encoder": bert, "settings.epochs": 1})
    config = ROOT / "training_configs/fever_single_u.jsonnet"
    result = run_allennlp("train", config, "--include-package", "rationale_plugins", "-o", settings)
    assert result.returncode == 0, result.stderr
    result = run_allennlp("predict", "runs/fever_single_u/model.tar.gz", "data/fever/new.jsonl")
    ids = [prediction["id"] for prediction in parse_jsonl(result.stdout)]
    assert ids == [f"n{number}" for number in range(1, 7)]


@pytest.mark.parametrize("batch_size", [1, 5])
def test_evaluate_matches_best_validation_metrics(allennlp, archive, capsys, tmp_path, batch_size):
    predictions_path = tmp_path / "predictions.jsonl"
    allennlp(
        "evaluate",
        archive,
        VALIDATION_PATH,
        "--batch-size",
        batch_size,
        "--predictions-output-file",
        predictions_path,
    )
    metrics = json.loads(capsys.readouterr().out)
    training_metrics = json.loads((archive.parent / "metrics.json").read_text())
    assert len(metrics) == 12
    expected = {name: training_metrics[f"best_validation_{name}"] for name in metrics}
    assert metrics == pytest.approx(expected, abs=1e-5)
    predictions = parse_jsonl(predictions_path.read_text())
    correct_count = sum(output["label"] == output["gold_label"] for output in predictions)
    assert correct_count / 16 == metrics["accuracy"]


def test_validation_loss_is_independent_of_batch_size(train, archive, tmp_path):
    train("fever_single_s", tmp_path, validation_data_loader__batch_size=15)
    losses = [
        json.loads((directory / "metrics.json").read_text())["validation_loss"]
        for directory in (tmp_path, archive.parent)
    ]
    assert losses[0] == pytest.approx(losses[1], abs=1e-6)


@pytest.mark.parametrize("flags", [[], ["--use-dataset-reader"]])
def test_predict_reads_eraser_rows_and_ignores_their_labels(
    allennlp, archive, write_rows, capsys, flags
):
    write_rows([{"docid": "d", "document": "Mars is red .\nIt is ."}], "docs.jsonl")
    path = write_rows([{"annotation_id": "d", "query": "Red?", "classification": "UNSEEN"}, ROW])
    allennlp("predict", archive, path, "--output-file", "-", *flags)
    first, second = parse_jsonl(capsys.readouterr().out)
    assert (first["id"], first["document"], second["id"]) == ("d", "Mars is red . It is .", 2)
    assert set(first["probabilities"]) == {"SUPPORTS", "REFUTES"}


@pytest.mark.parametrize(
    ("label", "message"),
    [("UNSEEN", "'UNSEEN' was not seen.*'REFUTES', 'SUPPORTS'"), (None, "has no label")],
)
def test_evaluate_reports_location_of_invalid_label(allennlp, archive, write_rows, label, message):
    path = write_rows([ROW | {"label": "refutes"}, ROW | {"label": label}])
    with pytest.raises(SystemExit, match=f"rows.jsonl, line 2: .*{message}"):
        allennlp("evaluate", archive, path)


def test_label_vocabulary_ignores_case_and_spacing(train, write_rows, tmp_path):
    path = write_rows(ROW | {"label": label} for label in ["Yes", "no", "YES", 3, "No "])
    train("fever_single_s", tmp_path / "run", settings__train=path, settings__validation=path)
    assert (tmp_path / "run/vocabulary/labels.txt").read_text().split() == ["Yes", "no", "3"]


@pytest.mark.parametrize(
    ("rows", "message"), [([], "no rows"), ([ROW | {"label": "a"}], "two labels")]
)
def test_train_rejects_insufficient_data(train, write_rows, tmp_path, rows, message):
    with pytest.raises(SystemExit, match=message):
        train("fever_single_u", tmp_path / "run", settings__train=write_rows(rows))


def test_predict_keeps_predictions_before_invalid_row(allennlp, archive, write_rows, tmp_path):
    path, output = write_rows([ROW] * 5 + [{"query": "?"}, ROW]), tmp_path / "out.jsonl"
    with pytest.raises(SystemExit, match="line 6"):
        allennlp("predict", archive, path, "--output-file", output, "--batch-size", 3)
    assert [row["id"] for row in parse_jsonl(output.read_text())] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_archive_is_self_contained(
    allennlp, train, get_encoder_path, tmp_path, capsys, architecture
):
    encoder = shutil.copytree(get_encoder_path(architecture), tmp_path / "encoder")
    archive = train(
        "fever_two_s", tmp_path / "run", settings__encoder=str(encoder), include_in_archive=[]
    )
    loss = json.loads((archive.parent / "metrics.json").read_text())["best_validation_loss"]
    moved_archive = archive.rename(tmp_path / "moved.tar.gz")
    shutil.rmtree(encoder)
    shutil.rmtree(archive.parent)
    capsys.readouterr()
    allennlp("evaluate", moved_archive, VALIDATION_PATH)
    assert json.loads(capsys.readouterr().out)["loss"] == pytest.approx(loss, abs=1e-5)


@pytest.mark.parametrize("config", ["fever_single_s", "quick/fever_single_s"])
def test_training_learns_labels_and_evidence(train, write_rows, tmp_path, config):
    filler = ["the sea is cold", "it has two moons", "rain is rare"]
    rows = [
        {
            "query": "mars",
            "document": [*filler[:index], f"mars is {colour}", *filler[index:]],
            "label": colour,
            "evidence": [index],
        }
        for index in [0, 1, 2, 3] * 12
        for colour in ("red", "blue")
    ]
    path = write_rows(rows)
    settings = {
        "train": path,
        "validation": path,
        "learning_rate": 3e-3 if "quick" in config else 1e-3,
        "epochs": 16,
    }
    overrides = {f"settings.{name}": value for name, value in settings.items()}
    train(config, tmp_path / "run", trainer__patience=None, **overrides)
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert metrics["best_validation_accuracy_full"] == 1
