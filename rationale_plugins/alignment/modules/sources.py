"""Agreement between the names in a question and the names of its context's sources.

The QA model reads only the text of a source, so it cannot tell "the Acme contract" from another.
"""

import re
from bisect import bisect_right

from rationale_plugins.formats.documents import Span
from rationale_plugins.formats.questions import Question
from rationale_plugins.formats.words import WordSet, get_content_stems

# The span logit that a source loses if the question names another. It is finite, because a general
# text may answer a question about a specific product.
OTHER_SOURCE_PENALTY = 8.0
# A word with a digit, or one that is capitalized and does not start the question.
_NAME = re.compile(r"\w*\d\w*|(?<=\W)[A-Z]\w+")


def get_matchable_text(example: Question) -> str:
    """Return the context of `example`, followed by the names of the sources that it is from."""
    return "\n".join([example.context, *_get_segment_names(example)])


def find_other_sources(example: Question) -> list[Span]:
    """Return the segments of the context that are not from the source that the question names.

    A source that has the name in its text, anywhere in the context, also counts as named.
    """
    question_names = get_content_stems(" ".join(_NAME.findall(example.question)))
    source_names = _get_segment_names(example)
    if not (query_terms := question_names & get_content_stems(" ".join(source_names))):
        return []
    starts = example.segment_starts
    segments = list(zip(source_names, starts, [*starts[1:], len(example.context)], strict=True))
    matches: dict[str, WordSet] = dict.fromkeys(source_names, frozenset())
    for name, start, end in segments:
        matches[name] |= query_terms & get_content_stems(f"{name} {example.context[start:end]}")
    max_count = max(map(len, matches.values()))
    return [(start, end) for name, start, end in segments if len(matches[name]) < max_count]


def _get_segment_names(example: Question) -> list[str]:
    """Return the source name of each segment of `example`, with spaces for underscores."""
    if not (sources := (example.original or example).sources):
        return []
    offsets = [start for start, _ in example.passages] or example.segment_starts
    indices = (bisect_right(sources, offset, key=lambda source: source.start) for offset in offsets)
    return [sources[index - 1].name.replace("_", " ") for index in indices]
