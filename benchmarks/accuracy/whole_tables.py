"""Test error with some of the training labels wrong, beside CatBoost and LightGBM."""

from functools import partial
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split

from benchmarks.harness import add_only, report, timed_once
from benchmarks.tables import Table, flip_labels, read_csv
from gpu_ensembles import RobustClassifier


def fit_robust(X, y):
    return RobustClassifier(device="cpu", random_state=0, verbose=False).fit(X, y)


def fit_catboost(X, y):
    from catboost import CatBoostClassifier

    categories = list(X.select_dtypes("category"))
    return CatBoostClassifier(cat_features=categories, verbose=0, allow_writing_files=False).fit(
        X, y
    )


def fit_lightgbm(X, y):
    import lightgbm

    X, X_held, y, y_held = train_test_split(X, y, test_size=0.2, random_state=0)
    stop = lightgbm.early_stopping(50, verbose=False)
    model = lightgbm.LGBMClassifier(
        n_estimators=2000, learning_rate=0.05, num_leaves=63, verbose=-1
    )
    return model.fit(X, y, eval_set=[(X_held, y_held)], callbacks=[stop])


METHODS = {"gpu_ensembles": fit_robust, "catboost": fit_catboost, "lightgbm": fit_lightgbm}


def add_arguments(parser):
    parser.add_argument("files", nargs="+", type=Path, help="CSV files with a column `target`")
    add_only(parser, METHODS)
    parser.add_argument("--noise", type=float, default=0.2, help="the fraction of wrong labels")


def run(args):
    errors = {}
    for path in args.files:
        X, y = read_csv(path)
        for name in X.select_dtypes(exclude="number"):
            X[name] = X[name].fillna("missing").astype("category")
        X, X_test, y, y_test = train_test_split(X, y, test_size=1 / 3, stratify=y, random_state=0)
        table = Table(X, flip_labels(y, args.noise), y, X_test, y_test)
        for name in args.only:
            seconds, model = timed_once(partial(METHODS[name], X, table.y))
            errors.setdefault(name, []).append(table.error(model))
            report(path.name, name, seconds, errors[name][-1])
    for name, values in errors.items():
        print(f"mean error of {name}: {np.mean(values):.2%}")
