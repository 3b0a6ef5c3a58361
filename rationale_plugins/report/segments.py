"""Splits a prediction's texts into the segments that the card templates style."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from rationale_plugins.formats.documents import Span
from rationale_plugins.formats.predictions import AnswerCandidate, TextSpan

# The minimum number of characters shown on each side of an alternative answer's nodes.
_EXCERPT_MARGIN = 60


class Segment(NamedTuple):
    text: str
    is_highlighted: bool = False
    css_class: str | None = None
    superscript: str = ""
    # The indices of the alignment links whose node ends with this segment.
    link_indices: Sequence[int] = ()


def split_at_nodes(
    text: str,
    candidate: AnswerCandidate,
    side: Literal["question", "context"],
    answer_span: Span | None = None,
    region: Span | None = None,
    rejected: Sequence[TextSpan] = (),
) -> Iterator[Segment]:
    """Yield `region` of `text` (default: all), split at `answer_span` and the nodes on `side`.

    The `rejected` spans are a question's unmatched parts or a context's distractors.
    """
    region_start, region_end = region or (0, len(text))
    region_end = region_start + len(text[region_start:region_end].rstrip())
    nodes = [getattr(link, side) for link in candidate.alignment]
    offsets = [offset for node in (*nodes, *rejected) for offset in (node.start, node.end)]
    offsets += answer_span or ()
    boundaries = {offset for offset in offsets if region_start < offset < region_end}
    for start, end in pairwise(sorted({region_start, *boundaries, region_end})):
        indices = [i for i, node in enumerate(nodes) if node.start <= start and end <= node.end]
        node_class = "node weak" if candidate.weakest_link in indices else "node"
        css_class = node_class if indices else None
        if any(span.start <= start < span.end for span in rejected):
            css_class = "unmatched" if side == "question" else "distractor"
        yield Segment(
            text[start:end],
            is_highlighted=answer_span is not None and answer_span[0] <= start < answer_span[1],
            css_class=css_class,
            link_indices=[index for index in indices if nodes[index].end == end],
        )


def find_excerpt(context: str, candidate: AnswerCandidate) -> Span:
    """Return the span of whole words of `context` around the answer and nodes of `candidate`."""
    offsets = list(candidate.span or (0, 0))
    for link in candidate.alignment:
        offsets += [link.context.start, link.context.end]
    start = context.rfind(" ", 0, max(min(offsets) - _EXCERPT_MARGIN, 0)) + 1
    end = context.find(" ", max(offsets) + _EXCERPT_MARGIN)
    return start, len(context) if end < 0 else end
