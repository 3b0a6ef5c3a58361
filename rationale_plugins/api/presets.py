"""Models that need no training: the presets, and Hugging Face checkpoints that use their method."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from allennlp.common import Params
from allennlp.data import DatasetReader, Vocabulary
from allennlp.models import Model, archival

from rationale_plugins.archival import archives
from rationale_plugins.common import configs
from rationale_plugins.common.errors import InputError
from rationale_plugins.common.readers import read_archived_config
from rationale_plugins.encoding import checkpoints

PRESET_NAMES = ("claims", "responses", "questions")
_LOCAL_PREFIXES = ("runs/", "/", ".", "~")

type Overrides = str | Mapping[str, Any]


def load_archive(
    source: str | os.PathLike,
    cuda_device: int = -1,
    overrides: Overrides = "",
    weights_file: str | None = None,
) -> archival.Archive:
    """Extend upstream's `load_archive`, so that `source` may also be a preset or a checkpoint."""
    source = os.fspath(source)
    if (config := _load_preset_config(source, overrides)) is None:
        with archives.translate_archive_errors(source):
            return archival.load_archive(source, cuda_device, overrides, weights_file)
    if weights_file:
        raise InputError(f"--weights-file requires an archive; {source} has its own weights")
    blocks = config.duplicate()
    model = Model.from_params(blocks["model"], vocab=Vocabulary()).eval()
    reader = DatasetReader.from_params(blocks["dataset_reader"])
    model = model.cuda(cuda_device) if cuda_device >= 0 else model
    return archival.Archive(model, config, reader, reader, None)


def read_model_config(source: str) -> dict[str, Any]:
    """Return the config of `source`, which is anything that `load_archive` accepts."""
    config = _load_preset_config(source, "")
    return read_archived_config(source) if config is None else config.params


def _load_preset_config(source: str, overrides: Overrides) -> Params | None:
    """Return the config that builds `source`, or None if it is an archive or a run directory."""
    path = Path(source).expanduser()
    if "://" in source or path.is_file() or (path / "vocabulary").is_dir():
        return None
    overrides = configs.parse_override_argument(overrides)
    # A directory of data with a preset's name is not a model, so it does not hide the preset.
    if source in PRESET_NAMES and not (path / "config.json").is_file():
        return configs.load_config(f"presets/{source}", overrides)
    if not path.exists() and (archives.is_archive(source) or source.startswith(_LOCAL_PREFIXES)):
        raise archives.create_missing_archive_error(path)
    try:
        architectures = checkpoints.load_config(source).architectures or ()
    except InputError as error:
        raise InputError(
            f"{source} is not a run directory, an archive, a preset ({', '.join(PRESET_NAMES)}) "
            f"or a Hugging Face checkpoint: {error}"
        ) from None
    is_qa = any("ForQuestionAnswering" in name for name in architectures)
    config_name = "presets/questions" if is_qa else "presets/claims"
    return configs.load_config(config_name, {"settings.encoder": source, **overrides})
