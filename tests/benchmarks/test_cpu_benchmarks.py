"""The long benchmarks are run seldom, so they are rehearsed here at a tiny size."""

import importlib
import sys
from pathlib import Path

import pytest


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    monkeypatch.setattr("harness.MAX_RUNS", 1)
    monkeypatch.setattr("contests.N_TREES", 4)
    monkeypatch.setattr("everywhere.TEST_ROWS", 0)
    return importlib.import_module


def test_everywhere_times_each_work(benchmark, capsys):
    everywhere = benchmark("everywhere")
    rows = ["many_columns", "strings", "half_missing", "duplicates"]
    options = "--scale 0 --contenders ours scikit-learn --work fit predict save load --only"
    standings = everywhere.main([*options.split(), *rows])
    assert "FAILED" not in capsys.readouterr().out
    assert len(standings.rows) == 4 * len(rows)
    assert all(list(row) == ["ours", "scikit-learn"] for row in standings.rows.values())


@pytest.mark.parametrize(
    ("their_error", "ratio", "leader"), [(0.10, 2, ""), (0.13, 8, ""), (0.05, 2, "peer")]
)
def test_a_shallow_peer_meets_our_lower_rate_only_if_that_is_as_accurate(
    benchmark, their_error, ratio, leader
):
    module = benchmark("standings")
    standings = module.Standings()
    standings.add("table", "fit", "ours", module.Result(1, 0.10, 10_000))
    standings.add("table", "fit", "ours, rate 0.2", module.Result(0.25, 0.13, 10_000))
    standings.add("table", "fit", "lightgbm", module.Result(2, their_error, 10_000))
    standings.add("table", "fit", "intelex", module.Result(9, 0.20, 10_000))
    [(found, cells)] = standings.issues()
    assert (found, cells[-1]) == (ratio, leader)


def test_scaling_a_peer_counts_its_fixed_cost_once(benchmark, monkeypatch):
    monkeypatch.setattr("contests.N_TREES", 100)
    runs = {2: ({"fit": 12},), 6: ({"fit": 16},)}
    assert benchmark("contests").extrapolate(runs, "fit") == 110


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_scaling_prints_its_table(benchmark, monkeypatch, capsys):
    monkeypatch.setattr("scaling.in_new_process", lambda function, *args: function(*args))
    benchmark("scaling").main(["--only", "forest", "--scale", "0.005"])
    assert "| forest | 100 x 20 x 3 |" in capsys.readouterr().out
