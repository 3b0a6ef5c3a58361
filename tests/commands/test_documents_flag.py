"""`predict --documents` and `load(documents=...)`."""

import json
import shutil
from pathlib import Path

import pytest
from document_helpers import LIBRARY

import rationale_plugins as rp
from rationale_plugins.retrieval.index import DocumentIndex

pytestmark = pytest.mark.usefixtures("temporary_working_directory")
CLAIMS, QUESTIONS = LIBRARY.parent / "claims.csv", LIBRARY.parent / "questions.csv"


@pytest.fixture(scope="module")
def checker(get_nli_path):
    return rp.load(get_nli_path("bert"), documents=DocumentIndex(LIBRARY))


@pytest.fixture(scope="module")
def answerer(get_qa_path):
    return rp.load(get_qa_path("bert"), documents=LIBRARY)


def test_archive_predicts_from_a_directory(allennlp, archive, capsys, caplog):
    shutil.copytree(LIBRARY, "library")
    Path("library/broken.pdf").write_text("text")
    allennlp("predict", archive, CLAIMS, "--documents", "library", "--output-file", "out.jsonl")
    summary = capsys.readouterr().err
    assert "library: 3 documents" in summary
    assert "not read: 'broken.pdf'" in summary
    assert "For 1, nothing in the documents matches (the first has id 4)" in summary
    predictions = list(map(json.loads, Path("out.jsonl").read_text().splitlines()))
    assert predictions[0]["sources"][0]["name"] == "manuals/pump.pdf"
    assert predictions[3]["rationale"] == []
    model = rp.load(archive, documents="library")
    assert "broken.pdf" in caplog.text
    assert [result.row for result in model.stream(CLAIMS)] == predictions
    allennlp("report", "out.jsonl", "--output-file", "report.html")
    assert "manuals/pump.pdf, page 2" in Path("report.html").read_text()


def test_rationale_has_offsets_into_its_file(checker):
    verdict = checker("Birch Freight sublets the warehouse.")
    text = (LIBRARY / "contracts/lease.md").read_text()
    assert {sentence.source for sentence in verdict.rationale} == {"contracts/lease.md"}
    assert all(text[item.start : item.end] == item.text for item in verdict.rationale)


def test_answer_cites_its_file_and_page(answerer):
    row = answerer("How often is a filter replaced?").row
    candidates = [row.get("best_guess", row), *row["alternatives"]]
    pages = {source["page"] for source in row["sources"]}
    assert pages == {1, 2}
    assert all(
        item["source"] == "manuals/pump.pdf" and item["page"] in pages for item in candidates
    )
    assert len(list(answerer.stream(QUESTIONS))) == 3


def test_each_claim_of_a_response_retrieves_its_own_file(get_nli_path):
    overrides = {"settings.encoder": get_nli_path("bert")}
    response = "Birch Freight rents the warehouse. The Premium plan is monthly."
    row = rp.load("responses", overrides=overrides, documents=LIBRARY)(response).row
    sources = [{item["source"] for item in claim["rationale"]} for claim in row["claims"]]
    assert sources == [{"contracts/lease.md"}, {"support.html"}]


def test_unmatched_query_is_a_result(checker, answerer):
    verdict = checker("Zebras hibernate.")
    assert (verdict.label, verdict.rationale) == ("NOT ENOUGH INFO", ())
    assert answerer("When do zebras hibernate?").no_answer


def test_own_text_of_a_row_is_copied_and_not_read(checker, answerer):
    row = {"claim": "Zebras hibernate.", "text": "Zebras do.", "evidence": [0], "label": "SUPPORTS"}
    [verdict] = checker.stream([row])
    assert (verdict.row["document"], verdict.row["gold_label"]) == ("", "SUPPORTS")
    assert verdict.extra == {"text": "Zebras do.", "evidence": [0]}
    answers = {"text": ["Ann"], "answer_start": [0]}
    [answer] = answerer.stream(
        [{"question": "Who ran?", "context": "Ann ran.", "answers": answers}]
    )
    assert (answer.row["gold_answers"], answer.extra) == (["Ann"], {"input_context": "Ann ran."})
    with pytest.raises(rp.InputError, match="takes no document"):
        checker("Zebras hibernate.", "Zebras do.")


def test_shards_divide_the_queries(checker, write_rows):
    path = write_rows([{"claim": f"Zebra{number}"} for number in range(12)])
    shards = [[result.id for result in checker.stream(f"{path}[shard {k}/2]")] for k in (1, 2)]
    assert all(shards)
    assert sorted(shards[0] + shards[1]) == list(range(1, 13))


def test_row_without_a_query_is_an_input_error(checker):
    Path("rows.csv").write_text("sentence\nZebras hibernate.\n")
    with pytest.raises(rp.InputError, match="--column query=NAME"):
        list(checker.stream("rows.csv"))
    with pytest.raises(rp.InputError, match="no 'query' field"):
        list(checker.stream([{"text": "Zebras hibernate."}]))


@pytest.mark.parametrize("name", ["contracts", "contracts/lease.md", "contracts/notes.txt"])
def test_document_as_input_file_suggests_the_flag(checker, name):
    shutil.copytree(LIBRARY / "contracts", "contracts")
    Path("contracts/notes.txt").write_text("The rent is due.")
    with pytest.raises(rp.InputError, match=f"{name} is .* add --documents contracts "):
        list(checker.stream(name))
