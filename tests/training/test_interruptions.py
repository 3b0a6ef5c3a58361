"""Training that is killed, runs out of disk space or diverges."""

import json
import multiprocessing
import os
import resource
import shutil
import signal
from itertools import count

import pytest
import torch
from allennlp.training.callbacks import TrainerCallback
from tiny import FIXTURES

import rationale_plugins as rp
from rationale_plugins.archival.checkpoints import save_checkpoint
from rationale_plugins.common.atomic import replace_atomically

OVERRIDES = {
    "settings.epochs": 3,
    "settings.train": f"{FIXTURES}/claims/train.jsonl[12 rows]",
    "settings.validation": f"{FIXTURES}/claims/val.jsonl[6 rows]",
    "settings.batch_size": 4,
    "settings.learning_rate": 0.03,
    "settings.backward_share": 0.5,
    # This metric never improves, so the run stops early.
    "trainer.validation_metric": "+coverage",
    "trainer.patience": 1,
    "trainer.checkpointer.save_every_num_batches": 2,
}


def read_result(archive):
    metrics = json.loads((archive.parent / "metrics.json").read_text())
    best_metrics = {name: value for name, value in metrics.items() if name.startswith("best")}
    return torch.load(archive.parent / "best.th"), best_metrics


def assert_identical_results(actual_archive, expected_archive):
    actual, expected = read_result(actual_archive), read_result(expected_archive)
    torch.testing.assert_close(actual[0], expected[0], atol=0, rtol=0)
    assert actual[1] == expected[1]


def run_in_child(function, *args):
    assert not torch.cuda.is_initialized(), "a process cannot fork after CUDA is initialized"
    (child := multiprocessing.get_context("fork").Process(target=function, args=args)).start()
    child.join()
    return child.exitcode


def kill_at_call(call_index, function_names, directory):
    """Send SIGKILL to this process at its `call_index`th `os` call on a path in `directory`."""
    call_indices = count()

    def wrap_function(function):
        def call_or_kill(path, *args, **kwargs):
            if str(directory) in str(path) and next(call_indices) == call_index:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(path, *args, **kwargs)

        return call_or_kill

    for name in function_names:
        setattr(os, name, wrap_function(getattr(os, name)))


def test_kill_at_any_write_recovers_to_identical_result(train, tmp_path):
    expected = train("fever_single_s", tmp_path / "uninterrupted", **OVERRIDES)
    # After early stopping, a recovered run must neither continue nor keep its last weights.
    assert read_result(expected)[1]["best_epoch"] == 0
    assert not (expected.parent / "metrics_epoch_2.json").exists()

    def train_until_killed(call_index, directory):
        kill_at_call(call_index, ("replace", "link", "remove"), directory)
        train("fever_single_s", directory, **OVERRIDES)

    for call_index in count():
        directory = tmp_path / f"killed{call_index}-"
        if not (exit_code := run_in_child(train_until_killed, call_index, directory)):
            break
        assert exit_code == -signal.SIGKILL
        recovered = train("fever_single_s", directory, "--recover", **OVERRIDES)
        assert_identical_results(recovered, expected)
    assert call_index > 15


def test_kill_during_replacement_keeps_a_model_and_recovers(allennlp, write_rows, tmp_path):
    def train_baseline(directory, *flags, label):
        rows = [{"query": "a", "document": "b", "label": name} for name in ("x", "y", label)]
        data = dict.fromkeys(["train", "validation"], write_rows(rows, f"{label}.jsonl"))
        overrides = json.dumps({"settings": data})
        allennlp("train", "fever_majority", "-s", directory, "-o", overrides, *flags)

    def replace_until_killed(call_index, directory):
        kill_at_call(call_index, ("replace", "rename", "unlink"), directory)
        train_baseline(directory, "--force", label="y")

    train_baseline(tmp_path / "earlier", label="x")
    for call_index in count(step=3):
        directory = shutil.copytree(tmp_path / "earlier", tmp_path / f"killed{call_index}-")
        if not (exit_code := run_in_child(replace_until_killed, call_index, directory)):
            break
        assert exit_code == -signal.SIGKILL
        assert rp.load(directory / "model.tar.gz")("a", "b").label in ("x", "y")
        train_baseline(directory, "--recover", label="y")
        assert rp.load(directory)("a", "b").label == "y"
        assert sorted(os.listdir(directory)) == sorted(os.listdir(tmp_path / "earlier"))
    assert call_index > 15


def test_seed_determines_result(train, archive, tmp_path):
    assert_identical_results(train("fever_single_s", tmp_path / "1", settings__seed=1), archive)
    other_archive = train("fever_single_s", tmp_path / "2", settings__seed=2)
    assert read_result(other_archive)[1] != read_result(archive)[1]


@pytest.mark.parametrize("filenames", [[], ["config.json"]])
def test_run_killed_before_first_write_restarts(train, tmp_path, filenames):
    for filename in filenames:
        (tmp_path / filename).touch()
    assert train("fever_single_s", tmp_path, "--recover").is_file()


def test_full_disk_keeps_previous_checkpoint(tmp_path):
    save_checkpoint({"old": 1}, path := tmp_path / "best.th")

    def exceed_file_size_limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        with pytest.raises(OSError, match="disk full"):
            save_checkpoint(torch.zeros(10_000), path)
        with pytest.raises(OSError), replace_atomically(path) as temporary_path:
            temporary_path.write_bytes(bytes(10_000))

    assert run_in_child(exceed_file_size_limit) == 0
    assert (torch.load(path), os.listdir(tmp_path)) == ({"old": 1}, ["best.th"])


def test_full_disk_while_archiving_keeps_previous_run(train, archive, tmp_path):
    directory = shutil.copytree(archive.parent, tmp_path / "run")

    def replace_run():
        # The weights fit in this limit, and the archive does not.
        limit = (directory / "best.th").stat().st_size + 10_000
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        with pytest.raises(SystemExit, match="File too large"):
            train(
                "fever_single_s", directory, "--force", settings__seed=2, trainer__checkpointer=None
            )

    assert run_in_child(replace_run) == 0
    assert (directory / "replacement/best.th").exists()
    assert (directory / "model.tar.gz").read_bytes() == archive.read_bytes()
    assert_identical_results(directory / "model.tar.gz", archive)


@TrainerCallback.register("nan_weights")
class NanWeights(TrainerCallback):
    def on_batch(self, trainer, *args, **kwargs):
        trainer.model.encoder.transformer.embeddings.LayerNorm.bias.data.fill_(torch.nan)


@TrainerCallback.register("nan_gradient")
class NanGradient(TrainerCallback):
    def on_start(self, trainer, **kwargs):
        trainer.model.classifier.bias.register_hook(lambda gradient: gradient * torch.nan)


@pytest.mark.parametrize("config", ["fever_single_s", "multirc_chain_u", "movies_vote_u", "squad"])
def test_non_finite_loss_names_its_rows_and_keeps_log(train, get_qa_path, tmp_path, config):
    overrides = {"trainer.callbacks": ["nan_weights"], "settings.batch_size": 2}
    if config == "squad":
        config = "quick/squad_align_global"
        overrides |= {
            "settings.train": str(FIXTURES / "questions/train.jsonl"),
            "settings.validation": None,
            "settings.start_from": None,
            "settings.reader": get_qa_path("distilbert"),
            "dataset_reader.graphs.cache": None,
        }
    with pytest.raises(SystemExit, match=r"nan .*train.jsonl, line \d+.*; .*train.jsonl, line"):
        train(config, tmp_path, **overrides)
    assert not (tmp_path / "model.tar.gz").exists()
    assert "the loss is nan after 1 steps" in (tmp_path / "out.log").read_text()


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"trainer.checkpointer.save_every_num_batches": 1},
        {"settings.batch_size": 48, "settings.validation": None, "trainer.checkpointer": None},
    ],
    ids=["next_step", "checkpoint", "last_step"],
)
def test_non_finite_gradient_stops_before_weights_are_saved(train, tmp_path, overrides):
    with pytest.raises(SystemExit, match="the gradient norm is nan after 0 steps, on these rows"):
        train("fever_single_s", tmp_path, trainer__callbacks=["nan_gradient"], **overrides)
    assert not list(tmp_path.glob("*.th"))
