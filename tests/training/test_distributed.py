"""Several processes on loopback, loader workers, and shards of a file."""

import json
import multiprocessing
import os
from pathlib import Path

import pytest
import torch
from allennlp.common.util import find_open_port
from allennlp.training.callbacks import TrainerCallback
from tiny import FIXTURES

SELECTION_CONFIGS = [
    "fever_two_s",
    "fever_blackbox",
    "fever_pipeline",
    "multirc_chain_u",
    "movies_vote_u",
]
QA_CONFIGS = ["quick/squad_qa_baseline", "quick/squad_align_global"]


@TrainerCallback.register("record_examples")
class RecordExamples(TrainerCallback):
    """Records the location of every example that each process sees, and its final weights."""

    def on_batch(self, trainer, batches, *args, is_training, **kwargs):
        locations = [row.location for batch in batches for row in batch.get("rows", ())]
        with Path(self.serialization_dir, f"seen-{is_training}-{trainer._rank}").open("a") as file:
            file.writelines(f"{location}\n" for location in locations)

    def on_end(self, trainer, **kwargs):
        torch.save(
            trainer.model.state_dict(), Path(self.serialization_dir, f"last-{trainer._rank}")
        )


@pytest.fixture(autouse=True)
def fork_instead_of_spawn(monkeypatch):
    """Avoid repeating the imports in each process. Forking is safe because CUDA is hidden."""

    def fork_processes(function, args, nprocs):
        torch.multiprocessing.start_processes(function, args, nprocs, start_method="fork")

    monkeypatch.setattr(torch.multiprocessing, "spawn", fork_processes)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


@pytest.fixture
def train_small(train, get_qa_path, get_nli_path, tmp_path):
    """Train on 7 examples and validate on 3, with SGD and no dropout."""

    def run_training(config, name, *flags, **overrides):
        options = {"trainer.callbacks": ["record_examples"], "validation_data_loader.batch_size": 1}
        dataset = "questions" if config in QA_CONFIGS else "claims"
        for setting, file, count in ("train", "train", 7), ("validation", "val", 3):
            options[f"settings.{setting}"] = f"{FIXTURES}/{dataset}/{file}.jsonl[{count} rows]"
        options |= {"model.encoder.dropout": 0, "trainer.optimizer": {"type": "sgd", "lr": 0.01}}
        if "align" in config:
            options |= {"settings.start_from": None, "settings.reader": get_qa_path("distilbert")}
            options["dataset_reader.graphs.cache"] = None
        elif config == "fever_nli":
            options["settings.encoder"] = get_nli_path("bert")
        elif dataset == "claims":
            options["model.dropout"] = 0
        return train(config, tmp_path / name, *flags, **options | overrides).parent

    return run_training


def read_metrics(directory):
    metrics = json.loads((directory / "metrics.json").read_text())
    prefixes = ("best_validation", "training_loss")
    return {name: value for name, value in metrics.items() if name.startswith(prefixes)}


def assert_same_result(actual, expected):
    weights = [torch.load(directory / "best.th") for directory in (actual, expected)]
    torch.testing.assert_close(*weights, atol=2e-4, rtol=1e-3)
    assert read_metrics(actual) == pytest.approx(read_metrics(expected), abs=1e-3)


def assert_seen_once(directories, epochs=1):
    for is_training, count in (True, 7), (False, 3):
        files = [
            path for directory in directories for path in directory.glob(f"seen-{is_training}-*")
        ]
        seen = [line for path in files for line in path.read_text().splitlines()]
        assert (len(seen), len(set(seen))) == (count * epochs, count)


def assert_identical_weights(*files):
    torch.testing.assert_close(*map(torch.load, files), atol=0, rtol=0)


TWO_PROCESSES = {"distributed": {"cuda_devices": [-1, -1]}}


@pytest.mark.parametrize("config", [*SELECTION_CONFIGS, "fever_nli", *QA_CONFIGS])
def test_two_processes_match_single_process(train_small, config):
    """The second process has no row for the last step, nor for the last validation batch."""
    unshuffled = {"data_loader.shuffle": False}
    single_run = train_small(config, "one", settings__batch_size=6, **unshuffled)
    distributed_run = train_small(
        config, "two", settings__batch_size=3, **unshuffled, **TWO_PROCESSES
    )
    assert_same_result(distributed_run, single_run)
    assert_seen_once([distributed_run])
    assert_identical_weights(distributed_run / "last-0", distributed_run / "last-1")


@pytest.mark.parametrize("config", ["quick/fever_single_s", "multirc_chain_s"])
def test_sampled_gradients_keep_processes_synchronized_and_recover(train_small, config):
    options = TWO_PROCESSES | {
        "settings.epochs": 2,
        "settings.batch_size": 3,
        "trainer.patience": 1,
    }
    options |= {"trainer.checkpointer.keep_most_recent_by_count": 2}
    directory = train_small(config, "two", **options)
    assert_seen_once([directory], epochs=2)
    assert_identical_weights(directory / "last-0", directory / "last-1")
    (directory / "last-0").rename(directory / "uninterrupted")
    for path in directory.glob("*_e2_*"):
        path.unlink()
    assert_identical_weights(
        train_small(config, "two", "--recover", **options) / "last-0", directory / "uninterrupted"
    )


def test_two_nodes_match_single_process(train_small, tmp_path):
    options = {"data_loader.shuffle": False, "settings.batch_size": 3}
    options["distributed"] = {
        "cuda_devices": [-1],
        "num_nodes": 2,
        "primary_port": find_open_port(),
    }
    second = multiprocessing.get_context("fork").Process(
        target=lambda: train_small("fever_single_s", "second", "--node-rank", 1, **options)
    )
    second.start()
    first = train_small("fever_single_s", "first", **options)
    second.join()
    single_run = train_small(
        "fever_single_s", "one", data_loader__shuffle=False, settings__batch_size=6
    )
    assert second.exitcode == 0
    assert_same_result(first, single_run)
    assert_same_result(tmp_path / "second", single_run)
    assert_seen_once([first, tmp_path / "second"])


@pytest.mark.parametrize("config", ["fever_single_s", "quick/squad_align_global"])
def test_loader_workers_do_not_change_weights(train_small, config):
    workers = {"data_loader.num_workers": 2, "validation_data_loader.num_workers": 2}
    directory = train_small(config, "workers", settings__batch_size=2, **workers)
    assert_seen_once([directory])
    assert_identical_weights(
        directory / "best.th", train_small(config, "none", settings__batch_size=2) / "best.th"
    )


@pytest.mark.parametrize(
    "options", [{"data_loader.num_workers": 2}, TWO_PROCESSES], ids=["loader", "trainer"]
)
def test_input_error_in_worker_is_reported_in_one_line(train_small, write_rows, options):
    path = write_rows([{"query": "a", "document": "b", "label": "x"}, {"query": "a"}])
    name = "settings.validation" if options is TWO_PROCESSES else "settings.train"
    with pytest.raises(SystemExit, match=r"^error: \S+, line 2: the row has no 'document'[^\n]*$"):
        train_small("fever_single_s", "bad", **options, **{name: path})


def test_srl_refuses_distributed_training(allennlp, tmp_path):
    with pytest.raises(SystemExit, match="cannot run distributed"):
        allennlp("train", "srl", "-s", tmp_path / "run", "-o", json.dumps(TWO_PROCESSES))


@pytest.mark.parametrize("command", ["predict", "annotate"])
def test_shards_partition_the_input(allennlp, archive, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    source = FIXTURES / ("claims" if command == "predict" else "questions") / "train.jsonl"
    arguments = [command, *[archive] * (command == "predict"), source, "--output-file"]
    for shard in "123":
        allennlp(*arguments, shard, "--shard", f"{shard}/3")
    ids, *shards = (
        [json.loads(line)["id"] for line in Path(path).read_text().splitlines()]
        for path in (source, "1", "2", "3")
    )
    assert sorted(row_id for shard in shards for row_id in shard) == sorted(ids)
    assert max(map(len, shards)) < len(ids)
    for invalid_shard, cause in ("0/3", "the first is 1"), ("two", "K/N"):
        with pytest.raises(SystemExit, match=cause):
            allennlp(*arguments, "4", "--shard", invalid_shard)
    assert not os.path.exists("4")
