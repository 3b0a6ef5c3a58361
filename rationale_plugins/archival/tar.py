"""Reads and writes the gzipped tar file of a model archive."""

import gzip
import io
import os
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rationale_plugins.common.atomic import replace_atomically


@contextmanager
def read_tar(path: str | os.PathLike) -> Iterator[tarfile.TarFile]:
    """Open `path` for extraction inside the target directory only, and verify its CRC on exit."""
    with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r:") as tar:
        tar.extraction_filter = tarfile.data_filter
        yield tar
        # `gzip` compares the CRC at the end of the stream, which `tarfile` never reaches.
        stream.seek(0, os.SEEK_END)


@contextmanager
def write_tar(path: str | os.PathLike, contents: Mapping[str, bytes]) -> Iterator[tarfile.TarFile]:
    """Write `path` atomically. `contents` replaces the data of the added members that it names."""
    # Weights compress by under 10%, and decompression would add seconds to every load.
    with (
        replace_atomically(path) as temporary_path,
        _TarWriter.open(temporary_path, "w:gz", compresslevel=0, dereference=True) as tar,
    ):
        tar.contents = contents
        yield tar


class _TarWriter(tarfile.TarFile):
    contents: Mapping[str, bytes]

    def addfile(self, tarinfo: tarfile.TarInfo, fileobj: Any = None) -> None:
        """Add a member without the name or id of its owner on the training machine."""
        tarinfo = tarinfo.replace(uid=0, gid=0, uname="", gname="", deep=False)
        if (data := self.contents.get(tarinfo.name)) is not None:
            tarinfo.size, fileobj = len(data), io.BytesIO(data)
        super().addfile(tarinfo, fileobj)
