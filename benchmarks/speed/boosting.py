"""Vote-boosting and AdaBoost on the CPU, beside loops over scikit-learn's trees."""

from functools import partial

import numpy as np
from scipy import stats
from sklearn import ensemble
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

from benchmarks.harness import compare, in_parts, report, scaled, timed
from benchmarks.tables import Table, noisy_table, scaled_rows
from gpu_ensembles import AdaBoostClassifier, VoteBoostingClassifier
from gpu_ensembles.datasets import make_twonorm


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


def large_table(scale):
    return noisy_table(scaled_rows(100_000, scale), scaled_rows(50_000, scale))


def fixed_shape(scale):
    table, n_rounds = large_table(scale), scaled(100, scale)
    ours = VoteBoostingClassifier(n_rounds, shape=2.5, device="cpu", random_state=0)
    peers = {"scikit-learn loop": PlainVoteBoosting(n_rounds, 2.5)}
    compare(f"{n_rounds} rounds, {len(table.y):,} rows", table, ours, peers)


def auto_shape(scale):
    """One choice is noisy, so the error is a mean over five tables."""
    results = {"gpu_ensembles": [], "10-fold grid search": []}
    # This fit compiles our loops, and gives the peer the same shapes to try.
    shapes = list(VoteBoostingClassifier(2).fit(*make_twonorm()).shape_scores_)
    n_rounds = scaled(100, scale)
    for seed in range(5):
        (X, y), test = make_twonorm(500, random_state=seed), make_twonorm(20_000, random_state=99)
        table = Table(X, y ^ (np.random.RandomState(seed).rand(500) < 0.1 * (seed % 3)), y, *test)
        models = (
            VoteBoostingClassifier(n_rounds, sampling_rate=1, device="cpu", random_state=seed),
            GridSearchCV(PlainVoteBoosting(n_rounds), {"shape": shapes}, cv=10, n_jobs=-1),
        )
        for rows, model in zip(results.values(), models, strict=True):
            rows.append((timed(partial(model.fit, X, table.y), budget=0.1)[0], table.error(model)))
    ours = None
    for name, rows in results.items():
        seconds, error = np.mean(rows, axis=0)
        report(f"shape chosen, {n_rounds} rounds, Twonorm 500", name, seconds, error, ours)
        ours = seconds


def adaboost(scale):
    table, n_rounds = large_table(scale), scaled(100, scale)
    ours = AdaBoostClassifier(n_rounds, max_depth=3, device="cpu", random_state=0)
    peer = ensemble.AdaBoostClassifier(DecisionTreeClassifier(max_depth=3), n_estimators=n_rounds)
    work = f"AdaBoost, {n_rounds} rounds, {len(table.y):,} rows"
    compare(work, table, ours, {"scikit-learn": peer})


add_arguments, run = in_parts(fixed_shape, auto_shape, adaboost)
