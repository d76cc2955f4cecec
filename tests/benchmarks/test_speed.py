"""The long benchmarks are run seldom, so they are rehearsed here at a tiny size."""

import sys

import pytest

from benchmarks.inputs.results import Result, Results
from benchmarks.inputs.timings import extrapolate


@pytest.mark.parametrize(
    ("words", "n_peer_lines"),
    [
        ("forest --only large subsampled", 3),
        ("boosting --only fixed_shape adaboost", 2),
        ("classical --only committee bayesian_voting", 4),
    ],
)
def test_each_peer_is_set_against_ours(run_benchmark, words, n_peer_lines):
    lines = run_benchmark(f"{words} --scale 0").splitlines()
    assert sum("x ours" in line and "intelex" not in line for line in lines) == n_peer_lines


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_text_times_the_audit(run_benchmark):
    assert "audit 200 texts, 4 classes" in run_benchmark("text --only ours --rows 200 --classes 4")


def test_serving_times_every_source(run_benchmark):
    printed = run_benchmark("serving --scale 0 --peers")
    for source in ("frame of strings", "array", "ONNX Runtime"):
        assert f"one row, {source}" in printed
        assert f"200 rows, {source}" in printed
    assert "SHAP values of 2 rows" in printed


def test_inputs_times_each_work(run_benchmark, monkeypatch):
    monkeypatch.setattr("benchmarks.inputs.timings.N_TREES", 4)
    names = ["many_columns", "strings", "half_missing", "duplicates"]
    words = "inputs --scale 0 --contenders ours scikit-learn --work fit predict save load --only"
    lines = run_benchmark(words, *names).splitlines()
    assert sum(line[:1] == "|" and "scikit-learn" in line for line in lines) == 4 * len(names)


@pytest.mark.parametrize(
    ("their_error", "ratio", "leader"), [(0.10, 2, ""), (0.13, 8, ""), (0.05, 2, "peer")]
)
def test_a_shallow_peer_meets_our_lower_rate_only_if_that_is_as_accurate(
    their_error, ratio, leader
):
    results = Results()
    results.add("table", "fit", "ours", Result(1, 0.10, 10_000))
    results.add("table", "fit", "ours, rate 0.2", Result(0.25, 0.13, 10_000))
    results.add("table", "fit", "lightgbm", Result(2, their_error, 10_000))
    results.add("table", "fit", "intelex", Result(9, 0.20, 10_000))
    [(found, cells)] = results.closest_peers()
    assert (found, cells[-1]) == (ratio, leader)


def test_scaling_a_peer_counts_its_fixed_cost_once():
    runs = {2: ({"fit": 12},), 6: ({"fit": 16},)}
    assert extrapolate(runs, "fit") == 110


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_scaling_prints_its_table(run_benchmark, monkeypatch):
    monkeypatch.setattr("benchmarks.speed.scaling.in_new_process", lambda call, *args: call(*args))
    assert "| forest | 100 x 20 x 3 |" in run_benchmark("scaling --only forest --scale 0.005")


def test_boosted_trees_are_timed_at_the_rounds_that_reach_the_loss(run_benchmark):
    words = "gradient-boosting --only gpu_ensembles --rows 300 --classes 3 --columns 4 --rounds 2"
    assert "6 rounds, log loss" in run_benchmark(words)
