"""`allennlp experiment`: spec validation, scheduling, resumption and output data_settings."""

import json
import multiprocessing
import shlex
import time
from multiprocessing import forkserver
from pathlib import Path

import pytest
import torch
from custom_readers import LINES
from filelock import FileLock
from tiny import FIXTURES

from rationale_plugins.common import configs
from rationale_plugins.experiments import scheduler
from rationale_plugins.experiments.spec import ExperimentSpec

pytestmark = pytest.mark.usefixtures("temporary_working_directory")
VALIDATION_PATH = str(FIXTURES / "claims/val.jsonl")
EXPERIMENT_DIRECTORY = Path("runs/spec")


@pytest.fixture
def spec(bert):
    data_settings = {
        "settings.train": str(FIXTURES / "claims/train.jsonl"),
        "settings.validation": VALIDATION_PATH,
    }
    overrides = data_settings | {
        "settings.epochs": 1,
        "settings.batch_size": 16,
        "settings.encoder": bert,
    }
    return {
        "seeds": [1, 2],
        "tests": [{"name": "val", "file": VALIDATION_PATH}],
        "systems": [
            {
                "name": "more",
                "config": "fever_two_s",
                "seeds": [2],
                "overrides": overrides | {"settings.encoder": "@first"},
            },
            {
                "name": "first",
                "config": "fever_single_s",
                "size": 16,
                "sizes": [8],
                "overrides": overrides,
            },
            {"name": "abstaining", "model": "first", "overrides": {"model.min_confidence": 1}},
        ],
        "analyses": [
            {"name": "main", "published": {"first": {"Accuracy": 12.3, "Acc": 1}}},
            {"name": "curves", "kind": "curves", "systems": ["first"], "seeds": [1]},
        ],
    }


@pytest.fixture
def experiment(allennlp):
    def run_experiment(spec, *flags):
        Path("spec.jsonnet").write_text(json.dumps(spec))
        allennlp("experiment", "spec.jsonnet", *flags)
        return (
            (EXPERIMENT_DIRECTORY / "results.md").read_text()
            if EXPERIMENT_DIRECTORY.exists()
            else None
        )

    return run_experiment


def get_output_times():
    paths = [
        *EXPERIMENT_DIRECTORY.glob("models/*/*/model.tar.gz"),
        *EXPERIMENT_DIRECTORY.glob("predictions/*/*"),
    ]
    return {str(path.relative_to(EXPERIMENT_DIRECTORY)): path.stat().st_mtime_ns for path in paths}


def test_resumes_after_kill_and_reruns_only_changed_tasks(experiment, spec):
    def run_in_child():
        # A forked process cannot use a fork server that an earlier test started.
        forkserver._forkserver._forkserver_pid = None
        experiment(spec)

    process = multiprocessing.get_context("fork").Process(target=run_in_child)
    process.start()
    while process.is_alive() and not list(EXPERIMENT_DIRECTORY.glob("predictions/*/*.jsonl")):
        time.sleep(0.02)
    process.kill()
    process.join()
    first_model = "models/first/seed2-16rows/model.tar.gz"
    first_model_time = get_output_times()[first_model]

    page = experiment(spec, "--jobs", 2)
    output_times = get_output_times()
    assert (len(output_times), output_times[first_model]) == (4 + 6, first_model_time)
    assert "± " in page and "(12.3)" in page and "| abstaining | 0.0 ± 0.0 |" in page
    assert "Published, but no column here: Acc." in page
    assert (
        "train.jsonl\\[16 rows\\]" in page and (EXPERIMENT_DIRECTORY / "tables/curves.png").exists()
    )
    config = json.loads((EXPERIMENT_DIRECTORY / "models/more/seed2/config.json").read_text())
    assert (config["model"]["encoder"]["model_name"], config["pytorch_seed"]) == (
        str(EXPERIMENT_DIRECTORY / first_model),
        345,
    )
    assert (experiment(spec, "--only", "main"), get_output_times()) == (page, output_times)

    spec["systems"][0]["overrides"]["settings.learning_rate"] = -1
    with pytest.raises(SystemExit, match="train more/seed2"):
        experiment(spec, "--force")
    spec["systems"][0]["overrides"]["settings.learning_rate"] = 0.1
    with pytest.raises(SystemExit, match="train more/seed2: it was run with other settings"):
        experiment(spec)
    assert get_output_times() == output_times
    experiment(spec, "--force")
    changed = {name for name, mtime in get_output_times().items() if mtime != output_times[name]}
    assert changed == {"models/more/seed2/model.tar.gz", "predictions/more/seed2.val.jsonl"}


def test_failed_task_cancels_only_dependent_tasks(experiment, spec):
    spec["systems"][1]["overrides"]["settings.encoder"] = "missing"
    data_settings = {"settings.train": VALIDATION_PATH, "settings.validation": VALIDATION_PATH}
    spec["systems"].append(
        {"name": "majority", "config": "fever_majority", "overrides": data_settings}
    )
    with pytest.raises(SystemExit, match=r"train first/seed2-16rows: .*cannot load the encoder"):
        experiment(spec | {"seeds": [2], "analyses": []})
    page = (EXPERIMENT_DIRECTORY / "results.md").read_text()
    assert "| majority | " in page and "failed: predict more/seed2.val" in page


def test_rejects_locked_directory(experiment, spec):
    EXPERIMENT_DIRECTORY.mkdir(parents=True)
    with (
        FileLock(EXPERIMENT_DIRECTORY / ".lock"),
        pytest.raises(SystemExit, match="another experiment"),
    ):
        experiment(spec)


def test_custom_reader_reads_training_and_test_files(experiment):
    Path("claims.txt").write_text("\n".join(LINES))
    overrides = {
        "settings.train": "claims.txt",
        "settings.validation": "claims.txt",
        "dataset_reader.type": "test_subclass",
    }
    spec = {
        "tests": [{"name": "val", "file": "claims.txt"}],
        "systems": [{"name": "majority", "config": "fever_majority", "overrides": overrides}],
        "analyses": [{"name": "curves", "kind": "curves"}],
    }
    page = experiment(spec, "--include-package", "custom_readers")
    assert "claims.txt (4 rows)" in page and "| 50.0 |" in page

    predictions_path = EXPERIMENT_DIRECTORY / "predictions/majority/seed1.val.jsonl"
    predictions_path.write_text("Notes")
    spec["tests"][0]["flags"] = ["--probe"]
    with pytest.raises(SystemExit, match="is not a predictions file"):
        experiment(spec, "--force")
    assert predictions_path.read_text() == "Notes"


@pytest.mark.parametrize("name", ["results.md", "tables/main.csv", "tables/curves.png"])
def test_rejects_existing_file_before_any_task_runs(experiment, spec, name):
    (EXPERIMENT_DIRECTORY / "tables").mkdir(parents=True)
    (EXPERIMENT_DIRECTORY / name).write_text(",Notes")
    with pytest.raises(SystemExit, match=f"{name} exists and is not"):
        experiment(spec)
    assert ((EXPERIMENT_DIRECTORY / name).read_text(), get_output_times()) == (",Notes", {})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"overrides": {"settings.encoder": "@x"}}, "systems: dependency cycle x -> x"),
        ({"config": None, "model": "y"}, "system 'x': 'y' is not the name of a system"),
        ({"model": "first"}, "system 'x': exactly one of 'config' and 'model'"),
        ({"seed": 1}, r"systems\[3\].seed: unknown key; the valid keys are name, title"),
        ({"seeds": 1}, r"systems\[3\].seeds: .*valid list; got 1"),
        ({"sizes": [1, -1]}, r"systems\[3\].sizes\[1\]: .*0; got -1"),
        ({"name": None}, r"systems\[3\].name: this key is required"),
        ({"name": "../x"}, r"systems\[3\].name: must contain only letters"),
        ({"name": "first"}, r"systems\[3\].name: duplicate name 'first'"),
        ({"title": "first"}, "analysis 'main': systems: duplicate title 'first'"),
        ({"overrides": {"settings.epoch": 1}}, "system 'x': .*no setting 'epoch'"),
    ],
)
def test_invalid_spec_error_names_file_and_key(experiment, spec, change, message):
    spec["systems"].append({"name": "x", "config": "fever_single_u"} | change)
    with pytest.raises(SystemExit, match=f"spec.jsonnet: {message}"):
        experiment(spec)
    assert not EXPERIMENT_DIRECTORY.exists()


def test_assigns_visible_gpus_round_robin(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5, 7")
    assert (scheduler.assign_gpus(None), scheduler.assign_gpus(3)) == (["5", "7"], ["5", "7", "5"])


@pytest.mark.parametrize("name", ["rationales", "alignment", "quick_rationales", "quick_alignment"])
def test_dry_run_lists_packaged_spec_in_dependency_order(allennlp, capsys, name):
    overrides = {} if "quick" in name else {"settings.seeds": [1]}
    allennlp("experiment", f"experiments/{name}", "--dry-run", "-o", json.dumps(overrides))
    archives = set()
    for _, command, source, *flags in map(shlex.split, capsys.readouterr().out.splitlines()):
        if command == "train":
            values = json.loads(flags[3]).values()
            assert archives.issuperset(value for value in values if str(value).endswith(".tar.gz"))
            archives.add(f"{flags[1]}/model.tar.gz")
        else:
            assert source in archives
    analyses = ExperimentSpec(
        configs.load_config(f"experiments/{name}").as_dict(quiet=True)
    ).analyses
    assert len(archives) > 4 and any(analysis.published for analysis in analyses.values())
