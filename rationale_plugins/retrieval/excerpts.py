"""Joins retrieved sentences into one document, with their citations and their structure."""

from collections.abc import Mapping

from more_itertools import split_when

from rationale_plugins.formats.documents import Document, Source, Span
from rationale_plugins.formats.structure import Structure
from rationale_plugins.retrieval.passages import Sentence

SEPARATOR = "\n\n"


def build_document(sentences_by_file: Mapping[str, Mapping[int, Sentence]]) -> Document:
    """Join `sentences_by_file`, which are keyed by file name and then by sentence index.

    Each run of consecutive sentences on one page is a source, and a substring of its file's text.
    """
    text = ""
    spans: list[Span] = []
    sources: list[Source] = []
    sentence_texts: list[str] = []
    structure = Structure(sentence_texts)
    for name, sentences_by_index in sentences_by_file.items():
        sentences = sorted(sentences_by_index.values())
        _copy_links(sentences, len(spans), structure)
        sentence_texts += (sentence.text for sentence in sentences)
        for run in split_when(sentences, _is_discontinuous):
            text += SEPARATOR if text else ""
            source_start = len(text)
            for index, sentence in enumerate(run):
                text += (sentence.gap or "" if index else "") + sentence.text
                spans.append((len(text) - len(sentence.text), len(text)))
            sources.append(Source(name, source_start, len(text), run[0].page, run[0].start))
    return Document(text, tuple(spans), tuple(sources), structure=structure)


def _is_discontinuous(previous: Sentence, sentence: Sentence) -> bool:
    is_adjacent = sentence.sentence_index == previous.sentence_index + 1
    return not is_adjacent or sentence.gap is None or sentence.page != previous.page


def _copy_links(sentences: list[Sentence], first_index: int, structure: Structure) -> None:
    """Add the links among one file's `sentences` to `structure`, renumbered from `first_index`."""
    new_indices = {
        sentence.sentence_index: index for index, sentence in enumerate(sentences, first_index)
    }
    for index, sentence in enumerate(sentences, first_index):
        for parents, parent in (
            (structure.introductions, sentence.introduction),
            (structure.table_headers, sentence.table_header),
        ):
            if parent is not None and parent in new_indices:
                parents[index] = new_indices[parent]
        for groups, group in (
            (structure.antecedents, sentence.antecedents),
            (structure.headings, sentence.headings),
        ):
            if group:
                groups[index] = tuple(new_indices[other] for other in group if other in new_indices)
        if sentence.is_section_heading:
            structure.section_headings.add(index)
