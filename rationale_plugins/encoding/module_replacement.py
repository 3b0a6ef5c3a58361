"""Faster modules for the models of allennlp-models, with the same state-dict keys."""

from typing import Any, Self

import torch
from allennlp.modules.span_extractors import SelfAttentiveSpanExtractor
from torch import Tensor
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from rationale_plugins.encoding.encoder import Encoder
from rationale_plugins.encoding.pooling import pool_spans
from rationale_plugins.encoding.tokenizer import Tokens


def replace_modules(model: torch.nn.Module, precision: str) -> None:
    """Replace the submodules of `model` in place. Its state dict still loads upstream."""
    for name, child in list(model.named_children()):
        if isinstance(child, PreTrainedModel):
            # A scalar mix reads every layer, which `Encoder` does not return.
            if not child.config.output_hidden_states:
                setattr(model, name, PackedTransformer(child, precision))
        elif type(child) is SelfAttentiveSpanExtractor and child._span_width_embedding is None:
            setattr(model, name, SpanPooling(child._global_attention))
        else:
            replace_modules(child, precision)


class PackedTransformer(torch.nn.Module):
    """An `Encoder` with the interface of a Hugging Face model. Padding gets zero vectors."""

    packed_encoder: Encoder

    def __init__(self, transformer: Any, precision: str) -> None:
        super().__init__()
        self.config = transformer.config
        self._modules, self._parameters = transformer._modules, transformer._parameters
        was_training = transformer.training
        # Not a submodule, or each weight would be saved twice.
        vars(self)["packed_encoder"] = Encoder(transformer, precision)
        self.train(was_training)

    def train(self, mode: bool = True) -> Self:
        self.training = self.packed_encoder.train(mode).training
        return self

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        token_type_ids: Tensor | None = None,
        return_dict: bool = True,
    ) -> Any:
        mask = attention_mask.bool()
        type_ids = torch.zeros_like(input_ids) if token_type_ids is None else token_type_ids
        rows = zip(*(tensor.cpu().numpy() for tensor in (input_ids, type_ids, mask)), strict=True)
        sequences = [Tokens(ids[keep], types[keep]) for ids, types, keep in rows if keep.any()]
        # Shape: (tokens, hidden)
        vectors = self.packed_encoder.encode_tokens(sequences)
        # Shape: (batch, padded length, hidden)
        states = vectors.new_zeros(*mask.shape, vectors.size(1)).index_put((mask,), vectors)
        return BaseModelOutput(states) if return_dict else (states, None)


class SpanPooling(torch.nn.Module):
    """Self-attentive pooling with no (spans, width, hidden) tensor."""

    def __init__(self, attention: torch.nn.Module) -> None:
        super().__init__()
        self._global_attention = attention

    def forward(self, vectors: Tensor, spans: Tensor) -> Tensor:
        """`vectors` is (texts, words, hidden). `spans` is (texts, spans, 2), ends inclusive."""
        text_count, word_count, _ = vectors.shape
        spans = spans + word_count * torch.arange(text_count, device=spans.device)[:, None, None]
        # Shape: (texts * spans,)
        starts, ends = spans.flatten(0, 1).unbind(1)
        logits = self._global_attention(vectors).flatten()
        return pool_spans(vectors.flatten(0, 1), logits, starts, ends + 1).unflatten(
            0, (text_count, -1)
        )
