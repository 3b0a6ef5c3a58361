"""The build steps that `pyproject.toml` cannot express: the import hook and the config package."""

from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

HOOK = "import rationale_plugins.compat.hook as hook; hook.activate()\n"


class BuildWithImportHook(build_py):
    """Add a `.pth` file to the root of the wheel, so that uninstalling removes it too."""

    def run(self) -> None:
        super().run()
        install = self.get_finalized_command("install")
        wheel_root = Path(install.install_lib if self.editable_mode else self.build_lib)
        wheel_root.mkdir(parents=True, exist_ok=True)
        (wheel_root / "rationale_plugins.pth").write_text(HOOK)


setup(
    packages=[
        *find_packages(include=["rationale_plugins*"]),
        "rationale_plugins.training_configs",
        "rationale_plugins.training_configs.experiments",
        "rationale_plugins.training_configs.graphs",
        "rationale_plugins.training_configs.my_data",
        "rationale_plugins.training_configs.presets",
        "rationale_plugins.training_configs.quick",
    ],
    package_dir={"rationale_plugins.training_configs": "training_configs"},
    package_data={"": ["*.jsonnet", "*.libsonnet", "*.html", "*.css", "*.js", "py.typed"]},
    cmdclass={"build_py": BuildWithImportHook},
)
