"""The default predictor of the response checker."""

from collections.abc import Iterable, Iterator
from typing import Any

from allennlp.common.util import JsonDict
from allennlp.data import Instance
from allennlp.predictors import Predictor
from overrides import overrides

from rationale_plugins.base.predictor import StreamingPredictor
from rationale_plugins.formats.responses import parse_response, read_responses

# A claim costs about as much as this many candidates of a sentence selector.
_CANDIDATES_PER_CLAIM = 25


@Predictor.register("responses")
class ResponsesPredictor(StreamingPredictor):
    """Check `{id?, question?, response, documents}` inputs. `docs/responses.md` has the output."""

    def predict(self, response: str, documents: Any, question: str = "") -> JsonDict:
        """Check each claim of `response`, the answer to `question`, against `documents`."""
        return self.predict_json(
            {"response": response, "document": documents, "question": question}
        )

    @overrides
    def count_examples(self, source: str) -> int:
        return sum(1 for _ in read_responses(source, self._columns))

    @overrides
    def parse_instances(self, json_dicts: Iterable[JsonDict]) -> Iterator[Instance]:
        for row_number, json_dict in enumerate(json_dicts, 1):
            response = parse_response(json_dict, f"row {row_number} of the input", self._columns)
            yield self._dataset_reader.text_to_instance(response, self.documents)

    @overrides
    def _read_builtin_format(self, source: str) -> Iterator[Instance]:
        for response in read_responses(source, self._columns):
            yield self._dataset_reader.text_to_instance(response, self.documents)

    @overrides
    def _count_candidates(self, instance: Instance) -> int:
        return _CANDIDATES_PER_CLAIM * len(instance["rows"].metadata.claims)
