"""A small forest that imitates the audit's model, whatever kind of model that is."""

from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from gpu_ensembles.data.binning import Binner
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.learners.trees.native import NativeTreeLearner
from gpu_ensembles.learners.trees.rules import growth_rules
from gpu_ensembles.learners.trees.trees import Trees
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.training.bagging import Bagger, Bagging
from gpu_ensembles.training.parameters import count_features
from gpu_ensembles.training.sampling import Sampler
from gpu_ensembles.training.tree_options import importances

N_TREES, MAX_DRAWS, MIN_LEAF = 48, 2000, 3


@dataclass(frozen=True)
class SurrogateForest:
    binner: Binner
    trees: Trees
    importances: np.ndarray

    @classmethod
    def fit(
        cls, values: np.ndarray, n_categories: tuple[int, ...], probabilities: np.ndarray
    ) -> Self:
        """Learns each row's argmax of P(class | x) / P(class), from out-of-sample probabilities.

        Trained on the given labels, it would put a wrong label in a leaf with other wrong ones.
        Dividing by P(class) keeps a rare class, which is seldom the likeliest.
        """
        ratios = probabilities / (probabilities.mean(axis=0) + 1e-12)
        targets, n_classes = ratios.argmax(axis=1).astype(np.int32), ratios.shape[1]
        cpu, n_columns = Cpu(), values.shape[1]
        binner = Binner.fit(cpu, values, n_categories)
        n_searched = max(count_features("sqrt", n_columns), min(n_columns, 8) // 2)
        rules = growth_rules(binner.sources, n_classes, 0, n_searched, min_samples_leaf=MIN_LEAF)
        learner = NativeTreeLearner(cpu, binner, binner.transform(cpu, values), n_classes, rules)
        bagger = Bagger(cpu, Sampler(cpu, targets), learner, 0)
        bagging = Bagging(bagger, min(1, MAX_DRAWS / len(values)))
        bagging.grow_to(N_TREES)
        trees = cast(Trees, bagging.members())
        return cls(binner, trees, importances(Ensemble(binner, trees), n_columns))

    def leaves(self, values: np.ndarray) -> np.ndarray:
        """The leaf that each row reaches, as [row, tree]."""
        leaves = self.trees.leaf_indices(Cpu(), self.binner.transform(Cpu(), values))
        return np.ascontiguousarray(leaves.T)
