import copy
import json

import pytest
from allennlp.common import Params
from allennlp.models import load_archive
from tiny import FIXTURES, ROOT

from rationale_plugins.common import configs
from rationale_plugins.common.errors import InputError

CONFIG_DIRECTORY = ROOT / "training_configs"
CONFIG_NAMES = sorted(
    configs.get_run_name(str(path)) for path in CONFIG_DIRECTORY.rglob("*.jsonnet")
)
SELECTION_CONFIGS = [
    name
    for name in CONFIG_NAMES
    if name.split("/")[-1].startswith(("fever", "multirc", "movies"))
    or name in ("demo", "my_data/claims", "my_data/reviews")
    if not name.endswith(("nli", "majority", "overlap"))
]
# Epochs, batch size, learning rate, dropout, schedule, sentences, supervised, label temperature.
PUBLISHED_HYPERPARAMETERS = {
    "fever_single_u": (10, 1, 1e-5, 0.1, True, 1, False, 0.1),
    "fever_single_s": (10, 1, 1e-5, 0.1, True, 1, True, 1.0),
    "fever_two_u": (10, 1, 1e-5, 0.1, True, 2, False, 0.1),
    "fever_two_s": (10, 1, 1e-5, 0.1, True, 2, True, 0.1),
    "fever_blackbox": (10, 8, 1e-5, 0.2, True, None, None, None),
    "multirc_single_u": (4, 1, 1e-5, 0.1, True, 1, False, 0.1),
    "multirc_single_s": (10, 1, 1e-5, 0.1, True, 1, True, 0.1),
    "multirc_two_u": (10, 1, 1e-5, 0.1, True, 2, False, 0.1),
    "multirc_two_s": (10, 1, 1e-5, 0.1, True, 2, True, 0.1),
    "multirc_blackbox": (10, 8, 5e-6, 0.1, False, None, None, None),
    "movies_single_u": (4, 1, 1e-5, 0.1, True, 1, False, 0.1),
    "movies_single_s": (4, 1, 1e-5, 0.1, True, 1, True, 0.1),
    "movies_blackbox": (10, 8, 5e-6, 0.1, False, None, None, None),
}


@pytest.mark.parametrize("name", PUBLISHED_HYPERPARAMETERS)
def test_paper_configs_match_published_hyperparameters(name):
    # Upstream's loader must be able to read them too.
    config = Params.from_file(CONFIG_DIRECTORY / f"{name}.jsonnet").as_dict(quiet=True)
    model, trainer = config["model"], config["trainer"]
    assert PUBLISHED_HYPERPARAMETERS[name] == (
        trainer["num_epochs"],
        config["data_loader"]["batch_size"],
        trainer["optimizer"]["lr"],
        model["dropout"],
        "learning_rate_scheduler" in trainer,
        *map(model.get, ["max_sentences", "supervised", "label_temperature"]),
    )
    assert config["train_data_path"] == f"$RATIONALE_DATA/{name.split('_')[0]}/train.jsonl"
    assert model["encoder"]["model_name"] == "bert-base-uncased"
    assert model["encoder"]["backward_share"] is None


@pytest.mark.parametrize("name", SELECTION_CONFIGS)
def test_every_selection_config_trains(train, tmp_path, name):
    assert train(name, tmp_path, settings__train=f"{FIXTURES}/claims/train.jsonl[8 rows]").is_file()
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert 0 < metrics["best_validation_loss"] < 100
    assert ("best_validation_rationale_f1" in metrics) == ("blackbox" not in name)


def test_setting_propagates_to_every_dependent_parameter():
    overrides = {
        "settings.encoder": 'x"y',
        "settings": {"seed": 2, "data": "d"},
        "model.dropout": 0,
    }
    config = configs.load_config("fever_single_u", json.dumps(overrides))
    assert (
        config["dataset_reader"]["model_name"] == config["model"]["encoder"]["model_name"] == 'x"y'
    )
    assert [config[f"{library}_seed"] for library in ("random", "numpy", "pytorch")] == [
        123,
        234,
        345,
    ]
    assert (config["validation_data_path"], config["model"]["dropout"]) == ("d/val.jsonl", 0)


@pytest.mark.parametrize(
    ("name", "overrides", "cause"),
    [
        ("fever_single_u", '{"settings.encodr": "x"}', "no setting 'encodr'; it has .*encoder"),
        ("fever_blackbox", '{"settings.supervised": true}', "no setting 'supervised'"),
        ("fever_single_u", '{"modle.dropout": 0}', "modle.dropout"),
        ("fever_single_u", "{oops", "ERROR"),
        ("fever_single_u", '{"settings": 2}', "`settings` must be an object; got 2"),
        ("fever_single_u", '{"settings": {"sede": 2}}', "no setting 'sede'"),
        ("fever", "", "neither a file nor"),
    ],
)
def test_invalid_config_or_override_is_named(name, overrides, cause):
    with pytest.raises(InputError, match=cause):
        configs.load_config(name, overrides)


def test_user_config_extends_packaged_config(tmp_path):
    (path := tmp_path / "mine.jsonnet").write_text(
        "(import 'fever_two_s.jsonnet') { settings+:: { data: 'reviews' } }"
    )
    assert configs.load_config(str(path))["train_data_path"] == "reviews/train.jsonl"
    assert configs.get_run_name(str(path)) == "mine"
    assert (
        configs.get_run_name("training_configs/quick/fever_single_s.jsonnet")
        == "quick/fever_single_s"
    )


def test_nested_overrides_merge_like_dotted_keys():
    nested = {
        "settings": {"seed": 2, "labels": {"neutral": "NEI"}},
        "settings.batch_size": 3,
        "model": {"encoder": {"dropout": 0}},
        "trainer": {"optimizer": {"lr": 0.5}},
    }
    original = copy.deepcopy(nested)
    dotted = {
        "settings.seed": 2,
        "settings.batch_size": 3,
        "model.labels.neutral": "NEI",
        "model.encoder.dropout": 0,
        "trainer.optimizer.lr": 0.5,
    }
    assert (
        configs.load_config("fever_nli", nested).params
        == configs.load_config("fever_nli", dotted).params
    )
    assert nested == original


def test_typed_object_or_dotted_key_replaces_block():
    overrides = {
        "trainer": {"optimizer": {"type": "sgd", "lr": 1}},
        "model.encoder": {"model_name": "x"},
        "settings.validation": {"file": "dev.json"},
        "distributed": {"cuda_devices": [0, 1]},
    }
    config = configs.load_config("squad_robust", overrides).params
    assert config["trainer"]["optimizer"] == {"type": "sgd", "lr": 1}
    assert config["model"]["encoder"] == {"model_name": "x"}
    assert config["validation_data_path"] == {"file": "dev.json"}
    assert config["distributed"] == {"cuda_devices": [0, 1]}


def test_archive_overrides_merge_and_refuse_settings(archive):
    model = load_archive(archive, overrides='{"model": {"min_confidence": 0.75}}').model
    assert model.min_confidence == 0.75
    with pytest.raises(InputError, match="`settings` overrides apply only to training"):
        load_archive(archive, overrides={"settings": {"seed": 2}})
