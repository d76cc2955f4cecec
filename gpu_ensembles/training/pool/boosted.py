"""Boosted trees as a candidate. Every fold has a chain that never saw it, and votes on its rows."""

import time
from dataclasses import replace

import numpy as np

from gpu_ensembles.data.binning import Binner
from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.device.rowwise import by_rows
from gpu_ensembles.learners.block_members import count_outputs
from gpu_ensembles.models.additive import AdditiveModel, votes_of_scores
from gpu_ensembles.training.dataset import Dataset
from gpu_ensembles.training.gradient_boosting import Booster, BoostingOptions
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.partitions import Partitions
from gpu_ensembles.training.pool.selection import MIN_UNITS
from gpu_ensembles.training.scoring import FoldModels, held_out_votes

# On fewer rows, boosted trees add nothing to the forests and smooth models.
MIN_ROWS = 5000
# Time, memory and the model's size all grow with the classes, which each have a score.
MAX_CLASSES = 30
# A longer table is boosted on a sample, of at most so many rows and so many scores.
MAX_ROWS, MAX_SCORES = 2_000_000, 8_000_000
# Under a time limit, the scores that are boosted for each second.
SCORES_PER_SECOND = 40_000
# Weak signal is used up in a few rounds, which should be small. Where boosting goes on for long the
# signal is strong, and bears larger steps.
OPTIONS = BoostingOptions(n_rounds=500, learning_rate=0.1, rate_growth=0.0005, min_hessian=2)
# Many classes each have little of the rows' Hessians, so they share a penalty.
MAX_L2, L2_IN_ALL = 20, 100
# A long table supports deeper trees, and a chain loses little by holding out more of it.
FOLDS, LONG_ROWS, LONG_FOLDS, LONG_DEPTH = 5, 200_000, 3, 8


def rows_to_boost(data: TrainingSet, seed: int, deadline: float) -> np.ndarray | None:
    """All the rows with a weight, or a sample of whole groups. None if boosting would not gain."""
    n_scores = min(MAX_SCORES, SCORES_PER_SECOND * (deadline - time.monotonic()))
    n_wanted = min(MAX_ROWS, n_scores / count_outputs(data.n_classes))
    rows = np.arange(data.n_rows) if data.weights is None else np.flatnonzero(data.weights)
    if min(len(rows), n_wanted) < MIN_ROWS or data.n_classes > MAX_CLASSES:
        return None
    if len(rows) > n_wanted:
        units = rows if data.groups is None else data.groups[rows]
        rows = rows[random_keys(seed, "boosted", units) < n_wanted / len(rows) * 2.0**64]
    if data.groups is not None and np.count_nonzero(np.bincount(data.groups[rows])) < MIN_UNITS:
        return None
    return rows


class BoostedTrees:
    """Trained on `rows` of the job's sample. The mean of its chains votes on all the others."""

    name = "boosted trees"

    def __init__(
        self,
        job: Job,
        binned: tuple[Binner, Array],
        rows: np.ndarray,
        stacking_rows: np.ndarray,
        deadline: float,
    ) -> None:
        data, (binner, bins) = replace(job.data, sparse_rows=None), binned
        if len(rows) < data.n_rows:
            data, bins = data.take(rows), bins[job.device.put(rows)]
        options = replace(OPTIONS, n_chains=FOLDS, n_folds=FOLDS)
        if len(rows) >= LONG_ROWS:
            options = replace(
                OPTIONS, n_chains=LONG_FOLDS, n_folds=LONG_FOLDS, max_depth=LONG_DEPTH
            )
        options = replace(options, l2=min(MAX_L2, L2_IN_ALL / data.n_classes))
        booster = Booster(job.device, data, binner, bins, options, job.seed)
        seconds = deadline - time.monotonic()
        # The pool's own noise model corrects for wrong labels, so the chains take them as given.
        fit = booster.fit(job.progress, job.dataset.executor, np.eye(data.n_classes), seconds)
        self._job, self._model = job, fit.model
        self._by_fold = FoldModels(booster.folds[fit.held_out], fit.chains)
        self._own = (
            rows[fit.held_out],
            by_rows(votes_of_scores, fit.scores, n_threads=job.n_threads),
        )
        self._stacking_votes = self.votes_on(stacking_rows)

    def grow(self, fraction: float, deadline: float, max_growth: float) -> None:
        """The chains have already stopped where they gained no more."""

    def stacking_votes(self) -> np.ndarray:
        return self._stacking_votes

    def votes_on(self, rows: np.ndarray | None) -> np.ndarray:
        return held_out_votes(
            self._job.device, self._model, self._job.data.values, rows, *self._own
        )

    def all_votes(self, dataset: Dataset) -> Partitions:
        return dataset.held_out_votes(self._job.device, self._model, *self._own, self._by_fold)

    def ensemble(self) -> AdditiveModel:
        return self._model
