"""Whether the engines agree: the forest's mean test error on the same cases, within 0.5 points.

To take a minute or two, it uses the first split of each table of up to 64 columns. All engines
grow 300 trees on the same samples, at the rate that the native engine chose. cuML joins where it
can run.
"""

import time

import numpy as np
import pandas as pd

from benchmarks.accuracy.league import add_league, means, read_cases
from gpu_ensembles import SubsampledForestClassifier
from gpu_ensembles.datasets import make_twonorm

MAX_COLUMNS = 64
TOLERANCE = 0.5


def measure(case, engines):
    rate = "auto"
    for engine in engines:
        model = SubsampledForestClassifier(
            sampling_rate=rate, engine=engine, random_state=case.seed, verbose=False
        )
        start = time.perf_counter()
        model.fit(case.X_train, case.y_given)
        seconds, rate = time.perf_counter() - start, model.sampling_rate_
        error = np.mean(model.predict(case.X_test) != case.y_test)
        yield model.engine_, case.table, case.noise, error, seconds


def add_arguments(parser):
    add_league(parser)
    parser.add_argument("--all", action="store_true", help="use every case")


def run(args):
    # Where cuML cannot run, this fit falls back to scikit-learn, and its warning says why.
    trial = SubsampledForestClassifier(2, sampling_rate=1, engine="cuml").fit(*make_twonorm())
    engines, rows = ["native", "sklearn"] + ["cuml"] * (trial.engine_ == "cuml"), []
    for case in read_cases(args):
        if args.all or (case.seed == 0 and case.X_train.shape[1] <= MAX_COLUMNS):
            rows += measure(case, engines)
    results = pd.DataFrame(rows, columns=["method", "table", "noise", "error", "seconds"])
    errors = means(results, "error")
    errors["all"] = 100 * results.groupby("method")["error"].mean()
    print(f"{len(results) // len(engines)} cases of {results['table'].nunique()} tables")
    print(f"\nerror, %\n{errors.round(2)}")
    seconds = results.groupby("method")["seconds"].sum().round(1).to_string()
    print(f"\nseconds to fit; only native's include choosing the rate\n{seconds}")
    spread = np.ptp(errors["all"].to_numpy())
    print(f"\nThe mean errors lie within {spread:.2f} points; the target is {TOLERANCE}.")
    return int(spread > TOLERANCE)
