"""Encoders and inputs for the encoding tests."""

import torch
from transformers import AutoModel

from rationale_plugins.encoding.encoder import Encoder
from rationale_plugins.encoding.tokenizer import WordpieceTokenizer

TEXTS = ["It is old.", "No", "The mill was built by the river.", "It is new.", "a b c d e f g h i"]


def make_sequences(checkpoint, texts=TEXTS):
    """Return the query alone, and then the query paired with each of `texts`."""
    tokenizer = WordpieceTokenizer(checkpoint, 512)
    query, *sentences = tokenizer(["Is it old?", *texts])
    pairs = [tokenizer.layout.build_pair(query, sentence) for sentence in sentences]
    return [tokenizer.layout.build_single(query), *pairs]


def load_encoder(checkpoint, precision="fp32", **options):
    return Encoder(AutoModel.from_pretrained(checkpoint), precision, **options)


def compute_gradient(module, loss):
    """Return the gradient of `loss` for the trainable parameters of `module`, as one vector."""
    parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
    gradients = torch.autograd.grad(loss, parameters, allow_unused=True, materialize_grads=True)
    return torch.cat([gradient.flatten() for gradient in gradients])


def compute_relative_error(actual, expected):
    return ((actual.cpu() - expected.cpu()).norm() / expected.norm().cpu()).item()
