"""Check that archives trained on AllenNLP's original toolchain give the same output on this one.

    python benchmarks/old_toolchain.py OLD_PYTHON

OLD_PYTHON is the interpreter of a Python 3.10 environment with `allennlp==2.10.1`,
`allennlp-models==2.10.1` and `numpy<2`, and without this package. It trains small `srl_bert` and
`coref` archives with the upstream readers, and predicts with them. This process then does too.
Both interpreters run this file, so its syntax is Python 3.10's and its imports are local.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
TASKS = ("srl", "coref")
# Each coreference training example is the start of a document.
DOCUMENT_SENTENCE_COUNT = 8


def predict_upstream(directory: Path) -> dict[str, list[Any]]:
    """Return the upstream models' outputs for the archives and inputs in `directory`."""
    import allennlp_models.coref
    import allennlp_models.structured_prediction  # noqa: F401
    from allennlp.data import Token
    from allennlp.models import load_archive

    inputs = json.loads((directory / "inputs.json").read_text())
    srl, coref = (load_archive(directory / task / "model.tar.gz") for task in TASKS)
    outputs: dict[str, list[Any]] = {"tags": [], "logits": [], "clusters": []}
    for words, verb_index in inputs["srl"]:
        verb_indicator = [int(index == verb_index) for index in range(len(words))]
        instance = srl.dataset_reader.text_to_instance(list(map(Token, words)), verb_indicator)
        output = srl.model.eval().forward_on_instance(instance)
        outputs["tags"].append(output["tags"])
        outputs["logits"] += output["logits"].max(1).tolist()
    for sentences in inputs["coref"]:
        instance = coref.dataset_reader.text_to_instance(sentences)
        outputs["clusters"].append(coref.model.eval().forward_on_instance(instance)["clusters"])
    return json.loads(json.dumps(outputs))


def train_on_old_toolchain(directory: Path) -> None:
    """Train both models in `directory`, and write their outputs to `old.json`."""
    from allennlp.commands.train import train_model
    from allennlp.common import Params
    from allennlp.data import Token
    from allennlp_models.coref import ConllCorefReader
    from allennlp_models.structured_prediction import SrlReader

    examples = json.loads((directory / "train.json").read_text())
    # The upstream readers parse only OntoNotes files, so their `_read` is replaced.
    SrlReader._read = lambda self, _: (
        self.text_to_instance(list(map(Token, words)), [int(tag == "B-V") for tag in tags], tags)
        for words, tags in examples["srl"]
    )
    ConllCorefReader._read = lambda self, _: (
        self.text_to_instance(sentences, [list(map(tuple, cluster)) for cluster in clusters])
        for sentences, clusters in examples["coref"]
    )
    for task in TASKS:
        train_model(Params.from_file(directory / f"{task}.json"), directory / task)
    (directory / "old.json").write_text(json.dumps(predict_upstream(directory)))


def write_encoder(directory: Path) -> str:
    """Save a two-layer encoder with .bin weights, the only format that old transformers reads."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    directory.mkdir()
    model = AutoModel.from_pretrained(ENCODER, num_hidden_layers=2)
    model.config.save_pretrained(directory)
    torch.save(model.state_dict(), directory / "pytorch_model.bin")
    vocab = AutoTokenizer.from_pretrained(ENCODER).get_vocab()
    (directory / "vocab.txt").write_text("\n".join(sorted(vocab, key=vocab.get)), encoding="utf-8")
    return str(directory)


def write_configs(directory: Path) -> None:
    """Write a config for each task that uses only upstream components."""
    from rationale_plugins.common import configs

    encoder = write_encoder(directory / "encoder-uncased")
    for task, batch_size in (("srl", 12), ("coref", 1)):
        config = configs.load_config(
            f"quick/{task}", json.dumps({"settings.encoder": encoder})
        ).params
        reader = config.get("validation_dataset_reader", config["dataset_reader"])
        optimizer = {
            "type": "huggingface_adamw",
            "lr": 3e-4,
            "parameter_groups": [[["tag_projection"], {"lr": 3e-3}]],
        }
        upstream_config = {
            "dataset_reader": reader | {"type": task},
            "model": config["model"],
            "train_data_path": "unused",
            "data_loader": {"batch_size": batch_size, "shuffle": True},
            "trainer": {"optimizer": optimizer, "num_epochs": 1, "no_grad": ["word_embeddings"]},
        }
        (directory / f"{task}.json").write_text(json.dumps(upstream_config))


def iter_verbs(parse: Any) -> Iterator[tuple[int, int, int]]:
    """Yield the word index of each verb in `parse`, with its sentence's start and end."""
    from rationale_plugins.graphs.parse import VERB_POS

    for start, end in parse.sentences:
        yield from ((i, start, end) for i in range(start, end) if parse.pos[i] in VERB_POS)


def write_data(directory: Path) -> list[Any]:
    """Write the training examples and the test inputs, and return the test inputs' parses."""
    from rationale_plugins.formats import ontogum, propbank, questions
    from rationale_plugins.graphs.spacy_models import DEFAULT_MODEL, Parser

    srl_examples = (
        (sentence.words, predicate.tags)
        for sentence in propbank.read_sentences("$RATIONALE_DATA/propbank/train.jsonl")
        for predicate in sentence.predicates
        if predicate.is_verb
    )
    coref_examples = []
    for document in ontogum.read_documents("$RATIONALE_DATA/ontogum/train.jsonl"):
        sentences = document.sentences[:DOCUMENT_SENTENCE_COUNT]
        if (length := sum(map(len, sentences))) > 20:
            clusters = (
                [(start, end - 1) for start, end in cluster if end <= length]
                for cluster in document.clusters
            )
            coref_examples.append((sentences, [spans for spans in clusters if len(spans) > 1]))
    examples = {"srl": list(islice(srl_examples, 3000)), "coref": coref_examples * 3}
    (directory / "train.json").write_text(json.dumps(examples))
    squad = questions.read_questions("$RATIONALE_DATA/squad/dev-v1.1.json")
    parses = Parser(DEFAULT_MODEL)(list(dict.fromkeys(example.context for example in squad))[::40])
    inputs = {
        "srl": [
            (parse.words[start:end], index - start)
            for parse in parses
            for index, start, end in iter_verbs(parse)
        ],
        "coref": [[parse.words[start:end] for start, end in parse.sentences] for parse in parses],
    }
    (directory / "inputs.json").write_text(json.dumps(inputs))
    return parses


def compare_outputs(directory: Path, parses: list[Any]) -> bool:
    """Print how many outputs are equal on the two toolchains, and return whether all are."""
    from rationale_plugins.graphs.annotators.coref import CorefAnnotator
    from rationale_plugins.graphs.annotators.srl import SrlAnnotator
    from rationale_plugins.graphs.tags import convert_tags_to_frame

    old, new = json.loads((directory / "old.json").read_text()), predict_upstream(directory)
    srl_archive, coref_archive = (str(directory / task / "model.tar.gz") for task in TASKS)
    frames = [frame for text in SrlAnnotator(srl_archive, "fp32")(parses) for frame in text]
    clusters = CorefAnnotator(coref_archive, "fp32", window=10_000)(parses)
    verbs = (verb for parse in parses for verb in iter_verbs(parse))
    old_frames = [
        convert_tags_to_frame(tags, index - start, start)
        for tags, (index, start, _) in zip(old["tags"], verbs, strict=True)
    ]
    old_clusters = [
        sorted([(start, last + 1) for start, last in cluster] for cluster in text_clusters)
        for text_clusters in old["clusters"]
    ]
    checks = {
        "upstream SRL model, tags": (old["tags"], new["tags"]),
        "upstream coreference model, clusters": (old["clusters"], new["clusters"]),
        "SRL annotator": (old_frames, frames),
        "coreference annotator": (old_clusters, clusters),
    }
    argument_count = sum(len(frame) - 1 for frame in frames)
    print(f"{argument_count} arguments, {sum(map(len, clusters))} clusters")
    for name, (expected, actual) in checks.items():
        equal_count = sum(left == right for left, right in zip(expected, actual, strict=True))
        print(f"{name}: {equal_count} of {len(expected)} equal")
    errors = (abs(left - right) for left, right in zip(old["logits"], new["logits"], strict=True))
    print(f"largest difference between SRL logits: {max(errors):.1e}")
    return any(clusters) and all(expected == actual for expected, actual in checks.values())


def main() -> None:
    if len(sys.argv) == 3 and sys.argv[1] == "--train":
        train_on_old_toolchain(Path(sys.argv[2]))
        return
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with TemporaryDirectory() as name:
        directory = Path(name)
        write_configs(directory)
        parses = write_data(directory)
        subprocess.run([sys.argv[1], __file__, "--train", name], check=True, stdout=sys.stderr)
        sys.exit(not compare_outputs(directory, parses))


if __name__ == "__main__":
    main()
