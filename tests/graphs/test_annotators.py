"""allennlp-models' SRL and coreference models: training, and use as annotators."""

import copy
import json
import shutil
import tarfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
import spacy
import torch
from allennlp.data import Batch
from allennlp.models import load_archive
from allennlp.predictors import Predictor
from graph_helpers import assert_valid_graph, parse_texts
from tiny import FIXTURES, MAX_LENGTH, save_encoder

from rationale_plugins.common.errors import InputError
from rationale_plugins.encoding.module_replacement import replace_modules
from rationale_plugins.graphs.annotators.coref import CorefAnnotator
from rationale_plugins.graphs.annotators.srl import SrlAnnotator
from rationale_plugins.graphs.pipeline import GraphPipeline
from rationale_plugins.graphs.tags import convert_prediction_to_frames

NAMES, NOUNS = ["Mars", "Venus", "Earth"], ["moons", "rain", "honey", "water"]
DOCUMENTS = [
    [[name, "has", "the", noun, "."], ["It", "is", "red", "and", "it", "is", "cold", "."]]
    for name in NAMES
    for noun in NOUNS
]
FRAMES = [
    {"index": 1, "tags": ["B-ARG0", "B-V", "B-ARG1", "I-ARG1", "O"]},
    {"index": 1, "tags": ["B-ARG1", "B-V", "B-ARG2", *"OOOOO"]},
    {"index": 5, "tags": [*"OOOO", "B-ARG1", "B-V", "B-ARG2", "O"]},
]
EXAMPLES = {
    "srl": [
        {"words": words, "verbs": verbs}
        for document in DOCUMENTS
        for words, verbs in zip(document, (FRAMES[:1], FRAMES[1:]), strict=True)
    ],
    "coref": [
        {"sentences": document, "clusters": [[[0, 0], [5, 5], [9, 9]]]} for document in DOCUMENTS
    ],
}
TEXTS = [
    document if isinstance(document, str) else " ".join(document)
    for line in (FIXTURES / "claims/val.jsonl").read_text().splitlines()
    for document in [json.loads(line)["document"]]
]


@pytest.fixture(scope="module")
def train_upstream(allennlp, bert, tmp_path_factory):
    def train_config(config, **settings):
        task, directory = config.split("/")[-1], tmp_path_factory.mktemp("upstream")
        (data := directory / "rows.jsonl").write_text("\n".join(map(json.dumps, EXAMPLES[task])))
        defaults = {"encoder": bert, "train": str(data), "validation": str(data), "epochs": 1}
        if task == "coref":
            defaults |= {"encoder_size": 32, "hidden_size": 16}
            defaults |= {"segment": 24, "spans_per_word": 0.4}
        settings = {"precision": "fp32", **defaults, **settings}
        overrides = {"settings": settings, "trainer.cuda_device": -1}
        allennlp("train", config, "-s", directory / "run", "-o", json.dumps(overrides))
        return directory / "run"

    return train_config


@pytest.fixture(scope="module")
def runs(train_upstream):
    rates = {"learning_rate": 3e-3, "head_learning_rate": 1e-2}
    return {
        "srl": train_upstream("quick/srl", epochs=14, batch_size=4, **rates),
        "coref": train_upstream("quick/coref", epochs=12, **rates),
    }


@pytest.fixture(scope="module")
def archives(runs):
    return {task: str(run / "model.tar.gz") for task, run in runs.items()}


@pytest.fixture(scope="module")
def pipeline(archives):
    frames = SrlAnnotator(archives["srl"], "fp32")
    return GraphPipeline(frames, CorefAnnotator(archives["coref"], "fp32", window=40), cache=None)


@pytest.mark.parametrize(("task", "metric"), [("srl", "f1-measure-overall"), ("coref", "coref_f1")])
def test_model_learns_and_evaluate_reproduces_its_metric(allennlp, runs, capsys, task, metric):
    best = json.loads((runs[task] / "metrics.json").read_text())[f"best_validation_{metric}"]
    assert best > 0.95
    allennlp("evaluate", runs[task] / "model.tar.gz", runs[task].parent / "rows.jsonl")
    assert json.loads(capsys.readouterr().out)[metric] == pytest.approx(best)


@pytest.mark.parametrize("task", ["srl", "coref"])
def test_full_size_config_trains(train_upstream, task):
    assert load_archive(train_upstream(task)).config["model"]["type"].startswith(task)


def assert_fast_modules_match(run_directory, dtype, **tolerances):
    archive = load_archive(run_directory)
    instances = list(archive.dataset_reader.read(run_directory.parent / "rows.jsonl"))
    batch = Batch(instances[:3])
    batch.index_instances(archive.model.vocab)
    upstream = archive.model.eval().to(dtype)
    fast = copy.deepcopy(upstream)
    replace_modules(fast, "fp32")
    assert any(type(module).__module__ == replace_modules.__module__ for module in fast.modules())
    results = []
    for model in (upstream, fast):
        (loss := model(**batch.as_tensor_dict())["loss"]).backward()
        results.append((loss, {name: value.grad for name, value in model.named_parameters()}))
    torch.testing.assert_close(*results, **tolerances)


@pytest.mark.parametrize("task", ["srl", "coref"])
def test_fast_modules_give_the_upstream_loss_and_gradients(runs, task):
    assert_fast_modules_match(runs[task], torch.float64)


def test_frames_equal_those_of_the_upstream_predictor(archives):
    upstream = Predictor.from_path(archives["srl"])
    parses = parse_texts(*TEXTS)
    argument_count = 0
    for parse, frames in zip(parses, SrlAnnotator(archives["srl"], "fp32")(parses), strict=True):
        for start, end in parse.sentences:
            tokens = upstream._tokenizer._sanitize(
                spacy.tokens.Doc(spacy.Vocab(), parse.words[start:end], pos=parse.pos[start:end])
            )
            instances = upstream.tokens_to_instances(tokens)
            if instances and len(instances[0]["tokens"]) <= MAX_LENGTH:
                expected = convert_prediction_to_frames(upstream.predict_instances(instances))
                shifted = [
                    [(role, left + start, right + start) for role, left, right in frame]
                    for frame in expected
                ]
                assert [frame for frame in frames if start <= frame[0][1] < end] == shifted
                argument_count += sum(len(frame) - 1 for frame in shifted)
    assert argument_count > 30


def test_clusters_equal_those_of_the_upstream_predictor(archives):
    upstream = Predictor.from_path(archives["coref"])
    texts = [*TEXTS, *(f"{name} has rain. It is red and it is cold." for name in NAMES)]
    predicted = CorefAnnotator(archives["coref"], "fp32")(parse_texts(*texts))
    for text, clusters in zip(texts, predicted, strict=True):
        expected = upstream.predict(text)["clusters"]
        assert clusters == sorted(
            [(start, last + 1) for start, last in spans] for spans in expected
        )
    assert sum(map(bool, predicted)) > 3


def test_ontogum_instance_equals_that_of_the_upstream_reader(archives, write_rows):
    archive = load_archive(archives["coref"])
    sentences = [["Zoë", "\u200b", "has", "unheard-of", "rain"] * 6, ["/.", "it"]]
    example = {"sentences": sentences, "clusters": [[[0, 1], [31, 31]]]}
    (actual,) = archive.validation_dataset_reader.read(write_rows([example]))
    expected = archive.dataset_reader.text_to_instance(sentences, [[(0, 1), (31, 31)]])
    tensors = []
    for instance in (actual, expected):
        instance.index_fields(archive.model.vocab)
        del instance.fields["metadata"]
        tensors.append(instance.as_tensor_dict())
    torch.testing.assert_close(*tensors)


def test_input_is_lowercased_regardless_of_the_encoder_name(archives):
    parses = parse_texts("Mars has the rain.", "mars has the rain.")
    capitalized, lowercase = SrlAnnotator(archives["srl"], "fp32")(parses)
    assert capitalized == lowercase == [[("V", 1, 2), ("ARG0", 0, 1), ("ARG1", 2, 4)]]
    reader = load_archive(archives["srl"]).dataset_reader
    assert reader._wordpiece_tokenize_input(["Mars"])[0] == ["[CLS]", "mars", "[SEP]"]


def test_copula_has_a_frame_when_spacy_model_is_a_directory(archives):
    directory = next(spacy.util.get_package_path("en_core_web_sm").glob("*/config.cfg")).parent
    for frames in (None, SrlAnnotator(archives["srl"])):
        graphs = GraphPipeline(frames, spacy_model=str(directory), cache=None)
        (annotation,) = graphs.annotate_texts(["The old terms are fair enough."]).values()
        assert [frame[0][:2] for frame in annotation.frames] == [("V", 3)]


@pytest.mark.parametrize(
    "text",
    [
        *["", " ", "Paris", "Hello.", "Capital of Peru?", "Which king as born in Ghent?"],
        "The third-largest city  grew.\nIt lies North-East.",
        "\u200b has the \u00ad . It is \u200b and it is [SEP] .",
        pytest.param("Mars has " + "the qxzvjk and " * 120 + "it is red", id="a long sentence"),
        pytest.param("It is " + "z" * 99 + " and it is red", id="a long word"),
    ],
)
def test_edge_case_texts_give_valid_graphs(pipeline, text):
    assert_valid_graph(pipeline.graph(text, is_question=True))


def test_every_verb_has_a_frame_in_a_sentence_above_the_length_limit(archives):
    (parse,) = parse_texts("it is red and " * 200)
    object.__setattr__(parse, "sentence_starts", [0])
    (frames,) = SrlAnnotator(archives["srl"])([parse])
    verbs = range(1, 800, 4)
    assert all(frame[0][1] <= verb < frame[0][2] for frame, verb in zip(frames, verbs, strict=True))


def test_cluster_spans_several_windows(pipeline):
    text = "Mars has the rain. " + "It is red and it is cold. " * 30
    clusters = pipeline.annotate_texts([text])[text].clusters
    assert max(cluster[-1][1] - cluster[0][0] for cluster in clusters) > 100


def test_archive_identity_depends_on_content_and_precision(archives, tmp_path, monkeypatch):
    monkeypatch.setattr("allennlp.common.file_utils.CACHE_DIRECTORY", str(tmp_path / "downloads"))
    shutil.copy(archives["srl"], tmp_path / "copy.tar.gz")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        downloaded = SrlAnnotator(f"{url}/copy.tar.gz")
        assert downloaded.identity() == SrlAnnotator(archives["srl"]).identity()
        assert downloaded(parse_texts("Mars has the rain."))[0]
        with pytest.raises(InputError, match=r"missing\.tar\.gz could not be downloaded"):
            SrlAnnotator(f"{url}/missing.tar.gz").identity()
        server.shutdown()
    assert SrlAnnotator(archives["srl"], "fp32").identity() != downloaded.identity()
    shutil.copy(archives["coref"], tmp_path / "copy.tar.gz")
    assert SrlAnnotator(str(tmp_path / "copy.tar.gz")).identity() != downloaded.identity()


def test_wrong_or_missing_archive_is_named_in_the_error(archives, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "junk").write_text("junk")
    for archive, cause in [
        (archives["coref"], "has type 'coref', not 'srl_bert'"),
        ("runs/quick/srl/model.tar.gz", "`allennlp train quick/srl` makes it"),
        ("junk", "junk is not a model's archive"),
    ]:
        with pytest.raises(InputError, match=cause):
            GraphPipeline(SrlAnnotator(archive), cache=None).graph("It is red.")


def test_annotate_runs_the_trained_archives(allennlp, archives, write_rows, tmp_path):
    input_path = write_rows(
        [{"question": "What is red?", "context": "Mars has the rain. It is red and it is cold."}]
    )
    overrides = {
        "frames.archive": archives["srl"],
        "coreference.archive": archives["coref"],
        "cache": None,
    }
    output = tmp_path / "graphs.jsonl"
    options = "--config", "graphs/published", "-o", json.dumps(overrides)
    allennlp("annotate", input_path, *options, "--output-file", output)
    context = json.loads(output.read_text())["context"]
    assert [node["role"] for node in context["nodes"]][:3] == ["ARG0", "V", "ARG1"]
    assert [0, 3, "coreference"] in context["edges"]


@pytest.mark.parametrize(
    ("task", "example", "cause"),
    [
        (
            "srl",
            {"words": ["is"] * 99, "verbs": [{"index": 0, "tags": ["B-V"] * 99}]},
            "101 wordpieces",
        ),
        ("coref", {"sentences": [["Hello", "."]], "clusters": []}, "2 words"),
    ],
)
def test_length_error_names_the_line(allennlp, archives, write_rows, task, example, cause):
    with pytest.raises(SystemExit, match=f"line 2: .* {cause}"):
        allennlp("evaluate", archives[task], write_rows([EXAMPLES[task][0], example]))


@pytest.mark.parametrize("task", ["srl", "coref"])
def test_archive_contains_no_absolute_path(archives, tmp_path_factory, task):
    with tarfile.open(archives[task]) as tar:
        for member in filter(tarfile.TarInfo.isfile, tar):
            content = tar.extractfile(member).read()
            assert bytes(tmp_path_factory.getbasetemp()) not in content, member.name


@pytest.mark.parametrize("task", ["srl", "coref"])
@pytest.mark.parametrize(
    ("pattern", "cause"),
    [("tokenizer*", "no tokenizer vocabulary"), ("*.safetensors", "cannot load the encoder")],
)
def test_checkpoint_with_missing_files_is_refused(
    train_upstream, bert, tmp_path, task, pattern, cause
):
    shutil.copytree(bert, tmp_path / "encoder", ignore=shutil.ignore_patterns(pattern))
    with pytest.raises(SystemExit, match=cause):
        train_upstream(task, encoder=str(tmp_path / "encoder"))


@pytest.mark.parametrize("task", ["srl", "coref"])
def test_checkpoint_with_missing_weights_is_refused(train_upstream, bert, tmp_path, task):
    config_path = shutil.copytree(bert, tmp_path / "encoder") / "config.json"
    config_path.write_text(
        json.dumps(json.loads(config_path.read_text()) | {"num_hidden_layers": 4})
    )
    with pytest.raises(SystemExit, match=r"no weights for encoder\.layer\.3"):
        train_upstream(task, encoder=str(config_path.parent))


@pytest.mark.parametrize(
    ("task", "architecture", "options", "cause"),
    [
        ("srl", "bert", {"is_decoder": True}, "is a decoder"),
        ("srl", "longformer", {}, "requires a BERT encoder"),
        ("coref", "gpt2", {}, "is a decoder"),
        ("coref", "bart", {}, "is an encoder-decoder"),
        ("coref", "bert", {"max_position_embeddings": 16}, "must be at most 16 .* got 24"),
    ],
)
def test_unsupported_encoder_is_refused(
    train_upstream, tmp_path, task, architecture, options, cause
):
    with pytest.raises(SystemExit, match=cause):
        train_upstream(task, encoder=save_encoder(architecture, tmp_path, **options))


def test_coref_supports_longformer_and_a_home_relative_path(train_upstream, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    save_encoder("longformer", tmp_path / "encoder", attention_window=4)
    run = train_upstream("coref", encoder="~/encoder")
    shutil.rmtree(tmp_path / "encoder")
    # Longformer's padding mask overflows in float64, because its softmax is always float32.
    assert_fast_modules_match(run, torch.float32, atol=1e-3, rtol=1e-3)
