"""RobustClassifier's error and the audit's detection over a league, from one fit for each case."""

import argparse
import time

import numpy as np
import pandas as pd
from harness import import_league
from sklearn.metrics import average_precision_score, f1_score

from gpu_ensembles import audit_labels


def measure(case, seed):
    start = time.process_time()
    audit = audit_labels(case.X_train, case.y_given, drop_ids=False, n_jobs=1, random_state=seed)
    error = np.mean(audit.model.predict(case.X_test) != case.y_test)
    row = {"error": error, "flagged": audit.table["flagged"].mean()}
    if (wrong := case.y_given != case.y_true).any():
        row["average_precision"] = average_precision_score(wrong, audit.table["p_wrong"])
        row["f1"] = f1_score(wrong, audit.table["flagged"])
    names = {"method": "robust", "table": case.table, "noise": case.noise}
    return names | row | {"seconds": time.process_time() - start}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("league", help="path of the league's module")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", help="CSV file for the result of every case")
    arguments = parser.parse_args()
    league = import_league(arguments.league)
    results = pd.DataFrame([measure(case, arguments.seed) for case in league.cases()])
    metrics = ("error", "average_precision", "f1", "flagged")
    print((100 * pd.concat({name: league.means(results, name) for name in metrics})).round(2))
    print(f"{results['seconds'].sum():.0f} CPU seconds")
    if arguments.out:
        results.to_csv(arguments.out, index=False)


if __name__ == "__main__":
    main()
