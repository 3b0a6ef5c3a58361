"""SQuAD, MRQA and plain JSON questions, and their adversarial variants."""

import gzip
import json

import pytest

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats import adversarial
from rationale_plugins.formats.questions import Question, parse_question, read_questions

CONTEXT = "  Ada wrote it."
EXPECTED = [Question("q", "Who?", CONTEXT, ("Ada",), ((2, 5),))]
ENTRY = {"id": "q", "question": "Who?", "answers": [{"text": "Ada", "answer_start": 2}]}
MRQA = {
    "id": "id in the source dataset",
    "qid": "q",
    "question": "Who?",
    "answers": ["Ada"],
    "detected_answers": [{"char_spans": [[2, 4]]}],
}


def make_squad_file(entry):
    return {"version": "1.1", "data": [{"paragraphs": [{"context": CONTEXT, "qas": [entry]}]}]}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("dev.json", json.dumps(make_squad_file(ENTRY))),
        (
            "dev.JSON",
            "\ufeff\r\n" + json.dumps(make_squad_file(ENTRY), indent=2).replace("\n", "\r\n"),
        ),
        ("dev.json.gz", json.dumps(make_squad_file(ENTRY), indent=2)),
        ("both_ids.json", json.dumps(make_squad_file(ENTRY | {"qid": "other"}))),
        ("array.json", json.dumps([ENTRY | {"context": CONTEXT}], indent=2)),
        ("mrqa.jsonl.gz", '{"header": {}}\n' + json.dumps({"context": CONTEXT, "qas": [MRQA]})),
        ("mrqa.json", '{"header": {}}\n' + json.dumps({"context": CONTEXT, "qas": [MRQA]})),
        *(
            ("rows.jsonl", "\n" + json.dumps(ENTRY | {"Passage": CONTEXT, "answers": answers}))
            for answers in (
                "Ada",
                ["Ada"],
                {"text": "Ada", "answer_start": 2},
                {"text": ["Ada"], "answer_start": [2]},
            )
        ),
    ],
)
def test_every_layout_gives_the_same_question(tmp_path, name, text):
    content = gzip.compress(text.encode()) if name.endswith(".gz") else text.encode()
    (tmp_path / name).write_bytes(content)
    assert list(read_questions(str(tmp_path / name))) == EXPECTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            json.dumps(make_squad_file(ENTRY | {"answers": [{"text": "Ada", "answer_start": 3}]})),
            "article 1, paragraph 1: question 1: id 'q': the answer is 'Ada', but .* 'da ' at 3",
        ),
        (json.dumps(make_squad_file({"id": "q"})), "id 'q': the question has no 'question' field"),
        (json.dumps(ENTRY | {"context": "  Ada", "question": "a" * 100_001}), "100,001 characters"),
        (json.dumps(ENTRY | {"context": {"a": 1}}), "the context 'a' must be a string"),
        ('{\n"data": [\n', "not valid JSON .*line 3"),
        ("[1]", "item 1: the row must be an object"),
        (json.dumps(ENTRY | {"context": "a", "answers": [True]}), "a number; got true"),
        (json.dumps(ENTRY | {"context": "a", "answers": [float("nan")]}), "got NaN"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_question_error_has_location_and_cause(tmp_path, text, cause):
    (tmp_path / "dev.json").write_text(text)
    with pytest.raises(InputError, match=rf"dev\.json.*{cause}"):
        list(read_questions(str(tmp_path / "dev.json")))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"answer": 1854}, "1854"),
        ({"answer": 1854.0, "answer_start": 3.0}, "1854"),
        ({"answer": 0}, "0"),
        ({"answers": [1200]}, "1,200"),
        ({"answers": {"text": [3.5], "answer_start": [25]}}, "3.50"),
    ],
)
def test_numeric_answer_is_spelled_as_in_the_context(fields, expected):
    context = "In 1854, 1,200 men paid $3.50 and 0 left."
    question = parse_question({"question": "How many?", "context": context} | fields)
    assert question.answers == (expected,)
    assert [context[start:end] for start, end in question.answer_spans] == [expected]


@pytest.mark.parametrize("fraction", [0, 0.5, 1])
@pytest.mark.parametrize("explain", ["Ada", "Bo", "Cy"])
def test_moving_a_distractor_shifts_every_span(fraction, explain):
    row = {"id": "q", "question": "Who left?", "context": "Ada came. Bo left. ", "answer": "Bo"}
    variant = row | {"id": "q-1", "context": "Ada came. Bo left.  Cy ran.", "explain": explain}
    (moved,) = adversarial.move_distractors(list(map(parse_question, [row, variant])), fraction)
    sentences = ["Ada came.", "Bo left."]
    sentences.insert(int(2 * fraction), "Cy ran.")
    assert moved.context == " ".join(sentences)
    assert moved.context[slice(*moved.answer_spans[0])] == "Bo"
    assert moved.context[slice(*moved.explain)] == explain


@pytest.mark.parametrize("offset", [0, 10, 18])
def test_inserting_a_sentence_shifts_the_explain_span(offset):
    row = {"question": "Who left?", "context": "Ada came. Bo left.", "explain": "Bo"}
    question = adversarial.insert_sentence(parse_question(row), "Cy ran.", offset)
    assert question.context[slice(*question.explain)] == "Bo"
