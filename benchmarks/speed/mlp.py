"""Bagged networks on the CPU, beside BaggingClassifier of MLPClassifiers; and the pool."""

import warnings
from functools import partial
from statistics import mode

import numpy as np
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import compare, in_parts, report, scaled, timed_once
from benchmarks.tables import Table, noisy_table, scaled_rows
from gpu_ensembles import HeterogeneousEnsembleClassifier, MLPEnsembleClassifier
from gpu_ensembles.datasets import make_threenorm


def threenorm(scale):
    X, y = make_threenorm(scaled_rows(2000, scale), random_state=0)
    return Table(X, y, y, *make_threenorm(scaled_rows(50_000, scale), random_state=1))


def ours(n_members, **options):
    return MLPEnsembleClassifier(n_members, device="cpu", random_state=0, **options)


def bagged_networks(scale):
    """The peers are given the setting that our searches chose most often, at no cost."""
    table, n_members = threenorm(scale), scaled(200, scale)
    work, tuned = f"{n_members} MLPs, Threenorm {len(table.y):,}", ours(n_members)
    compare(f"{work}, tuning", table, tuned, {})
    width, alpha = mode(zip(tuned.hidden_units_.tolist(), tuned.alpha_.tolist(), strict=True))
    fixed = ours(n_members, hidden_units=width, alpha=alpha)
    same_loss = partial(MLPClassifier, (width,), "tanh", solver="lbfgs", alpha=alpha)
    networks = {
        "MLPs by default Adam": MLPClassifier((width,)),
        "MLPs by L-BFGS": same_loss(),
        f"MLPs, our {fixed.max_passes} passes": same_loss(max_iter=fixed.max_passes),
    }
    bagged = partial(BaggingClassifier, n_estimators=n_members, n_jobs=-1, random_state=0)
    peers = {name: make_pipeline(StandardScaler(), bagged(each)) for name, each in networks.items()}
    warnings.simplefilter("ignore", ConvergenceWarning)
    # Starting the peers' worker processes is no part of their time.
    bagged(same_loss(), n_estimators=4).fit(table.X[:100], table.y[:100])
    compare(f"{work}, {width} units", table, fixed, peers)


def million_rows(scale):
    table = noisy_table(scaled_rows(1_000_000, scale), scaled_rows(50_000, scale))
    model, rows = ours(scaled(200, scale)), f"{len(table.y):,} rows"
    compare(f"{model.n_estimators} MLPs with tuning, {rows}", table, model, {})
    report(f"predict {rows}", "gpu_ensembles", timed_once(partial(model.predict, table.X))[0])


def pool(scale):
    table, n_members = threenorm(scale), scaled(300, scale, 10)
    model = HeterogeneousEnsembleClassifier(n_estimators=n_members, device="cpu", random_state=0)
    compare(f"pool of {n_members}, Threenorm {len(table.y):,}", table, model, {})
    corners = model.simplex_errors_[np.argmax(model.simplex_, axis=0)]
    print(f"{model.composition_}; the parts' out-of-bag errors are {corners.round(4).tolist()}")


add_arguments, run = in_parts(bagged_networks, million_rows, pool)
