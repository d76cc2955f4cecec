"""Launch each kernel on small tables, for compute-sanitizer to watch."""

import re
import sys

import numpy as np
from scipy import sparse

import gpu_ensembles as ge
from benchmarks import tables
from benchmarks.gpu.internals import sampling_bin_edges, watching_launches
from benchmarks.harness import ROOT


def fit_everything():
    import cupy

    table, options = tables.clusters(2500, 50, 6, 5), {"device": "cuda", "random_state": 0}
    X, y, weights = table.X.round(1), table.y, np.arange(2500) % 3
    forest = ge.SubsampledForestClassifier(2, sampling_rate=0.9, oob_score=True, **options)
    forest.fit(X, y).predict(X)
    forest.set_params(splitter="random", min_samples_leaf=3, replace=False).fit(X, y % 2, weights)
    with sampling_bin_edges(100):
        forest.fit(cupy.asarray(X), y)
    # Only a categorical column that bears on the label gets label statistics.
    strings = tables.strings(600, 1)
    shops = strings.X.assign(shop=[f"{label}-{row % 8}" for row, label in enumerate(strings.y)])
    boosted = ge.GradientBoostingClassifier(2, max_depth=3, n_chains=2, noise=0, **options)
    boosted.fit(shops, strings.y).predict(shops)
    boosted.fit(X, y, weights).predict(X)
    X, y = X[:200], y[:200] % 3
    for model in (
        ge.VoteBoostingClassifier(2, shape=2.0, member="pruned_cart", **options),
        ge.AdaBoostClassifier(2, **options),
        ge.SVMEnsembleClassifier(2, C=1, gamma=0.1, **options),
        ge.ClassSwitchingClassifier(n_estimators=2, **options),
        ge.RotationForestClassifier(2, **options),
        ge.BayesianVotingClassifier(n_estimators=2, **options),
        ge.CleansedClassifier(n_estimators=2, threshold=0.6, n_folds=None, **options),
    ):
        model.fit(X, y).vote_fractions(X)
    ge.RobustClassifier(**options).fit(X[:60], y[:60])
    ge.RobustClassifier(**options).fit(sparse.csr_array(X[:60]), y[:60])
    # Copies are sought on the GPU only if the table is there.
    near_copies = cupy.asarray(np.vstack([table.X[:100], table.X[:100] + 1e-3]))
    ge.audit_labels(near_copies, y, pred_probs=np.full((200, 3), 1 / 3))


def main():
    sources = (path.read_text("utf-8") for path in (ROOT / "gpu_ensembles").rglob("*.cu"))
    declaration = r"__global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\("
    missed = {name for source in sources for name in re.findall(declaration, source)} - {"probe"}

    def tick_off(name, block_size, launch):
        missed.discard(name)
        launch()

    with watching_launches(tick_off):
        fit_everything()
    return f"Never launched: {sorted(missed)}" if missed else 0


if __name__ == "__main__":
    sys.exit(main())
