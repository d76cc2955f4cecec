"""One classifier that needs no settings."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpu_ensembles.dask.copy_keys import group_copies
from gpu_ensembles.dask.partitions import partitionwise
from gpu_ensembles.data.copies.search import with_copies_grouped
from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.data.weights import class_weights, weights_or_ones
from gpu_ensembles.device.arrays import Array, module_of
from gpu_ensembles.device.products import one_blas_thread
from gpu_ensembles.device.rowwise import by_rows
from gpu_ensembles.estimators.base import EnsembleClassifier
from gpu_ensembles.models.corrected import CorrectedPool
from gpu_ensembles.models.pool import Pool
from gpu_ensembles.models.vote_counts import vote_probabilities
from gpu_ensembles.noise.known_noise import KnownNoise, check_noise, read_noise
from gpu_ensembles.noise.noise_fitting import fit_noise_model, unchecked_noise_model
from gpu_ensembles.noise.noise_model import FLAG_ABOVE, NoiseModel
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import check_choice, check_positive
from gpu_ensembles.training.pool.forests import (
    TREES,
    Candidate,
    Forest,
    highest_rate,
    trial_forests,
)
from gpu_ensembles.training.pool.selection import (
    MIN_UNITS,
    Stacked,
    choose_stacking_rows,
    select_and_grow,
)
from gpu_ensembles.training.pool.smooth_models import smooth_candidates
from gpu_ensembles.training.pool.stacking import centred_probabilities, mean_probabilities
from gpu_ensembles.training.scoring import SCORED_ROWS, ScoredRows
from gpu_ensembles.training.tree_options import least_gpu_bytes

if TYPE_CHECKING:
    from gpu_ensembles.dask.dataset import PartitionedDataset

STACKING_ROWS = 12_000
# Stacking and calibration take at most so many cells of rows by classes, or what time allows.
MAX_SCORED_CELLS, CELLS_PER_SECOND, MIN_SCORED_ROWS = 2**21, 100_000, 250
# What the steps after growth take for each cell of the noise matrix and the out-of-bag votes.
FINISHING_SECONDS = 6e-8
# The fractions of the time by which the trial forests, the smooth models and the last votes end.
TIME_FRACTIONS = (0.4, 0.55, 0.9)


class RobustClassifier(EnsembleClassifier):
    """Pools forests, SVMs and regressions by their out-of-bag votes, and corrects for label noise.

    `predict_proba` estimates the probability of the true class, and `predict_observed_proba` that
    of the label that a row would be given.

    Parameters
    ----------
    noise : "auto", float or matrix of shape (n_classes, n_classes), default="auto"
        What is known of the labels. "auto" corrects for as much noise as the table shows. A number
        is the fraction of the labels that are wrong: 0 says that they are recorded facts. A matrix
        is P(given label | true class) with a row for each true class, in the order of the sorted
        labels or as a DataFrame indexed by them.
    class_weight : dict or "balanced", optional
        Multiplies each true class's probability, which moves the predictions toward the classes
        that weigh more. The noise is estimated without it.
    time_limit : float, optional
        Seconds to aim for. Models that do not fit in it are left out, so the result then depends
        on the machine.
    oob_score : bool, default=False
        Whether to keep the out-of-bag probabilities of all rows, and their accuracy.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
        "auto" takes a working GPU when the job is large enough to gain, or X is on it.
    n_jobs : int, optional
        CPU threads; all cores by default.
    random_state : int or RandomState, optional
        One seed gives one model, up to the rounding of floating-point sums.
    verbose : bool, optional
        Whether to show progress. By default long fits do, in a terminal or notebook.

    Attributes
    ----------
    composition_ : dict
        Each kept model's fraction of the pool's effect.
    noise_matrix_ : ndarray of shape (n_classes, n_classes)
        P(given label | true class), with a row for each true class.
    timed_out_ : bool
        Whether `time_limit` left any model untried.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        Each training row's true-class probabilities, from members that never saw it.
    oob_score_ : float
        How often the likeliest of those is the given label.
    classes_, device_, engine_
        The sorted labels, where the fit ran, and whose code ran it.
    """

    n_estimators, engine = TREES, "native"
    model_: CorrectedPool
    _fits_partitions = True

    def __init__(
        self,
        *,
        noise: Any = "auto",
        class_weight: Any = None,
        time_limit: float | None = None,
        oob_score: bool = False,
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool | None = None,
    ) -> None:
        self.noise = noise
        self.class_weight = class_weight
        self.time_limit = time_limit
        self.oob_score = oob_score
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("oob_score", self.oob_score, (True, False))
        check_noise(self.noise)
        if self.time_limit is not None:
            check_positive("time_limit", self.time_limit, np.inf, "None or ")

    def _training_class_weight(self) -> None:
        """Weighted labels would look like noise that runs one way."""

    def _least_gpu_bytes(self, data: TrainingSet) -> float:
        return least_gpu_bytes(data, highest_rate(data.n_rows))

    def _trained_on_shards(self, shards: "PartitionedDataset") -> Self:
        group_copies(shards)
        return super()._trained_on_shards(shards)

    def _could_have_fitted(self, model: object) -> bool:
        return isinstance(model, CorrectedPool)

    def _seconds_for_growth(self, data: TrainingSet) -> float:
        """With many classes, much of the time limit must be kept for the steps that follow."""
        limit, n_rows = self.time_limit or np.inf, data.n_rows if self.oob_score else 0
        return max(
            limit - FINISHING_SECONDS * data.n_classes * (data.n_classes + n_rows), limit / 3
        )

    def _fit(self, job: Job) -> None:
        deadlines = time.monotonic() + np.multiply(
            TIME_FRACTIONS, self._seconds_for_growth(job.data)
        )
        known = read_noise(self.noise, job.data.classes)
        class_weights(self.class_weight, job.data.classes, np.ones(job.data.n_classes))
        job = replace(job, data=with_copies_grouped(job.data, None, job.n_threads))
        n_cells = min(MAX_SCORED_CELLS, CELLS_PER_SECOND * (self.time_limit or np.inf))
        most_rows = max(MIN_SCORED_ROWS, int(n_cells / job.data.n_classes))
        with one_blas_thread():
            stacking_rows, has_whole_groups = choose_stacking_rows(
                job.data, job.seed, min(STACKING_ROWS, most_rows)
            )
            candidates: list[Candidate] = [*trial_forests(job, stacking_rows, deadlines[0])]
            self.timed_out_ = bool(time.monotonic() > deadlines[0])
            if (
                has_whole_groups
                and len(stacking_rows) >= MIN_UNITS
                and time.monotonic() < deadlines[1]
            ):
                candidates += smooth_candidates(job, stacking_rows, candidates, deadlines[1])
                self.timed_out_ |= bool(time.monotonic() > deadlines[1])
            # Out-of-bag votes need two classes that remain when a row or group is left out.
            can_judge = (job.data.units_by_class() >= 2).sum() >= 2
            if can_judge:
                n_voted = job.data.n_rows if self.oob_score else min(most_rows, SCORED_ROWS)
                n_voted = max(0, min(n_voted, job.data.n_rows - len(stacking_rows)))
                selected = select_and_grow(job, stacking_rows, candidates, deadlines[2], n_voted)
                self._correct(job, stacking_rows, selected, most_rows, known)
                # If only a row's copies say anything of its label, they are all there is to learn.
                is_mostly_copies = (job.data.redundancy or 1) > 1.5
                can_judge = not is_mostly_copies or self.model_.noise.trust.max() > FLAG_ABOVE
            if not can_judge:
                self._take_as_given(job, candidates, known)
        self.noise_matrix_ = self.model_.noise.matrix

    def predict_proba(self, X: Any) -> Array:
        """The probability of each true class, with columns in the order of `classes_`."""
        return super().predict_proba(X)

    @partitionwise
    def predict_observed_proba(self, X: Any) -> Array:
        """The probability of each label that a row would be given, noise included.

        Use it to score against labels that are as noisy as those of the fit. It leaves out
        `class_weight`.
        """
        check_is_fitted(self)
        matrix = self.model_.noise.matrix

        def observed(vote_counts: Array) -> Array:
            return vote_probabilities(vote_counts) @ module_of(vote_counts).asarray(matrix)

        return self._vote(X, observed, model=replace(self.model_, class_weights=None))

    def _set_model(self, job: Job, pool: Pool, shift: np.ndarray, noise: NoiseModel) -> None:
        data = job.data
        # A class that has no rows must not get the largest weight.
        sizes = noise.priors * (np.bincount(data.labels, data.weights, data.n_classes) > 0)
        weights = class_weights(self.class_weight, data.classes, sizes)
        self.model_ = CorrectedPool(pool, shift, noise, weights)

    def _take_as_given(self, job: Job, candidates: list[Candidate], known: KnownNoise) -> None:
        """With nothing to judge by, the forest that trusts the labels most."""
        n_classes = job.data.n_classes
        forest = max(
            (each for each in candidates if isinstance(each, Forest)), key=lambda each: each.rate
        )
        noise = unchecked_noise_model(
            np.bincount(job.data.labels, job.data.weights, n_classes), known
        )
        self._set_model(job, Pool((forest.ensemble(),), np.ones(1)), np.zeros(n_classes), noise)
        self.composition_ = {forest.name: 1.0}
        if self.oob_score:
            vote_counts, whole = self._votes_of(job, forest, np.empty(0), None)
            everyone = ScoredRows(None, job.data.classes, job.data.labels, job.data.weights)
            self._keep_out_of_bag(
                job, lambda votes: vote_probabilities(votes + 1), whole, everyone, vote_counts
            )

    def _votes_of(
        self, job: Job, candidate: Candidate, stacking_rows: np.ndarray, scored: np.ndarray | None
    ) -> tuple[np.ndarray, Any]:
        """Its tally on the scored rows, and with `oob_score` on all rows."""
        wants_all = self.oob_score and job.shards is None
        rows = None if wants_all else scored
        is_stacking_row = rows is None and len(stacking_rows) == job.data.n_rows
        vote_counts = candidate.stacking_votes() if is_stacking_row else candidate.count_votes(rows)
        if wants_all:
            return vote_counts if scored is None else vote_counts[scored], vote_counts
        if self.oob_score and job.shards is not None:
            return vote_counts, candidate.partitioned_tally(job.shards)
        return vote_counts, None

    def _keep_out_of_bag(
        self,
        job: Job,
        estimate: Callable[..., Any],
        on_all: Any,
        scored: ScoredRows,
        on_scored: Any,
    ) -> None:
        """`estimate` gives the probabilities. A partitioned table is scored on its sample."""
        probabilities = by_rows(estimate, on_all, n_threads=job.n_threads)
        if job.shards is None:
            everyone = ScoredRows(None, job.data.classes, job.data.labels, job.data.weights)
            self.oob_score_ = everyone.score(probabilities)
        else:
            probabilities = job.shards.settle(probabilities)
            self.oob_score_ = scored.score(estimate(on_scored))
        self.oob_decision_function_ = probabilities

    def _correct(
        self,
        job: Job,
        stacking_rows: np.ndarray,
        selected: list[Stacked],
        most_rows: int,
        known: KnownNoise,
    ) -> None:
        data = job.data
        scored = ScoredRows.for_choosing(data, job.seed).thinned(job.seed + 1, most_rows)
        weights = weights_or_ones(scored.weights, len(scored.labels))
        shift = np.bincount(scored.labels, weights, data.n_classes) / weights.sum()
        on_scored = on_all = shift.astype(np.float32)
        for candidate, weight, _ in selected:
            vote_counts, whole = self._votes_of(job, candidate, stacking_rows, scored.rows)
            mean = mean_probabilities(vote_counts, weights)
            shift -= weight * mean
            part = partial(_weighted_part, weight, mean)
            on_scored = on_scored + part(vote_counts)
            if whole is not None:
                on_all = by_rows(part, whole, n_threads=job.n_threads) + on_all
        sizes = np.bincount(data.labels, weights_or_ones(data.weights, data.n_rows) > 0, len(shift))
        noise = fit_noise_model(
            on_scored,
            scored.labels,
            scored.weights,
            known,
            sizes,
            self.timed_out_,
            data.redundancy or 1,
        )

        parts, votes = zip(
            *((each.ensemble(), weight) for each, weight, _ in selected), strict=True
        )
        self._set_model(job, Pool(parts, np.array(votes)), shift, noise)
        self.composition_ = {each.candidate.name: each.contribution for each in selected}
        if self.oob_score:
            estimate = partial(
                noise.true_class_probabilities, class_weights=self.model_.class_weights
            )
            self._keep_out_of_bag(job, estimate, on_all, scored, on_scored)


def _weighted_part(weight: float, mean: np.ndarray, vote_counts: np.ndarray) -> np.ndarray:
    return np.float32(weight) * centred_probabilities(vote_counts, mean)
