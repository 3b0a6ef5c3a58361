"""Combines an NLI checkpoint's logits with the agreement between the claim and the premise.

Two logistic regressions give the log-odds of support, and those of contradiction against neutral.
Their inputs are computed from the claim and the premise alone. `docs/claims.md` gives the source
of the weights.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from rationale_plugins.selection.modules.relatedness import get_terms
from rationale_plugins.verification.agreement import compute_agreement_features

# The logit of a relation that a two-class checkpoint lacks.
MIN_LOGIT = -60.0
# The weights of the checkpoint's log-odds, which are about three times too large on documents.
_SUPPORT_SCALE = 0.28
_CONTRADICTION_SCALE = 0.4
# An offset that outweighs any log-odds of the checkpoint.
_VETO = -8.0


class SupportWeights(NamedTuple):
    """The weights in the log-odds of support that depend on the type of claim."""

    intercept: float
    # Of the fraction of the claim's terms that the premise lacks.
    missing_fraction: float
    number_mismatch: float = 0.0
    # Of the logarithm of the claim's term count.
    length: float = 0.0
    # Of the margin by which the checkpoint's logit of contradiction exceeds that of neutral.
    contradiction: float = 0.0


CLAIM_WEIGHTS = SupportWeights(0.75, -0.8)
# Most generated claims are true, and the checkpoint often misses a long paraphrase.
RESPONSE_WEIGHTS = SupportWeights(0.6, -2.8, number_mismatch=-1.0, length=0.5, contradiction=-0.2)


class Agreement(NamedTuple):
    """The agreement of a claim and a premise."""

    # The terms that are added to the log-odds of support and of contradiction.
    offsets: tuple[float, float]
    # Whether the premise has every word that identifies the claim's subject.
    has_subject: bool


def compute_agreement(
    claim: str, premise: str, weights: SupportWeights = CLAIM_WEIGHTS
) -> Agreement:
    """Return the agreement of `claim` and `premise`."""
    if not any(map(str.isalnum, premise)):
        return Agreement((_VETO, _VETO), has_subject=False)
    features, claim_terms = compute_agreement_features(claim, premise), get_terms(claim)
    missing_count = len(claim_terms - get_terms(premise))
    missing_fraction = missing_count / (len(claim_terms) or 1)
    is_violated = features.comparison < 0
    support = (
        weights.intercept
        + weights.missing_fraction * missing_fraction
        + weights.number_mismatch * features.number_mismatch
        + weights.length * math.log1p(len(claim_terms))
        - 0.25 * math.log1p(missing_count)
        - 0.5 * features.missing_numbers
        - 0.25 * features.missing_names
        - 3.0 * features.swapped_roles
        + (-3.0 if is_violated else 2.0 * features.comparison)
    )
    # NLI checkpoints classify a statement about another subject as a contradiction.
    contradiction = (
        0.6
        - 1.6 * missing_fraction
        - 0.8 * features.missing_names
        + 1.1 * features.number_mismatch
        - 4.0 * (features.subject_missing == 1)
        + 3.0 * is_violated
    )
    offsets = support, _VETO if missing_fraction == 1 else contradiction
    return Agreement(offsets, has_subject=not features.subject_missing)


class Combiner(torch.nn.Module):
    """Applies both regressions. Only a `bias` for each is trained, which starts at 0."""

    def __init__(self, weights: SupportWeights = CLAIM_WEIGHTS) -> None:
        super().__init__()
        self._contradiction_weight = weights.contradiction
        self.bias = torch.nn.Parameter(torch.zeros(2))

    def forward(self, logits: Tensor, offsets: Tensor) -> Tensor:
        """Return the log-probabilities of the relations, (premises, relations).

        `logits`, of the same shape, are the checkpoint's. `offsets` is (premises, 2).
        """
        # Shape of each tensor until `others`: (premises,)
        entailment, contradiction, neutral = logits.unbind(1)
        support_offsets, contradiction_offsets = (offsets + self.bias).unbind(1)
        support = _SUPPORT_SCALE * (entailment - contradiction.logaddexp(neutral)) + support_offsets
        support = support + self._contradiction_weight * (contradiction - neutral).relu()
        refutation = _CONTRADICTION_SCALE * (contradiction - neutral) + contradiction_offsets
        # Shape: (premises, 2)
        others = logsigmoid(torch.stack([refutation, -refutation], 1))
        # Entailment is the most probable relation exactly if the log-odds of support are positive.
        return torch.cat([(support + others.amax(1))[:, None], others], 1).log_softmax(1)
