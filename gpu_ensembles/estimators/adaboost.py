"""AdaBoost."""

from collections.abc import Iterator
from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.estimators.base import EnsembleClassifier
from gpu_ensembles.estimators.declaration import ClassWeight, Seed, declare_parameters
from gpu_ensembles.estimators.explained import ShapMixin
from gpu_ensembles.estimators.staged import StagedPredictionMixin
from gpu_ensembles.explain.background import column_quantiles
from gpu_ensembles.learners.members import Members
from gpu_ensembles.models.ensemble import fixed_votes
from gpu_ensembles.training.boosting import (
    TREE_KINDS,
    Boosting,
    boosting_bagger,
    boosting_gpu_bytes,
    boosting_work,
    initial_log_weights,
)
from gpu_ensembles.training.emphasis import ErrorEmphasis
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import check_choice, check_positive

MAX_LEARNING_RATE = 10
# One member no better than chance may have had an unlucky resample; this many in a row have not.
MAX_FAILURES = 10


@declare_parameters
class AdaBoostClassifier(ShapMixin, StagedPredictionMixin, EnsembleClassifier):
    """AdaBoost by resampling, with SAMME's votes for more than two classes.

    Misclassified rows gain weight, so wrong labels do too: on noisy labels prefer
    `VoteBoostingClassifier`.

    Parameters
    ----------
    n_estimators : int, default=300
        The maximum number of rounds. A member no better than chance is left out, and ten such in a
        row end the fit.
    member : {"cart", "stump", "pruned_cart", "random_tree"}, default="cart"
        The kind of tree.
    shared: estimator, max_depth
    learning_rate : float, default=1.0
        Multiplies each member's vote, and with it the change in the weights.
    class_weight : dict or "balanced", optional
        Weights by label. With `sample_weight`, they are the first round's weights.
    shared: engine, device, n_jobs, random_state, verbose

    Attributes
    ----------
    estimator_weights_ : ndarray of shape (n_members,)
        Each member's vote: ln((1 - e) / e) + ln(n_classes - 1), times the learning rate.
    estimator_errors_ : ndarray of shape (n_members,)
        Each member's weighted error e.
    shared: row_weights_
    feature_importances_ : ndarray of shape (n_features,)
        With trees, each column's fraction of the decrease in Gini impurity, in which each member
        counts by its vote.
    shared: classes_, device_, engine_
    """

    n_estimators: int = 300
    _: KW_ONLY
    member: str = "cart"
    estimator: Any = None
    max_depth: int | None = 3
    learning_rate: float = 1.0
    class_weight: ClassWeight = None
    engine: str = "auto"
    device: str = "auto"
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: bool | None = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("member", self.member, TREE_KINDS)
        check_positive("learning_rate", self.learning_rate, MAX_LEARNING_RATE)

    def _work(self, data: TrainingSet) -> float:
        return boosting_work(data, self.n_estimators)

    def _least_gpu_bytes(self, data: TrainingSet) -> float:
        return boosting_gpu_bytes(data)

    def _fit(self, job: Job) -> None:
        bagger = boosting_bagger(job, self.member, self.estimator, self.max_depth)
        priors, n_present = initial_log_weights(job)
        labels, n_classes = bagger.sampler.labels, job.data.n_classes
        emphasis = ErrorEmphasis(job.device, labels, priors, n_classes, float(self.learning_rate))
        boosting = Boosting(bagger, emphasis, n_present)
        job.progress.begin("Boosting", self.n_estimators)
        members = boosting.gather(self._useful_members(boosting, emphasis))
        kept = np.flatnonzero(emphasis.votes) if any(emphasis.votes) else [-1]
        self.estimator_weights_ = np.array(emphasis.votes)[kept]
        self.estimator_errors_ = np.array(emphasis.errors)[kept]
        votes = fixed_votes(self.estimator_weights_)
        self._set_fitted(boosting.attributes(job, members, votes, self.estimator is None))
        self.quantiles_ = column_quantiles(job.data)

    def _useful_members(self, boosting: Boosting, emphasis: ErrorEmphasis) -> Iterator[Members]:
        for n_done in range(1, self.n_estimators + 1):
            member = boosting.grow_round()
            if emphasis.votes[-1]:
                yield member.with_importance_weight(emphasis.votes[-1])
            elif n_done >= MAX_FAILURES and not any(emphasis.votes[-MAX_FAILURES:]):
                break
        # Where nothing beats chance, the last member's guess is as good as any.
        if not any(emphasis.votes):
            yield member
