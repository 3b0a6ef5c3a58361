"""The output options of `predict`, `evaluate` and `annotate`."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from allennlp.predictors import Predictor
from tiny import FIXTURES

from rationale_plugins.common import outputs

pytestmark = pytest.mark.usefixtures("temporary_working_directory")
ROW = {"id": 1, "question": "Who built it?", "context": "Ada built it.", "label": "SUPPORTS"}
OUTPUT_OPTIONS = [
    ("predict", "--output-file"),
    ("evaluate", "--output-file"),
    ("evaluate", "--predictions-output-file"),
    ("annotate", "--output-file"),
]


@Predictor.register("test_lengths")
class LengthPredictor(Predictor):
    """A predictor from another package, with its own output schema."""

    def predict_json(self, inputs):
        return {"length": len(inputs["context"]), "score": float("nan")}


@pytest.fixture
def run_command(allennlp, archive, write_rows):
    write_rows([ROW, ROW | {"id": 2}], "input.jsonl")

    def run_on_input(command, *flags, source="input.jsonl"):
        allennlp(command, *([] if command == "annotate" else [archive]), source, *flags)

    return run_on_input


def parse_jsonl(text):
    return [json.loads(line, parse_constant=pytest.fail) for line in text.splitlines()]


@pytest.mark.parametrize(("command", "flag"), OUTPUT_OPTIONS)
def test_output_replaces_only_file_of_same_type(run_command, command, flag):
    os.symlink("input.jsonl", "link.jsonl")
    with pytest.raises(SystemExit, match="is an input"):
        run_command(command, flag, "link.jsonl")
    for content in ("Notes\n", json.dumps(ROW), '{"token": 1}'):
        Path("other").write_text(content)
        with pytest.raises(SystemExit, match="other exists and is not"):
            run_command(command, flag, "other")
        assert Path("other").read_text() == content
    run_command(command, flag, "new/output")
    expected = Path("new/output").read_text()
    run_command(command, flag, "new/output")
    assert Path("new/output").read_text() == expected != ""


@pytest.mark.parametrize(("command", "flag"), OUTPUT_OPTIONS[2:] + OUTPUT_OPTIONS[:1])
def test_standard_output_holds_only_jsonl(run_command, capsys, command, flag):
    run_command(command, flag, "/dev/stdout")
    assert sorted(output["id"] for output in parse_jsonl(capsys.readouterr().out)) == [1, 2]


def test_predict_prints_text_only_to_terminal(run_command, capsys, monkeypatch):
    run_command("predict")
    assert [output["id"] for output in parse_jsonl(capsys.readouterr().out)] == [1, 2]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    run_command("predict")
    assert ">> Ada built it." in capsys.readouterr().out


def test_predict_rejects_output_with_active_writer(run_command):
    def generate_lines():
        yield "first\n"
        with pytest.raises(SystemExit, match="another process is writing"):
            run_command("predict", "--output-file", "output")

    outputs.stream_lines("output", generate_lines())
    assert Path("output").read_text() == "first\n"


def test_unreadable_input_keeps_previous_predictions(run_command):
    run_command("predict", "--output-file", "output")
    with pytest.raises(SystemExit, match=r"typo\.jsonl: No such file"):
        run_command("predict", "--output-file", "output", source="typo.jsonl")
    assert len(parse_jsonl(Path("output").read_text())) == 2


def test_upstream_predictor_has_guarded_strict_output(run_command, capsys, monkeypatch):
    flags, expected = ("--predictor", "test_lengths"), [{"length": 13, "score": None}] * 2
    run_command("predict", *flags)
    assert parse_jsonl(capsys.readouterr().out) == expected
    for _ in range(2):
        run_command("predict", *flags, "--output-file", "output", "--silent")
    assert parse_jsonl(Path("output").read_text()) == expected
    with pytest.raises(SystemExit, match="is not a predictions file"):
        run_command("predict", *flags, "--silent", "--output-file", shutil.copy("input.jsonl", "x"))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    run_command("predict", *flags)
    assert capsys.readouterr().out.count("prediction: ") == 2


def test_evaluate_guards_each_of_several_outputs(run_command, archive):
    shutil.copy(FIXTURES / "claims/val.jsonl", "val.jsonl")
    source, flags = "input.jsonl,val.jsonl", ("--output-file", "x", "--auto-names", "METRICS")
    run_command("evaluate", *flags, source=source)
    assert all("accuracy" in Path(f"{name}.outputs").read_text() for name in ("input", "val"))
    shutil.copy(archive.with_name("metrics.json"), "val.outputs")
    with pytest.raises(SystemExit, match=r"val\.outputs exists and is not a metrics file"):
        run_command("evaluate", *flags, source=source)
    with pytest.raises(SystemExit, match="one output file for each of 2 inputs"):
        run_command("evaluate", "--output-file", "x", source=source)
