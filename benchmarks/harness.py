"""What the benchmarks share: their table, timing, and the report."""

import argparse
import importlib.util
import platform
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import joblib
import numpy as np
from sklearn.datasets import make_classification

# So that a benchmark measures this checkout, installed or not.
ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

MAX_RUNS = 5
REPORTED = []


@dataclass(frozen=True)
class Table:
    """Training rows with wrong labels, and test rows with true ones."""

    X: np.ndarray
    y: np.ndarray
    y_true: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray

    def error(self, model):
        return float(np.mean(model.predict(self.X_test).ravel() != self.y_test))


def noisy_table(n_rows, n_test=50_000, n_columns=28, noise=0.2):
    X, y = make_classification(
        n_rows + n_test, n_columns, n_informative=14, n_clusters_per_class=8, random_state=0
    )
    X = X.astype(np.float32)
    given = flip_labels(y[:n_rows], noise)
    return Table(X[:n_rows], given, y[:n_rows], X[n_rows:], y[n_rows:])


def long_table(n_rows, n_test=200_000, n_columns=28, noise=0.2):
    """Sixteen overlapping clusters, drawn on all cores, for `make_classification` is slow."""
    rng, n_all = np.random.default_rng(0), n_rows + n_test
    centres = rng.choice(np.float32([-0.5, 0.5]), (16, n_columns))
    X, y = np.empty((n_all, n_columns), np.float32), np.empty(n_all, np.int64)

    def draw(first):
        own, rows = np.random.default_rng(first + 1), slice(first, first + 2**18)
        clusters = own.integers(len(centres), size=len(y[rows]))
        own.standard_normal(dtype=np.float32, out=X[rows])
        X[rows] += centres[clusters]
        y[rows] = clusters % 2

    with ThreadPoolExecutor(joblib.cpu_count()) as pool:
        list(pool.map(draw, range(0, n_all, 2**18)))
    given = y[:n_rows] ^ (rng.random(n_rows, np.float32) < noise)
    return Table(X[:n_rows], given, y[:n_rows], X[n_rows:], y[n_rows:])


def flip_labels(y, rate, seed=0):
    """Each label becomes another at random with this chance."""
    from gpu_ensembles import datasets

    return datasets.flip_labels(y, rate, random_state=seed)[0]


def timed(work, budget=3.0):
    """The median seconds of up to five runs, as many as start within `budget`, and the result."""
    seconds = []
    while len(seconds) < MAX_RUNS and sum(seconds) < budget:
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), result


def report(work, contender, seconds, error=None, ours=None, note=""):
    """One line. `ours` is our time for the same work, from which the ratio comes."""
    shown_error = "" if error is None else f"error {100 * error:5.2f}%"
    ratio = "" if ours is None else f"{seconds / ours:6.1f}x ours"
    REPORTED.append(
        f"{work:40} {contender:22} {seconds:9.4g} s  {shown_error:12} {ratio:12} {note}"
    )
    print(REPORTED[-1], flush=True)


def describe_machine():
    found = []
    for package in ("numba", "scikit-learn", "scikit-learn-intelex", "xgboost", "cleanlab"):
        try:
            found.append(f"{package} {version(package)}")
        except PackageNotFoundError:
            continue
    print(f"{joblib.cpu_count()} {platform.machine()} cores; {', '.join(found)}", flush=True)


def run_rows(rows, description):
    """Run the functions in `rows`, or those that --only names."""
    by_name = {row.__name__: row for row in rows}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=by_name, default=list(by_name))
    names = parser.parse_args().only
    describe_machine()
    for name in names:
        by_name[name]()


def import_league(path):
    """A module whose `cases()` yields fixed splits with wrong labels; see docs/benchmarks.md."""
    spec = importlib.util.spec_from_file_location("league", path)
    sys.modules["league"] = module = importlib.util.module_from_spec(spec)
    sys.dont_write_bytecode = True
    spec.loader.exec_module(module)
    return module
