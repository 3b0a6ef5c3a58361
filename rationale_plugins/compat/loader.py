"""Applies each patch to the one AllenNLP module that needs it.

A patched module gets a private `__import__`, so no stub enters `sys.modules` and no other library
is modified.
"""

import builtins
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from rationale_plugins.compat.gc_utils import pause_gc
from rationale_plugins.compat.patches import PATCHES, Patch
from rationale_plugins.compat.stubs import DeferredImport, MissingModule, ModuleOverlay

# If one of these is being imported, a missing AllenNLP means that our installer was not run.
_DEPENDENT_PACKAGES = ("alignment", "api", "base", "commands", "graphs", "selection", "training")


def find_patched_spec(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    """Return a spec that loads module `name` from `path` with its patch, or None if it has none."""
    if name not in PATCHES:
        return None
    spec = PathFinder.find_spec(name, path)
    if spec is not None and spec.origin is not None:
        spec.loader = _PatchingLoader(name, spec.origin)
    elif name == "allennlp" and any(
        f"rationale_plugins.{package}" in sys.modules for package in _DEPENDENT_PACKAGES
    ):
        raise ModuleNotFoundError(
            "AllenNLP is not installed yet. Run: python -m rationale_plugins install", name=name
        )
    return spec


class _PatchingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        patch = PATCHES[self.name]
        if patch.optional_packages or patch.deferred_packages or patch.replacements:
            vars(module)["__builtins__"] = {**vars(builtins), "__import__": _create_importer(patch)}
        with pause_gc() if patch.pause_gc else nullcontext():
            super().exec_module(module)
        if patch.post_import:
            patch.post_import(module)


def _create_importer(patch: Patch) -> Any:
    def import_module(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        package = name.partition(".")[0]
        module: Any
        if package in patch.optional_packages and find_spec(package) is None:
            module = MissingModule(package)
        elif package in patch.deferred_packages:
            module = DeferredImport(name if fromlist else package)
        else:
            module = builtins.__import__(name, globals, locals, fromlist, level)
        if name in patch.replacements:
            return ModuleOverlay(module, patch.replacements[name]())
        return module

    return import_module
