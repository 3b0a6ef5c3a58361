"""Validation of the encoder in an `srl_bert` or `coref` config, which AllenNLP loads unchecked."""

import sys
from typing import Any

from rationale_plugins.archival.portable_config import UPSTREAM_ENCODER_KEYS, UPSTREAM_MODEL_TYPES
from rationale_plugins.common.config_values import iterate_strings
from rationale_plugins.common.errors import InputError
from rationale_plugins.encoding import checkpoints
from rationale_plugins.encoding.architectures import validate_encoder
from rationale_plugins.encoding.tokenizer import WordpieceTokenizer
from rationale_plugins.formats.data_directory import expand_path


def prepare_encoder_config(config: dict[str, Any]) -> None:
    """Expand the encoder paths of a training `config` in place, and validate each checkpoint.

    A config for any model other than `srl_bert` or `coref` is not changed.
    """
    model = config.get("model")
    if not isinstance(model, dict) or model.get("type") not in UPSTREAM_MODEL_TYPES:
        return
    for keys, block in iterate_strings(config):
        if keys[-1] in UPSTREAM_ENCODER_KEYS:
            source = block[keys[-1]] = expand_path(block[keys[-1]])
            if keys[0] == "model":
                _validate_checkpoint(source, block, model["type"])


def _validate_checkpoint(source: str, block: dict[str, Any], model_type: str) -> None:
    """Raise `InputError` if the module that `block` configures cannot use `source`."""
    config = checkpoints.load_config(source)
    if model_type == "srl_bert" and config.model_type != "bert":
        raise InputError(
            f"srl_bert requires a BERT encoder; {source} has model_type={config.model_type!r}"
        )
    layout = WordpieceTokenizer(source, sys.maxsize).layout
    if (block.get("max_length") or 0) > layout.max_length:
        raise InputError(
            f"max_length (settings.segment) must be at most {layout.max_length} for {source}; "
            f"got {block['max_length']}"
        )
    if block.get("load_weights", True) and not block.get("override_weights_file"):
        transformer = checkpoints.load_model(source, config)
        if not block.get("sub_module"):  # It can select the encoder of an encoder-decoder.
            validate_encoder(transformer, layout, source)
