"""Loading of Hugging Face checkpoints, with errors where transformers substitutes defaults.

transformers builds a tokenizer of special tokens alone if the vocabulary files are missing, and
initializes missing weights at random. Each `source` is a model name or a directory.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModel, AutoTokenizer

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.data_directory import expand_path

MAX_LISTED_WEIGHTS = 4


def load_config(source: str) -> Any:
    """Return the config of the text model at `source`."""
    with _convert_load_errors(source):
        config = AutoConfig.from_pretrained(expand_path(source))
    if getattr(config, "vocab_size", None) is None:
        raise InputError(
            f"{source} is not a text encoder: its {config.model_type} config has no vocab_size"
        )
    return config


def get_position_limit(config: Any) -> int | None:
    """Return the number of tokens that `config`'s position embeddings cover; None if unlimited."""
    position_count = getattr(config, "max_position_embeddings", None)
    if position_count is None or position_count < 0:
        return None
    # RoBERTa, MPNet, Longformer and others number positions from just after a padding index.
    # Only the module records this, and on the meta device it allocates no weights.
    with torch.device("meta"):
        embeddings = getattr(AutoModel.from_config(config), "embeddings", None)
    padding_index = getattr(getattr(embeddings, "position_embeddings", None), "padding_idx", None)
    return position_count if padding_index is None else position_count - padding_index - 1


def load_tokenizer(source: str, config: Any) -> Any:
    """Return the tokenizer at `source`, after checking it against `config.vocab_size`."""
    with _convert_load_errors(source, "the tokenizer of the encoder"):
        tokenizer = AutoTokenizer.from_pretrained(expand_path(source))
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(
            f"{source} uses {type(tokenizer).__name__}, which gives no character offsets; "
            "use a checkpoint that has a tokenizer.json"
        )
    advice = "save the model's own tokenizer there with `tokenizer.save_pretrained(directory)`"
    special_ids = {
        index for index, token in tokenizer.added_tokens_decoder.items() if token.special
    }
    text_ids = set(tokenizer.get_vocab().values()) - special_ids
    # A default SentencePiece vocabulary has one ordinary token, the word boundary.
    if len(text_ids) <= 1:
        raise InputError(
            f"{source} has no tokenizer vocabulary (tokenizer.json, vocab.txt or a SentencePiece "
            f"model), so every word would be the unknown token; {advice}"
        )
    # A special token that no input contains, such as the mask token, needs no embedding.
    max_id = max(text_ids.union(tokenizer("a", "b")["input_ids"]))
    if max_id >= config.vocab_size:
        raise InputError(
            f"the tokenizer of {source} does not match the model: it has token ID {max_id}, "
            f"and the model has vocab_size={config.vocab_size}; {advice}"
        )
    return tokenizer


def load_model(source: str, config: Any, auto_class: Any = AutoModel) -> Any:
    """Return the fp32 model at `source`. Raise `InputError` if a weight would be random.

    With `AutoModel` the pooler may be missing, because only the last hidden state is read.
    """
    with _convert_load_errors(source), _suppress_load_report():
        model, loading_info = auto_class.from_pretrained(
            expand_path(source),
            config=config,
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            # Otherwise a GPU downloads compiled kernels, which a model from an archive lacks.
            use_kernels=False,
        )
    if mismatches := loading_info["mismatched_keys"]:
        name, stored_shape, expected_shape = min(mismatches)
        raise InputError(
            f"the weights of {source} do not match its config.json: {name} has shape "
            f"{tuple(stored_shape)}, expected {tuple(expected_shape)}"
        )
    missing_names = sorted(
        name
        for name in loading_info["missing_keys"]
        if not (auto_class is AutoModel and name.startswith("pooler."))
    )
    if missing_names:
        listed_names = ", ".join(missing_names[:MAX_LISTED_WEIGHTS])
        if len(missing_names) > MAX_LISTED_WEIGHTS:
            listed_names += f" and {len(missing_names) - MAX_LISTED_WEIGHTS} more"
        raise InputError(
            f"{source} has no weights for {listed_names}, so they would be random; "
            f"use a checkpoint that has all weights of {type(model).__name__}"
        )
    return model


@contextmanager
def _convert_load_errors(source: str, component: str = "the encoder") -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError, UnpicklingError) as error:
        # Later lines can list every architecture that transformers supports.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot load {component} {source!r}: {cause}") from None


@contextmanager
def _suppress_load_report() -> Iterator[None]:
    """Drop transformers' table of unused and missing weights, which `load_model` checks itself."""

    def is_other_record(record: logging.LogRecord) -> bool:
        return record.module != "loading_report"

    logger = logging.getLogger("transformers.modeling_utils")
    logger.addFilter(is_other_record)
    try:
        yield
    finally:
        logger.removeFilter(is_other_record)
