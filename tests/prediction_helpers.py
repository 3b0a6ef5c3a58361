"""Builders of synthetic predictions, in the format that `allennlp predict` writes."""

from rationale_plugins.alignment.modules.answer import AnswerDecision, AnswerOption
from rationale_plugins.formats.questions import Question
from rationale_plugins.formats.selection import parse_example
from rationale_plugins.selection.modules.decision import Decision

SENTENCES = ["a b c d", "e f", "g h i j"]


def make_selection_row(
    row_id, gold, label, rationale=(0,), evidence=(0,), document=SENTENCES, query="q", **fields
):
    """Build a prediction of `label`, "yes" or "no". A `rationale` of None is a blackbox's."""
    row = {"id": row_id, "query": query, "document": list(document), "label": gold}
    example = parse_example(row | {"evidence": list(evidence)}, "a test")
    probabilities = {name: 0.8 if name == label else 0.2 for name in ("yes", "no")}
    scores = None if rationale is None else [float(i in rationale) for i in range(len(document))]
    decision = Decision(
        example, probabilities, probabilities, False, [], rationale, scores, **fields
    )
    return decision.to_json()


def make_answer_row(row_id, text, gold="red fox", question="Who ran?", **fields):
    """Build a back-off prediction of the answer `text`. `fields` override its keys."""
    example = Question(row_id, question, f"A red fox ran {row_id}.", (gold,))
    row = AnswerDecision(example, "backoff", AnswerOption(None)).to_json()
    return row | {"answer": text, "abstained": not text} | fields
