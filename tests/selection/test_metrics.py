"""Selection metrics against scikit-learn and worked examples."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score

from rationale_plugins.selection.metrics import SelectionMetrics


def accumulate_metrics(examples):
    metrics = SelectionMetrics()
    for example in examples:
        metrics.add_example(*example)
    return metrics


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("abc")), min_size=1))
def test_label_metrics_match_scikit_learn(pairs):
    gold, predicted = zip(*pairs, strict=True)
    metrics = accumulate_metrics((*pair, [(0,)], None) for pair in pairs)
    assert metrics.compute_metrics() == pytest.approx(
        {
            "accuracy": accuracy_score(gold, predicted),
            "macro_f1": f1_score(gold, predicted, average="macro"),
            "coverage": 1,
            "answered_accuracy": accuracy_score(gold, predicted),
        }
    )


def test_rationale_metrics_match_worked_examples():
    examples = [
        ("a", "a", [(0, 1), (3,)], (3,)),  # An exact match of the second alternative.
        ("a", "a", [(0, 1, 2, 3)], (0,)),  # A partial match.
        ("a", "b", [(2,)], (2,)),  # Correct evidence, incorrect label.
        ("b", "b", [(1,)], ()),  # The query alone.
        ("b", "b", [(0,), (0, 1, 2, 3)], (0, 1)),  # A tie in F1, so the first counts.
        ("b", "b", [], (0,)),  # No evidence, so only the label counts.
    ]
    metrics = accumulate_metrics(examples[:2])
    metrics.merge_sums(accumulate_metrics(examples[2:]))
    precision, recall = 3.5 / 5, 3.25 / 5
    assert metrics.compute_metrics() == pytest.approx(
        {
            "accuracy": 5 / 6,
            "coverage": 1,
            "answered_accuracy": 5 / 6,
            "macro_f1": (4 / 5 + 6 / 7) / 2,
            "rationale_precision": precision,
            "rationale_recall": recall,
            "rationale_f1": 2 * precision * recall / (precision + recall),
            "accuracy_full": 1 / 5,
            "accuracy_part": 3 / 5,
            "evidence_precision": 4 / 5,
        }
    )


def test_abstention_is_an_error_but_not_a_class():
    metrics = accumulate_metrics([("a", "a", [], ()), ("a", None, [], ()), ("b", "b", [], ())])
    assert metrics.compute_metrics() == pytest.approx(
        {"accuracy": 2 / 3, "macro_f1": 5 / 6, "coverage": 2 / 3, "answered_accuracy": 1}
    )
