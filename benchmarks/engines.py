"""Whether the engines agree: the forest's mean test error on the same cases, within 0.5 points.

To take a minute or two, it uses the first split of each table of up to 64 columns. All engines
grow 300 trees on the same samples, at the rate that the native engine chose. cuML joins where it
can run.
"""

import argparse
import sys
import time

import numpy as np
import pandas as pd
from harness import describe_machine, import_league

from gpu_ensembles import SubsampledForestClassifier
from gpu_ensembles.device.choice import why_no_gpu
from gpu_ensembles.training.engines import why_no_cuml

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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("league", help="path of the league's module")
    parser.add_argument("--all", action="store_true", help="use every case")
    arguments = parser.parse_args()
    describe_machine()
    engines = ["native", "sklearn"]
    if obstacle := why_no_gpu(0) or why_no_cuml():
        print(f"cuml is not measured: {obstacle}")
    else:
        engines.append("cuml")

    league, rows = import_league(arguments.league), []
    for case in league.cases():
        if arguments.all or (case.seed == 0 and case.X_train.shape[1] <= MAX_COLUMNS):
            rows += measure(case, engines)
    results = pd.DataFrame(rows, columns=["method", "table", "noise", "error", "seconds"])
    errors = 100 * league.means(results, "error")
    errors["all"] = 100 * results.groupby("method")["error"].mean()
    print(f"{len(results) // len(engines)} cases of {results['table'].nunique()} tables")
    print(f"\nerror, %\n{errors.round(2)}")
    seconds = results.groupby("method")["seconds"].sum().round(1).to_string()
    print(f"\nseconds to fit; only native's include choosing the rate\n{seconds}")
    gap = np.ptp(errors["all"].to_numpy())
    print(f"\nThe mean errors lie within {gap:.2f} points; the target is {TOLERANCE}.")
    sys.exit(int(gap > TOLERANCE))


if __name__ == "__main__":
    main()
