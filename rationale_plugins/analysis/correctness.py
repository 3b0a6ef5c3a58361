"""Compares predictions with the gold labels and answers that they contain."""

from typing import NamedTuple

from rationale_plugins.alignment.metrics import AnswerMetrics, compute_squad_scores, contains_answer
from rationale_plugins.formats.fields import normalize_label
from rationale_plugins.formats.predictions import (
    AnswerPrediction,
    Prediction,
    ResponsePrediction,
    SelectionPrediction,
)
from rationale_plugins.selection.metrics import SelectionMetrics
from rationale_plugins.verification.metrics import ResponseMetrics, find_correct_labels

MIN_CORRECT_F1 = 0.5


class Correctness(NamedTuple):
    # None if there is no gold, or the model abstained without predicting `no_answer`.
    is_correct: bool | None = None
    # Correct, but from no gold evidence, or with no word of the answer in the wh-aligned node.
    # None if the prediction is not correct, or there is no gold evidence or alignment to compare.
    has_wrong_reason: bool | None = None


def grade_prediction(prediction: Prediction) -> Correctness:
    """Return whether `prediction` is correct, and whether its evidence disagrees with the gold."""
    if isinstance(prediction, AnswerPrediction) and prediction.no_answer:
        return Correctness(None if prediction.gold_answers is None else not prediction.gold_answers)
    if prediction.abstained:
        return Correctness()
    if isinstance(prediction, AnswerPrediction):
        return _grade_answer(prediction)
    if isinstance(prediction, ResponsePrediction):
        correct_labels = find_correct_labels(prediction.gold_label or "")
        return Correctness(prediction.label in correct_labels if correct_labels else None)
    return _grade_selection(prediction)


class PredictionMetrics:
    """The metrics of `allennlp evaluate`, over the predictions that contain their gold."""

    def __init__(self) -> None:
        self._selection_metrics, self._answer_metrics = SelectionMetrics(), AnswerMetrics()
        self._response_metrics = ResponseMetrics()
        self.row_count = self.graded_count = self.unknown_label_count = self._answered_count = 0

    def add_prediction(self, prediction: Prediction) -> None:
        """Count `prediction`, and score it if it can be graded."""
        self.row_count += 1
        self._answered_count += not prediction.abstained
        if isinstance(prediction, AnswerPrediction):
            if prediction.gold_answers is not None:
                self.graded_count += 1
                self._answer_metrics.add_prediction(
                    prediction.answer,
                    prediction.gold_answers,
                    prediction.abstained,
                    prediction.is_aligned,
                    prediction.answer_node_text,
                )
        elif isinstance(prediction, ResponsePrediction):
            self._response_metrics.add_claims(prediction)
            if prediction.gold_label and find_correct_labels(prediction.gold_label):
                self.graded_count += 1
                self._response_metrics.add_gold(
                    prediction, prediction.gold_label, prediction.gold_spans
                )
            else:
                self.unknown_label_count += prediction.gold_label is not None
        elif (gold_label := _get_known_gold_label(prediction)) is not None:
            self.graded_count += 1
            label = None if prediction.abstained else normalize_label(prediction.label or "")
            evidence = [tuple(indices) for indices in prediction.gold_evidence or () if indices]
            self._selection_metrics.add_example(
                gold_label, label, evidence, prediction.selected_indices
            )
        elif prediction.gold_label is not None:
            self.unknown_label_count += 1

    def compute_values(self) -> dict[str, float]:
        """Return the metrics by name. `coverage` needs no gold, so it is over all rows."""
        return (
            self._selection_metrics.compute_metrics()
            | self._answer_metrics.compute_metrics()
            | self._response_metrics.compute_metrics()
            | {"coverage": self._answered_count / self.row_count}
        )


def _grade_answer(prediction: AnswerPrediction) -> Correctness:
    gold_answers, node_text = prediction.gold_answers, prediction.answer_node_text
    if gold_answers is None:
        return Correctness()
    is_correct = compute_squad_scores(prediction.answer, gold_answers)[1] >= MIN_CORRECT_F1
    if not is_correct or node_text is None:
        return Correctness(is_correct)
    node_f1 = compute_squad_scores(node_text, gold_answers)[1]
    return Correctness(True, not (node_f1 or contains_answer(node_text, gold_answers)))


def _grade_selection(prediction: SelectionPrediction) -> Correctness:
    if (gold_label := _get_known_gold_label(prediction)) is None:
        return Correctness()
    is_correct = normalize_label(prediction.label or "") == gold_label
    gold_indices, selected_indices = prediction.gold_indices, prediction.selected_indices
    if not is_correct or not gold_indices or selected_indices is None:
        return Correctness(is_correct)
    return Correctness(True, gold_indices.isdisjoint(selected_indices))


def _get_known_gold_label(prediction: SelectionPrediction) -> str | None:
    """Return the normalized gold label, or None if it is absent or not a label of the model."""
    if prediction.gold_label is None:
        return None
    gold_label = normalize_label(prediction.gold_label)
    return gold_label if gold_label in map(normalize_label, prediction.logits) else None
