"""Boosted trees beside LightGBM and XGBoost, at equal log loss.

Each grows one chain on all the rows, at learning rate 0.1. A first run of each gives its test loss
after every round. The target is the highest of their lowest losses, plus 0.2%, and each is then
timed with just the rounds that it needs to reach it. Times include binning.
"""

from functools import partial

import numpy as np
from sklearn.metrics import log_loss

from benchmarks.harness import add_only, report, timed
from benchmarks.tables import draw_clusters, flip_labels
from gpu_ensembles import GradientBoostingClassifier

N_COLUMNS, N_TEST, NOISE, SLACK = 40, 30_000, 0.1, 1.002


class Ours:
    # One tree serves all the classes, so more rounds cost no more than the peers' do.
    rounds_factor = 3

    def __init__(self, device, depth):
        self.options = {"device": device, "max_depth": depth, "random_state": 0, "verbose": False}

    def fit(self, n_rounds, X, y, test=None):
        plain = {"noise": 0, "n_chains": 1, "early_stopping": False}
        model = GradientBoostingClassifier(n_rounds, **plain, **self.options).fit(X, y)
        if test is None:
            return model
        own = np.arange(len(test[1])), test[1]
        return [-np.log(stage[own]).mean() for stage in model.staged_predict_proba(test[0])]


class LightGbm:
    rounds_factor = 1

    def __init__(self, device, depth):
        self.options = {"num_leaves": 2 ** (depth - 1) - 1, "verbose": -1}

    def fit(self, n_rounds, X, y, test=None):
        from lightgbm import LGBMClassifier

        model = LGBMClassifier(n_estimators=n_rounds, **self.options)
        model.fit(X, y, eval_set=test and [test])
        return model if test is None else next(iter(model.evals_result_["valid_0"].values()))


class XgBoost:
    rounds_factor = 1

    def __init__(self, device, depth):
        self.options = {"device": device, "max_depth": depth, "learning_rate": 0.1}

    def fit(self, n_rounds, X, y, test=None):
        from xgboost import XGBClassifier

        model = XGBClassifier(n_estimators=n_rounds, **self.options)
        model.fit(X, y, eval_set=test and [test], verbose=False)
        return model if test is None else next(iter(model.evals_result_["validation_0"].values()))


PEERS = {"lightgbm": LightGbm, "xgboost": XgBoost}


def compare(contenders, n_rows, n_classes, args):
    X, y = draw_clusters(n_rows + N_TEST, args.columns, n_classes)
    y = flip_labels(y, NOISE)
    train, test = (X[:n_rows], y[:n_rows]), (X[n_rows:], y[n_rows:])
    curves = {
        name: np.array(each.fit(each.rounds_factor * args.rounds, *train, test))
        for name, each in contenders.items()
    }
    target = SLACK * max(curve.min() for curve in curves.values())
    our_fit = our_predict = None
    for name, each in contenders.items():
        n_rounds = args.rounds if args.all_rounds else 1 + int(np.argmax(curves[name] <= target))
        fit_seconds, model = timed(partial(each.fit, n_rounds, *train), budget=1)
        seconds, probabilities = timed(partial(model.predict_proba, test[0]), budget=0.5)
        note = f"{n_rounds} rounds, log loss {log_loss(test[1], probabilities):.4f}"
        report(f"fit {n_rows:,} rows, {n_classes} classes", name, fit_seconds, None, our_fit, note)
        report(f"  predict {N_TEST:,} rows", name, seconds, None, our_predict)
        our_fit, our_predict = our_fit or fit_seconds, our_predict or seconds


def add_arguments(parser):
    add_only(parser, ["gpu_ensembles", *PEERS])
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 300_000])
    parser.add_argument("--classes", type=int, nargs="+", default=[2, 10])
    parser.add_argument("--columns", type=int, default=N_COLUMNS)
    parser.add_argument("--rounds", type=int, default=60, help="the most that a peer takes")
    parser.add_argument("--all-rounds", action="store_true", help="time --rounds for everyone")
    parser.add_argument("--depth", type=int, default=7, help="7 gives LightGBM 63 leaves")
    parser.add_argument("--device", default="cpu", help="ours and XGBoost's")


def run(args):
    kinds = {"gpu_ensembles": Ours} | {name: PEERS[name] for name in args.only if name in PEERS}
    contenders = {name: kind(args.device, args.depth) for name, kind in kinds.items()}
    for n_rows in args.rows:
        for n_classes in args.classes:
            compare(contenders, n_rows, n_classes, args)
