"""The graph cache, and `allennlp annotate`."""

import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from allennlp.common import Params
from allennlp.data import DatasetReader

from rationale_plugins.common.errors import InputError
from rationale_plugins.graphs import pipeline
from rationale_plugins.graphs.annotators import DependencyFrames, FrameAnnotator
from rationale_plugins.graphs.cache import AnnotationCache
from rationale_plugins.graphs.pipeline import GraphPipeline
from rationale_plugins.graphs.spacy_models import Parser

CONTEXT = "  Ada wrote the notes. She died in 1852."
EXAMPLES = [
    {"id": "a", "question": "Who wrote the notes?", "context": CONTEXT, "answers": ["Ada"]},
    {"question": "Her age?", "passage": CONTEXT, "answers": ["notes. She"]},
    {"question": "Who sang?", "context": "Bo sang."},
]


@FrameAnnotator.register("recording")
class RecordingFrames(DependencyFrames):
    annotated_texts = None
    failing_text = None

    def __init__(self, version: str = "1"):
        self.version = version

    def identity(self):
        return self.version

    def __call__(self, parses):
        if RecordingFrames.failing_text in [parse.text for parse in parses]:
            raise MemoryError
        RecordingFrames.annotated_texts += [parse.text for parse in parses]
        return super().__call__(parses) if self.version == "1" else [[] for _ in parses]


@pytest.fixture(autouse=True)
def cache_path(tmp_path, monkeypatch):
    monkeypatch.setenv("RATIONALE_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(RecordingFrames, "annotated_texts", [])
    return str(tmp_path / "data/graph_cache.sqlite")


def test_reader_fills_the_cache_and_then_loads_no_model(write_rows, monkeypatch):
    def read_graphs():
        config = {"type": "question_graphs", "graphs": {"frames": "recording"}}
        path = write_rows([example | {"answers": []} for example in EXAMPLES])
        instances = DatasetReader.from_params(Params(config)).read(path)
        return [instance["rows"].metadata for instance in instances]

    graphs = read_graphs()
    assert len(RecordingFrames.annotated_texts) == len(set(RecordingFrames.annotated_texts)) == 5
    assert graphs[0].context is graphs[1].context
    monkeypatch.setattr("spacy.load", lambda *args, **kwargs: pytest.fail("loaded spaCy"))
    assert read_graphs() == graphs
    assert len(RecordingFrames.annotated_texts) == 5


def test_changed_annotator_invalidates_only_its_layer(monkeypatch):
    original = GraphPipeline(RecordingFrames("1")).graph(CONTEXT)
    assert original == GraphPipeline(cache=None).graph(CONTEXT)
    monkeypatch.setattr(Parser, "__call__", lambda *args: pytest.fail("parsed again"))
    assert original.nodes
    assert not GraphPipeline(RecordingFrames("2")).graph(CONTEXT).nodes
    assert GraphPipeline(RecordingFrames("1")).graph(CONTEXT) == original


def test_changed_parser_invalidates_every_layer(monkeypatch):
    GraphPipeline(RecordingFrames()).graph(CONTEXT)
    monkeypatch.setattr(Parser, "identity", lambda self: "another")
    GraphPipeline(RecordingFrames()).graph(CONTEXT)
    assert RecordingFrames.annotated_texts == [CONTEXT] * 2


def start_writer(cache_path, program):
    preamble = (
        f"import os, {AnnotationCache.__module__} as module; "
        f"cache = module.{AnnotationCache.__name__}({cache_path!r})"
    )
    return subprocess.Popen([sys.executable, "-c", f"{preamble}\n{program}"])


def test_concurrent_processes_lose_no_write(cache_path):
    program = (
        "for i in range(30): cache.put('x', {{f'{} {{i}}': i, 'all': 0}}); cache.get('x', ['all'])"
    )
    writers = [start_writer(cache_path, program.format(name)) for name in "abcd"]
    assert [writer.wait() for writer in writers] == [0] * 4
    expected = {f"{name} {i}": i for name in "abcd" for i in range(30)}
    assert AnnotationCache(cache_path).get("x", list(expected)) == expected


def test_sigkill_rolls_back_only_the_open_transaction(cache_path):
    AnnotationCache(cache_path).put("x", {"old": 1})
    program = """
with cache._open_transaction("IMMEDIATE") as connection:
    # Larger than SQLite's page cache, so uncommitted pages reach the file.
    connection.execute("UPDATE annotations SET value = randomblob(20000000)")
    os.kill(os.getpid(), 9)
"""
    assert start_writer(cache_path, program).wait() == -signal.SIGKILL
    AnnotationCache(cache_path).put("x", {"new": 2})
    assert AnnotationCache(cache_path).get("x", ["old", "new", "absent"]) == {"old": 1, "new": 2}


@pytest.mark.parametrize(
    ("statement", "cause"),
    [("PRAGMA user_version = 99", "format 99.*upgrade"), ("PRAGMA application_id = 0", "another")],
)
def test_newer_or_foreign_database_is_refused(cache_path, statement, cause):
    AnnotationCache(cache_path).put("x", {})
    with closing(sqlite3.connect(cache_path)) as connection:
        connection.execute(statement)
    with pytest.raises(InputError, match=cause):
        AnnotationCache(cache_path).put("x", {"text": 1})


def test_annotate_writes_graphs_and_prints_coverage(allennlp, write_rows, tmp_path, capsys):
    allennlp(
        "annotate", write_rows(EXAMPLES), "--output-file", output := tmp_path / "new/graphs.jsonl"
    )
    summary = json.loads(capsys.readouterr().out)
    assert (summary["rows"], summary["has_wh_node"], summary["answer_in_node"]) == (3, 2 / 3, 0.5)
    records = [json.loads(line) for line in output.read_text().splitlines()]
    assert [(record["id"], record["question"]["wh"]) for record in records] == [
        ("a", 0),
        (2, None),
        (3, 0),
    ]
    node = records[0]["context"]["nodes"][0]
    assert (node["start"], node["end"], node["text"], node["role"]) == (2, 5, "Ada", "ARG0")


def test_annotate_resumes_with_the_reader_of_a_training_config(allennlp, write_rows, monkeypatch):
    config = write_rows([{"dataset_reader": {"graphs": {"frames": "recording"}}}], "my.jsonnet")
    monkeypatch.setattr(pipeline, "BATCH_CHARACTERS", 1)
    monkeypatch.setattr(RecordingFrames, "failing_text", "Bo sang.")
    with pytest.raises(MemoryError):
        allennlp("annotate", write_rows(EXAMPLES), "--config", config)
    monkeypatch.setattr(RecordingFrames, "failing_text", None)
    RecordingFrames.annotated_texts.clear()
    allennlp("annotate", write_rows(EXAMPLES), "--config", config)
    assert sorted(RecordingFrames.annotated_texts) == ["Bo sang.", "Who sang?"]


def test_annotate_overwrites_neither_its_input_nor_its_cache(allennlp, write_rows, cache_path):
    for output in (input_path := write_rows(EXAMPLES), cache_path):
        with pytest.raises(SystemExit, match="is an input"):
            allennlp("annotate", input_path, "--output-file", output)
    with pytest.raises(SystemExit, match=r"graph cache .*rows\.jsonl: file is not a database"):
        allennlp("annotate", input_path, "-o", json.dumps({"cache": input_path}))


def test_edge_limit_error_names_the_example(allennlp, write_rows):
    input_path = write_rows([EXAMPLES[0], {"question": "Who?", "context": "It fell. " * 1100}])
    with pytest.raises(SystemExit, match=r"line 2: id 2: .* more than 500,000 edges"):
        allennlp("annotate", input_path)
