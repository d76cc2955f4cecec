"""The recipe that all bagged ensembles share: choose a rate, grow, and score out of bag."""

import math
from typing import Any

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.estimators.independent import IndependentEnsemble
from gpu_ensembles.learners.members import Learner
from gpu_ensembles.training.bagging import Bagging
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import check_choice, check_positive
from gpu_ensembles.training.sampling import Sampler
from gpu_ensembles.training.scoring import ScoredRows
from gpu_ensembles.training.tuning.rate_choice import choose_rate, lowest_rate

MAX_RATE = 100


class SubsampledEnsemble(IndependentEnsemble):
    """A subclass supplies `_learner`."""

    sampling_rate: float | str
    replace: bool
    class_weight: Any

    def _learner(self, job: Job) -> Learner:
        raise NotImplementedError

    def _sampler(self, job: Job) -> Sampler:
        return job.sampler(self.replace)

    def _members_per_sample(self, job: Job) -> int:
        """How many members that learner gives for each sample."""
        return 1

    def _highest_rate(self, data: TrainingSet) -> float:
        """A cap on the rate, for members whose cost grows faster than their samples."""
        return math.inf

    def _leaves_rows_out(self) -> bool:
        return self.replace or self.sampling_rate != 1

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("replace", self.replace, (True, False))
        if self.sampling_rate == "auto":
            return
        name = "sampling_rate" if self.replace else "With replace=False, sampling_rate"
        check_positive(name, self.sampling_rate, MAX_RATE if self.replace else 1, '"auto" or ')
        if self.oob_score and not self._leaves_rows_out():
            raise ValueError(
                "oob_score=True needs rows that are left out, but with replace=False and "
                "sampling_rate=1 every member sees them all."
            )

    def _begin_bagging(self, job: Job) -> Bagging:
        """Make every choice. The result holds the members, if any, that choosing has grown."""
        data, learner = job.data, self._learner(job)
        bagger = job.bagger(self._sampler(job), learner, self._members_per_sample(job))
        self.sampling_rate_scores_: dict[float, float] = {}
        highest = self._highest_rate(data)
        if self.sampling_rate == "auto":
            highest = min(highest, job.dataset.max_rate(self.n_estimators))
            scored = ScoredRows.for_choosing(data, job.seed)
            lowest = lowest_rate(data) if self.scoring is None else 0
            bagging, self.sampling_rate_scores_ = choose_rate(
                bagger, scored, self.scoring, self.n_estimators, highest, lowest
            )
            if len(bagging) > self.n_estimators:
                bagging = Bagging(bagger, bagging.rate)
        else:
            bagging = Bagging(bagger, min(float(self.sampling_rate), highest))
        self.sampling_rate_ = bagging.rate
        return bagging

    def _fit(self, job: Job) -> None:
        self._complete(job, self._begin_bagging(job), self.n_estimators)
