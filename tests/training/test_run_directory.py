"""`train` and `find-lr` delete only an earlier run's files, and only after they succeed."""

import json
import os
import shutil

import pytest
from allennlp.training.callbacks import TrainerCallback
from tiny import FIXTURES


@pytest.fixture
def run_directory(archive, tmp_path):
    return shutil.copytree(archive.parent, tmp_path / "run")


@pytest.fixture
def find_lr(allennlp, bert):
    def run_command(config, directory, *flags, **settings):
        data = {"train": str(FIXTURES / "claims/train.jsonl[8 rows]"), "validation": None}
        overrides = json.dumps({"settings": data | {"encoder": bert} | settings})
        allennlp("find-lr", config, "-s", directory, "-o", overrides, "--num-batches", 11, *flags)

    return run_command


@pytest.fixture(params=["train", "find_lr"])
def run_forced(request):
    command = request.getfixturevalue(request.param)

    def run_command(directory, **settings):
        if request.param == "train":
            settings = {f"settings.{name}": value for name, value in settings.items()}
        command("fever_single_s", directory, "--force", **settings)

    return run_command


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


@pytest.mark.parametrize("flags", [[], ["--force"], ["--recover"]])
@pytest.mark.parametrize("filename", ["notes.txt", "config.json", "model.tar.gz", "a/best.th"])
def test_directory_that_is_not_a_run_is_untouched(train, tmp_path, flags, filename):
    (tmp_path / filename).parent.mkdir(exist_ok=True)
    (tmp_path / filename).write_text('{"model": 1, "trainer": 1}')
    expected = read_files(tmp_path)
    with pytest.raises(SystemExit, match="is not empty and is not a run directory"):
        train("fever_single_s", tmp_path, *flags)
    assert read_files(tmp_path) == expected


def test_earlier_run_is_replaced_only_with_force(train, archive, run_directory):
    with pytest.raises(SystemExit, match=r"contains an earlier run\. Add --force"):
        train("fever_single_s", run_directory)
    with pytest.raises(SystemExit, match="its numpy_seed does not match"):
        train("fever_single_s", run_directory, "--recover", settings__seed=2)
    with pytest.raises(SystemExit, match="mutually exclusive"):
        train("fever_single_s", run_directory, "--recover", "--force")
    assert read_files(run_directory) == read_files(archive.parent)
    (run_directory / "metrics_epoch_7.json").write_text("{}")
    replaced = train("fever_single_s", run_directory, "--force", settings__seed=2)
    assert replaced.read_bytes() != archive.read_bytes()
    assert sorted(os.listdir(run_directory)) == sorted(os.listdir(archive.parent))
    assert read_files(run_directory).keys() == read_files(archive.parent).keys()


@pytest.mark.parametrize("filename", ["predictions.jsonl", "vocabulary/notes.md", "log/notes.txt"])
def test_force_refuses_run_with_user_file(run_forced, run_directory, filename):
    (run_directory / filename).parent.mkdir(exist_ok=True)
    (run_directory / filename).write_text("user data")
    expected = read_files(run_directory)
    with pytest.raises(SystemExit, match=f"training did not write {filename}"):
        run_forced(run_directory)
    assert read_files(run_directory) == expected


@pytest.mark.parametrize("subdirectory", ["", "vocabulary"])
def test_force_refuses_working_directory(run_forced, run_directory, monkeypatch, subdirectory):
    monkeypatch.chdir(run_directory / subdirectory)
    with pytest.raises(SystemExit, match="contains the working directory"):
        run_forced(run_directory)


@pytest.mark.parametrize(
    ("setting", "name"),
    [
        ("encoder", "model.tar.gz"),
        ("encoder", "rationale_plugins/encoder"),
        ("train", "metrics.json[:50%]"),
    ],
)
def test_force_refuses_run_that_holds_an_input(run_forced, run_directory, tmp_path, setting, name):
    (tmp_path / "link").symlink_to(run_directory)
    with pytest.raises(SystemExit, match="is an input of this run"):
        run_forced(run_directory, **{setting: f"{tmp_path}/link/{name}"})


def test_force_refuses_run_that_holds_the_config(allennlp, run_directory):
    with pytest.raises(SystemExit, match=r"config\.json is an input of this run"):
        allennlp("train", run_directory / "config.json", "-s", run_directory, "--force")


@pytest.mark.parametrize("flag", ["--force", "--recover"])
def test_run_in_progress_is_locked(train, tmp_path, flag):
    errors = []

    @TrainerCallback.register("start_second_run", exist_ok=True)
    class StartSecondRun(TrainerCallback):
        def on_epoch(self, *args, **kwargs):
            with pytest.raises(SystemExit) as error:
                train("fever_single_s", tmp_path, flag)
            errors.append(str(error.value))

    assert train("fever_single_s", tmp_path, trainer__callbacks=["start_second_run"]).is_file()
    assert errors == [f"error: another process is writing to {tmp_path}"]


def test_failed_forced_run_keeps_earlier_run_and_both_logs(run_forced, archive, run_directory):
    with pytest.raises(SystemExit, match="No such file"):
        run_forced(run_directory, train="missing.jsonl")
    assert read_files(run_directory).items() >= read_files(archive.parent).items()
    assert "missing.jsonl" in (run_directory / "replacement/out.log").read_text()
    run_forced(run_directory)
    assert not (run_directory / "replacement").exists()


def test_forced_dry_run_replaces_nothing(train, archive, run_directory):
    train("fever_single_s", run_directory, "--force", "--dry-run")
    assert read_files(run_directory).items() >= read_files(archive.parent).items()
    assert not (run_directory / "replacement/config.json").exists()


def test_failed_run_keeps_its_log_and_can_be_repeated(train, tmp_path):
    with pytest.raises(SystemExit, match="No such file"):
        train("fever_single_s", tmp_path, settings__train="missing.jsonl")
    log = (tmp_path / "out.log").read_text()
    assert "train_data_path = missing.jsonl" in log and "No such file" in log
    assert train("fever_single_s", tmp_path).is_file()
    assert (tmp_path / "out.log").read_text().startswith(log)


@pytest.mark.parametrize("config", ["fever_single_s", "my_data/claims", "quick/squad_qa_baseline"])
def test_find_lr_plots_packaged_config(find_lr, tmp_path, config):
    settings = {"train": str(FIXTURES / "questions/val.jsonl")} if "squad" in config else {}
    find_lr(config, tmp_path, **settings)
    assert (tmp_path / "lr-losses.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(SystemExit, match="contains an earlier run"):
        find_lr(config, tmp_path, **settings)
