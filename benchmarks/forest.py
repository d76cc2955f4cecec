"""The forest on the CPU, beside scikit-learn and scikit-learn-intelex, all on every core."""

import importlib.util
import os
import subprocess
import sys
import tempfile
from functools import partial

from harness import ROOT, noisy_table, report, run_rows, timed
from sklearn.ensemble import RandomForestClassifier

from gpu_ensembles import SubsampledForestClassifier


def ours(n_trees, rate):
    return SubsampledForestClassifier(n_trees, sampling_rate=rate, device="cpu", random_state=0)


def peers(n_trees, rate):
    kinds = {"scikit-learn": RandomForestClassifier}
    if importlib.util.find_spec("sklearnex"):
        from sklearnex.ensemble import RandomForestClassifier as IntelForest

        kinds["scikit-learn-intelex"] = IntelForest
    options = {"max_samples": None if rate == 1 else rate, "n_jobs": -1, "random_state": 0}
    return {name: kind(n_trees, **options) for name, kind in kinds.items()}


def compare(n_rows, n_trees, rate, predict=False):
    table, our_fit, our_predict = noisy_table(n_rows, 100_000), None, None
    ours(2, rate).fit(table.X[:100], table.y[:100]).predict(table.X[:100])
    for name, model in ({"gpu_ensembles": ours(n_trees, rate)} | peers(n_trees, rate)).items():
        seconds, _ = timed(partial(model.fit, table.X, table.y))
        work = f"fit {n_rows:,} rows, {n_trees} trees, rate {rate}"
        report(work, name, seconds, table.error(model), our_fit)
        our_fit = our_fit or seconds
        if predict:
            seconds, _ = timed(partial(model.predict, table.X_test))
            report("predict 100,000 rows", name, seconds, None, our_predict)
            our_predict = our_predict or seconds


def large():
    compare(200_000, 100, 1, predict=True)


def subsampled():
    compare(200_000, 100, 0.1)


def small():
    compare(500, 500, 1, predict=True)


def one_row():
    """Every call has a new row, so the trees' paths are not already in the CPU's cache."""
    table, work = noisy_table(5_000, 10_000), "predict one row, 500 trees"
    rows = iter(table.X_test[:, None])

    def latency(model, n_calls):
        model.predict(next(rows))
        return timed(lambda: [model.predict(next(rows)) for _ in range(n_calls)])[0] / n_calls

    our_time = latency(ours(500, 1).fit(table.X, table.y), 1000)
    report(work, "gpu_ensembles", our_time)
    peer = RandomForestClassifier(500, n_jobs=-1, random_state=0).fit(table.X, table.y)
    times = {n_jobs: latency(peer.set_params(n_jobs=n_jobs), 10) for n_jobs in (1, -1)}
    best = min(times, key=times.get)
    report(work, "scikit-learn", times[best], ours=our_time, note=f"n_jobs={best}; target 20x")


def auto_rate():
    for n_rows in (500, 20_000, 200_000):
        table = noisy_table(n_rows)
        fixed, model = timed(partial(ours(300, 1).fit, table.X, table.y))
        report(f"fit {n_rows:,} rows, 300 trees", "rate 1", fixed, table.error(model))
        seconds, model = timed(partial(ours(300, "auto").fit, table.X, table.y))
        note = f"{seconds / fixed:.2f}x rate 1; chose {model.sampling_rate_}"
        report(f"fit {n_rows:,} rows, 300 trees", "auto", seconds, table.error(model), note=note)


def in_new_process(code, **environment):
    path = os.pathsep.join([str(ROOT), str(ROOT / "benchmarks")])
    environment = os.environ | {"PYTHONPATH": path} | environment
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment)
    return [float(number) for number in printed.split()]


def memory():
    """What the fit adds to a process that has done a tiny one, and that process's peak (Linux)."""
    for name, model in {
        "gpu_ensembles": "from gpu_ensembles import SubsampledForestClassifier as F\n"
        "model = F(100, sampling_rate=1, device='cpu')",
        "scikit-learn": "from sklearn.ensemble import RandomForestClassifier as F\n"
        "model = F(100, n_jobs=-1)",
    }.items():
        before, peak = in_new_process(
            f"import harness\ntable = harness.noisy_table(200_000, 1)\n{model}\n"
            "status = lambda key: open('/proc/self/status').read().split(key)[1].split()[0]\n"
            "model.fit(table.X[:100], table.y[:100])\n"
            "open('/proc/self/clear_refs', 'w').write('5')\nprint(status('VmRSS:'))\n"
            "model.fit(table.X, table.y)\nprint(status('VmHWM:'))"
        )
        sizes = f"{(peak - before) / 1024:9.0f} MiB for the fit, {peak / 1024:.0f} for the process"
        print(f"{'peak memory, 200,000 rows, 100 trees':40} {name:22} {sizes}")


def compiling():
    code = (
        "import time, harness\nfrom gpu_ensembles import SubsampledForestClassifier as F\n"
        "table = harness.noisy_table(500, 1)\nstart = time.perf_counter()\n"
        "F().fit(table.X, table.y)\nprint(time.perf_counter() - start)"
    )
    with tempfile.TemporaryDirectory() as cache:
        for when in ("first ever fit", "first fit of a later process"):
            report(when, "gpu_ensembles", *in_new_process(code, NUMBA_CACHE_DIR=cache))


if __name__ == "__main__":
    run_rows([large, subsampled, small, one_row, auto_rate, memory, compiling], __doc__)
