"""Means over a league of real tables with wrong labels, each table counted once.

A league is a module of fixed splits: see docs/benchmarks.md. The method "robust" is one audit of
each case, whose `RobustClassifier` then predicts the test rows.
"""

import importlib.util
import sys
import time

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, f1_score, log_loss, roc_auc_score

import gpu_ensembles as ge
from benchmarks.harness import add_only

ESTIMATORS = {
    "forest": "SubsampledForestClassifier",
    "vote-boosting": "VoteBoostingClassifier",
    "gradient-boosting": "GradientBoostingClassifier",
    "svm": "SVMEnsembleClassifier",
    "mlp": "MLPEnsembleClassifier",
    "pool": "HeterogeneousEnsembleClassifier",
}
KEYS = ["method", "noise", "table"]


def add_league(parser):
    parser.add_argument("league", help="path of the league's module")
    parser.add_argument("--cases", default="cases", help="its function that yields the cases")


def read_cases(args):
    spec = importlib.util.spec_from_file_location("league", args.league)
    sys.modules["league"] = league = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(league)
    return getattr(league, args.cases)()


def means(results, metric):
    """A row for each method and a column for each noise, in percent."""
    by_table = results.groupby(KEYS)[metric].mean()
    return 100 * by_table.groupby(["method", "noise"]).mean().unstack().dropna(how="all")


def measure_estimator(case, method, seed):
    model = getattr(ge, ESTIMATORS[method])(random_state=case.seed + seed)
    predicted = model.fit(case.X_train, case.y_given).predict(case.X_test)
    return {"error": np.mean(predicted != case.y_test)}


def auc_of(labels, probabilities, classes):
    """The mean over the classes, each against the rest."""
    present = np.flatnonzero(np.isin(classes, labels))
    return np.mean([roc_auc_score(labels == classes[k], probabilities[:, k]) for k in present])


def measure_audit(case, seed):
    audit = ge.audit_labels(case.X_train, case.y_given, drop_ids=False, n_jobs=1, random_state=seed)
    probabilities, classes = audit.model.predict_proba(case.X_test), audit.model.classes_
    (low, high), plan = audit.noise_rate_interval, audit.review_plan(100).iloc[0]
    wrong = case.y_given != case.y_true
    found = wrong[audit.most_suspect(100).index].sum()
    row = {
        "error": np.mean(classes[probabilities.argmax(axis=1)] != case.y_test),
        "log_loss": log_loss(case.y_test, probabilities, labels=classes),
        "auc": auc_of(case.y_test, probabilities, classes),
        "flagged": audit.table["flagged"].mean(),
        "rate_off_by": abs(audit.noise_rate - wrong.mean()),
        "range_holds": float(low <= wrong.mean() <= high),
        "range_width": high - low,
        "plan_holds": float(round(plan["low"]) <= found <= round(plan["high"])),
    }
    if wrong.any():
        row["average_precision"] = average_precision_score(wrong, audit.table["p_wrong"])
        row["f1"] = f1_score(wrong, audit.table["flagged"])
    return row


def measure(case, method, seed):
    start = time.process_time()
    row = measure_audit(case, seed) if method == "robust" else measure_estimator(case, method, seed)
    seconds = time.process_time() - start
    return {"method": method, "noise": case.noise, "table": case.table, "seconds": seconds} | row


def add_arguments(parser):
    add_league(parser)
    add_only(parser, ["robust", *ESTIMATORS], ["robust"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", help="CSV file for the result of every case")


def run(args):
    results = pd.DataFrame(
        measure(case, method, args.seed) for case in read_cases(args) for method in args.only
    )
    if args.out:
        results.to_csv(args.out, index=False)
    metrics = results.columns.drop([*KEYS, "seconds"])
    print(pd.concat({name: means(results, name) for name in metrics}).round(2).to_string())
    print(f"\nCPU seconds\n{results.groupby('method')['seconds'].sum().round().to_string()}")
