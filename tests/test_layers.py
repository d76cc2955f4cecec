"""Imports point one way: from the commands down to the device."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

import gpu_ensembles

PACKAGE = Path(gpu_ensembles.__file__).parent
LAYERS = [
    "__main__",
    "cli",
    "datasets",
    "persist",
    "analysis",
    "audit",
    "estimators",
    "dask",
    "tables",
    "training",
    "explain",
    "models",
    "noise",
    "learners",
    "data",
    "device",
]
# The catalogue imports any estimator when asked, and so ranks with the highest of them.
ALIASES = {"catalogue": "estimators"} | {
    name: home.partition(".")[0] for name, home in gpu_ensembles._HOMES.items()
}


def imported_layers(source, package):
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    # The bare package reaches every public name, as the commands do.
    paths = [[*name.split("."), "cli"] for name in names]
    return {ALIASES.get(path[1], path[1]) for path in paths if path[0] == "gpu_ensembles"}


def test_every_folder_and_module_is_ranked():
    found = {path.relative_to(PACKAGE).with_suffix("").parts[0] for path in PACKAGE.rglob("*.py")}
    assert found == {*LAYERS, "__init__", "catalogue"}


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    above = set(LAYERS[: LAYERS.index(layer)])
    upward = {}
    for path in [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]:
        package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
        if found := above & imported_layers(path.read_text("utf-8"), package):
            upward[path.name] = found
    assert upward == {}


@pytest.mark.parametrize(
    ("source", "layer"),
    [
        ("from gpu_ensembles.audit.labels import audit_labels", "audit"),
        ("import numpy, gpu_ensembles.persist.state as state", "persist"),
        ("from gpu_ensembles import analysis", "analysis"),
        ("from gpu_ensembles import RobustClassifier", "estimators"),
        ("import gpu_ensembles", "cli"),
        ("def late():\n    from ..dask import dataset", "dask"),
    ],
)
def test_every_form_of_import_is_seen(source, layer):
    assert imported_layers(source, "gpu_ensembles.data") == {layer}


def test_only_the_dask_folder_knows_of_dask():
    """The rest reaches it through `dask/dispatch.py`, and never asks what kind of table it has."""
    words = re.compile(r"^\s*(import|from) (dask|distributed)\b|is_partitioned|to_delayed", re.M)
    outside = [path for path in PACKAGE.rglob("*.py") if path.parent != PACKAGE / "dask"]
    assert [path.name for path in outside if words.search(path.read_text("utf-8"))] == []
