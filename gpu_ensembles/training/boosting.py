"""The loop that grows members in rounds, each on a resample weighted by those before it."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from gpu_ensembles.data.limits import MAX_MEMBERS
from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.data.weights import weights_or_ones
from gpu_ensembles.device.arrays import Array, to_host
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.learners.members import Members, join
from gpu_ensembles.learners.trees.pruning import PrunedTreeLearner
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.training.bagging import Bagger
from gpu_ensembles.training.emphasis import Emphasis, Exponentiator, fixed_log
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.own_estimator import estimator_learner
from gpu_ensembles.training.sampling import Sampler
from gpu_ensembles.training.tree_options import TreeOptions, importances, least_gpu_bytes

# A tree's nodes for each row drawn, twice over while they are joined.
MEMBER_ROW_BYTES = 16
# A row's prior, weight, logarithm, running sum and two leading counts.
EMPHASIS_ROW_BYTES = 40
# A GPU grows one tree a round, and so needs this many rows to be kept busy.
MIN_GPU_ROWS = 50_000
TREE_KINDS = ("random_tree", "stump", "cart", "pruned_cart")


def boosting_work(data: TrainingSet, n_rounds: int) -> float:
    return data.n_rows * n_rounds if data.n_rows >= MIN_GPU_ROWS else 0


def boosting_gpu_bytes(data: TrainingSet) -> float:
    return least_gpu_bytes(data, 1) + data.n_rows * (EMPHASIS_ROW_BYTES + 4 * data.n_classes)


def boosting_bagger(job: Job, kind: str, estimator: Any, max_depth: int | None) -> Bagger:
    """A bagger of the user's `estimator`, or else of trees of this kind."""
    if estimator is not None:
        learner = estimator_learner(job, estimator)
    else:
        max_features = "sqrt" if kind == "random_tree" else None
        learner = TreeOptions(max_features, 1 if kind == "stump" else max_depth).learner(job)
        if kind == "pruned_cart":
            learner = PrunedTreeLearner(job.device, learner)
    return job.bagger(Sampler(job.device, job.data.labels), learner)


def initial_log_weights(job: Job) -> tuple[Array, int]:
    """The user's weights as one chain's log weights, and the number of rows that have any."""
    weights = weights_or_ones(job.data.weights, job.data.n_rows)
    return job.device.put(fixed_log(weights)[None]), int(np.count_nonzero(weights))


class Boosting:
    """Chains of members that advance in lockstep: a round grows one member for each, as a batch.

    Chains of one `stream` get the same random numbers, so they differ only by their weights.
    No row's data leaves the device between rounds.
    """

    def __init__(
        self,
        bagger: Bagger,
        emphasis: Emphasis,
        n_draws: int,
        streams: np.ndarray | None = None,
        rows: np.ndarray | None = None,
    ) -> None:
        """Given `rows`, the sampler and the emphasis know only those of the learner's table."""
        self._bagger, self._emphasis, self._n_draws = bagger, emphasis, n_draws
        self._features, self._rows = bagger.learner.features, None
        if rows is not None:
            self._features = self._features[bagger.device.put(rows)]
            self._rows = bagger.device.put(rows.astype(np.uint64))
        self._exponentiate = Exponentiator(bagger.device)
        self.streams = np.zeros(1, np.int64) if streams is None else streams
        self.n_rounds = 0

    def weights(self) -> Array:
        """The row weights by which the next round will draw its samples."""
        return self._exponentiate(self._emphasis.log_weights)

    def grow_round(self) -> Members:
        bagger, numbers = self._bagger, self.streams * MAX_MEMBERS + self.n_rounds
        row_keys = random_keys(bagger.seed, "rows", numbers)
        samples = bagger.sampler.resample(row_keys, self.weights(), self._n_draws)
        if self._rows is not None:
            samples = samples.renumbered(self._rows)
        members = bagger.learner.fit(samples, random_keys(bagger.seed, "members", numbers))
        self._emphasis.update(members.predictions(bagger.device, self._features))
        self.n_rounds += 1
        bagger.progress.advance(1)
        return members

    def gather(self, members: Iterator[Members]) -> Members:
        """The members, joined on the host. A few large copies are faster than many small ones."""
        step, batches = self._bagger.device.batch_size(MEMBER_ROW_BYTES * self._n_draws), []
        while batch := list(islice(members, step)):
            batches.append(join(batch).on(Cpu()))
        return join(batches)

    def attributes(
        self, job: Job, members: Members, votes: np.ndarray | None, has_trees: bool
    ) -> dict[str, Any]:
        """The estimator's fitted attributes by name, once its one chain has grown `members`."""
        model = Ensemble(self._bagger.learner.transformer, members.with_hard_votes(), votes)
        weights = to_host(self.weights()[0])
        row_weights = job.dataset.labelled.restore(weights / weights.sum(), 0)
        fitted = {"model_": model, "row_weights_": row_weights}
        if has_trees:
            by_output = importances(model, job.data.values.shape[1])
            fitted["feature_importances_"] = job.dataset.encoder.sum_by_input(by_output)
        return fitted
