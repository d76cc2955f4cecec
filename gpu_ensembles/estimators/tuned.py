"""What the ensembles that are tuned by a few searches on subsamples (POSE) have in common."""

import numpy as np

from gpu_ensembles.data.limits import MAX_MEMBERS
from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.data.weights import weights_or_ones
from gpu_ensembles.estimators.subsampled import SubsampledEnsemble
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import check_integer
from gpu_ensembles.training.sampling import Sampler

# Searches come before the rate is chosen, and take this one for "auto".
DEFAULT_RATE = 0.5
# Without replacement they take no more than this, since they need rows to score.
HIGHEST_SEARCH_RATE = 0.8
# A capped sample keeps about so many rows of each class, as far as this part of it allows.
RARE_CLASS_ROWS, RARE_FRACTION = 10, 0.1


class TunedEnsemble(SubsampledEnsemble):
    n_searches: int
    max_rows: int | None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_integer("n_searches", self.n_searches, 1, MAX_MEMBERS)
        if self.max_rows is not None:
            check_integer("max_rows", self.max_rows, 2)

    def _highest_rate(self, data: TrainingSet) -> float:
        n_rows = data.n_rows if data.weights is None else np.count_nonzero(data.weights)
        return float((self.max_rows or np.inf) / n_rows)

    def _sampler(self, job: Job) -> Sampler:
        """`max_rows` is there to bound the cost, and must not take a small class away."""
        sampler, data, rate = super()._sampler(job), job.data, self._highest_rate(job.data)
        asked = DEFAULT_RATE if self.sampling_rate == "auto" else float(self.sampling_rate)
        if self.max_rows is not None and rate < asked:
            is_present = weights_or_ones(data.weights, data.n_rows) > 0
            sizes = np.bincount(data.labels, is_present, data.n_classes).clip(1)
            wanted = min(RARE_CLASS_ROWS, RARE_FRACTION * self.max_rows / data.n_classes)
            lacking = (np.minimum(wanted / sizes, min(asked, DEFAULT_RATE)) - rate)[data.labels]
            if len(rows := np.flatnonzero(is_present & (lacking > 0))):
                sampler.favour(rows, lacking[rows])
        return sampler

    def _member_rate(self, data: TrainingSet) -> float:
        rate = DEFAULT_RATE if self.sampling_rate == "auto" else float(self.sampling_rate)
        return min(rate, self._highest_rate(data))

    def _search_rate(self, data: TrainingSet) -> float:
        rate = self._member_rate(data)
        return rate if self.replace else min(rate, HIGHEST_SEARCH_RATE)
