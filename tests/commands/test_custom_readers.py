"""`predict` and `--column` with user-defined dataset readers."""

import json
from pathlib import Path

import pytest
from custom_readers import LINES

import rationale_plugins as rp

pytestmark = pytest.mark.usefixtures("temporary_working_directory")
SUBCLASS = {"dataset_reader.type": "test_subclass"}


@pytest.fixture
def predict(allennlp, capsys):
    Path("claims.txt").write_text("\n".join(LINES))

    def run_predict(archive, overrides, *flags, source="claims.txt"):
        capsys.readouterr()
        allennlp("predict", archive, source, "-o", json.dumps(overrides), *flags)
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return run_predict


def test_predict_reads_with_subclass(predict, archive):
    predictions = predict(archive, SUBCLASS, "--use-dataset-reader")
    assert [(output["id"], output["gold_label"]) for output in predictions] == [
        *enumerate("abab", 1)
    ]
    results = rp.load(archive, overrides=SUBCLASS).stream("claims.txt", use_dataset_reader=True)
    assert [result.row for result in results] == predictions
    assert "probes" in predict(archive, SUBCLASS, "--use-dataset-reader", "--probe")[0]
    with pytest.raises(SystemExit, match=r"line 1.*SubclassReader, add --use-dataset-reader"):
        predict(archive, SUBCLASS)


def test_predict_reads_with_standalone_reader(predict, archive, bert):
    overrides = {
        "validation_dataset_reader": {"type": "test_standalone", "model_name": bert},
    }
    assert len(predict(archive, overrides, "--use-dataset-reader")) == len(LINES)
    with pytest.raises(SystemExit, match="StandaloneReader, add --use-dataset-reader"):
        predict(archive, overrides)
    with pytest.raises(SystemExit, match="--probe requires a subclass"):
        predict(archive, overrides, "--use-dataset-reader", "--probe")


def test_column_flag_applies_to_subclass_and_validation_reader(predict, train, write_rows, bert):
    path = write_rows({"body": "It is red.", "label": label} for label in "ab")
    archive = train(
        "fever_single_u",
        Path("run"),
        "--column",
        "document=body",
        settings__train=path,
        settings__validation=path,
        dataset_reader__type="test_renamed",
        validation_dataset_reader={"type": "test_renamed", "model_name": bert},
    )
    path = write_rows([{"content": "It is old."}])
    (prediction,) = predict(archive, {}, "--column", "document=content", source=path)
    assert prediction["document"] == "It is old."


def test_column_flag_rejects_reader_without_columns(train, bert):
    reader = {"type": "test_standalone", "model_name": bert}
    with pytest.raises(SystemExit, match="dataset_reader is StandaloneReader, which has none"):
        train("fever_single_u", Path("run"), "--column", "label=x", dataset_reader=reader)
