"""Tiny checkpoints with random weights, generated locally so that no test needs the network."""

import re
import string
from itertools import count
from pathlib import Path

import torch
import transformers
from tokenizers import pre_tokenizers

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "fixtures"
ARCHITECTURES = ["bert", "roberta", "distilbert", "deberta-v2", "modernbert"]
MAX_LENGTH = 64

_DEFAULT_CONFIG = {
    "hidden_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "intermediate_size": 48,
    "max_position_embeddings": MAX_LENGTH,
    # Large enough that every input changes the output by more than rounding error.
    "initializer_range": 0.2,
}
_ARCHITECTURE_CONFIGS = {
    "roberta": {"max_position_embeddings": MAX_LENGTH + 2, "type_vocab_size": 1},
    "mpnet": {"max_position_embeddings": MAX_LENGTH + 2},
    "longformer": {"max_position_embeddings": MAX_LENGTH + 2, "attention_window": 4},
    "distilbert": {"hidden_dim": 48},
    "bart": {
        **{f"{side}_ffn_dim": 48 for side in ("encoder", "decoder")},
        "decoder_layers": 1,
        "decoder_attention_heads": 4,
        "init_std": 0.2,
    },
    # As in DeBERTa-v3's checkpoints.
    "deberta-v2": {
        "relative_attention": True,
        "position_buckets": 16,
        "pos_att_type": ["p2c", "c2p"],
        "position_biased_input": False,
        "share_att_key": True,
        "norm_rel_ebd": "layer_norm",
    },
    "modernbert": {
        "local_attention": 8,
        "mlp_dropout": 0.1,
        **dict.fromkeys(["bos_token_id", "cls_token_id"], 2),
        **dict.fromkeys(["eos_token_id", "sep_token_id"], 3),
    },
}


def make_tokenizer(architecture):
    """Return a byte-level or WordPiece tokenizer, as `architecture` expects."""
    if architecture in ("roberta", "bart", "longformer", "mpnet"):
        tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
        tokens += sorted(pre_tokenizers.ByteLevel.alphabet())
        return transformers.RobertaTokenizer(dict(zip(tokens, count())), [])
    text = "".join(path.read_text().lower() for path in sorted(FIXTURES.glob("claims/*.jsonl")))
    characters = string.ascii_lowercase + string.digits
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.punctuation, *characters]
    tokens += [f"##{character}" for character in characters]
    tokens += sorted(set(re.findall(r"[a-z]{2,}", text)))
    return transformers.BertTokenizer(dict(zip(tokens, count())))


def save_encoder(
    architecture, directory, auto_class=transformers.AutoModel, tokenizer=None, **options
):
    """Save a checkpoint and its tokenizer in `directory`. `options` override its config."""
    tokenizer = tokenizer or make_tokenizer(architecture)
    vocabulary = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id}
    options = _DEFAULT_CONFIG | vocabulary | _ARCHITECTURE_CONFIGS.get(architecture, {}) | options
    config = transformers.AutoConfig.for_model(architecture, **options)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        auto_class.from_config(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return str(directory)
