"""The default predictor of the sentence selection models."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from allennlp.common.util import JsonDict
from allennlp.data import Instance
from allennlp.predictors import Predictor
from overrides import overrides

from rationale_plugins.base.predictor import StreamingPredictor
from rationale_plugins.common.errors import split_into_batches
from rationale_plugins.formats import data_directory, tables
from rationale_plugins.formats.example import Example
from rationale_plugins.formats.selection import parse_example, read_examples
from rationale_plugins.formats.slices import strip_slice
from rationale_plugins.selection.modules.decision import Decision


@Predictor.register("sentence_rationales")
class SentenceRationalesPredictor(StreamingPredictor):
    """Predict labels for `{id?, query, document}` inputs. `docs/formats.md` lists the output."""

    def predict(self, query: str, document: str | list[str]) -> JsonDict:
        """Predict a label and rationale for `query` from `document`, a text or its sentences."""
        return self.predict_json({"query": query, "document": document})

    def add_probes(self, decisions: Iterable[Decision], batch_size: int) -> Iterator[Decision]:
        """Yield `decisions` with `probes`: the label probabilities for parts of the document.

        The parts are the rationale alone, the document without it, and each rationale sentence.
        """
        self._require_builtin_reader("--probe")
        for batch in split_into_batches(decisions, lambda batch, _: len(batch) == batch_size):
            probe_examples = [_build_probe_examples(decision) for decision in batch]
            instances = map(self._dataset_reader.text_to_instance, chain(*probe_examples))
            probe_decisions = self.stream_predictions(instances, batch_size)
            for decision, examples in zip(batch, probe_examples, strict=True):
                if probabilities := [next(probe_decisions).probabilities for _ in examples]:
                    probes: dict[str, Any] = {
                        "rationale_alone": probabilities[0],
                        "without_rationale": probabilities[1],
                        "each_sentence": probabilities[2:],
                    }
                    decision = replace(decision, probes=probes)
                yield decision

    @overrides
    def count_examples(self, source: str) -> int:
        # A slice selects by document, so only a whole file can be counted without parsing.
        read_file = tables.read_rows if strip_slice(source) == source else read_examples
        return sum(1 for _ in read_file(data_directory.expand_path(source), self._columns))

    @overrides
    def parse_instances(self, json_dicts: Iterable[JsonDict]) -> Iterator[Instance]:
        for row_number, json_dict in enumerate(json_dicts, 1):
            example = parse_example(json_dict, f"row {row_number} of the input", self._columns)
            yield self._build_instance(example)

    @overrides
    def _read_builtin_format(self, source: str) -> Iterator[Instance]:
        return map(self._build_instance, read_examples(source, self._columns))

    def _build_instance(self, example: Example) -> Instance:
        if self.documents:
            document = self.documents.retrieve_document(example.query)
            example = replace(example, document=document, evidence=(), eraser_annotation=None)
        return self._dataset_reader.text_to_instance(example)

    @overrides
    def _count_candidates(self, instance: Instance) -> int:
        return len(instance["rows"])


def _build_probe_examples(decision: Decision) -> list[Example]:
    example, rationale = decision.example, decision.rationale
    if rationale is None:
        return []
    single_sentences = [
        example.keep_sentences([index]) for index in rationale if len(rationale) > 1
    ]
    return [
        example.keep_sentences(rationale),
        example.remove_sentences(rationale),
        *single_sentences,
    ]
