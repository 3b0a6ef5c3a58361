"""Named texts, and the ranking of a long context's passages."""

import pytest
from answer_helpers import make_question
from hypothesis import given
from hypothesis import strategies as st

from rationale_plugins.alignment.dataset_readers.questions import QuestionsReader
from rationale_plugins.alignment.modules import passages
from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.adversarial import insert_sentence
from rationale_plugins.formats.questions import MAX_CONTEXT_CHARACTERS

FILLER = "The committee reviewed the schedule and approved the minutes. " * 8
FACT = "The impeller is made of bronze."


@pytest.mark.parametrize("separator", ["\n\n", "\n", " "])
def test_excerpt_has_the_matching_passage_and_restores_its_offsets(separator):
    context = separator.join([FILLER] * 400 + [FACT] + [FILLER] * 400)
    example = make_question("What are impellers made of?", context, answers="bronze")
    excerpt = passages.select_passages(example, 2000)
    assert FACT in excerpt.context and len(excerpt.context) <= 2000
    (span,) = excerpt.answer_spans
    assert excerpt.context[slice(*span)] == "bronze"
    assert (excerpt.restore_span(span),) == example.answer_spans


@given(st.lists(st.sampled_from(["a" * 450, "b. ", " ", "\n", "\n\n", "林"]), max_size=30))
def test_passages_cover_all_text_within_the_length_limit(parts):
    text = "".join(parts)
    texts = [text[start:end] for start, end in passages._split_passages(text, 0, len(text))]
    assert "".join("".join(texts).split()) == "".join(text.split())
    assert all(0 < len(passage) <= passages.MAX_PASSAGE_CHARACTERS for passage in texts)


@pytest.mark.parametrize("question", ["", 'NEAR("a" b*) OR name: -x ^?', "Who is 林?"])
def test_question_without_a_match_gets_the_first_passages(question):
    excerpt = passages.select_passages(make_question(question, FILLER * 20), 2000)
    assert excerpt.passages[0][0] == 0


def test_ranking_uses_source_names_and_retains_the_explained_answer():
    texts = {f"pump X{number}": f"{FILLER}It weighs {number} kg." for number in range(100, 130)}
    example = make_question("What does the X117 weigh?", texts, explain="129 kg")
    excerpt = passages.select_passages(example, 1100)
    assert excerpt.context == f"{texts['pump X117']}\n\n{texts['pump X129']}"
    assert excerpt.context[slice(*excerpt.explain)] == "129 kg"


@pytest.mark.parametrize(
    ("offset", "expected"), [(6, ["Ab cd.", "X. Ef."]), (9, ["Ab cd.", "Ef. X."])]
)
def test_inserted_sentence_moves_the_source_offsets(offset, expected):
    example = make_question("Who?", {"a": "Ab cd.", "b": "Ef."})
    example = insert_sentence(example, "X.", offset + 2)
    assert [example.context[source.start : source.end] for source in example.sources] == expected


def test_limits_are_validated():
    with pytest.raises(InputError, match=r"max_context_characters must be from 1,000 .*; got 10"):
        QuestionsReader(max_context_characters=10)
    with pytest.raises(InputError, match="the limit is 20,000,000"):
        make_question("Who?", "a" * (MAX_CONTEXT_CHARACTERS + 1))
