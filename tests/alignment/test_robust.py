"""The agreement term, the QA model's score term, and synthetic distractors."""

import pytest
import torch
from allennlp.common import Params
from allennlp.data import DatasetReader
from answer_helpers import (
    build_alignment_model,
    build_graphs,
    decode_scores,
    get_aligned_texts,
    load_examples,
    predict_answers,
)
from tiny import FIXTURES

from rationale_plugins.alignment.modules.agreement import compute_agreement
from rationale_plugins.alignment.modules.distractors import add_distractors
from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.words import get_stem_set

QUESTION = "When did Denver win the cup?"
GOLD, DISTRACTOR = "Denver took the cup in 2016.", "Boston won the cup in 1991."
UNRELATED = "Rain fell all day."


@pytest.fixture
def model(bert, get_qa_path):
    return build_alignment_model(bert, get_qa_path)


def compute_sentence_agreement(question_text, context_text):
    """Return the total agreement term of each sentence of `context_text`."""
    _, question, context = build_graphs(question_text, context_text)
    totals = compute_agreement(question, context).sum(0)
    return list({node.sentence: totals[index] for index, node in enumerate(context.nodes)}.values())


def get_answer_texts(example):
    return [example.context[start:end] for start, end in example.answer_spans]


@pytest.mark.parametrize(
    "sentences", [(GOLD, UNRELATED, DISTRACTOR), (DISTRACTOR, GOLD, UNRELATED)]
)
def test_agreement_rejects_a_distractor_at_any_position(model, sentences):
    example = build_graphs(QUESTION, " ".join(sentences), explain="1991")
    scores = {("When", "in 1991"): 5, ("When", "in 2016"): 2}
    scores |= {("Denver", "Boston"): 1, ("Denver", "Denver"): 1}
    baseline = decode_scores(model, example, scores, one_sentence=True)
    assert get_aligned_texts(baseline)["When"] == "in 1991"
    prediction = decode_scores(model, example, scores, one_sentence=True, agreement_weight=10)
    assert get_aligned_texts(prediction)["When"] == "in 2016"
    gold_pair, wrong_pair = prediction["alignment"][1], prediction["explained"]["alignment"][1]
    assert gold_pair["terms"]["agreement"] == 0 > wrong_pair["terms"]["agreement"]
    assert wrong_pair["context"]["text"] == "Boston"
    assert wrong_pair["score"] == pytest.approx(sum(wrong_pair["terms"].values()))


def test_agreement_resolves_pronouns():
    context = "Ada slept. She sailed in May. Ships sailed in June."
    _, with_pronoun, without_pronoun = compute_sentence_agreement("When did Ada sail?", context)
    assert with_pronoun == 0 > without_pronoun


def test_agreement_compares_numbers_in_lowercase_text():
    context = "rovers won in 1991. united won in 1992."
    gold, distractor = compute_sentence_agreement("who won in 1991", context)
    assert gold == 0 and distractor < -1


def test_agreement_penalizes_a_paraphrase_less_than_a_distractor():
    context = (
        "After a long season, Denver lifted the trophy in 2016. Boston did win the cup in 1991."
    )
    paraphrase, distractor = compute_sentence_agreement(QUESTION, context)
    assert distractor < 5 * paraphrase < 0


def test_qa_model_runs_again_without_a_rejected_sentence(model, monkeypatch):
    example = build_graphs(QUESTION, context := f"{GOLD} {DISTRACTOR}")
    score_spans, context_ends = model.reader_head.score_spans, []

    def score_by_position(vectors, layouts):
        (scores,) = score_spans(vectors, layouts)
        scores._log_probs[:-1] = torch.linspace(-9, 0, len(scores._log_probs) - 1)[:, None]
        scores._logits = scores._log_probs
        context_ends.append(int(layouts[0].context.ends[-1]))
        return [scores]

    assert not model._extractor.has_null_score
    monkeypatch.setattr(model.reader_head, "score_spans", score_by_position)
    options = {"search": "exact", "one_sentence": True, "reader_weight": 1}
    assert decode_scores(model, example, {}, **options, agreement_weight=0.01)["start"] > len(GOLD)
    assert context_ends == [len(context)]
    assert decode_scores(model, example, {}, **options, agreement_weight=100)["end"] <= len(GOLD)
    assert context_ends[1:] == [len(context), len(GOLD)]


def test_large_reader_weight_reproduces_the_qa_model(model):
    examples, compared_count = load_examples(), 0
    with torch.no_grad():
        span_scores = model._run_qa_model(examples, dict.fromkeys(range(len(examples))))
    predictions = predict_answers(model, *examples, search="exact", reader_weight=1e7)
    for index, (_, _, context) in enumerate(examples):
        sentences = {context.sentences[node.sentence] for node in context.nodes}
        (((start, end), _),) = span_scores[index].iter_best_spans()
        if any(sentence[0] <= start and end <= sentence[1] for sentence in sentences):
            assert (predictions[index]["start"], predictions[index]["end"]) == (start, end)
            compared_count += 1
    assert compared_count >= 3


def test_distractor_is_one_inserted_sentence_that_lacks_a_question_word():
    examples, positions = load_examples("train"), set()
    augmented = list(add_distractors(examples, 1.0))
    assert augmented == list(add_distractors(examples, 1.0))
    assert list(add_distractors(examples, 0.0)) == [example.example for example in examples]
    for (old, *_), new in zip(examples, augmented, strict=True):
        assert (new.question, new.answers) == (old.question, old.answers)
        assert get_answer_texts(new) == get_answer_texts(old)
        if length := len(new.context) - len(old.context):
            offset = max(
                offset
                for offset in range(len(old.context) + 1)
                if new.context[:offset] + new.context[offset + length :] == old.context
            )
            if not new.context.startswith(old.context[:20]):
                positions.add("start")
            else:
                positions.add("end" if offset == len(old.context) else "middle")
            function_words = get_stem_set("what which who when where how did do does was")
            assert (
                get_stem_set(old.question)
                - function_words
                - get_stem_set(new.context[offset:][:length])
            )
    assert positions == {"start", "middle", "end"}


def test_data_path_excludes_contexts_and_adds_distractors(write_rows):
    config = {"type": "question_graphs", "graphs": {"cache": None}}
    reader, path = DatasetReader.from_params(Params(config)), str(FIXTURES / "questions/val.jsonl")
    excluded_path = write_rows([{"question": "", "context": load_examples()[0].example.context}])
    instances = reader.read({"file": path, "without": excluded_path, "distractors": 1})
    questions = [instance["rows"].metadata.example for instance in instances]
    assert [question.id for question in questions] == [
        example.example.id for example in load_examples()[4:]
    ]
    assert len({question.context for question in questions}) > 4
    with pytest.raises(InputError, match=r"without.*distractors"):
        list(reader.read({"file": path, "distractor": 1}))
