"""The metrics of the paper's Table 2, computed from running sums."""

from collections import defaultdict
from collections.abc import Sequence

from rationale_plugins.base.accumulator import MetricAccumulator, compute_f1, divide_or_zero
from rationale_plugins.formats.example import Rationale


class SelectionMetrics(MetricAccumulator):
    """Label metrics over all examples, and rationale metrics over those that have evidence."""

    @property
    def confusion(self) -> dict[tuple[str, str | None], float]:
        """Example counts by (gold, predicted) label. None is an abstention, which is an error."""
        return self.get_category("labels")

    def add_example(
        self,
        gold: str,
        predicted: str | None,
        evidence: Sequence[Rationale],
        selected: Rationale | None,
    ) -> None:
        """Add an example with its `gold` and `predicted` labels and gold rationales, `evidence`.

        `selected` is the predicted rationale, or None for a model that gives no rationales.
        """
        is_correct = gold == predicted
        self.sums["labels", (gold, predicted)] += 1
        self.add_values(accuracy=is_correct, coverage=predicted is not None)
        if selected is None or not evidence:
            return
        indices = set(selected)
        # The gold rationale with the highest F1; the first on a tie.
        closest = max(
            map(set, evidence), key=lambda other: len(indices & other) / (len(indices) + len(other))
        )
        overlap = len(indices & closest)
        self.add_values(
            rationale_precision=divide_or_zero(overlap, len(indices)),
            rationale_recall=overlap / len(closest),
            accuracy_full=is_correct and indices == closest,
            accuracy_part=is_correct and overlap > 0,
            evidence_precision=divide_or_zero(len(indices & set().union(*evidence)), len(indices)),
        )

    def compute_label_scores(self) -> dict[str, dict[str, float]]:
        """Return the precision, recall and F1 of each gold or predicted label."""
        gold_counts: defaultdict[str, float] = defaultdict(float)
        predicted_counts: defaultdict[str, float] = defaultdict(float)
        confusion = self.confusion
        for (gold, predicted), count in confusion.items():
            gold_counts[gold] += count
            if predicted is not None:
                predicted_counts[predicted] += count
        scores = {}
        for label in sorted(gold_counts | predicted_counts):
            true_positives = confusion.get((label, label), 0)
            precision = divide_or_zero(true_positives, predicted_counts[label])
            recall = divide_or_zero(true_positives, gold_counts[label])
            f1 = compute_f1(precision, recall)
            scores[label] = {"precision": precision, "recall": recall, "f1": f1}
        return scores

    def compute_metrics(self) -> dict[str, float]:
        """Return every metric by name. A metric that applies to no example is omitted."""
        metrics = super().compute_metrics()
        if label_scores := self.compute_label_scores().values():
            metrics["macro_f1"] = sum(scores["f1"] for scores in label_scores) / len(label_scores)
            metrics["answered_accuracy"] = divide_or_zero(metrics["accuracy"], metrics["coverage"])
        if "rationale_recall" in metrics:
            precision, recall = metrics["rationale_precision"], metrics["rationale_recall"]
            metrics["rationale_f1"] = compute_f1(precision, recall)
        return metrics
