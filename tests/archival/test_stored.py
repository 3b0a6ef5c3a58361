"""Files from earlier releases load without a network, model cache, data or source run."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import torch
from allennlp.predictors import Predictor
from tiny import FIXTURES

import rationale_plugins as rp
from rationale_plugins.archival.bundle import FORMAT_VERSION
from rationale_plugins.graphs.cache import AnnotationCache

pytestmark = pytest.mark.usefixtures("temporary_working_directory")
STORED_DIRECTORY = FIXTURES / "stored"
CURRENT_DIRECTORY = STORED_DIRECTORY / str(FORMAT_VERSION)


def parametrize_stored(pattern):
    paths = sorted(STORED_DIRECTORY.glob(f"*/{pattern}"))
    assert any(path.parent == CURRENT_DIRECTORY for path in paths)
    return pytest.mark.parametrize(
        "path", paths, ids=lambda path: f"{path.parent.name}/{path.name}"
    )


@parametrize_stored("*.jsonl")
def test_archive_reproduces_stored_predictions(allennlp, path):
    stored = [json.loads(line) for line in path.read_text().splitlines()]
    inputs = [
        {"question": row["question"], "context": row["context"]}
        if "question" in row
        else {
            "query": row["query"],
            "document": [row["document"][start:end] for start, end in row["sentence_spans"]],
        }
        for row in stored
    ]
    for row, result in zip(
        stored, rp.load(path.with_suffix(".tar.gz")).stream(inputs), strict=True
    ):
        if path == STORED_DIRECTORY / "1/fever_nli.jsonl":
            # Release 0.1.0 selected evidence for this model by another method.
            assert result.row["logits"].keys() == row["logits"].keys()
            assert result.row["rationale"]
            continue
        assert result.confidence == pytest.approx(row["confidence"], abs=1e-3)
        for name in row.keys() & {"answer", "label", "method", "wh_link"}:
            assert result.row[name] == row[name]
        for name in filter(row.get, ["logits", "sentence_scores", "score"]):
            assert result.row[name] == pytest.approx(row[name], rel=1e-3, abs=1e-3)
    allennlp("report", path)
    allennlp("score", path, "--samples", 0, "--output-file", "scores.json")
    assert json.loads(Path("scores.json").read_text())["rows"] == len(stored)


@parametrize_stored("srl.tar.gz")
def test_srl_and_coreference_archives_work_with_upstream_predictors(path):
    words = ["Mars", "has", "the", "rain", ".", "It", "is", "red", "and", "it", "is", "cold", "."]
    roles = Predictor.from_path(path, import_plugins=True).predict_tokenized(words[:5])
    assert roles["verbs"][0]["tags"] == ["B-ARG0", "B-V", "B-ARG1", "I-ARG1", "O"]
    result = Predictor.from_path(path.with_name("coref.tar.gz")).predict_tokenized(words)
    assert result["clusters"] == [[[0, 0], [5, 5], [9, 9]]]


@parametrize_stored("graph_cache.sqlite")
def test_graph_cache_returns_every_stored_entry(path):
    cache = AnnotationCache(shutil.copy(path, "cache"))
    for identity, entries in json.loads(path.with_suffix(".json").read_text()).items():
        assert entries and cache.get(identity, list(entries)) == entries


def test_moved_archive_uses_bundled_annotators():
    shutil.copy(CURRENT_DIRECTORY / "squad_align_local.tar.gz", "moved.tar.gz")
    command = ["allennlp", "predict", "moved.tar.gz", FIXTURES / "questions/val.jsonl"]
    environment = os.environ | {"HF_HOME": "empty", "ALLENNLP_CACHE_ROOT": "empty"}
    process = subprocess.run(
        [sys.executable, "-m", *command], env=environment, capture_output=True, text=True
    )
    assert "12 rows" in process.stderr


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"dataset_reader.graphs.spacy_model": "xx_gone"}, "'xx_gone' is neither an installed"),
        ({"dataset_reader.graphs.frames.archive": "gone.tar.gz"}, "no archive at gone.tar.gz"),
        ({"model.decodnig.k": 1}, "unused keys: ..model.decodnig"),
    ],
)
def test_missing_external_resource_is_named(overrides, cause):
    with pytest.raises(rp.InputError, match=cause):
        rp.load(CURRENT_DIRECTORY / "squad_align_local.tar.gz", overrides=overrides)(
            "Who ran?", "Ada ran."
        )


def extract_stored(name):
    with tarfile.open(CURRENT_DIRECTORY / f"{name}.tar.gz") as tar:
        tar.extractall("run", filter="data")
    return Path("run")


@pytest.mark.parametrize("name", ["fever_majority", "squad_qa_baseline", "srl"])
def test_a_newer_format_is_refused(name):
    (extract_stored(name) / "rationale_plugins/format.json").write_text('{"version": 99}')
    with pytest.raises(rp.InputError, match=r"format 99.*upgrade"):
        rp.load("run")


def test_weights_with_code_are_refused_without_execution():
    class CodePayload:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    torch.save({"bias": CodePayload()}, extract_stored("fever_majority") / "weights.th")
    with pytest.raises(rp.InputError, match="more than tensors"):
        rp.load("run")
    assert not Path("ran").exists()
