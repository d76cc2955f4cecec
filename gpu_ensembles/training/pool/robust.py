"""Training the pool of `RobustClassifier`: try candidates, stack them, and fit the noise model."""

import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.data.weights import class_weights, weights_or_ones
from gpu_ensembles.device.products import one_blas_thread
from gpu_ensembles.device.rowwise import by_rows
from gpu_ensembles.models.corrected import CorrectedPool
from gpu_ensembles.models.pool import Pool
from gpu_ensembles.models.vote_counts import vote_probabilities
from gpu_ensembles.noise.known_noise import KnownNoise
from gpu_ensembles.noise.noise_fitting import fit_noise_model, unchecked_noise_model
from gpu_ensembles.noise.noise_model import FLAG_ABOVE, NoiseModel
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.partitions import Partitions
from gpu_ensembles.training.pool.forests import Forest
from gpu_ensembles.training.pool.reviewed_noise import fit_reviewed_noise
from gpu_ensembles.training.pool.selection import (
    Stacked,
    choose_stacking_rows,
    select_and_grow,
)
from gpu_ensembles.training.pool.stacking import centred_probabilities, mean_probabilities
from gpu_ensembles.training.pool.trials import try_candidates
from gpu_ensembles.training.scoring import SCORED_ROWS, ScoredRows

STACKING_ROWS = 12_000
# Stacking and calibration take at most so many cells of rows by classes, or what time allows.
MAX_SCORED_CELLS, CELLS_PER_SECOND, MIN_SCORED_ROWS = 2**21, 100_000, 250
# What the steps after growth take for each cell of the noise matrix and the out-of-bag votes.
FINISHING_SECONDS = 6e-8
# The fractions of the time by which the trial forests, the smooth models and the last votes end.
TIME_FRACTIONS = (0.4, 0.55, 0.9)
# With more rows than this for each distinct one, a table is mostly copies.
MOSTLY_COPIES = 1.5
# A forest that stands in for the pool has at least this fraction of the trees of one.
FALLBACK_FRACTION = 0.4


@dataclass(frozen=True)
class RobustFit:
    """`out_of_bag` has every labelled row's true-class probabilities, if they were asked for."""

    model: CorrectedPool
    composition: dict[str, float]
    out_of_bag: Partitions | None
    timed_out: bool = False


@dataclass(frozen=True)
class RobustTrainer:
    """`seconds` is the time limit, which may be infinite."""

    job: Job
    known: KnownNoise
    class_weight: Any
    seconds: float
    keeps_out_of_bag: bool

    def fit(self) -> RobustFit:
        job = self.job
        deadlines = time.monotonic() + np.multiply(TIME_FRACTIONS, self._seconds_for_growth())
        job.dataset.group_copies()
        data, n_cells = job.data, min(MAX_SCORED_CELLS, CELLS_PER_SECOND * self.seconds)
        max_rows = max(MIN_SCORED_ROWS, int(n_cells / data.n_classes))
        with one_blas_thread():
            rows, whole_groups = choose_stacking_rows(data, job.seed, min(STACKING_ROWS, max_rows))
            trials = try_candidates(job, rows, whole_groups, deadlines.tolist())
            candidates, timed_out = trials.candidates, trials.timed_out
            # Out-of-bag votes need two classes that remain when a row or group is left out.
            if (data.units_by_class() >= 2).sum() >= 2:
                n_voted = data.n_rows if self.keeps_out_of_bag else min(max_rows, SCORED_ROWS)
                n_voted = max(0, min(n_voted, data.n_rows - len(rows)))
                selected = select_and_grow(job, rows, candidates, deadlines[2], n_voted)
                fit = self._correct(selected, max_rows, timed_out)
                # If only a row's copies say anything of its label, they are all there is to learn.
                is_mostly_copies = (data.redundancy or 1) > MOSTLY_COPIES
                if not is_mostly_copies or fit.model.noise.trust.max() > FLAG_ABOVE:
                    return replace(fit, timed_out=timed_out)
            trials.deepest.grow(FALLBACK_FRACTION, deadlines[2], np.inf)
            return replace(self._take_as_given(trials.deepest), timed_out=timed_out)

    def _seconds_for_growth(self) -> float:
        """With many classes, much of the time limit must be kept for the steps that follow."""
        data = self.job.data
        n_cells = data.n_classes * (data.n_classes + data.n_rows * self.keeps_out_of_bag)
        return max(self.seconds - FINISHING_SECONDS * n_cells, self.seconds / 3)

    def _correct(self, selected: list[Stacked], max_rows: int, timed_out: bool) -> RobustFit:
        """P(given label | x) is the classes' priors plus sum_k weight_k (p_k(x) - mean of p_k)."""
        job, data, n_threads = self.job, self.job.data, self.job.dataset.n_threads
        scored = ScoredRows.for_choosing(data, job.seed).thinned(job.seed + 1, max_rows)
        weights = weights_or_ones(scored.weights, len(scored.labels))
        shift = np.bincount(scored.labels, weights, data.n_classes) / weights.sum()
        on_scored = shift.astype(np.float32)
        on_all: Any = [on_scored] * len(job.dataset.lengths)
        for candidate, weight, _ in selected:
            if self.keeps_out_of_bag:
                all_votes = candidate.all_votes(job.dataset)
                votes = scored.of(job.dataset.on_sample(all_votes))
            else:
                votes = candidate.votes_on(scored.rows)
            mean = mean_probabilities(votes, weights)
            shift -= weight * mean
            on_scored = _add_weighted(weight, mean, 1, votes, on_scored)
            if self.keeps_out_of_bag:
                add = partial(_add_weighted, weight, mean, n_threads)
                on_all = all_votes.map(add, on_all).persist()
        about = self.known, data.rows_by_class(), timed_out, data.redundancy or 1

        def fit_noise(probabilities: np.ndarray, labels: np.ndarray, weights: Any) -> NoiseModel:
            return fit_noise_model(probabilities, labels, weights, *about)

        if reviewed := job.dataset.reviewed:
            noise = fit_reviewed_noise(job.dataset, reviewed, on_all, scored, fit_noise)
        else:
            noise = fit_noise(on_scored, scored.labels, scored.weights)

        parts = tuple(each.candidate.ensemble() for each in selected)
        pool = Pool(parts, np.array([each.weight for each in selected]))
        model = CorrectedPool(pool, shift, noise, self._class_weights(data, noise.priors))
        estimate = partial(noise.true_class_probabilities, class_weights=model.class_weights)
        composition = {each.candidate.name: each.contribution for each in selected}
        if not self.keeps_out_of_bag:
            return RobustFit(model, composition, None)
        return RobustFit(
            model, composition, on_all.map(partial(by_rows, estimate, n_threads=n_threads))
        )

    def _take_as_given(self, forest: Forest) -> RobustFit:
        """With nothing to judge by, the forest that trusts the labels most."""
        data = self.job.data
        sizes = np.bincount(data.labels, data.weights, data.n_classes)
        noise = unchecked_noise_model(sizes, self.known)
        pool = Pool((forest.ensemble(),), np.ones(1))
        weights = self._class_weights(data, noise.priors)
        out_of_bag = None
        if self.keeps_out_of_bag:
            votes = forest.all_votes(self.job.dataset)
            out_of_bag = votes.map(lambda counts: vote_probabilities(counts + 1))
        model = CorrectedPool(pool, np.zeros(data.n_classes), noise, weights)
        return RobustFit(model, {forest.name: 1.0}, out_of_bag)

    def _class_weights(self, data: TrainingSet, priors: np.ndarray) -> np.ndarray | None:
        """A class that has no rows must not get the largest weight."""
        is_present = np.bincount(data.labels, data.weights, data.n_classes) > 0
        return class_weights(self.class_weight, data.classes, priors * is_present)


def _add_weighted(
    weight: float, mean: np.ndarray, n_threads: int, votes: np.ndarray, total: np.ndarray
) -> np.ndarray:
    def weighted(votes: np.ndarray) -> np.ndarray:
        return np.float32(weight) * centred_probabilities(votes, mean)

    return by_rows(weighted, votes, n_threads=n_threads) + total
