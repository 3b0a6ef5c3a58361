"""Padded batches through a Hugging Face model's own forward pass."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rationale_plugins.common.devices import copy_to_device, select_by_index
from rationale_plugins.encoding.tokenizer import Tokens


def encode_sequences(model: Any, sequences: Sequence[Tokens], every_token: bool = False) -> Tensor:
    """Return `model`'s last hidden state at the first token of each of `sequences`.

    The shape is (sequences, hidden), or (tokens, hidden) with `every_token`. A model with a
    classification head returns its logits, (sequences, classes).
    """
    if len(sequences) > 1 and not _supports_batches(model, sequences):
        return torch.cat([encode_sequences(model, [tokens], every_token) for tokens in sequences])
    config = model.config
    lengths = np.array([len(tokens.ids) for tokens in sequences])
    # Shape: (sequences, max_length). True marks a real token.
    mask = np.arange(lengths.max()) < lengths[:, None]
    # Shape: (3, sequences, max_length). One array, so that there is one transfer to the device.
    batch = np.zeros((3, *mask.shape), np.int64)
    batch[0] = getattr(config, "pad_token_id", None) or 0
    batch[0, mask] = np.concatenate([tokens.ids for tokens in sequences])
    batch[1, mask] = np.concatenate([tokens.type_ids for tokens in sequences])
    batch[2] = mask
    ids, type_ids, attention_mask = copy_to_device(batch, model.device)
    inputs = {"input_ids": ids, "attention_mask": attention_mask}
    if getattr(config, "type_vocab_size", 0) > 1 or config.model_type in ("xlnet", "funnel"):
        inputs["token_type_ids"] = type_ids
    if config.model_type == "longformer":
        inputs["global_attention_mask"] = _compute_global_mask(
            ids, config.sep_token_id, every_token
        )
    output = model(**inputs)
    if "logits" in output:
        return output.logits
    # Shape: (sequences, max_length, hidden)
    states = output.last_hidden_state
    if every_token:
        return select_by_index(states.flatten(0, 1), np.flatnonzero(mask))
    # A copy, so that the other tokens' states can be freed.
    return states[:, 0].clone()


def _supports_batches(model: Any, sequences: Sequence[Tokens]) -> bool:
    """Return whether the model's head, if any, finds its token in a right-padded batch."""
    config = model.config
    if model is model.base_model:
        return True
    if config.is_encoder_decoder:
        # These heads require the same number of end-of-sequence tokens in every sequence.
        return len({int((tokens.ids == config.eos_token_id).sum()) for tokens in sequences}) == 1
    # XLNet's head reads the last position. A decoder's head needs the padding ID to skip padding.
    pools_padding = hasattr(model, "sequence_summary") and config.summary_type != "first"
    return not pools_padding and getattr(config, "pad_token_id", None) is not None


def _compute_global_mask(ids: Tensor, separator_id: int, every_token: bool) -> Tensor:
    """Return Longformer's global attention mask, (sequences, tokens), as its own heads set it.

    It is 1 on the first token for classification, and on the first text of a pair for span
    extraction. Every other token attends only to a local window and to those tokens.
    """
    if every_token:
        separator_counts = (ids == separator_id).cumsum(1)
        return ((separator_counts == 0) & (separator_counts[:, -1:] > 1)).long()
    mask = torch.zeros_like(ids)
    mask[:, 0] = 1
    return mask
