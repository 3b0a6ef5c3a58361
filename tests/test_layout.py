"""The layering of the package, as `docs/architecture.md` states it."""

import ast
from functools import cache

import pytest
from tiny import ROOT

PACKAGE = ROOT / "rationale_plugins"
# A layer imports only from itself and from later entries. The package root is above all layers.
LAYERS = [
    "commands",
    "server",
    "api",
    "experiments",
    "report",
    "analysis",
    "verification",
    "selection",
    "alignment",
    "retrieval",
    "graphs",
    "training",
    "base",
    "archival",
    "encoding",
    "formats",
    "common",
    "compat",
]
INFERENCE_LAYERS = LAYERS[LAYERS.index("server") : LAYERS.index("training")]
INFERENCE_LAYERS.remove("experiments")
FORBIDDEN_IMPORTS = [
    ("selection", "alignment"),
    *((layer, "training") for layer in INFERENCE_LAYERS),
    *(("formats", library) for library in ("torch", "allennlp", "transformers")),
    *((f"{task}/modules", "allennlp") for task in ("verification", "selection", "alignment")),
]


@cache
def find_imports(directory):
    """Return (file, layer or library) for each import in `directory`, also inside functions."""
    imports = set()
    for path in (PACKAGE / directory).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"relative import in {path}"
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                names = (prefix + alias.name for alias in node.names)
                imports |= {
                    (path.name, name.removeprefix("rationale_plugins.").split(".")[0])
                    for name in names
                }
    return imports


def test_every_subpackage_is_a_layer():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_imports_no_higher_layer(layer):
    higher_layers = LAYERS[: LAYERS.index(layer)]
    assert not [(file, target) for file, target in find_imports(layer) if target in higher_layers]


@pytest.mark.parametrize(("directory", "forbidden"), FORBIDDEN_IMPORTS)
def test_directory_has_no_forbidden_import(directory, forbidden):
    assert not [file for file, target in find_imports(directory) if target == forbidden]
