"""The tree ensembles and the audit on the GPU."""

import functools
import importlib.util
from collections import Counter
from functools import partial

import joblib
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier

from benchmarks.gpu.internals import watching_launches
from benchmarks.harness import report, scaled, timed, timed_once
from benchmarks.speed.audit import our_scores, report_detection
from benchmarks.tables import noisy_table
from gpu_ensembles import SubsampledForestClassifier, VoteBoostingClassifier


@functools.cache
def large_table(scale):
    n_rows = round(1_000_000 * scale)
    return noisy_table(n_rows, n_rows)


def ours(n_trees, rate=1, device="cuda", **options):
    return SubsampledForestClassifier(
        n_trees, sampling_rate=rate, device=device, random_state=0, verbose=False, **options
    )


def time_fit(model, table):
    """The seconds of a fit, after one of a few members that compiles its kernels."""
    clone(model).set_params(n_estimators=2).fit(table.X, table.y)
    return timed(partial(model.fit, table.X, table.y))[0]


def forest(scale):
    table, n_trees = large_table(scale), scaled(100, scale)
    work, model = f"fit {len(table.y):,} rows, {n_trees} trees, rate 1", ours(n_trees)
    seconds = time_fit(model, table)
    report(work, "gpu_ensembles", seconds, table.error(model), note="target on an H100: 0.12 s")
    ours(2).fit(table.X[:40], table.y[:40]).predict(table.X_test[:40])
    work, predict = f"predict {len(table.y_test):,} rows", partial(model.predict, table.X_test)
    report(work, "the first time", timed_once(predict)[0], note="uploads the trees")
    report(work, "gpu_ensembles", timed(predict)[0], note="target on an H100: 0.015 s")


def forest_on_cpu(scale):
    table, n_trees = large_table(scale), scaled(100, scale)
    work, our_fit = f"fit {n_trees} trees, rate 1", time_fit(ours(n_trees), table)
    model = ours(n_trees, device="cpu")
    report(work, "gpu_ensembles, CPU", time_fit(model, table), table.error(model), our_fit)
    n_timed = min(n_trees, joblib.cpu_count())
    seconds, _ = timed(partial(RandomForestClassifier(n_timed, n_jobs=-1).fit, table.X, table.y))
    note = f"{n_timed} trees, scaled; target: 100x"
    report(work, "scikit-learn", seconds * n_trees / n_timed, None, our_fit, note)


def xgboost(scale):
    """At depth 12 XGBoost is still less accurate than full trees, and each level more is slower."""
    if not importlib.util.find_spec("xgboost"):
        print("skipped: XGBoost is not installed")
        return
    from xgboost import XGBRFClassifier

    table, model = large_table(scale), ours(scaled(100, scale))
    work, our_fit = f"fit {model.n_estimators} trees, rate 1", time_fit(model, table)
    report(work, "gpu_ensembles", our_fit, table.error(model))
    for depth in (6, 12):
        peer = XGBRFClassifier(
            n_estimators=model.n_estimators,
            max_depth=depth,
            subsample=0.632,
            colsample_bynode=5 / 28,
            min_child_weight=0,
            device="cuda",
        )
        seconds, error = time_fit(peer, table), table.error(peer.set_params(device="cpu"))
        report(work, f"XGBoost, depth {depth}", seconds, error, our_fit, "target: 2x")


def auto_rate(scale):
    table, n_trees = large_table(scale), scaled(300, scale)
    fixed, model = time_fit(ours(n_trees), table), ours(n_trees, "auto")
    seconds = time_fit(model, table)
    note = f"{seconds / fixed:.2f}x rate 1; target: 2x at most"
    report(
        f"fit {n_trees} trees, rate chosen", "gpu_ensembles", seconds, table.error(model), note=note
    )


def vote_boosting(scale):
    table, n_rounds = large_table(scale), scaled(500, scale)
    model = VoteBoostingClassifier(
        n_rounds, shape=2.5, device="cuda", random_state=0, verbose=False
    )
    seconds, work = time_fit(model, table), f"vote-boosting, {n_rounds} rounds"
    report(work, "gpu_ensembles", seconds, table.error(model), note="target on an H100: 1.5 s")


def audit(scale):
    table, ours = large_table(scale), partial(our_scores, device="cuda")
    ours(noisy_table(scaled(200_000, scale, 60), 1))
    report_detection("gpu_ensembles (target: 5 s)", table, ours)


def cuml(scale):
    table, n_trees = large_table(scale), scaled(100, scale)
    if not importlib.util.find_spec("cuml"):
        print("skipped: cuML is not installed")
        return
    from cuml.ensemble import RandomForestClassifier as CumlForest

    for rate in (1, 0.1):
        work, our_fit = f"fit {n_trees} trees, rate {rate}", None
        for name, model in {
            "native engine": ours(n_trees, rate),
            "cuML engine": ours(n_trees, rate, engine="cuml"),
            "cuML alone": CumlForest(n_estimators=n_trees, max_samples=float(rate), max_depth=100),
        }.items():
            seconds = time_fit(model, table)
            report(work, name, seconds, table.error(model), our_fit)
            our_fit = our_fit or seconds


def profile(scale):
    """The large fit's time by kernel, waiting for the GPU around each launch."""
    import cupy

    table, model = large_table(scale), ours(scaled(100, scale))
    seconds, wait = Counter(), cupy.cuda.Device().synchronize

    def time_launch(name, block_size, launch):
        wait()
        seconds[f"{name}, {block_size} threads"] += timed_once(lambda: (launch(), wait()))[0]

    model.fit(table.X, table.y)
    with watching_launches(time_launch):
        total, _ = timed_once(partial(model.fit, table.X, table.y))
    for name, spent in [
        *seconds.most_common(8),
        ("copies, CuPy and Python", total - seconds.total()),
    ]:
        report(name, "profile", spent)
