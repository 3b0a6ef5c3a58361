"""The choice among the files that a search of a directory returned."""

import pytest

from rationale_plugins.formats.documents import Document
from rationale_plugins.retrieval.index import DocumentIndex
from rationale_plugins.verification.modules.file_ranking import keep_best_files
from rationale_plugins.verification.modules.retrieval import build_shortlist

CLAUSE = "The lease ends after {} months of notice."


def rank_sentences(document, claim, preferred_word=None):
    """Return the sentences that are kept, if the ranker prefers those with `preferred_word`."""
    shortlist = build_shortlist(claim, document)
    scores = [
        3.0 * (preferred_word in document.sentences[index])
        for index in shortlist.indices
        if preferred_word
    ]
    shortlist, scores = keep_best_files(document, shortlist, scores)
    assert len(scores) == (len(shortlist.indices) if preferred_word else 0)
    return {document.sentences[index] for index in shortlist.indices}


@pytest.mark.parametrize("preferred_word", ["six", None])
@pytest.mark.parametrize(("name", "title"), [("acme_2024.md", "Lease"), ("1.md", "Acme lease")])
def test_file_that_the_claim_names_is_kept(tmp_path, name, title, preferred_word):
    (tmp_path / name).write_text(f"# {title}\n\n{CLAUSE.format('two')}")
    (tmp_path / "2.md").write_text(f"# Birch lease\n\n{CLAUSE.format('six')}")
    claim = "The Acme lease ends after six months."
    document = DocumentIndex(tmp_path).retrieve_document(claim)
    assert rank_sentences(document, claim, preferred_word) == {CLAUSE.format("two")}


def test_ranker_decides_among_equal_files_and_ties_are_kept(tmp_path):
    for number, word in enumerate(["two", "six", "sixteen"]):
        (tmp_path / f"{number}.txt").write_text(CLAUSE.format(word))
    document = DocumentIndex(tmp_path).retrieve_document("notice")
    expected = {CLAUSE.format("six"), CLAUSE.format("sixteen")}
    assert rank_sentences(document, "It needs notice.", "six") == expected


def test_named_texts_of_a_row_are_all_kept():
    texts = {"acme": CLAUSE.format("two"), "birch": CLAUSE.format("six")}
    assert rank_sentences(Document.from_sources(texts), "Acme notice", "six") == {*texts.values()}
