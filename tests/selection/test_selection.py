"""Faithfulness, truncation, and the fields of a prediction."""

import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import NLI_LABELS, make_example, make_predictor
from tiny import ARCHITECTURES, MAX_LENGTH
from transformers import AutoTokenizer

from rationale_plugins.common.errors import InputError
from rationale_plugins.selection.dataset_readers.sentence_candidates import SentenceCandidatesReader
from rationale_plugins.selection.models.evidence_chain import EvidenceChain
from rationale_plugins.selection.models.sentence_selector import Blackbox, SentenceSelector
from rationale_plugins.selection.models.sentence_vote import SentenceVote
from rationale_plugins.verification.models.nli_selector import NliSelector

WORDS = st.sampled_from(["mars", "is", "red", "the", "sea", "cold", "has", "two", "moons", "no"])
SENTENCES = st.lists(WORDS, min_size=1, max_size=9).map(" ".join)
DOCUMENTS = st.lists(SENTENCES, max_size=6)
LONG_TEXT = "the sea is cold " * MAX_LENGTH


@pytest.mark.parametrize(
    ("architecture", "model_class", "size", "options"),
    [
        *((name, SentenceSelector, 1, {}) for name in ARCHITECTURES),
        ("bert", SentenceSelector, 2, {}),
        ("bert", SentenceVote, 3, {}),
        ("bert", EvidenceChain, 3, {"beam_size": 2}),
        ("bert", EvidenceChain, 3, {"beam_size": 2, "supervised": True, "member_weight": 0.5}),
        ("bert", NliSelector, 1, {"labels": NLI_LABELS}),
    ],
)
def test_logits_depend_only_on_the_selected_sentences(
    get_encoder_path, get_nli_path, architecture, model_class, size, options
):
    if model_class is NliSelector:
        predictor = make_predictor(get_nli_path(architecture), model_class, **options)
    else:
        encoder = get_encoder_path(architecture)
        predictor = make_predictor(encoder, model_class, max_sentences=size, **options)
    if size == 2:  # With non-negative weights, pooling can only raise a logit, so pairs rank first.
        predictor._model.classifier.weight.data.abs_()
    rationale_sizes = set()

    @settings(max_examples=25)
    @given(SENTENCES, DOCUMENTS, DOCUMENTS, st.lists(DOCUMENTS, max_size=3))
    def check_faithfulness(query, document, replacements, other_documents):
        original = predictor.predict(query, document)
        selected = [sentence["text"] for sentence in original["rationale"]]
        rationale_sizes.add(len(selected))
        expected_logits = pytest.approx(original["logits"], abs=2e-5)
        assert predictor.predict(query, selected)["logits"] == expected_logits
        documents = [*other_documents, replacements + selected]
        rows = [{"query": query, "document": sentences} for sentences in documents]
        changed = predictor.predict_batch_json(rows)[-1]
        if [sentence["text"] for sentence in changed["rationale"]] == selected:
            assert changed["logits"] == expected_logits
        elif model_class is SentenceSelector:  # The new rationale must be at least as confident.
            assert max(changed["logits"].values()) > max(original["logits"].values()) - 2e-5

    check_faithfulness()
    assert max(rationale_sizes) >= min(size, 2)


@pytest.mark.parametrize(
    ("model_class", "size"), [(SentenceSelector, 1), (SentenceSelector, 2), (SentenceVote, 3)]
)
def test_batching_does_not_change_predictions(bert, model_class, size):
    predictor = make_predictor(bert, model_class, max_sentences=size)
    long_document = ["The sea is cold. " * length for length in range(8)]
    documents = [long_document, [], ["", "Mars is red."], ["No.", "It is old."]]
    rows = [{"query": "Is it red?", "document": document} for document in documents]
    for row, batched in zip(rows, predictor.predict_batch_json(rows), strict=True):
        expected = predictor.predict_json(row)
        assert batched["sentence_scores"] == pytest.approx(expected["sentence_scores"], abs=1e-4)
        for field in ("logits", "sentence_logits"):
            assert batched.get(field, []) == pytest.approx(expected.get(field, []), abs=1e-4)


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize(("document", "count"), [("", 0), (" \n", 0), ([], 0), (["", " "], 2)])
def test_empty_document_is_classified_from_the_query(bert, document, count, size):
    result = make_predictor(bert, max_sentences=size).predict("Is it red?", document)
    assert result["rationale"] == []
    assert result["sentence_scores"] == [0.0] * count
    assert sum(result["probabilities"].values()) == pytest.approx(1)


def test_scores_and_offsets_identify_the_rationale(bert):
    predictor, selected_texts = make_predictor(bert), set()
    sentences = ["Zoë 😀 is here.", "", "Mars is red.", "The sea is cold.", "It has two moons."]
    for query in ["red", "cold", "two moons", "is it the sea", "no"]:
        for document in (sentences, "  " + "\r\n".join(sentences)):
            result = predictor.predict(query, document)
            text = document if isinstance(document, str) else " ".join(document)
            scores = result["sentence_scores"]
            assert result["document"] == text
            assert sum(scores) <= 1 + 1e-9
            for sentence in result["rationale"]:
                assert text[sentence["start"] : sentence["end"]] == sentence["text"]
                assert scores[sentence["index"]] == max(scores)
                selected_texts.add(sentence["text"])
    assert selected_texts
    assert selected_texts <= set(sentences) - {""}


@pytest.mark.parametrize("query_first", [True, False])
@pytest.mark.parametrize(
    ("query", "document", "truncated_query", "truncated_sentences"),
    [
        ("red", ["mars", "sea"], False, []),
        ("red", ["mars", LONG_TEXT], False, [1]),
        (LONG_TEXT, ["mars"], True, []),
        (LONG_TEXT, [], True, []),
        (LONG_TEXT, [LONG_TEXT], True, [0]),
        ("red", ["sea " * (MAX_LENGTH - 4)], False, []),
        ("red", ["sea " * (MAX_LENGTH - 3)], False, [0]),
    ],
)
def test_truncation_is_flagged(
    bert, query_first, query, document, truncated_query, truncated_sentences
):
    predictor = make_predictor(bert, reader_options={"query_first": query_first})
    result = predictor.predict(query, document)
    assert result["truncated_query"] == truncated_query
    assert result["truncated_sentences"] == truncated_sentences
    assert result["truncated"] == (truncated_query or bool(truncated_sentences))


def test_blackbox_flags_every_truncated_sentence(bert):
    result = make_predictor(bert, Blackbox).predict("red", ["mars", "", LONG_TEXT, "sea"])
    assert (result["truncated_sentences"], result["rationale"]) == ([2, 3], [])


def test_too_many_pairs_are_rejected(bert):
    with pytest.raises(InputError, match="2,000 sentences make 2,001,001 rationales"):
        make_predictor(bert, max_sentences=2).predict("red", ["mars"] * 2000)


@pytest.mark.parametrize(
    ("options", "query", "expected"),
    [
        ({}, "red || no", "[CLS] red | | no [SEP] - l ##r ##b - [ s ##e ##p ] [SEP]"),
        (
            {"query_separator": "||"},
            "red || ",
            "[CLS] red [SEP] [SEP] - l ##r ##b - [ s ##e ##p ] [SEP]",
        ),
        (
            {"restore_brackets": True, "query_first": False},
            "red",
            "[CLS] ( [ s ##e ##p ] [SEP] red [SEP]",
        ),
    ],
)
def test_reader_options_determine_the_encoder_input(bert, options, query, expected):
    # Loader workers get a pickled reader.
    reader = pickle.loads(pickle.dumps(SentenceCandidatesReader(bert, **options)))
    _, tokens = reader.build_candidates(make_example(query, ["-LRB- [SEP]"])).build_inputs()
    wordpieces = AutoTokenizer.from_pretrained(bert).convert_ids_to_tokens(tokens.ids.tolist())
    assert " ".join(wordpieces) == expected


def test_shared_document_is_tokenized_once(bert):
    reader = SentenceCandidatesReader(bert)
    first, second = (
        reader.build_candidates(make_example(query, "Mars is red. It is.")) for query in "ab"
    )
    assert first.sentences is second.sentences
