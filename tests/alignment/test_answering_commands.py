"""The question answering configs through `allennlp train`, `evaluate` and `predict`."""

import contextlib
import json
import shutil
from pathlib import Path

import pytest
import torch
from allennlp.predictors import Predictor
from answer_helpers import build_alignment_model, build_model
from tiny import FIXTURES
from transformers import AutoModelForQuestionAnswering

from rationale_plugins.common import configs
from rationale_plugins.common.errors import InputError

pytestmark = pytest.mark.usefixtures("temporary_working_directory")
TRAIN, VALIDATION = (str(FIXTURES / f"questions/{split}.jsonl") for split in ("train", "val"))
EXAMPLE = {"question": "Who built the mill?", "context": "Ada built the mill. It fell in 1854."}
STAGES = ("qa_baseline", "align_local", "align_global")


@pytest.fixture(scope="module")
def train_config(allennlp):
    def train_model(config, **settings):
        defaults = {"train": TRAIN, "validation": VALIDATION, "epochs": 1, "precision": "fp32"}
        if "baseline" not in config:
            defaults["graphs"] = "light"
        overrides = {f"settings.{key}": value for key, value in (defaults | settings).items()}
        allennlp("train", config, "-o", json.dumps(overrides))
        return Path("runs", config, "model.tar.gz").absolute()

    return train_model


@pytest.fixture(scope="module")
def runs_directory(train_config, bert, tmp_path_factory):
    """Train the paper's `STAGES`, then move the runs and delete their encoder checkpoint."""
    directory = tmp_path_factory.mktemp("stages")
    encoder = str(shutil.copytree(bert, directory / "encoder"))
    with contextlib.chdir(directory):
        for stage in STAGES:
            train_config(f"squad_{stage}", encoder=encoder)
    shutil.rmtree(encoder)
    return (directory / "runs").rename(directory / "moved")


@pytest.fixture
def run_command(allennlp, runs_directory, capsys):
    def run_and_parse(command, stage, source, overrides=None, *flags):
        capsys.readouterr()
        archive = runs_directory / f"squad_{stage}/model.tar.gz"
        flags = (*(["--output-file", "-"] if command == "predict" else []), *flags)
        allennlp(command, archive, source, "-o", json.dumps(overrides or {}), *flags)
        output = capsys.readouterr().out
        if command == "evaluate":
            return json.loads(output)
        return list(map(json.loads, output.splitlines()))

    return run_and_parse


@pytest.mark.parametrize(("name", "search"), [("local", "independent"), ("global", "beam")])
def test_paper_configs_have_the_published_hyperparameters(name, search):
    config = configs.load_config(f"squad_align_{name}").as_dict(quiet=True)
    model = config["model"]
    assert model["decoding"] == {"search": search, "beam_size": 20, "k": 3}
    assert (model["max_length"], config["trainer"]["optimizer"]["lr"]) == (512, 2e-5)
    assert (model["hinge_weight"], model["local_weight"]) == (name == "global", name == "local")
    assert "spanbert-large" in config["dataset_reader"]["graphs"]["coreference"]["archive"]


@pytest.mark.parametrize(
    ("config", "prerequisite"),
    [
        ("squad_align_local", "squad_qa_baseline"),
        ("squad_align_global", "squad_align_local"),
        ("quick/squad_align_global", "quick/squad_align_local"),
    ],
)
def test_missing_archive_error_names_the_prerequisite_command(train_config, config, prerequisite):
    with pytest.raises(SystemExit, match=f"`allennlp train {prerequisite}`"):
        train_config(config)
    assert not Path("runs").exists()


def test_each_stage_is_initialized_from_the_previous_stage(runs_directory):
    baseline, local, final = (
        torch.load(runs_directory / f"squad_{stage}/best.th") for stage in STAGES
    )
    name = "transformer.encoder.layer.0.output.dense.weight"
    assert final[f"reader.{name}"].equal(baseline[f"encoder.{name}"])
    assert final["reader_head.weight"].equal(baseline["span_head.weight"])
    for key in (f"encoder.{name}", "scorer.attention.weight"):
        assert 0 < (final[key] - local[key]).abs().max() < 1e-4


def test_quick_configs_accept_a_hugging_face_qa_model(train_config, bert, get_qa_path):
    reader = get_qa_path("modernbert")
    train_config("quick/squad_align_local", encoder=bert, reader=reader)
    with pytest.raises(SystemExit, match=r"was trained from .*other"):
        train_config("quick/squad_align_global", encoder="other", reader=reader)
    predictor = Predictor.from_path(train_config("quick/squad_align_global", reader=reader))
    prediction = predictor.predict(**EXAMPLE, explain="1854")
    assert prediction["method"] == "alignment"
    explained = prediction["explained"]
    assert explained["alignment"][explained["wh_link"]]["context"]["text"] == "in 1854"
    assert explained["score"] <= prediction["score"]
    with pytest.raises(InputError, match=r"'1999'.* not in the context"):
        predictor.predict(**EXAMPLE, explain="1999")


@pytest.mark.parametrize("config", ["squad_robust_taught", "quick/squad_robust_taught"])
def test_robust_configs_train_and_report_all_score_terms(train_config, runs_directory, config):
    assert configs.load_config(config)["train_data_path"]["distractors"]
    archive = train_config(
        config,
        train={"file": TRAIN, "distractors": 1},
        start_from=str(runs_directory / "squad_align_global/model.tar.gz"),
        reader=str(runs_directory / "squad_qa_baseline/model.tar.gz"),
    )
    pair, *_ = Predictor.from_path(archive).predict_json(EXAMPLE)["alignment"]
    assert set(pair["terms"]) == {"match", "agreement", "reader"}


def test_reader_without_a_span_head_is_rejected(train_config, bert):
    with pytest.raises(SystemExit, match="has no trained span head"):
        train_config("demo_answers", encoder=bert, reader=bert)


def test_zero_epochs_archive_the_checkpoint_head_unchanged(train_config, get_qa_path):
    archive = train_config("quick/squad_qa_baseline", encoder=get_qa_path("bert"), epochs=0)
    expected = AutoModelForQuestionAnswering.from_pretrained(get_qa_path("bert")).qa_outputs
    assert Predictor.from_path(archive)._model.span_head.weight.equal(expected.weight)


def test_archive_without_a_span_head_gives_an_initialized_untrained_head(train_config, get_qa_path):
    # The encoder's config names a QA architecture, but an alignment archive omits that head.
    path = get_qa_path("modernbert")
    archive = str(train_config("quick/squad_align_local", encoder=path, reader=path))
    with pytest.raises(InputError, match="has no trained span head"):
        build_alignment_model(path, lambda _: archive)
    torch.use_deterministic_algorithms(True)  # Fills uninitialized memory with NaN.
    try:
        model = build_model("qa_baseline", archive)
    finally:
        torch.use_deterministic_algorithms(False)
    assert model.needs_training
    assert all(weight.isfinite().all() for weight in model.span_head.parameters())


@pytest.mark.parametrize("stage", STAGES)
def test_evaluate_equals_the_best_validation_metrics(run_command, runs_directory, stage):
    metrics = run_command("evaluate", stage, VALIDATION, {}, "--batch-size", 5)
    training_metrics = json.loads((runs_directory / f"squad_{stage}/metrics.json").read_text())
    expected = {name: training_metrics[f"best_validation_{name}"] for name in metrics}
    assert metrics == pytest.approx(expected, abs=1e-4)
    assert {"em", "f1", "coverage"} <= set(metrics)
    assert ("answer_in_wh" in metrics) == ("align" in stage)


@pytest.mark.parametrize(
    ("stage", "field", "parameter", "coverage"),
    [
        ("align_global", "worst_gap", "model.decoding.max_gap", 3 / 12),
        ("qa_baseline", "confidence", "model.min_confidence", 9 / 12),
    ],
)
def test_threshold_override_sets_the_coverage(run_command, stage, field, parameter, coverage):
    values = sorted(prediction[field] for prediction in run_command("predict", stage, VALIDATION))
    overrides = {parameter: (values[2] + values[3]) / 2}
    assert run_command("evaluate", stage, VALIDATION, overrides)["coverage"] == coverage


def test_squad_2_abstention_is_correct_on_unanswerable_questions(run_command):
    questions = [
        {"id": "a", "question": "Who built it?", "answers": [{"text": "Ada", "answer_start": 0}]},
        {"id": "b", "question": "Who sold it?", "answers": [], "is_impossible": True},
    ]
    squad = {"data": [{"paragraphs": [{"context": EXAMPLE["context"], "qas": questions}]}]}
    Path("dev.json").write_text(json.dumps(squad, indent=1))
    for flags in ([], ["--use-dataset-reader"]):
        outputs = run_command("predict", "align_global", "dev.json", {}, *flags)
        gold_answers = [(output["id"], output["gold_answers"]) for output in outputs]
        assert gold_answers == [("a", ["Ada"]), ("b", [])]
    metrics = run_command("evaluate", "qa_baseline", "dev.json", {"model.min_confidence": 1.0})
    assert (metrics["em"], metrics["f1"], metrics["coverage"]) == (0.5, 0.5, 0)


def test_baseline_learns_to_abstain_on_unanswerable_questions(train_config, bert, write_rows):
    examples = [EXAMPLE | {"answers": "Ada"}, EXAMPLE | {"question": "Is Mars red?", "answers": []}]
    path = write_rows(examples * 16)
    settings = {"train": path, "validation": path, "batch_size": 2, "learning_rate": 5e-3}
    archive = train_config("quick/squad_qa_baseline", encoder=bert, epochs=3, **settings)
    outputs = Predictor.from_path(archive).predict_batch_json(examples)
    answers = [(output["answer"], output["abstained"]) for output in outputs]
    assert answers == [("Ada", False), ("", True)]


def test_triggers_are_appended_by_question_type(run_command, write_rows):
    entries = [("single", "who", "no"), ("Ensemble", "Who", "yes"), ("ensemble", "who", "later")]
    triggers = [dict(zip(("model", "type", "text"), entry, strict=True)) for entry in entries]
    Path("triggers.json").write_text(json.dumps(triggers))
    path = write_rows([EXAMPLE, EXAMPLE | {"question": "When did the man who built it die?"}])
    overrides = {"dataset_reader.triggers": "triggers.json"}
    contexts = [
        output["context"] for output in run_command("predict", "align_global", path, overrides)
    ]
    assert contexts == [EXAMPLE["context"] + " yes", EXAMPLE["context"]]


def test_predict_writes_the_rows_before_an_invalid_row(run_command, write_rows):
    path = write_rows([EXAMPLE, {"question": "Who?", "passage": "Ada."}, {"question": "Who?"}])
    with pytest.raises(SystemExit, match=r"line 3: .*'context'"):
        run_command("predict", "align_global", path, {}, "--output-file", "out.jsonl")
    assert len(Path("out.jsonl").read_text().splitlines()) == 2
    with pytest.raises(SystemExit, match=r"line 1: id 1: .*'answers'"):
        run_command("evaluate", "align_global", write_rows([EXAMPLE]))
