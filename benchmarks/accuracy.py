"""Mean test error over a league of real tables with wrong labels, each table counted once."""

import argparse
import time

import numpy as np
import pandas as pd
from harness import import_league

import gpu_ensembles

METHODS = {
    "forest": "SubsampledForestClassifier",
    "vote-boosting": "VoteBoostingClassifier",
    "svm": "SVMEnsembleClassifier",
    "mlp": "MLPEnsembleClassifier",
    "pool": "HeterogeneousEnsembleClassifier",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("league", help="path of the league's module")
    parser.add_argument("--only", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--out", help="CSV file for the result of every case")
    arguments = parser.parse_args()
    league, rows = import_league(arguments.league), []
    for case in league.cases():
        for method in arguments.only:
            model = getattr(gpu_ensembles, METHODS[method])(random_state=case.seed)
            start = time.process_time()
            predicted = model.fit(case.X_train, case.y_given).predict(case.X_test)
            error, seconds = np.mean(predicted != case.y_test), time.process_time() - start
            rows.append((method, case.table, case.noise, case.seed, error, seconds))
    results = pd.DataFrame(rows, columns=["method", "table", "noise", "seed", "error", "seconds"])
    print(f"error, %\n{(100 * league.means(results, 'error')).round(2)}")
    print(f"\nCPU seconds\n{results.groupby('method')['seconds'].sum().round().to_string()}")
    if arguments.out:
        results.to_csv(arguments.out, index=False)


if __name__ == "__main__":
    main()
