"""Packed ModernBERT against Hugging Face's module, in the options that BERT does not have."""

import numpy as np
import pytest
import torch
from encoder_helpers import compute_gradient, compute_relative_error, load_encoder, make_sequences
from tiny import save_encoder
from transformers import AutoModelForSequenceClassification

from rationale_plugins.encoding import padded
from rationale_plugins.encoding.classifying import ClassifyingEncoder
from rationale_plugins.encoding.tokenizer import Tokens


def draw_sequences(*lengths):
    generator = np.random.default_rng(0)
    return [
        Tokens(generator.integers(5, 60, length, np.int32), np.zeros(length, np.int32))
        for length in lengths
    ]


@pytest.mark.parametrize("every_token", [True, False])
@pytest.mark.parametrize("local_attention", [8, 128])
def test_long_inputs_and_biases_match_hugging_face(tmp_path, local_attention, every_token):
    options = dict.fromkeys(["attention_bias", "mlp_bias", "norm_bias"], True)
    options |= {"max_position_embeddings": 600, "local_attention": local_attention}
    encoder = load_encoder(save_encoder("modernbert", tmp_path, **options)).eval()
    for name, parameter in encoder.named_parameters():
        if name.endswith("bias"):  # They are initialized to 0.
            torch.nn.init.normal_(parameter, std=0.2)
    sequences = draw_sequences(1, 65, 129, 530)
    encode = encoder.encode_tokens if every_token else encoder
    actual = encode(sequences)
    expected = torch.cat(
        [
            padded.encode_sequences(encoder.transformer, [tokens], every_token)
            for tokens in sequences
        ]
    )
    assert encoder.is_packed and compute_relative_error(actual, expected) < 1e-5
    direction = torch.randn_like(actual)
    gradients = [compute_gradient(encoder, (rows * direction).sum()) for rows in (actual, expected)]
    assert compute_relative_error(*gradients) < 1e-4
    with torch.no_grad():
        for encoder.precision, tolerance in ("fp32", 1e-5), ("bf16", 0.05), ("int8", 0.15):
            assert compute_relative_error(encode(sequences), expected) < tolerance


@pytest.mark.parametrize("pooling", ["cls", "mean"])
def test_classification_head_matches_hugging_face(tmp_path, pooling):
    model_class = AutoModelForSequenceClassification
    checkpoint = save_encoder("modernbert", tmp_path, model_class, classifier_pooling=pooling)
    model, sequences = model_class.from_pretrained(checkpoint), make_sequences(checkpoint)
    with torch.no_grad():
        actual = ClassifyingEncoder(model, "fp32", chunk_tokens=30).eval()(sequences)
        assert compute_relative_error(actual, padded.encode_sequences(model, sequences)) < 1e-5


def test_dropout_has_the_distribution_of_hugging_face(tmp_path):
    rates = dict.fromkeys(["attention_dropout", "embedding_dropout", "mlp_dropout"], 0.1)
    encoder = load_encoder(save_encoder("modernbert", tmp_path, **rates))
    sequences = draw_sequences(10) * 1500
    with torch.no_grad():
        actual = encoder(sequences)
        expected = padded.encode_sequences(encoder.transformer, sequences)
    assert compute_relative_error(actual.mean(0), expected.mean(0)) < 0.05
    assert actual.var(0).sum().item() == pytest.approx(expected.var(0).sum().item(), rel=0.05)


def test_rotation_that_depends_on_the_length_is_not_packed(tmp_path):
    rotation = {"rope_type": "dynamic", "rope_theta": 1e4, "factor": 2.0}
    parameters = dict.fromkeys(["full_attention", "sliding_attention"], rotation)
    checkpoint = save_encoder("modernbert", tmp_path, rope_parameters=parameters)
    assert not load_encoder(checkpoint).is_packed
