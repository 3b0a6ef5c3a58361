"""Indexing a directory, and retrieving from it."""

import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from document_helpers import LIBRARY, SCAN, draw_lines, write_pdf
from hypothesis import given, settings
from hypothesis import strategies as st

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.documents import MAX_SENTENCES, Document
from rationale_plugins.formats.premises import build_premise
from rationale_plugins.formats.structure import analyze_structure
from rationale_plugins.retrieval import index as index_module
from rationale_plugins.retrieval.excerpts import build_document
from rationale_plugins.retrieval.extracted import ExtractedText
from rationale_plugins.retrieval.extraction import extract_text
from rationale_plugins.retrieval.index import DocumentIndex
from rationale_plugins.retrieval.passages import MAX_SENTENCE_LENGTH, split_passages


@pytest.fixture
def build_index(tmp_path):
    def write_and_index(texts):
        for name, text in texts.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        return DocumentIndex(tmp_path)

    return write_and_index


def find_sources(index, query):
    return list(dict.fromkeys(source.name for source in index.retrieve_document(query).sources))


def get_premise(document, word):
    """Return the text that the claim checker reads for the sentence that contains `word`."""
    [index] = [index for index, text in enumerate(document.sentences) if word in text]
    structure = analyze_structure(document)
    return build_premise(structure, structure.add_context([index], headings=True))


def test_citations_locate_each_sentence_in_its_file():
    document = DocumentIndex(LIBRARY).retrieve_document("X400 filter, warehouse rent, Premium")
    citations = set()
    for index, span in enumerate(document.spans):
        citation = document.get_source(index).locate_span(*span)
        extracted = extract_text(LIBRARY / citation["source"]) if index % 4 == 0 else None
        if extracted:
            start, end = citation["source_start"], citation["source_end"]
            assert extracted.text[start:end] == document.sentences[index]
            assert citation["page"] == extracted.get_page(start)
        citations.add((citation["source"], citation["page"]))
    assert citations == {
        ("contracts/lease.md", None),
        ("support.html", None),
        ("manuals/pump.pdf", 1),
        ("manuals/pump.pdf", 2),
    }


@pytest.mark.parametrize(
    ("header", "line_format"),
    [
        ("Spare parts:\n| Part | Price |\n|---|---|\n", "| part{0} | {0} euros |\n"),
        ("The warranty does not cover:\n\n", "- damage to part{0};\n"),
    ],
)
def test_partly_retrieved_file_keeps_its_structure(build_index, header, line_format):
    text = f"# Pump\n\n## Service\n\n{header}" + "".join(map(line_format.format, range(900)))
    document = build_index({"pump.md": text}).retrieve_document("part777")
    assert len(document.text) < len(text) / 5
    premise = get_premise(document, "part777")
    assert premise == get_premise(Document.from_text(text), "part777")
    assert "Service" in premise
    assert header[:11] in premise


def test_passages_that_become_adjacent_are_not_linked(build_index):
    filler = "The yard is swept daily. " * 30
    text = f"# A\n\nZinc is banned in:\n\n# B\n\n{filler}Ann owns the mill.\n\nShe sells tin."
    document = build_index({"a.md": text}).retrieve_document("tin")
    assert "Ann owns the mill." in get_premise(document, "sells tin")
    assert "yard" not in document.text


_LINES = ["# Fees", "It is:", "- one;", "| a | b |", "|--|--|", "She left. Ann ran", "", " " * 250]


@settings(max_examples=60)
@given(st.lists(st.sampled_from([*_LINES, "x" * 2100, "word " * 450]) | st.text(), max_size=25))
def test_passages_cover_the_text_and_keep_its_offsets(lines):
    text = "\n".join(["Title", *lines])
    passages = list(split_passages(ExtractedText(text)))
    sentences = {sentence.sentence_index: sentence for passage in passages for sentence in passage}
    document = build_document({"a.txt": sentences})
    assert "".join(document.text.split()) == "".join(text.split())
    assert max(map(len, document.sentences)) <= MAX_SENTENCE_LENGTH
    for source in document.sources:
        assert text.startswith(document.text[source.start : source.end], source.offset)


def test_file_may_have_more_sentences_than_a_row(build_index):
    index = build_index({"a.txt": "Go.\n" * MAX_SENTENCES + "Zinc is banned."})
    assert index.retrieve_document("zinc").sentences[-1] == "Zinc is banned."


def test_ranking_uses_stems_accents_and_file_names(build_index):
    texts = {f"{number}.txt": f"The fee is {number} euros." for number in range(30)}
    index = build_index(texts | {"acme/lease.txt": "The fee is due.", "b.txt": "Two ﬁne cafés."})
    assert find_sources(index, "What is the Acme fee?") == ["acme/lease.txt"]
    assert find_sources(index, "CAFE") == find_sources(index, "fine") == ["b.txt"]
    assert len(find_sources(index, "euros")) == index_module.MAX_PASSAGES
    assert find_sources(index, ["cafe", "acme"]) == ["b.txt", "acme/lease.txt"]
    assert 0 < len(index.retrieve_document("euros", max_characters=70).text) <= 70


def test_small_index_keeps_passages_with_common_words(build_index):
    index = build_index({"a.txt": "Rent is 5.", "b.txt": "Rent is 6.", "c.txt": "A monthly walk."})
    assert set(find_sources(index, "monthly rent")) == {"a.txt", "b.txt", "c.txt"}


def test_query_is_never_index_syntax(build_index):
    index = build_index({"a.txt": "Zinc is banned.", "b.txt": "Tin is allowed."})
    for query in ['"zinc', "NOT zinc", "name:zinc", "NEAR(zinc", "-zinc* ^", "zinc\0'; --"]:
        assert find_sources(index, query) == ["a.txt"]
    for query in ["", "?", "_", "zin*", "Who is it?"]:
        assert len(index.retrieve_document(query)) == 0


def test_update_parses_only_changed_files(build_index, tmp_path):
    index = build_index({"a.txt": "Zinc.", "b.txt": "Tin.", "c.txt": "Iron.", "d.pdf": "text"})
    assert (index.summary.parsed_count, DocumentIndex(tmp_path).summary.parsed_count) == (4, 0)
    status = (tmp_path / "a.txt").stat()
    (tmp_path / "a.txt").write_text("Gold.")
    os.utime(tmp_path / "a.txt", ns=(status.st_atime_ns, status.st_mtime_ns))
    (tmp_path / "b.txt").rename(tmp_path / "e.txt")
    summary = index.update()
    assert (summary.document_count, summary.parsed_count, summary.removed_count) == (3, 2, 1)
    assert list(summary.skipped) == ["d.pdf"]
    expected = {"zinc": [], "gold": ["a.txt"], "tin": ["e.txt"], "iron": ["c.txt"]}
    assert {query: find_sources(index, query) for query in expected} == expected


def test_interrupted_update_resumes(build_index, tmp_path, monkeypatch):
    def interrupt_at_last_file(path):
        if path.name == "c.txt":
            raise KeyboardInterrupt
        return extract_text(path)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(index_module, "_COMMIT_INTERVAL_SECONDS", -1)
        patch.setattr(index_module, "extract_text", interrupt_at_last_file)
        build_index({"a.txt": "Zinc.", "b.txt": "Tin.", "c.txt": "Iron."})
    summary = DocumentIndex(tmp_path).summary
    assert (summary.document_count, summary.parsed_count) == (3, 1)


def test_concurrent_updates_parse_each_file_once(tmp_path):
    for number in range(20):
        (tmp_path / f"{number}.txt").write_text(f"Zinc{number}.")
    with ThreadPoolExecutor(3) as executor:
        indexes = list(executor.map(DocumentIndex, [tmp_path] * 3))
        assert list(executor.map(find_sources, indexes, ["zinc7"] * 3)) == [["7.txt"]] * 3
    assert sum(index.summary.parsed_count for index in indexes) == 20


def test_cache_is_private_versioned_and_validated(build_index, tmp_path):
    index = build_index({"a.txt": "Zinc."})
    assert os.listdir(tmp_path) == ["a.txt"]
    assert index.cache_path.parent.stat().st_mode & 0o077 == 0
    with closing(sqlite3.connect(index.cache_path)) as connection:
        connection.execute("PRAGMA user_version = 7")
    assert index.update().parsed_count == 1
    index.cache_path.write_text("damaged " * 100)
    with pytest.raises(InputError, match=f"{index.cache_path.name}.*delete it"):
        index.update()


def test_summary_names_every_entry_that_is_not_read(tmp_path):
    directory, outside = tmp_path / "library", tmp_path / "library2"
    for path in (directory / ".git/a.txt", directory / "a.txt", outside / "a.txt"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("Zinc." if path.parent == directory else "Tin.")
    links = {"inside.txt": "a.txt", "outside.txt": outside / "a.txt", "outside": outside}
    for name, target in (links | {"cycle": ".", "broken.txt": "missing"}).items():
        (directory / name).symlink_to(target)
    os.mkfifo(directory / "pipe.txt")
    (directory / "photo\x1b.png").touch()
    (directory / os.fsdecode(b"\xe9.txt")).write_text("Tin.")
    write_pdf(directory / "scan.pdf", SCAN)
    write_pdf(directory / "mixed.pdf", draw_lines(["Iron."]), SCAN)
    index = DocumentIndex(directory)
    assert find_sources(index, "zinc tin") == ["a.txt", "inside.txt"]
    summary = index.summary
    assert summary.skipped.keys() == {*os.listdir(directory)} - {"a.txt", "inside.txt", "mixed.pdf"}
    assert "leaves the directory" in summary.skipped["outside"]
    assert all(repr(name) in str(summary) for name in summary.skipped)
    assert "partly read: 'mixed.pdf' (no text layer on page 2" in str(summary)


@pytest.mark.parametrize(
    ("name", "message"),
    [("missing", "does not exist"), ("a.pdf", "is not a directory"), ("", "no readable.*a.pdf")],
)
def test_invalid_directory_is_an_input_error(tmp_path, name, message):
    (tmp_path / "a.pdf").write_text("text")
    with pytest.raises(InputError, match=message):
        DocumentIndex(tmp_path / name)
