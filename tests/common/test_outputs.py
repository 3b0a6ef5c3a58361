"""Output validation, atomic and streaming writes, and strict JSON."""

import gzip
import json
import os
import resource
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import pytest

from rationale_plugins.common import outputs
from rationale_plugins.common.errors import InputError
from rationale_plugins.common.json_output import dump_json, replace_non_finite

SCORES = outputs.make_jsonl_type("a scores file", ["score"])
LINE = '{"score": 1}\n'


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextmanager
def limit_file_size(byte_count):
    """Simulate a full disk: a write past `byte_count` is partial, and the next one fails."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def read_text(name):
    content = Path(name).read_bytes()
    return (gzip.decompress(content) if name.endswith(".gz") else content).decode()


@pytest.mark.parametrize("create_link", [os.link, os.symlink])
def test_rejects_link_to_input(create_link):
    Path("input.jsonl").write_text(LINE)
    create_link("input.jsonl", "link.jsonl")
    with pytest.raises(InputError, match=r"link\.jsonl is an input"):
        outputs.validate_outputs([("link.jsonl", SCORES)], ["input.jsonl"])


@pytest.mark.parametrize("name", ["file", "file.gz"])
@pytest.mark.parametrize("content", [b"a,b\n1,2\n", b'{"claim": 1}\n', b"[1]", b"\xff\x00", b"\n1"])
def test_rejects_existing_file_of_another_type(name, content):
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match="exists and is not a scores file"):
        outputs.validate_outputs([(name, SCORES)])


def test_rejects_directory_and_duplicate_outputs():
    with pytest.raises(InputError, match="is a directory"):
        outputs.validate_outputs([(".", SCORES)])
    with pytest.raises(InputError, match="two outputs"):
        outputs.validate_outputs([("new", SCORES), ("./new", SCORES)])


@pytest.mark.parametrize("write", [outputs.write_output, outputs.stream_lines])
@pytest.mark.parametrize("name", ["new/out.jsonl", "out.jsonl.gz"])
def test_replaces_empty_file_and_file_of_same_type(write, name):
    for line_count in (0, 300, 1):
        outputs.validate_outputs([(name, SCORES), (None, SCORES)], ["input.jsonl"])
        write(name, [LINE] * line_count)
        assert read_text(name) == LINE * line_count


def test_rejects_second_writer_of_streamed_file():
    def generate_lines():
        yield LINE
        with pytest.raises(InputError, match="another process is writing out"):
            outputs.validate_outputs([("out", SCORES)])
        with pytest.raises(InputError, match="another process is writing out"):
            outputs.stream_lines("out", ["other\n"])
        yield LINE

    outputs.stream_lines("out", generate_lines())
    assert read_text("out") == LINE * 2


@pytest.mark.parametrize("name", ["out.jsonl", "out.jsonl.gz"])
def test_full_disk_leaves_only_complete_lines(name):
    with pytest.raises(OSError, match=name), limit_file_size(100):
        outputs.stream_lines(name, [LINE] * 10_000)
    assert set(read_text(name).splitlines(keepends=True)) == {LINE}


def test_full_disk_leaves_only_complete_lines_in_redirected_standard_output():
    with (
        open("out", "w") as file,
        redirect_stdout(file),
        pytest.raises(OSError, match="standard output"),
        limit_file_size(100),
    ):
        outputs.stream_lines("-", [LINE] * 100)
    assert read_text("out") == LINE * (100 // len(LINE))


def test_full_disk_keeps_previous_file_in_atomic_write():
    Path("out").write_text(LINE)
    with pytest.raises(OSError, match="'out'"), limit_file_size(100):
        outputs.write_output("out", [LINE] * 100)
    assert (read_text("out"), os.listdir()) == (LINE, ["out"])


@pytest.mark.parametrize("write", [outputs.write_output, outputs.stream_lines])
def test_writes_to_streams(write, capsys):
    os.mkfifo("pipe")
    outputs.validate_outputs([(name, SCORES) for name in ("pipe", "/dev/stdout", os.devnull)])
    with ThreadPoolExecutor() as executor:
        received = executor.submit(read_text, "pipe")
        write("pipe", [LINE] * 2)
    assert received.result() == LINE * 2
    write("/dev/stdout", [LINE])
    assert capsys.readouterr().out == LINE


def test_writes_non_finite_floats_as_null():
    value = {"scores": [float("nan"), float("-inf"), 0.5], "text": "NaN"}
    expected = '{"scores": [null, null, 0.5], "text": "NaN"}'
    assert dump_json(value) == expected
    assert replace_non_finite(json.dumps(value) + "\n") == expected + "\n"
    assert replace_non_finite("NaN is plain text\n") == "NaN is plain text\n"
