"""A fitted model that adds up signed scores, as boosted trees do."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_ensembles.data.binning import Binner
from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.choice import Device
from gpu_ensembles.learners.block_members import count_outputs
from gpu_ensembles.learners.members import check_arrays
from gpu_ensembles.learners.trees.score_trees import ScoreTrees
from gpu_ensembles.models.vote_counts import WEIGHTED_TOTAL


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    """P(class | x) = softmax(intercepts + the sum of the trees' leaf values).

    Two classes have one score, the log odds of the second.
    """

    transformer: Binner
    trees: ScoreTrees
    intercepts: np.ndarray

    def __len__(self) -> int:
        return len(self.trees)

    def row_bytes(self) -> int:
        return self.transformer.n_outputs + 32 * (len(self.intercepts) + 1)

    def read(self, X: Any, encoded: Array) -> Array:
        return encoded

    def scores(self, device: Device, values: Array) -> Array:
        """The signed scores of encoded rows, as float64 [row, output]."""
        bins = self.transformer.transform(device, values)
        return self.trees.scores(device, bins) + device.put(self.intercepts)

    def count_votes(self, device: Device, values: Array, hard: bool = False) -> Array:
        """The probabilities in fixed point. The trees cast no votes, so `hard` changes nothing."""
        xp, scores = device.xp, self.scores(device, values)
        if scores.shape[1] == 1:
            scores = xp.concatenate([xp.zeros_like(scores), scores], axis=1)
        odds = xp.exp(scores - scores.max(axis=1, keepdims=True))
        # Adding one keeps rounding from ruling out a class.
        return (odds * (WEIGHTED_TOTAL / odds.sum(axis=1, keepdims=True)) + 1).astype(np.uint32)

    def check(self, n_sources: int, n_classes: int) -> None:
        self.transformer.check(n_sources)
        self.trees.check(self.transformer.n_outputs, count_outputs(n_classes))
        check_arrays("the intercepts", (self.intercepts, np.float64, (count_outputs(n_classes),)))
