"""Archives are verified, have no paths of the training machine, and work with upstream's tools."""

import gzip
import json
import shutil
import tarfile

import pytest
from allennlp.models import load_archive
from allennlp.predictors import Predictor
from tiny import FIXTURES, ROOT

import rationale_plugins as rp
from rationale_plugins.archival.portable_config import get_portable_files

CLAIM = ("Red?", "Mars is red. It has two moons.")


def flip_bit(source, target, offset):
    data = bytearray(source.read_bytes())
    data[offset] ^= 1
    target.write_bytes(data)
    return target


def assert_no_local_paths(archive, tmp_path_factory):
    data = gzip.decompress(archive.read_bytes())
    for directory in (tmp_path_factory.getbasetemp(), ROOT):
        assert f"{directory}/".encode() not in data
    with tarfile.open(archive) as tar:
        headers = {(member.uid, member.uname, member.gname, member.linkname) for member in tar}
    assert headers == {(0, "", "", "")}


@pytest.mark.parametrize("fraction", [0.001, 0.01, 0.3, 0.6, 0.99])
def test_archive_with_flipped_bit_is_refused(archive, tmp_path, fraction):
    damaged = flip_bit(archive, tmp_path / "model.tar.gz", int(archive.stat().st_size * fraction))
    with pytest.raises(rp.InputError, match="is damaged"):
        rp.load(damaged)


def test_damaged_source_archive_is_refused(allennlp, train, archive, tmp_path):
    damaged = flip_bit(archive, tmp_path / "model.tar.gz", archive.stat().st_size // 2)
    with pytest.raises(SystemExit, match=r"is damaged \(CRC check failed"):
        train("fever_single_s", tmp_path / "run", settings__encoder=str(damaged))
    with pytest.raises(SystemExit, match=r"is damaged \(CRC check failed"):
        allennlp("diff", archive, damaged)


def test_selector_archive_has_no_local_paths(train, bert, tmp_path, tmp_path_factory):
    encoder = shutil.copytree(bert, tmp_path / "encoder")
    path = encoder / "tokenizer_config.json"
    values = json.loads(path.read_text()) | {"full_tokenizer_file": f"{encoder}/tokenizer.json"}
    path.write_text(json.dumps(values))
    first = train("fever_single_s", tmp_path / "first", settings__encoder=str(encoder))
    overrides = {"settings.encoder": str(encoder), "model.encoder.start_from": str(first)}
    second = train("fever_single_s", tmp_path / "second", **overrides)
    shutil.rmtree(encoder)
    for archive in (first, second):
        assert_no_local_paths(archive, tmp_path_factory)
        assert rp.load(archive)(*CLAIM).row == rp.load(archive.parent)(*CLAIM).row


def test_alignment_archive_has_no_local_paths(train, get_qa_path, tmp_path, tmp_path_factory):
    annotator = shutil.copy(FIXTURES / "stored/1/srl.tar.gz", tmp_path)
    overrides = {
        "settings.train": {"file": f"{FIXTURES}/questions/train.jsonl[4 rows]"},
        "settings.validation": None,
        "settings.reader": get_qa_path("distilbert"),
        "dataset_reader.graphs.cache": str(tmp_path / "cache.sqlite"),
        "dataset_reader.graphs.frames": {"type": "srl", "archive": annotator, "precision": "fp32"},
    }
    archive = train("quick/squad_align_local", tmp_path / "run", **overrides)
    assert_no_local_paths(archive, tmp_path_factory)
    question = ("Who built the mill?", "Ada built the mill.")
    expected = rp.load(archive.parent)(*question).row
    (tmp_path / "srl.tar.gz").unlink()
    assert rp.load(archive)(*question).row == expected


def test_values_that_loading_needs_are_kept(tmp_path, caplog):
    reader = {"query_separator": "/", "lexicon": str(tmp_path)}
    config = {"dataset_reader": reader, "model": {"labels": {"neutral": "/m/film"}}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert json.loads(get_portable_files(tmp_path)["config.json"]) == config
    assert f"does not contain dataset_reader.lexicon={tmp_path}" in caplog.text


@pytest.mark.parametrize("epochs", [0, 1])
def test_from_archive_run_predicts_without_its_source(
    train, archive, write_rows, tmp_path, tmp_path_factory, epochs
):
    expected = rp.load(archive)(*CLAIM).row["logits"]
    # The new data's vocabulary has the labels in the opposite order.
    rows = [{"query": "a", "document": "b", "label": label} for label in reversed(expected)]
    source = shutil.copy(archive, tmp_path / "source.tar.gz")
    overrides = {
        "model": {"type": "from_archive", "archive_file": str(source)},
        "settings": {"learning_rate": 0},
        "settings.train": write_rows(rows),
        "settings.epochs": epochs,
    }
    result = train("fever_single_s", tmp_path / "run", **overrides)
    train("fever_single_s", tmp_path / "run", "--recover", **overrides)
    source.unlink()
    assert_no_local_paths(result, tmp_path_factory)
    for path in (result, result.parent):
        assert Predictor.from_path(path).predict(*CLAIM)["logits"] == pytest.approx(expected)


def test_from_archive_run_refuses_new_label(train, archive, write_rows, tmp_path):
    rows = [{"query": "a", "document": "b", "label": label} for label in ("SUPPORTS", "NEW")]
    model = {"type": "from_archive", "archive_file": str(archive)}
    with pytest.raises(SystemExit, match="'NEW' was not seen"):
        train("fever_single_s", tmp_path / "run", model=model, settings__train=write_rows(rows))


def test_diff_marks_changed_tensors(allennlp, train, archive, tmp_path, capsys):
    overrides = {"settings.encoder": str(archive), "settings.epochs": 0}
    overrides["settings.validation"] = f"{FIXTURES}/claims/train.jsonl"
    recalibrated = train("fever_single_s", tmp_path, **overrides)
    capsys.readouterr()
    allennlp("diff", archive, archive.parent)
    lines = capsys.readouterr().out.splitlines()
    assert [line[0] for line in lines] == [" "] * len(load_archive(archive).model.state_dict())
    allennlp("diff", archive, recalibrated)
    changed = [line for line in capsys.readouterr().out.splitlines() if line.startswith("!")]
    assert all(line.startswith("!calibration.") for line in changed)
    assert "!calibration.rows, shape = (), distance = 32.0000" in changed
    assert any(line.startswith("!calibration.thresholds") for line in changed)
