"""`allennlp score`, against values computed by hand and against other scorers."""

import json
import math
import random
from pathlib import Path

import pytest
from conftest import REAL_DATA
from prediction_helpers import SENTENCES, make_answer_row, make_selection_row
from sklearn.metrics import precision_recall_fscore_support
from tiny import FIXTURES

from rationale_plugins.analysis import records
from rationale_plugins.analysis.eraser_metrics import compute_auprc

pytestmark = pytest.mark.usefixtures("temporary_working_directory")


@pytest.fixture
def run_score(allennlp, capsys):
    def run_command(*arguments, samples=0):
        capsys.readouterr()
        allennlp("score", *arguments, "--samples", samples, "--output-file", "-")
        return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    return run_command


@pytest.fixture
def write_gold(write_rows):
    """Write two rows on one document of 10 tokens. The evidence is 0-3, then 4-6 and 8-9."""

    def write_files(first_label="yes", second_label="yes"):
        write_rows([{"docid": "d", "document": "\n".join(SENTENCES)}], "docs.jsonl")
        annotations = [
            ("r1", first_label, [(0, 3)]),
            ("r2", second_label, [(4, 6), (8, 9), (9, 9)]),
        ]
        rows = [
            {"annotation_id": row_id, "query": "q", "classification": label}
            | {"evidences": [[span] for span in make_token_spans(spans)]}
            for row_id, label, spans in annotations
        ]
        return write_rows(rows, "gold.jsonl")

    return write_files


def make_token_spans(spans):
    return [{"docid": "d", "start_token": start, "end_token": end} for start, end in spans]


def make_eraser_row(row_id, spans, label="yes", **fields):
    rationale = {"docid": "d", "hard_rationale_predictions": make_token_spans(spans)}
    return {"annotation_id": row_id, "classification": label, "rationales": [rationale], **fields}


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def assert_metrics(result, expected):
    assert {name: result["metrics"][name] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_eraser_metrics_match_hand_computed_values(run_score, write_gold, write_rows):
    class_scores = {
        "classification_scores": {"yes": 0.9, "no": 0.1},
        "comprehensiveness_classification_scores": {"yes": 0.4, "no": 0.6},
        "sufficiency_classification_scores": {"yes": 0.8, "no": 0.2},
    }
    rows = [
        make_eraser_row("r2", [(4, 5), (6, 10)], "NO", **class_scores),
        make_eraser_row("r1", [(0, 4)], "Yes", **class_scores),
    ]
    expected = {
        "accuracy": 1 / 2,
        "iou_precision": (1 + 1 / 2) / 2,
        "iou_recall": (1 + 1 / 3) / 2,
        "iou_f1": 12 / 17,
        "iou_micro_f1": 2 * 2 / (3 + 4),
        "token_f1": (6 / 7 + 4 / 8) / 2,
        "token_micro_f1": 2 * 5 / (9 + 6),
        "comprehensiveness": (0.5 - 0.5) / 2,
        "sufficiency": (0.1 - 0.1) / 2,
        "rationale_precision": (1 + 1 / 2) / 2,
    }
    assert_metrics(run_score(write_rows(rows), write_gold()), expected)
    assert_metrics(run_score(write_rows(rows[1:]), write_gold()), {"comprehensiveness": 0.5})


def test_auprc_is_trapezoidal_with_one_point_per_distinct_score():
    # The (recall, precision) points are (0, 1), (1/2, 1), (1, 2/3) and (1, 1/2).
    expected = 1 / 2 + (1 + 2 / 3) / 2 / 2
    assert compute_auprc([0.9, 0.5, 0.5, 0.1], {0, 1}) == pytest.approx(expected)


@pytest.mark.skipif(not (REAL_DATA and (REAL_DATA / "reference").is_dir()), reason="no real data")
def test_movies_metrics_match_the_official_scorer(run_score):
    directory = REAL_DATA / "reference"
    result = run_score(directory / "movies_test_predictions.jsonl", REAL_DATA / "movies/test.jsonl")
    official = json.loads((directory / "movies_test_scores.json").read_text())
    expected = {
        "iou_f1": official["iou_scores"][0]["macro"]["f1"],
        "iou_micro_f1": official["iou_scores"][0]["micro"]["f1"],
        "token_f1": official["token_prf"]["instance_macro"]["f1"],
        "token_micro_f1": official["token_prf"]["instance_micro"]["f1"],
        "token_auprc": official["token_soft_metrics"]["auprc"],
    }
    assert_metrics(result, expected)


def test_export_round_trips_and_an_empty_rationale_is_a_miss(run_score, write_gold, write_rows):
    path = write_rows(
        [make_selection_row("r1", "yes", "no", ()), make_selection_row("r2", "no", "no", (1, 2))]
    )
    gold_path = write_gold("Yes", "NO")
    metrics = run_score(path, gold_path, "--export", "eraser.jsonl")["metrics"]
    rows = read_jsonl("eraser.jsonl")
    spans = [row["rationales"][0]["hard_rationale_predictions"] for row in rows]
    offsets = [[tuple(span.values()) for span in row_spans] for row_spans in spans]
    assert offsets == [[(0, 0)], [(4, 6), (6, 10)]]
    assert [row["classification"] for row in rows] == ["NO", "NO"]
    assert metrics["iou_precision"] == (0 + 1 / 2) / 2
    assert run_score("eraser.jsonl", gold_path)["metrics"] == metrics


def test_export_writes_a_numeric_gold_label_as_a_number(run_score, write_gold, write_rows):
    path = write_rows([make_eraser_row("r1", [], "1"), make_eraser_row("r2", [], "0")])
    run_score(path, write_gold(0, 1), "--export", "eraser.jsonl")
    assert [row["classification"] for row in read_jsonl("eraser.jsonl")] == [1, 0]


@pytest.mark.parametrize(
    ("second_row", "message"),
    [
        (make_selection_row("r2", "yes", "no"), r"gold.jsonl, line 2: .*\['yes'\].*'no'"),
        (make_selection_row("r2", "yes", "yes", abstained=True), "line 2: .*'r2' has None"),
        (
            make_selection_row("r2", "yes", "yes") | {"sentence_scores": [math.nan] * 3},
            "line 2: .*finite",
        ),
    ],
)
def test_export_rejects_rows_that_crash_the_eraser_scorer(
    run_score, write_gold, write_rows, second_row, message
):
    path = write_rows([make_selection_row("r1", "yes", "yes"), second_row])
    with pytest.raises(SystemExit, match=message):
        run_score(path, write_gold(), "--export", "eraser.jsonl")
    assert not Path("eraser.jsonl").exists()


@pytest.mark.parametrize("flag", ["--output-file", "--export"])
@pytest.mark.parametrize("has_answers", [False, True])
def test_output_replaces_only_a_file_of_its_own_type(
    allennlp, write_gold, write_rows, flag, has_answers
):
    if has_answers:
        inputs = [write_rows([make_answer_row("a", "fox")])]
    else:
        inputs = [write_rows([make_eraser_row(name, []) for name in ("r1", "r2")]), write_gold()]
    for _ in range(2):
        allennlp("score", *inputs, "--samples", 0, flag, "output.json")
    for path in (*inputs, write_rows([{"name": "value"}], "config.json")):
        content = Path(path).read_bytes()
        with pytest.raises(SystemExit, match=r"is an input|exists and is not"):
            allennlp("score", *inputs, flag, path)
        assert Path(path).read_bytes() == content


def test_per_label_metrics_match_scikit_learn(run_score, write_rows):
    generator = random.Random(0)
    pairs = [generator.choices(["yes", "no"], k=2) for _ in range(40)]
    result = run_score(write_rows(make_selection_row(i, *pair) for i, pair in enumerate(pairs)))
    expected = precision_recall_fscore_support(*zip(*pairs, strict=True), average=None)[:3]
    for name, (no, yes) in zip(("precision", "recall", "f1"), expected, strict=True):
        assert_metrics(result, {f"label/no/{name}": no, f"label/yes/{name}": yes})


def test_system_that_knows_the_gold_labels_may_score_zero(run_score, write_rows):
    assert_metrics(run_score(write_rows([make_selection_row(1, "yes", "no")])), {"macro_f1": 0})


@pytest.mark.parametrize("gold_label", ["yess", "N/A"])
def test_gold_typo_or_missing_value_is_not_scored_as_a_class(run_score, write_rows, gold_label):
    rows = [
        make_selection_row(i, label, "yes") for i, label in enumerate(["yes", "yes", gold_label])
    ]
    with pytest.raises(SystemExit, match=f"line 3: the label '{gold_label}'"):
        run_score(write_rows(rows))


def test_squad_format_is_scored_by_the_three_protocols(run_score, write_rows):
    answers = {"a": "fox", "a-1": "red fox", "a-2": "hen"}
    answers |= {"b": "red fox", "c": "hen", "c-1": "red fox"}
    questions = {"a": "Who?", "b": "Name it.", "c": "When was it?"}
    gold_rows = [
        {"id": row_id, "question": questions[row_id[0]], "context": "red fox", "answers": "red fox"}
        for row_id in answers
    ]
    Path("answers.json").write_text(json.dumps(answers, indent=1))
    result = run_score("answers.json", write_rows(gold_rows), "--export", "export.json")
    expected = {
        "f1": (2 / 3 + 3) / 6,
        "adversarial_f1": 2 / 3,
        "original_f1": (2 / 3 + 1) / 3,
        "worst_f1": (0 + 1 + 1) / 3,
        "wh_f1": (2 / 3 + 2) / 5,
        "type/who/em": 1 / 3,
        "type/other/em": 1,
    }
    assert_metrics(result, expected)
    assert result["counts"]["worst_f1"] == 3
    assert "answer_in_wh" not in result["metrics"]
    assert json.loads(Path("export.json").read_text()) == answers


def test_missing_prediction_counts_as_incorrect(run_score, write_gold, write_rows):
    rows = [make_eraser_row("r1", [(0, 3)]), make_eraser_row("r9", [])]
    result = run_score(write_rows(rows), write_gold())
    assert result["missing"] == 1
    assert_metrics(result, {"accuracy": 0.5, "iou_f1": 0.5, "rationale_f1": 0.5})


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([make_eraser_row("r1", [(0, 11)])], "line 1: .* has 10 tokens"),
        ([make_eraser_row("r1", [])] * 2, "line 2: a second prediction"),
        ([make_eraser_row("x", [])], "no id in common"),
        ([{"id": "r1", "label": "True"}], r"has the labels \['True'\], and .*gold.* \['yes'\]"),
        ([make_selection_row("r1", "yes", "yes", document=["other", "text"])], "other sentences"),
        ([make_selection_row("r1", "yes", "yes", query="another")], "another query"),
        ([{"id": "r1", "sentence_spans": [], "label": "yes"}], "line 1: .*no 'probabilities'"),
        ([{"id": "r1", "guess": "yes"}], "not a prediction"),
        ([], "no predictions"),
    ],
)
def test_invalid_predictions_are_rejected(run_score, write_gold, write_rows, rows, message):
    with pytest.raises(SystemExit, match=message):
        run_score(write_rows(rows), write_gold())


def test_bug_is_not_reported_as_an_input_error(run_score, write_rows, monkeypatch):
    monkeypatch.setattr(records, "_extract_class_scores", lambda row: row["unknown key"])
    with pytest.raises(KeyError, match="unknown key"):
        run_score(write_rows([make_selection_row(1, "yes", "yes")]))


@pytest.mark.parametrize("document_count", [400, 40])
def test_interval_width_depends_on_the_document_count(run_score, write_rows, document_count):
    rows = [
        make_selection_row(i, "yes", "yes" if i % 2 else "no", document=[str(i % document_count)])
        for i in range(400)
    ]
    low, high = run_score(write_rows(rows), samples=400)["intervals"]["accuracy"]
    assert high - low == pytest.approx(2 * 1.96 * (0.25 / document_count) ** 0.5, rel=0.15)


def test_paired_test_detects_only_a_consistent_gain(run_score, write_rows, allennlp, capsys):
    def write_system(name, correct_ids):
        rows = (make_answer_row(i, "red fox" if i in correct_ids else "hen") for i in range(200))
        return write_rows(rows, name)

    baseline, improved = write_system("baseline", range(100)), write_system("improved", range(112))
    gain = run_score(improved, "--against", baseline, samples=500)["differences"]["em"]
    assert gain["value"] == pytest.approx(0.06)
    assert gain["p"] < 0.01 < gain["interval"][0]
    unrelated = write_system("unrelated", range(96, 200))
    assert run_score(unrelated, "--against", baseline, samples=500)["differences"]["em"]["p"] > 0.5
    allennlp("score", improved, "--against", baseline, "--samples", 10)
    assert "+6.00" in capsys.readouterr().out


def test_metrics_match_validation_and_sufficiency_is_zero(allennlp, run_score, train, tmp_path):
    archive, gold_path = train("fever_two_s", tmp_path / "run"), FIXTURES / "claims/val.jsonl"
    allennlp("predict", archive, gold_path, "--probe", "--output-file", "out.jsonl")
    metrics = run_score("out.jsonl", gold_path)["metrics"]
    training_metrics = json.loads((archive.parent / "metrics.json").read_text())
    for name in ("macro_f1", "rationale_f1", "accuracy_part"):
        assert metrics[name] == pytest.approx(training_metrics[f"best_validation_{name}"])
    for row in read_jsonl("out.jsonl"):
        assert row["probes"]["rationale_alone"] == pytest.approx(row["probabilities"], abs=1e-4)
        assert len(row["probes"]["each_sentence"]) == 2 * (len(row["rationale"]) == 2)
    assert abs(metrics["sufficiency"]) < 1e-5 < abs(metrics["comprehensiveness"])


def test_variant_is_detected_by_id_suffix_but_not_by_a_hyphen_alone(run_score, write_rows):
    rows = [make_answer_row("x-high-conf-turk0", "hen"), make_answer_row("1", "red fox")]
    result = run_score(write_rows([*rows, make_answer_row("1-2", "fox", question="Why?")]))
    counts = [result["counts"][f"{name}_f1"] for name in ("adversarial", "original", "worst")]
    assert counts == [1, 2, 3]
    assert_metrics(result, {"adversarial_f1": 0, "aligned": 0})


def test_external_predictions_may_be_a_json_array_in_any_letter_case(run_score, write_gold):
    fields = {"Label": "YES", "rationale": "because", "abstained": False}
    rows = [{"ID": row_id} | fields for row_id in ("r1", "r2")]
    Path("array.json").write_text(json.dumps(rows, indent=1))
    assert_metrics(run_score("array.json", write_gold()), {"accuracy": 1})


def test_extra_column_may_differ_from_a_field_only_in_letter_case(run_score, write_rows):
    row = make_selection_row(1, "yes", "yes") | {"Confidence": "high"}
    assert_metrics(run_score(write_rows([row])), {"accuracy": 1})


def test_files_with_different_examples_are_not_compared(run_score, write_rows):
    first, second = (
        write_rows([make_selection_row(1, "yes", "yes", query=name)], name) for name in "ab"
    )
    with pytest.raises(SystemExit, match="same rows"):
        run_score(first, "--against", second)
