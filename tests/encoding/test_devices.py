"""A training step must not make the host wait for the device, and must run on a real GPU."""

from contextlib import nullcontext
from functools import partial
from unittest.mock import Mock

import pytest
import torch
from answer_helpers import build_alignment_model, load_examples
from encoder_helpers import (
    TEXTS,
    compute_gradient,
    compute_relative_error,
    load_encoder,
    make_sequences,
)
from models import make_example, make_model, make_predictor

from rationale_plugins.base.prefetch import pipeline_batches, prefetch_batches
from rationale_plugins.common.errors import InputError
from rationale_plugins.encoding import attention, layer_cache, layers, padded
from rationale_plugins.encoding.encoder import Encoder
from rationale_plugins.selection.dataset_readers.sentence_candidates import SentenceCandidatesReader
from rationale_plugins.selection.models.evidence_chain import EvidenceChain
from rationale_plugins.selection.models.sentence_selector import Blackbox, SentenceSelector
from rationale_plugins.selection.models.sentence_vote import SentenceVote

SELECTORS = [
    (SentenceSelector, {"supervised": True, "max_sentences": 2}),
    (Blackbox, {}),
    (SentenceVote, {}),
    (EvidenceChain, {"supervised": True}),
]


@pytest.fixture
def run_meta_step(monkeypatch):
    """Tensors on the meta device hold no values, so any read by the host raises an error."""
    monkeypatch.setattr(Encoder, "create_autocast", lambda _: nullcontext())
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *_: False)

    def run_step(model, *inputs):
        model.to("meta").train()(*inputs)["loss"].backward()
        model.get_metrics()
        assert model.encoder.transformer.embeddings.LayerNorm.weight.grad.is_meta

    return run_step


def make_candidates(checkpoint):
    claim = make_example("mars", ["mars is red", "it has two moons", "no"], evidence=[0])
    return [SentenceCandidatesReader(checkpoint).build_candidates(claim)] * 2


@pytest.mark.parametrize(("model_class", "options"), SELECTORS)
def test_selection_step_reads_nothing_from_the_device(bert, run_meta_step, model_class, options):
    model = make_model(bert, model_class, **options)
    model.encoder.chunk_tokens = 20
    run_meta_step(model, make_candidates(bert), torch.zeros(2, dtype=torch.long, device="meta"))


def test_alignment_step_reads_nothing_from_the_device(bert, get_qa_path, run_meta_step):
    model = build_alignment_model(bert, get_qa_path)
    model.hinge_weight = model.local_weight = 1
    run_meta_step(model, load_examples()[:3], True)


def assert_gpu_matches_cpu(model, examples, make_targets):
    results = []
    for device in ("cpu", "cuda"):
        outputs = model.to(device).eval()(examples, make_targets(device))
        results.append((outputs["loss"].detach(), compute_gradient(model, outputs["loss"])))
    for expected, actual in zip(*results, strict=True):
        assert compute_relative_error(actual, expected) < 1e-3


@pytest.mark.gpu
@pytest.mark.parametrize(("model_class", "options"), SELECTORS)
def test_selection_loss_on_a_gpu_matches_the_cpu(bert, model_class, options):
    model, candidates = make_model(bert, model_class, **options), make_candidates(bert)
    assert_gpu_matches_cpu(model, candidates, lambda device: torch.arange(2, device=device))


@pytest.mark.gpu
def test_alignment_loss_on_a_gpu_matches_the_cpu(bert, get_qa_path):
    model = build_alignment_model(bert, get_qa_path)
    model.hinge_weight = model.local_weight = 1
    assert_gpu_matches_cpu(model, load_examples()[:3], lambda device: True)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("architecture", ["deberta-v2", "modernbert"])
def test_gpu_prediction_builds_position_tables_once(
    get_encoder_path, monkeypatch, architecture, device
):
    checkpoint = get_encoder_path(architecture)
    encoder = load_encoder(checkpoint).eval().to(device)
    sequences = make_sequences(checkpoint, [*TEXTS, "old " * 70])
    # A CPU gets the GPU's layers and padding.
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    get_gpu_length = partial(attention.get_padded_length, device=torch.device("cuda"))
    for module in (attention, layers):
        monkeypatch.setattr(module, "get_padded_length", lambda length, _: get_gpu_length(length))
    monkeypatch.setattr(layer_cache, "get_layers", get_layers := Mock(wraps=layers.get_layers))
    with torch.no_grad():
        for expected_count in (1, 2):
            expected = padded.encode_sequences(encoder.transformer, sequences)
            assert compute_relative_error(encoder(sequences), expected) < 1e-4
            assert compute_relative_error(encoder(sequences[:2]), expected[:2]) < 1e-4
            assert get_layers.call_count == expected_count
            for parameter in encoder.parameters():
                parameter.mul_(1.1)


def generate_batches():
    yield from ([1], [2, 3])
    raise InputError("row 4")


def test_pipelining_starts_the_next_batch_before_it_yields_results():
    events = []

    def start_batch(batch):
        events.append(batch)
        return lambda: batch

    with pytest.raises(InputError, match="row 4"):
        events.extend(pipeline_batches(generate_batches(), start_batch))
    assert events == [[1], [2, 3], 1, 2, 3]


def test_pipelined_predictions_equal_sequential_ones(bert):
    predictor = make_predictor(bert, max_sentences=2)
    rows = [{"query": "mars", "document": ["mars is red", "no"][:count]} for count in (2, 0, 1)]
    expected = predictor.predict_batch_json(rows)
    predictor.cuda_device = 0
    assert predictor.predict_batch_json(rows) == expected


def test_prefetching_keeps_the_order_of_batches_and_errors():
    batches = []
    with pytest.raises(InputError, match="row 4"):
        batches.extend(prefetch_batches(generate_batches()))
    assert batches == [[1], [2, 3]]
