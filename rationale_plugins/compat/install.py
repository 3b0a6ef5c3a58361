"""Installs what `pyproject.toml` cannot list: AllenNLP without its pins, and a spaCy model."""

import shutil
import subprocess
import sys
import sysconfig
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

# Their version caps exclude current torch, transformers, huggingface_hub and filelock.
ALLENNLP_VERSIONS = {"allennlp": "2.10.1", "allennlp-models": "2.10.1", "cached-path": "1.8.10"}
SPACY_MODEL = "en_core_web_sm"


def install_dependencies() -> None:
    """Install whichever of `ALLENNLP_VERSIONS` and `SPACY_MODEL` is missing, or exit with 1."""
    requirements = [
        f"{name}=={version}"
        for name, version in ALLENNLP_VERSIONS.items()
        if _get_version(name) != version
    ]
    if requirements:
        _run_command(*_get_install_command(), "--no-deps", *requirements)
    if find_spec(SPACY_MODEL) is None:
        if conda := shutil.which("micromamba") or shutil.which("conda"):
            _copy_spacy_model_from_conda_forge(conda)
        else:
            _run_command(sys.executable, "-m", "spacy", "download", SPACY_MODEL)
    print("AllenNLP and spaCy's English model are installed.")


def _get_version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def _get_install_command() -> list[str]:
    if find_spec("pip") is not None:
        return [sys.executable, "-m", "pip", "install"]
    if uv := shutil.which("uv"):
        return [uv, "pip", "install", "--python", sys.executable]
    sys.exit("error: this environment has no pip, and uv is not on PATH; install either")


def _copy_spacy_model_from_conda_forge(conda: str) -> None:
    """Copy the package to site-packages. It is pure Python, so it works outside conda too."""
    site_packages = Path(sysconfig.get_path("purelib"))
    with TemporaryDirectory(dir=site_packages) as temporary_directory:
        prefix = Path(temporary_directory, "env")
        copy_flag = "--copy" if Path(conda).stem == "conda" else "--always-copy"
        command = [conda, "create", "--prefix", str(prefix), "--yes", "--quiet", "--no-deps"]
        command += [copy_flag, "--override-channels", "-c", "conda-forge"]
        _run_command(*command, f"spacy-model-{SPACY_MODEL}=3.8")
        init_path = next(prefix.glob(f"**/{SPACY_MODEL}/__init__.py"), None)
        if init_path is None:
            sys.exit(f"error: {conda} did not provide {SPACY_MODEL}")
        # The importable directory moves last, so an interrupted install is repeated.
        for source in sorted(init_path.parents[1].glob(f"{SPACY_MODEL}*"), reverse=True):
            shutil.rmtree(site_packages / source.name, ignore_errors=True)
            source.rename(site_packages / source.name)


def _run_command(*command: str) -> None:
    if exit_code := subprocess.run(command, check=False).returncode:
        sys.exit(f"error: `{' '.join(command)}` failed with exit code {exit_code}")
