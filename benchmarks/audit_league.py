"""RobustClassifier and the audit over a league, from one fit for each case."""

import argparse
import time

import numpy as np
import pandas as pd
from harness import import_league
from sklearn.metrics import average_precision_score, f1_score, log_loss

from gpu_ensembles import audit_labels

METRICS = (
    *("error", "log_loss", "flagged", "average_precision", "f1"),
    *("rate_off_by", "range_holds", "range_width", "plan_holds"),
)


def measure(case, seed):
    start = time.process_time()
    audit = audit_labels(case.X_train, case.y_given, drop_ids=False, n_jobs=1, random_state=seed)
    seconds, classes = time.process_time() - start, audit.model.classes_
    probabilities, wrong = audit.model.predict_proba(case.X_test), case.y_given != case.y_true
    (low, high), plan = audit.noise_rate_interval, audit.review_plan(100).iloc[0]
    found = wrong[audit.most_suspect(100).index].sum()
    row = {
        "error": np.mean(classes[probabilities.argmax(axis=1)] != case.y_test),
        "log_loss": log_loss(case.y_test, probabilities, labels=classes),
        "flagged": audit.table["flagged"].mean(),
        "rate_off_by": abs(audit.noise_rate - wrong.mean()),
        "range_holds": float(low <= wrong.mean() <= high),
        "range_width": high - low,
        "plan_holds": float(round(plan["low"]) <= found <= round(plan["high"])),
    }
    if wrong.any():
        row["average_precision"] = average_precision_score(wrong, audit.table["p_wrong"])
        row["f1"] = f1_score(wrong, audit.table["flagged"])
    return {"method": "robust", "table": case.table, "noise": case.noise, "seconds": seconds} | row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("league", help="path of the league's module")
    parser.add_argument("--cases", default="cases", help="its function that yields the cases")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", help="CSV file for the result of every case")
    arguments = parser.parse_args()
    league = import_league(arguments.league)
    cases = getattr(league, arguments.cases)()
    results = pd.DataFrame([measure(case, arguments.seed) for case in cases])
    print((100 * pd.concat({name: league.means(results, name) for name in METRICS})).round(2))
    print(f"{results['seconds'].sum():.0f} CPU seconds")
    if arguments.out:
        results.to_csv(arguments.out, index=False)


if __name__ == "__main__":
    main()
