import ast
from pathlib import Path

import pytest

import gpu_ensembles

LAYERS = [
    "cli",
    "io",
    "analysis",
    "noise",
    "estimators",
    "cluster",
    "ensemble",
    "learners",
    "data",
    "device",
]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    above = tuple(f"gpu_ensembles.{name}." for name in LAYERS[: LAYERS.index(layer)])
    upward = [
        (path.name, node.module)
        for path in (Path(gpu_ensembles.__file__).parent / layer).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ImportFrom) and f"{node.module}.".startswith(above)
    ]
    assert upward == []
