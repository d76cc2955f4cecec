"""What the ensembles that are tuned by a few searches on subsamples (POSE) have in common."""

import numpy as np

from gpu_ensembles.data.limits import MAX_MEMBERS
from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.estimators.parameters import check_integer
from gpu_ensembles.estimators.subsampled import SubsampledEnsemble

# Searches come before the rate is chosen, and take this one for "auto".
USUAL_RATE = 0.5
# Without replacement they take no more than this, since they need rows to score.
HIGHEST_SEARCH_RATE = 0.8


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

    def _member_rate(self, data: TrainingSet) -> float:
        rate = USUAL_RATE if self.sampling_rate == "auto" else float(self.sampling_rate)
        return min(rate, self._highest_rate(data))

    def _search_rate(self, data: TrainingSet) -> float:
        rate = self._member_rate(data)
        return rate if self.replace else min(rate, HIGHEST_SEARCH_RATE)
