"""The data directory, and on-demand download of the public datasets into it."""

import hashlib
import os
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import requests
from filelock import FileLock

from rationale_plugins.common.errors import InputError, add_error_context
from rationale_plugins.formats.download import delete_download, download_file

DATA_DIRECTORY_VARIABLE = "RATIONALE_DATA"
ERASER_URL = "https://www.eraserbenchmark.com/zipped/{name}.tar.gz"
_ERASER_FILES = {
    (name, f"{split}.jsonl")
    for name in ("fever", "multirc", "movies", "boolq")
    for split in ("train", "val", "test")
}
_SQUAD_URL = "https://rajpurkar.github.io/SQuAD-explorer/dataset"
_CODALAB_URL = "https://worksheets.codalab.org/rest/bundles/{}/contents/blob/"
_MRQA_URL = "https://s3.us-east-2.amazonaws.com/mrqa/release/v2/dev"
# The URL and the published checksum of each single-file dataset, by (directory, file name).
SINGLE_FILES = {
    ("squad", "train-v1.1.json"): (
        f"{_SQUAD_URL}/train-v1.1.json",
        "sha256:3527663986b8295af4f7fcdff1ba1ff3f72d07d61a20f487cb238a6ef92fd955",
    ),
    ("squad", "dev-v1.1.json"): (
        f"{_SQUAD_URL}/dev-v1.1.json",
        "sha256:95aa6a52d5d6a735563366753ca50492a658031da74f301ac5238b03966972c9",
    ),
    ("squad", "addsent.json"): (
        _CODALAB_URL.format("0xb765680b60c64d088f5daccac08b3905"),
        "sha256:40e3602aa5195cdacd03904a9c301ceb17ccf730cc32bd3ab998b66b4401e660",
    ),
    ("squad", "addonesent.json"): (
        _CODALAB_URL.format("0x3ac9349d16ba4e7bb9b5920e3b1af393"),
        "sha256:50420ac8d8b7547cd3715347c9a276802bc9466328ba0814adce4c20495e2889",
    ),
    ("mrqa", "BioASQ.jsonl.gz"): (
        "http://participants-area.bioasq.org/MRQA2019/",
        "md5:70752a39beb826a022ab21353cb66e54",
    ),
    **{
        ("mrqa", f"{name}.jsonl.gz"): (f"{_MRQA_URL}/{name}.jsonl.gz", checksum)
        for name, checksum in [
            ("NaturalQuestionsShort", "md5:c0347eebbca02d10d1b07b9a64efe61d"),
            ("NewsQA", "md5:5c188c92a84ddffe2ab590ac7598bde2"),
            ("TextbookQA", "md5:8b52d21381d841f8985839ec41a6c7f7"),
        ]
    },
}


def get_data_directory() -> Path:
    """Return the data directory: `$RATIONALE_DATA`, or `data` if that is unset."""
    return Path(os.environ.get(DATA_DIRECTORY_VARIABLE) or "data").expanduser()


def expand_path(path: str) -> str:
    """Expand a leading `~` or `$RATIONALE_DATA` in `path`. The variable need not be set."""
    head, _, tail = path.partition("/")
    return (
        str(get_data_directory() / tail)
        if head == f"${DATA_DIRECTORY_VARIABLE}"
        else os.path.expanduser(path)
    )


def resolve_data_file(path: str) -> str:
    """Expand `path`, and download the file first if it is a missing file of a public dataset."""
    expanded_path = expand_path(path)
    file = Path(expanded_path)
    is_in_data_directory = os.path.abspath(file.parent.parent) == os.path.abspath(
        get_data_directory()
    )
    key = file.parent.name, file.name
    if is_in_data_directory and (key in _ERASER_FILES or key in SINGLE_FILES) and not file.exists():
        fetch_dataset = _fetch_eraser if key in _ERASER_FILES else _fetch_single_file
        get_data_directory().mkdir(parents=True, exist_ok=True)
        with FileLock(get_data_directory() / f".{file.parent.name}.lock"):
            if not file.exists():
                fetch_dataset(file)
    return expanded_path


def _fetch_single_file(file: Path) -> None:
    url, expected = SINGLE_FILES[file.parent.name, file.name]
    with _download_temporarily(url, file, manual_path=file) as download_path:
        content = download_path.read_bytes()
        if content.lstrip().startswith(b"<"):
            raise InputError("the response is a web page")
        algorithm = expected.partition(":")[0]
        digest = hashlib.new(algorithm, content, usedforsecurity=False).hexdigest()
        if (actual := f"{algorithm}:{digest}") != expected:
            raise InputError(f"expected the checksum {expected}; got {actual}")
        file.parent.mkdir(exist_ok=True)
        download_path.rename(file)


def _fetch_eraser(file: Path) -> None:
    name = file.parent.name
    if (archive := get_data_directory() / f"{name}.tar.gz").exists():
        with add_error_context(str(archive)):
            _extract_archive(archive, file)
    else:
        with _download_temporarily(ERASER_URL.format(name=name), file, archive) as download_path:
            _extract_archive(download_path, file)


def _extract_archive(archive: Path, file: Path) -> None:
    name = file.parent.name
    with TemporaryDirectory(dir=get_data_directory(), prefix=f".{name}-") as temporary_directory:
        try:
            with tarfile.open(archive) as tar:
                tar.extractall(temporary_directory, filter="data")
        except (tarfile.TarError, EOFError, zlib.error) as error:
            raise InputError(f"the archive could not be extracted: {error}") from None
        if not Path(temporary_directory, name, file.name).is_file():
            raise InputError(f"the archive has no {name}/{file.name}")
        _move_missing_files(Path(temporary_directory, name), get_data_directory() / name)


@contextmanager
def _download_temporarily(url: str, file: Path, manual_path: Path) -> Iterator[Path]:
    """Download `url` and yield its temporary path, which is kept only after a network error.

    Errors name the missing `file`, and `manual_path` as the target of a manual download.
    """
    download_path = get_data_directory() / f".{manual_path.name}.partial"
    try:
        download_file(url, download_path)
        yield download_path
        delete_download(download_path)
    except (requests.RequestException, InputError) as error:
        cause = "no connection"
        if isinstance(error, InputError):
            cause = str(error)
            delete_download(download_path)
        elif error.response is not None:
            cause = f"HTTP {error.response.status_code}"
        raise InputError(
            f"{file} is missing, and {url} could not be downloaded ({cause}). "
            f"Download it manually and save it as {manual_path}"
        ) from None


def _move_missing_files(source: Path, target: Path) -> None:
    """Merge `source` into `target` without overwriting. Documents move before their annotations."""
    if not target.exists():
        source.rename(target)
    elif source.is_dir():
        for child in sorted(source.iterdir(), key=lambda path: not path.name.startswith("docs")):
            _move_missing_files(child, target / child.name)
