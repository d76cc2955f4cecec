"""Bagging on subsamples: choosing the sampling rate, growing, and scoring out of bag."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.data.weights import weights_or_ones
from gpu_ensembles.learners.members import Learner
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.models.vote_counts import vote_probabilities
from gpu_ensembles.training.bagging import Bagger, Bagging, OutOfBag
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.partitions import Partitions
from gpu_ensembles.training.sampling import Sampler
from gpu_ensembles.training.scoring import ScoredRows, Scoring
from gpu_ensembles.training.tuning.rate_choice import choose_rate, min_rate

# Hyperparameter searches run before the rate is chosen, and use this one for "auto".
DEFAULT_RATE = 0.5
# Without replacement a search samples at most this fraction, since it is scored on the rest.
MAX_SEARCH_RATE = 0.8
# A sample that `max_rows` caps keeps about RARE_CLASS_ROWS rows of each class, provided that these
# fill no more than RARE_FRACTION of it.
RARE_CLASS_ROWS, RARE_FRACTION = 10, 0.1


@dataclass(frozen=True)
class Plan:
    """A bagged ensemble whose settings are all chosen, so that it has only to be grown.

    `choices` holds those settings under the names of the fitted attributes that report them.
    """

    job: Job
    bagging: Bagging
    n_members: int
    choices: dict[str, Any] = field(default_factory=dict)

    def grow(self, stage: str = "Fitting") -> Ensemble:
        self.job.progress.begin(stage, self.n_members - len(self.bagging))
        self.bagging.grow_to(self.n_members)
        return Ensemble(self.bagging.bagger.learner.transformer, self.bagging.members())

    def fit(self, oob_score: bool = False, scoring: Scoring = None) -> dict[str, Any]:
        """Grow the ensemble, and return its estimator's fitted attributes by name."""
        if oob_score:
            self.bagging.count_on(OutOfBag(self.bagging.bagger))
        fitted = self.choices | {"model_": self.grow()}
        if oob_score:
            votes = self.job.dataset.out_of_bag_votes(self.bagging)
            fitted |= out_of_bag_attributes(self.job, votes, scoring)
        return fitted


def out_of_bag_attributes(job: Job, votes: Partitions, scoring: Scoring) -> dict[str, Any]:
    """The out-of-bag probabilities of all rows, and their score, which ignores class weights."""
    data, dataset = job.data, job.dataset
    sample = ScoredRows(None, data.classes, data.labels, data.sample_weights)
    return {
        "oob_decision_function_": dataset.restore(votes.map(vote_probabilities).persist()),
        "oob_score_": sample.score(dataset.on_sample(votes), scoring),
    }


@dataclass(frozen=True)
class Subsampling:
    """The sampling parameters of a bagged estimator. `rate` may be "auto"."""

    n_members: int
    rate: float | str
    replace: bool
    scoring: Scoring = None
    max_rows: int | None = None

    @classmethod
    def of(cls, estimator: Any) -> Self:
        shared = estimator.n_estimators, estimator.sampling_rate, estimator.replace
        return cls(*shared, estimator.scoring, getattr(estimator, "max_rows", None))

    def max_rate(self, data: TrainingSet) -> float:
        """The rate at which a sample has `max_rows` rows."""
        n_rows = data.n_rows if data.weights is None else np.count_nonzero(data.weights)
        return float((self.max_rows or math.inf) / n_rows)

    @property
    def _requested_rate(self) -> float:
        return DEFAULT_RATE if self.rate == "auto" else float(self.rate)

    def expected_rate(self, data: TrainingSet) -> float:
        """The members' rate, as far as it is known before "auto" has chosen."""
        return min(self._requested_rate, self.max_rate(data))

    def search_rate(self, data: TrainingSet) -> float:
        return min(self.expected_rate(data), math.inf if self.replace else MAX_SEARCH_RATE)

    def sampler(self, job: Job) -> Sampler:
        """A sampler that oversamples any small class which `max_rows` would leave out."""
        sampler, data, rate = job.sampler(self.replace), job.data, self.max_rate(job.data)
        if self.max_rows is not None and rate < self._requested_rate:
            is_present = weights_or_ones(data.weights, data.n_rows) > 0
            sizes = data.rows_by_class().clip(1)
            wanted = min(RARE_CLASS_ROWS, RARE_FRACTION * self.max_rows / data.n_classes)
            class_rates = np.minimum(wanted / sizes, min(self._requested_rate, DEFAULT_RATE))
            lacking = (class_rates - rate)[data.labels]
            if len(rows := np.flatnonzero(is_present & (lacking > 0))):
                sampler.oversample(rows, lacking[rows])
        return sampler

    def plan(self, job: Job, learner: Learner, choices: Any = (), **options: Any) -> Plan:
        """Choose the rate, and add it to the estimator's `choices`. `options` are `Bagger`'s."""
        bagger, data = job.bagger(self.sampler(job), learner, **options), job.data
        if self.rate == "auto":
            bagging, scores = self._choose_rate(job, bagger)
        else:
            bagging, scores = Bagging(bagger, self.expected_rate(data)), {}
        chosen = dict(choices, sampling_rate_scores_=scores, sampling_rate_=bagging.rate)
        return Plan(job, bagging, self.n_members, chosen)

    def _choose_rate(self, job: Job, bagger: Bagger) -> tuple[Bagging, dict[float, float]]:
        highest = min(self.max_rate(job.data), job.dataset.max_rate(self.n_members))
        lowest = min_rate(job.data) if self.scoring is None else 0
        scored = ScoredRows.for_choosing(job.data, job.seed)
        trial, scores = choose_rate(bagger, scored, self.scoring, self.n_members, highest, lowest)
        # The winning trial ensemble is grown further, unless it is too large already.
        return trial if len(trial) <= self.n_members else Bagging(bagger, trial.rate), scores
