"""The pipeline baseline of Table 2 (DeYoung et al. 2020): a selector, then a classifier."""

from dataclasses import replace
from typing import Any

import torch
from allennlp.data import Vocabulary
from allennlp.models import Model
from overrides import overrides
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from rationale_plugins.base.encoder_config import EncoderConfig
from rationale_plugins.common.devices import copy_to_device
from rationale_plugins.selection.classifier import Classifier, Evidence
from rationale_plugins.selection.modules import losses
from rationale_plugins.selection.modules.candidates import Candidates


@Model.register("sentence_pipeline")
class SentencePipeline(Classifier):
    """A sentence selector and a classifier that train in the same steps but share no weights.

    The selector trains on evidence only. The classifier trains on the gold sentence that the
    selector ranks highest, and predicts from the highest-ranked of all sentences.

    # Parameters

    encoder : The checkpoint and options of both encoders.
    """

    def __init__(self, vocab: Vocabulary, encoder: EncoderConfig, **kwargs: Any) -> None:
        # The classifier encodes one sentence per row, so its backward pass is not sampled.
        super().__init__(vocab, replace(encoder, backward_share=None), **kwargs)
        self.selector = encoder.build_encoder(self.serialization_dir)
        self.selector_head = torch.nn.Linear(self.selector.hidden_size, 1)
        for name in ("selector", "selector_head"):
            if not encoder.restore_weights(getattr(self, name), name):
                self.needs_training = True

    @overrides(check_signature=False)
    def forward(self, rows: list[Candidates], labels: Tensor | None = None) -> dict[str, Any]:
        vectors = self.selector([row.joint(single) for row in rows for single in row.singles])
        counts = [len(row.singles) for row in rows]
        # Shape of `scores`: (rows, sentences, 1)
        scores, mask = losses.pad_candidates(self.selector_head(self.dropout(vectors)), counts)
        # Shape of each: (rows, sentences), on the CPU
        gold_mask = pad_sequence([_build_gold_mask(row) for row in rows], batch_first=True)
        confidences = losses.compute_confidences(scores, mask).detach().cpu()
        is_supervised = gold_mask.any(1, keepdim=True) & (self.training and labels is not None)
        input_indices = confidences.masked_fill(is_supervised & ~gold_mask, -torch.inf).argmax(1)
        inputs = [
            row.joint(row.singles[index])
            for row, index in zip(rows, input_indices.tolist(), strict=True)
        ]
        # Shape: (rows, labels)
        logits = self.classifier(self.dropout(self.encoder(inputs)))
        evidence = [
            Evidence(row.singles[int(values.argmax())], row.weights(row.singles, values[:count]))
            for row, count, values in zip(rows, counts, confidences, strict=True)
        ]
        decisions = self._decide(rows, logits, evidence)
        if labels is None:
            return {"predictions": decisions}
        gold_mask = copy_to_device(gold_mask, mask.device)
        # The selector has one logit, so its label index is always 0.
        selector_loss = losses.compute_rationale_loss(scores, mask, labels * 0, gold_mask)
        classifier_loss = cross_entropy(logits, labels, reduction="none")
        return self._scored(decisions, labels, selector_loss * gold_mask.any(1) + classifier_loss)


def _build_gold_mask(row: Candidates) -> Tensor:
    gold_indices = set().union(*row.example.evidence)
    return torch.tensor([not gold_indices.isdisjoint(single) for single in row.singles])
