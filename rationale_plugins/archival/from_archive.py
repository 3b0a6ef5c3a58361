"""Makes a run whose model has type `from_archive` independent of the source archive."""

import json
import shutil
from pathlib import Path
from typing import Any

from allennlp.common.file_utils import cached_path
from allennlp.data import Vocabulary

from rationale_plugins.archival import archives, bundle
from rationale_plugins.common.atomic import replace_atomically


def find_source_directory(config: dict[str, Any]) -> Path | None:
    """Return the extracted source of a `from_archive` model in `config`, if it has a bundle."""
    match config.get("model"):
        case {"type": "from_archive", "archive_file": str(source)}:
            path = Path(cached_path(source))
            directory = path if path.is_dir() else archives.extract_archive(str(path))
            return directory if (directory / bundle.DIRECTORY_NAME).is_dir() else None
    return None


def inline_model_config(config: dict[str, Any]) -> dict[str, Any]:
    """Return `config` with a `from_archive` block replaced by the source's `model` block."""
    if (source_directory := find_source_directory(config)) is None:
        return config
    return config | {"model": json.loads((source_directory / "config.json").read_bytes())["model"]}


def copy_source_bundle(run_directory: Path) -> Path | None:
    """Copy the source's encoder files into `run_directory`, and return the source, if any."""
    if not (config_path := run_directory / "config.json").exists():
        return None
    if source_directory := find_source_directory(json.loads(config_path.read_bytes())):
        shutil.copytree(
            source_directory / bundle.DIRECTORY_NAME,
            run_directory / bundle.DIRECTORY_NAME,
            ignore=shutil.ignore_patterns("annotator-*"),
            dirs_exist_ok=True,
        )
    return source_directory


def inline_source_archive(run_directory: Path) -> None:
    """Copy the source's encoder files, vocabulary and `model` block into `run_directory`."""
    if (source_directory := copy_source_bundle(run_directory)) is None:
        return
    # AllenNLP saves the new data's vocabulary, but the model uses the source's indices. Embeddings
    # grow with the new tokens; an output layer, whose namespace is not padded, does not.
    vocabulary = Vocabulary.from_files(source_directory / "vocabulary")
    data_vocabulary = Vocabulary.from_files(run_directory / "vocabulary")
    for namespace in data_vocabulary.get_namespaces():
        tokens = data_vocabulary.get_token_to_index_vocabulary(namespace)
        if data_vocabulary._padding_token in tokens:
            vocabulary.add_tokens_to_namespace(list(tokens), namespace)
    shutil.rmtree(run_directory / "vocabulary")
    vocabulary.save_to_files(str(run_directory / "vocabulary"))
    config = json.loads((run_directory / "config.json").read_bytes())
    with replace_atomically(run_directory / "config.json") as temporary_path:
        temporary_path.write_text(json.dumps(inline_model_config(config), indent=4))
