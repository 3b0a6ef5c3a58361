"""The `questions` preset and the no-answer result, with a rule-based QA model on a tiny encoder."""

import json
import re

import numpy as np
import pytest
import torch
from answer_helpers import build_alignment_model, build_graphs, build_model, make_question
from tiny import FIXTURES

import rationale_plugins as rp
from rationale_plugins.alignment.modules import matching
from rationale_plugins.alignment.modules.agreement import DETECTOR_WEIGHTS, score_sentences
from rationale_plugins.alignment.modules.rejection import find_suspects
from rationale_plugins.alignment.modules.sources import find_other_sources
from rationale_plugins.alignment.modules.spans import SpanScores
from rationale_plugins.formats.words import get_content_stems

MILL = "Edda Roon built the mill in 1871. It stands beside the river Lome."
GOLD = "After a flood, the town mill was rebuilt by Edda Roon in 1871. The town has a flood wall."
DISTRACTOR = "The mill was rebuilt by Tom Ash in 1902."


def install_rules(head, has_null_score=True):
    """Score the spans that look like the answer type by their sentence's overlap with the question.

    The null score wins if no such sentence has half of the question's content words. The last of
    two sentences with a high overlap wins, so a distractor misleads this model.
    """

    def score_layout(layout):
        question, context = layout.question.text, layout.context
        terms = get_content_stems(question) - {"when", "what", "how"}
        pattern = r"\d{4}(–\d{4})?" if "When" in question else r"[A-Z]\w+ [A-Z]\w+|林|forty"
        logits = torch.full((len(context.ids) + 1, 2), -10.0)
        logits[-1] = 0 if has_null_score else -20
        for sentence in re.finditer(r"[^.\n]+", context.text):
            overlap = len(terms & get_content_stems(sentence[0])) / (len(terms) or 1)
            for match in re.compile(pattern).finditer(context.text, *sentence.span()):
                ((start, end),) = context.find_token_spans([match.span()])
                if start < end:
                    score = (5 if overlap > 0.5 else -3) + match.start() / len(context.text)
                    logits[start, 0] = logits[end - 1, 1] = score
        return SpanScores(logits, context, False, layout.boundaries)

    head.score_spans = lambda _, layouts: list(map(score_layout, layouts))


@pytest.fixture(autouse=True)
def require_equal_words(monkeypatch):
    """Random embeddings of 32 dimensions are often similar."""
    monkeypatch.setattr(matching, "MIN_WORD_SIMILARITY", 0.95)
    monkeypatch.setattr(matching, "MIN_NAME_SIMILARITY", 0.99)


@pytest.fixture(scope="module")
def answerer(get_qa_path):
    answerer = rp.load(get_qa_path("bert"))
    install_rules(answerer.predictor._model.span_head)
    return answerer


def test_answer_of_the_qa_model_is_explained_by_an_alignment(answerer):
    result = answerer("Who built the mill?", MILL, explain="Lome")
    assert (result.answer, result.method, result.no_answer) == ("Edda Roon", "reader", False)
    aligned = {link.question.text: link.context.text for link in result.alignment}
    assert aligned == {"Who": "Edda Roon", "built": "built", "the mill": "the mill"}
    assert "Lome" in result.explained.alignment[0].context.text


def test_distractor_is_excluded_and_reported(answerer):
    question, context = "Who rebuilt the mill in 1871?", f"{GOLD} {DISTRACTOR}"
    model = answerer.predictor._model
    (plain,) = model._extractor.score_examples([make_question(question, context)])
    assert context[slice(*next(plain.scores.iter_best_spans())[0])] == "Tom Ash"
    result = answerer(question, context)
    assert (result.answer, result.method) == ("Edda Roon", "alignment")
    assert [sentence.text for sentence in result.distractors] == [DISTRACTOR]
    assert f"excluded as a distractor: {DISTRACTOR}" in str(result)
    assert '<span class="distractor">' in result._repr_html_()


def test_suspect_is_read_again_if_the_rest_has_no_answer(answerer):
    result = answerer("Who rebuilt the old mill?", f"It is old. {DISTRACTOR}")
    assert (result.row.get("best_guess", result.row)["answer"], result.distractors) == (
        "Tom Ash",
        (),
    )


def test_antecedent_of_the_answer_sentence_is_not_excluded(answerer):
    context = "The town rebuilt the mill in 1902. It was a mill rebuilt by Edda Roon in 1871."
    example = build_graphs("Who rebuilt the mill in 1871?", context)
    assert list(find_suspects(example, score_sentences(*example[1:], DETECTOR_WEIGHTS))) == [0]
    assert answerer(*example.example.texts).distractors == ()


def test_range_overrules_the_null_score_only_if_its_clause_matches(answerer):
    assert answerer("When did Berg die?", "Berg (1881–1954) carved.").answer == "1954"
    assert answerer("When did Lund die?", "Lund sang. Berg (1881–1954) carved.").no_answer


def test_no_answer_names_the_unmatched_part(answerer):
    result = answerer("When was the mill demolished?", MILL)
    assert (result.answer, result.start, result.abstained) == ("", None, True)
    assert result.no_answer and result.confidence > 0.5
    assert [(span.text, span.start) for span in result.unmatched] == [("demolished", 18)]
    assert result.row["best_guess"]["answer"] == "1871"
    assert 'no answer: nothing matches "demolished"' in str(result)
    assert re.search(r'class="unmatched">demolished.*No answer', result._repr_html_())


@pytest.mark.parametrize("context", ["", " \n", {}, {"a": ""}])
def test_blank_context_has_no_answer(answerer, context):
    assert answerer("Who built the mill?", context).no_answer


def test_allow_no_answer_false_returns_the_best_span(answerer, monkeypatch):
    monkeypatch.setattr(answerer.predictor._model, "allow_no_answer", False)
    assert answerer("When was the mill demolished?", MILL).answer == "1871"


@pytest.mark.parametrize("model_type", ["qa_baseline", "subpart_alignment"])
@pytest.mark.parametrize("has_null_score", [True, False])
def test_every_model_predicts_no_answer(bert, get_qa_path, model_type, has_null_score):
    examples = [
        build_graphs(question, "Edda Roon built the mill in 1871.")
        for question in ("When was the mill built?", "When was the mill demolished by soldiers?")
    ]
    if model_type == "qa_baseline":
        model, examples = (
            build_model(model_type, get_qa_path("bert")),
            [x.example for x in examples],
        )
    else:
        model = build_alignment_model(bert, get_qa_path)
    install_rules(model._extractor._head, has_null_score)
    assert model._extractor.has_null_score == has_null_score
    with torch.no_grad():
        answers = model(examples)["predictions"]
    assert [(answer.text, answer.no_answer) for answer in answers] == [("1871", False), ("", True)]


def test_similar_embedding_counts_as_a_match(get_qa_path):
    extractor = build_model("qa_baseline", get_qa_path("bert"))._extractor
    texts = "Who has the x by the z?", "I have w."
    texts = [re.sub(r"\b[wxz]\b", lambda letter: letter[0] * 2, text) for text in texts]
    assert len(extractor.matcher.find_unmatched_words(*texts).spans) == 2
    source, target = extractor._tokenizer(["ww", "xx"])
    embeddings = extractor._encoder.transformer.get_input_embeddings().weight.data
    embeddings[target] = embeddings[source]
    ((start, end),) = extractor.matcher.find_unmatched_words(*texts).spans
    assert texts[0][start:end] == "zz"


def test_unanswerable_questions_train_the_null_node(bert, get_qa_path):
    model = build_alignment_model(bert, get_qa_path)
    examples = [
        build_graphs("When was the mill built?", MILL, answers="1871"),
        build_graphs("Who has seen a red bridge?", MILL, answers=[]),
    ]
    model.train()(examples[:1], scored=True)
    assert not model.scorer.has_null_node
    optimizer = torch.optim.Adam(model.encoder.parameters(), 3e-3)
    for _ in range(25):
        optimizer.zero_grad()
        model(examples, scored=True)["loss"].backward()
        optimizer.step()
    assert model.get_metrics(reset=True)["no_oracle"] == 0
    with torch.no_grad():
        answers = model.eval()(examples)["predictions"]
    assert [answer.no_answer for answer in answers] == [False, True]
    restored = build_alignment_model(bert, get_qa_path)
    restored.load_state_dict(model.state_dict())
    assert restored.scorer.has_null_node


def test_answer_has_its_source_and_offsets_in_it(answerer):
    texts = {"menu": "Soup is served at noon", "blank": "", "history": MILL}
    result = answerer("When was the mill built?", texts)
    assert (result.source, MILL[result.start : result.end]) == ("history", "1871")
    assert all(
        texts[x.source][x.start : x.end] == x.text for x in (y.context for y in result.alignment)
    )
    assert result.row["context"][result.row["start"] : result.row["end"]] == "1871"
    assert "1871 [history]" in str(result)


@pytest.mark.parametrize("filler_count", [0, 200])
@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("When was the Lome mill built?", ("1871", "mills/lome_mill.txt", "alignment")),
        ("When was the Arle mill built?", ("1902", "mills/arle_mill.txt", "reader")),
    ],
)
def test_answer_is_from_the_source_that_the_question_names(
    answerer, question, expected, filler_count
):
    texts = {
        "minutes.txt": "The committee approved the minutes. " * filler_count,
        "mills/lome_mill.txt": "The mill was built in 1871.",
        "mills/arle_mill.txt": "The mill was built in 1902.",
    }
    result = answerer(question, texts)
    assert (result.answer, result.source, result.method) == expected


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Who signed for Acme?", ["Ann signed."]),
        ("Who signed for Cort?", []),
        ("Acme signed?", []),
    ],
)
def test_other_sources_lack_the_name_in_both_name_and_text(question, expected):
    texts = {"acme.txt": "Bo signed.", "borg.txt": "Ann signed.", "log.txt": "Acme paid."}
    example = make_question(question, texts)
    spans = find_other_sources(example)
    assert [example.context[start:end].strip() for start, end in spans] == expected


def test_source_name_matches_a_question_word(answerer):
    result = answerer("When was the Lome mill demolished?", {"lome": "The mill dates from 1871."})
    assert [span.text for span in result.unmatched] == ["demolished"]


def test_improbable_span_is_not_an_alternative(answerer):
    context = "Edda Roon built the mill. Tom Ash built the mill too. Rosa Keel sings."
    result = answerer("Who built the mill?", context)
    assert {option.answer for option in (result, *result.alternatives)} == {"Edda Roon", "Tom Ash"}


def test_source_column_is_renamed_only_for_named_texts(answerer):
    rows = [
        {"question": "Who?", "context": context, "source": 7} for context in (MILL, {"a": MILL})
    ]
    plain, named = answerer.stream(rows)
    assert (plain.source, plain.extra, named.extra) == (None, {"source": 7}, {"input_source": 7})
    assert "source: 7" in str(plain)


def test_no_span_crosses_two_sources(get_qa_path):
    model = build_model("qa_baseline", get_qa_path("bert"))
    example = make_question("Who?", {"a": "x y", "b": "z " * 70, "c": "w"})
    (encoded,) = model._extractor.score_examples([example])
    assert len(encoded.layout.cls_indices) == 4
    first_indices, lengths = np.nonzero(np.isfinite(encoded.scores._span_log_probs))
    segment_ids = np.repeat([0, 1, 2], [2, 70, 1])
    assert (segment_ids[first_indices] == segment_ids[first_indices + lengths]).all()


def test_long_document_is_answered_from_ranked_passages(answerer, tmp_path):
    filler = "The committee approved the minutes of the meeting. " * 10 + "\n\n"
    context = filler * 1500 + MILL + "\n\n" + filler * 1500
    result = answerer("Who built the mill?", context)
    assert context[result.start : result.end] == result.answer == "Edda Roon"
    assert len(result.row["passages"]) == 1 and result.row["context"] == context
    rp.save_report([result], tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 30_000


@pytest.mark.parametrize(
    ("question", "context", "expected"),
    [
        ("Who founded the studio?", "The studio was founded by 林美華 in 1998.", "林美華"),
        ("When did the reign of Aldo end?", "Aldo reigned 1402–1419.", "1419"),
        ("Who leads the choir?", "Rosa Keel leads the choir. Rosa Keel sings.", "Rosa Keel"),
    ],
)
def test_answers_are_adjusted_and_distinct(answerer, question, context, expected):
    result = answerer(question, context)
    assert result.answer == expected
    assert not any(expected in alternative.answer for alternative in result.alternatives)


def test_evaluate_and_score_give_the_squad_2_metrics(allennlp, get_qa_path, write_rows, tmp_path):
    rows = list(map(json.loads, (FIXTURES / "questions/val.jsonl").read_text().splitlines()))[:3]
    rows += [{"question": "When was it demolished?", "context": MILL, "answers": []}]
    rows += [{"question": "Who built the mill?", "context": MILL, "answers": []}]
    source, paths = write_rows(rows), [tmp_path / name for name in ("a", "b", "c")]
    allennlp("evaluate", get_qa_path("bert"), source, "--output-file", paths[0])
    allennlp("predict", get_qa_path("bert"), source, "--output-file", paths[1])
    allennlp("score", paths[1], "--samples", 5, "--output-file", paths[2])
    evaluated, scored = json.loads(paths[0].read_text()), json.loads(paths[2].read_text())
    assert scored["metrics"]["NoAns_f1"] == 0.5 and scored["counts"]["HasAns_f1"] == 3
    for name in ("em", "f1", "HasAns_exact", "HasAns_f1", "NoAns_exact", "NoAns_f1"):
        assert evaluated[name] == pytest.approx(scored["metrics"][name])
