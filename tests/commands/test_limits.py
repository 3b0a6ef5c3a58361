"""Oversized and malformed input, under memory and CPU time limits."""

import json
import multiprocessing
import resource
from pathlib import Path

import pytest
from answer_helpers import build_graphs
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from prediction_helpers import make_answer_row, make_selection_row

import rationale_plugins as rp
from rationale_plugins.alignment.dataset_readers.questions import QuestionGraphsReader
from rationale_plugins.analysis import files, scores
from rationale_plugins.common.errors import InputError
from rationale_plugins.formats import ontogum, propbank
from rationale_plugins.formats.questions import read_questions
from rationale_plugins.formats.selection import read_examples
from rationale_plugins.graphs.pipeline import GraphPipeline

pytestmark = pytest.mark.usefixtures("temporary_working_directory")


def assert_rejected_within_limits(function, cause):
    def run_with_limits():
        size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + (1 << 30),) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
        with pytest.raises(InputError, match=cause):
            function()

    (child := multiprocessing.get_context("fork").Process(target=run_with_limits)).start()
    child.join()
    assert child.exitcode == 0


needs_linux = pytest.mark.skipif(not Path("/proc/self").exists(), reason="it reads /proc")


@needs_linux
@pytest.mark.parametrize(
    ("sentences", "cause"),
    [(1500, "limit is 1,000,000"), (20_001, "limit is 20,000"), (3_000_000, "limit of 16 MiB")],
)
def test_oversized_document_is_rejected(archive, write_rows, sentences, cause):
    model = rp.load(archive, overrides={"model.max_sentences": 2})
    path = write_rows([{"query": "a", "document": ["b c"] * sentences}])
    assert_rejected_within_limits(lambda: list(model.stream(path)), f"line 1: .*{cause}")


@needs_linux
@pytest.mark.parametrize(
    ("question", "context", "cause"),
    [
        ((20_000, "Who ran?"), (1, "I ran. "), "limit is 100,000"),
        ((60, "Who saw Ada? "), (1, "I ran."), "question has .* nodes"),
        ((1, "Who ran?"), (3000, "Dogs ate it.\n"), "context has .* nodes|edges"),
    ],
)
def test_oversized_question_is_rejected(write_rows, question, context, cause):
    build_graphs("Who ran?", "I ran.")
    reader = QuestionGraphsReader(GraphPipeline(cache=None))
    row = {"question": question[0] * question[1], "context": context[0] * context[1], "answers": []}
    assert_rejected_within_limits(
        lambda: list(reader.read(write_rows([row]))), f"line 1: .*({cause})"
    )


def test_predict_keeps_the_output_before_an_invalid_row(allennlp, write_rows):
    rows = [{"query": "a", "document": ["b"], "label": label} for label in "xy"]
    paths = {"settings.train": write_rows(rows), "settings.validation": None}
    allennlp("train", "fever_majority", "-o", json.dumps(paths))
    lines = [json.dumps(rows[0])] * 100_000
    lines[9_998] = lines[0][:-1]
    Path("many.jsonl").write_text("\n".join(lines))
    with pytest.raises(SystemExit, match=r"many\.jsonl, line 9999: not valid JSON"):
        allennlp("predict", "runs/fever_majority", "many.jsonl", "--output-file", "out.jsonl")
    assert len(Path("out.jsonl").read_text().splitlines()) == 9_998


def score_predictions(path):
    return scores.compute_metrics(files.read_records(path))


def score_eraser_predictions(path):
    return scores.compute_metrics(files.read_records(path, "gold.jsonl"))


SPAN = {"docid": "d", "start_token": 0, "end_token": 1}
ERASER = {
    "annotation_id": "d",
    "query": "q",
    "classification": "x",
    "docids": ["d"],
    "evidences": [[SPAN]],
}
QUESTION = {"id": "a", "question": "Who?", "answers": [{"text": "Ada", "answer_start": 0}]}
DETECTED = {
    "qid": "a",
    "question": "Who?",
    "answers": ["Ada"],
    "detected_answers": [{"char_spans": [[0, 2]]}],
}
RATIONALE = {"docid": "d", "hard_rationale_predictions": [SPAN], "soft_sentence_predictions": [0.5]}
VALID_ROWS = [
    (read_examples, ERASER),
    (
        read_examples,
        {"query": "q", "document": {"a": "b."}, "label": "x", "evidence": [[0], ["b"]]},
    ),
    (read_questions, {"data": [{"paragraphs": [{"context": "Ada", "qas": [QUESTION]}]}]}),
    (read_questions, {"context": "Ada", "qas": [DETECTED]}),
    (
        read_questions,
        {
            "context": "Ada",
            "question": "?",
            "answers": {"text": ["A"], "answer_start": [0]},
            "explain": "Ada",
        },
    ),
    (
        propbank.read_sentences,
        {"words": ["I", "ran"], "verbs": [{"index": 1, "tags": ["B-ARG0", "B-V"]}]},
    ),
    (ontogum.read_documents, {"sentences": [["I", "me"]], "clusters": [[[0, 0], [1, 1]]]}),
    (score_predictions, make_selection_row("a", "yes", "no")),
    (score_predictions, make_answer_row("a", "fox")),
    (
        score_eraser_predictions,
        {"annotation_id": "d", "classification": "x", "rationales": [RATIONALE]},
    ),
]
REPLACEMENT_VALUES = st.sampled_from(
    [None, True, -1, 0, 10**30, 0.5, "", "d", "\ud800", [], [[]], [None], {}, {"a": 1}]
)


def corrupt_value(value, data):
    """Return a copy of `value` with one item, at any depth, replaced or removed."""
    if not (isinstance(value, list | dict) and value) or data.draw(st.integers(0, 5)) == 5:
        return data.draw(REPLACEMENT_VALUES)
    copy = value.copy()
    key = data.draw(st.sampled_from(list(copy) if isinstance(copy, dict) else range(len(copy))))
    if data.draw(st.integers(0, 5)) == 5:
        del copy[key]
    else:
        copy[key] = corrupt_value(copy[key], data)
    return copy


@pytest.mark.parametrize(("read", "row"), VALID_ROWS)
@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_corrupted_row_parses_or_the_error_names_its_file(write_rows, read, row, data):
    if not Path("gold.jsonl").exists():
        write_rows([{"docid": "d", "document": "a b"}], "docs.jsonl")
        write_rows([ERASER], "gold.jsonl")
        assert list(read(write_rows([row])))
    try:
        list(read(write_rows([corrupt_value(row, data)])))
    except InputError as error:
        assert ".jsonl" in str(error)
