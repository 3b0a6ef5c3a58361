"""SQuAD's exact match and F1, and the paper's other metrics, as means over questions."""

import re
import string
from collections import Counter
from collections.abc import Sequence

from rationale_plugins.base.accumulator import MetricAccumulator

_REMOVE_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE_PATTERN = re.compile(r"\b(a|an|the)\b")


def normalize_answer(text: str) -> list[str]:
    """Return the lowercase tokens of `text` without punctuation and articles, as SQuAD does."""
    return _ARTICLE_PATTERN.sub(" ", text.lower().translate(_REMOVE_PUNCTUATION)).split()


def compute_squad_scores(answer: str | None, gold_answers: Sequence[str]) -> tuple[float, float]:
    """Return the highest exact match and F1 of `answer` over `gold_answers`.

    It follows SQuAD 2.0's script: a gold answer without tokens is ignored, and if none remains,
    only an empty answer is correct. A missing prediction (None) scores 0.
    """
    if answer is None:
        return 0.0, 0.0
    tokens = normalize_answer(answer)
    if not (references := list(filter(None, map(normalize_answer, gold_answers)))):
        return float(not tokens), float(not tokens)
    exact_match = f1 = 0.0
    for gold_tokens in references:
        exact_match = max(exact_match, float(tokens == gold_tokens))
        if common_count := (Counter(tokens) & Counter(gold_tokens)).total():
            f1 = max(f1, 2 * common_count / (len(tokens) + len(gold_tokens)))
    return exact_match, f1


def contains_answer(text: str, gold_answers: Sequence[str]) -> bool:
    """Return whether `text` contains one of `gold_answers` as a contiguous token sequence."""
    padded_text = f" {' '.join(normalize_answer(text))} "
    return any(f" {' '.join(normalize_answer(gold))} " in padded_text for gold in gold_answers)


class AnswerMetrics(MetricAccumulator):
    """Accumulate the metrics that `docs/alignment.md` lists."""

    def add_prediction(
        self,
        answer: str | None,
        gold_answers: Sequence[str],
        abstained: bool,
        aligned: bool,
        node_text: str | None,
        is_wh: bool | None = None,
    ) -> None:
        """Add one prediction.

        `aligned` is False for a back-off. `node_text` is the text of the wh-aligned context node.
        `is_wh` says whether the question counts as a wh-question, and defaults to `aligned`.
        """
        exact_match, f1 = compute_squad_scores(answer, gold_answers)
        self.add_values(em=exact_match, f1=f1, coverage=not abstained, aligned=aligned)
        subset = "HasAns" if gold_answers else "NoAns"
        self.add_values(**{f"{subset}_exact": exact_match, f"{subset}_f1": f1})
        if not abstained:
            self.add_values(answered_em=exact_match, answered_f1=f1)
        if aligned if is_wh is None else is_wh:
            self.add_values(wh_em=exact_match, wh_f1=f1)
            if gold_answers and aligned:
                is_in_node = node_text is not None and contains_answer(node_text, gold_answers)
                self.add_values(answer_in_wh=is_in_node)

    def compute_metrics(self) -> dict[str, float]:
        """Omit the `HasAns` metrics if every question has an answer: they equal `em` and `f1`."""
        metrics = super().compute_metrics()
        if "NoAns_f1" in metrics:
            return metrics
        return {name: value for name, value in metrics.items() if not name.startswith("HasAns")}
