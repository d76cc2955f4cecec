"""What the boosted ensembles share: their members, and predictions after each round."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.data.weights import weights_or_ones
from gpu_ensembles.device.arrays import Array
from gpu_ensembles.estimators.base import EnsembleClassifier
from gpu_ensembles.learners.members import Learner
from gpu_ensembles.learners.trees.pruning import PrunedTreeLearner
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.models.vote_counts import vote_probabilities
from gpu_ensembles.models.voting import Summary, vote_in_stages
from gpu_ensembles.training.bagging import Bagger
from gpu_ensembles.training.emphasis import fixed_log
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.own_estimator import estimator_learner
from gpu_ensembles.training.parameters import check_choice
from gpu_ensembles.training.sampling import Sampler
from gpu_ensembles.training.tree_options import TreeOptions, importances, least_gpu_bytes

MEMBERS = {
    "random_tree": TreeOptions("sqrt"),
    "stump": TreeOptions(None, max_depth=1),
    "cart": TreeOptions(None),
    "pruned_cart": TreeOptions(None),
}
# A GPU grows one tree a round, and so needs this many rows to be kept busy.
GPU_WORTHWHILE_ROWS = 50_000
# A row's prior, weight, logarithm, running sum and two leading counts.
EMPHASIS_ROW_BYTES = 40


class BoostedEnsemble(EnsembleClassifier):
    member: str
    estimator: Any
    max_depth: int | None
    model_: Ensemble

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("member", self.member, MEMBERS)
        self._tree_options().check()

    def _tree_options(self) -> TreeOptions:
        options = MEMBERS[self.member]
        return options if options.max_depth else replace(options, max_depth=self.max_depth)

    def _work(self, data: TrainingSet) -> float:
        return super()._work(data) if data.n_rows >= GPU_WORTHWHILE_ROWS else 0

    def _least_gpu_bytes(self, data: TrainingSet) -> float:
        return least_gpu_bytes(data, 1) + data.n_rows * (EMPHASIS_ROW_BYTES + 4 * data.n_classes)

    def _bagger(self, job: Job) -> Bagger:
        learner: Learner
        if self.estimator is not None:
            learner = estimator_learner(job, self.estimator)
        else:
            learner = self._tree_options().learner(job)
            if self.member == "pruned_cart":
                learner = PrunedTreeLearner(job.device, learner)
        return job.bagger(Sampler(job.device, job.data.labels), learner)

    @staticmethod
    def _priors(job: Job) -> tuple[Array, int]:
        """The user's weights as one chain's log weights, and the number of rows that have any."""
        weights = weights_or_ones(job.data.weights, job.data.n_rows)
        return job.device.put(fixed_log(weights)[None]), int(np.count_nonzero(weights))

    def _describe(self, job: Job, final_weights: np.ndarray) -> None:
        self.row_weights_ = job.dataset.labelled.restore(final_weights / final_weights.sum(), 0)
        if self.estimator is None:
            self.feature_importances_ = importances(self.model_, self.n_features_in_)

    def _vote_in_stages(self, X: Any, summarise: Summary) -> Iterator[Array]:
        values = self._encode(X)
        yield from vote_in_stages(self.model_, self._prediction_device(values), values, summarise)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """The predictions after each round."""
        for codes in self._vote_in_stages(X, lambda vote_counts: vote_counts.argmax(axis=1)):
            yield self._labels_of(codes)

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """The shares of the votes after each round."""
        return self._vote_in_stages(X, vote_probabilities)
