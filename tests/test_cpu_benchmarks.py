"""The long benchmarks are run seldom, so they are rehearsed here at a tiny size."""

import importlib
import sys
from pathlib import Path

import pytest


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    monkeypatch.setattr("harness.MOST_RUNS", 1)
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


def test_the_verdict_passes_over_a_less_accurate_peer_unless_it_was_scaled(benchmark):
    module = benchmark("standings")
    standings = module.Standings()
    standings.add("table", "fit", "ours", module.Result(1, 0.10, 10_000))
    standings.add("table", "fit", "rough", module.Result(0.5, 0.12, 10_000))
    standings.add("table", "fit", "scaled", module.Result(3, 0.20, 10_000, scaled=True))
    standings.add("table", "fit", "slow", module.Result(9, 0.10, 10_000))
    [(ratio, cells)] = standings.verdicts()
    assert ratio == 3
    assert cells[-1].startswith("rough")


def test_scaling_a_peer_counts_its_fixed_cost_once(benchmark, monkeypatch):
    monkeypatch.setattr("contests.N_TREES", 100)
    runs = {2: ({"fit": 12},), 6: ({"fit": 16},)}
    assert benchmark("contests").extrapolate(runs, "fit") == 110


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_scaling_prints_its_table(benchmark, monkeypatch, capsys):
    monkeypatch.setattr("scaling.in_new_process", lambda function, *args: function(*args))
    benchmark("scaling").main(["--only", "forest", "--scale", "0.005"])
    assert "| forest | 100 x 20 x 3 |" in capsys.readouterr().out
