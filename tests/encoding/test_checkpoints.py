"""Incomplete checkpoints, other architectures, and special tokens in user text."""

import json
import logging
import pickle
import shutil
import string

import pytest
import torch
import transformers
from models import NLI_LABELS, make_model, make_predictor
from safetensors.torch import load_file, save_file
from tiny import ARCHITECTURES, MAX_LENGTH, make_tokenizer, save_encoder
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from rationale_plugins.base.encoder_config import EncoderConfig
from rationale_plugins.common.errors import InputError
from rationale_plugins.encoding.tokenizer import WordpieceTokenizer
from rationale_plugins.verification.models.nli_selector import NliSelector

RELATIONS = ["contradiction", "entailment", "neutral"]
# Their lengths differ, but by little enough that they are padded into one batch.
TEXTS = ["mars is red and the sea is cold", "mars is red and the sea is"]


@pytest.fixture
def checkpoint(bert, tmp_path):
    """A copy of the tiny BERT that a test may modify."""
    return shutil.copytree(bert, tmp_path / "checkpoint")


def load_encoder(source, with_head=False):
    return EncoderConfig(str(source), "fp32").build_encoder(None, with_head=with_head).eval()


def make_inputs(source, query="is it red"):
    tokenizer = WordpieceTokenizer(source, 512)
    query_ids, *text_ids = tokenizer([query, *TEXTS])
    return [tokenizer.layout.build_pair(query_ids, ids) for ids in text_ids]


def delete_weights(directory, prefix):
    weights = load_file(path := directory / "model.safetensors")
    remaining = {name: value for name, value in weights.items() if not name.startswith(prefix)}
    assert len(remaining) < len(weights)
    save_file(remaining, path)


def make_unigram_tokenizer(tokenizer_class, special_tokens):
    """Return a tokenizer whose special tokens have the best score, as in SentencePiece models."""
    vocabulary = [(token, 0.0) for token in special_tokens]
    vocabulary += [(character, -5.0) for character in "\u2581" + string.printable.strip()]
    return tokenizer_class(vocab=vocabulary)


@pytest.mark.parametrize("deleted_files", ["tokenizer*", "tokenizer.json"])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_checkpoint_without_tokenizer_files_is_rejected(
    get_encoder_path, tmp_path, architecture, deleted_files
):
    ignore = shutil.ignore_patterns(deleted_files)
    directory = shutil.copytree(get_encoder_path(architecture), tmp_path / "copy", ignore=ignore)
    message = r"copy has no tokenizer vocabulary|cannot load the tokenizer .*copy"
    with pytest.raises(InputError, match=message):
        WordpieceTokenizer(str(directory), 512)
    with pytest.raises(InputError, match=message):
        load_encoder(directory)


def test_tokenizer_larger_than_the_embedding_matrix_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"does not match the model.*vocab_size=50"):
        load_encoder(save_encoder("bert", tmp_path, vocab_size=50))


def test_unused_embedding_rows_are_allowed(tmp_path):
    source = save_encoder("bert", tmp_path, vocab_size=2 * len(make_tokenizer("bert")))
    assert load_encoder(source)(make_inputs(source)).shape == (2, 32)


@pytest.mark.parametrize("architecture", ["bert", "roberta", "deberta-v2"])
def test_nli_checkpoint_without_classifier_weights_is_rejected(tmp_path, architecture):
    source = save_encoder(architecture, tmp_path, id2label=dict(enumerate(RELATIONS)))
    with pytest.raises(InputError, match=r"has no weights for classifier\."):
        make_model(source, NliSelector, labels=NLI_LABELS)


def test_pooler_weights_are_required_only_by_a_classification_head(
    checkpoint, get_nli_path, tmp_path
):
    delete_weights(checkpoint, "pooler.")
    assert load_encoder(checkpoint)(make_inputs(str(checkpoint))).shape == (2, 32)
    delete_weights(shutil.copytree(get_nli_path("bert"), tmp_path / "nli"), "bert.pooler.")
    with pytest.raises(InputError, match=r"has no weights for bert\.pooler\."):
        load_encoder(tmp_path / "nli", with_head=True)


def test_missing_encoder_weights_are_rejected(checkpoint):
    delete_weights(checkpoint, "encoder.layer.2.")
    with pytest.raises(InputError, match=r"has no weights for encoder\.layer\.2\..* and 12 more"):
        load_encoder(checkpoint)


def test_weights_of_another_shape_are_rejected(checkpoint):
    config = json.loads((checkpoint / "config.json").read_text())
    (checkpoint / "config.json").write_text(json.dumps(config | {"intermediate_size": 64}))
    with pytest.raises(InputError, match=r"has shape \(48,\), expected \(64,\)"):
        load_encoder(checkpoint)


@pytest.mark.parametrize("content", [None, b"truncated"])
def test_missing_or_corrupt_weights_file_is_rejected(checkpoint, content):
    (checkpoint / "model.safetensors").unlink()
    if content is not None:
        (checkpoint / "model.safetensors").write_bytes(content)
    with pytest.raises(InputError, match=r"cannot load the encoder .*checkpoint"):
        load_encoder(checkpoint)


@pytest.mark.parametrize(
    ("architecture", "options", "message"),
    [
        ("gpt2", {}, "is a decoder"),
        ("llama", {}, "is a decoder"),
        ("bert", {"is_decoder": True}, "is a decoder"),
        ("bart", {}, "is an encoder-decoder"),
    ],
)
def test_decoder_without_a_head_is_rejected(tmp_path, architecture, options, message):
    with pytest.raises(InputError, match=message):
        load_encoder(save_encoder(architecture, tmp_path, **options))


def test_tokenizer_without_a_leading_special_token_is_rejected(tmp_path):
    tokenizer = make_unigram_tokenizer(transformers.T5Tokenizer, ["<pad>", "</s>", "<unk>"])
    with pytest.raises(InputError, match="no leading special token"):
        load_encoder(save_encoder("bert", tmp_path, tokenizer=tokenizer))


@pytest.mark.parametrize(
    ("architecture", "options"),
    [("gpt2", {}), ("gpt2", {"pad_token_id": None}), ("llama", {}), ("longformer", {})],
)
def test_batched_classifier_logits_match_hugging_face(tmp_path, architecture, options):
    auto_class = AutoModelForSequenceClassification
    source = save_encoder(architecture, tmp_path, auto_class, **options)
    inputs, reference = make_inputs(source), auto_class.from_pretrained(source)
    expected = [reference(torch.tensor([tokens.ids.tolist()])).logits for tokens in inputs]
    actual = load_encoder(source, with_head=True)(inputs)
    torch.testing.assert_close(actual, torch.cat(expected), atol=2e-5, rtol=0)


def test_longformer_first_token_attends_beyond_the_local_window(get_encoder_path):
    source = get_encoder_path("longformer")
    inputs, reference = make_inputs(source), AutoModel.from_pretrained(source)
    vectors = load_encoder(source)(inputs)
    # The inputs differ only in their last word, far outside the first token's local window.
    assert (vectors[0] - vectors[1]).abs().max() > 1e-2
    for tokens, actual in zip(inputs, vectors, strict=True):
        ids = torch.tensor([tokens.ids.tolist()])
        global_mask = (torch.arange(ids.size(1)) == 0).long()[None]
        expected = reference(ids, global_attention_mask=global_mask).last_hidden_state[0, 0]
        torch.testing.assert_close(actual, expected, atol=2e-5, rtol=0)


def test_longformer_token_vectors_match_its_question_answering_model(get_qa_path):
    source = get_qa_path("longformer")
    reference = transformers.AutoModelForQuestionAnswering.from_pretrained(source)
    inputs = make_inputs(source)
    expected = [
        reference(torch.tensor([tokens.ids.tolist()]), output_hidden_states=True).hidden_states[-1]
        for tokens in inputs
    ]
    actual = load_encoder(source).encode_tokens(inputs)
    torch.testing.assert_close(actual, torch.cat(expected, 1)[0], atol=5e-5, rtol=0)


def test_encoder_that_always_calls_its_pooler_is_supported(tmp_path):
    source = save_encoder("squeezebert", tmp_path, embedding_size=32)
    assert load_encoder(source)(make_inputs(source)).shape == (2, 32)


@pytest.mark.parametrize("architecture", ["bert", "roberta", "mpnet", "longformer"])
def test_max_length_excludes_the_position_offset(get_encoder_path, architecture):
    source = get_encoder_path(architecture)
    assert WordpieceTokenizer(source, 512).layout.max_length == MAX_LENGTH
    assert make_predictor(source).predict("red", ["sea " * MAX_LENGTH])["truncated"]


def test_max_length_below_the_special_token_count_is_rejected(bert):
    with pytest.raises(InputError, match=r"max_length must be at least 5, .* got 4"):
        WordpieceTokenizer(bert, 4)


def test_home_directory_is_expanded(allennlp, get_nli_path, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    shutil.copytree(get_nli_path("bert"), tmp_path / "checkpoint")
    settings = json.dumps({"settings.encoder": "~/checkpoint"})
    allennlp("train", "nli", "-s", tmp_path / "run", "-o", settings)
    expected = load_encoder(get_nli_path("bert"))(make_inputs("~/checkpoint"))
    config = EncoderConfig("~/checkpoint", "fp32", start_from="~/run/model.tar.gz")
    torch.testing.assert_close(
        config.build_encoder(None).eval()(make_inputs(get_nli_path("bert"))), expected
    )


@pytest.mark.parametrize("architecture", ["bert", "roberta", "xlm-roberta", "deberta-v2"])
def test_special_token_literals_are_tokenized_as_text(tmp_path, architecture):
    if architecture == "xlm-roberta":
        special_tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
        reference = make_unigram_tokenizer(transformers.XLMRobertaTokenizer, special_tokens)
    elif architecture == "deberta-v2":
        special_tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
        reference = make_unigram_tokenizer(transformers.DebertaV2Tokenizer, special_tokens)
    else:
        reference = make_tokenizer(architecture)
    source = save_encoder(architecture, tmp_path, tokenizer=reference)
    # Loader workers receive a pickled tokenizer.
    tokenizer = pickle.loads(pickle.dumps(WordpieceTokenizer(source, 512)))
    texts = [f"{token} a{token}{token}b" for token in reference.all_special_tokens]
    for text, ids, tokenized in zip(
        texts, tokenizer(texts), tokenizer.tokenize_with_offsets(texts), strict=True
    ):
        assert set(ids.tolist()).isdisjoint(reference.all_special_ids)
        assert tokenized.ids.tolist() == ids.tolist()
        assert reference.decode(ids).replace(" ", "").lower() == text.replace(" ", "").lower()
    ordinary_text = "a [b] <c> [SE </s"
    expected = AutoTokenizer.from_pretrained(source).encode(ordinary_text, add_special_tokens=False)
    assert tokenizer([ordinary_text])[0].tolist() == expected


def test_tokenizer_is_reloaded_only_if_its_directory_changes(tmp_path):
    first = WordpieceTokenizer(save_encoder("bert", tmp_path), 512)
    shorter = WordpieceTokenizer(str(tmp_path), 10)
    assert shorter._backend is first._backend
    assert (shorter.layout.max_length, first.layout.max_length) == (10, 64)
    replaced = WordpieceTokenizer(save_encoder("roberta", tmp_path), 512)
    assert (len(first(["mars"])[0]), len(replaced(["mars"])[0])) == (1, 4)


def test_unused_head_and_missing_pooler_are_not_logged(get_qa_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    EncoderConfig(get_qa_path("bert")).build_encoder(None)
    assert "qa_outputs" not in caplog.text
    AutoModel.from_pretrained(get_qa_path("bert"))
    assert "qa_outputs" in caplog.text
