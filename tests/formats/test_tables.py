"""CSV, TSV, workbook and Parquet input, and column name resolution."""

import csv
import gzip
import io
import json
from datetime import date

import openpyxl
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.columns import QUESTION_ALIASES, SELECTION_ALIASES, Columns
from rationale_plugins.formats.fields import normalize_label
from rationale_plugins.formats.questions import read_questions
from rationale_plugins.formats.selection import read_examples

HEADER = ["claim", "text", "label", "evidence", "topic"]
ROWS = [
    ["Mars is red.", 'Mars, a planet; is "red".\nIt is cold.', "SUPPORTS", "0", "space"],
    ["Zoë ran.", "Zoë sat. She slept. She woke.", "NOT ENOUGH INFO", "1, 2", "a\tb"],
    ["It is 3,5 m.", "It is old. It is 3.5 m long.", "SUPPORTS", "3.5 m long", ""],
    ["No gold.", "None here.", "SUPPORTS", "", "x"],
]
EVIDENCE = [((0,),), ((1, 2),), ((1,),), ()]


def format_csv(rows, separator=",", line_end="\n"):
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\r\n").writerows(rows)
    return text.getvalue().replace("\r\n", line_end)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tables")

    def write_and_read(content, name="rows.csv", reader=read_examples, **user_columns):
        content = content.encode() if isinstance(content, str) else content
        (directory / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        columns = Columns(
            SELECTION_ALIASES if reader is read_examples else QUESTION_ALIASES, user_columns
        )
        return list(reader(str(directory / name), columns))

    return write_and_read


def summarize_examples(examples):
    return [
        (
            example.id,
            example.query,
            example.document.text,
            normalize_label(example.label),
            example.evidence,
            *example.extra.values(),
        )
        for example in examples
    ]


EXPECTED = [
    (row_number, claim, text, label.lower(), evidence, topic)
    for row_number, ((claim, text, label, _, topic), evidence) in enumerate(
        zip(ROWS, EVIDENCE, strict=True), 1
    )
]
CASE_AND_PADDING = st.sampled_from([str, str.upper, str.title, " {} ".format])


@given(
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff"]),
    st.lists(
        st.sampled_from([[], [""] * 5, ["Claims, checked; 2027"], ["Text", "", ""], ["sep=;"]]),
        max_size=3,
    ),
    st.sets(st.integers(0, 4)),
    CASE_AND_PADDING,
    CASE_AND_PADDING | st.sampled_from(["{}.".format, lambda label: label.replace(" ", "_")]),
    st.integers(0, 2),
    st.sampled_from(["rows.csv", "ROWS.CSV", "rows.tsv.gz"]),
)
def test_csv_dialects_give_the_same_examples(
    read,
    separator,
    line_end,
    bom,
    title_rows,
    blank_indices,
    header_style,
    label_style,
    blank_column_count,
    name,
):
    rows = [[*row[:2], label_style(row[2]), *row[3:]] for row in ROWS]
    for index in sorted(blank_indices, reverse=True):
        rows.insert(index, [""] * index)
    rows = [row + [""] * blank_column_count for row in [list(map(header_style, HEADER)), *rows]]
    assert (
        summarize_examples(read(bom + format_csv(title_rows + rows, separator, line_end), name))
        == EXPECTED
    )


def test_jsonl_field_names_ignore_case_and_padding(read):
    rows = [
        dict(zip([" Claim", "TEXT", "Label ", "evidence", "topic"], row, strict=True))
        for row in ROWS
    ]
    rows[0]["evidence"], rows[1]["evidence"] = 0, [1, 2]
    assert (
        summarize_examples(
            read("\ufeff\r\n" + "\r\n\r\n".join(map(json.dumps, rows)), "rows.jsonl")
        )
        == EXPECTED
    )


def test_padded_single_column_and_unnamed_column_tables(read):
    (row,) = read(
        'id, claim, text, label, evidence\n7, Red?, "It is, I think. Yes.", 1.0, “it is”\n'
    )
    assert summarize_examples([row]) == [("7", "Red?", "It is, I think. Yes.", "1", ((0,),))]
    first, second = read('Review\nGood, but slow.\n"Bad, and ""loud""."\n')
    assert (first.document.text, second.document.text) == ("Good, but slow.", 'Bad, and "loud".')
    assert not first.has_query
    assert read(",text\n0,Hi.\n")[0].extra == {"column 1": "0"}


@pytest.mark.parametrize("separator", ",;\t")
def test_cell_that_contains_a_column_name_is_not_a_header(read, separator):
    texts = [
        "Good.",
        "Context, plot, and acting are poor.",
        "Bad.\nNo plot, text, context, or charm.",
    ]
    content = format_csv([["review", "stars"], *([text, 1] for text in texts)], separator)
    assert [row.document.text for row in read(content + content)] == texts * 2


def test_empty_text_cells_log_a_warning(read, caplog):
    assert len(read("claim,text\nA,B\nA,\nB,\n")) == 3
    assert "an empty text in 2 rows, from row 3" in caplog.text


def test_fields_of_other_formats_do_not_change_the_detected_format(read):
    (row,) = read('{"claim": "A", "text": "B. Or not.", "evidence_sentence": "B."}', "rows.jsonl")
    assert (row.document.text, row.extra) == ("B. Or not.", {"evidence_sentence": "B."})
    with pytest.raises(InputError, match="no 'context' field"):
        read(
            '{"header": "Intro", "question": "Who?", "body": "Ada."}', "rows.jsonl", read_questions
        )


def test_user_columns_override_default_names(read):
    content = "Assertion,Body Text,text,label\nRed?,Mars is red.,note,yes\n"
    (row,) = read(content, query="assertion", document="body_text", label="")
    assert (row.query, row.document.text, row.label) == ("Red?", "Mars is red.", None)
    assert row.extra == {"text": "note", "label": "yes"}
    with pytest.raises(InputError, match="no 'bodyy' field"):
        read(content, document="bodyy")
    with pytest.raises(InputError, match=r"role must be one of .* got 'doc'"):
        read(content, doc="Body Text")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("claim,text\nA,B\nA,B, and C\n", "row 3: the row has 3 cells, and the header has 2"),
        ("claim,text,label\nA,B,x\nthe rest of B\n", "row 3: the row has 1 cells"),
        ('claim,text\nA,"B\nC,D\n', "row 2: invalid quoting"),
        ('claim,text\nA,"Great" film\n', "row 2: invalid quoting"),
        ("claim,text\nA,B\nA,Zoë\n".encode("cp1252"), "row 3: not UTF-8"),
        ("claim\ttext\nA\tB\n".encode("utf-16"), "not UTF-8"),
        ("Mars is red.,It is.,yes\n", "found no header .* begins 'Mars is red"),
        ("claim,text,Text\nA,B,C\n", "two columns are named 'text'"),
        ("text,passage\nA,B\n", "'text' and 'passage' could each be the document"),
        ("claim,text,label\nIn 1840, Ada built it.,She did.,\n", "row 2: the row has 4 cells"),
        ('claim,text,label\nA, "B, and C"\n', "row 2: invalid quoting"),
        ('text\tlabel\n"Best\tgood\nBad\nIt is 55"\tbad\n', "row 2: invalid quoting"),
        ("Cliam,text\nA,B\n", "'Cliam' may be a misspelling of 'claim'.*--column query=$"),
        ("text,Evidense\nA,0\n", "'Evidense' may be a misspelling of 'evidence'"),
        ("text\n['A.' ... 'Z.']\n", "row 2: .* malformed or truncated"),
        ("text,label\nA,['x']\n", "row 2: 'label' must be a string"),
        ("Text\nreview,stars\nGood.,5\n", "row 1 or row 2 could be the header"),
        ("claim,text,evidence\nA,In Canada.,NA\n", "'NA' is not in the document"),
        ("claim,label\nA,B\n", "no 'document' field .* --column document=NAME"),
        ("claim,text,evidence\nA,B.,1\n", "row 2: .* index 1, .* indexed from 0"),
    ],
)
def test_invalid_csv_error_has_location_and_cause(read, content, cause):
    with pytest.raises(InputError, match=f"rows.csv.*{cause}"):
        read(content)


@pytest.mark.parametrize(
    "header",
    [
        "Claims,Texts,Labels,Rationales",
        "Claim text,Reviews,Classes,Evidences",
        "Queries,text,label,evidence",
    ],
)
@pytest.mark.parametrize("title", ["", "Claims\n"])
def test_inflected_column_names_match(read, title, header):
    examples = read(f"{title}{header}\nRed?,It is.,yes,0\n")
    assert summarize_examples(examples) == [(1, "Red?", "It is.", "yes", ((0,),))]


def test_unrelated_columns_do_not_match_a_role(read):
    (example,) = read("Reviews\nreview,reviews,claim_id,question_id,settlement,ids\nA,1,2,3,4,5\n")
    assert (example.id, example.has_query, len(example.extra)) == (1, False, 5)
    assert read("Cliam,text\nA,B\n", query="")[0].extra == {"Cliam": "A"}


@pytest.mark.parametrize(
    "texts",
    [
        ['"Great" film', "Dull."],
        ['"He said "no" to me"', '"Unclosed', "Dull."],
        ['"It was slow.', "It was long.", 'It dragged."'],
        [' "Unclosed', '"'],
    ],
)
def test_unquoted_tsv_cells_may_start_with_a_quotation_mark(read, texts):
    content = "text\tlabel\n" + "".join(f"{text}\tbad\n" for text in texts)
    examples = [(example.document.text, example.label) for example in read(content, "rows.tsv")]
    assert examples == [(text, "bad") for text in texts]


def test_tsv_quotation_may_span_two_cells(read):
    (example,) = read('claim\ttext\tlabel\n"It is red.\tIt is cold."\tyes\n', "rows.tsv")
    assert (example.query, example.document.text, example.label) == (
        '"It is red.',
        'It is cold."',
        "yes",
    )


@pytest.mark.parametrize(
    ("document", "evidence"),
    [
        ("""["It's red. Very.", "Yes."]""", "[0, 1]"),
        ("""["It's red. Very.", 'Yes.']""", "[np.int64(0), np.int64(1)]"),
        ("""["It's red. Very."\n 'Yes.']""", "[0 1]"),
        ("""["It's red. Very." 'Yes.']""", "[array([0, 1]) array([], dtype=int64)]"),
        ("""[np.str_("It's red. Very."), np.str_('Yes.')]""", "['Very' 'Yes']"),
    ],
)
def test_list_cells_are_parsed(read, document, evidence):
    (example,) = read(format_csv([["text", "evidence"], [document, evidence]]))
    assert example.document.sentences == ["It's red. Very.", "Yes."]
    assert example.evidence == ((0, 1),)


@pytest.mark.parametrize("text", ["[1]", "[1] Ada wrote it [2]", "[deleted]", '{"size": 1}', "{x}"])
def test_bracketed_text_is_not_a_list(read, text):
    assert read(format_csv([["text"], [text]]))[0].document.text == text


@pytest.mark.parametrize(
    "cells",
    [
        {"answers": "{'text': ['Bo', 'Ada'], 'answer_start': [12, 0]}"},
        {
            "answers": "{'text': array(['Bo', 'Ada'],\n dtype=object), "
            "'answer_start': array([12,  0], dtype=int32)}"
        },
        {"answers": "[{'text': 'Bo', 'answer_start': 12}\n {'text': 'Ada', 'answer_start': 0}]"},
        {"answers.text": "['Bo' 'Ada']", "answers.answer_start": "[12  0]"},
    ],
)
def test_hugging_face_answers_cells_are_parsed(read, cells):
    rows = [["question", "context", *cells], ["Who?", "Ada met Bo. Bo left.", *cells.values()]]
    (question,) = read(format_csv(rows), reader=read_questions)
    assert (question.answers, question.answer_spans) == (("Bo", "Ada"), ((12, 14), (0, 3)))


def test_answer_cell_is_literal_if_the_context_contains_it(read):
    cells = [["Bananas.", "nan"], ["It is NA.", "NA"], ["See [1].", "[1]"], ["Use [].", "[]"]]
    rows = [["question", "context", "answer"], *(["What?", *row] for row in cells)]
    questions = read(format_csv(rows), reader=read_questions)
    assert [question.answers for question in questions] == [(), ("NA",), ("[1]",), ()]
    assert [question.unanswerable for question in questions] == [False, False, False, True]


def test_unrecognized_is_impossible_cell_is_rejected(read):
    with pytest.raises(
        InputError, match="row 2: 'is_impossible' must be true or false; got 'WAHR'"
    ):
        read("question,context,is_impossible\nWho?,Ada.,WAHR\n", reader=read_questions)


def build_workbook(sheets, merged_range=None, hidden_sheet=None):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name == hidden_sheet else "visible"
        for row in rows:
            sheet.append(row)
    if merged_range:
        sheet.merge_cells(merged_range)
    workbook.save(file := io.BytesIO())
    return file.getvalue()


def test_workbook_gives_the_same_examples_as_csv(read):
    rows = [[], ["Claims"], HEADER, [*ROWS[0][:3], 0, "space"], [], *ROWS[1:]]
    sheets = {"Notes": [["Label"], ["Use SUPPORTS."]], "Old": rows[:4], "Data": rows}
    examples = read(build_workbook(sheets, hidden_sheet="Old"), "rows.xlsx")
    assert summarize_examples(examples) == EXPECTED
    assert examples[0].origin.endswith("rows.xlsx, row 4")
    with pytest.raises(InputError, match="sheets 'Old', 'Data' each have the required columns"):
        read(build_workbook(sheets), "rows.xlsx")


def test_typed_and_merged_workbook_cells(read):
    rows = [
        ["id", "question", "context", "answer", "is_impossible", "date", "note"],
        [7, "How many?", "It has 1,200.", 1200, False, date(2020, 1, 2), "#N/A"],
        [8, "Why?", None, None, True],
    ]
    first, second = read(build_workbook({"Data": rows}, "C2:C3"), "rows.xlsx", read_questions)
    assert (first.id, first.answers, first.answer_spans) == ("7", ("1,200",), ((7, 12),))
    assert first.extra == {"date": "2020-01-02", "note": "#N/A"}
    assert (second.context, second.unanswerable) == ("It has 1,200.", True)


def build_parquet(rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file := io.BytesIO())
    return file.getvalue()


def test_parquet_values_keep_their_types(read):
    row = {"text": ["A. B.", "C."], "label": 1, "evidence": [1], "date": date(2020, 1, 2)}
    examples = read(build_parquet([row]), "rows.parquet")
    assert summarize_examples(examples) == [(1, "", "A. B. C.", "1", ((1,),), "2020-01-02")]
    answers = {"text": ["Bo"], "answer_start": [4]}
    row = {"question": "Who?", "context": "Bo, Bo.", "answers": answers}
    (question,) = read(build_parquet([row]), "rows.parquet", read_questions)
    assert question.answer_spans == ((4, 6),)
    with pytest.raises(InputError, match=r"rows\.parquet, row 2: 'context' must be a string"):
        read(build_parquet([row, row | {"context": None}]), "rows.parquet", read_questions)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("rows.xlsx", "not a readable workbook"),
        ("rows.parquet", "not a readable Parquet file"),
        ("rows.numbers", "export it as CSV"),
    ],
)
def test_unreadable_binary_file_is_rejected(read, name, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read("claim,text\nA,B\n", name)


def test_questions_from_a_table_equal_those_from_jsonl(read):
    text = "  Ada met Bo in 1854. Bo left."
    cells = [
        ["Who?", text, " ada ", ""],
        ["Who left?", text, "Bo", "22.0"],
        ["When?", text, "1854.0", ""],
    ]
    cells += [
        ["Why?", text, "[]", ""],
        ["Who met?", text, "['Ada', 'Bo']", ""],
        ["How?", text, "", ""],
    ]
    rows = read(
        format_csv([["Question", "Passage", "Answer", "answer start"], *cells], ";"),
        reader=read_questions,
    )
    assert [row.answer_spans for row in rows[:3]] == [((2, 5),), ((22, 24),), ((16, 20),)]
    answers = ["ada", {"text": "Bo", "answer_start": 22}, "1854", [], ["Ada", "Bo"], None]
    lines = [
        {"question": row[0], "context": text, "answers": answer}
        for row, answer in zip(cells, answers, strict=True)
    ]
    assert rows == read("\n".join(map(json.dumps, lines)), "rows.jsonl", read_questions)
    assert [row.unanswerable for row in rows] == [False] * 3 + [True] + [False] * 2


def test_misspelled_user_column_does_not_fall_back_to_the_role_name():
    columns = Columns(SELECTION_ALIASES, {"document": "bdy"})
    assert columns.resolve_roles(("document", "note")) == {"document": "document"}
    with pytest.raises(InputError, match="could be 'Body' or 'document'"):
        columns.resolve_roles(("document", "Body"))
