"""The pair score S(q, c): a dot product of pooled spans of the joint encoding (section 3.1)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rationale_plugins.alignment.modules.windows import WindowLayout
from rationale_plugins.common.devices import Indices, copy_to_device, select_by_index
from rationale_plugins.encoding.pooling import pool_spans
from rationale_plugins.encoding.tokenizer import TokenizedText
from rationale_plugins.graphs.graph import Graph
from rationale_plugins.graphs.pipeline import QuestionGraphs


class PairScorer(torch.nn.Module):
    """Pool each node by self-attention (Lee et al. 2017), and multiply dot products by `scale`."""

    def __init__(self, hidden_size: int, scale: float) -> None:
        super().__init__()
        self.attention = torch.nn.Linear(hidden_size, 1, bias=False)
        torch.nn.init.zeros_(self.attention.weight)
        self.scale = scale
        # True once a training batch has contained an unanswerable question. It is in the state
        # dict, but is not a buffer, because reading a buffer would synchronize with the GPU.
        self.has_null_node = False
        self.register_state_dict_post_hook(_save_null_node_flag)
        self.register_load_state_dict_pre_hook(_load_null_node_flag)

    def forward(
        self, vectors: Tensor, layouts: Sequence[WindowLayout], examples: Sequence[QuestionGraphs]
    ) -> list[Tensor]:
        """Return (question_nodes, context_nodes + 1) scores for each of `examples`.

        The last column is the null node, [CLS], to which the wh-node aligns if there is no answer.
        `layouts` index `vectors`, (tokens, hidden_size). A context node is scored against the
        question as encoded in the window of the node's first wordpiece.
        """
        # A segment is one window's question or one whole context. Each ends with a [CLS] token,
        # which represents the nodes that have no wordpiece.
        segments: list[Indices] = []
        spans, node_window_ids = [], []
        for layout, (_, question, context) in zip(layouts, examples, strict=True):
            question_length = layout.question_indices.shape[1]
            question_spans = _get_node_spans(question, layout.question, question_length)
            context_spans = _get_node_spans(context, layout.context, len(layout.context_indices))
            null_span = len(layout.context_indices) + np.arange(2)
            context_spans = np.vstack([context_spans, null_span])
            segments += map(np.append, layout.question_indices, layout.cls_indices, strict=True)
            segments.append(np.append(layout.context_indices, layout.cls_indices[0]))
            spans += [question_spans] * len(layout.cls_indices) + [context_spans]
            node_window_ids.append(np.append(layout.context_window_ids, 0)[context_spans[:, 0]])

        node_counts = list(map(len, spans))
        # Shape: (nodes of all segments,)
        offsets = np.cumsum([0, *map(len, segments[:-1])]).repeat(node_counts)
        starts, ends = torch.from_numpy(np.concatenate(spans) + offsets[:, None]).unbind(1)
        # Shape: (tokens of all segments, hidden_size)
        tokens = select_by_index(vectors, np.concatenate(segments))
        # Shape: (nodes of all segments, hidden_size)
        node_vectors = pool_spans(tokens, self.attention(tokens)[:, 0], starts, ends)

        segment_vectors, scores = iter(node_vectors.split(node_counts)), []
        for layout, window_ids in zip(layouts, node_window_ids, strict=True):
            question_vectors = torch.stack([next(segment_vectors) for _ in layout.cls_indices])
            # Shape: (windows, question_nodes, context_nodes + 1)
            window_scores = question_vectors @ next(segment_vectors).T
            window_indices = copy_to_device(window_ids, vectors.device)[None, None]
            scores.append(self.scale * window_scores.take_along_dim(window_indices, 0)[0])
        return scores


def _save_null_node_flag(scorer: PairScorer, state: dict[str, Any], prefix: str, *_: Any) -> None:
    device = scorer.attention.weight.device
    state[f"{prefix}has_null_node"] = torch.tensor(scorer.has_null_node, device=device)


def _load_null_node_flag(scorer: PairScorer, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """The key is missing from archives of format 1, which were trained without the null node."""
    scorer.has_null_node = bool(state.pop(f"{prefix}has_null_node", False))


def _get_node_spans(graph: Graph, wordpieces: TokenizedText, length: int) -> Indices:
    """Return wordpiece spans, (nodes, 2). A node with no wordpiece below `length` gets [CLS]."""
    spans = wordpieces.find_token_spans([node[:2] for node in graph.nodes]).clip(max=length)
    spans[spans[:, 0] == spans[:, 1]] = length, length + 1
    return spans
