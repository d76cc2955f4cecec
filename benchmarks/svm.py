"""The SVM ensemble on the CPU, beside scikit-learn and scikit-learn-intelex, all on every core."""

import importlib.util
from functools import partial

from harness import Table, report, run_rows, timed
from sklearn.ensemble import BaggingClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from gpu_ensembles import SVMEnsembleClassifier
from gpu_ensembles.datasets import make_threenorm
from gpu_ensembles.estimators.svm import GRIDS

N_FOLDS = 10


def threenorm(n_test):
    (X, y), (X_test, y_test) = (make_threenorm(n, random_state=n) for n in (2000, n_test))
    scale = StandardScaler().fit(X).transform
    return Table(scale(X), y, y, scale(X_test), y_test)


def ours(table, **options):
    """Unfitted, and with its loops compiled."""
    model = SVMEnsembleClassifier(device="cpu", random_state=0, verbose=False, **options)
    SVMEnsembleClassifier(2, device="cpu").fit(table.X[:50], table.y[:50]).predict(table.X[:50])
    return model


def grid_search(table, kind, n_folds_timed, **options):
    """The seconds of a 10-fold search, scaled from its first folds, and the search."""
    folds = list(StratifiedKFold(N_FOLDS).split(table.X, table.y))[:n_folds_timed]
    GridSearchCV(kind(), {"C": [1, 2]}, cv=2, **options).fit(table.X[:50], table.y[:50])
    search = GridSearchCV(kind(), GRIDS, cv=folds, **options)
    seconds, _ = timed(partial(search.fit, table.X, table.y))
    return (seconds - search.refit_time_) * N_FOLDS / n_folds_timed + search.refit_time_, search


def fit():
    table, work = threenorm(20_000), "tune and fit Threenorm, 2,000 rows"
    our_fit, model = timed(partial(ours(table).fit, table.X, table.y))
    report(work, "gpu_ensembles", our_fit, table.error(model), note="target: within 0.5 points")
    seconds, search = grid_search(table, SVC, 1, n_jobs=-1)
    note = "1 fold of 10, scaled; target: 10x"
    report(work, "scikit-learn", seconds, table.error(search), our_fit, note)
    if importlib.util.find_spec("sklearnex"):
        from sklearnex.svm import SVC as IntelSVC

        # Its SVC runs on every core by itself.
        seconds, search = grid_search(table, IntelSVC, N_FOLDS)
        report(work, "scikit-learn-intelex", seconds, table.error(search), our_fit, "target: 2x")


def predict():
    table, work, n_timed = threenorm(5000), "predict 5,000 rows, 501 SVMs", 50
    model = ours(table).fit(table.X, table.y)
    our_predict, _ = timed(partial(model.predict, table.X_test))
    report(work, "gpu_ensembles", our_predict, table.error(model))
    member = SVC(C=model.C_[0], gamma=model.gamma_[0])
    peer = BaggingClassifier(
        member, n_timed, max_samples=0.5, bootstrap=False, n_jobs=-1, random_state=0
    ).fit(table.X, table.y)
    seconds, predicted = timed(partial(peer.predict, table.X_test))
    error, note = (predicted != table.y_test).mean(), f"{n_timed} SVMs, scaled; target: 100x"
    report(work, "BaggingClassifier", seconds * 501 / n_timed, error, our_predict, note)


def solvers():
    """The same members from our solver and from scikit-learn's, on the same distances."""
    table = threenorm(5000)
    for rate in (0.05, 0.5):
        work, our_fit = f"fit 100 SVMs of {round(2000 * rate):,} rows", None
        for engine in ("native", "sklearn"):
            model = ours(
                table, n_estimators=100, C=1, gamma=0.03, sampling_rate=rate, engine=engine
            )
            seconds, _ = timed(partial(model.fit, table.X, table.y))
            report(work, f"engine={engine}", seconds, table.error(model), our_fit)
            our_fit = our_fit or seconds


if __name__ == "__main__":
    run_rows([fit, predict, solvers], __doc__)
