"""Writes `fixtures/stored/<format>/`, which later releases must open. Run it once per format."""

import contextlib
import gzip
import json
import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import transformers
from allennlp.commands import main
from graphs.test_annotators import EXAMPLES
from selection.test_screening import make_rows
from tiny import FIXTURES, save_encoder

from rationale_plugins.archival.bundle import FORMAT_VERSION
from rationale_plugins.graphs.pipeline import GraphPipeline

SIZES = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 8}
SELECTORS = ["fever_two_s", "fever_blackbox", "fever_pipeline", "multirc_chain_s", "movies_vote_u"]


def run_allennlp(*arguments):
    sys.argv = ["allennlp", *map(str, arguments)]
    main()


def train_config(config, dataset, settings, **overrides):
    files = {
        name: f"{dataset}/{file}.jsonl"
        for name, file in [("train", "train"), ("validation", "val")]
    }
    run_allennlp("train", config, "-o", json.dumps({"settings": files | settings} | overrides))


def train_all():
    for name, model_class, options in [
        ("encoder", transformers.AutoModel, {}),
        (
            "nli",
            transformers.AutoModelForSequenceClassification,
            {"id2label": dict(enumerate(["entailment", "neutral", "contradiction"]))},
        ),
    ]:
        save_encoder("bert", name, model_class, **SIZES, **options, initializer_range=1.0)
    for model_type in ("srl", "coref"):
        Path(f"{model_type}.jsonl").write_text("\n".join(map(json.dumps, EXAMPLES[model_type])))
    Path("many.jsonl").write_text("\n".join(map(json.dumps, make_rows(120, 0))))
    base_settings = {"encoder": "encoder", "precision": "fp32", "epochs": 1}
    for config in SELECTORS:
        train_config(config, "claims", base_settings)
    train_config(
        "fever_single_s",
        "claims",
        base_settings | {"train": "many.jsonl"},
        **{"model.screen_layers": 1},
    )
    train_config("fever_nli", "claims", base_settings | {"encoder": "nli", "epochs": 0})
    for config in ("fever_majority", "multirc_overlap"):
        train_config(config, "claims", {})
    save_encoder("bert", "wider", **SIZES | {"hidden_size": 16})
    annotator_settings = base_settings | {
        "encoder": "wider",
        "epochs": 25,
        "learning_rate": 3e-3,
        "head_learning_rate": 1e-2,
    }
    for model_type, model_settings in (
        ("srl", {"batch_size": 4}),
        ("coref", {"encoder_size": 16, "segment": 24, "hidden_size": 8}),
    ):
        train_config(
            model_type,
            "",
            annotator_settings
            | model_settings
            | dict.fromkeys(["train", "validation"], f"{model_type}.jsonl"),
        )
    train_config("squad_qa_baseline", "questions", base_settings)
    graphs = {
        name: {
            "type": model_type,
            "archive": f"runs/{model_type}/model.tar.gz",
            "precision": "fp32",
        }
        for name, model_type in [("frames", "srl"), ("coreference", "coref")]
    }
    train_config(
        "squad_align_local", "questions", base_settings | {"graphs": graphs | {"cache": None}}
    )
    start = {"graphs": "light", "start_from": "runs/squad_align_local/model.tar.gz"}
    train_config("squad_robust_taught", "questions", base_settings | start)


def store_fixtures(target):
    target.mkdir(parents=True)
    for archive in Path("runs").glob("*/model.tar.gz"):
        name = archive.parent.name
        (target / f"{name}.tar.gz").write_bytes(
            gzip.compress(gzip.decompress(archive.read_bytes()))
        )
        if name not in ("srl", "coref"):
            source = f"{'questions' if 'squad' in name else 'claims'}/val.jsonl[4 rows]"
            run_allennlp("predict", archive, source, "--output-file", target / f"{name}.jsonl")
    text = "Ada built the mill. She sold it in 1854."
    pipeline = GraphPipeline(cache=str(target / "graph_cache.sqlite"))
    pipeline.graph(text)
    entries = {identity: pipeline._cache.get(identity, [text]) for identity in pipeline._identities}
    (target / "graph_cache.json").write_text(json.dumps(entries))


if __name__ == "__main__":
    os.environ.pop("RATIONALE_DATA", None)
    with TemporaryDirectory() as temporary_directory, contextlib.chdir(temporary_directory):
        for dataset in ("claims", "questions"):
            shutil.copytree(FIXTURES / dataset, dataset)
        train_all()
        store_fixtures(FIXTURES / "stored" / str(FORMAT_VERSION))
