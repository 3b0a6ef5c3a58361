"""The context of each sentence: list introductions, table headers, antecedents and headings."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby, pairwise

from rationale_plugins.formats.anaphora import find_antecedents, find_first_mentions
from rationale_plugins.formats.documents import Document
from rationale_plugins.formats.lists import ends_with_colon, find_introductions
from rationale_plugins.formats.markup import (
    PLAIN_HEADING_LEVEL,
    get_heading_level,
    is_complete_sentence,
    split_table_row,
    strip_markup,
)

# Bounds the context of a sentence in a long chain of references.
MAX_CONTEXT_DEPTH = 4
_TABLE_DELIMITER = re.compile(r"[|: ]*-[-|: ]*")


@dataclass(frozen=True)
class Structure:
    """The dependencies between the `sentences` of a document. Each points to an earlier index."""

    sentences: Sequence[str]
    # The introduction of a list item or a table, or the sentence that a fragment continues.
    introductions: dict[int, int] = field(default_factory=dict)
    table_headers: dict[int, int] = field(default_factory=dict)
    antecedents: dict[int, tuple[int, ...]] = field(default_factory=dict)
    # Optional context: the title, the section headings, and the first mention of the subject.
    headings: dict[int, tuple[int, ...]] = field(default_factory=dict)
    # The sentences that head a section of prose, or that are the title of a source.
    section_headings: set[int] = field(default_factory=set)

    def get_dependencies(self, index: int) -> tuple[int, ...]:
        """Return the indices of the sentences that the sentence at `index` directly requires."""
        parents = (self.introductions.get(index), self.table_headers.get(index))
        required = {*self.antecedents.get(index, ()), *parents}
        return tuple(sorted(parent for parent in required if parent is not None))

    def add_context(self, indices: Iterable[int], headings: bool = False) -> tuple[int, ...]:
        """Return `indices` and the sentences that they require, in document order.

        `headings` adds their optional context too.
        """
        selected = frontier = set(indices)
        for _ in range(MAX_CONTEXT_DEPTH):
            frontier = {parent for index in frontier for parent in self.get_dependencies(index)}
            selected = selected | frontier
        if headings:
            selected |= {heading for index in selected for heading in self.headings.get(index, ())}
        return tuple(sorted(selected))


@lru_cache(256)
def analyze_structure(document: Document) -> Structure:
    """Return the structure of `document`, in linear time. No dependency crosses its sources."""
    if document.structure:
        return document.structure
    if document.excerpt_of:
        original, kept_indices = document.excerpt_of
        return _restrict_structure(analyze_structure(original), kept_indices)
    structure = Structure([sentence.strip() for sentence in document.sentences])
    # A title's source is directly before that of its passage, which may have no sentences.
    previous_sources = {source: previous for previous, source in pairwise(document.sources)}
    titles = {document.get_source(index): (index,) for index in document.titles}
    for source, group in groupby(range(len(document)), document.get_source):
        indices = list(group)
        title = titles.get(previous_sources.get(source), ()) if source else ()
        prose = _link_tables(structure, indices)
        texts = [structure.sentences[index] for index in prose]
        gaps = [_get_gap(document, index) for index in prose]
        for item, introduction in find_introductions(texts, gaps).items():
            structure.introductions[prose[item]] = prose[introduction]
        _link_headings(structure, indices, title)
        _link_antecedents(structure, [*title, *prose])
    return structure


def _restrict_structure(structure: Structure, indices: Sequence[int]) -> Structure:
    """Return the dependencies among the sentences at `indices`, renumbered from 0."""
    new_indices = {old: new for new, old in enumerate(indices)}

    def renumber_parents(parents: dict[int, int]) -> dict[int, int]:
        pairs = ((new, parents.get(old)) for old, new in new_indices.items())
        return {new: new_indices[parent] for new, parent in pairs if parent in new_indices}

    def renumber_groups(groups: dict[int, tuple[int, ...]]) -> dict[int, tuple[int, ...]]:
        return {
            new: tuple(new_indices[other] for other in groups[old] if other in new_indices)
            for old, new in new_indices.items()
            if old in groups
        }

    return Structure(
        [structure.sentences[index] for index in indices],
        renumber_parents(structure.introductions),
        renumber_parents(structure.table_headers),
        renumber_groups(structure.antecedents),
        renumber_groups(structure.headings),
        {new for old, new in new_indices.items() if old in structure.section_headings},
    )


def _get_gap(document: Document, index: int) -> str:
    """Return the whitespace before the sentence at `index`, including any inside its span."""
    start, end = document.spans[index]
    text_start = end - len(document.text[start:end].lstrip())
    return document.text[document.spans[index - 1][1] if index else 0 : text_start].removeprefix(
        " "
    )


def _link_tables(structure: Structure, indices: list[int]) -> list[int]:
    """Link each table row at `indices` to its header, and return the other sentences with words."""
    prose: list[int] = []
    sentences = structure.sentences
    for is_row, group in groupby(indices, lambda index: bool(split_table_row(sentences[index]))):
        rows = list(group)
        # A header and its first row, or its delimiter, have the same number of cells.
        cell_counts = [len(split_table_row(sentences[row])) for row in rows[:2]]
        if not is_row or cell_counts[:1] != cell_counts[1:]:
            prose += (index for index in rows if any(map(str.isalnum, sentences[index])))
            continue
        header = rows[0]
        if prose and ends_with_colon(sentences[prose[-1]]):
            structure.introductions[header] = prose[-1]
        for row in rows[1:]:
            if _TABLE_DELIMITER.fullmatch(sentences[row]):  # It follows a header.
                header = row - 1
                structure.table_headers.pop(header, None)
            else:
                structure.table_headers[row] = header
    return prose


def _link_headings(structure: Structure, indices: list[int], title: tuple[int, ...]) -> None:
    """Link each sentence at `indices` to the `title` and to the headings of its section."""
    sentences = structure.sentences
    # The open headings, by level.
    headings: dict[int, int] = {}
    for index in indices:
        is_item = index in structure.introductions and not sentences[index][0].isdigit()
        is_row = split_table_row(sentences[index])
        level = None if is_item or is_row else get_heading_level(sentences[index])
        if level == PLAIN_HEADING_LEVEL and headings == {level: indices[0]} and index == indices[1]:
            headings = {0: indices[0]}  # A heading that directly precedes another is a title.
        if level is not None:
            headings = {outer: heading for outer, heading in headings.items() if outer < level}
        structure.headings[index] = (*title, *headings.values())
        if level is not None:
            headings[level] = index
        elif is_complete_sentence(sentences[index]):
            structure.section_headings.update(title, headings.values())


def _link_antecedents(structure: Structure, indices: list[int]) -> None:
    """Link each sentence at `indices` to those that it refers to."""
    texts = [strip_markup(structure.sentences[index]) for index in indices]
    for index, positions in zip(indices, find_antecedents(texts), strict=True):
        if positions:
            structure.antecedents[index] = tuple(indices[position] for position in positions)
    for position, first_position in find_first_mentions(texts).items():
        index = indices[position]
        context = {*structure.headings[index], indices[first_position]}
        structure.headings[index] = tuple(sorted(context))
