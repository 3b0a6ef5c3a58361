"""Questions with their graphs, and untrained question answering models."""

from functools import cache

import torch
from allennlp.common import Params
from allennlp.data import Vocabulary
from allennlp.models import Model
from tiny import FIXTURES

from rationale_plugins.alignment.modules.decoding import DecodingOptions
from rationale_plugins.formats.questions import parse_question, read_questions
from rationale_plugins.graphs.pipeline import GraphPipeline

PIPELINE = GraphPipeline(cache=None)


def make_question(text, context, **fields):
    return parse_question({"question": text, "context": context, **fields})


def build_graphs(text, context, **fields):
    """Return the `QuestionGraphs` of the question `text` and its `context`."""
    return next(PIPELINE.iter_question_graphs([make_question(text, context, **fields)]))


@cache
def load_examples(split="val"):
    """Return the `QuestionGraphs` of the fixture file `split`."""
    return list(
        PIPELINE.iter_question_graphs(read_questions(str(FIXTURES / f"questions/{split}.jsonl")))
    )


def build_model(model_type, model_name, **params):
    encoder = {"model_name": model_name, "precision": "fp32"}
    config = {"type": model_type, "encoder": encoder, **params}
    return Model.from_params(Params(config), vocab=Vocabulary()).eval()


def build_alignment_model(encoder_path, get_qa_checkpoint):
    """Return a `subpart_alignment` model with both losses and non-uniform span pooling."""
    reader = {"model_name": get_qa_checkpoint("distilbert"), "precision": "fp32"}
    model = build_model("subpart_alignment", encoder_path, reader=reader, local_weight=1.0)
    torch.nn.init.normal_(model.scorer.attention.weight)
    return model


@torch.no_grad()
def predict_answers(model, *examples, **options):
    model.decoding = DecodingOptions(**options)
    return [answer.to_json() for answer in model(list(examples))["predictions"]]


@torch.no_grad()
def decode_scores(model, example, scores, **options):
    """Return the prediction for `scores` by (question text, context text); other pairs score 0."""
    model.decoding = DecodingOptions(**options)
    matrix = [
        [scores.get((question_node.text, node.text), 0.0) for node in example.context.nodes]
        for question_node in example.question.nodes
    ]
    return model.decode_answers([example], {0: torch.tensor(matrix)}, set())[0].to_json()


def get_aligned_texts(prediction):
    return {pair["question"]["text"]: pair["context"]["text"] for pair in prediction["alignment"]}
