"""Trees with a vector of signed scores in each leaf."""

from dataclasses import dataclass

import numpy as np

from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.choice import Device
from gpu_ensembles.learners.members import check_arrays
from gpu_ensembles.learners.trees.structure import TreeStructure
from gpu_ensembles.learners.trees.traversal import sum_leaf_values


@dataclass(frozen=True, eq=False)
class ScoreTrees(TreeStructure):
    """A leaf of tree t holds the float32 vector `values[value_offsets[t] + its link]`."""

    values: Array
    value_offsets: np.ndarray

    RAGGED = TreeStructure.RAGGED | {"values": "value_offsets"}
    ON_DEVICE = ("nodes", "values")

    def scores(self, device: Device, bins: Array) -> Array:
        """The sum of the leaves that each row reaches, as float64 [row, output].

        The trees are added in order, so every device gives the same bits.
        """
        scores = device.xp.zeros((len(bins), self.values.shape[1]))
        values = device.put(self.values), device.put(self.value_offsets)
        self._traverse(device, sum_leaf_values, bins, *values, scores.shape[1], scores)
        return scores

    def check(self, n_features: int, n_outputs: int) -> None:
        """Raise ValueError if the arrays, which may come from a damaged file, are inconsistent."""
        check_arrays("the trees", (self.values, np.float32, (len(self.values), n_outputs)))
        self._check_links(n_features, self.values, self.value_offsets)
