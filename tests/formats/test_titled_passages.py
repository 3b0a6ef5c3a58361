"""Rows whose document is a list of passages."""

import csv
import json

import pytest

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.selection import parse_example, read_examples

PASSAGES = [
    {"title": "Mars", "sentences": ["It is red.", "It has two moons. Both are small."]},
    {"title": "Void", "text": ""},
    "Venus is hot. It has no moon.",
]


def parse_row(**fields):
    return parse_example({"claim": "Mars has moons.", "documents": PASSAGES} | fields, "row 1")


def test_passages_become_sources_with_titles():
    document = parse_row().document
    assert [document.sentences[index] for index in sorted(document.titles)] == ["Mars", "Void"]
    names = [document.get_source(index).name for index in range(len(document))]
    assert names == ["1.title", "1", "1", "2.title", "3", "3"]
    assert document.text[document.sources[-1].start :] == PASSAGES[-1]


def test_evidence_pairs_do_not_count_titles():
    example = parse_row(evidence=[[[0, 1]], [[2, 1], [0, 0]]])
    sentences = example.document.sentences
    assert [[sentences[index] for index in rationale] for rationale in example.evidence] == [
        ["It has two moons. Both are small."],
        ["It is red.", "It has no moon."],
    ]


def test_claim_takes_precedence_over_question():
    example = parse_row(question="What orbits Mars?")
    assert (example.query, example.extra) == ("Mars has moons.", {"question": "What orbits Mars?"})


@pytest.mark.parametrize("serialize", [json.dumps, repr])
def test_table_cell_may_contain_passages(tmp_path, serialize):
    path = tmp_path / "rows.csv"
    with path.open("w", newline="") as file:
        rows = [["claim", "documents", "evidence"], ["A", serialize(PASSAGES), "[[[2, 0]]]"]]
        csv.writer(file).writerows(rows)
    (example,) = read_examples(str(path))
    assert (example.document.text, example.evidence) == (parse_row().document.text, ((4,),))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"claim": " \t"}, "row 1: the claim or query is blank"),
        ({"documents": [{"body": "A"}]}, "index 0 must have exactly one of .*fields: body"),
        ({"documents": [{"text": "A", "sentences": ["A"]}]}, "exactly one of"),
        ({"documents": [{"text": "A"}, 5]}, "index 1 must be a string or an object"),
        ({"evidence": [[[0, 2]]]}, r"\[0, 2\], but that document has 2 sentences"),
        ({"evidence": [[[1, 0]]]}, "that document has 0 sentences"),
        ({"evidence": [[[3, 0]]]}, "document_index < 3"),
        ({"evidence": [[[0, 1, 2]]]}, r"must be \[document_index, sentence_index\]"),
    ],
)
def test_invalid_row_is_rejected(fields, message):
    with pytest.raises(InputError, match=message):
        parse_row(**fields)
