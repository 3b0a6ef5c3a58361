"""Each patch, through the upstream feature that fails without it."""

import json
import pickle
import subprocess
import sys
import tarfile
import textwrap
from importlib.util import find_spec

import pytest
import torch
from allennlp.common import Params
from allennlp.data import Vocabulary
from allennlp.data.token_indexers import PretrainedTransformerIndexer
from allennlp.data.tokenizers import PretrainedTransformerTokenizer
from allennlp.models import archival, load_archive
from allennlp.predictors import Predictor
from allennlp.training.learning_rate_schedulers import LearningRateScheduler
from allennlp.training.optimizers import Optimizer

from rationale_plugins.compat import install


def run_python(program):
    command = [sys.executable, "-c", textwrap.dedent(program)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_imports_work_offline_and_modify_no_other_library():
    result = run_python("""
        import sys
        attempts = []
        def reject_network(event, arguments):
            if event in ("socket.connect", "socket.getaddrinfo"):
                attempts.append(arguments)
                raise OSError("no network")
        sys.addaudithook(reject_network)
        assert not {"torch", "allennlp", "rationale_plugins.compat.patches"} & set(sys.modules)

        from allennlp.common.util import import_module_and_submodules
        from allennlp.common.plugins import import_plugins
        import_plugins()
        assert not {"ftfy", "nltk", "scipy.stats", "sklearn", "tensorboardX"} & set(sys.modules)
        import_module_and_submodules("allennlp_models")
        from allennlp.models import Model
        assert {"srl_bert", "coref", "bidaf", "sentence_selector"} <= set(Model.list_available())
        assert not attempts, attempts

        import huggingface_hub, nltk, transformers
        assert not hasattr(transformers, "AdamW") and not hasattr(huggingface_hub, "HfFolder")
        assert not hasattr(transformers.BertTokenizer, "wordpiece_tokenizer")
        assert nltk.download.__module__ == "nltk.downloader"
        for name in ("torchvision", "fairscale", "rouge"):
            assert name not in sys.modules or sys.modules[name].__file__
    """)
    assert result.returncode == 0, result.stderr


def test_upstream_code_calls_its_deferred_imports():
    from allennlp.fairness import Independence, bias_direction
    from allennlp.training.metrics import Auc, SpearmanCorrelation
    from allennlp_models.structured_prediction.predictors.constituency_parser import Tree

    scores = torch.tensor([0.1, 0.4, 0.3, 0.8])
    auc, correlation = Auc(), SpearmanCorrelation()
    auc(scores, torch.tensor([0, 0, 1, 1]))
    correlation(scores, -scores)
    assert (auc.get_metric(), correlation.get_metric()) == pytest.approx((0.75, -1))
    independence = pickle.loads(pickle.dumps(Independence(2, 2, dist_metric="wasserstein")))
    independence(torch.tensor([0, 1, 0, 1]), torch.tensor([0, 0, 1, 1]))
    assert independence.get_metric() == {0: 0, 1: 0}
    direction = bias_direction.ClassificationNormalBiasDirection()(torch.eye(2), -torch.eye(2))
    assert direction.abs().tolist() == pytest.approx([0.5**0.5] * 2)
    assert isinstance(Tree.fromstring("(S (N bees))")[0], Tree) and not isinstance("bees", Tree)


def test_without_allennlp_the_error_names_the_install_command():
    result = run_python("""
        import sys
        sys.path[:] = [path for path in sys.path if "site-packages" not in path]
        import rationale_plugins.registry
    """)
    assert "Run: python -m rationale_plugins install" in result.stderr


def test_install_is_idempotent(monkeypatch):
    monkeypatch.setattr(install, "_run_command", lambda *command: pytest.fail(str(command)))
    install.install_dependencies()
    import spacy

    assert spacy.load("en_core_web_sm")("Ada wrote it.")[1].pos_ == "VERB"


def test_without_pip_or_conda_the_installer_uses_uv_and_spacy(monkeypatch):
    commands = []
    monkeypatch.setattr(
        install, "_run_command", lambda *command: commands.append(" ".join(command))
    )
    monkeypatch.setattr(install, "_get_version", {"allennlp": "2.10.1"}.get)
    monkeypatch.setattr(install, "find_spec", lambda name: None)
    monkeypatch.setattr(install.shutil, "which", {"uv": "uv"}.get)
    install.install_dependencies()
    assert commands == [
        f"uv pip install --python {sys.executable} --no-deps "
        "allennlp-models==2.10.1 cached-path==1.8.10",
        f"{sys.executable} -m spacy download en_core_web_sm",
    ]


@pytest.mark.skipif(find_spec("torchvision") is not None, reason="torchvision is installed")
def test_missing_optional_dependency_is_named():
    from allennlp.modules.vision import ResnetBackbone

    with pytest.raises(ModuleNotFoundError, match="needs torchvision"):
        ResnetBackbone()


@pytest.mark.parametrize("correct_bias", [True, False])
def test_adamw_matches_reference_formula(correct_bias):
    parameter = torch.nn.Parameter(torch.randn(5, dtype=torch.float64))
    options = {"lr": 0.01, "eps": 1e-12, "weight_decay": 0.1, "correct_bias": correct_bias}
    optimizer = Optimizer.by_name("huggingface_adamw")([("p", parameter)], **options)
    expected, mean, square = parameter.detach().clone(), 0, 0
    for step in range(1, 6):
        parameter.grad = torch.randn_like(parameter)
        mean, square = 0.9 * mean + 0.1 * parameter.grad, 0.999 * square + 0.001 * parameter.grad**2
        correction = (1 - 0.999**step) ** 0.5 / (1 - 0.9**step) if correct_bias else 1
        expected -= 0.01 * (correction * mean / square.sqrt() + 0.1 * expected)
        optimizer.step()
    torch.testing.assert_close(parameter.detach(), expected)


SCHEDULERS = {
    "reduce_on_plateau": {},
    "slanted_triangular": {"num_epochs": 3, "num_steps_per_epoch": 10},
    "linear_with_warmup": {"num_epochs": 3, "num_steps_per_epoch": 10, "warmup_steps": 1},
    "polynomial_decay": {"num_epochs": 3, "num_steps_per_epoch": 10},
    "cosine": {"t_initial": 3},
    "cosine_with_warmup": {"num_warmup_steps": 1, "num_training_steps": 9},
    "multi_step": {"milestones": [1]},
    "noam": {"model_size": 4, "warmup_steps": 2},
    "combined": {
        "schedulers": [[1, {"type": "constant"}], [2, {"type": "cosine", "t_initial": 3}]]
    },
}


@pytest.mark.parametrize("name", SCHEDULERS)
def test_a_checkpoint_with_a_scheduler_loads(tmp_path, name):
    from allennlp.training import Checkpointer

    parameters = [("p", torch.nn.Parameter(torch.ones(1)))]
    optimizer = Optimizer.by_name("adam")(parameters)
    params = Params({"type": name, **json.loads(json.dumps(SCHEDULERS[name]))})
    scheduler = LearningRateScheduler.from_params(params, optimizer=optimizer)
    optimizer.step()
    scheduler.step_batch(1)
    scheduler.step(0.5)
    torch.save({}, tmp_path / "model_state_e1_b0.th")
    state = {"scheduler": scheduler.state_dict(), "optimizer": optimizer.state_dict()}
    torch.save(state, tmp_path / "training_state_e1_b0.th")
    loaded = Checkpointer(tmp_path).load_checkpoint().trainer_state
    assert loaded["scheduler"].keys() == state["scheduler"].keys()
    assert loaded["optimizer"]["param_groups"][0]["lr"] == optimizer.param_groups[0]["lr"]


def test_checkpoint_with_code_is_refused(tmp_path):
    from allennlp.training import Checkpointer

    torch.save({}, tmp_path / "model_state_e1_b0.th")
    torch.save({"scheduler": print}, tmp_path / "training_state_e1_b0.th")
    with pytest.raises(pickle.UnpicklingError):
        Checkpointer(tmp_path).load_checkpoint()


def test_upstream_transformer_tokenizer_and_indexer(bert):
    tokenizer = pickle.loads(pickle.dumps(PretrainedTransformerTokenizer(bert)))
    tokens = tokenizer.tokenize("Mars is red")
    assert [token.text for token in tokens] == ["[CLS]", "mars", "is", "red", "[SEP]"]
    indexed = PretrainedTransformerIndexer(bert, max_length=4).tokens_to_indices(
        tokens, Vocabulary()
    )
    folded = tokenizer.tokenizer.convert_ids_to_tokens(indexed["token_ids"])
    assert folded == ["[CLS]", "mars", "is", "[SEP]", "[CLS]", "red", "[SEP]"]


def test_upstream_srl_model_predicts(bert):
    from allennlp_models.structured_prediction import SrlBert, SrlReader

    reader = SrlReader(bert_model_name=bert)
    assert reader.bert_tokenizer.wordpiece_tokenizer.tokenize("marsx Mars") == [
        "mars",
        "##x",
        "[UNK]",
    ]
    model = SrlBert(Vocabulary(tokens_to_add={"labels": ["O", "B-V"]}), bert, srl_eval_path=None)
    result = Predictor.by_name("semantic_role_labeling")(model, reader).predict("bees make honey")
    assert [(frame["verb"], len(frame["tags"])) for frame in result["verbs"]] == [("make", 3)]


def test_upstream_model_trains_evaluates_and_predicts(allennlp, bert, tmp_path, write_rows, capsys):
    path = write_rows({"text": text, "sentence": text, "label": text} for text in ["red", "cold"])
    transformer = {"type": "pretrained_transformer", "model_name": bert}
    config = {
        "dataset_reader": {
            "type": "text_classification_json",
            "tokenizer": transformer,
            "token_indexers": {"tokens": transformer},
        },
        "model": {
            "type": "basic_classifier",
            "namespace": "tags",
            "text_field_embedder": {"token_embedders": {"tokens": transformer}},
            "seq2vec_encoder": {"type": "cls_pooler", "embedding_dim": 32},
        },
        "train_data_path": path,
        "data_loader": {"batch_size": 2},
        "trainer": {"optimizer": {"type": "huggingface_adamw", "lr": 0.01}, "num_epochs": 15},
    }
    allennlp(
        "train", write_rows([config], "upstream.jsonnet"), "-s", run_directory := tmp_path / "run"
    )
    capsys.readouterr()
    allennlp("evaluate", run_directory / "model.tar.gz", path)
    assert json.loads(capsys.readouterr().out)["accuracy"] == 1
    allennlp("predict", run_directory / "model.tar.gz", path)
    predictions = map(json.loads, capsys.readouterr().out.splitlines())
    assert [prediction["label"] for prediction in predictions] == ["red", "cold"]

    # As transformers 4.20 stored it.
    state = torch.load(run_directory / "best.th")
    embedding_key = next(key for key in state if key.endswith("word_embeddings.weight"))
    legacy = {
        embedding_key.replace("word_embeddings.weight", "position_ids"): torch.arange(64)[None]
    }
    torch.save(state | legacy, run_directory / "best.th")
    assert torch.equal(
        load_archive(run_directory).model.state_dict()[embedding_key], state[embedding_key]
    )


def test_archive_cannot_extract_outside_target_directory(tmp_path):
    with tarfile.open(tmp_path / "model.tar.gz", "w:gz") as tar:
        tar.addfile(tarfile.TarInfo(f"../..{tmp_path}/escaped"))
    with pytest.raises(tarfile.OutsideDestinationError):
        archival.load_archive(tmp_path / "model.tar.gz")
    assert not (tmp_path / "escaped").exists()


def test_a_failed_write_leaves_no_archive(tmp_path):
    for name in ("best.th", "config.json"):
        (tmp_path / name).write_text("{}")
    with pytest.raises(FileNotFoundError, match="vocabulary"):
        archival.archive_model(tmp_path)
    assert not list(tmp_path.rglob("*.gz"))


@pytest.mark.parametrize("trainer", ["rationale", "gradient_descent"])
@pytest.mark.parametrize("config", ["quick/fever_single_s", "fever_blackbox"])
def test_confidence_checks_accept_the_encoder(train, tmp_path, config, trainer):
    overrides = {"trainer.type": trainer, "trainer.run_confidence_checks": True}
    assert train(config, tmp_path, **overrides).is_file()


def test_confidence_checks_still_detect_bias_before_normalization():
    from allennlp.confidence_checks.normalization_bias_verification import (
        NormalizationBiasVerification,
    )

    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.LayerNorm(2))
    verification = NormalizationBiasVerification(model)
    assert not verification.check({"input": torch.ones(1, 2)})
    assert verification.detected_pairs == [("0", "1")]
