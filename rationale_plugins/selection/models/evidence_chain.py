"""Evidence chains: a rationale's sentences are encoded jointly, so they attend to each other."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch
from allennlp.data import Vocabulary
from allennlp.models import Model
from overrides import overrides
from torch import Tensor
from torch.nn.functional import cross_entropy, softplus

from rationale_plugins.base.encoder_config import EncoderConfig
from rationale_plugins.common.devices import copy_to_device, select_by_index
from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.example import Rationale
from rationale_plugins.selection.classifier import Classifier, Evidence, validate_positive
from rationale_plugins.selection.modules import chains, losses
from rationale_plugins.selection.modules.candidates import Candidates
from rationale_plugins.selection.modules.decision import Decision

MAX_CHAIN_LENGTH = 8

# One row's logits, (chains, labels), and scores, (chains,).
ChainOutputs = tuple[Tensor, Tensor]


@Model.register("evidence_chain")
class EvidenceChain(Classifier):
    """Predicts from the best set of sentences that a beam search finds.

    # Parameters

    max_sentences : The maximum length of a chain, up to `MAX_CHAIN_LENGTH`.
    beam_size : The number of chains encoded at each length.
    member_weight : Search adds this multiple of the mean score of a chain's sentences.
    length_penalty : Search subtracts this for each sentence of a chain.
    supervised : Whether to score chains with a ranker that is trained on evidence.
    temperature : Divides the scores in the softmax that weights the chains.
    label_temperature : Divides the logits in the cross-entropy.
    """

    encodes_jointly = True

    def __init__(
        self,
        vocab: Vocabulary,
        encoder: EncoderConfig,
        max_sentences: int = 3,
        beam_size: int = 5,
        member_weight: float = 0.0,
        length_penalty: float = 0.0,
        supervised: bool = False,
        temperature: float = 0.1,
        label_temperature: float = 0.1,
        **kwargs: Any,
    ) -> None:
        if not 1 <= max_sentences <= MAX_CHAIN_LENGTH:
            raise InputError(
                f"max_sentences must be from 1 to {MAX_CHAIN_LENGTH}; got {max_sentences}"
            )
        validate_positive(
            beam_size=beam_size, temperature=temperature, label_temperature=label_temperature
        )
        super().__init__(vocab, encoder, **kwargs)
        self.max_sentences, self.beam_size = max_sentences, beam_size
        self.member_weight, self.length_penalty = member_weight, length_penalty
        self.temperature, self.label_temperature = temperature, label_temperature
        # Without a ranker, a chain's score is its maximum logit, as in the paper.
        self.ranker = _Ranker(self.encoder.hidden_size) if supervised else None
        if self.ranker is not None and not encoder.restore_weights(self.ranker, "ranker"):
            self.needs_training = True

    @overrides(check_signature=False)
    def forward(self, rows: list[Candidates], labels: Tensor | None = None) -> dict[str, Any]:
        if labels is None:
            return {"predictions": self._search_rows(rows)[0]}
        trains_ranker = self.training and self.ranker is not None
        is_supervised = [trains_ranker and chains.has_evidence(row) for row in rows]
        # Only unsupervised rows are searched. They go first, to align with their decisions.
        order = np.argsort(is_supervised, kind="stable")
        rows, labels = [rows[index] for index in order], select_by_index(labels, order)
        search_count = is_supervised.count(False)
        decisions, outputs = self._search_rows(rows[:search_count])
        row_losses = [
            losses.compute_weighted_loss(
                logits[None], scores[None], label[None], self.temperature, self.label_temperature
            )[0]
            for (logits, scores), label in zip(outputs, labels, strict=False)
        ]
        row_losses += self._compute_supervised_losses(rows[search_count:], labels[search_count:])
        return self._scored(decisions, labels, torch.stack(row_losses))

    def _encode_chains(
        self, rows: Sequence[Candidates], row_chains: Sequence[Sequence[Rationale]]
    ) -> ChainOutputs:
        """Return the logits and the scores of all `row_chains`, concatenated over `rows`."""
        inputs = [row.joint(chain) for index, row in enumerate(rows) for chain in row_chains[index]]
        # Shape: (chains, hidden)
        vectors = self.dropout(self.encoder(inputs))
        logits = self.classifier(vectors)
        if self.ranker is None:
            return logits, logits.amax(1)
        return logits, self.ranker(vectors, [chain for group in row_chains for chain in group])

    def _search_rows(self, rows: list[Candidates]) -> tuple[list[Decision], list[ChainOutputs]]:
        """Return each row's decision, and its outputs for every chain that was scored."""
        if not rows:
            return [], []
        # For each search step, one tensor per row.
        step_logits, step_scores = [], []
        single_scores: list[chains.ChainScores] = []

        def score_chains(row_chains: list[list[Rationale]]) -> list[list[float]]:
            logits, scores = self._encode_chains(rows, row_chains)
            counts = list(map(len, row_chains))
            if not single_scores:  # The first step scores the query alone and each sentence.
                for group, values in zip(row_chains, _split_to_lists(scores, counts), strict=True):
                    single_scores.append(dict(zip(group, values, strict=True)))
            scores = scores + _make_tensor(self._compute_bonuses(row_chains, single_scores), scores)
            step_logits.append(logits.split(counts))
            step_scores.append(scores.split(counts))
            return _split_to_lists(scores, counts)

        link_bonus = self.ranker.link_bonus.item() if self.ranker else 0.0
        sentence_indices = [list(row.sentences) for row in rows]
        row_scores = chains.search_chains(
            sentence_indices, score_chains, self.max_sentences, self.beam_size, link_bonus
        )
        outputs, best_logits, evidence = [], [], []
        for index, (row, chain_scores) in enumerate(zip(rows, row_scores, strict=True)):
            logits = torch.cat([step[index] for step in step_logits])
            scores = torch.cat([step[index] for step in step_scores])
            outputs.append((logits, scores))
            scored_chains, best_chain = list(chain_scores), chains.get_best_chain(chain_scores)
            best_logits.append(logits[scored_chains.index(best_chain)])
            cpu_scores = torch.tensor(list(chain_scores.values()), dtype=scores.dtype)
            weights = row.weights(scored_chains, cpu_scores / self.temperature)
            evidence.append(Evidence(best_chain, weights))
        decisions = self._decide(rows, torch.stack(best_logits), evidence, self.label_temperature)
        return decisions, outputs

    def _compute_bonuses(
        self, row_chains: list[list[Rationale]], single_scores: list[chains.ChainScores]
    ) -> list[float]:
        """Return the `member_weight` and `length_penalty` terms of all `row_chains`."""
        bonuses = []
        for group, scores in zip(row_chains, single_scores, strict=True):
            for chain in group:
                member_score = fmean([scores[index,] for index in chain] or [scores[()]])
                bonuses.append(self.member_weight * member_score - self.length_penalty * len(chain))
        return bonuses

    def _compute_supervised_losses(self, rows: list[Candidates], labels: Tensor) -> list[Tensor]:
        """Return each row's label loss plus the mean of its two ranking losses."""
        if not rows:
            return []
        samples = [chains.RankingSample(row, self.max_sentences) for row in rows]
        counts = [len(sample.chains) for sample in samples]
        all_logits, all_scores = self._encode_chains(rows, [sample.chains for sample in samples])
        row_losses = []
        for sample, logits, scores, label in zip(
            samples, all_logits.split(counts), all_scores.split(counts), labels, strict=True
        ):
            scores = scores / self.temperature - _make_tensor(sample.log_odds, scores)
            ranking_loss = -sum(
                select_by_index(scores, group).log_softmax(0)[0] for group in sample.rankings
            )
            # Shape: (chains,)
            label_losses = cross_entropy(
                logits / self.label_temperature, label.expand(len(logits)), reduction="none"
            )
            label_loss = label_losses @ _make_tensor(sample.label_weights, scores)
            row_losses.append(label_loss + ranking_loss / 2)
        return row_losses


def _make_tensor(values: Sequence[float], like: Tensor) -> Tensor:
    """Return `values` with the dtype and device of `like`, without a device sync."""
    return copy_to_device(torch.tensor(values, dtype=like.dtype), like.device)


def _split_to_lists(values: Tensor, counts: list[int]) -> list[list[float]]:
    return [segment.tolist() for segment in values.detach().cpu().split(counts)]


class _Ranker(torch.nn.Module):
    """Scores a chain as evidence, independently of the label that it supports."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.linear = torch.nn.Linear(hidden_size, 1)
        self.size_prior = torch.nn.Parameter(torch.zeros(MAX_CHAIN_LENGTH + 1))
        self.link_prior = torch.nn.Parameter(torch.zeros(()))

    @property
    def link_bonus(self) -> Tensor:
        """Non-negative, so the best chain stays best when all other sentences are removed."""
        return softplus(self.link_prior)

    def forward(self, vectors: Tensor, rationales: Sequence[Rationale]) -> Tensor:
        """Return the scores of `rationales`, (chains,), from `vectors`, (chains, hidden)."""
        link_counts = _make_tensor(list(map(chains.count_links, rationales)), vectors)
        priors = (
            select_by_index(self.size_prior, list(map(len, rationales)))
            + self.link_bonus * link_counts
        )
        return self.linear(vectors)[:, 0] + priors
