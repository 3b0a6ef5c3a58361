"""Dataset downloads, from a loopback HTTP server that each test starts."""

import hashlib
import io
import re
import tarfile
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats import data_directory

FILES = {"fever/train.jsonl": "train", "fever/val.jsonl": "val", "fever/docs/a": "a"}
VAL = "$RATIONALE_DATA/fever/val.jsonl"


def write_archive(path, files):
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w:gz") as tar:
        for name, text in files.items():
            (member := tarfile.TarInfo(name)).size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))


@pytest.fixture(autouse=True)
def served_archive(tmp_path, monkeypatch):
    """Start the server, and yield the path that it serves as the FEVER archive."""
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    url = f"http://127.0.0.1:{server.server_port}/{{name}}.tar.gz"
    monkeypatch.setattr(data_directory, "ERASER_URL", url)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    yield tmp_path / "fever.tar.gz"
    server.shutdown()
    server.server_close()


def test_missing_dataset_is_downloaded_once(served_archive, monkeypatch):
    monkeypatch.setenv("RATIONALE_DATA", "custom")
    write_archive(served_archive, FILES)
    assert Path(data_directory.resolve_data_file(VAL)).read_text() == "val"
    served_archive.unlink()
    assert Path(data_directory.resolve_data_file("custom/fever/train.jsonl")).read_text() == "train"


def test_download_does_not_overwrite_existing_files(served_archive):
    write_archive(served_archive, FILES)
    Path("data/fever").mkdir(parents=True)
    Path("data/fever/train.jsonl").write_text("existing")
    data_directory.resolve_data_file("data/fever/val.jsonl")
    assert [Path("data", name).read_text() for name in FILES] == ["existing", "val", "a"]


def test_download_error_names_the_manual_download_path():
    with pytest.raises(
        InputError, match=r"http://\S+/fever.tar.gz .* save it as data/fever.tar.gz"
    ):
        data_directory.resolve_data_file(VAL)
    write_archive(Path("data/fever.tar.gz"), FILES)
    assert Path(data_directory.resolve_data_file(VAL)).read_text() == "val"


@pytest.mark.parametrize("fault", ["path traversal", "truncated"])
def test_invalid_archive_extracts_no_files(served_archive, fault):
    write_archive(
        served_archive, FILES | ({"../../escaped": "x"} if fault == "path traversal" else {})
    )
    if fault == "truncated":
        served_archive.write_bytes(served_archive.read_bytes()[:100])
    with pytest.raises(InputError, match="could not be extracted"):
        data_directory.resolve_data_file(VAL)
    assert not Path("data/fever").exists()
    assert not Path("escaped").exists()


def test_unknown_paths_are_not_downloaded():
    for path in ("data/fever/typo.jsonl", "other/fever/val.jsonl"):
        assert data_directory.resolve_data_file(path) == path
    assert not Path("data").exists()


def compute_checksum(content, algorithm="sha256"):
    return f"{algorithm}:{hashlib.new(algorithm, content).hexdigest()}"


def test_every_single_file_has_a_well_formed_checksum():
    for _, checksum in data_directory.SINGLE_FILES.values():
        assert re.fullmatch("sha256:[0-9a-f]{64}|md5:[0-9a-f]{32}", checksum)


@pytest.mark.parametrize("algorithm", ["sha256", "md5"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [("{}", None), ("{ }", "expected the checksum"), ("<html>", "web page"), (None, "HTTP 404")],
)
def test_single_file_is_verified_before_it_is_saved(monkeypatch, content, cause, algorithm):
    source = data_directory.ERASER_URL.format(name="dev"), compute_checksum(b"{}", algorithm)
    monkeypatch.setattr(data_directory, "SINGLE_FILES", {("squad", "dev.json"): source})
    if content:
        Path("dev.tar.gz").write_text(content)
    if cause is None:
        assert (
            Path(data_directory.resolve_data_file("$RATIONALE_DATA/squad/dev.json")).read_text()
            == content
        )
        return
    with pytest.raises(InputError, match=f"{cause}.* save it as data/squad/dev.json"):
        data_directory.resolve_data_file("$RATIONALE_DATA/squad/dev.json")
    assert not Path("data/squad/dev.json").exists()


@pytest.mark.parametrize("has_changed", [False, True])
def test_interrupted_download_resumes_only_if_the_etag_is_unchanged(monkeypatch, has_changed):
    versions, starts = [b"{" + letter * 200_000 + b"}" for letter in (b"a", b"b")], []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            version = int(has_changed and bool(starts))
            is_partial = self.headers["If-Range"] == f'"{version}"'
            starts.append(int(self.headers["Range"][6:-1]) if is_partial else 0)
            body = versions[version][starts[-1] :]
            self.send_response(206 if is_partial else 200)
            self.send_header("ETag", f'"{version}"')
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if starts[1:] else body[:150_000])

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        source = f"http://127.0.0.1:{server.server_port}/", compute_checksum(versions[has_changed])
        monkeypatch.setattr(data_directory, "SINGLE_FILES", {("squad", "dev.json"): source})
        with pytest.raises(InputError, match="no connection"):
            data_directory.resolve_data_file("$RATIONALE_DATA/squad/dev.json")
        assert not Path("data/squad/dev.json").exists()
        content = Path(
            data_directory.resolve_data_file("$RATIONALE_DATA/squad/dev.json")
        ).read_bytes()
        server.shutdown()
    assert content == versions[has_changed]
    assert (starts[1] > 100_000) != has_changed
    assert not list(Path("data").glob("*.partial*"))
