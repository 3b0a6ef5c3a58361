"""Base classes of the selection models: labels, calibrated decisions and metrics."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from allennlp.data import Vocabulary
from overrides import overrides
from torch import Tensor

from rationale_plugins.archival import archives
from rationale_plugins.base.encoder_config import EncoderConfig
from rationale_plugins.base.model import LOSS_WEIGHT_KEY, CalibratedModel
from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.documents import Span
from rationale_plugins.formats.example import Rationale
from rationale_plugins.formats.fields import normalize_label
from rationale_plugins.selection.dataset_readers.fields import LABEL_NAMESPACE, QUERY_NAMESPACE
from rationale_plugins.selection.metrics import SelectionMetrics
from rationale_plugins.selection.modules.candidates import Candidates, Truncation
from rationale_plugins.selection.modules.decision import Decision
from rationale_plugins.selection.modules.relatedness import NEUTRAL_LABELS, is_related

_TRUNCATION_WARNING = "exceeded the encoder's max_length and were truncated"
# The logit margin of a neutral label that replaces a verdict without related evidence.
_NEUTRAL_MARGIN = 3.0


class Evidence(NamedTuple):
    """The sentences that a row's logits were computed from. All fields are None for a blackbox."""

    rationale: Rationale | None = None
    # For each document sentence, the total weight of the rationales that contain it.
    sentence_scores: list[float] | None = None
    # For each sentence of `rationale`, its signed fraction of a vote.
    vote_shares: list[float] | None = None
    # For each document sentence encoded alone, the logit of the predicted label.
    sentence_logits: list[float | None] | None = None


class SelectionModel(CalibratedModel):
    """Base class whose `forward(rows, labels)` returns a `Decision` for each row.

    The decisions are under "predictions". With `labels`, the output also has "loss".
    """

    default_predictor = "sentence_rationales"
    # Whether a rationale's sentences are concatenated into one input, which may be truncated.
    encodes_jointly = False

    def __init__(self, vocab: Vocabulary, **kwargs: Any) -> None:
        super().__init__(vocab, **kwargs)
        index_to_label = vocab.get_index_to_token_vocabulary(LABEL_NAMESPACE)
        self.labels = [index_to_label[index] for index in range(len(index_to_label))]
        if len(self.labels) < 2:
            raise InputError(f"training requires at least two labels; got {self.labels}")
        is_neutral = [normalize_label(label) in NEUTRAL_LABELS for label in self.labels]
        self._neutral_index = is_neutral.index(True) if any(is_neutral) else None
        self._metrics = SelectionMetrics()
        # One (rows,) tensor for each training step, left on the device until the epoch ends.
        self._training_correctness: list[Tensor] = []

    @overrides
    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        if reset and self._training_correctness:
            for is_correct in torch.cat(self._training_correctness).tolist():
                self._metrics.add_values(accuracy=is_correct)
            self._training_correctness.clear()
        return super().get_metrics(reset)

    def _decide(
        self,
        rows: Sequence[Candidates],
        logits: Tensor,
        evidence: Sequence[Evidence],
        temperature: float = 1.0,
    ) -> list[Decision]:
        """Return a calibrated decision for each of `rows`, with its `evidence` attached.

        A label and its probability depend only on `logits / temperature`, (rows, labels),
        unless the row has no related evidence. That row gets the neutral label if the model has
        one, and otherwise at most the confidence of a random guess.
        """
        logits = logits.detach().cpu().double().clone()
        max_confidences = [1.0] * len(rows)
        for index, label_index in enumerate(logits.argmax(1).tolist()):
            if not self._lacks_evidence(rows[index], evidence[index].rationale, label_index):
                continue
            if self._neutral_index is None:
                max_confidences[index] = 1 / len(self.labels)
            else:
                logits[index] = -_NEUTRAL_MARGIN * temperature
                logits[index, self._neutral_index] = 0
        # Shape of each: (rows, labels)
        is_predicted = torch.nn.functional.one_hot(logits.argmax(1), len(self.labels)).bool()
        other_logits = (logits / temperature).masked_fill(is_predicted, -torch.inf)
        other_fractions = other_logits.softmax(1)
        # Shape: (rows, 1). The log-odds of the predicted label.
        features = (logits.amax(1) / temperature - other_logits.logsumexp(1))[:, None].tolist()
        confidences, abstentions = zip(
            *self._compute_confidences(features, max_confidences), strict=True
        )
        # Calibration never changes the label, so its probability stays above the runner-up's.
        runner_up = other_fractions.amax(1, keepdim=True)
        min_probability = runner_up / (1 + runner_up) + 1e-9
        probability = logits.new_tensor(confidences)[:, None].maximum(min_probability)
        probabilities = torch.where(is_predicted, probability, other_fractions * (1 - probability))
        row_logits, row_probabilities = logits.tolist(), probabilities.tolist()
        return [
            Decision(
                row.example,
                dict(zip(self.labels, row_logits[index], strict=True)),
                dict(zip(self.labels, row_probabilities[index], strict=True)),
                *self._get_truncation(row, row_evidence.rationale),
                rationale=row_evidence.rationale,
                sentence_scores=row_evidence.sentence_scores,
                vote_shares=row_evidence.vote_shares,
                sentence_logits=row_evidence.sentence_logits,
                confidence_features=features[index],
                confidence=confidences[index],
                abstained=abstentions[index],
            )
            for index, (row, row_evidence) in enumerate(zip(rows, evidence, strict=True))
        ]

    def _lacks_evidence(
        self, row: Candidates, rationale: Rationale | None, label_index: int
    ) -> bool:
        """Return whether the label at `label_index` was predicted from no related text.

        A label may be replaced only on the basis of the `rationale`. The confidence of a model
        without a neutral label is limited only if the whole document is unrelated.
        """
        if label_index == self._neutral_index:
            return False
        query, document = row.example.query, row.example.document
        # A query that every training example has, such as a sentiment question, has no topic.
        if json.dumps(query) in self.vocab.get_token_to_index_vocabulary(QUERY_NAMESPACE):
            query = ""
        # A probe must not be penalized for the sentences that it omits.
        if self._neutral_index is None and document.excerpt_of:
            document = document.excerpt_of[0]
        spans: Sequence[Span] = document.spans
        if rationale is not None and self._neutral_index is not None:
            spans = [spans[index] for index in rationale]
        return not is_related(query, (document.text[start:end] for start, end in spans))

    def _get_truncation(self, row: Candidates, rationale: Rationale | None) -> Truncation:
        return row.get_truncation(rationale if rationale and self.encodes_jointly else ())

    def _build_training_output(
        self, rows: list[Candidates], predicted: Tensor, labels: Tensor, loss: Tensor
    ) -> dict[str, Any]:
        """Return a training step's output. It has no decisions, which would need a device sync.

        `predicted` and `labels` are label indices. They and `loss` have shape (rows,).
        """
        self._training_correctness.append(predicted == labels)
        for row in rows:
            if any(self._get_truncation(row, None)):
                self._add_warning(row.example.origin, _TRUNCATION_WARNING)
        return {"loss": loss.mean(), LOSS_WEIGHT_KEY: torch.tensor(len(rows))}

    def _scored(self, decisions: list[Decision], labels: Tensor, loss: Tensor) -> dict[str, Any]:
        """Update the metrics from `decisions`, and return the output for labelled rows.

        `labels` and `loss` have shape (rows,). Rows after the last decision add only to the loss.
        """
        label_indices = labels.tolist() if decisions else []
        for decision, label_index in zip(decisions, label_indices, strict=False):
            example, gold, predicted = decision.example, self.labels[label_index], decision.label
            answer = None if decision.abstained else predicted
            self._metrics.add_example(gold, answer, example.evidence, decision.rationale)
            self._add_calibration_example(decision.confidence_features, gold == predicted)
            if decision.truncated:
                self._add_warning(example.origin, _TRUNCATION_WARNING)
        return {
            "predictions": decisions,
            "loss": loss.mean(),
            LOSS_WEIGHT_KEY: torch.tensor(len(labels)),
        }


class Classifier(SelectionModel):
    """An encoder with a linear layer on `[CLS]`.

    If `encoder` names an archive that has every label in `vocab`, its linear layer is reused too.

    # Parameters

    encoder : The encoder's checkpoint and options.
    dropout : The dropout rate on the `[CLS]` vector.
    """

    def __init__(
        self, vocab: Vocabulary, encoder: EncoderConfig, dropout: float = 0.1, **kwargs: Any
    ) -> None:
        stored_labels = (
            archives.read_tokens(encoder.name, LABEL_NAMESPACE)
            if encoder.starts_from_archive
            else []
        )
        stored_keys = list(map(normalize_label, stored_labels))
        current_keys = set(
            map(normalize_label, vocab.get_token_to_index_vocabulary(LABEL_NAMESPACE))
        )
        can_reuse_head = bool(stored_labels) and current_keys <= set(stored_keys)
        if can_reuse_head:
            new_labels = [
                label for label in stored_labels if normalize_label(label) not in current_keys
            ]
            vocab.add_tokens_to_namespace(new_labels, LABEL_NAMESPACE)
        if stored_labels and not current_keys:
            vocab.add_tokens_to_namespace(
                archives.read_tokens(encoder.name, QUERY_NAMESPACE), QUERY_NAMESPACE
            )
        super().__init__(vocab, **kwargs)
        self.encoder = encoder.build_encoder(self.serialization_dir)
        self.dropout = torch.nn.Dropout(dropout)
        self.classifier = torch.nn.Linear(self.encoder.hidden_size, len(self.labels))
        is_restored = can_reuse_head and encoder.restore_weights(self.classifier, "classifier")
        self.needs_training = not is_restored
        if is_restored:
            stored_indices = [stored_keys.index(normalize_label(label)) for label in self.labels]
            for parameter in self.classifier.parameters():
                parameter.data = parameter.data[stored_indices]


def validate_positive(**parameters: float) -> None:
    """Raise `InputError` for the first of `parameters` that is not greater than 0."""
    for name, value in parameters.items():
        if value <= 0:
            raise InputError(f"{name} must be greater than 0; got {value}")
