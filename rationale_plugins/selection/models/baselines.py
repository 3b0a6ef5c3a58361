"""The two baselines without an encoder: the majority label, and word overlap (section 5.4)."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from allennlp.data import Instance, Vocabulary
from allennlp.models import Model
from overrides import overrides
from torch import Tensor
from torch.nn.functional import cross_entropy

from rationale_plugins.common.distributed import gather_from_processes
from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.example import Example
from rationale_plugins.selection.classifier import Evidence, SelectionModel
from rationale_plugins.selection.metrics import SelectionMetrics
from rationale_plugins.selection.modules import overlap
from rationale_plugins.selection.modules.candidates import Candidates

_QUESTION_WEIGHTS = np.linspace(0, 1, 11)
_UNSEEN_LABEL_LOGIT = -30


class _Baseline(SelectionModel):
    encoder_blocks = ()

    def __init__(self, vocab: Vocabulary, **kwargs: Any) -> None:
        super().__init__(vocab, **kwargs)
        self.bias = torch.nn.Parameter(torch.zeros(len(self.labels)))

    @overrides(check_signature=False)
    def forward(self, rows: list[Candidates], labels: Tensor | None = None) -> dict[str, Any]:
        if self.training and labels is not None:
            raise InputError("trainer.num_epochs must be 0: this baseline takes no gradient steps")
        logits, evidence = self._compute_logits(rows)
        decisions = self._decide(rows, logits, evidence)
        if labels is None:
            return {"predictions": decisions}
        return self._scored(decisions, labels, cross_entropy(logits, labels, reduction="none"))

    def _compute_logits(self, rows: list[Candidates]) -> tuple[Tensor, list[Evidence]]:
        """Return the logits, (rows, labels), and each row's evidence."""
        raise NotImplementedError


@Model.register("majority")
class Majority(_Baseline):
    """Predicts the most frequent training label. It has no parameters of its own."""

    @overrides
    def fit_parameters(self, training: Iterable[Instance], validation: Iterable[Instance]) -> None:
        labels = torch.tensor([label for _, label in _gather_examples(training)])
        counts = labels.bincount(minlength=len(self.labels)) + 1
        self.bias.data.copy_((counts / counts.sum()).log())

    @overrides
    def _compute_logits(self, rows: list[Candidates]) -> tuple[Tensor, list[Evidence]]:
        return self.bias.expand(len(rows), -1), [Evidence()] * len(rows)


@Model.register("word_overlap")
class WordOverlap(_Baseline):
    """Logistic regression on one sentence's word overlap with the question and with the answer.

    It selects the sentence that maximizes `question_weight * question overlap + answer overlap`.
    `fit` chooses `question_weight` by validation macro F1. It has no parameters of its own.
    """

    question_weight: Tensor

    def __init__(self, vocab: Vocabulary, **kwargs: Any) -> None:
        super().__init__(vocab, **kwargs)
        self.weight = torch.nn.Parameter(torch.zeros(len(self.labels), 2))
        self.register_buffer("question_weight", torch.zeros((), dtype=torch.float64))

    @overrides
    def fit_parameters(self, training: Iterable[Instance], validation: Iterable[Instance]) -> None:
        from sklearn.linear_model import LogisticRegression

        training_set = _gather_examples(training)
        validation_set = _gather_examples(validation) or training_set
        split_counts = [
            [overlap.count_overlaps(example) for example, _ in split]
            for split in (training_set, validation_set)
        ]
        best_f1 = -1.0
        for weight in _QUESTION_WEIGHTS:
            training_features, validation_features = (
                [overlap.select_sentence(counts, weight)[1] for counts in split]
                for split in split_counts
            )
            regression = LogisticRegression()
            regression.fit(training_features, [label for _, label in training_set])
            predictions = regression.predict(validation_features)
            metrics = SelectionMetrics()
            for (_, gold), predicted in zip(validation_set, predictions, strict=True):
                metrics.add_example(self.labels[gold], self.labels[predicted], (), None)
            if (f1 := metrics.compute_metrics()["macro_f1"]) > best_f1:
                best_f1 = f1
                self.question_weight.fill_(weight)
                self._copy_coefficients(regression)

    def _copy_coefficients(self, regression: Any) -> None:
        # With two classes, scikit-learn fits only the second, relative to a logit of 0.
        fitted_labels = regression.classes_[-len(regression.coef_) :]
        self.bias.data.fill_(_UNSEEN_LABEL_LOGIT)[regression.classes_[0]] = 0
        self.weight.data[fitted_labels] = self.weight.new_tensor(regression.coef_)
        self.bias.data[fitted_labels] = self.bias.new_tensor(regression.intercept_)

    @overrides
    def _compute_logits(self, rows: list[Candidates]) -> tuple[Tensor, list[Evidence]]:
        features, evidence, weight = [], [], self.question_weight.item()
        for row in rows:
            counts = overlap.count_overlaps(row.example)
            rationale, row_features = overlap.select_sentence(counts, weight)
            scores = torch.from_numpy(overlap.compute_relevance(counts, weight)).softmax(0)
            features.append(row_features)
            evidence.append(Evidence(rationale, scores.tolist()))
        # Shape: (rows, 2) -> (rows, labels)
        return self.weight.new_tensor(features) @ self.weight.T + self.bias, evidence


def _gather_examples(instances: Iterable[Instance]) -> list[tuple[Example, int]]:
    """Return the example and label index of `instances` from every process."""
    pairs = [(item["rows"].metadata.example, item["labels"]._label_id) for item in instances]
    return [pair for shard in gather_from_processes(pairs) for pair in shard]
