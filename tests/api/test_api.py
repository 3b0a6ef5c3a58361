"""The Python API, and the commands on users' own files."""

import json
import subprocess
import sys
from itertools import count, islice
from pathlib import Path

import numpy as np
import pytest
from tiny import FIXTURES

import rationale_plugins as rp

pytestmark = pytest.mark.usefixtures("temporary_working_directory")
MARS = "Mars is red. It has two moons."


@pytest.fixture
def train_reviews(allennlp, bert):
    """Return a function that trains on a CSV file with non-default column names and no query."""

    def train_model(*flags):
        rows = [
            f"{index};It is {word} {index}. The sea is cold.;{word}"
            for index in range(10)
            for word in ("red", "Old")
        ]
        Path("mine.csv").write_text("\n".join(["My reviews", "Nr;Body;Stars", *rows]))
        overrides = json.dumps({"settings.encoder": bert, "settings.epochs": 1})
        allennlp("train", "my_data/reviews", "--data", "mine.csv", "-o", overrides, *flags)
        return "runs/my_data/reviews/model.tar.gz"

    return train_model


def test_package_import_does_not_import_torch():
    code = "import sys, rationale_plugins; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_results_match_predict_command(allennlp, archive):
    source = FIXTURES / "claims/new.jsonl"
    allennlp("predict", archive, source, "--output-file", "out.jsonl")
    results = list(rp.load(archive).stream(source))
    assert [result.row for result in results] == list(
        map(json.loads, Path("out.jsonl").read_text().splitlines())
    )
    assert isinstance(results[0], rp.Verdict)


def test_stream_is_lazy_and_keeps_ids_and_extra_columns(archive):
    fields = {"Claim": "Red?", "text": MARS, "topic": "space"}
    rows = (fields | {"id": index, "score": index} for index in count())
    results = list(islice(rp.load(archive).stream(rows, batch_size=2), 3))
    assert [(result.id, result.extra) for result in results] == [
        (index, {"topic": "space", "input_score": index}) for index in range(3)
    ]


def test_rationale_names_source_document(get_nli_path):
    documents = {"empty": "", "mars.txt": f"  {MARS}", "sea.txt": "The sea is cold"}
    model, sources = rp.load(get_nli_path("bert")), set()
    for claim in ("Mars is red", "The sea is cold", "It has two moons"):
        for sentence in model(claim, documents).rationale:
            assert documents[sentence.source][sentence.start : sentence.end] == sentence.text
            sources.add(sentence.source)
    assert sources == {"mars.txt", "sea.txt"}
    assert "<h3" in model("Red?", documents)._repr_html_()


def test_missing_required_query_raises_input_error(archive):
    with pytest.raises(rp.InputError, match=r"row 1 .* no 'query' field, and this model needs one"):
        rp.load(archive)(MARS)
    assert "Mars" not in (archive.parent / "vocabulary/queries.txt").read_text()


def test_constant_training_query_is_default(train, write_rows, tmp_path):
    path = write_rows(
        [{"query": "Is it\ngood?", "document": MARS, "label": label} for label in "ab"]
    )
    model = rp.load(
        train("movies_vote_u", tmp_path / "run", settings__train=path, settings__validation=path)
    )
    assert model(MARS).row == model("Is it\ngood?", MARS).row


def test_train_predict_and_evaluate_on_csv(allennlp, train_reviews, capsys, monkeypatch):
    with pytest.raises(
        SystemExit, match=r"^error: mine.csv: found no header.*--column document=NAME$"
    ):
        train_reviews()
    # The failed run does not block a new one in the same directory.
    archive = train_reviews("--column", "document=body", "--column", "label=stars")
    stdout, stderr = capsys.readouterr()
    assert "Accuracy" in stdout
    assert len(stdout.splitlines()) < 15
    assert "INFO" not in stdout + stderr
    assert "Warning" not in stderr
    assert "INFO" in Path(archive).with_name("out.log").read_text()

    Path("new.tsv").write_text("Text\tNr\nIt is \x1b[31mred.\t5\n")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    allennlp("predict", archive, "new.tsv", "--column", "document=text")
    stdout = capsys.readouterr().out
    assert ">> It is \\x1b[31mred. (+100%)" in stdout
    assert "Nr: 5" in stdout
    with pytest.raises(SystemExit, match="no 'No' field"):
        allennlp("predict", archive, "new.tsv", "--column", "document=text", "--column", "id=No")
    assert rp.load(archive)("It is red.").label in ("red", "Old")
    allennlp("evaluate", archive, "mine.csv")
    assert json.loads(capsys.readouterr().out)["coverage"] == 1


def test_train_question_answering_on_tsv(allennlp, get_qa_path):
    rows = [
        json.loads(line) for line in (FIXTURES / "questions/val.jsonl").read_text().splitlines()
    ]
    lines = [f"{row['question']}\t{row['context']}\t{row['answers'][0]}" for row in rows]
    Path("mine.tsv").write_text("\n".join(["question\tpassage\tanswer", *lines]))
    overrides = json.dumps({"settings.reader": get_qa_path("bert"), "settings.epochs": 1})
    allennlp("train", "my_data/questions", "--data", "mine.tsv", "-o", overrides)
    question, context = "Who built the mill?", "Ada built the mill. It fell in 1854."
    answer = rp.load("runs/my_data/questions")(question, context, explain="1854")
    assert context[answer.start : answer.end] == answer.answer
    assert [question[link.question.start : link.question.end] for link in answer.alignment] == [
        "Who",
        "built",
        "the mill",
    ]
    assert answer.explained.alignment[0].context.text == "in 1854"
    assert answer.weakest_link.context.text in str(answer).split("weakest")[0].splitlines()[-1]
    assert not Path("data").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["predict", "runs/demo/model.tar.gz", "x.csv"], "`allennlp train demo` makes it"),
        (["predict", FIXTURES / "README.md", "x.csv"], "not a model's archive"),
        (["predict", None, "x.csv"], "x.csv: No such file"),
        (["predict", None, "x.csv", "-o", "{oops"], "ERROR"),
        (["predict", None, "x.csv", "-o", '{"modle.k": 1}'], "modle.k"),
        (["predict", None, "x.csv", "-o", '{"model.temperature": "hot"}'], "temperature"),
        (["predict", None, "x.csv", "--column", "text"], "ROLE=NAME"),
        (["evaluate", None, "x.csv", "--min-precision", "95"], "from 0 to 1"),
        (["predict", None, "x.csv", "-o", "[1]"], "takes a JSON object"),
        (["predict", None, "x.csv", "--cuda-device", "99"], "no GPU 99"),
        (["predict", None, "x.csv", "--output-file", "y.csv"], "predictions are JSONL"),
        (["predict", FIXTURES, "x.csv"], "is not a run directory"),
        (["train", "my_data/claims"], "name your file with --data"),
        (
            ["report", FIXTURES / "claims/new.jsonl"],
            "line 1: not a row that `allennlp predict` wrote",
        ),
    ],
)
def test_user_error_prints_single_line(allennlp, archive, arguments, message):
    with pytest.raises(SystemExit, match=f"^error: [^\n]*{message}[^\n]*$"):
        allennlp(*(argument or archive for argument in arguments))


def test_failed_forced_run_keeps_previous_archive(train_reviews):
    column_flags = ("--column", "document=body", "--column", "label=stars")
    before = Path(archive := train_reviews(*column_flags)).read_bytes()
    with pytest.raises(SystemExit, match="found no header"):
        train_reviews("--force")
    with pytest.raises(SystemExit, match="is an input of this run"):
        train_reviews("--force", *column_flags, "-o", json.dumps({"settings.encoder": archive}))
    assert Path(archive).read_bytes() == before
    assert [path.name for path in Path("runs/my_data").iterdir()] == ["reviews"]


def test_calibration_keeps_classifier_for_any_label_case(train, archive, bert, write_rows):
    path = write_rows([{"query": "Red?", "document": MARS, "label": "supports"}])
    settings = {"settings.epochs": 0, "settings.validation": path}
    calibrated_archive = train(
        "demo",
        Path("run"),
        settings__encoder=str(archive),
        dataset_reader__query_first=True,
        **settings,
    )
    before, after = (
        rp.load(source)("Red?", MARS).row["logits"] for source in (archive, calibrated_archive)
    )
    assert {label.upper(): value for label, value in after.items()} == before
    settings["settings.validation"] = str(FIXTURES / "claims/val.jsonl")
    with pytest.raises(SystemExit, match="must start from a trained model"):
        train("demo", Path("other"), **settings)


def test_report_accepts_numpy_values_and_unknown_labels(allennlp, archive):
    rows = [
        {"query": np.str_("Red?"), "text": MARS, "label": label, "note": "\ud83d"}
        for label in (np.nan, "true")
    ]
    results = list(rp.load(archive).stream(rows))
    assert [result.id for result in results] == [1, 2]
    rp.save_report(results, "report.html")
    assert "Gold label not one of the model" in Path("report.html").read_text()
    assert "Accuracy" not in Path("report.html").read_text()
    allennlp("predict", archive, FIXTURES / "claims/new.csv", "--output-file", "out.jsonl.gz")
    allennlp("report", "out.jsonl.gz")
    assert "Gold label not one of the model" not in Path("report.html").read_text()
