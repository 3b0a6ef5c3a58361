"""Resumable HTTP downloads."""

from http import HTTPStatus
from pathlib import Path

import requests
from tqdm import tqdm

_TIMEOUT_SECONDS = 30


def download_file(url: str, target: Path) -> None:
    """Download `url` to `target`, resuming a partial download if the remote file is unchanged."""
    version_path = _get_version_path(target)
    # Byte ranges refer to the encoded content, so content encoding is disabled.
    headers, offset = {"Accept-Encoding": "identity"}, 0
    if target.exists() and version_path.exists() and (version := version_path.read_text()):
        # The last byte is requested again, because a range that starts at the end is an error.
        offset = max(target.stat().st_size - 1, 0)
        headers |= {"Range": f"bytes={offset}-", "If-Range": version}
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            offset = 0
            target.write_bytes(b"")
            version_path.write_text(
                response.headers.get("ETag") or response.headers.get("Last-Modified", "")
            )
        content_length = int(response.headers.get("Content-Length", 0))
        total = offset + content_length if content_length else None
        with (
            target.open("r+b") as file,
            tqdm(desc=url, initial=offset, total=total, unit="B", unit_scale=True) as progress,
        ):
            file.seek(offset)
            for chunk in response.iter_content(1 << 16):
                progress.update(file.write(chunk))


def delete_download(target: Path) -> None:
    """Delete `target` and the version file that `download_file` keeps next to it."""
    for path in (target, _get_version_path(target)):
        path.unlink(missing_ok=True)


def _get_version_path(target: Path) -> Path:
    return target.with_name(f"{target.name}.version")
