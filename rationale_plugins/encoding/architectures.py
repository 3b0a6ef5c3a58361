"""Checks that a model's first token can represent its whole input."""

from typing import Any

import numpy as np
import torch

from rationale_plugins.common.errors import InputError
from rationale_plugins.encoding import padded
from rationale_plugins.encoding.layers import has_known_layers
from rationale_plugins.encoding.tokenizer import Layout, Tokens

PROBE_TOKEN_COUNT = 8
_ADVICE = "use a bidirectional encoder such as BERT, RoBERTa, DeBERTa-v3 or ModernBERT"


def validate_encoder(model: Any, layout: Layout, source: str) -> None:
    """Raise `InputError` unless `model` is a bidirectional encoder with a leading special token.

    `layout` is its tokenizer's, and `source` names it in the message. This applies to a model
    without a head: a classification head does its own pooling.
    """
    description = f"{source} ({model.config.model_type})"
    if model.config.is_encoder_decoder:
        raise InputError(
            f"{description} is an encoder-decoder, whose output is not one vector for each input "
            f"token; {_ADVICE}"
        )
    if not has_known_layers(model) and _is_causal(model):
        raise InputError(
            f"{description} is a decoder: its first token, whose vector represents the input, "
            f"does not attend to later tokens; {_ADVICE}"
        )
    if not (len(layout.single.special_tokens[0].ids) and len(layout.pair.special_tokens[0].ids)):
        raise InputError(
            f"the tokenizer of {description} adds no leading special token such as [CLS], whose "
            f"vector represents the input; {_ADVICE}"
        )


@torch.no_grad()
def _is_causal(model: Any) -> bool:
    """Return whether the first vector ignores later tokens. No config field states this."""
    ids = np.linspace(0, model.config.vocab_size - 1, PROBE_TOKEN_COUNT + 1, dtype=np.int32)[1:]
    changed_ids = np.concatenate([ids[:1], ids[1:] - 1])
    was_training = model.training
    model.eval()
    original, changed = (
        padded.encode_sequences(model, [Tokens(probe_ids, np.zeros_like(ids))])
        for probe_ids in (ids, changed_ids)
    )
    model.train(was_training)
    return torch.allclose(original, changed, rtol=1e-6, atol=1e-7)
