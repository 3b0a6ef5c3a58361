"""No selection model gives a confident verdict from an empty or unrelated document."""

import json

import pytest
from allennlp.data import Vocabulary

from rationale_plugins.base.encoder_config import EncoderConfig
from rationale_plugins.selection.dataset_readers.sentence_candidates import SentenceCandidatesReader
from rationale_plugins.selection.models.sentence_selector import Blackbox, SentenceSelector
from rationale_plugins.selection.models.sentence_vote import SentenceVote
from rationale_plugins.selection.modules.relatedness import is_related
from rationale_plugins.selection.predictor import SentenceRationalesPredictor

CLAIM = "Mars has two moons."
UNINFORMATIVE_DOCUMENTS = ["", "---", "The sea is cold. It has a harbour."]


def make_biased_predictor(encoder, model_class, labels, queries=(), **options):
    """Return a predictor whose classifier prefers the first of `labels` for every input."""
    vocab = Vocabulary(tokens_to_add={"labels": labels, "queries": list(map(json.dumps, queries))})
    model = model_class(vocab, encoder=EncoderConfig(encoder, "fp32"), **options).eval()
    model.classifier.bias.data[0] = 20
    return SentenceRationalesPredictor(model, SentenceCandidatesReader(encoder))


@pytest.mark.parametrize("model_class", [SentenceSelector, SentenceVote, Blackbox])
def test_uninformative_document_gets_the_neutral_label(bert, model_class):
    predictor = make_biased_predictor(bert, model_class, ["SUPPORTS", "REFUTES", "Not_Enough_Info"])
    for document in UNINFORMATIVE_DOCUMENTS:
        assert predictor.predict(CLAIM, document)["label"] == "Not_Enough_Info"


def test_uninformative_document_limits_confidence_without_a_neutral_label(bert):
    labels = ["SUPPORTS", "REFUTES"]
    predictor = make_biased_predictor(bert, SentenceSelector, labels, min_confidence=0.6)
    for document in UNINFORMATIVE_DOCUMENTS:
        result = predictor.predict(CLAIM, document)
        assert (result["confidence"], result["abstained"]) == (0.5, True)
    assert predictor.predict(CLAIM, "The sea is cold. A moon rose.")["confidence"] > 0.99


def test_constant_query_needs_no_shared_term(bert):
    query = "What is the sentiment?"
    predictor = make_biased_predictor(bert, SentenceVote, ["POS", "neutral"], [query])
    assert predictor.predict(query, "A fine film.")["label"] == "POS"
    assert predictor.predict(query, "")["label"] == "neutral"


@pytest.mark.parametrize(
    ("query", "text", "expected"),
    [
        ("Mars has moons.", "It has one moon.", True),
        ("Mars has moons.", "It has a hat.", False),
        ("火星有两颗卫星。", "火星是红色的。", True),
        ("火星有两颗卫星。", "今天下雨。", False),
        ("Компания выросла.", "Доход компании удвоился.", True),
        ("Is it?", "Yes.", True),
    ],
)
def test_relatedness_requires_a_shared_term(query, text, expected):
    assert is_related(query, [text]) is expected
