"""The accuracy benchmarks, on tables whose right answers are plain."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.accuracy.league import means

LEAGUE = """
from types import SimpleNamespace
import numpy as np

def separable():
    y = np.arange(200) % 2
    X = np.random.RandomState(0).randn(200, 2) + 10 * y[:, None]
    given = y ^ (np.arange(200) < 20)
    yield SimpleNamespace(
        table="t", noise="flips", seed=0, X_train=X, y_given=given, y_true=y, X_test=X, y_test=y
    )
"""


def test_a_table_counts_once_however_many_splits_it_has():
    results = pd.DataFrame({"table": [*"aaab"], "error": [0.1, 0.1, 0.1, 0.3]})
    found = means(results.assign(method="m", noise="none"), "error")
    assert found.loc["m", "none"] == pytest.approx(20)


def test_league_scores_against_the_true_labels(run_benchmark, tmp_path):
    league, out = tmp_path / "league.py", tmp_path / "results.csv"
    league.write_text(LEAGUE)
    run_benchmark("league --cases separable --only robust forest --out", out, league)
    results = pd.read_csv(out, index_col="method")
    assert (results["error"] < 0.05).all()
    assert results.loc["robust", "f1"] > 0.9


def test_confirmed_errors_counts_the_flagged_ones(run_benchmark, tmp_path):
    random, y = np.random.RandomState(0), np.arange(1000) % 2
    p = abs(y - random.uniform(0.01, 0.2, 1000))
    labels, probabilities = y ^ (np.arange(1000) < 50), np.column_stack([1 - p, p])
    rows = {"ids_checked": np.arange(80), "ids_errors": np.arange(25, 75)}
    np.savez(tmp_path / "set.npz", labels=labels, pred_probs=probabilities, **rows)
    printed = run_benchmark("confirmed-errors", tmp_path / "set.npz")
    assert "50% of 50 confirmed errors are flagged; 50 flags against 80 rows" in printed


def test_reviews_measure_the_rate(run_benchmark, tmp_path):
    (league := tmp_path / "league.py").write_text(LEAGUE)
    output = run_benchmark("reviews --cases separable --fit injected --seed 0", league)
    first = next(line for line in output.splitlines() if line.startswith("next"))
    assert float(first.split()[2]) < 1


def test_the_pool_benchmark_reports_size_and_precision(run_benchmark, tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.speed.pool.PREDICTED_ROWS", 300)
    (league := tmp_path / "league.py").write_text(LEAGUE)
    header, *_, means = run_benchmark(
        "pool --cases separable", league, "--only", "gpu_ensembles"
    ).splitlines()[1:]
    assert "model, MB" in header
    assert float(means.split()[-1]) == 100
