"""CPU inference: int8 and bf16 accuracy, and the probe of oneDNN's private operators."""

import math

import pytest
import torch
from encoder_helpers import TEXTS, compute_relative_error, load_encoder, make_sequences
from hypothesis import given
from hypothesis import strategies as st
from tiny import save_encoder

from rationale_plugins.encoding import attention, precision
from rationale_plugins.encoding.backends.int8 import has_int8_operators
from rationale_plugins.encoding.backends.onednn import has_float_operators

requires_int8 = pytest.mark.skipif(
    not (precision.get_max_int8_error("int8", 0, False) and has_int8_operators()),
    reason="this CPU or this torch has no usable int8 operators",
)


@pytest.fixture(scope="module")
def wide_bert(tmp_path_factory):
    sizes = {"hidden_size": 256, "intermediate_size": 256, "initializer_range": 0.03}
    return save_encoder("bert", tmp_path_factory.mktemp("wide"), **sizes)


@pytest.fixture(autouse=True)
def _relaxed_error_limit(monkeypatch):
    """Random weights give `[CLS]` vectors a lower variance than trained weights do."""
    monkeypatch.setattr(precision, "MAX_INT8_ERROR", 0.1)


@pytest.fixture(autouse=True)
def _slow_bf16(monkeypatch):
    """`auto` chooses int8 only where the alternative is fp32."""
    monkeypatch.setattr(precision, "has_fast_bf16", lambda device: False)


@pytest.fixture
def _uncached_probes():
    for probe in (probes := (has_float_operators, has_int8_operators)):
        probe.cache_clear()
    yield
    for probe in probes:
        probe.cache_clear()


def encode_texts(checkpoint, mode, edit_model=lambda model: None, texts=TEXTS, all_tokens=False):
    encoder = load_encoder(checkpoint, precision=mode).eval()
    with torch.no_grad():
        edit_model(encoder.transformer)
        return (encoder.encode_tokens if all_tokens else encoder)(make_sequences(checkpoint, texts))


@requires_int8
@pytest.mark.parametrize("architecture", ["bert", "roberta", "distilbert"])
def test_int8_is_close_to_fp32(get_encoder_path, architecture):
    checkpoint = get_encoder_path(architecture)
    fp32, bf16, int8 = (encode_texts(checkpoint, mode) for mode in ("fp32", "bf16", "int8"))
    assert compute_relative_error(int8, fp32) < 0.06
    assert not int8.equal(bf16) and not int8.equal(fp32)


@requires_int8
def test_outlier_channels_add_little_int8_error(wide_bert):
    def add_outlier_channels(model):
        for layer in model.encoder.layer:
            layer.attention.self.value.weight[:4] *= 300
            layer.attention.output.dense.weight[:, :4] /= 300

    expected = encode_texts(wide_bert, "fp32")
    baseline_error = compute_relative_error(encode_texts(wide_bert, "int8"), expected)
    actual = encode_texts(wide_bert, "int8", add_outlier_channels)
    assert compute_relative_error(actual, expected) < 4 * baseline_error


@requires_int8
def test_int8_output_does_not_depend_on_the_batch(wide_bert):
    expected = encode_texts(wide_bert, "int8", texts=TEXTS[:1])
    for other_texts in (TEXTS[1:], ["! " * 200, "z"]):
        actual = encode_texts(wide_bert, "int8", texts=[TEXTS[0], *other_texts])
        assert actual[: len(expected)].equal(expected)


@requires_int8
def test_auto_uses_int8_only_for_cls_vectors_of_wide_encoders(wide_bert, bert):
    assert encode_texts(wide_bert, "auto").equal(encode_texts(wide_bert, "int8"))
    assert not encode_texts(bert, "auto").equal(encode_texts(bert, "int8"))
    assert precision.get_max_int8_error("auto", 384, False) and not precision.get_max_int8_error(
        "auto", 768, False
    )
    auto, int8, fp32 = (
        encode_texts(wide_bert, mode, all_tokens=True) for mode in ("auto", "int8", "fp32")
    )
    assert not auto.equal(int8) and compute_relative_error(int8, fp32) < 0.06


@requires_int8
def test_auto_prefers_fast_bf16_to_int8(wide_bert, monkeypatch):
    monkeypatch.setattr(precision, "has_fast_bf16", lambda device: True)
    assert encode_texts(wide_bert, "auto").equal(encode_texts(wide_bert, "bf16"))


@requires_int8
@pytest.mark.parametrize(
    ("query_factor", "output_factor"),
    [pytest.param(300, 10, id="peaked attention"), pytest.param(1, 0.02, id="low CLS variance")],
)
def test_auto_avoids_int8_above_the_error_limit(wide_bert, query_factor, output_factor):
    def scale_weights(model):
        for layer in model.encoder.layer:
            layer.attention.self.query.weight *= query_factor
            layer.attention.output.dense.weight *= output_factor

    auto, int8 = (encode_texts(wide_bert, mode, scale_weights) for mode in ("auto", "int8"))
    assert not auto.equal(int8)


@requires_int8
@pytest.mark.parametrize("is_training", [True, False])
def test_forward_pass_with_gradients_never_uses_int8(bert, monkeypatch, is_training):
    monkeypatch.setattr(precision, "has_fast_bf16", lambda device: True)
    outputs = []
    for mode in ("bf16", "int8"):
        encoder = load_encoder(bert, precision=mode, chunk_tokens=30, backward_share=0.5)
        torch.manual_seed(0)
        outputs.append(encoder.train(is_training)(make_sequences(bert)))
    assert outputs[0].equal(outputs[1])


@pytest.mark.parametrize(("feature", "expected"), [("avx_vnni", math.inf), ("avx512_bw", 0)])
def test_int8_requires_vnni(monkeypatch, feature, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {feature: True})
    assert precision.get_max_int8_error("int8", 768, False) == expected


@pytest.mark.usefixtures("_uncached_probes")
@pytest.mark.parametrize(("mode", "tolerance"), [("fp32", 1e-5), ("bf16", 0.06), ("int8", 0.06)])
@pytest.mark.parametrize("fault", ["missing", "new signature", "wrong values", "NaN"])
def test_faulty_operators_are_replaced_by_linear(bert, monkeypatch, caplog, fault, mode, tolerance):
    def corrupt_operator(operator):
        return {
            "missing": None,
            "new signature": lambda *args: operator(*args[:-1]),
            "wrong values": lambda *args: 2 * operator(*args),
            "NaN": lambda *args: math.nan * operator(*args),
        }[fault]

    for namespace, name in [
        (torch.ops.mkldnn, "_linear_pointwise"),
        (torch.ops.onednn, "qlinear_pointwise"),
    ]:
        monkeypatch.setattr(namespace, name, corrupt_operator(getattr(namespace, name)))
    expected = load_encoder(bert).eval()(
        make_sequences(bert)
    )  # With gradients, so oneDNN is not used.
    assert compute_relative_error(encode_texts(bert, mode), expected) < tolerance
    assert "operators of torch" in caplog.text


@pytest.mark.usefixtures("_uncached_probes")
@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
def test_probe_accepts_fp32_operators_and_preserves_the_random_state():
    random_state = torch.get_rng_state()
    with torch.autocast("cpu"):
        assert has_float_operators(torch.float32)
    assert torch.get_rng_state().equal(random_state)


def test_bf16_output_does_not_depend_on_the_key_bias(bert):
    def shift_key_bias(model):
        for layer in model.encoder.layer:
            layer.attention.self.key.bias += 500

    assert encode_texts(bert, "bf16", shift_key_bias).equal(encode_texts(bert, "bf16"))


@given(st.integers(-100, 100))
def test_equal_scores_of_any_magnitude_give_uniform_attention(score):
    query, value = torch.ones(2, 8, 1), torch.arange(16.0).view(2, 8, 1)
    bias = torch.zeros(2, 1, 8).index_fill_(2, torch.tensor([7]), -torch.inf)
    with torch.no_grad():
        inputs = (tensor.bfloat16() for tensor in (query, query * score * 2, value))
        actual = attention._attend_group(*inputs, bias, None)
    assert compute_relative_error(actual.float(), value[:, :7].mean(1, True).expand(2, 8, 1)) < 0.01


def test_overflow_in_one_head_does_not_change_other_heads():
    query, key, value = torch.randn(3, 4, 8, 8, generator=torch.manual_seed(0)).bfloat16()
    with torch.no_grad():
        expected = attention._attend_group(query, key, value, torch.zeros(4, 1, 8), None)
        query[0] *= 1000
        actual = attention._attend_group(query, key, value, torch.zeros(4, 1, 8), None)
    assert actual[1:].equal(expected[1:]) and actual.isfinite().all()


def test_weights_created_in_inference_mode_are_supported(wide_bert):
    with torch.inference_mode():
        actual = encode_texts(wide_bert, "auto", lambda model: model.double().float())
    assert actual.equal(encode_texts(wide_bert, "auto"))
