"""The SVM ensemble on the GPU."""

from functools import partial

import numpy as np

from benchmarks.harness import report, scaled, timed, timed_once
from benchmarks.tables import noisy_table
from gpu_ensembles import SVMEnsembleClassifier


def ours(scale, **options):
    """At `scale` 1 these are the defaults. Far below it, the search shrinks too."""
    search = {"n_searches": 1, "C": [1], "gamma": [0.01, 0.1]} if scale < 0.01 else {}
    options = (
        {"n_estimators": scaled(501, scale), "max_rows": scaled(5000, scale)} | search | options
    )
    return SVMEnsembleClassifier(device="cuda", random_state=0, verbose=False, **options)


def time_fit(model, table):
    """The seconds of a fit, after one of a few members that compiles its kernels."""
    ours(0.004).fit(table.X, table.y).predict(table.X[:40])
    return timed(partial(model.fit, table.X, table.y))[0]


def svm(scale):
    n_rows, model = scaled(10_000, scale, 40), ours(scale)
    table = noisy_table(n_rows, n_rows, 50)
    work = f"POSE, {n_rows:,} x 50, {model.n_estimators} SVMs"
    seconds = time_fit(model, table)
    report(work, "gpu_ensembles", seconds, table.error(model), note="target on an H100: 1.2 s")
    seconds, _ = timed(partial(model.predict, table.X_test))
    report(f"predict {n_rows:,} rows", "gpu_ensembles", seconds)


def large_svm(scale):
    n_rows, n_part, model = round(1_000_000 * scale), scaled(20_000, scale, 40), ours(scale)
    table = noisy_table(n_rows, n_part)
    work = f"POSE, {n_rows:,} x 28, {model.n_estimators} SVMs"
    seconds = time_fit(model, table)
    report(work, "gpu_ensembles", seconds, table.error(model), note="target on an H100: 20 s")

    # libsvm would take many minutes over this grid, so the lone SVM comes from our solver, which
    # the tests hold to libsvm's. Choosing by test error favours it.
    errors, seconds = [], []
    for cost, gamma in [(c, g) for c in (0.5, 2) for g in (2**-5, 2**-4, 2**-3)]:
        options = {"n_estimators": 1, "sampling_rate": 1, "max_rows": None, "engine": "native"}
        lone = ours(scale, C=cost, gamma=gamma, **options)
        seconds.append(timed_once(partial(lone.fit, table.X[:n_part], table.y[:n_part]))[0])
        errors.append(table.error(lone))
    work, note = f"one SVM on {n_part:,} of the rows", "target: POSE's error is no higher"
    report(work, "best of 6 settings", np.sum(seconds), min(errors), note=note)
