"""Removes the training machine's paths from an archived config, and redirects it to the bundle."""

import json
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rationale_plugins.archival import bundle
from rationale_plugins.common.config_values import iterate_strings

logger = logging.getLogger(__name__)

_READER_KEYS = ("dataset_reader", "validation_dataset_reader")
# allennlp-models' classes load their encoder by name, from any of these parameters.
UPSTREAM_MODEL_TYPES = ("srl_bert", "coref")
UPSTREAM_ENCODER_KEYS = ("model_name", "bert_model", "bert_model_name")


def get_portable_files(run_directory: Path) -> dict[str, bytes]:
    """Return the run's JSON configs without absolute paths, by their name in the archive."""
    config = json.loads((run_directory / "config.json").read_bytes())
    _strip_config_paths(config, run_directory)
    files = {"config.json": config}
    # Hugging Face checkpoints record where they were loaded from.
    for path in run_directory.glob(f"{bundle.DIRECTORY_NAME}/*/*config.json"):
        values = json.loads(path.read_bytes())
        for keys, parent in iterate_strings(values):
            if str(keys[-1]).endswith(("_file", "name_or_path")):
                parent[keys[-1]] = bundle.strip_absolute_path(parent[keys[-1]])
        files[path.relative_to(run_directory).as_posix()] = values
    return {name: json.dumps(values, indent=2).encode() for name, values in files.items()}


def redirect_to_bundle(config: dict[str, Any], run_directory: str) -> None:
    """Point each parameter of `config` that loads the main encoder by name at its bundled copy."""
    if (encoder_directory := bundle.find_component(run_directory, bundle.MAIN_ENCODER)) is None:
        return
    for keys, block in list(_iterate_encoder_names(config)):
        if keys[-1] == "bert_model":
            block["bert_model"] = json.loads(Path(encoder_directory, "config.json").read_bytes())
        else:
            block[keys[-1]] = encoder_directory
            if keys[0] == "model":
                block["load_weights"] = False


def _iterate_encoder_names(config: dict[str, Any]) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Yield the parameters outside an `encoder` block that name the main encoder."""
    values = {keys: parent[keys[-1]] for keys, parent in iterate_strings(config)}
    is_upstream_model = values.get(("model", "type")) in UPSTREAM_MODEL_TYPES
    encoder_name = values.get(("model", bundle.MAIN_ENCODER, "model_name"))
    for keys, parent in iterate_strings(config):
        if is_upstream_model and keys[-1] in UPSTREAM_ENCODER_KEYS:
            yield keys, parent
        elif keys[0] in _READER_KEYS and keys[1:] == ("model_name",):
            # A user's reader may name another tokenizer, which is not bundled.
            is_builtin_reader = parent.get("type") == "sentence_candidates"
            if is_builtin_reader or values[keys] == encoder_name:
                yield keys, parent


def _strip_config_paths(config: dict[str, Any], run_directory: Path) -> None:
    """Strip each absolute path, unless loading the archive reads from it."""
    bundled_keys = set()
    if bundle.find_component(run_directory, bundle.MAIN_ENCODER):
        bundled_keys = {keys for keys, _ in _iterate_encoder_names(config)}
    for keys, parent in iterate_strings(config):
        key, value = keys[-1], parent[keys[-1]]
        if bundle.strip_absolute_path(value) == value:
            continue
        annotator_filename = bundle.get_annotator_filename(value)
        if keys in bundled_keys or not _is_read_at_load(keys, run_directory):
            parent[key] = bundle.strip_absolute_path(value)
        elif key == "archive" and bundle.find_component(run_directory, annotator_filename):
            parent[key] = annotator_filename
        elif keys[-2:] == ("graphs", "cache"):
            parent[key] = None
        elif os.path.exists(value):
            name = ".".join(map(str, keys))
            logger.warning("The archive does not contain %s=%s, and loads it by path", name, value)


def _is_read_at_load(keys: tuple[Any, ...], run_directory: Path) -> bool:
    match keys:
        case ("model", component, "model_name" | "start_from"):
            return bundle.find_component(run_directory, component) is None
        case ("model", *_):
            # `Model.load` deletes these two parameters.
            return "initializer" not in keys and "pretrained_file" not in keys
    return keys[0] in _READER_KEYS
