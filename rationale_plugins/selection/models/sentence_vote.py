"""Evidence for and against a label: a vote of the most decisive sentences."""

from typing import Any

import torch
from allennlp.data import Vocabulary
from allennlp.models import Model
from overrides import overrides
from torch import Tensor
from torch.nn.functional import cross_entropy

from rationale_plugins.selection.classifier import Classifier, Evidence, validate_positive
from rationale_plugins.selection.modules import losses
from rationale_plugins.selection.modules.candidates import Candidates


@Model.register("sentence_vote")
class SentenceVote(Classifier):
    """Encodes each sentence separately, and predicts the mean logits of the most decisive ones.

    # Parameters

    max_sentences : The number of sentences that vote.
    training_sentences : That number in training, where a larger one trains on more sentences.
    """

    def __init__(
        self,
        vocab: Vocabulary,
        max_sentences: int = 5,
        training_sentences: int | None = None,
        **kwargs: Any,
    ) -> None:
        if training_sentences is None:
            training_sentences = max_sentences
        validate_positive(max_sentences=max_sentences, training_sentences=training_sentences)
        super().__init__(vocab, **kwargs)
        self.max_sentences, self.training_sentences = max_sentences, training_sentences

    @overrides(check_signature=False)
    def forward(self, rows: list[Candidates], labels: Tensor | None = None) -> dict[str, Any]:
        vectors = self.encoder([row.joint(single) for row in rows for single in row.singles])
        counts = [len(row.singles) for row in rows]
        # Shapes: (rows, sentences, labels) and (rows, sentences)
        sentence_logits, mask = losses.pad_candidates(
            self.classifier(self.dropout(vectors)), counts
        )
        # Shape: (rows, voters). In a shorter row, the last indices refer to zero padding.
        voter_indices = self._select_voters(sentence_logits.detach(), mask)
        voter_counts = mask.gather(1, voter_indices).sum(1, keepdim=True)
        # Shape: (rows, labels)
        logits = sentence_logits.take_along_dim(voter_indices[:, :, None], 1).sum(1) / voter_counts
        if labels is not None:
            loss = cross_entropy(logits, labels, reduction="none")
            if self.training:
                return self._build_training_output(rows, logits.argmax(1), labels, loss)
        evidence = [
            _build_evidence(row, row_logits[:count], indices[:count])
            for row, count, row_logits, indices in zip(
                rows, counts, sentence_logits.detach().cpu(), voter_indices.tolist(), strict=True
            )
        ]
        decisions = self._decide(rows, logits, evidence)
        if labels is None:
            return {"predictions": decisions}
        return self._scored(decisions, labels, loss)

    def _select_voters(self, logits: Tensor, mask: Tensor) -> Tensor:
        """Return the ascending indices of each row's most decisive sentences."""
        voter_count = self.training_sentences if self.training else self.max_sentences
        decisiveness = _compute_decisiveness(logits).masked_fill(~mask, -torch.inf)
        ranking = decisiveness.argsort(dim=1, descending=True, stable=True)
        return ranking[:, :voter_count].sort().values


def _compute_decisiveness(logits: Tensor) -> Tensor:
    """Return the maximum minus the mean over the last axis of `logits`, which is the labels."""
    logits = logits.double()
    return logits.amax(-1) - logits.mean(-1)


def _build_evidence(row: Candidates, logits: Tensor, voter_indices: list[int]) -> Evidence:
    """Return the voters of `row` and their normalized margins. `logits` is (sentences, labels)."""
    singles, voter_logits = row.singles, logits[voter_indices].double()
    label, runner_up = voter_logits.mean(0).argsort(descending=True, stable=True)[:2]
    # Shape: (voters,)
    margins = voter_logits[:, label] - voter_logits[:, runner_up]
    return Evidence(
        tuple(index for voter_index in voter_indices for index in singles[voter_index]),
        row.weights(singles, _compute_decisiveness(logits)),
        (margins / margins.abs().sum().clamp(min=1e-12)).tolist(),
    )
