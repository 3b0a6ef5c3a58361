"""The default predictor of the question answering models."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count
from typing import Any

from allennlp.common.util import JsonDict
from allennlp.data import Instance
from allennlp.predictors import Predictor
from overrides import overrides

from rationale_plugins.base.predictor import StreamingPredictor
from rationale_plugins.common.errors import add_error_context
from rationale_plugins.formats.questions import Question, parse_question, read_questions
from rationale_plugins.retrieval.index import MAX_CHARACTERS


@Predictor.register("answers")
class AnswersPredictor(StreamingPredictor):
    """Predict answers for `{id?, question, context}` inputs. `docs/formats.md` lists the output."""

    def predict(
        self, question: str, context: str | Mapping[str, str], explain: Any = None
    ) -> JsonDict:
        """Answer `question` from `context`, a text or texts by name.

        `explain` is another answer whose alignment to return: text, or `{text, answer_start}`.
        """
        context = dict(context) if isinstance(context, Mapping) else context
        return self.predict_json({"question": question, "context": context, "explain": explain})

    @overrides
    def count_examples(self, source: str) -> int:
        return sum(1 for _ in read_questions(source, self._columns))

    @overrides
    def parse_instances(self, json_dicts: Iterable[JsonDict]) -> Iterator[Instance]:
        self._require_builtin_reader("JSON input")
        return self._build_instances(map(self._parse_question, count(1), json_dicts))

    @overrides
    def _read_builtin_format(self, source: str) -> Iterator[Instance]:
        return self._build_instances(read_questions(source, self._columns))

    def _build_instances(self, questions: Iterable[Question]) -> Iterator[Instance]:
        return self._dataset_reader.build_instances(map(self._retrieve_context, questions))

    def _retrieve_context(self, example: Question) -> Question:
        """Return `example` with its context from `documents`, or unchanged if there are none."""
        if not self.documents:
            return example
        max_characters = min(self._dataset_reader.max_context_characters, MAX_CHARACTERS)
        document = self.documents.retrieve_document(example.question, max_characters)
        return replace(example, context=document.text, sources=document.sources, answer_spans=())

    def _parse_question(self, row_number: int, json_dict: JsonDict) -> Question:
        with add_error_context(origin := f"row {row_number} of the input"):
            return replace(parse_question(json_dict, self._columns), origin=origin)
