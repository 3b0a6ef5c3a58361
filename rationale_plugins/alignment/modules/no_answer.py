"""The log-odds that a context does not answer a question, from a QA model and unmatched words.

An unmatched word alone is weak evidence, because a question may paraphrase its context. It moves
the threshold on the QA model's score. The weights were tuned on half of SQuAD 1.1 and 2.0 dev.
"""

import math
from statistics import fmean
from typing import NamedTuple

from rationale_plugins.alignment.modules.matching import UnmatchedWords
from rationale_plugins.alignment.modules.spans import SpanScores
from rationale_plugins.formats.questions import Question

# A larger fraction of unmatched words is no further evidence: it is typical of a paraphrase.
_MAX_UNMATCHED_FRACTION = 0.5
_UNMATCHED_WEIGHT = 4.0
# A null score is overconfident. This is about the slope of a logistic regression on it.
_NULL_SCORE_SLOPE = 0.35
# Without a null score: the span strength that an answer needs, and its increase per unit of
# unmatched fraction and for an unmatched name.
_MIN_STRENGTH, _STRENGTH_PER_FRACTION, _STRENGTH_PER_NAME = -0.15, 0.8, 0.2
_LOG_ODDS_PER_STRENGTH = 3.0
# If the probes' logits differ by less, they give no scale, and every span has the default strength.
_MIN_LOGIT_RANGE, _DEFAULT_STRENGTH = 3.0, 0.23

# A context, a question that it answers, and one that it does not answer despite a plausible span.
_PROBE_TEXTS = [
    ("Maria Lopez repaired the bicycle.", "Who repaired the bicycle?", "Who painted the ceiling?"),
    ("The bakery opened in 1987.", "When did the bakery open?", "When did the war end?"),
    (
        "The hall has forty chairs.",
        "How many chairs does the hall have?",
        "How many moons has Mars?",
    ),
]
# Answerable and unanswerable questions alternate.
PROBES = [
    Question(None, question, context)
    for context, *questions in _PROBE_TEXTS
    for question in questions
]


class ProbeResults(NamedTuple):
    """What `PROBES` reveal about a QA model, since its config does not describe its scores."""

    # Whether the null score separates the answerable probes from the unanswerable ones.
    has_null_score: bool
    # The mean logit of the best span, for the answerable and for the unanswerable probes.
    answerable_logit: float
    unanswerable_logit: float

    @classmethod
    def from_scores(cls, scores: list[SpanScores]) -> ProbeResults:
        """Summarize the QA model's `scores` for `PROBES`."""
        declines = [item.null_log_odds > 0 for item in scores]
        logits = [item.max_span_logit for item in scores]
        has_null_score = all(declines[1::2]) and not all(declines[::2])
        return cls(has_null_score, fmean(logits[::2]), fmean(logits[1::2]))

    def compute_strength(self, scores: SpanScores) -> float:
        """Scale the best logit in `scores`: 0 for the unanswerable probes, and 1 for the others."""
        logit_range = self.answerable_logit - self.unanswerable_logit
        if logit_range < _MIN_LOGIT_RANGE:
            return _DEFAULT_STRENGTH
        return (scores.max_span_logit - self.unanswerable_logit) / logit_range


def adjust_null_log_odds(null_log_odds: float, unmatched: UnmatchedWords) -> float:
    """Return the log-odds of no answer, given a trained `null_log_odds` and `unmatched` words."""
    fraction = min(unmatched.fraction, _MAX_UNMATCHED_FRACTION)
    return _NULL_SCORE_SLOPE * (null_log_odds + _UNMATCHED_WEIGHT * fraction)


def estimate_null_log_odds(strength: float, unmatched: UnmatchedWords) -> float:
    """Return the log-odds of no answer for a QA model that has a span `strength` but no null score.

    They are -inf unless the question has `unmatched` words.
    """
    if not unmatched.spans:
        return -math.inf
    threshold = (
        _MIN_STRENGTH
        + _STRENGTH_PER_FRACTION * min(unmatched.fraction, _MAX_UNMATCHED_FRACTION)
        + _STRENGTH_PER_NAME * unmatched.has_name
    )
    return _LOG_ODDS_PER_STRENGTH * (threshold - strength)
