"""The base model: loading from an archive, calibration, and metrics across processes."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, ClassVar

import numpy as np
from allennlp.common import Params
from allennlp.data import Instance, Vocabulary
from allennlp.models import Model
from overrides import overrides

from rationale_plugins.base.calibration import (
    Calibration,
    CalibrationExample,
    compute_calibration_error,
)
from rationale_plugins.common.distributed import gather_from_processes
from rationale_plugins.common.errors import InputError

logger = logging.getLogger(__name__)

# The output key for the number of examples that "loss" is the mean of.
LOSS_WEIGHT_KEY = "loss_weight"


class CalibratedModel(Model):
    """A model whose `forward(rows)` returns "predictions": a record with `to_json` per example.

    It abstains below `min_confidence`, and below the confidence that achieves `min_precision`.
    """

    # The keys of the config that hold an `EncoderConfig`.
    encoder_blocks: ClassVar[tuple[str, ...]] = ("encoder",)
    # The number of confidence features of a prediction.
    confidence_feature_count: ClassVar[int] = 1
    authorized_missing_keys: ClassVar[list[str]] = [r"^calibration\."]
    # Whether some weights are still randomly initialized.
    needs_training = False
    # A metric accumulator; see `base.accumulator`.
    _metrics: Any
    # The label vocabulary that the weights were trained with, if they come from an archive.
    _archived_labels: dict[int, str] | None = None

    def __init__(
        self,
        vocab: Vocabulary,
        min_precision: float | None = None,
        min_confidence: float | None = None,
        **kwargs: Any,
    ) -> None:
        for name, value in {"precision": min_precision, "confidence": min_confidence}.items():
            if not 0 <= (value or 0) <= 1:
                raise InputError(f"min_{name} must be a number from 0 to 1; got {value}")
        super().__init__(vocab, **kwargs)
        self.min_precision, self.min_confidence = min_precision, min_confidence
        self.calibration = Calibration(self.confidence_feature_count)
        self._calibration_examples: list[CalibrationExample] = []
        self._is_calibrating = False
        # Example locations by warning message, logged when the metrics are reset.
        self._warnings: dict[str, list[str]] = {}

    @classmethod
    def _load(cls, config: Params, *args: Any, **kwargs: Any) -> Model:
        for key in cls.encoder_blocks:
            if block := config["model"].params.get(key):  # An optional block may be absent.
                block["archived"] = True
        model = super()._load(config, *args, **kwargs)
        model.needs_training = False
        model._archived_labels = dict(model.vocab._index_to_token.get("labels", {}))
        return model

    @overrides(check_signature=False)
    def extend_embedder_vocab(self, *args: Any, **kwargs: Any) -> None:
        """Remove labels that `from_archive` or `--extend-vocab` added, since they have no logit."""
        if self._archived_labels:
            indices = {label: index for index, label in self._archived_labels.items()}
            self.vocab._index_to_token["labels"] = dict(self._archived_labels)
            self.vocab._token_to_index["labels"] = indices
        super().extend_embedder_vocab(*args, **kwargs)

    def fit_parameters(self, training: Iterable[Instance], validation: Iterable[Instance]) -> None:
        """Fit whatever is not trained by gradients. The trainer calls it before each validation."""

    @contextmanager
    def fit_calibration(self) -> Iterator[None]:
        """Disable abstention inside the context, and calibrate on the examples scored there."""
        self._is_calibrating = True
        try:
            yield
        finally:
            self._is_calibrating = False
        if examples := self._gather_calibration_examples():
            self.calibration.fit_examples(examples)

    @overrides
    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        if not reset:
            # These are the progress bar's description, which must be short.
            metrics = self._metrics.compute_metrics()
            return {name: metrics[name] for name in ("accuracy", "f1") if name in metrics}
        for message, locations in self._warnings.items():
            logger.warning("%d rows %s; the first is %s", len(locations), message, locations[0])
        self._warnings.clear()
        total = type(self._metrics)()
        for accumulator in gather_from_processes(self._metrics):
            total.merge_sums(accumulator)
        metrics = total.compute_metrics()
        if examples := self._gather_calibration_examples():
            features, correctness = map(np.array, zip(*examples, strict=True))
            confidences = self.calibration.compute_confidences(features)
            metrics["calibration_error"] = compute_calibration_error(confidences, correctness)
        self._metrics, self._calibration_examples = type(total)(), []
        return metrics

    def _compute_confidences(
        self, features: Sequence[Sequence[float]], max_confidences: Sequence[float] | float = 1.0
    ) -> list[tuple[float, bool]]:
        """Return `(confidence, should_abstain)` for each example's confidence `features`."""
        threshold = 0.0
        if not (self.training or self._is_calibrating):
            threshold = self.min_confidence or 0.0
            if self.min_precision:
                threshold = max(threshold, self.calibration.get_threshold(self.min_precision))
        confidences = np.minimum(self.calibration.compute_confidences(features), max_confidences)
        return [(confidence, confidence < threshold) for confidence in confidences.tolist()]

    def _add_warning(self, location: str, message: str) -> None:
        self._warnings.setdefault(message, []).append(location)

    def _add_calibration_example(self, features: Sequence[float], correctness: float) -> None:
        if not self.training:
            self._calibration_examples.append(CalibrationExample(features, correctness))

    def _gather_calibration_examples(self) -> list[CalibrationExample]:
        return list(chain.from_iterable(gather_from_processes(self._calibration_examples)))
