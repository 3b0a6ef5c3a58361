"""The bundle: the directory of encoder configs, tokenizers and annotator archives in a run.

It makes an archive self-contained. The encoders' weights are in the model's state dict.
"""

import hashlib
import json
import os
import re
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any

from transformers import AutoTokenizer

from rationale_plugins.archival import archives
from rationale_plugins.common.atomic import replace_atomically
from rationale_plugins.common.errors import InputError

DIRECTORY_NAME = "rationale_plugins"
FORMAT_VERSION = 1
# The component name of the model's main encoder. A second encoder, such as a QA model, has another.
MAIN_ENCODER = "encoder"


def resolve_source(
    model_name: str, serialization_dir: str | None, component: str = MAIN_ENCODER
) -> str:
    """Return where to load `model_name`'s config or tokenizer: the run's bundled copy, if any."""
    if serialization_dir is not None and (
        bundled_path := find_component(serialization_dir, component)
    ):
        return bundled_path
    if not archives.is_archive(model_name):
        return model_name
    if (bundled_path := find_component(archives.extract_archive(model_name), MAIN_ENCODER)) is None:
        raise InputError(f"{model_name} is not an archive of a rationale_plugins model")
    return bundled_path


def find_component(run_directory: str | Path, component: str) -> str | None:
    """Return the path of a bundled `component`, or None. Refuse a bundle of a newer format."""
    if not (format_path := Path(run_directory, DIRECTORY_NAME, "format.json")).is_file():
        return None
    if (version := json.loads(format_path.read_bytes())["version"]) > FORMAT_VERSION:
        raise InputError(
            f"this archive has format {version}, and this release reads up to {FORMAT_VERSION}; "
            "upgrade rationale_plugins"
        )
    return str(path) if (path := Path(run_directory, DIRECTORY_NAME, component)).exists() else None


def write_format_version(serialization_dir: str | Path) -> None:
    """Create the bundle in `serialization_dir`, and record `FORMAT_VERSION` in it."""
    with replace_atomically(
        Path(serialization_dir, DIRECTORY_NAME, "format.json")
    ) as temporary_path:
        temporary_path.write_text(json.dumps({"version": FORMAT_VERSION}))


def save_encoder_files(
    tokenizer_source: str, config: Any, serialization_dir: str | Path, component: str = MAIN_ENCODER
) -> None:
    """Bundle an encoder's `config` and tokenizer atomically, even with concurrent writers."""
    if (target := Path(serialization_dir, DIRECTORY_NAME, component)).exists():
        return
    write_format_version(serialization_dir)
    with TemporaryDirectory(dir=serialization_dir, prefix=".partial-") as temporary_directory:
        temporary_path = Path(temporary_directory, component)
        config.save_pretrained(temporary_path)
        AutoTokenizer.from_pretrained(tokenizer_source).save_pretrained(temporary_path)
        try:
            temporary_path.rename(target)
        except OSError:
            if not target.exists():
                raise


def get_annotator_filename(archive: str) -> str:
    """Return the bundled name of an annotator's `archive`, which may already be such a name.

    The name depends on the config's value, so an override of that value bypasses the bundled copy.
    """
    if re.fullmatch(r"annotator-[0-9a-f]{16}\.tar\.gz", archive):
        return archive
    return f"annotator-{hashlib.sha256(archive.encode()).hexdigest()[:16]}.tar.gz"


def strip_absolute_path(value: str) -> str:
    """Return the last component of `value` if it is an absolute path, and otherwise `value`."""
    return (os.path.isabs(value) and PurePath(value).name) or value
