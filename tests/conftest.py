import os

os.environ["HF_HUB_OFFLINE"] = "1"
# The workers already use every core, so a subprocess gains nothing from more threads.
os.environ["OMP_NUM_THREADS"] = "1"

import gc
import json
import logging
import sys
from functools import cache
from pathlib import Path

import _jsonnet
import pytest
import torch
import transformers
from allennlp.common import plugins
from hypothesis import settings
from tiny import FIXTURES, ROOT, save_encoder

# Tests never write to the real data directory, and only one optional test reads from it.
REAL_DATA = Path(directory) if (directory := os.environ.pop("RATIONALE_DATA", None)) else None

settings.register_profile("seeded", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


def memoize_jsonnet(evaluate_snippet):
    """Evaluate a snippet once, unless it depends on a file or a variable that tests may change."""
    outputs = {}

    def evaluate_once(name, snippet, *args, **kwargs):
        remainder = snippet.replace(f'import "{ROOT / "training_configs"}/', "")
        if "import" in remainder or "extVar" in remainder or snippet not in outputs:
            outputs[snippet] = evaluate_snippet(name, snippet, *args, **kwargs)
        return outputs[snippet]

    return evaluate_once


# Each evaluation takes 0.1 s, and each `import_plugins` scans every installed package.
_jsonnet.evaluate_snippet = memoize_jsonnet(_jsonnet.evaluate_snippet)
plugins.import_plugins = cache(plugins.import_plugins)


def pytest_configure(config):
    # `pytest -m gpu` runs the GPU tests. The others fork and compare with CPU results.
    if config.option.markexpr != "gpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def pytest_collection_finish():
    # The imported libraries have millions of objects, which each full collection would traverse.
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_unconfigure():
    # Otherwise C++ extensions would report their frozen objects as leaks.
    gc.unfreeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("requires a GPU and `pytest -m gpu`")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session", autouse=True)
def isolate_document_cache(tmp_path_factory):
    os.environ["RATIONALE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def get_encoder_path(tmp_path_factory):
    return cache(lambda name: save_encoder(name, tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="session")
def bert(get_encoder_path):
    return get_encoder_path("bert")


@pytest.fixture(scope="session")
def get_qa_path(tmp_path_factory):
    """Hugging Face checkpoints for extractive answering."""
    model_class = transformers.AutoModelForQuestionAnswering
    return cache(lambda name: save_encoder(name, tmp_path_factory.mktemp(name), model_class))


@pytest.fixture(scope="session")
def get_nli_path(tmp_path_factory):
    """Hugging Face checkpoints for sequence classification."""

    def save_checkpoint(name, classes=("contradiction", "ENTAILMENT", "neutral")):
        model_class = transformers.AutoModelForSequenceClassification
        directory = tmp_path_factory.mktemp(name)
        return save_encoder(name, directory, model_class, id2label=dict(enumerate(classes)))

    return cache(save_checkpoint)


@pytest.fixture(scope="session")
def allennlp():
    """Runs the real command line in this process."""
    from allennlp import commands

    commands.import_plugins = plugins.import_plugins

    def run_command(*arguments):
        root = logging.getLogger()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "argv", ["allennlp", *map(str, arguments)])
            # Training takes over the process's logging.
            patch.setattr(root, "handlers", [])
            patch.setattr(sys, "excepthook", sys.excepthook)
            # Upstream's `evaluate` disables this logger for the rest of the process.
            patch.setattr(logging.getLogger("allennlp.common.params"), "disabled", False)
            commands.main()

    return run_command


@pytest.fixture(scope="session")
def train(allennlp, bert):
    """Trains a shipped config on the sample claims, and returns its archive."""

    def train_config(config, run_directory, *flags, **overrides):
        defaults = {
            "settings.encoder": bert,
            "settings.precision": "fp32",
            "settings.train": str(FIXTURES / "claims/train.jsonl"),
            "settings.validation": str(FIXTURES / "claims/val.jsonl"),
            "settings.epochs": 1,
            "settings.batch_size": 16,
            "trainer.cuda_device": -1,
        }
        overrides = defaults | {key.replace("__", "."): value for key, value in overrides.items()}
        allennlp("train", config, "-s", run_directory, "-o", json.dumps(overrides), *flags)
        return run_directory / "model.tar.gz"

    return train_config


@pytest.fixture(scope="session")
def archive(train, tmp_path_factory):
    return train("fever_single_s", tmp_path_factory.mktemp("run"))


@pytest.fixture
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write_rows(tmp_path):
    def write_jsonl(rows, name="rows.jsonl"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return str(path)

    return write_jsonl
