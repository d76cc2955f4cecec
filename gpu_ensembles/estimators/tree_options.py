"""From an estimator's tree parameters to a tree learner."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from gpu_ensembles.data.binning import Binner
from gpu_ensembles.ensemble.model import Ensemble
from gpu_ensembles.estimators.base import Job
from gpu_ensembles.estimators.parameters import check_choice, check_integer, count_features
from gpu_ensembles.learners.members import Learner
from gpu_ensembles.learners.trees.native import NativeTreeLearner
from gpu_ensembles.learners.trees.rules import growth_rules
from gpu_ensembles.learners.trees.trees import Trees


@dataclass(frozen=True)
class TreeOptions:
    max_features: str | float | None = "sqrt"
    max_depth: int | None = None
    min_samples_leaf: int = 1
    splitter: str = "best"

    def check(self) -> None:
        count_features(self.max_features, 1)
        if self.max_depth is not None:
            check_integer("max_depth", self.max_depth, 1)
        check_integer("min_samples_leaf", self.min_samples_leaf, 1)
        check_choice("splitter", self.splitter, ("best", "random"))

    def learner(self, job: Job) -> Learner:
        data, device = job.data, job.device
        values = device.put(data.values)
        binner = Binner.fit(device, values, data.n_categories)
        rules = growth_rules(
            binner.sources,
            data.n_classes,
            job.seed,
            count_features(self.max_features, values.shape[1]),
            self.max_depth,
            self.min_samples_leaf,
            self.splitter == "random",
        )
        bins = binner.transform(device, values)
        return NativeTreeLearner(device, binner, bins, data.n_classes, rules)


def importances(model: Ensemble, n_features: int) -> np.ndarray:
    """Each column's part of the fall in impurity; all zero if no tree has a split."""
    sources, gains = cast(Binner, model.view).sources, cast(Trees, model.members).gains
    totals = np.bincount(sources, gains, n_features)
    return totals / max(totals.sum(), 1)
