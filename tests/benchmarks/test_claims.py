"""The rules by which the claims benchmark picks tables and gives verdicts."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from benchmarks.claims import experiments, verdicts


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
def test_verdicts(check, factor, spread, verdict):
    theirs = pd.Series([0.2] * 10)
    ours = theirs * factor * (1 + np.linspace(-spread, spread, 10))
    assert f"| {verdict} |" in getattr(verdicts, check)("claim", ours, theirs)


def test_tables_are_chosen_by_rule(tmp_path):
    table = pd.DataFrame({"x": range(20), "target": [0, 1] * 10})
    for name, each in {
        "kept": table.assign(true_target=table["target"]),
        "noisy": table.assign(true_target=0),
        "long": pd.concat([table, table]),
        "many": table.assign(target=table["x"]),
    }.items():
        each.to_csv(tmp_path / f"{name}.csv.gz", index=False)
    tables = experiments.read_tables(tmp_path, max_rows=20, max_classes=3)
    assert list(tables) == [*experiments.PROBLEMS, "kept"]
    assert list(tables["kept"][0]) == ["x"]


def test_every_experiment_can_be_judged(run_benchmark, tmp_path):
    random = np.random.RandomState(0)
    for name, experiment in experiments.EXPERIMENTS.items():
        results = pd.DataFrame(product("abc", *experiment()), columns=["table", "noise", "method"])
        for column in ("error", "test_rows", "cpu_seconds", "margin", "shape"):
            results[column] = random.rand(len(results))
        results.to_csv(tmp_path / f"{name}.csv")
    assert run_benchmark("claims --reuse --out", tmp_path).count("\n| ") == 19
    assert (tmp_path / "thesis-claims.png").exists()
