"""GPU time is scarce, so the script that spends it is rehearsed on the emulator."""

import importlib
from pathlib import Path

from tests.devices import emulator

SLOW_OR_REAL = ("tests", "sanitizer", "cuml", "xgboost", "cold_start", "inputs", "other_ensembles")


def test_gpu_check_runs_every_benchmark(monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    gpu_check = importlib.import_module("gpu_check")
    monkeypatch.setattr("harness.MAX_RUNS", 1)
    rows = [name for name in gpu_check.ROWS if name not in SLOW_OR_REAL]
    with emulator():
        assert gpu_check.main(["--scale", "0.0002", "--only", *rows]) == 0
    assert "grow_subtrees" in capsys.readouterr().out
