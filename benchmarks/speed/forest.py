"""The forest on the CPU, beside scikit-learn and scikit-learn-intelex, all on every core."""

import importlib.util
from functools import partial

from sklearn.ensemble import RandomForestClassifier

import gpu_ensembles as ge
from benchmarks.harness import (
    compare,
    in_new_process,
    in_parts,
    memory_added,
    memory_mib,
    report,
    scaled,
    show,
    timed,
)
from benchmarks.tables import noisy_table, scaled_rows


def ours(n_trees, rate):
    return ge.SubsampledForestClassifier(n_trees, sampling_rate=rate, device="cpu", random_state=0)


def peers(n_trees, rate):
    kinds = {"scikit-learn": RandomForestClassifier}
    if importlib.util.find_spec("sklearnex"):
        from sklearnex.ensemble import RandomForestClassifier as IntelForest

        kinds["scikit-learn-intelex"] = IntelForest
    options = {"max_samples": None if rate == 1 else rate, "n_jobs": -1, "random_state": 0}
    return {name: kind(n_trees, **options) for name, kind in kinds.items()}


def compare_forests(scale, n_rows, n_trees, rate):
    n_rows, n_trees = scaled_rows(n_rows, scale), scaled(n_trees, scale)
    table = noisy_table(n_rows, scaled_rows(100_000, scale))
    work = f"fit {n_rows:,} rows, {n_trees} trees, rate {rate}"
    compare(work, table, ours(n_trees, rate), peers(n_trees, rate), predict=rate == 1)


def large(scale):
    compare_forests(scale, 200_000, 100, 1)


def subsampled(scale):
    compare_forests(scale, 200_000, 100, 0.1)


def small(scale):
    compare_forests(scale, 500, 500, 1)
    compare_forests(scale, 300, 40, 1)


def one_row(scale):
    """Every call has a new row, so the trees' paths are not already in the CPU's cache."""
    table, n_trees = noisy_table(scaled_rows(5_000, scale), 10_000), scaled(500, scale)
    rows, work = iter(table.X_test[:, None]), f"predict one row, {n_trees} trees"

    def latency(model, n_calls):
        model.predict(next(rows))
        return timed(lambda: [model.predict(next(rows)) for _ in range(n_calls)])[0] / n_calls

    our_time = latency(ours(n_trees, 1).fit(table.X, table.y), 1000)
    report(work, "gpu_ensembles", our_time)
    peer = RandomForestClassifier(n_trees, n_jobs=-1, random_state=0).fit(table.X, table.y)
    times = {n_jobs: latency(peer.set_params(n_jobs=n_jobs), 10) for n_jobs in (1, -1)}
    best = min(times, key=times.get)
    report(work, "scikit-learn", times[best], ours=our_time, note=f"n_jobs={best}; target 20x")


def auto_rate(scale):
    n_trees = scaled(300, scale)
    for n_rows in (500, 20_000, 200_000):
        table = noisy_table(scaled_rows(n_rows, scale), scaled_rows(50_000, scale))
        work, auto = f"fit {len(table.y):,} rows, {n_trees} trees", ours(n_trees, "auto")
        compare(work, table, ours(n_trees, 1), {"with the rate chosen": auto})
        show(f"  it chose {auto.sampling_rate_}")


def memory_of_fit(name, scale):
    """What a fit adds to a process that has done a tiny one, and that process's peak, in MiB."""
    table, n_trees = noisy_table(scaled_rows(200_000, scale), 1), scaled(100, scale)
    is_ours = name == "gpu_ensembles"
    model = ours(n_trees, 1) if is_ours else RandomForestClassifier(n_trees, n_jobs=-1)
    model.fit(table.X[:100], table.y[:100])
    return memory_added(partial(model.fit, table.X, table.y))[0], memory_mib("VmHWM")


def memory(scale):
    for name in ("gpu_ensembles", "scikit-learn"):
        added, peak = in_new_process(memory_of_fit, name, scale)
        sizes = f"{added:9.0f} MiB for the fit, {peak:.0f} for the process"
        show(f"{'peak memory of the large fit':40} {name:22} {sizes}")


add_arguments, run = in_parts(large, subsampled, small, one_row, auto_rate, memory)
