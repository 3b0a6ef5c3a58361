"""Locating, bundling and loading the AllenNLP archive of an SRL or coreference annotator."""

import os
import shutil
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from allennlp.common.file_utils import cached_path
from allennlp.models.archival import CONFIG_NAME, archive_model, get_weights_path, load_archive

from rationale_plugins.archival import archives, bundle
from rationale_plugins.common.atomic import replace_atomically
from rationale_plugins.common.devices import resolve_cuda_device
from rationale_plugins.common.errors import InputError
from rationale_plugins.encoding.module_replacement import replace_modules
from rationale_plugins.encoding.precision import validate_precision
from rationale_plugins.formats import data_directory
from rationale_plugins.graphs.identity import compute_digest, list_files


class ArchivedModel:
    """A model of type `model_type` in `archive`, which is a file, a run directory or a URL.

    A copy that is bundled in `serialization_dir` takes precedence.
    """

    def __init__(
        self,
        archive: str,
        model_type: str,
        precision: str,
        cuda_device: int | None,
        serialization_dir: str | None = None,
    ) -> None:
        self._archive = archive
        self._model_type = model_type
        self._precision = validate_precision(precision)
        self._cuda_device = cuda_device
        self._filename = bundle.get_annotator_filename(archive)
        if serialization_dir and (
            bundled := bundle.find_component(serialization_dir, self._filename)
        ):
            self._path = archives.copy_to_temporary_directory(Path(bundled))

    def save_bundle(self, serialization_dir: str) -> None:
        """Copy the archive into the bundle of `serialization_dir`, unless it is a URL."""
        if "://" in self._archive or bundle.find_component(serialization_dir, self._filename):
            return
        with replace_atomically(
            Path(serialization_dir, bundle.DIRECTORY_NAME, self._filename)
        ) as temporary_path:
            if self._path.is_dir():
                weights_path = os.path.abspath(get_weights_path(self._path))
                archive_model(self._path, weights_path, temporary_path, [bundle.DIRECTORY_NAME])
            else:
                shutil.copyfile(self._path, temporary_path)

    def compute_identity(self) -> str:
        """Return the digest of the model's files, followed by the precision."""
        path, files = self._path, [self._path]
        if path.is_dir():
            files = [path / CONFIG_NAME, Path(get_weights_path(path))]
            files += list_files(path / "vocabulary")
        return f"{compute_digest(files)} {self._precision}"

    def load_model_and_reader(self) -> tuple[Any, Any]:
        """Return the model, with the fast encoder, and its validation dataset reader."""
        # Loading initializes weights randomly, which must not change a training run's RNG state.
        with archives.translate_archive_errors(self._archive), torch.random.fork_rng([]):
            archive = load_archive(self._path, resolve_cuda_device(self._cuda_device))
        if (model_type := archive.config["model"]["type"]) != self._model_type:
            raise InputError(f"{self._archive} has type {model_type!r}, not {self._model_type!r}")
        replace_modules(archive.model, self._precision)
        return archive.model.eval(), archive.validation_dataset_reader

    @cached_property
    def _path(self) -> Path:
        source = data_directory.expand_path(self._archive)
        if "://" in source:
            try:
                return Path(cached_path(source))
            except OSError as error:
                raise InputError(
                    f"{source} could not be downloaded ({type(error).__name__}). Download it "
                    "manually and set `archive` to its path, or train a model: see docs/graphs.md"
                ) from None
        path = Path(source)
        if not (path.is_file() or Path(get_weights_path(path)).is_file()):
            raise archives.create_missing_archive_error(path)
        return path
