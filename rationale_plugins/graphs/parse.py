"""A text's tokenization and dependency parse, and the annotation layers that are added to it.

All spans in this module are word indices and are end-exclusive.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise
from typing import Any

WordSpan = tuple[int, int]
# (role or entity type, start, end)
LabelledSpan = tuple[str, int, int]
# The predicate, labelled "V", followed by its arguments.
Frame = Sequence[LabelledSpan]
Cluster = Sequence[WordSpan]

VERB_POS = {"VERB", "AUX"}
_MODIFIER_RELATIONS = {"amod", "compound", "nmod", "prep"}


@dataclass(frozen=True)
class Parse:
    """A parsed text. Each list but `sentence_starts` has one entry per word.

    Whitespace is not a word. The graph cache stores the fields in this order.
    """

    text: str
    # Character offsets.
    starts: list[int]
    ends: list[int]
    # Universal parts of speech, Penn Treebank tags, and spaCy's English dependency labels.
    pos: list[str]
    tags: list[str]
    relations: list[str]
    # A root is its own head.
    heads: list[int]
    # The index of each sentence's first word.
    sentence_starts: list[int]

    def __len__(self) -> int:
        return len(self.starts)

    def get_columns(self) -> list[Any]:
        """Return every field but `text`, so that `Parse(text, *columns)` equals this parse."""
        return [getattr(self, field.name) for field in fields(self)[1:]]

    @cached_property
    def words(self) -> list[str]:
        return [self.text[start:end] for start, end in zip(self.starts, self.ends, strict=True)]

    @cached_property
    def sentences(self) -> list[WordSpan]:
        return list(pairwise([*self.sentence_starts, len(self)]))

    @cached_property
    def children(self) -> list[list[int]]:
        children: list[list[int]] = [[] for _ in self.heads]
        for index, head in enumerate(self.heads):
            if head != index:
                children[head].append(index)
        return children

    def get_character_span(self, start: int, end: int) -> tuple[int, int]:
        """Return the character span of the words from `start` to `end`."""
        return self.starts[start], self.ends[end - 1]

    def iter_ancestors(self, index: int) -> Iterator[int]:
        """Yield the head of word `index`, then that word's head, up to the root."""
        while self.heads[index] != index:
            yield (index := self.heads[index])

    def get_dependents(self, index: int, *relations: str) -> list[int]:
        """Return the children of word `index` that are attached by any of `relations`."""
        return [child for child in self.children[index] if self.relations[child] in relations]

    def is_auxiliary_or_modifier(self, index: int) -> bool:
        """Return whether word `index` is an auxiliary, or a participle as in "an aging king"."""
        if self.relations[index] in ("aux", "auxpass"):
            return self.pos[self.heads[index]] in VERB_POS
        return self.pos[index] == "VERB" and self.relations[index] in _MODIFIER_RELATIONS

    def find_head(self, start: int, end: int) -> int:
        """Return a span's semantic head: `game` in "on the game", `and` in "Ada and Bo"."""
        span = range(start, end)
        head = next((index for index in span if self.heads[index] == index), None)
        if head is None:
            attached_outside = (index for index in span if self.heads[index] not in span)
            head = max(attached_outside, key=lambda index: (bool(self.children[index]), index))
        for relation in ("pobj", "cc"):
            head = next(filter(span.__contains__, self.get_dependents(head, relation)), head)
        return head


@dataclass(frozen=True)
class Annotation:
    """A parse with the output of the three annotators."""

    parse: Parse
    frames: Sequence[Frame] = ()
    clusters: Sequence[Cluster] = ()
    entities: Sequence[LabelledSpan] = ()
