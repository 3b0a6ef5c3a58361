"""DeBERTa's disentangled attention (He et al. 2021), as a bias on ordinary attention scores.

Hugging Face projects the relative position embeddings for every batch, and gathers each score by
its position bucket. Here each layer has tables indexed by distance, so the scores are a strided
view of one matrix multiplication. The position embeddings get no dropout.
"""

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

# The scores are a sum of three terms: content to content, content to position and the reverse.
QUERY_SCALE = 3**-0.5


def has_v3_attention(config: Any) -> bool:
    """Return whether the DeBERTa `config` has the options of the DeBERTa-v3 checkpoints."""
    return (
        config.relative_attention
        and getattr(config, "share_att_key", False)
        and set(config.pos_att_type or ()) == {"c2p", "p2c"}
        and not config.position_biased_input
        and not getattr(config, "conv_kernel_size", 0)
        and getattr(config, "embedding_size", config.hidden_size) == config.hidden_size
    )


class RelativePositions(NamedTuple):
    """One layer's scaled position projections. A distance is a query's position minus a key's."""

    # Shape: (heads, 2 * max length, head size). From the largest distance to the smallest.
    keys: Tensor
    # Shape: (heads, 2 * max length, head size). From the smallest distance to the largest.
    queries: Tensor

    @classmethod
    def build_tables(cls, encoder: Any, max_length: int) -> list[Self]:
        """Return the tables of each layer of `encoder`, for sequences of up to `max_length`."""
        embeddings = encoder.get_rel_embedding()
        span = len(embeddings) // 2
        # Shape: (max_length + 1,). The buckets of the distances from 0 to `max_length`.
        positions = embeddings.new_empty(max_length + 1, 0, device="cpu")
        buckets = encoder.get_rel_pos(positions[:1], positions)[0, :, 0]
        buckets = torch.cat([-buckets[1:-1].flip(0), buckets]).to(embeddings.device)
        key_rows = (span - buckets).clamp(0, 2 * span - 1)
        query_rows = (span + buckets).clamp(0, 2 * span - 1)

        tables = []
        for layer in encoder.layer:
            attention = layer.attention.self
            # Shape: (heads, buckets, head size)
            keys, queries = (
                projection(embeddings)
                .unflatten(1, (attention.num_attention_heads, -1))
                .transpose(0, 1)
                for projection in (attention.key_proj, attention.query_proj)
            )
            scale = keys.size(2) ** -0.5
            tables.append(
                cls(keys[:, key_rows] * scale, queries[:, query_rows] * (scale * QUERY_SCALE))
            )
        return tables

    def compute_bias(self, query: Tensor, key: Tensor) -> Tensor:
        """Return the position scores, (sequences * heads, queries, keys).

        `query` and `key` are (sequences * heads, length, head size). `query` is already multiplied
        by `QUERY_SCALE`, and may have only the first position.
        """
        length = key.size(1)
        content_to_position = _score_distances(query, self.keys, length)
        position_to_content = _score_distances(key, self.queries, length)[..., : query.size(1)].mT
        scores = content_to_position.contiguous().add_(position_to_content)
        return scores.flatten(0, 1)


def _score_distances(vectors: Tensor, table: Tensor, length: int) -> Tensor:
    """Return `vectors[i] @ table[center + j - i]`, as (sequences, heads, positions i, length j)."""
    heads, position_count = len(table), vectors.size(1)
    sequence_count, max_length, width = len(vectors) // heads, table.size(1) // 2, 2 * length
    # Shape: (heads, sequences * positions, head size)
    by_head = vectors.unflatten(0, (-1, heads)).transpose(0, 1).flatten(1, 2)
    # Shape: (heads, sequences * positions, width). Column `length - 1` is distance 0.
    window = table[:, max_length - length : max_length + length].to(vectors.dtype)
    scores = torch.bmm(by_head, window.mT)
    return scores.as_strided(
        (sequence_count, heads, position_count, length),
        (position_count * width, scores.stride(0), width - 1, 1),
        length - 1,
    )
