"""Builds the text that an entailment model reads for a set of sentences."""

from collections.abc import Collection
from itertools import zip_longest

from rationale_plugins.formats.anaphora import resolve_subject
from rationale_plugins.formats.markup import (
    ITEM_SEPARATOR,
    LIST_ANNOUNCEMENT,
    is_complete_sentence,
    split_table_row,
    strip_emphasis,
    strip_markup,
)
from rationale_plugins.formats.structure import Structure

# A longer introduction is written once for all its items, and a shorter one before each item.
MAX_REPEATED_INTRODUCTION_LENGTH = 120
# A longer heading may state a fact. A shorter one only names the topic of its section.
MAX_TOPIC_WORDS = 4
# Words, check marks and crosses.
_TRUE_CELLS = frozenset(["yes", "true", *"\u2713\u2714\u2705", "\u2714\ufe0f"])
_FALSE_CELLS = frozenset(["no", "false", *"\u2715\u2716\u2717\u2718\u274c"])
# The first header cell of a table whose rows are attributes and whose columns are subjects.
_ATTRIBUTE_HEADERS = frozenset(
    ["", "attribute", "benefit", "feature", "metric", "property", "spec", "specification"]
)


def build_premise(structure: Structure, indices: Collection[int]) -> str:
    """Return the text of the sentences at `indices`, which should include their context.

    A list item is joined to its introduction and a table row is verbalized with its header. The
    order is the document's, except that a sentence directly follows its antecedent. No other
    sentence of the document is read.
    """
    children: dict[int | None, list[int]] = {}
    for index in sorted(indices):
        parent = structure.table_headers.get(index, structure.introductions.get(index))
        children.setdefault(parent if parent in indices else None, []).append(index)
    roots = children.get(None, [])
    topics = _find_competing_topics(structure, roots, children.keys())

    def render_sentence(index: int) -> list[str]:
        text = structure.sentences[index]
        dependents = children.get(index, [])
        if rows := [row for row in dependents if row in structure.table_headers]:
            return [cell for row in rows for cell in _verbalize_row(text, structure.sentences[row])]
        text = _resolve_pronoun(structure, index, roots)
        items = [item for dependent in dependents for item in render_sentence(dependent)]
        if len(text) > MAX_REPEATED_INTRODUCTION_LENGTH and items:
            items = ["; ".join(item.removesuffix(".") for item in items)]
        return [_join_item(text, item) for item in items] or [ITEM_SEPARATOR.sub("", text)]

    statements: list[str] = []
    for index in _order_sentences(structure, [index for index in roots if index not in topics]):
        names = [
            topics[heading] for heading in structure.headings.get(index, ()) if heading in topics
        ]
        prefix = f"For {', '.join(names)}: " if names else ""
        statements += (
            _terminate_sentence(prefix + text) for text in render_sentence(index) if text
        )
    return " ".join(statements)


def _find_competing_topics(
    structure: Structure, indices: list[int], parents: Collection[int | None]
) -> dict[int, str]:
    """Return the text of each short heading at `indices`, if they head different sections.

    An entailment model would apply either heading to the sentences of both sections. A heading
    among `parents` introduces a list, and is joined to its items instead.
    """
    topics = {
        index: text
        for index in indices
        if index in structure.section_headings and index not in parents
        if len((text := strip_markup(structure.sentences[index])).split()) <= MAX_TOPIC_WORDS
    }
    bodies = [index for index in indices if index not in topics]
    is_competing = any(
        topic not in structure.headings.get(body, ()) for topic in topics for body in bodies
    )
    return topics if is_competing else {}


def _resolve_pronoun(structure: Structure, index: int, indices: list[int]) -> str:
    """Return the sentence at `index`, with its subject named if `indices` have a competing one.

    An entailment model binds a pronoun to any earlier subject that makes the claim true.
    """
    text = strip_markup(structure.sentences[index])
    match structure.antecedents.get(index):
        case (antecedent,) if antecedent in indices and indices[0] < antecedent:
            return resolve_subject(text, strip_markup(structure.sentences[antecedent])) or text
    return text


def _order_sentences(structure: Structure, indices: list[int]) -> list[int]:
    """Sort `indices` so that no unrelated sentence separates a sentence from its antecedent."""
    paths: dict[int, tuple[int, ...]] = {}
    for index in indices:
        antecedents = [other for other in structure.antecedents.get(index, ()) if other in paths]
        if antecedents:
            paths[index] = (*paths[antecedents[-1]], index)
        else:  # A sentence whose antecedent is absent comes first.
            paths[index] = (-1, index) if index in structure.antecedents else (index,)
    return sorted(indices, key=paths.__getitem__)


def _join_item(introduction: str, item: str) -> str:
    is_continuation = item[:1].islower() and ": " not in item
    if is_continuation and not LIST_ANNOUNCEMENT.search(introduction):
        return f"{introduction.rstrip(':- ')} {item}"
    return f"{introduction.rstrip(':.- ')}: {item}"


def _verbalize_row(header: str, row: str) -> list[str]:
    """Return a statement for each cell of `row`, such as "Soup (Dish): Price is $5"."""
    names, values = (map(strip_emphasis, split_table_row(text)) for text in (header, row))
    (row_type, row_name), *cells = zip_longest(names, values, fillvalue="")
    is_transposed = row_type.lower().removesuffix("s") in _ATTRIBUTE_HEADERS
    statements = [
        _verbalize_cell(column_name, row_name, value)
        if is_transposed
        else _verbalize_cell(f"{row_name} ({row_type})".lstrip(), column_name, value)
        for column_name, value in cells
        if value
    ]
    return statements or [row_name]


def _verbalize_cell(subject: str, attribute: str, value: str) -> str:
    phrase = attribute.lower() if attribute[1:].islower() else attribute
    if attribute and value.lower() in _FALSE_CELLS:
        return f"{subject or 'It'} has no {phrase}"
    if attribute and value.lower() in _TRUE_CELLS:
        predicate = phrase
    else:
        predicate = f"{attribute} is {value}" if attribute else value
    return f"{subject}: {predicate}" if subject else predicate


def _terminate_sentence(text: str) -> str:
    return text if is_complete_sentence(text) else text.rstrip(":") + "."
