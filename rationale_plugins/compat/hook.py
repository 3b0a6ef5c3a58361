"""The import hook that `rationale_plugins.pth` installs when Python starts.

The `allennlp` command fails on current libraries before it loads any plugin, so the patches
cannot wait for one. A program that never imports AllenNLP pays one string comparison per import.
"""

import sys

TYPE_CHECKING = False  # Importing `typing` would slow every start-up.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class AllenNlpFinder:
    """A `sys.meta_path` finder that loads AllenNLP's modules with their patches."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith("allennlp"):
            return None
        from rationale_plugins.compat.loader import find_patched_spec

        return find_patched_spec(name, path)


def activate() -> None:
    """Install the finder, unless it is already installed."""
    if not any(isinstance(finder, AllenNlpFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, AllenNlpFinder())
