"""The decision to exclude likely distractors from the QA model's input.

A suspect is a sentence with a high distractor logit. The constants were tuned on half of
SQuAD's dev articles, with and without distractors.
"""

import re
from typing import NamedTuple

from rationale_plugins.alignment.modules.agreement import SentenceAgreement
from rationale_plugins.alignment.modules.spans import SpanScores
from rationale_plugins.formats.documents import find_overlapping_spans
from rationale_plugins.formats.words import get_content_stems
from rationale_plugins.graphs.graph import Graph
from rationale_plugins.graphs.pipeline import QuestionGraphs

MIN_SUSPECT_LOGIT = 0.5
# The correct sentence may also be above the minimum, but it is rarely near a distractor's logit.
MAX_SUSPECT_GAP = 1.0
# The span logit that one unit of distractor logit offsets.
_DISTRACTOR_WEIGHT = 3.0
# At a distractor logit of 0: the lead over the null score, or else the span strength, that makes a
# second pass unnecessary; and the lead over the suspect's span that rejects the suspect after it.
_CONCLUSIVE_MARGIN, _CONCLUSIVE_STRENGTH, _REJECTION_MARGIN = 14.0, 1.3, 6.0
_STRENGTH_PER_DISTRACTOR_LOGIT, _MIN_CONCLUSIVE_STRENGTH = 0.15, 0.5
_PRONOUN = re.compile(r"(He|She|It|They|His|Her|Its|Their|This|That|These|Those)\b")


def find_suspects(
    example: QuestionGraphs, agreements: dict[int, SentenceAgreement]
) -> dict[int, float]:
    """Return the distractor logits of the sentences to exclude from the first pass, by index."""
    query_terms, logits = get_content_stems(example.question.text), {}
    for index, (missing_words, logit) in agreements.items():
        sentence = example.context.text[slice(*example.context.sentences[index])]
        # A short sentence can have a high logit because of one common word.
        if len(query_terms & get_content_stems(sentence)) >= min(len(missing_words), 2):
            logits[index] = logit
    threshold = max(MIN_SUSPECT_LOGIT, max(logits.values(), default=0) - MAX_SUSPECT_GAP)
    return {index: logit for index, logit in logits.items() if logit >= threshold}


class ReducedPass(NamedTuple):
    """The QA model's `scores` on `context` without the `suspects` from `find_suspects`."""

    context: Graph
    suspects: dict[int, float]
    scores: SpanScores
    has_null_score: bool

    def is_conclusive(self, strength: float) -> bool:
        """Return whether the best span, which has `strength`, makes a second pass unnecessary."""
        distractor_logit = max(self.suspects.values())
        if self._has_lost_antecedent():
            return False
        if self.has_null_score:
            min_margin = _CONCLUSIVE_MARGIN - _DISTRACTOR_WEIGHT * distractor_logit
            return -self.scores.null_log_odds > max(min_margin, 0)
        min_strength = _CONCLUSIVE_STRENGTH - _STRENGTH_PER_DISTRACTOR_LOGIT * distractor_logit
        return strength > max(min_strength, _MIN_CONCLUSIVE_STRENGTH)

    def should_reject(self, whole: SpanScores) -> bool:
        """Return whether this result should replace the scores on the `whole` context."""
        lead = self.scores.max_span_logit - whole.max_span_logit
        # The suspects raised the null score above a span that is stronger without them.
        hides_answer = lead > 0 and self.scores.null_log_odds < 0 < whole.null_log_odds
        if self.has_null_score and hides_answer and not self._has_lost_antecedent():
            return True
        # A model without a null score gives distractors much higher logits.
        margin = _REJECTION_MARGIN if self.has_null_score else 0
        return (
            self._find_answer_sentence(whole) in self.suspects
            and lead + _DISTRACTOR_WEIGHT * max(self.suspects.values()) > margin
        )

    def _has_lost_antecedent(self) -> bool:
        """Return whether the answer's sentence follows a suspect and starts with a pronoun."""
        index = self._find_answer_sentence(self.scores)
        if index is None or index - 1 not in self.suspects:
            return False
        return bool(_PRONOUN.match(self.context.text, self.context.sentences[index][0]))

    def _find_answer_sentence(self, scores: SpanScores) -> int | None:
        if (span := scores.find_best_span()) is None:
            return None
        return next(iter(find_overlapping_spans(self.context.sentences, *span)), None)
