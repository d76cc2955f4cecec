"""The recipe that all bagged ensembles share: choose a rate, grow, and score out of bag."""

import math
from typing import Any

import numpy as np

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.ensemble.bagging import Bagger, Bagging, OutOfBag
from gpu_ensembles.ensemble.model import Ensemble
from gpu_ensembles.ensemble.rate_choice import choose_rate
from gpu_ensembles.ensemble.sampling import Sampler
from gpu_ensembles.ensemble.scoring import ScoredRows, Scoring, vote_shares
from gpu_ensembles.estimators.base import EnsembleClassifier, Job
from gpu_ensembles.estimators.parameters import check_choice, check_positive
from gpu_ensembles.learners.members import Learner

MAX_RATE = 100


class SubsampledEnsemble(EnsembleClassifier):
    """A subclass supplies `_learner`."""

    sampling_rate: float | str
    replace: bool
    oob_score: bool
    scoring: Scoring
    class_weight: Any

    def _learner(self, job: Job) -> Learner:
        raise NotImplementedError

    def _members_per_sample(self, job: Job) -> int:
        """How many members that learner gives for each sample."""
        return 1

    def _highest_rate(self, data: TrainingSet) -> float:
        """A cap on the rate, for members whose cost grows faster than their samples."""
        return math.inf

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("replace", self.replace, (True, False))
        check_choice("oob_score", self.oob_score, (True, False))
        if self.sampling_rate == "auto":
            return
        name = "sampling_rate" if self.replace else "With replace=False, sampling_rate"
        check_positive(name, self.sampling_rate, MAX_RATE if self.replace else 1, '"auto" or ')
        if self.oob_score and not self.replace and self.sampling_rate == 1:
            raise ValueError(
                "oob_score=True needs rows that are left out, but with replace=False and "
                "sampling_rate=1 every member sees them all."
            )

    def _begin_bagging(self, job: Job) -> Bagging:
        """Make every choice. The result holds the members, if any, that choosing has grown."""
        data, learner = job.data, self._learner(job)
        sampler = Sampler(job.device, data.labels, data.weights, data.groups, self.replace)
        bagger = Bagger(
            job.device, sampler, learner, job.seed, job.progress, self._members_per_sample(job)
        )
        self.sampling_rate_scores_: dict[float, float] = {}
        highest = self._highest_rate(data)
        if self.sampling_rate == "auto":
            scored = ScoredRows.for_choosing(data, job.seed)
            bagging, self.sampling_rate_scores_ = choose_rate(
                bagger, scored, self.scoring, self.n_estimators, highest
            )
            if len(bagging) > self.n_estimators:
                bagging = Bagging(bagger, bagging.rate)
        else:
            bagging = Bagging(bagger, min(float(self.sampling_rate), highest))
        self.sampling_rate_ = bagging.rate
        return bagging

    def _fit(self, job: Job) -> None:
        data, bagging = job.data, self._begin_bagging(job)
        job.progress.begin("Fitting", self.n_estimators - len(bagging))
        out_of_bag = OutOfBag(bagging.bagger) if self.oob_score else None
        if out_of_bag is not None:
            bagging.count_on(out_of_bag)
        bagging.grow_to(self.n_estimators)
        self.model_ = Ensemble(bagging.bagger.learner.view, bagging.members())
        if out_of_bag is not None:
            results = out_of_bag_results(data, out_of_bag.tally(), self.scoring)
            self.oob_decision_function_, self.oob_score_ = results


def out_of_bag_results(
    data: TrainingSet, tally: np.ndarray, scoring: Scoring
) -> tuple[np.ndarray, float]:
    """The class shares of all rows, and their score, in which class weights have no part."""
    all_rows = ScoredRows(None, data.classes, data.labels, data.sample_weights)
    return vote_shares(tally), all_rows.score(tally, scoring)
