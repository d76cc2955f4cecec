"""The rules by which benchmarks/claims.py picks tables and gives verdicts."""

import importlib
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module


@pytest.mark.parametrize(
    ("check", "factor", "spread", "verdict"),
    [
        ("lower", 0.9, 0.01, "holds"),
        ("lower", 1.1, 0.01, "fails"),
        ("lower", 1, 0.01, "not shown"),
        ("matches", 1, 0.01, "holds"),
        ("matches", 1.2, 0.01, "fails"),
        ("matches", 1, 0.9, "not shown"),
        ("far_cheaper", 0.1, 0.01, "holds"),
        ("far_cheaper", 0.5, 0.01, "fails"),
    ],
)
def test_verdicts(load, check, factor, spread, verdict):
    theirs = pd.Series([0.2] * 10)
    ours = theirs * factor * (1 + np.linspace(-spread, spread, 10))
    assert f"| {verdict} |" in getattr(load("claim_verdicts"), check)("claim", ours, theirs)


def test_tables_are_chosen_by_rule(load, tmp_path):
    table = pd.DataFrame({"x": range(20), "target": [0, 1] * 10})
    for name, each in {
        "kept": table.assign(true_target=table["target"]),
        "noisy": table.assign(true_target=0),
        "long": pd.concat([table, table]),
        "many": table.assign(target=table["x"]),
    }.items():
        each.to_csv(tmp_path / f"{name}.csv.gz", index=False)
    claims = load("claims")
    tables = claims.read_tables(tmp_path, most_rows=20, most_classes=3)
    assert list(tables) == [*claims.PROBLEMS, "kept"]
    assert list(tables["kept"][0]) == ["x"]


def test_every_experiment_can_be_judged(load, tmp_path, capsys):
    claims, random = load("claims"), np.random.RandomState(0)
    for name, experiment in claims.EXPERIMENTS.items():
        results = pd.DataFrame(product("abc", *experiment()), columns=["table", "noise", "method"])
        for column in ("error", "test_rows", "cpu_seconds", "margin", "shape"):
            results[column] = random.rand(len(results))
        results.to_csv(tmp_path / f"{name}.csv")
    claims.main(["--reuse", "--out", str(tmp_path)])
    assert capsys.readouterr().out.count("\n| ") == 19
    assert (tmp_path / "thesis-claims.png").exists()
