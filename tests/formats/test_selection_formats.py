"""ERASER, symmetric FEVER and plain JSON examples."""

import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats import jsonl
from rationale_plugins.formats.documents import MAX_SENTENCES
from rationale_plugins.formats.selection import parse_example, read_examples

ROW = {
    "id": "a",
    "query": "Red?",
    "document": "Mars is red. It is cold.\nSo it is.",
    "label": "yes",
}
# Tokens 0-3, 4-7 and 8-10. The no-break space does not split a token.
MARS = "Mars is red .\nIt is 6\u00a0779 km\nIt is cold"


def read_single_example(path):
    (example,) = read_examples(path)
    return example


def make_span(start, end, docid="Mars é."):
    return {"docid": docid, "start_token": start, "end_token": end, "start_sentence": -1}


@pytest.fixture(params=["docs", "docs.jsonl"])
def read_eraser_row(request, tmp_path, write_rows):
    documents = {"Mars é.": MARS, "7": "Seven .\nEight ."}
    if request.param == "docs":
        (tmp_path / "docs").mkdir()
        for name, text in documents.items():
            unnormalized = text.replace("\n", "\r\n\n").replace("is red", "is  red")
            (tmp_path / "docs" / name).write_bytes(unnormalized.encode())
    else:
        write_rows(
            [{"docid": docid, "document": text} for docid, text in documents.items()], "docs.jsonl"
        )
    base = {"annotation_id": 7, "query": "Red?", "classification": "True"}
    return lambda **fields: read_single_example(write_rows([base | fields]))


def test_eraser_evidence_comes_from_token_offsets(read_eraser_row):
    example = read_eraser_row(
        evidences=[[make_span(8, 9), make_span(0, 4)], [make_span(7, 8)], [make_span(3, 5)], []]
    )
    assert example.document.sentences == MARS.split("\n")
    assert example.evidence == ((0, 2), (1,), (0, 1))
    assert (example.id, example.label) == (7, "True")


@pytest.mark.parametrize(
    ("fields", "first"),
    [({"docids": ["Mars é."]}, "Mars is red ."), ({"docids": None}, "Seven ."), ({}, "Seven .")],
)
def test_eraser_docid_is_resolved_without_evidence(read_eraser_row, fields, first):
    assert read_eraser_row(evidences=[], **fields).document.sentences[0] == first


def test_eraser_documents_are_concatenated(read_eraser_row):
    example = read_eraser_row(
        docids=["7", "Mars é."], evidences=[[make_span(0, 1), make_span(2, 3, "7")]]
    )
    assert (len(example.document), example.evidence) == (5, ((1, 2),))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"annotation_id": "lost", "evidences": []}, "lost"),
        *(
            ({"docids": [name]}, "outside")
            for name in ["../rows.jsonl", "..\\x", "/x", "a/../../x"]
        ),
        ({"evidences": [[make_span(9, 12)]]}, "has 11 tokens"),
        ({"docids": ["7"], "evidences": [[make_span(0, 1)]]}, "not in 'docids'"),
        ({"evidences": [make_span(0, 1)]}, "must be a list"),
    ],
)
def test_invalid_eraser_row_error_has_location_and_cause(read_eraser_row, fields, cause):
    with pytest.raises(InputError, match=f"rows.jsonl, line 1: .*{cause}"):
        read_eraser_row(**fields)


@pytest.mark.parametrize(("raw_label", "label"), [(1, "1"), (True, "true"), (" POS", "POS")])
def test_eraser_label_is_also_stored_unparsed(read_eraser_row, raw_label, label):
    example = read_eraser_row(classification=raw_label)
    assert (example.label, repr(example.eraser_annotation.raw_label)) == (label, repr(raw_label))


def test_symmetric_fever_sentence_is_the_rationale(write_rows):
    row = {"id": "1", "label": "REFUTES", "claim": "Blue .", "evidence_sentence": "Red . Very ."}
    example = read_single_example(write_rows([row]))
    assert (example.query, example.label, example.evidence) == ("Blue .", "REFUTES", ((0,),))
    assert example.document.sentences == ["Red . Very ."]


@pytest.mark.parametrize(
    ("evidence", "expected"),
    [
        (None, ()),
        ([], ()),
        (0, ((0,),)),
        (1.0, ((1,),)),
        ([2, 0], ((0, 2),)),
        ([[2], [0, 1], [2]], ((2,), (0, 1))),
        ("cold. So", ((1, 2),)),
        (["Mars", 2], ((0, 2),)),
    ],
)
def test_evidence_is_parsed_to_sentence_indices(write_rows, evidence, expected):
    assert read_single_example(write_rows([ROW | {"evidence": evidence}])).evidence == expected


@pytest.mark.parametrize(("label", "text"), [(0, "0"), (1.0, "1"), (False, "false"), (" a ", "a")])
def test_labels_are_converted_to_strings(write_rows, label, text):
    assert read_single_example(write_rows([ROW | {"label": label}])).label == text


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (json.dumps(ROW)[:-1], "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[1]", "one JSON object"),
        ('{"body": "x", "query": ""}', r"no 'document' field \(its fields: body, query\)"),
        (
            json.dumps(ROW | {"document": None}),
            "'document' must be a string or a list or an object; got null",
        ),
        (json.dumps(ROW | {"document": ["a", 1]}), "a sentence must be a string"),
        (json.dumps(ROW | {"Query": "b"}), "two fields named 'query'"),
        (json.dumps(ROW | {"query": "\ud83d"}), "unpaired surrogate"),
        (json.dumps(ROW | {"evidence": [3]}), "index 3, but the document has 3"),
        (json.dumps(ROW | {"evidence": [True]}), "got true"),
        (json.dumps(ROW | {"evidence": [0, [1]]}), "mixes"),
        (json.dumps(ROW | {"evidence": "blue"}), "not in the document"),
        (json.dumps(ROW | {"evidence": " is"}), "several matches"),
        (json.dumps(ROW | {"document": ["a"] * (MAX_SENTENCES + 1)}), "the limit is 20,000"),
        (" " * (jsonl.MAX_LINE_BYTES + 1), "limit of 16 MiB"),
    ],
    ids=range(15),
)
def test_invalid_row_error_has_location_and_cause(tmp_path, line, cause):
    (path := tmp_path / "rows.jsonl").write_text(f"{json.dumps(ROW)}\n\n{line}\n")
    with pytest.raises(InputError, match=f"rows.jsonl, line 3: .*{cause}"):
        list(read_examples(str(path)))


def test_bom_and_crlf_are_accepted_and_utf16_is_rejected(tmp_path):
    row = json.dumps({f" {key.title()}": value for key, value in ROW.items() if key != "id"})
    (path := tmp_path / "a.jsonl.gz").write_bytes(
        gzip.compress(f"\ufeff\r\n{row}\r\n \r\n".encode())
    )
    example = read_single_example(str(path))
    assert (example.id, example.query, example.label) == (1, "Red?", "yes")
    (path := tmp_path / "b.jsonl").write_text(row, encoding="utf-16")
    with pytest.raises(InputError, match="line 1: not UTF-8"):
        read_single_example(str(path))


@pytest.mark.parametrize(
    "content",
    [
        json.dumps([ROW, ROW | {"id": None}]),
        "\ufeff" + json.dumps([ROW, ROW | {"id": None}], indent=2),
        f"{json.dumps(ROW)}\r\n\r\n{json.dumps(ROW | {'id': None})}",
    ],
    ids=["array", "indented array", "lines"],
)
def test_json_file_contains_an_array_or_lines(tmp_path, content):
    (path := tmp_path / "rows.json").write_text(content)
    examples = [(example.id, example.label) for example in read_examples(str(path))]
    assert examples == [("a", "yes"), (2, "yes")]


def test_json_array_error_names_the_item(tmp_path):
    (path := tmp_path / "rows.json").write_text(json.dumps([ROW, {"query": "Red?"}]))
    with pytest.raises(InputError, match=r"rows\.json, item 2: the row has no 'document'"):
        list(read_examples(str(path)))


def test_size_limit_does_not_apply_to_lines_in_a_json_file(write_rows, monkeypatch):
    monkeypatch.setattr(jsonl, "MAX_JSON_BYTES", 10)
    assert len(list(read_examples(write_rows([ROW, ROW], "rows.json")))) == 2


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.floats() | st.text(max_size=5), st.lists
)


@given(st.dictionaries(st.sampled_from([*ROW, "evidence", "claim", "evidence_sentence"]), JSON))
def test_arbitrary_row_parses_or_raises_input_error(changes):
    try:
        example = parse_example(ROW | changes, "here")
    except InputError as error:
        assert str(error).startswith("here: ")
    else:
        assert all(0 <= i < len(example.document) for gold in example.evidence for i in gold)


@pytest.mark.parametrize(("documents", "held_out_count"), [(2, 1), (5, 1), (40, 4)])
def test_complementary_slices_partition_by_document(write_rows, documents, held_out_count):
    path = write_rows(ROW | {"id": i, "document": [str(i % documents)]} for i in range(80))
    splits = [list(read_examples(path + suffix)) for suffix in ("[:90%]", "[90%:]")]
    assert sorted(example.id for split in splits for example in split) == list(range(80))
    training, held_out = ({example.document.text for example in split} for split in splits)
    assert (len(held_out), training & held_out) == (held_out_count, set())


def test_numeric_evidence_is_never_a_quotation(write_rows):
    row = {"query": "When?", "document": ["In 1990.", "Later."]}
    assert next(read_examples(write_rows([row | {"evidence": [1.0]}]))).evidence == ((1,),)
    with pytest.raises(InputError, match="sentence index or a quotation"):
        next(read_examples(write_rows([row | {"evidence": ["1"]}])))
