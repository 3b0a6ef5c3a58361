"""The sentence-selecting model, and the blackbox baseline that it is compared with."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from allennlp.data import Instance, Vocabulary
from allennlp.models import Model
from overrides import overrides
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.utils.checkpoint import checkpoint

from rationale_plugins.common.devices import copy_to_device
from rationale_plugins.common.distributed import gather_from_processes
from rationale_plugins.formats.example import Rationale
from rationale_plugins.selection.classifier import Classifier, Evidence, validate_positive
from rationale_plugins.selection.models.screening import Screen
from rationale_plugins.selection.modules import losses
from rationale_plugins.selection.modules.candidates import Candidates, RationaleBatch, Truncation
from rationale_plugins.selection.modules.decision import Decision

# The pair count is quadratic in the document's length, so rationales are pooled in blocks.
_POOLING_BLOCK_SIZE = 4096
# The maximum number of rows that each process contributes to fitting the screen.
_MAX_SCREEN_ROWS = 5000


@Model.register("sentence_selector")
class SentenceSelector(Classifier):
    """Predicts from its most confident rationale, and from no other sentence.

    # Parameters

    max_sentences : The maximum number of sentences in a rationale.
    supervised : Whether to add the rationale loss for rows that have evidence.
    temperature : Divides the confidences in the softmax that weights the rationales.
    label_temperature : Divides the logits in the cross-entropy.
    screen_layers : The encoder depths after which prediction drops low-scoring sentences.
    screen_recall : The fraction of rows in which screening should keep the best rationale.
    """

    def __init__(
        self,
        vocab: Vocabulary,
        max_sentences: int = 1,
        supervised: bool = False,
        temperature: float = 0.1,
        label_temperature: float = 0.1,
        screen_layers: int | list[int] | None = None,
        screen_recall: float = 0.99,
        **kwargs: Any,
    ) -> None:
        validate_positive(
            max_sentences=max_sentences,
            temperature=temperature,
            label_temperature=label_temperature,
        )
        super().__init__(vocab, **kwargs)
        self.max_sentences = max_sentences
        self.supervised = supervised
        self.temperature = temperature
        self.label_temperature = label_temperature
        self.screen = None
        if screen_layers is not None:
            self.screen = Screen(self.encoder, screen_layers, screen_recall, max_sentences)

    @overrides(check_signature=False)
    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *args: Any) -> None:
        if self.screen is None:  # An override may have disabled the archive's screen.
            for name in [name for name in state if name.startswith(f"{prefix}screen.")]:
                del state[name]
        super()._load_from_state_dict(state, prefix, *args)

    @overrides
    def fit_parameters(self, training: Iterable[Instance], validation: Iterable[Instance]) -> None:
        """Fit the screen, if any, on `training`, or on `validation` if `training` is empty."""
        if self.screen is not None:
            rows = [instance["rows"].metadata for instance in list(training) or validation]
            shards = gather_from_processes(rows[:: len(rows) // _MAX_SCREEN_ROWS + 1])
            rows = [row for shard in shards for row in shard]
            self.screen.fit_stages(self.eval().encoder, rows, self._select_evidence)

    @overrides(check_signature=False)
    def forward(self, rows: list[Candidates], labels: Tensor | None = None) -> dict[str, Any]:
        # Shapes: (rows, rationales, labels) and (rows, rationales)
        rationales, logits, mask = self._score_rationales(rows)
        if labels is None:
            return {"predictions": self._build_decisions(rows, rationales, logits)}
        loss = self._compute_loss(rationales, logits, mask, labels)
        if self.training:
            # The row's highest logit identifies both the best rationale and its label.
            flat_logits = torch.where(mask[:, :, None], logits.detach(), -torch.inf).flatten(1)
            predicted = flat_logits.argmax(1) % len(self.labels)
            return self._build_training_output(rows, predicted, labels, loss)
        return self._scored(self._build_decisions(rows, rationales, logits), labels, loss)

    @torch.no_grad()
    def start_prediction(self, rows: list[Candidates]) -> Callable[[], list[Decision]]:
        """Queue the device's work on `rows`, and return a function that waits for the decisions."""
        rationales, logits, _ = self._score_rationales(rows)
        return partial(self._build_decisions, rows, rationales, logits)

    def _score_rationales(self, rows: list[Candidates]) -> tuple[RationaleBatch, Tensor, Tensor]:
        # Shape of `vectors`: (inputs, hidden)
        if self.screen is not None and self.screen.recall < 1 and not self.training:
            rows, vectors = self.screen(self.encoder, rows)
        else:
            vectors = self.encoder([tokens for row in rows for tokens in row.build_inputs()])
        rationales = RationaleBatch(rows, self.max_sentences)
        return rationales, *self._compute_logits(rationales, vectors)

    def _build_decisions(
        self, rows: list[Candidates], rationales: RationaleBatch, logits: Tensor
    ) -> list[Decision]:
        best_logits, evidence = self._select_rationales(rationales, logits)
        return self._decide(rows, best_logits, evidence, self.label_temperature)

    def _compute_logits(self, rationales: RationaleBatch, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Return Eq. 2 as (rows, rationales, labels), and the mask of the real rationales."""
        if self.max_sentences == 1:  # Each input is one rationale, so there is no pooling.
            return losses.pad_candidates(self.classifier(self.dropout(vectors)), rationales.counts)
        blocks = copy_to_device(rationales.members, vectors.device).split(_POOLING_BLOCK_SIZE)
        if len(blocks) > 1 and torch.is_grad_enabled():
            logits = [
                checkpoint(self._classify_pooled, vectors, block, use_reentrant=False)
                for block in blocks
            ]
        else:
            logits = [self._classify_pooled(vectors, block) for block in blocks]
        return losses.pad_candidates(torch.cat(logits), rationales.counts)

    def _classify_pooled(self, vectors: Tensor, members: Tensor) -> Tensor:
        """Classify the element-wise maximum of `vectors` over each row of `members`."""
        # Shape: (rationales, max_sentences, hidden) -> (rationales, labels)
        return self.classifier(self.dropout(vectors[members].amax(1)))

    def _compute_loss(
        self, rationales: RationaleBatch, logits: Tensor, mask: Tensor, labels: Tensor
    ) -> Tensor:
        loss = losses.compute_target_loss(
            logits, mask, labels, self.temperature, self.label_temperature
        )
        if not self.supervised:
            return loss
        gold_mask = copy_to_device(rationales.compute_gold_mask(), mask.device)
        rationale_loss = losses.compute_rationale_loss(logits, mask, labels, gold_mask)
        return losses.combine_losses(loss, rationale_loss, gold_mask)

    def _select_rationales(
        self, rationales: RationaleBatch, logits: Tensor
    ) -> tuple[Tensor, list[Evidence]]:
        """Return the logits, (rows, labels), and the evidence of each best rationale (Eq. 5).

        Ties go to the smaller, then the earlier rationale.
        """
        logits, mask = logits.detach().cpu().double(), losses.build_mask(rationales.counts)
        # Shape: (rows, rationales). Eq. 4, left.
        weights = (losses.compute_confidences(logits, mask) / self.temperature).softmax(1)
        row_indices, best_indices = torch.arange(len(logits)), weights.argmax(1)
        best_logits = logits[row_indices, best_indices]
        # Shape: (rows, sentences). Single sentences follow the empty rationale at index 0.
        max_count = max(len(row.sentences) for row in rationales.rows)
        sentence_logits = logits[row_indices, 1 : max_count + 1, best_logits.argmax(1)]
        evidence = [
            Evidence(rationale, scores, sentence_logits=row.expand_values(row_logits, None))
            for row, rationale, scores, row_logits in zip(
                rationales.rows,
                rationales.get_rationales(best_indices.numpy()),
                rationales.compute_sentence_scores(weights[mask].numpy()),
                sentence_logits.tolist(),
                strict=True,
            )
        ]
        return best_logits, evidence

    def _select_evidence(self, rows: list[Candidates], vectors: Tensor) -> list[Evidence]:
        rationales = RationaleBatch(rows, self.max_sentences)
        logits, _ = self._compute_logits(rationales, vectors)
        return self._select_rationales(rationales, logits)[1]


@Model.register("blackbox")
class Blackbox(Classifier):
    """Classifies the query with the whole document, truncated to `max_length`, with no evidence.

    It takes the parameters of `Classifier`.
    """

    @overrides(check_signature=False)
    def forward(self, rows: list[Candidates], labels: Tensor | None = None) -> dict[str, Any]:
        vectors = self.encoder([row.joint(row.sentences) for row in rows])
        # Shape: (rows, labels)
        logits = self.classifier(self.dropout(vectors))
        if labels is None:
            return {"predictions": self._decide(rows, logits, [Evidence()] * len(rows))}
        loss = cross_entropy(logits, labels, reduction="none")
        if self.training:
            return self._build_training_output(rows, logits.argmax(1), labels, loss)
        return self._scored(self._decide(rows, logits, [Evidence()] * len(rows)), labels, loss)

    @overrides
    def _get_truncation(self, row: Candidates, rationale: Rationale | None) -> Truncation:
        return row.get_joint_truncation(row.sentences)
