"""How one contender is timed on one table: its forest, its audit, or its commands."""

import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import gpu_ensembles
from benchmarks.harness import run_module, timed
from benchmarks.inputs.peers import OUR_DEFAULT, OURS, Ours, cleanlab_audit
from benchmarks.inputs.results import Result
from benchmarks.tables import clusters

N_TREES = 100
# A peer that would take longer than this grows fewer trees, or runs one fold, and is scaled.
MAX_SECONDS = 6
WARM_UP_ROWS = 1000
# Enough for boosted trees to join the pool.
WARM_UP_FILE_ROWS = 6000


def time_forest(kind, n_trees, n_threads, table, works):
    """The seconds of a fit and of each other work, the test error, and the forest's note."""
    forest, seconds = kind(n_trees, n_threads), {}
    seconds["fit"], _ = timed(partial(forest.fit, table.X, table.y), budget=0.5)
    # Some peers build their predictor at the first call, which this leaves out of the time.
    error = table.error(forest)
    if "predict" in works:
        seconds["predict"], _ = timed(partial(forest.predict, table.X_test), budget=0.2)
    if {"save", "load"} & set(works):
        with tempfile.TemporaryDirectory() as folder:
            # A new name each time, since replacing a file can make the system write it out.
            paths = (Path(folder, str(index)) for index in range(100))
            seconds["save"], _ = timed(lambda: forest.save(next(paths)), budget=0.2)
            seconds["load"], _ = timed(partial(forest.load, Path(folder, "0")), budget=0.2)
    return seconds, error, forest.note


def extrapolate(runs, work):
    """The seconds for `N_TREES`, on the line through two runs, or through zero and one."""
    *fewer, most = runs
    seconds = runs[most][0][work]
    per_tree = seconds / most
    if fewer:
        slope = (seconds - runs[fewer[-1]][0][work]) / (most - fewer[-1])
        per_tree = np.clip(slope, 0, per_tree)
    return seconds + per_tree * (N_TREES - most)


def forest_results(kind, n_threads, table, works):
    kind(2, n_threads).fit(table.X[:WARM_UP_ROWS], table.y[:WARM_UP_ROWS]).predict(table.X[:100])
    run = partial(time_forest, kind, n_threads=n_threads, table=table, works=works)
    # Multiples of the threads keep every thread busy. For ours this run is a further warm-up.
    few = min(max(2, n_threads), N_TREES)
    runs = {few: run(few)}
    if not issubclass(kind, Ours) and extrapolate(runs, "fit") > MAX_SECONDS:
        seconds = runs[few][0]["fit"]
        times = max(int(MAX_SECONDS / 4 / seconds), 3 if kind.has_fixed_cost else 1)
        if times > 1:
            more = min(few * times, N_TREES)
            runs[more] = run(more)
    if issubclass(kind, Ours) or extrapolate(runs, "fit") <= MAX_SECONDS:
        runs = {N_TREES: run(N_TREES)}
    scaled = N_TREES not in runs
    _, error, note = runs[max(runs)]
    if scaled:
        note = f"scaled from {' and '.join(map(str, runs))} trees {note}".strip()
    # With few training rows, the seed moves the error more than the draw of the test rows does.
    n_scored = min(len(table.y_test), 10 * len(table.y))
    return {work: Result(extrapolate(runs, work), error, n_scored, scaled, note) for work in works}


def audit_result(kind, n_threads, table, by_forest=False):
    """Our audit, by its pool or by one forest's votes; or cleanlab over a peer's forest."""

    def audit(X, y):
        if kind is not Ours:
            return cleanlab_audit(kind(N_TREES, n_threads), X, y, MAX_SECONDS)
        options = {"device": Ours.device, "n_jobs": n_threads, "verbose": False}
        if by_forest:
            forest = Ours(N_TREES, n_threads)
            forest.oob_score = True
            X, options["pred_probs"] = None, forest.fit(X, y).model.oob_decision_function_
        found = gpu_ensembles.audit_labels(X, y, **options).table
        return np.arange(len(y)), found["p_wrong"], found["flagged"], 0

    audit(table.X[:WARM_UP_ROWS], table.y[:WARM_UP_ROWS])
    seconds, (rows, scores, _, skipped) = timed(partial(audit, table.X, table.y), budget=1)
    precision = average_precision_score((table.y != table.y_true)[rows], scores)
    note = f"over {kind.__name__}" * (kind is not Ours) + ", scaled from one fold" * bool(skipped)
    return Result(seconds + skipped, 1 - precision, len(rows), bool(skipped), note)


def write_files(table, folder, suffix):
    for name, X, y in (("train", table.X, table.y), ("test", table.X_test, table.y_test)):
        frame = pd.DataFrame(X).add_prefix("x").assign(label=y)
        write = frame.to_csv if suffix == "csv" else frame.to_parquet
        write(f"{folder}/{name}.{suffix}", index=False)


def run_command(contender, n_threads, work, folder, suffix):
    """One whole process on the files in `folder`. Returns the seconds of folds that it skipped."""
    path = f"{folder}/{'test' if work == 'predict' else 'train'}.{suffix}"
    model, out = f"{folder}/{contender}.model", f"{folder}/out.{suffix}"
    if contender in (OURS, OUR_DEFAULT):
        method = ["--method=forest", f"--members={N_TREES}"] * (contender == OURS)
        command = ["gpu_ensembles", work, "--device", Ours.device]
        command += {
            "fit": [path, "--target=label", *method],
            "predict": [model, path],
            "audit": [path, "--target=label"],
        }[work] + ["--out", model if work == "fit" else out]
    else:
        command = ["benchmarks.inputs.peer_script", contender, n_threads, work, path, model, out]
    printed = run_module(*command)
    return float(printed.split()[-1]) if work == "audit" and contender != OURS else 0


@cache
def warm_up_commands(contender, n_threads, works):
    """Fills the caches of compiled code. The peers' are full once they have been imported."""
    if contender in (OURS, OUR_DEFAULT):
        with tempfile.TemporaryDirectory() as folder:
            write_files(clusters(WARM_UP_FILE_ROWS, 100), folder, "csv")
            for work in works:
                run_command(contender, n_threads, work, folder, "csv")


def command_results(contender, n_threads, table, works, folder, suffix):
    """Our `fit` also chooses the sampling rate and scores itself, which no peer's script does."""
    run = partial(run_command, contender, n_threads, folder=folder, suffix=suffix)
    warm_up_commands(contender, n_threads, ("audit",) if "audit" in works else ("fit", "predict"))
    if "audit" in works:
        seconds, skipped = timed(partial(run, "audit"), budget=1.5)
        note = "scaled from one fold" if skipped else ""
        return {"audit": Result(seconds + skipped, scaled=bool(skipped), note=note)}
    seconds = {work: timed(partial(run, work), budget=1.5)[0] for work in ("fit", "predict")}
    read = pd.read_csv if suffix == "csv" else pd.read_parquet
    predicted = read(f"{folder}/out.{suffix}")["prediction"].astype(int)
    error = float(np.mean(predicted != table.y_test))
    return {work: Result(seconds[work], error, len(predicted)) for work in works}
