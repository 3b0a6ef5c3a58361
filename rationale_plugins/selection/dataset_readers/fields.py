"""AllenNLP fields for a selection example."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from allennlp.data import Vocabulary
from allennlp.data.fields import LabelField, MetadataField
from overrides import overrides

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.example import Example
from rationale_plugins.formats.fields import normalize_label
from rationale_plugins.selection.modules.candidates import Candidates

LABEL_NAMESPACE = "labels"
QUERY_NAMESPACE = "queries"
# The `QUERY_NAMESPACE` token for data with different queries. Real queries are JSON strings.
_MULTIPLE_QUERIES = "several"


class CandidatesField(MetadataField):
    """Passes `build_candidates(example)` to the model unpadded, because the encoder packs it."""

    metadata: Candidates

    def __init__(self, example: Example, build_candidates: Callable[[Example], Candidates]) -> None:
        super().__init__(build_candidates(example))
        self._rebuild_candidates = None if example.has_query else build_candidates

    @overrides
    def count_vocab_items(self, counter: dict[str, dict[str, int]]) -> None:
        """Record the query as the default query, if every training example has the same one."""
        query = json.dumps(self.metadata.example.query)
        if set(counter[QUERY_NAMESPACE]) - {query}:
            counter[QUERY_NAMESPACE].clear()
            query = _MULTIPLE_QUERIES
        counter[QUERY_NAMESPACE][query] += 1

    @overrides
    def index(self, vocab: Vocabulary) -> None:
        """Apply the default query in `vocab` to an example that has no query."""
        if self._rebuild_candidates is None:
            return
        example = self.metadata.example
        tokens = vocab.get_token_to_index_vocabulary(QUERY_NAMESPACE)
        if not (queries := [json.loads(token) for token in tokens if token.startswith('"')]):
            raise InputError(
                f"{example.origin}: there is no 'query' field, and this model needs one; "
                "name the column with --column query=NAME"
            )
        self.metadata = self._rebuild_candidates(replace(example, query=queries[0]))
        self._rebuild_candidates = None

    def __len__(self) -> int:
        return len(self.metadata.sentences) + 1

    @overrides
    def human_readable_repr(self) -> Any:
        example = self.metadata.example
        return {"query": example.query, "document": example.document.sentences}


class GoldLabelField(LabelField):
    """The label of `example`, matched regardless of case and spacing.

    `suspect_reason` says why the label must not become a class. It is raised only while a
    vocabulary is built, so that a trained model can be evaluated on all of its classes.
    """

    def __init__(self, example: Example, suspect_reason: str | None = None) -> None:
        super().__init__(example.label or "", LABEL_NAMESPACE)
        self.origin = example.origin
        self._suspect_reason = suspect_reason

    @overrides
    def count_vocab_items(self, counter: dict[str, dict[str, int]]) -> None:
        if self._suspect_reason:
            override = json.dumps({"dataset_reader.keep_labels": [self.label]}, ensure_ascii=False)
            raise InputError(
                f"{self.origin}: {self._suspect_reason}. Correct or remove the row, or keep the "
                f"label as a class with -o '{override}'"
            )
        counts = counter[LABEL_NAMESPACE]
        if (label := self._find_label(counts)) is None:
            label = self.label
            # Sorted keys make the order of equally frequent labels independent of example order.
            for name in sorted([*counts, label]):
                counts[name] = counts.pop(name, 0)
        counts[label] += 1

    @overrides
    def index(self, vocab: Vocabulary) -> None:
        label_ids = vocab.get_token_to_index_vocabulary(LABEL_NAMESPACE)
        if (label := self._find_label(label_ids)) is None:
            raise InputError(
                f"{self.origin}: the label {self.label!r} was not seen in training; "
                f"the known labels are {', '.join(map(repr, label_ids))}"
            )
        self._label_id = label_ids[label]

    def _find_label(self, labels: dict[str, int]) -> str | None:
        """Return the key of `labels` that equals this label after normalization, or None."""
        if not self.label:
            raise InputError(
                f"{self.origin}: the row has no label; training and evaluation require one"
            )
        key = normalize_label(self.label)
        return next((label for label in labels if normalize_label(label) == key), None)
