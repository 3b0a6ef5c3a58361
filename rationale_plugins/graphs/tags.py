"""Viterbi decoding of BIO tags, and their conversion to frames."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rationale_plugins.graphs.parse import Frame, LabelledSpan

# AllenNLP's decoder adds this to each label that may start a sequence. The resulting float32
# rounding decides near ties, so it is reproduced here.
_START_SCORE = 100_000.0


def decode_bio(scores: NDArray[Any], lengths: Sequence[int], labels: Sequence[str]) -> NDArray[Any]:
    """Return the best label indices, (batch, positions), where I-X must follow B-X or I-X.

    `scores` is (batch, positions, labels). Indices past a sequence's entry in `lengths` are
    arbitrary. An I label has two possible predecessors and all other labels share the same best
    one, so a step is linear in the number of `labels`, not quadratic.
    """
    batch_size, position_count, _ = scores.shape
    label_ids = {label: index for index, label in enumerate(labels)}
    # Shape of each: (labels,)
    is_inside, ids = np.array([label[0] == "I" for label in labels]), np.arange(len(labels))
    begin_ids = np.array([label_ids.get(f"B{label[1:]}", label_ids[label]) for label in labels])
    # Shape: (labels, labels). True where the column's label may precede the row's I label.
    transitions = (ids == ids[:, None]) | (ids == begin_ids[:, None])
    self_wins_tie = _select_best(np.where(transitions, 0.0, -np.inf)) == ids
    preferred, alternative = np.where(self_wins_tie, [ids, begin_ids], [begin_ids, ids])
    # Padding gets scores that do not change the best path through the real positions.
    mask = np.arange(position_count) < np.array(lengths)[:, None]
    scores = np.where(mask[:, :, None], scores, -is_inside.astype(scores.dtype))
    # Shape of `totals` and of each backpointer array: (batch, labels)
    totals, backpointers = np.where(is_inside, scores[:, 0], scores[:, 0] + _START_SCORE), []
    for position in range(1, position_count):
        previous = np.where(totals[:, alternative] > totals[:, preferred], alternative, preferred)
        backpointers.append(np.where(is_inside, previous, _select_best(totals)[:, None]))
        totals = np.take_along_axis(totals, backpointers[-1], 1) + scores[:, position]
    path = [_select_best(totals)]
    for pointers in reversed(backpointers):
        path.append(pointers[np.arange(batch_size), path[-1]])
    return np.stack(path[::-1], 1)


def _select_best(scores: NDArray[Any]) -> NDArray[Any]:
    """Return each row's argmax, breaking ties as AllenNLP does: by `topk`, with two sentinels."""
    padded = torch.nn.functional.pad(torch.from_numpy(scores), (0, 2), value=-torch.inf)
    return padded.topk(1, dim=1).indices[:, 0].numpy()


def convert_tags_to_frame(tags: Sequence[str], verb_index: int, offset: int = 0) -> Frame:
    """Return the frame of the BIO `tags`, with `offset` added to its word indices.

    Word `verb_index` is the predicate regardless of its tag. An I-X without a B-X starts a span.
    """
    roles = ["V" if index == verb_index else tag[2:] for index, tag in enumerate(tags)]
    span_ids = np.cumsum([tag.startswith("B-") for tag in tags])
    frame: list[LabelledSpan] = []
    start = 0
    for (role, _), group in groupby(zip(roles, span_ids, strict=True)):
        end = start + len(list(group))
        if start <= verb_index < end:
            frame.insert(0, (role, offset + start, offset + end))
        elif role not in ("", "V"):
            frame.append((role, offset + start, offset + end))
        start = end
    return frame


def convert_prediction_to_frames(output: Mapping[str, Any]) -> list[Frame]:
    """Return the frames in an SRL predictor's `output`, `{words, verbs: [{verb, tags}]}`."""
    frames, verb_index = [], -1
    for entry in output["verbs"]:
        # The output lists the verbs in order, but without their indices.
        matches = [index for index, word in enumerate(output["words"]) if word == entry["verb"]]
        matches = [index for index in matches if entry["tags"][index].endswith("-V")] or matches
        verb_index = next((index for index in matches if index > verb_index), matches[0])
        frames.append(convert_tags_to_frame(entry["tags"], verb_index))
    return frames
