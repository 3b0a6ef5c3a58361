"""The console script: what it imports, and that its shortcuts match AllenNLP's own parser."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from allennlp.commands import Subcommand
from tiny import FIXTURES

from rationale_plugins.commands import console
from rationale_plugins.commands.summaries import SUMMARIES

SCRIPT = Path(sys.executable).with_name("allennlp")
PREDICTIONS = max(FIXTURES.glob("stored/*/fever_single_s*.jsonl"))


@pytest.mark.parametrize(
    ("arguments", "exit_status", "expected"),
    [
        (["--help"], 0, "build-vocab"),
        (["--version"], 0, "allennlp 2.10.1"),
        (["score", PREDICTIONS, "--samples", "5"], 0, "accuracy"),
        (["report", PREDICTIONS], 0, "Wrote report.html"),
        (["report", "missing.jsonl"], 1, "error: "),
        (["analyze", "--help"], 0, "analyses:"),
    ],
)
def test_command_without_a_model_imports_no_model_library(
    tmp_path, arguments, exit_status, expected
):
    command = [sys.executable, "-X", "importtime", SCRIPT, *arguments]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == exit_status
    assert expected in result.stdout + result.stderr and "Traceback" not in result.stderr
    modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "argparse" in modules
    assert not modules & {"torch", "transformers", "spacy", "nltk", "allennlp.common"}


def test_help_lists_every_registered_command():
    names = [
        name
        for name in Subcommand.list_available()
        if Subcommand.by_name(name).__module__.startswith(("allennlp.", "rationale_plugins."))
    ]
    assert list(SUMMARIES) == sorted(names)


def test_help_uses_upstream_parser_if_a_plugin_may_add_commands(tmp_path, monkeypatch):
    (tmp_path / ".allennlp_plugins").write_text("my_plugin")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["allennlp", "--help"])
    monkeypatch.setattr(console, "_run_model_command", lambda run_upstream: run_upstream())
    calls = []
    console.run_console_script(lambda: calls.append("upstream"))
    assert calls == ["upstream"]


@pytest.mark.parametrize(
    ("variables", "expected"),
    [({}, "2000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "None")],
)
def test_spin_limit_is_set_before_torch_loads_unless_the_user_set_one(variables, expected):
    program = "import allennlp, os, sys; print(os.getenv('GOMP_SPINCOUNT'), 'torch' in sys.modules)"
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment | variables)
    assert output.decode().split() == [expected, "False"]
