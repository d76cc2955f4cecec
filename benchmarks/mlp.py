"""Bagged networks on the CPU, beside BaggingClassifier of MLPClassifiers; and the pool."""

import time
import warnings
from functools import partial

import numpy as np
from harness import Table, noisy_table, report, run_rows, timed
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpu_ensembles import HeterogeneousEnsembleClassifier, MLPEnsembleClassifier
from gpu_ensembles.datasets import make_threenorm


def threenorm():
    X, y = make_threenorm(2000, random_state=0)
    return Table(X, y, y, *make_threenorm(50_000, random_state=1))


def fit_ours(work, name, model, table):
    type(model)(n_estimators=2).fit(table.X[:100], table.y[:100])
    seconds, _ = timed(partial(model.fit, table.X, table.y))
    report(work, name, seconds, table.error(model))
    return seconds


def bagged_networks():
    """The peers are given the setting that our searches chose most often, at no cost."""
    work, table = "200 MLPs, Threenorm 2,000", threenorm()
    tuned = MLPEnsembleClassifier(200, device="cpu", random_state=0)
    tuned_seconds = fit_ours(work, "gpu_ensembles, tuning", tuned, table)
    chosen = list(zip(tuned.hidden_units_.tolist(), tuned.alpha_.tolist(), strict=True))
    width, alpha = max(chosen, key=chosen.count)
    fixed = MLPEnsembleClassifier(
        200, hidden_units=width, alpha=alpha, device="cpu", random_state=0
    )
    ours = fit_ours(f"{work}, {width} units", "gpu_ensembles", fixed, table)
    same_loss = partial(MLPClassifier, (width,), "tanh", solver="lbfgs", alpha=alpha)
    peers = {
        "MLPs by default Adam": MLPClassifier((width,)),
        "MLPs by L-BFGS": same_loss(),
        "MLPs, our 60 passes": same_loss(max_iter=fixed.max_passes),
    }
    warnings.simplefilter("ignore", ConvergenceWarning)
    BaggingClassifier(peers["MLPs by L-BFGS"], 4, n_jobs=-1).fit(table.X[:100], table.y[:100])
    for name, network in peers.items():
        bagging = BaggingClassifier(network, 200, n_jobs=-1, random_state=0)
        peer = make_pipeline(StandardScaler(), bagging)
        seconds, _ = timed(partial(peer.fit, table.X, table.y))
        note = f"{seconds / tuned_seconds:.1f}x ours with tuning"
        report(f"{work}, {width} units", name, seconds, table.error(peer), ours, note)


def million_rows():
    table, model = noisy_table(1_000_000), MLPEnsembleClassifier(device="cpu", random_state=0)
    fit_ours("200 MLPs with tuning, 1,000,000 rows", "gpu_ensembles", model, table)
    start = time.perf_counter()
    model.predict(table.X)
    report("predict 1,000,000 rows", "gpu_ensembles", time.perf_counter() - start)


def pool():
    model = HeterogeneousEnsembleClassifier(device="cpu", random_state=0)
    fit_ours("pool of 300, Threenorm 2,000", "gpu_ensembles", model, threenorm())
    corners = model.simplex_errors_[np.argmax(model.simplex_, axis=0)]
    print(f"{model.composition_}; the parts' out-of-bag errors are {corners.round(4).tolist()}")


if __name__ == "__main__":
    run_rows([bagged_networks, million_rows, pool], __doc__)
