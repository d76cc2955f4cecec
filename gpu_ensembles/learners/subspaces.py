"""Random subspaces: each member sees only some of the table's columns."""

from dataclasses import dataclass, replace

import numpy as np

from gpu_ensembles.data.samples import Samples
from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.learners.engine_trees import EngineTreeLearner
from gpu_ensembles.learners.members import Transformer
from gpu_ensembles.learners.trees.native import NativeTreeLearner
from gpu_ensembles.learners.trees.nodes import LEAF, RULE
from gpu_ensembles.learners.trees.trees import Trees


class Subspaces:
    """Chooses `size` of the table's columns. `sources` gives the column behind each feature."""

    def __init__(self, sources: np.ndarray, size: int) -> None:
        _, self._ranks, counts = np.unique(sources, return_inverse=True, return_counts=True)
        self._n_sources, self._size = len(counts), size
        self.is_whole = size >= len(counts)
        self.most_features = int(np.sort(counts)[-size:].sum())

    def features_for(self, key: np.uint64) -> np.ndarray:
        randoms = random_keys(int(key), "subspace", range(self._n_sources))
        return np.flatnonzero(np.isin(self._ranks, np.argsort(randoms)[: self._size]))


@dataclass
class SubspaceTreeLearner:
    """Stacks the members' own rows and columns into one table, so they still grow as a batch.

    `trees` must have rules for a table of `subspaces.most_features` columns. No gains are kept.
    """

    transformer: Transformer
    features: Array
    n_classes: int
    trees: NativeTreeLearner | EngineTreeLearner
    subspaces: Subspaces

    def working_bytes(self, n_rows: float) -> float:
        return self.trees.working_bytes(n_rows) + n_rows * (32 + 2 * self.subspaces.most_features)

    def fit(self, samples: Samples, keys: np.ndarray) -> Trees:
        device, xp, width = self.trees.device, self.trees.device.xp, self.subspaces.most_features
        # A narrower subspace repeats columns, which changes nothing in a full search.
        columns = device.put(
            np.array([np.resize(self.subspaces.features_for(key), width) for key in keys])
        )
        rows = samples.rows()
        stacked = xp.empty((len(rows), width), np.uint8)
        for member, span in enumerate(samples.spans()):
            stacked[span] = self.features[rows[span, None], columns[member]]
        trees = replace(self.trees, features=stacked).fit(samples.stacked(), keys)

        rules = trees.nodes[:, RULE]
        ends = device.put(trees.node_offsets[1:])
        owners = xp.searchsorted(ends, xp.arange(len(rules), dtype=np.int64), side="right")
        renamed = columns[owners, rules >> 8] << 8 | rules & 0xFF
        trees.nodes[:, RULE] = xp.where(rules == LEAF, LEAF, renamed).astype(np.int32)
        return replace(trees, gains=np.zeros(self.features.shape[1], np.int64))
