"""Vote-boosting and AdaBoost on the CPU, beside loops over scikit-learn's trees."""

from functools import partial

import numpy as np
from harness import Table, noisy_table, report, run_rows, timed
from scipy import stats
from sklearn import ensemble
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

from gpu_ensembles import AdaBoostClassifier, VoteBoostingClassifier
from gpu_ensembles.datasets import make_twonorm
from gpu_ensembles.training.tuning.shape_choice import SHAPES


class PlainVoteBoosting(ClassifierMixin, BaseEstimator):
    """The method as one would write it with scikit-learn, for labels 0 and 1."""

    def __init__(self, n_rounds=100, shape=1.0):
        self.n_rounds, self.shape = n_rounds, shape

    def fit(self, X, y):
        rng, votes = np.random.RandomState(0), np.zeros(len(y))
        self.classes_, self.trees_ = np.arange(2), []
        for done in range(self.n_rounds):
            weights = stats.beta.pdf((votes + 1) / (done + 2), self.shape, self.shape)
            counts = rng.multinomial(len(y), weights / weights.sum())
            tree = DecisionTreeClassifier(max_features="sqrt", random_state=done)
            self.trees_.append(tree.fit(X, y, counts))
            votes += tree.predict(X)
        return self

    def predict(self, X):
        return (np.mean([tree.predict(X) for tree in self.trees_], axis=0) > 0.5).astype(int)


def compare(work, table, ours, peer_name, peer):
    type(ours)(2).fit(table.X[:100], table.y[:100])
    our_seconds, _ = timed(partial(ours.fit, table.X, table.y))
    report(work, "gpu_ensembles", our_seconds, table.error(ours))
    seconds, _ = timed(partial(peer.fit, table.X, table.y))
    report(work, peer_name, seconds, table.error(peer), our_seconds)


def fixed_shape():
    ours = VoteBoostingClassifier(100, shape=2.5, device="cpu", random_state=0)
    peer = PlainVoteBoosting(100, 2.5)
    compare("100 rounds, 100,000 rows", noisy_table(100_000), ours, "scikit-learn loop", peer)


def auto_shape():
    """One choice is noisy, so the error is a mean over five tables."""
    results = {"gpu_ensembles": [], "10-fold grid search": []}
    VoteBoostingClassifier(2).fit(*make_twonorm())
    for seed in range(5):
        (X, y), test = make_twonorm(500, random_state=seed), make_twonorm(20_000, random_state=99)
        table = Table(X, y ^ (np.random.RandomState(seed).rand(500) < 0.1 * (seed % 3)), y, *test)
        models = (
            VoteBoostingClassifier(100, device="cpu", random_state=seed),
            GridSearchCV(PlainVoteBoosting(100), {"shape": SHAPES}, cv=10, n_jobs=-1),
        )
        for rows, model in zip(results.values(), models, strict=True):
            rows.append((timed(partial(model.fit, X, table.y), budget=0.1)[0], table.error(model)))
    ours = None
    for name, rows in results.items():
        seconds, error = np.mean(rows, axis=0)
        report("shape chosen, 100 rounds, Twonorm 500", name, seconds, error, ours)
        ours = seconds


def adaboost():
    ours = AdaBoostClassifier(100, max_depth=3, device="cpu", random_state=0)
    peer = ensemble.AdaBoostClassifier(DecisionTreeClassifier(max_depth=3), n_estimators=100)
    compare("AdaBoost, 100 rounds, 100,000 rows", noisy_table(100_000), ours, "scikit-learn", peer)


if __name__ == "__main__":
    run_rows([fixed_shape, auto_shape, adaboost], __doc__)
