"""From an estimator's tree parameters to a tree learner."""

import math
from dataclasses import dataclass
from typing import cast

import numpy as np

from gpu_ensembles.data.binning import Binner
from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.gpu import Gpu
from gpu_ensembles.learners.engine_trees import CumlGrower, EngineTreeLearner, SklearnGrower
from gpu_ensembles.learners.members import Learner, Transformer
from gpu_ensembles.learners.subspaces import Subspaces, SubspaceTreeLearner
from gpu_ensembles.learners.trees.native import GPU_ROW_BYTES, NativeTreeLearner
from gpu_ensembles.learners.trees.rules import growth_rules
from gpu_ensembles.learners.trees.trees import Trees
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import count_features


@dataclass(frozen=True)
class TreeOptions:
    max_features: str | float | None = "sqrt"
    max_depth: int | None = None
    min_samples_leaf: int = 1
    splitter: str = "best"

    def learner(self, job: Job, trees_per_sample: int = 1) -> Learner:
        """Trees on the bin codes, by the job's engine. Only cuML grows several to a sample."""
        return self.on_bins(job, *bin_table(job), trees_per_sample)

    def on_bins(self, job: Job, binner: Binner, bins: Array, trees_per_sample: int = 1) -> Learner:
        return self.on_transformer(job, binner, bins, binner.sources, trees_per_sample)

    def on_transformer(
        self,
        job: Job,
        transformer: Transformer,
        bins: Array,
        sources: np.ndarray,
        trees_per_sample: int = 1,
    ) -> NativeTreeLearner | EngineTreeLearner:
        """Trees on byte columns that come from the table's columns `sources`."""
        # The requested engine is checked, so that this fails on a machine without a GPU too.
        if job.requested_engine == "cuml" and self.splitter == "random":
            raise ValueError(
                "engine='cuml' has no splitter='random'; use engine='native' or 'sklearn'."
            )
        n_classes, max_features = job.data.n_classes, len(sources)
        if self.max_features is not None:
            max_features = count_features(self.max_features, job.data.values.shape[1])
        rules = growth_rules(
            sources,
            n_classes,
            job.seed,
            max_features,
            self.max_depth,
            self.min_samples_leaf,
            self.splitter == "random",
        )
        if job.engine == "native":
            return NativeTreeLearner(job.device, transformer, bins, n_classes, rules)
        grower = CumlGrower(trees_per_sample) if job.engine == "cuml" else SklearnGrower()
        return EngineTreeLearner(
            job.device, transformer, bins, n_classes, rules, grower, job.n_threads
        )


def least_gpu_bytes(data: TrainingSet, rate: float) -> float:
    """The memory for the bins, labels and draws of all rows, and for one tree at this rate."""
    return data.n_rows * (data.values.shape[1] + 8 + GPU_ROW_BYTES * -math.expm1(-rate))


def bin_table(job: Job) -> tuple[Binner, Array]:
    # The table goes up for binning anyway. If it can stay that long, the GPU finds the edges too.
    # cuML could not have the memory afterwards, since CuPy's pool would keep it.
    values = job.data.values
    if isinstance(job.device, Gpu) and job.engine == "native":
        values = job.device.hold(values)
    with Cpu(job.n_threads) as cpu:
        binner = job.dataset.fit_binner(cpu, values)
    return binner, binner.transform(job.device, values)


def full_tree_learner(job: Job, max_features: str | float | None = None) -> Learner:
    """Trees that search all of their own `max_features` of the table's columns."""
    options, (binner, bins) = TreeOptions(max_features=None), bin_table(job)
    subspaces = Subspaces(binner.sources, count_features(max_features, job.data.values.shape[1]))
    if subspaces.is_whole:
        return options.on_transformer(job, binner, bins, binner.sources)
    trees = options.on_transformer(job, binner, bins, np.arange(subspaces.most_features))
    return SubspaceTreeLearner(binner, bins, job.data.n_classes, trees, subspaces)


def importances(model: Ensemble, n_features: int) -> np.ndarray:
    """Each column's fraction of the decrease in impurity; all zero if no tree has a split."""
    sources, gains = cast(Binner, model.transformer).sources, cast(Trees, model.members).gains
    totals = np.bincount(sources, gains, n_features)
    return totals / max(totals.sum(), 1)
