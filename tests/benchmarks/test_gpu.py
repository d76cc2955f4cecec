"""GPU time is scarce, so the benchmark that spends it is rehearsed on the emulator."""

import pytest

from benchmarks.__main__ import main
from benchmarks.gpu.check import PARTS
from tests.devices import HAS_GPU, emulator

SLOW_OR_REAL = ("tests", "sanitizer", "cuml", "xgboost", "cold_start", "inputs", "other_ensembles")


def test_the_gpu_check_runs_every_part(run_benchmark):
    names = [part.__name__ for part in PARTS if part.__name__ not in SLOW_OR_REAL]
    with emulator():
        printed = run_benchmark("gpu --scale 0.0002 --only", *names)
    assert "grow_subtrees" in printed
    assert "kernels: each one ran" in printed
    assert printed.count('"auto" takes cpu') == 2 * 3


def test_parts_that_time_does_not_allow_are_named(run_benchmark):
    with emulator():
        assert "pass --only svm audit" in run_benchmark("gpu --minutes 0 --only svm audit")


@pytest.mark.skipif(HAS_GPU, reason="needs a machine without a GPU")
def test_without_a_gpu_it_says_why():
    assert main(["gpu"]).startswith("There is no GPU to check.")
