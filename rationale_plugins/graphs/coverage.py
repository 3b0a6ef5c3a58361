"""Statistics of a dataset's graphs: wh-node coverage, answer coverage and graph size."""

from collections import Counter

from rationale_plugins.graphs.pipeline import QuestionGraphs

# Each metric's numerator and denominator.
_RATIOS = {
    "has_wh_node": ("wh_nodes", "examples"),
    "answer_in_node": ("answers_in_node", "examples_with_answer"),
    "question_nodes": ("question_nodes", "examples"),
    "context_nodes": ("context_nodes", "examples"),
    "context_node_words": ("context_node_words", "context_nodes"),
}


class Coverage:
    """Accumulates means over examples, so a passage counts once for each of its questions."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def add_example(self, graphs: QuestionGraphs) -> QuestionGraphs:
        """Count `graphs` and return it, so that a stream can be counted with `map`."""
        question, context = graphs.question, graphs.context
        self._counts.update(
            examples=1,
            wh_nodes=question.wh is not None,
            examples_with_answer=bool(graphs.example.answer_spans),
            answers_in_node=any(
                node.start <= start and end <= node.end
                for start, end in graphs.example.answer_spans
                for node in context.nodes
            ),
            question_nodes=len(question.nodes),
            context_nodes=len(context.nodes),
            context_node_words=sum(len(node.text.split()) for node in context.nodes),
        )
        return graphs

    def get_metrics(self) -> dict[str, float]:
        """Return the example count and each metric whose denominator is not 0."""
        metrics: dict[str, float] = {"rows": self._counts["examples"]}
        for name, (numerator, denominator) in _RATIOS.items():
            if self._counts[denominator]:
                metrics[name] = self._counts[numerator] / self._counts[denominator]
        return metrics
