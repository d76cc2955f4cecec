"""The GPU beside our own CPU engine, on many inputs and sizes."""

from functools import partial

from sklearn.base import clone

import gpu_ensembles as ge
from benchmarks import tables
from benchmarks.gpu.internals import BOOSTING_GPU_ROWS
from benchmarks.gpu.trees import ours
from benchmarks.harness import in_new_process, report, scaled, show, timed, timed_once

INPUTS = {
    "5 columns": (partial(tables.clusters, n_columns=5), 500_000),
    "784 columns": (tables.images, 60_000),
    "100 classes": (partial(tables.clusters, n_classes=100), 200_000),
    "strings": (tables.strings, 300_000),
    "half missing": (tables.half_missing, 300_000),
    "duplicates": (tables.duplicates, 500_000),
}


def compare(name, model, table, budget=0.3):
    """The CPU's time to fit and to predict, over the GPU's."""
    seconds = {}
    for device in ("cuda", "cpu"):
        own = clone(model).set_params(device=device)
        # A first fit of its kind compiles, and one of its size fills CuPy's pool of memory.
        n_rows = len(table.y) if device == "cuda" else 300
        own.fit(table.X[:n_rows], table.y[:n_rows]).predict(table.X_test[:n_rows])
        fit, _ = timed(partial(own.fit, table.X, table.y), budget)
        seconds[device] = fit, timed(partial(own.predict, table.X_test), budget)[0]
    for work, on_gpu, on_cpu in zip(("fit", "predict"), *seconds.values(), strict=True):
        report(f"{name}: {work}", "GPU", on_gpu, note=f"CPU {on_cpu:.3g} s, {on_cpu / on_gpu:.1f}x")


def inputs(scale):
    for name, (generate, n_rows) in INPUTS.items():
        table = generate(scaled(n_rows, scale), scaled(n_rows, scale))
        compare(f"{name}, {len(table.y):,} rows", ours(scaled(100, scale)), table)


def one_tree_at_a_time(scale):
    """Where the GPU is under 3 times as fast, "auto" should take the CPU."""
    for kind, n_rows in (
        (ge.AdaBoostClassifier, 20_000),
        (ge.AdaBoostClassifier, BOOSTING_GPU_ROWS),
        (ge.BayesianVotingClassifier, 20_000),
    ):
        table = tables.clusters(scaled(n_rows, scale, 40), scaled(100_000, scale), n_classes=4)
        model, name = kind(random_state=0, verbose=False), f"{kind.__name__}, {len(table.y):,} rows"
        compare(name, model.set_params(n_estimators=scaled(model.n_estimators, scale)), table)
        show(f'{name}: "auto" takes {model.fit(table.X, table.y).device_}; target: 3x or the CPU')


def other_ensembles(scale):
    table = tables.clusters(scaled(20_000, scale), scaled(100_000, scale), n_classes=4)
    for kind in (
        ge.RobustClassifier,
        ge.MLPEnsembleClassifier,
        ge.GradientBoostingClassifier,
        ge.RotationForestClassifier,
        ge.ClassSwitchingClassifier,
        ge.OutputCodeClassifier,
    ):
        compare(kind.__name__, kind(random_state=0, verbose=False), table)


def crossover(scale):
    """Where the GPU overtakes the CPU. With `cold_start`, this sets GPU_WORTHWHILE_WORK."""
    for n_rows in (200, 1000, 5000, 20_000, 100_000):
        table = tables.noisy_table(*[scaled(n_rows, scale, 50)] * 2)
        compare(f"{len(table.y):,} rows, 100 trees", ours(scaled(100, scale)), table)


def time_first_fit():
    X, y = ge.datasets.make_twonorm(1000, random_state=0)
    ge.SubsampledForestClassifier(2, device="cpu").fit(X, y)
    return timed_once(partial(ge.SubsampledForestClassifier(2, device="cuda").fit, X, y))[0]


def cold_start(scale):
    """Importing CuPy, starting CUDA and loading compiled kernels, once in each process."""
    report("a process's first fit, 1,000 rows", "GPU", in_new_process(time_first_fit))
