"""The SVM ensemble on the CPU, beside scikit-learn and scikit-learn-intelex, all on every core."""

import importlib.util
from functools import partial

import numpy as np
from sklearn.ensemble import BaggingClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.harness import compare, in_parts, report, scaled, timed, warm_up
from benchmarks.tables import Table, scaled_rows
from gpu_ensembles import SVMEnsembleClassifier
from gpu_ensembles.datasets import make_threenorm

N_FOLDS = 10
# The usual grid for an RBF kernel, which our ensemble also searches by default.
GRIDS = {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(-15, 4, 2)}


def threenorm(n_test, scale):
    (X, y), (X_test, y_test) = (
        make_threenorm(scaled_rows(n, scale), random_state=n) for n in (2000, n_test)
    )
    standardise = StandardScaler().fit(X).transform
    return Table(standardise(X), y, y, standardise(X_test), y_test)


def ours(n_members, **options):
    return SVMEnsembleClassifier(n_members, device="cpu", random_state=0, verbose=False, **options)


def grid_search(table, kind, n_folds_timed, **options):
    """The seconds of a 10-fold search, scaled from its first folds, and the search."""
    folds = list(StratifiedKFold(N_FOLDS).split(table.X, table.y))[:n_folds_timed]
    GridSearchCV(kind(), {"C": [1, 2]}, cv=2, **options).fit(table.X[:50], table.y[:50])
    search = GridSearchCV(kind(), GRIDS, cv=folds, **options)
    seconds, _ = timed(partial(search.fit, table.X, table.y))
    return (seconds - search.refit_time_) * N_FOLDS / n_folds_timed + search.refit_time_, search


def fit(scale):
    table = threenorm(20_000, scale)
    work = f"tune and fit Threenorm, {len(table.y):,} rows"
    our_fit = compare(work, table, ours(scaled(501, scale)), {})
    seconds, search = grid_search(table, SVC, 1, n_jobs=-1)
    note = "1 fold of 10, scaled; target: 10x"
    report(work, "scikit-learn", seconds, table.error(search), our_fit, note)
    if importlib.util.find_spec("sklearnex"):
        from sklearnex.svm import SVC as IntelSVC

        # Its SVC runs on every core by itself.
        seconds, search = grid_search(table, IntelSVC, N_FOLDS)
        report(work, "scikit-learn-intelex", seconds, table.error(search), our_fit, "target: 2x")


def predict(scale):
    table, n_members, n_timed = threenorm(5000, scale), scaled(501, scale), scaled(50, scale)
    work, model = f"predict {len(table.y_test):,} rows, {n_members} SVMs", ours(n_members)
    warm_up(model, table)
    model.fit(table.X, table.y)
    our_predict, _ = timed(partial(model.predict, table.X_test))
    report(work, "gpu_ensembles", our_predict, table.error(model))
    member = SVC(C=model.C_[0], gamma=model.gamma_[0])
    peer = BaggingClassifier(
        member, n_timed, max_samples=0.5, bootstrap=False, n_jobs=-1, random_state=0
    ).fit(table.X, table.y)
    seconds, predicted = timed(partial(peer.predict, table.X_test))
    error, note = (predicted != table.y_test).mean(), f"{n_timed} SVMs, scaled; target: 100x"
    report(work, "BaggingClassifier", seconds * n_members / n_timed, error, our_predict, note)


def solvers(scale):
    """The same members from our solver and from scikit-learn's, on the same distances."""
    table, n_members = threenorm(5000, scale), scaled(100, scale)
    for rate in (0.05, 0.5):
        model = partial(ours, n_members, C=1, gamma=0.03, sampling_rate=rate)
        work = f"fit {n_members} SVMs of {round(len(table.y) * rate):,} rows"
        compare(work, table, model(engine="native"), {"engine=sklearn": model(engine="sklearn")})


add_arguments, run = in_parts(fit, predict, solvers)
