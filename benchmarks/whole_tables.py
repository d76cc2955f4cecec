"""Whole tables, given as CSV files whose labels are in a column called `target`.

By default: test error with 20% of the training labels wrong, beside CatBoost and LightGBM.
With --minority: the part of the rarest class that the audit flags when no noise is added.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Table, flip_labels, report, timed
from sklearn.model_selection import train_test_split

from gpu_ensembles import RobustClassifier, audit_labels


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
    model = lightgbm.LGBMClassifier(n_estimators=2000, learning_rate=0.05, verbose=-1)
    return model.fit(X, y, eval_set=[(X_held, y_held)], callbacks=[stop])


METHODS = {"gpu_ensembles": fit_robust, "catboost": fit_catboost, "lightgbm": fit_lightgbm}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--only", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--minority", action="store_true")
    arguments, errors = parser.parse_args(), {}
    for path in arguments.files:
        X = pd.read_csv(path)
        y = np.unique(X.pop("target"), return_inverse=True)[1]
        if arguments.minority:
            flagged = audit_labels(X, y).table["flagged"][y == np.bincount(y).argmin()]
            print(f"{path.name}: {flagged.mean():.1%} of the rarest class flagged")
            continue
        for name in X.select_dtypes(exclude="number"):
            X[name] = X[name].fillna("missing").astype("category")
        X, X_test, y, y_test = train_test_split(X, y, test_size=1 / 3, stratify=y, random_state=0)
        table = Table(X, flip_labels(y, 0.2), y, X_test, y_test)
        for name in arguments.only:
            seconds, model = timed(partial(METHODS[name], X, table.y), budget=1e-9)
            errors.setdefault(name, []).append(table.error(model))
            report(path.name, name, seconds, errors[name][-1])
    for name, values in errors.items():
        print(f"mean error of {name}: {np.mean(values):.2%}")


if __name__ == "__main__":
    main()
