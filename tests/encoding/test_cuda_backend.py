"""The CUDA backend against the portable fp32 path: on a GPU, and on a CPU with mock kernels."""

import copy

import numpy as np
import pytest
import torch
from encoder_helpers import (
    TEXTS,
    compute_gradient,
    compute_relative_error,
    load_encoder,
    make_sequences,
)
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention

from rationale_plugins.encoding import chunking
from rationale_plugins.encoding.backends import cuda, cuda_graphs, flash
from rationale_plugins.encoding.staged import StagedEncoding

# The bf16 errors of the tiny models, whose weights are ten times as large as usual.
OUTPUT_TOLERANCE, GRADIENT_TOLERANCE = 0.03, 0.12


def run_mock_attention(query, key, value, offsets, max_length, rate):
    assert offsets.dtype == torch.int32 and offsets[0] == 0 and offsets[-1] == len(query)
    lengths = [length for length in offsets.diff().tolist() if length]
    assert max(lengths) <= max_length
    splits = (tensor.transpose(0, 1).split(lengths, 1) for tensor in (query, key, value))
    outputs = [
        scaled_dot_product_attention(*inputs, dropout_p=rate)
        for inputs in zip(*splits, strict=True)
    ]
    return torch.cat(outputs, 1).transpose(0, 1)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    if request.param == "cpu":
        monkeypatch.setattr(cuda, "supports_model", lambda model: True)
        monkeypatch.setattr(flash, "run_flash_attention", run_mock_attention)
        monkeypatch.setattr(cuda_graphs, "create_memory_pool", lambda: None)
        monkeypatch.setattr(cuda_graphs, "capture_graph", lambda run, pool: run)
        monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
        monkeypatch.setattr(chunking, "CPU_CHUNK_TOKENS", 1 << 16)
    return torch.device(request.param)


def load_backend(checkpoint, device, **options):
    encoder = load_encoder(checkpoint, "bf16", **options).to(device)
    assert encoder.uses_cuda_backend
    return encoder


def compute_outputs(encoder, sequences, every_token=False, seed=0):
    """Return the vectors, and the gradient of their projection on a fixed random direction."""
    torch.manual_seed(seed)
    vectors = encoder.encode_tokens(sequences) if every_token else encoder(sequences)
    return vectors, compute_gradient(encoder, compute_loss(vectors))


def compute_loss(vectors):
    direction = torch.randn(vectors.shape, generator=torch.Generator().manual_seed(0))
    return (vectors * direction.to(vectors.device)).sum()


def assert_outputs_match(actual, expected):
    assert compute_relative_error(actual[0], expected[0]) < OUTPUT_TOLERANCE
    assert compute_relative_error(actual[1], expected[1]) < GRADIENT_TOLERANCE


# The chunk sizes select a graph, one eager chunk, and recomputed chunks.
@pytest.mark.parametrize("chunk_tokens", [None, 300, 50])
@pytest.mark.parametrize("every_token", [False, True])
@pytest.mark.parametrize("architecture", ["bert", "roberta", "distilbert"])
def test_outputs_and_gradients_match_fp32(
    get_encoder_path, device, architecture, every_token, chunk_tokens
):
    checkpoint = get_encoder_path(architecture)
    encoder = load_backend(checkpoint, device, chunk_tokens=chunk_tokens).eval()
    reference = load_encoder(checkpoint).eval()
    for texts in (TEXTS, TEXTS[:1:-1]):
        sequences = make_sequences(checkpoint, texts)
        expected = compute_outputs(reference, sequences, every_token)
        assert_outputs_match(compute_outputs(encoder, sequences, every_token), expected)
        with torch.inference_mode():
            vectors = encoder.encode_tokens(sequences) if every_token else encoder(sequences)
        assert compute_relative_error(vectors, expected[0]) < OUTPUT_TOLERANCE


def test_graphs_follow_parameter_changes(bert, device):
    encoder, sequences = load_backend(bert, device).eval(), make_sequences(bert)
    reference = load_encoder(bert).eval()

    def scale_in_place(module):
        module.transformer.encoder.layer[0].output.dense.weight.data *= -1

    def replace_storage(module):
        weight = module.transformer.embeddings.word_embeddings.weight
        weight.data = weight.data.flip(1)

    def freeze_embeddings(module):
        module.transformer.embeddings.requires_grad_(False)

    compute_outputs(encoder, sequences)
    for change_parameters in (scale_in_place, replace_storage, freeze_embeddings):
        change_parameters(encoder)
        change_parameters(reference)
        expected = compute_outputs(reference, sequences)
        assert_outputs_match(compute_outputs(encoder, sequences), expected)
    assert_outputs_match(compute_outputs(copy.deepcopy(encoder), sequences), expected)


def test_dropout_depends_only_on_the_seed(bert, device):
    encoder, sequences = load_backend(bert, device), make_sequences(bert)
    first, other, repeated = (compute_outputs(encoder, sequences, seed=seed) for seed in (1, 2, 1))
    assert first[0].equal(repeated[0])
    assert compute_relative_error(other[0], first[0]) > 0.1
    assert not encoder(sequences).equal(encoder(sequences))


def test_dropout_has_the_distribution_of_the_portable_path(bert, device):
    sequences = make_sequences(bert)[3:4] * 200
    encoders = load_backend(bert, device), load_encoder(bert)
    with torch.no_grad():
        actual, expected = (torch.cat([encode(sequences) for _ in range(8)]) for encode in encoders)
    assert compute_relative_error(actual.mean(0), expected.mean(0)) < 0.05
    assert actual.var(0).sum().item() == pytest.approx(expected.var(0).sum().item(), rel=0.08)


@pytest.mark.parametrize("chunk_tokens", [None, 50])
def test_gradient_uses_the_dropout_of_its_forward_pass(bert, device, chunk_tokens):
    """A loss that is linear in a LayerNorm's weight equals that weight times its gradient."""
    encoder = load_backend(bert, device, chunk_tokens=chunk_tokens)
    norm = encoder.transformer.encoder.layer[-1].output.LayerNorm
    batches = [make_sequences(bert, texts) for texts in (TEXTS, TEXTS[:2], TEXTS * 8)]
    # Each later forward pass overwrites the activations of the earlier ones.
    outputs = [encoder(sequences) for sequences in batches]
    for vectors in outputs:
        (gradient,) = torch.autograd.grad(vectors.sum(), norm.weight)
        torch.testing.assert_close(gradient * norm.weight, vectors.sum(0), atol=1e-3, rtol=1e-3)


def test_gradients_accumulate_over_batches(bert, device):
    encoders = load_backend(bert, device).eval(), load_encoder(bert).eval()
    for encoder in encoders:
        for texts in (TEXTS, TEXTS[:2]):
            compute_loss(encoder(make_sequences(bert, texts))).backward()
    for actual, expected in zip(*(encoder.parameters() for encoder in encoders), strict=True):
        assert (actual.grad is None) == (expected.grad is None)
    actual, expected = (
        torch.cat([p.grad.flatten() for p in encoder.parameters() if p.grad is not None])
        for encoder in encoders
    )
    assert compute_relative_error(actual, expected) < GRADIENT_TOLERANCE


def test_small_batches_get_the_exact_gradient_instead_of_a_sample(bert, device):
    sequences = make_sequences(bert)
    expected = compute_outputs(load_backend(bert, device), sequences)
    actual = compute_outputs(load_backend(bert, device, backward_share=0.2), sequences)
    assert compute_relative_error(actual[1], expected[1]) < 1e-2


def test_staged_encoding_matches_one_pass(bert, device):
    encoder, sequences = load_backend(bert, device).eval(), make_sequences(bert)
    staged, indices = StagedEncoding(encoder, sequences, [5] * len(sequences)), np.array([4, 1])
    with torch.no_grad():
        staged.advance_to_depth(np.arange(len(sequences)), 1)
        expected = encoder(sequences)[indices]
        assert compute_relative_error(staged.finish_encoding(indices), expected) < OUTPUT_TOLERANCE


def test_probe_rejects_a_wrong_kernel(device, monkeypatch, caplog):
    verify_backend = cuda.verify_backend.__wrapped__
    random_state = torch.get_rng_state()
    assert verify_backend(device, 64)
    monkeypatch.setattr(flash, "run_flash_attention", lambda q, k, v, *_: q + k + v)
    assert not verify_backend(device, 64)
    assert "CUDA backend is unusable" in caplog.text
    assert torch.get_rng_state().equal(random_state)


@pytest.mark.parametrize("fault", ["stale_inputs", "frozen_dropout"])
def test_probe_rejects_a_wrong_replay(device, monkeypatch, fault):
    run_forward = cuda_graphs._Graph.run_forward

    def run_faulty_forward(graph, inputs):
        if fault == "frozen_dropout":
            torch.manual_seed(0)
        return run_forward(graph, graph._inputs if fault == "stale_inputs" else inputs)

    monkeypatch.setattr(cuda_graphs._Graph, "run_forward", run_faulty_forward)
    assert not cuda.verify_backend.__wrapped__(device, 64)


def test_installed_flash_operator_accepts_the_arguments():
    query = torch.zeros(9, 2, 8, dtype=torch.bfloat16, device="meta", requires_grad=True)
    offsets = torch.zeros(3, dtype=torch.int32, device="meta")
    output = flash.run_flash_attention(query, query, query, offsets, 5, 0.1)
    assert torch.autograd.grad(output.sum(), query)[0].shape == query.shape


@given(st.integers(1, 1 << 17))
def test_bucket_padding_is_bounded(token_count):
    padding = cuda.get_bucket_size(token_count) - token_count
    assert 0 <= padding < max(256, token_count / 4)
