"""The prediction schema: stored files, key order, extra columns and validation errors."""

import json
import math

import pytest
from prediction_helpers import make_answer_row, make_selection_row
from tiny import FIXTURES

from rationale_plugins.common.errors import InputError
from rationale_plugins.common.json_output import dump_json
from rationale_plugins.formats.predictions import (
    AnswerPrediction,
    get_extra_columns,
    parse_prediction,
)

SELECTION, ANSWER = make_selection_row("a", "yes", "yes"), make_answer_row("a", "fox")
NODE = {"text": "A", "start": 0, "end": 1}
LINK = {"question": NODE, "context": NODE, "score": 1.0}


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("stored/*/*.jsonl")), ids=lambda path: path.name
)
def test_stored_predictions_round_trip_with_the_same_key_order(path):
    for line in path.read_text().splitlines():
        row = json.loads(line)
        assert json.dumps(parse_prediction(row).to_json(get_extra_columns(row))) == line


def test_extra_column_named_like_a_field_gets_a_prefix():
    row = parse_prediction(SELECTION).to_json({"score": 1, "input_score": 2, "note": 3, 0: 4})
    assert get_extra_columns(row) == {"input_input_score": 1, "input_score": 2, "note": 3, 0: 4}
    assert parse_prediction(row) == parse_prediction(SELECTION)


def test_non_finite_number_written_as_null_is_read_as_nan():
    row = json.loads(dump_json(SELECTION | {"confidence": math.nan}))
    assert row["confidence"] is None
    assert math.isnan(parse_prediction(row).confidence)


def test_json_schema_requires_exactly_the_keys_that_are_always_written():
    schema = AnswerPrediction.model_json_schema(mode="serialization")
    assert schema["required"] == [key for key in ANSWER if key not in ("gold_answers", "no_answer")]
    assert schema["additionalProperties"] is True


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"id": 1, "label": "yes"}, "it has no 'probabilities' field"),
        (SELECTION | {"confidence": "high"}, "'confidence' is 'high': .* valid number"),
        (SELECTION | {"sentence_spans": [[0]]}, r"'sentence_spans.0' is \[0\]"),
        (SELECTION | {"gold_evidence": [[3]]}, r"'gold_evidence' has the index 3, outside \[0, 3"),
        (SELECTION | {"sentence_scores": [1.0]}, "'sentence_scores' must have 3 items; got 1"),
        (SELECTION | {"label": None}, "'label' is null"),
        (ANSWER | {"alignment": [LINK]}, "'wh_link' has the index None"),
        (ANSWER | {"alignment": [LINK], "wh_link": 0, "weakest_link": 1}, "'weakest_link'"),
    ],
)
def test_invalid_row_error_names_the_field(row, message):
    with pytest.raises(InputError, match=message):
        parse_prediction(row)
