"""Self-attentive span pooling (Lee et al. 2017), in memory linear in the spans' total length."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from rationale_plugins.common.devices import copy_to_device


def pool_spans(vectors: Tensor, logits: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
    """Average each span's `vectors`, weighted by a softmax over its `logits`.

    `vectors` is (tokens, hidden), `logits` is (tokens,) and the result is (spans, hidden).
    `ends` are exclusive, and no span may be empty.
    """
    lengths = ends - starts
    offsets = lengths.cumsum(0) - lengths
    # Shape: (members,). The tokens of all spans, concatenated.
    span_ids = torch.repeat_interleave(lengths)
    members = torch.arange(len(span_ids), device=span_ids.device) + (starts - offsets)[span_ids]
    span_ids, members, offsets = (
        copy_to_device(indices, vectors.device) for indices in (span_ids, members, offsets)
    )
    logits = logits[members]
    # Shape: (spans,)
    maxima = logits.new_full(lengths.shape, -torch.inf)
    maxima = maxima.scatter_reduce(0, span_ids, logits.detach(), "amax")
    # Shape: (members,)
    weights = (logits - maxima[span_ids]).exp()
    weights = weights / torch.zeros_like(maxima).index_add(0, span_ids, weights)[span_ids]
    return embedding_bag(members, vectors, offsets, mode="sum", per_sample_weights=weights)
