"""Untrained models and examples, for tests that need no archive."""

from allennlp.data import Vocabulary

from rationale_plugins.base.encoder_config import EncoderConfig
from rationale_plugins.formats.selection import parse_example
from rationale_plugins.selection.dataset_readers.sentence_candidates import SentenceCandidatesReader
from rationale_plugins.selection.models.sentence_selector import SentenceSelector
from rationale_plugins.selection.predictor import SentenceRationalesPredictor

NLI_LABELS = {"entailment": "yes", "contradiction": "no", "neutral": "maybe"}


def make_example(query, document, **fields):
    return parse_example({"query": query, "document": document, **fields}, "a test")


def make_model(encoder, model_class=SentenceSelector, **kwargs):
    vocab = Vocabulary(tokens_to_add={"labels": ["yes", "no", "maybe"]})
    return model_class(vocab, encoder=EncoderConfig(encoder, "fp32"), **kwargs).eval()


def make_predictor(encoder, model_class=SentenceSelector, reader_options=None, **kwargs):
    reader = SentenceCandidatesReader(encoder, **(reader_options or {}))
    return SentenceRationalesPredictor(make_model(encoder, model_class, **kwargs), reader)
