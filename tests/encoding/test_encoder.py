"""The encoder against Hugging Face's own module, and the sampled gradient against the exact one."""

import copy
import threading
import weakref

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
from tiny import ARCHITECTURES
from transformers import AutoModel, AutoTokenizer

from rationale_plugins.encoding import packed, padded, sampling
from rationale_plugins.encoding.chunking import split_chunks
from rationale_plugins.encoding.dropout import DropoutMasks
from rationale_plugins.encoding.layers import get_layers
from rationale_plugins.encoding.precision import create_autocast


@pytest.mark.parametrize("chunk_tokens", [None, 30])
@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "mpnet"])
def test_outputs_and_gradients_match_hugging_face(get_encoder_path, architecture, chunk_tokens):
    checkpoint = get_encoder_path(architecture)
    encoder = load_encoder(checkpoint, chunk_tokens=chunk_tokens).eval()
    assert encoder.is_packed == (architecture != "mpnet")
    tokenizer = AutoTokenizer.from_pretrained(checkpoint)
    for name, parameter in encoder.named_parameters():
        if name.endswith("bias"):  # They are initialized to 0.
            torch.nn.init.normal_(parameter, std=0.2)
    reference, sequences = copy.deepcopy(encoder.transformer), make_sequences(checkpoint)
    batches = [tokenizer("Is it old?", text, return_tensors="pt") for text in [None, *TEXTS]]
    if architecture in ("distilbert", "modernbert"):
        batches = [{"input_ids": batch["input_ids"]} for batch in batches]
    states = [reference(**batch).last_hidden_state[0] for batch in batches]
    expected = torch.stack([sequence_states[0] for sequence_states in states])
    with torch.no_grad():
        torch.testing.assert_close(
            encoder.encode_tokens(sequences), torch.cat(states), atol=5e-5, rtol=0
        )
        torch.testing.assert_close(encoder(sequences), expected, atol=2e-5, rtol=0)
    actual = encoder(sequences)
    torch.testing.assert_close(actual, expected, atol=2e-5, rtol=0)
    direction = torch.randn_like(actual)
    gradient = compute_gradient(encoder, (actual * direction).sum())
    expected_gradient = compute_gradient(reference, (expected * direction).sum())
    assert compute_relative_error(gradient, expected_gradient) < 1e-5


@given(st.lists(st.integers(1, 40), min_size=1), st.integers(1, 100), st.sampled_from([0, 0.7]))
def test_chunks_cover_every_index_within_the_limits(lengths, token_limit, min_fill):
    lengths = np.array(lengths)
    chunks = split_chunks(lengths, token_limit, min_fill)
    order = np.concatenate(chunks)
    assert order.tolist() == sorted(range(len(lengths)), key=lambda index: -lengths[index])
    for chunk in chunks:
        assert len(chunk) == 1 or lengths[chunk].sum() <= token_limit
        assert lengths[chunk].min() >= min_fill * lengths[chunk].max()


@pytest.mark.parametrize("architecture", ["bert", "modernbert", "mpnet"])
def test_recomputed_chunks_get_the_same_dropout(get_encoder_path, architecture):
    """With dropout on, the gradient matches a finite difference of the computed function."""
    checkpoint = get_encoder_path(architecture)
    encoder = load_encoder(checkpoint, chunk_tokens=30).double()
    sequences = make_sequences(checkpoint)
    direction = torch.randn(len(sequences), 32).double()
    weight = encoder.transformer.get_input_embeddings().weight

    def compute_loss():
        torch.manual_seed(1)
        return (encoder(sequences) * direction).sum()

    initial_loss = compute_loss()
    (gradient,) = torch.autograd.grad(initial_loss, weight)
    weight.data += 1e-5 * gradient / gradient.norm()
    slope = (compute_loss() - initial_loss).item() / 1e-5
    assert slope == pytest.approx(gradient.norm().item(), rel=0.02)


def test_dropout_has_the_distribution_of_hugging_face(bert):
    encoder, sequence = load_encoder(bert), make_sequences(bert)[3]
    ids, type_ids = (torch.tensor(column).long().expand(3000, -1) for column in sequence)
    with torch.no_grad():
        actual = encoder([sequence] * 3000)
        expected = encoder.transformer(ids, token_type_ids=type_ids).last_hidden_state[:, 0]
    assert compute_relative_error(actual.mean(0), expected.mean(0)) < 0.03
    assert actual.var(0).sum().item() == pytest.approx(expected.var(0).sum().item(), rel=0.05)


@pytest.mark.parametrize("architecture", ["bert", "deberta-v2", "modernbert"])
def test_dropout_masks_do_not_depend_on_the_batch(get_encoder_path, architecture):
    checkpoint = get_encoder_path(architecture)
    model, sequences = AutoModel.from_pretrained(checkpoint).train(), make_sequences(checkpoint)
    layers, masks = get_layers(model), DropoutMasks.draw_for_model(model, len(sequences), 64)
    vectors = packed.encode_sequences(model, layers, sequences, masks)
    subset, subset_masks = [sequences[4], sequences[1]], masks.select_sequences([4, 1])
    subset_vectors = packed.encode_sequences(model, layers, subset, subset_masks)
    torch.testing.assert_close(subset_vectors, vectors[[4, 1]])
    without_dropout = packed.encode_sequences(model, layers, sequences, None)
    assert compute_relative_error(vectors, without_dropout) > 0.05


@pytest.mark.parametrize("architecture", ["bert", "mpnet"])
def test_sampled_gradient_is_unbiased(get_encoder_path, architecture):
    checkpoint = get_encoder_path(architecture)
    exact, sampled = load_encoder(checkpoint), load_encoder(checkpoint, backward_share=0.4)
    exact.train(sampled.transformer.training)
    sequences = make_sequences(checkpoint)
    direction = torch.randn(len(sequences), 32) * torch.tensor([0.2, 9, 1, 0, 0.5, 2])[:, None]

    def draw_gradient(encoder, sample_seed):
        torch.manual_seed(1)  # The same dropout masks every time, but a different sample.
        loss = (encoder(sequences) * direction).sum()
        torch.manual_seed(sample_seed)
        return compute_gradient(encoder, loss)

    expected = draw_gradient(exact, 0)
    draws = torch.stack([draw_gradient(sampled, seed) for seed in range(80)])
    draw_error = np.mean([compute_relative_error(draw, expected) for draw in draws])
    assert draw_error > 0.05
    assert compute_relative_error(draws.mean(0), expected) < 3 * draw_error / len(draws) ** 0.5


@given(st.lists(st.just(0.0) | st.floats(1e-30, 1e3), min_size=1), st.floats(1, 20))
def test_inclusion_probabilities_sum_to_the_budget_and_cover_nonzero_norms(norms, budget):
    norms = torch.tensor(norms, dtype=torch.float64)
    probabilities = sampling.compute_inclusion_probabilities(norms, budget)
    assert torch.equal(probabilities > 0, norms > 0)
    assert probabilities.sum().item() == pytest.approx(min(budget, (norms > 0).sum().item()))
    indices = sampling.draw_systematic_sample(probabilities)
    assert abs(len(indices) - probabilities.sum()) < 1 + 1e-9
    assert (norms[indices] > 0).all()


def test_sampling_accepts_a_zero_gradient(bert):
    encoder = load_encoder(bert, backward_share=0.5)
    assert not compute_gradient(encoder, encoder(make_sequences(bert)).sum() * 0).any()


@pytest.mark.parametrize("backward_share", [None, 0.5])
def test_stored_activations_do_not_grow_with_the_sentence_count(bert, backward_share):
    encoder = load_encoder(bert, chunk_tokens=100, backward_share=backward_share)

    def measure_peak_elements(sentence_count):
        live_tensors, element_counts = weakref.WeakValueDictionary(), []

        def save_tensor(tensor):
            saved = live_tensors[len(element_counts)] = tensor.detach()
            element_counts.append(sum(map(torch.numel, live_tensors.values())))
            return saved

        sequences = make_sequences(bert, [TEXTS[2]] * sentence_count)
        with torch.autograd.graph.saved_tensors_hooks(save_tensor, lambda tensor: tensor):
            compute_gradient(encoder, encoder(sequences).sum())
        return max(element_counts)

    assert measure_peak_elements(120) < 1.2 * measure_peak_elements(30)


def test_out_of_memory_retries_with_smaller_chunks(bert, monkeypatch):
    encoder, sequences = load_encoder(bert).eval(), make_sequences(bert)
    expected, encode_sequences = encoder(sequences), packed.encode_sequences
    capacity = 40

    def encode_within_capacity(model, layers, chunk, *arguments):
        if packed.get_lengths(chunk).sum() > capacity:
            raise torch.OutOfMemoryError
        return encode_sequences(model, layers, chunk, *arguments)

    monkeypatch.setattr(packed, "encode_sequences", encode_within_capacity)
    torch.testing.assert_close(encoder(sequences), expected)
    capacity = 5
    with pytest.raises(torch.OutOfMemoryError):
        encoder(sequences)


@pytest.mark.parametrize("backward_share", [None, 1.0])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_bf16_is_close_to_fp32(get_encoder_path, architecture, backward_share):
    checkpoint = get_encoder_path(architecture)
    results = []
    for precision in ("fp32", "bf16"):
        torch.manual_seed(0)
        encoder = load_encoder(
            checkpoint, precision, backward_share=backward_share, chunk_tokens=40
        )
        encoder.transformer.eval()
        vectors = encoder(make_sequences(checkpoint))
        loss = (vectors * torch.randn_like(vectors)).sum()
        results.append((vectors, compute_gradient(encoder, loss)))
    for exact, rounded in zip(*results, strict=True):
        assert rounded.dtype == torch.float32
        assert 1e-4 < compute_relative_error(rounded, exact) < 0.15


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        (["avx512_bf16", "sse4a"], True),
        (["avx512_bf16", "amx_bf16"], True),
        (["avx512_bf16"], False),
        (["avx512_f", "sse4a"], False),
    ],
)
def test_auto_precision_is_bf16_only_where_it_is_fast(monkeypatch, features, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(features, True))
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    with create_autocast("auto", torch.device("cpu")):
        assert torch.is_autocast_enabled("cpu") == expected


@pytest.mark.parametrize("is_training", [True, False])
def test_inference_uses_the_current_weights(bert, is_training):
    encoder, sequences = load_encoder(bert).train(is_training), make_sequences(bert)
    optimizer = torch.optim.AdamW(encoder.parameters(), 0.01, fused=True)

    def take_step():
        encoder(sequences)[:, 0].sum().backward()
        optimizer.step()

    def scale_weights():
        encoder.load_state_dict({key: 1.1 * value for key, value in encoder.state_dict().items()})

    for module in encoder.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    for change_weights in (take_step, scale_weights, take_step):
        change_weights()
        with torch.no_grad():
            expected = padded.encode_sequences(encoder.transformer, sequences)
            assert compute_relative_error(encoder(sequences), expected) < 1e-4
    assert compute_relative_error(copy.deepcopy(encoder)(sequences), expected) < 1e-4


def test_parallel_chunks_give_the_same_vectors(bert, monkeypatch):
    encoder, sequences = load_encoder(bert, chunk_tokens=8), make_sequences(bert)
    encode_sequences, callers = packed.encode_sequences, set()

    def record_caller(*arguments):
        is_main = threading.current_thread() is threading.main_thread()
        callers.add((is_main, torch.get_num_threads()))
        return encode_sequences(*arguments)

    with torch.no_grad():
        expected = encoder.eval()(sequences)
        monkeypatch.setattr(packed, "encode_sequences", record_caller)
        torch.set_num_threads(2)
        try:
            assert encoder(sequences).equal(expected)
            assert (callers, torch.get_num_threads()) == ({(False, 1)}, 2)
        finally:
            torch.set_num_threads(1)
