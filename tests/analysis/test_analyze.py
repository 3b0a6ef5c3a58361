"""`allennlp analyze`, on predictions whose tables can be computed by hand."""

import csv
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from prediction_helpers import make_answer_row, make_selection_row
from scipy.stats import norm

from rationale_plugins.analysis.plots import estimate_density

pytestmark = pytest.mark.usefixtures("temporary_working_directory")


@pytest.fixture
def run_analysis(allennlp, write_rows):
    """Run an analysis on (name, rows) pairs, and return the CSV's values by row and column."""
    file_indices = count()

    def run_command(analysis, *files, flags=()):
        arguments = [
            f"{name}={write_rows(rows, f'{next(file_indices)}.jsonl')}" for name, rows in files
        ]
        allennlp("analyze", analysis, *arguments, *flags)
        rows = csv.DictReader(Path(f"analysis/{analysis}.csv").read_text().splitlines())
        return {
            row[""]: {key: round(float(value), 1) for key, value in row.items() if key and value}
            for row in rows
        }

    return run_command


def make_selections(labels, gold_labels="yyyy", **fields):
    """Build a prediction per character of `labels`: "y" for yes and "n" for no."""
    names = {"y": "yes", "n": "no"}
    pairs = enumerate(zip(gold_labels, labels, strict=True))
    return [
        make_selection_row(i, names[gold], names[label], **fields) for i, (gold, label) in pairs
    ]


def make_aligned_answer(row_id, text, gap=0.0, **fields):
    node = {"text": text, "start": 0, "end": len(text)}
    alignment = {"alignment": [{"question": node, "context": node, "score": 0.0}], "worst_gap": gap}
    return make_answer_row(
        row_id, text, method="alignment", wh_link=0, weakest_link=0, **alignment | fields
    )


ALL_CORRECT = make_selections("yyyy")


def test_files_with_the_same_name_are_averaged_as_seeds(run_analysis):
    blackbox = make_selections("ynnn", rationale=None)
    files = ("A", ALL_CORRECT), ("A", make_selections("yynn")), ("B", blackbox)
    table = run_analysis("scores", *files, flags=["--metrics", "accuracy", "accuracy_full"])
    assert table["A"] == {
        "Accuracy": 75,
        "Accuracy deviation": 25,
        "Acc. Full": 75,
        "Acc. Full deviation": 25,
    }
    assert table["B"] == {"Accuracy": 25}
    assert "| A | 75.0 ± 25.0 |" in Path("analysis/scores.md").read_text()
    assert run_analysis("seeds", *files)["A, seed 2"]["Accuracy"] == 50


def test_recall_and_rationale_precision_by_label(run_analysis):
    rows = [*make_selections("yyn", "yny"), make_selection_row(9, "yes", "yes", (1,))]
    assert run_analysis("labels", ("A", rows))["A"]["Recall yes"] == 66.7
    expected = {"yes, predicted yes": 50, "yes, predicted no": 100, "no, predicted yes": 100}
    assert run_analysis("precision", ("A", rows)) == {"A": expected}


def test_subsets_group_examples_by_number_of_correct_seeds(run_analysis):
    first, second = make_selections("yynn"), make_selections("ynyn")
    table = run_analysis("subsets", ("U", first), ("U", second), ("B", first))
    assert table["Rows"] == {"2/2": 1, "1/2": 2, "0/2": 1}
    assert table["B: F1 yes"] == {"2/2": 100, "1/2": 66.7, "0/2": 0}


def test_agreement_and_rationale_lengths(run_analysis):
    rows = make_selections("yyyn")
    rows[:2] = make_selection_row(0, "yes", "yes", (0, 1)), make_selection_row(1, "yes", "yes", ())
    table = run_analysis("agreement", ("A", ALL_CORRECT), ("B", rows))
    assert table == {"A and B": {"Same label": 75, "Of those, same rationale": 33.3}}
    expected_lengths = {"The query alone": 25, "One sentence": 50, "Two": 25}
    assert run_analysis("lengths", ("B", rows)) == {"B": expected_lengths}


def test_stability_separates_shared_and_added_sentences(run_analysis):
    no, yes = {"yes": 0.1, "no": 0.9}, {"yes": 0.9, "no": 0.1}
    probes = {"rationale_alone": yes, "without_rationale": no, "each_sentence": [no, yes]}
    pairs = make_selections("yyyy", rationale=(0, 2), probes=probes)
    singles = make_selections("yyyn", rationale=(2,))
    assert run_analysis("stability", ("S", pairs), ("U", singles)) == {
        "The shared sentence": {"yes": 100},
        "The added sentence": {"yes": 0},
        "Rows": {"yes": 3},
    }
    with pytest.raises(SystemExit, match="predict with --probe"):
        run_analysis("stability", ("S", make_selections("yyyy", rationale=(0, 2))), ("U", singles))


def test_selection_figures_have_a_table_and_an_image(run_analysis):
    table = run_analysis("curves", ("A@1000", ALL_CORRECT), ("A@50", make_selections("ynnn")))
    assert list(table["A"].items()) == [("50 rows", 25), ("1,000 rows", 100)]
    rows = make_selections("yyyy", rationale=(1,), sentence_logits=[0, 3, -1], query="b e || e f")
    assert list(run_analysis("logits", ("A", rows))["A"].values()) == [100, 25, 0]
    assert list(run_analysis("overlap", ("A", rows))["A"].values()) == [50, 100]
    for name in ("curves", "logits", "overlap"):
        assert Path(f"analysis/{name}.png").read_bytes().startswith(b"\x89PNG")


def test_density_is_the_mean_of_gaussian_kernels_with_x_along_columns():
    points, grid = np.array([[0.1, 0.8], [0.1, 0.8], [0.6, 0.3]]), np.linspace(0, 1, 5)
    kernels = [np.outer(norm.pdf(grid, y, 0.2), norm.pdf(grid, x, 0.2)) for x, y in points]
    assert estimate_density(points, grid, 0.2) == pytest.approx(np.mean(kernels, 0))


def test_ablations_count_only_adversarial_wh_questions(run_analysis):
    aligner = [make_aligned_answer("a", "hen"), make_aligned_answer("a-1", "red fox")]
    aligner.append(make_answer_row("a-2", "hen"))
    baseline = [
        make_answer_row("a", "hen"),
        make_answer_row("a-1", "fox"),
        make_answer_row("a-2", "red fox"),
    ]
    table = run_analysis("ablations", ("Aligner", aligner), ("Baseline", baseline))
    assert table == {"Aligner": {"Ans. in wh": 100, "F1": 100}, "Baseline": {"F1": 66.7}}
    assert run_analysis("robustness", ("Aligner", aligner)) == {"Aligner": {"F1": 50}}
    expected = {"F1": 33.3, "Adversarial F1": 50, "Worst-case F1": 0}
    assert run_analysis("adversarial", ("Aligner", aligner)) == {"Aligner": expected}


def test_triggers_count_only_questions_whose_context_changed(run_analysis):
    unchanged = make_aligned_answer(2, "red fox", question="What ran?")
    plain = [make_aligned_answer(1, "red fox"), unchanged]
    triggered = [make_aligned_answer(1, "fox", context="A red fox, ha ha."), unchanged]
    table = run_analysis("triggers", ("A:plain", plain), ("A:triggered", triggered))
    assert table == {"who": {"Rows": 1, "A: normal": 100, "A: trigger": 66.7, "A: drop": 33.3}}


def test_coverage_ranks_by_gap_or_posterior_and_an_abstaining_system_is_a_point(run_analysis):
    texts = ["hen"] * 3 + ["red fox"] * 2
    table = run_analysis(
        "coverage",
        ("Aligner", [make_aligned_answer(i, text, gap=-i) for i, text in enumerate(texts)]),
        ("Baseline", [make_answer_row(i, text, posterior=-i) for i, text in enumerate(texts)]),
        ("Strict", [make_aligned_answer(i, text if i > 1 else "") for i, text in enumerate(texts)]),
    )
    assert list(table["Aligner"].values()) == [100, 100, 66.7, 50, 40]
    assert list(table["Baseline"].values()) == [0, 0, 0, 25, 40]
    assert table["Strict"] == {"Answered": 60, "F1 on those": 66.7}


def test_system_name_is_escaped_and_a_rerun_replaces_the_outputs(run_analysis):
    run_analysis("curves", ("A@5", ALL_CORRECT))
    name = "+1|<b>$x^{$"
    assert list(run_analysis("curves", (f"{name}@5", ALL_CORRECT))) == [f"'{name}"]
    assert r"| +1\|\<b\>\$x^{\$ |" in Path("analysis/curves.md").read_text()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("curves.csv", b",loss\n0,1.5\n"),
        ("curves.md", b"|  | a |\n\nMy notes.\n"),
        ("curves.png", b"\x89PNG a photograph"),
        ("curves.pdf", b"%PDF a paper"),
    ],
)
def test_existing_file_of_another_type_is_not_overwritten(run_analysis, name, content):
    Path("analysis").mkdir()
    (path := Path("analysis", name)).write_bytes(content)
    with pytest.raises(SystemExit, match=f"{name} exists and is not"):
        run_analysis("curves", ("A@5", ALL_CORRECT))
    assert list(Path("analysis").iterdir()) == [path]
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("analysis", "files", "message"),
    [
        ("agreement", [("A", ALL_CORRECT)], "2 systems"),
        ("agreement", [("A", ALL_CORRECT), ("B", ALL_CORRECT[:1])], "same rows"),
        ("coverage", [("A", ALL_CORRECT)], "holds labels"),
        ("curves", [("A", ALL_CORRECT)], "no training size"),
        ("precision", [("A:x", ALL_CORRECT), ("A:y", ALL_CORRECT)], "one test set"),
    ],
)
def test_incompatible_files_are_rejected(run_analysis, analysis, files, message):
    with pytest.raises(SystemExit, match=message):
        run_analysis(analysis, *files)
