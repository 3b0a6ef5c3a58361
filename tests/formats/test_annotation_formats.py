"""SRL and coreference training files."""

import pytest

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.ontogum import read_documents
from rationale_plugins.formats.propbank import read_sentences

SENTENCE = {"words": ["Bees", "fly"], "verbs": [{"index": 1, "tags": ["B-ARG0", "B-V"]}]}
DOCUMENT = {"sentences": [["Bees", "fly"], ["They", "do"]], "clusters": [[[0, 0], [2, 2]]]}


def test_valid_rows_are_parsed(write_rows):
    rows = [SENTENCE, SENTENCE | {"pos": ["NNS", "NN"]}]
    verb, noun = (row.predicates[0] for row in read_sentences(write_rows(rows)))
    assert (verb, noun.is_verb) == ((1, True, ["B-ARG0", "B-V"]), False)
    assert next(read_documents(write_rows([DOCUMENT]))).clusters == [[(0, 1), (2, 3)]]


@pytest.mark.parametrize(
    ("read", "row", "cause"),
    [
        (read_sentences, SENTENCE | {"words": ["Bees"]}, "2 items for 1 words"),
        (
            read_sentences,
            SENTENCE | {"verbs": [{"index": 0, "tags": ["O", "B-V"]}]},
            "word tagged V; got 0",
        ),
        (read_sentences, SENTENCE | {"verbs": [{"index": 1, "tags": ["ARG0", "B-V"]}]}, "'ARG0'"),
        (read_documents, DOCUMENT | {"clusters": [[[0, 0], [3, 4]]]}, r"< 4; got \[3, 4\]"),
        (read_documents, DOCUMENT | {"sentences": [[]]}, "no words"),
        (read_documents, DOCUMENT | {"sentences": ["Bees fly"]}, "must be a list"),
    ],
)
def test_invalid_row_error_has_location_and_cause(write_rows, read, row, cause):
    with pytest.raises(InputError, match=rf"rows\.jsonl, line 1: .*{cause}"):
        list(read(write_rows([row])))


def test_slices_do_not_split_a_document(write_rows):
    path = write_rows(SENTENCE | {"doc": f"d{i % 10}"} for i in range(30))
    head, tail = (
        [row.document for row in read_sentences(path + suffix)] for suffix in ("[:80%]", "[80%:]")
    )
    assert (len(head), len(tail), set(head) & set(tail)) == (24, 6, set())
