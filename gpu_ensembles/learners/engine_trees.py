"""Trees grown by scikit-learn or cuML on our samples of the bin codes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from gpu_ensembles.data.samples import Samples
from gpu_ensembles.device.arrays import Array, module_of, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.learners.cuml_limits import HISTOGRAM_CELL_BYTES, forest_bytes, make_room
from gpu_ensembles.learners.foreign import Sample, entries_of, map_members, most_rows, seeds_of
from gpu_ensembles.learners.members import Transformer
from gpu_ensembles.learners.tree_import import ForeignTree
from gpu_ensembles.learners.trees.rules import GrowthRules, Limits
from gpu_ensembles.learners.trees.trees import Trees

# cuML bins the codes again, at quantiles. Its maximum number of bins keeps rare codes apart best.
CUML_BINS = 1024
# Bounds on the histograms of each tree that is growing.
CUML_WORKSPACE_BYTES = 2**28
CUML_MAX_OPEN_NODES = 4096
# Before 26.08, 4 bytes for each bin's threshold and for its count of each class must fit a block's
# 48 KB of shared memory.
CUML_SHARED_BYTES = 48_000


class SklearnGrower:
    """Grows one Gini tree on the whole of a sample."""

    n_trees = 1
    weighted = True

    def __init__(self) -> None:
        # Imported here, so that native fits and `load` need not wait for it.
        from sklearn.tree import DecisionTreeClassifier

        self._tree = DecisionTreeClassifier

    def count_threads(self, learner: "EngineTreeLearner", samples: Samples) -> int:
        return learner.n_threads

    def grow(self, codes: Array, sample: Sample, limits: Limits, seed: int) -> list[ForeignTree]:
        tree = self._tree(
            splitter="random" if limits.random_thresholds else "best",
            max_depth=limits.max_depth,
            min_samples_leaf=min(limits.min_samples_leaf, len(codes)),
            max_features=limits.max_features,
            random_state=seed,
        )
        weights = None if sample.weights is None else to_host(sample.weights)
        values = to_host(codes).astype(np.float32, order="F")
        tree.fit(values, to_host(sample.labels), weights, check_input=False)
        return [ForeignTree.from_sklearn(tree.tree_)]


class CumlGrower:
    """Grows `n_trees` Gini trees on the whole of a sample."""

    def __init__(self, n_trees: int = 1) -> None:
        from cuml.ensemble import RandomForestClassifier

        self.n_trees = n_trees
        self._forest = RandomForestClassifier
        # Weights came with 26.08.
        self.weighted: bool = has_fit_parameter(RandomForestClassifier, "sample_weight")

    def count_threads(self, learner: "EngineTreeLearner", samples: Samples) -> int:
        shape = most_rows(samples, self.weighted), learner.features.shape[1]
        settings = self.settings(shape, learner.n_classes, learner.rules.limits, 0)
        # A sample that lacks some classes fills the same workspace with more nodes.
        settings["max_batch_size"] += 1
        each = forest_bytes(settings, shape, learner.n_classes, self.weighted)
        return make_room(learner.device, each, min(learner.n_threads, len(samples.offsets) - 1))

    def settings(
        self, shape: tuple[int, int], n_classes: int, limits: Limits, seed: int
    ) -> dict[str, Any]:
        """The forest's parameters, as built-in types: cuML misreads or refuses NumPy integers."""
        n_rows, n_columns = shape
        n_bins = min(CUML_BINS, n_rows)
        if not self.weighted:
            n_bins = min(n_bins, max(1, CUML_SHARED_BYTES // (4 * n_classes + 4)))
        room = CUML_WORKSPACE_BYTES // (2 * HISTOGRAM_CELL_BYTES * n_bins * n_classes)
        return {
            "n_estimators": self.n_trees,
            "split_criterion": "gini",
            "bootstrap": False,
            "max_samples": 1.0,
            "max_depth": limits.max_depth,
            "max_leaves": -1,
            # cuML truncates a float32 product, which can lose a column from an exact fraction.
            "max_features": min(1.0, (limits.max_features + 0.5) / n_columns),
            "n_bins": n_bins,
            "min_samples_leaf": min(limits.min_samples_leaf, n_rows),
            "min_samples_split": 2,
            "min_impurity_decrease": 0.0,
            "max_batch_size": max(1, min(CUML_MAX_OPEN_NODES, room, n_rows)),
            "random_state": seed,
            "n_streams": self.n_trees,
            "oob_score": False,
            "verbose": False,
            "output_type": "cupy",
        }

    def grow(self, codes: Array, sample: Sample, limits: Limits, seed: int) -> list[ForeignTree]:
        forest = self._forest(**self.settings(codes.shape, len(sample.classes), limits, seed))
        options = {} if sample.weights is None else {"sample_weight": sample.weights}
        forest.fit(codes.astype(np.float32, order="F"), sample.labels, **options)
        model = forest.as_treelite()
        return [ForeignTree.from_treelite(model, number) for number in range(self.n_trees)]


@dataclass
class EngineTreeLearner:
    """Fits `grower.n_trees` consecutive members on each sample."""

    device: Device
    transformer: Transformer
    features: Array
    n_classes: int
    rules: GrowthRules
    grower: SklearnGrower | CumlGrower
    n_threads: int

    def working_bytes(self, n_rows: float) -> float:
        # Only a few samples at a time are gathered, so it is the entries and nodes that add up.
        return n_rows * (8 + self.grower.n_trees * (16 + 2 * self.n_classes))

    def fit(self, samples: Samples, keys: np.ndarray) -> Trees:
        n_threads = self.grower.count_threads(self, samples)
        parts = map_members(
            self.device, n_threads, lambda k: self._grow(entries_of(samples, k), keys[k]), len(keys)
        )
        return Trees.concatenate([tree for part in parts for tree in part]).on(self.device)

    def _grow(self, entries: Array, key: np.uint64) -> list[Trees]:
        sample = Sample.unpack(entries, key, self.grower.weighted)
        seed, uniform = seeds_of(key, 2)
        # In a random order, so that ties between columns favour none.
        columns = self.rules.column_orders[uniform % len(self.rules.column_orders)]
        if len(sample.classes) == 1:
            trees = [ForeignTree.single_leaf()] * self.grower.n_trees
        else:
            codes = self.features[sample.rows][:, module_of(entries).asarray(columns)]
            trees = self.grower.grow(codes, sample, self.rules.limits, seed)
        numbering = columns, self.features.shape[1], sample.classes, self.n_classes
        return [tree.convert(*numbering) for tree in trees]
