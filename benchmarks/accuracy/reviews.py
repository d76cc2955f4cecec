"""The review loop over a league, with the true labels standing in for the reviewer.

Each case gets 200 reviews, or 100 under 1,000 rows: in four rounds of `next_to_review`, all from
the top of the first audit, or all at random.
"""

import numpy as np
import pandas as pd

import gpu_ensembles as ge
from benchmarks.accuracy.league import add_league, read_cases

N_ROUNDS = 4
KINDS = {"none": "right", "human": "human"}


def review(audit, truth, order, seed):
    n_reviews = 200 if len(truth) >= 1000 else 100
    if order == "top":
        return audit.update(truth[audit.most_suspect(n_reviews).index])
    if order == "random":
        return audit.update(truth.sample(n_reviews, random_state=seed))
    for _ in range(N_ROUNDS):
        audit = audit.update(truth[audit.next_to_review(n_reviews // N_ROUNDS).index])
    return audit


def measure_audit(audit, case, predictions):
    rate, (low, high) = np.mean(case.y_given != case.y_true), audit.noise_rate_interval
    _, least, most = audit.true_accuracy(predictions)
    return {
        "rate_off_by": abs(audit.noise_rate - rate),
        "interval_width": high - low,
        "interval_holds": float(low - 1e-9 <= rate <= high + 1e-9),
        "accuracy_holds": float(least - 1e-9 <= np.mean(predictions == case.y_true) <= most + 1e-9),
    }


def measure_fits(audit, case, seed):
    def error(y, noise="auto", **options):
        model = ge.RobustClassifier(noise=noise, n_jobs=1, random_state=seed)
        return 1 - model.fit(case.X_train, y, **options).score(case.X_test, case.y_test)

    reviewed = pd.Series(case.y_true)[audit.table["reviewed"]]
    # On right labels, the best that reviews can teach is that there is no noise.
    plain = error(audit.corrected_labels(), 0 if case.noise == "none" else "auto")
    return {"error_with_reviews": error(case.y_given, reviewed=reviewed), "error_plain": plain}


def measure(case, args):
    options = {"drop_ids": False, "n_jobs": 1, "random_state": args.seed}
    first, truth = ge.audit_labels(case.X_train, case.y_given, **options), pd.Series(case.y_true)
    predictions = first.model.classes_[first.model.oob_decision_function_.argmax(axis=1)]
    audits = {order: review(first, truth, order, args.seed) for order in ("next", "top", "random")}
    kind = KINDS.get(case.noise, "injected")
    for order, audit in audits.items():
        row = {"order": order, "kind": kind, "table": case.table}
        row |= measure_audit(audit, case, predictions)
        row["found_against_top"] = audit.n_found / (audits["top"].n_found or np.nan)
        yield row | (
            measure_fits(audit, case, args.seed) if order == "next" and kind in args.fit else {}
        )


def add_arguments(parser):
    add_league(parser)
    parser.add_argument("--noise", nargs="+", help="only the cases with these kinds of noise")
    parser.add_argument(
        "--fit",
        nargs="+",
        default=[],
        choices=["right", "injected", "human"],
        help="also fit with the reviews, beside corrected labels (or noise=0 on right labels)",
    )
    parser.add_argument("--seed", type=int, default=0)


def run(args):
    cases = (case for case in read_cases(args) if case.noise in (args.noise or [case.noise]))
    results = pd.DataFrame(row for case in cases for row in measure(case, args))
    by_table = results.groupby(["order", "kind", "table"]).mean()
    print((100 * by_table.groupby(["order", "kind"]).mean()).round(2).to_string())
