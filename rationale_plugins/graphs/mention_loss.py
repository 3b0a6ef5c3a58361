"""An auxiliary loss for allennlp-models' `coref`, added by hooks to the unmodified model."""

from typing import Any

from allennlp.training.callbacks import TrainerCallback
from overrides import overrides
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits


@TrainerCallback.register("mention_loss")
class MentionLoss(TrainerCallback):
    """Adds `weight` times the binary cross-entropy of each span's mention score to the loss.

    A span is positive if it is in a gold cluster. The upstream loss covers only the spans that
    survive pruning, which are random at the start of training.
    """

    def __init__(self, serialization_dir: str, weight: float = 1.0) -> None:
        super().__init__(serialization_dir)
        self._weight = weight
        self._scores: list[Tensor] = []

    @overrides(check_signature=False)
    def on_start(self, trainer: Any, *args: Any, **kwargs: Any) -> None:
        super().on_start(trainer, *args, **kwargs)
        trainer.model._mention_scorer.register_forward_hook(self._record_scores)
        trainer.model.register_forward_hook(self._add_loss, with_kwargs=True)

    def _record_scores(self, scorer: Any, inputs: Any, scores: Tensor) -> None:
        self._scores.append(scores[..., 0])

    def _add_loss(self, model: Any, _: Any, batch: dict[str, Any], outputs: dict[str, Any]) -> None:
        # Shape: (batch, spans)
        scores = self._scores.pop()
        if model.training:
            span_mask, is_mention = batch["spans"][..., 0] >= 0, batch["span_labels"] >= 0
            loss = binary_cross_entropy_with_logits(
                scores, is_mention.float(), span_mask.float(), reduction="sum"
            )
            outputs["loss"] = outputs["loss"] + self._weight * loss
