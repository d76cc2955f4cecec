"""The audit of a league beside cleanlab over five folds of LightGBM, and the size of its model.

Every case runs once, on all cores. The test rows are repeated to make 100,000 to predict.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict

import gpu_ensembles as ge
from benchmarks.accuracy.league import add_league, read_cases
from benchmarks.harness import add_only, timed_once

PREDICTED_ROWS, WARM_UP_ROWS = 100_000, 6000


def audit(X, y):
    return ge.audit_labels(X, y, drop_ids=False, device="cpu", random_state=0, verbose=False)


def cleanlab_scores(X, y):
    from cleanlab.rank import get_label_quality_scores
    from lightgbm import LGBMClassifier

    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    X = X.set_axis([f"x{number}" for number in range(X.shape[1])], axis=1)
    probabilities = cross_val_predict(LGBMClassifier(verbose=-1), X, y, method="predict_proba")
    return -get_label_quality_scores(y, probabilities)


def measure(case, with_peer, path):
    seconds, found = timed_once(partial(audit, case.X_train, case.y_given))
    ge.save(found.model, path)
    X = case.X_test.take(np.arange(PREDICTED_ROWS) % len(case.X_test), axis=0)
    predicting, _ = timed_once(partial(found.model.predict_proba, X))
    row = {"audit, s": seconds, "model, MB": path.stat().st_size / 1e6, "predict, s": predicting}
    scores = {"precision": found.table["p_wrong"]}
    if with_peer:
        peer = partial(cleanlab_scores, case.X_train, case.y_given)
        row["cleanlab, s"], scores["its precision"] = timed_once(peer)
    if (wrong := case.y_given != case.y_true).any():
        row |= {name: 100 * average_precision_score(wrong, each) for name, each in scores.items()}
    return row


def add_arguments(parser):
    add_league(parser)
    add_only(parser, ["gpu_ensembles", "cleanlab"])
    parser.add_argument("--noises", nargs="+", help="only the cases with these kinds of noise")


def run(args):
    cases = [case for case in read_cases(args) if not args.noises or case.noise in args.noises]
    X, y = cases[0].X_train[:WARM_UP_ROWS], cases[0].y_given[:WARM_UP_ROWS]
    audit(X, y).model.predict(X)
    with tempfile.TemporaryDirectory() as folder:
        rows = [measure(case, "cleanlab" in args.only, Path(folder) / "model") for case in cases]
    results = pd.DataFrame(rows, [f"{case.table} {case.noise}" for case in cases])
    results.loc["mean"] = means = results.mean()
    print(results.round(2).to_string())
    if "cleanlab, s" in means:
        print(f"cleanlab takes {means['cleanlab, s'] / means['audit, s']:.2f}x ours")
