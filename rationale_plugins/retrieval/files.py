"""Lists the documents in a directory, and the entries that are not read."""

import os
from pathlib import Path
from typing import NamedTuple

from rationale_plugins.retrieval.extraction import SUFFIXES

UNSUPPORTED_TYPE = f"the suffix is not one of {', '.join(SUFFIXES)}"
HIDDEN_ENTRY = "hidden or temporary"


class Listing(NamedTuple):
    """The entries of a directory, by relative path with forward slashes."""

    # For each document, a string that changes whenever the file does.
    signatures: dict[str, str]
    skip_reasons: dict[str, str]


def list_files(directory: Path) -> Listing:
    """List `directory`, a resolved path, recursively. No link is followed out of it."""
    listing = Listing({}, {})
    prefixes = [""]
    while prefixes:
        prefix = prefixes.pop()
        try:
            entries = list(os.scandir(directory / prefix))
        except OSError as error:
            listing.skip_reasons[prefix or "./"] = str(error.strerror)
            continue
        for entry in entries:
            name = prefix + entry.name
            try:
                if reason := _get_skip_reason(entry, directory):
                    listing.skip_reasons[name] = reason
                elif entry.is_dir():
                    prefixes.append(f"{name}/")
                else:
                    status = entry.stat()
                    fields = status.st_size, status.st_mtime_ns, status.st_ctime_ns
                    listing.signatures[name] = str(fields)
            except OSError as error:
                listing.skip_reasons[name] = str(error.strerror)
    return listing


def _get_skip_reason(entry: os.DirEntry[str], directory: Path) -> str | None:
    if entry.name.startswith((".", "~$")):
        return HIDDEN_ENTRY
    if any("\ud800" <= character <= "\udfff" for character in entry.name):
        return "the name is not UTF-8"
    if entry.is_symlink():
        if not Path(entry).resolve(strict=True).is_relative_to(directory):
            return "a link that leaves the directory"
        if entry.is_dir():
            return "a link to a directory"
    if entry.is_dir():
        return None
    if not entry.name.lower().endswith(SUFFIXES):
        return UNSUPPORTED_TYPE
    return None if entry.is_file() else "not a regular file"
