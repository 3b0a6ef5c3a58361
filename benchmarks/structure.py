"""Measure sentence boundaries and antecedents on the OntoGUM and PropBank development sets."""

import json
import re
import time
from collections.abc import Callable, Iterable
from itertools import groupby
from pathlib import Path

import sentencex

from rationale_plugins.formats.data_directory import expand_path
from rationale_plugins.formats.documents import Document
from rationale_plugins.formats.ontogum import CorefDocument, read_documents
from rationale_plugins.formats.sentences import split_sentences
from rationale_plugins.formats.structure import analyze_structure

SUBJECT_PRONOUNS = {"he", "she", "it", "they"}
PRONOUNS = {*SUBJECT_PRONOUNS, "him", "her", "them", "his", "its", "their"}
ATTACHES_LEFT = re.compile(
    r"(?i)[,;:)\]%\u201d\u2019'/-]|[.!?]+|n['\u2019]t|['\u2019](s|re|ve|ll|d|m)"
)
ATTACHES_RIGHT = re.compile(r"[(\[$\u201c\u2018/-]")
SENTENCE_END = re.compile(r"[.!?][\"\u201d\u2019')\]]*$")


def detokenize_sentence(words: list[str]) -> str:
    """Join `words` with the usual spacing around punctuation."""
    text, is_quoted, attaches_right = "", False, True
    for word in words:
        is_quoted ^= word == '"'
        attaches_left = not is_quoted if word == '"' else ATTACHES_LEFT.fullmatch(word)
        text += word if attaches_left or attaches_right else f" {word}"
        attaches_right = is_quoted if word == '"' else bool(ATTACHES_RIGHT.fullmatch(word))
    return text


def measure_boundaries(
    documents: list[list[list[str]]], find_ends: Callable[[str], Iterable[int]]
) -> str:
    """Return the F1 and speed of `find_ends`, on the boundaries that have no line break."""
    match_count = total_count = character_count = 0
    seconds = 0.0
    for sentences in documents:
        text, gold_ends = "", set()
        for sentence in map(detokenize_sentence, sentences):
            gold_ends.add(len(text) + len(sentence))
            text += sentence + (" " if SENTENCE_END.search(sentence) else "\n\n")
        start_time = time.process_time()
        predicted_ends = set(find_ends(text))
        seconds += time.process_time() - start_time
        gold, predicted = (
            {end for end in ends if end < len(text) - 2 and text[end] != "\n"}
            for ends in (gold_ends, {len(text[:end].rstrip()) for end in predicted_ends})
        )
        match_count += len(gold & predicted)
        total_count += len(gold) + len(predicted)
        character_count += len(text)
    f1_score, speed = 200 * match_count / total_count, character_count / seconds / 1e6
    return f"F1 {f1_score:.1f}, {speed:.1f} million characters/s"


def measure_antecedents(documents: list[CorefDocument]) -> str:
    """Return how often a subject pronoun's context has a full mention of its referent."""
    count = context_hits = previous_hits = 0
    for document in documents:
        words = [word.lower() for sentence in document.sentences for word in sentence]
        sentence_ids = [index for index, item in enumerate(document.sentences) for _ in item]
        sentences = list(map(detokenize_sentence, document.sentences))
        structure = analyze_structure(Document.from_sentences(sentences))
        for cluster in document.clusters:
            mentions = [(sentence_ids[start], " ".join(words[start:end])) for start, end in cluster]
            named = {index for index, text in mentions if text not in PRONOUNS}
            for index in {index for index, text in mentions if text in SUBJECT_PRONOUNS} - named:
                if index > min(named, default=index):
                    count += 1
                    context_hits += not named.isdisjoint(structure.add_context([index]))
                    previous_hits += index - 1 in named
    context_rate, previous_rate = context_hits / count, previous_hits / count
    return f"{count} pronouns: context {context_rate:.0%}, previous sentence {previous_rate:.0%}"


def main() -> None:
    """Print the measurements."""
    ontogum = list(read_documents("$RATIONALE_DATA/ontogum/dev.jsonl"))
    lines = Path(expand_path("$RATIONALE_DATA/propbank/dev.jsonl")).read_text().splitlines()
    propbank = groupby(map(json.loads, lines), lambda row: row["doc"])
    corpora = {
        "OntoGUM": [document.sentences for document in ontogum],
        "PropBank": [[row["words"] for row in rows] for _, rows in propbank],
    }
    splitters: dict[str, Callable[[str], Iterable[int]]] = {
        "split_sentences": lambda text: (end for _, end in split_sentences(text)),
        "sentencex alone": lambda text: (
            boundary["end_index"] for boundary in sentencex.get_sentence_boundaries("en", text)
        ),
    }
    for corpus, documents in corpora.items():
        for name, find_ends in splitters.items():
            print(f"{corpus}, {name}: {measure_boundaries(documents, find_ends)}")
    print(f"OntoGUM, {measure_antecedents(ontogum)}")


if __name__ == "__main__":
    main()
