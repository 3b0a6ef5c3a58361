"""The input fields and the prediction schema of each type of model."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel

from rationale_plugins.api.loading import Answerer, Checker, Selector
from rationale_plugins.base.predictor import StreamingPredictor
from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.predictions import (
    AnswerPrediction,
    JsonObject,
    ResponsePrediction,
    SelectionPrediction,
)

_TEXT = {"type": "string"}
_NAMED_TEXTS = {"type": "object", "additionalProperties": _TEXT}
_PASSAGE = {
    "type": "object",
    "properties": {"title": _TEXT, "text": _TEXT, "sentences": {"type": "array", "items": _TEXT}},
}
_DOCUMENT = {
    "anyOf": [_TEXT, {"type": "array", "items": {"anyOf": [_TEXT, _PASSAGE]}}, _NAMED_TEXTS]
}
_EXAMPLE_TEXT = "The ferry carries cars and foot passengers. It runs from April to October."
# The location that a predictor's errors give for an input of one row.
_SINGLE_ROW_LOCATION = "row 1 of the input: "


class InputField(NamedTuple):
    """A text of the input row, by its column `role`, and its box on the page."""

    role: str
    title: str
    example: str
    json_schema: JsonObject = _TEXT
    is_required: bool = True
    line_count: int = 1
    # Whether `--documents` supplies it.
    is_retrieved: bool = False


_DOCUMENT_FIELD = InputField(
    "document", "Text", _EXAMPLE_TEXT, _DOCUMENT, line_count=8, is_retrieved=True
)
_EXAMPLE_QUESTION = "What does the ferry carry?"
_EXAMPLE_RESPONSE = "The ferry carries cars. It runs from May to October."
_TASKS: dict[type, tuple[type[BaseModel], list[InputField]]] = {
    Selector: (
        SelectionPrediction,
        [
            InputField("query", "Claim or query", "The ferry carries cars.", is_required=False),
            _DOCUMENT_FIELD,
        ],
    ),
    Answerer: (
        AnswerPrediction,
        [
            InputField("question", "Question", _EXAMPLE_QUESTION),
            _DOCUMENT_FIELD._replace(role="context", json_schema={"anyOf": [_TEXT, _NAMED_TEXTS]}),
        ],
    ),
    Checker: (
        ResponsePrediction,
        [
            InputField("question", "Question (optional)", _EXAMPLE_QUESTION, is_required=False),
            InputField("response", "Response to check", _EXAMPLE_RESPONSE, line_count=4),
            _DOCUMENT_FIELD._replace(title="Source text"),
        ],
    ),
}


class Task:
    """A `model` that `load` returned, with the `name` to show and the `batch_size` to run."""

    def __init__(self, model: Any, name: str, batch_size: int) -> None:
        self.name, self.batch_size = name, batch_size
        self._predictor: StreamingPredictor = model.predictor
        self._columns = self._predictor._columns
        self.prediction_schema, fields = _TASKS[type(model)]
        self.has_documents = self._predictor.documents is not None
        self.fields = [
            field
            for field in fields
            if self._columns.user_columns.get(field.role) != ""
            and not (field.is_retrieved and self.has_documents)
        ]
        self.example_row = {field.role: field.example for field in self.fields}

    def predict_rows(self, rows: list[Any]) -> Iterator[JsonObject]:
        """Yield the output for each of `rows`. Its `id` is None if the row has none."""
        try:
            instances = self._predictor.parse_instances(rows)
            for prediction in self._predictor.stream_predictions(instances, self.batch_size):
                yield prediction.to_json()
        except InputError as error:
            # A position in the batch means nothing to a client.
            raise InputError(str(error).removeprefix(_SINGLE_ROW_LOCATION)) from None

    def build_input_schema(self) -> JsonObject:
        """Build the JSON Schema of an input row."""
        properties = {"id": {"description": "Copied to the output. The default is the position."}}
        for field in self.fields:
            user_column = self._columns.user_columns.get(field.role)
            aliases = (
                [user_column] if user_column else self._columns.default_aliases[field.role][1:]
            )
            description = f"Also accepted as: {', '.join(aliases)}." if aliases else ""
            properties[field.role] = field.json_schema | {"description": description}
        return {
            "type": "object",
            "description": "A line of the input of `allennlp predict`. Other keys are copied.",
            "properties": properties,
            "required": [field.role for field in self.fields if field.is_required],
            "examples": [self.example_row],
        }
