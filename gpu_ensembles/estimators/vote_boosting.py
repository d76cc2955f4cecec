"""Vote-boosting."""

from dataclasses import KW_ONLY
from typing import Any

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.estimators.base import EnsembleClassifier
from gpu_ensembles.estimators.declaration import ClassWeight, Seed, declare_parameters
from gpu_ensembles.estimators.explained import ShapMixin
from gpu_ensembles.estimators.staged import StagedPredictionMixin
from gpu_ensembles.explain.background import column_quantiles
from gpu_ensembles.training.bagging import Bagger
from gpu_ensembles.training.boosting import (
    TREE_KINDS,
    Boosting,
    boosting_bagger,
    boosting_gpu_bytes,
    boosting_work,
    initial_log_weights,
)
from gpu_ensembles.training.emphasis import BetaEmphasis
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import check_choice, check_positive
from gpu_ensembles.training.scoring import Scoring
from gpu_ensembles.training.subsampling import Subsampling
from gpu_ensembles.training.tuning.shape_choice import choose_shape, count_draws

MAX_SHAPE = 1000


@declare_parameters
class VoteBoostingClassifier(ShapMixin, StagedPredictionMixin, EnsembleClassifier):
    """Boosting that weighs a row by how much the members disagree on it, never by its label.

    Each member is fitted on a resample in which a row's weight is multiplied by
    (p (1 - p)) ** (shape - 1), where p is the leading class's fraction of the votes so far for the
    row's two leading classes. All members have one vote.

    Parameters
    ----------
    n_estimators : int, default=300
        The number of rounds.
    shape : float or "auto", default="auto"
        The parameter of that symmetric beta density. 1 is bagging. Above 1 stresses disputed rows,
        which suits clean labels and weak members; below 1 stresses rows of agreement, which suits
        heavy noise. "auto" chooses it by cross-validation, with `groups` kept apart.
    sampling_rate : float or "auto", default="auto"
        The size of each resample, as a fraction of the rows. Small resamples resist wrong labels.
        "auto" is 1, unless the shape is "auto" too and the members are the default trees: it is
        then the rate at which a forest of them has the best out-of-bag score.
    member : {"random_tree", "stump", "cart", "pruned_cart"}, default="random_tree"
        The kind of tree.
    shared: estimator, max_depth, class_weight, scoring, engine, device, n_jobs, random_state
    shared: verbose

    Attributes
    ----------
    shape_ : float
        The shape that was used.
    sampling_rate_ : float
        The rate that was used.
    shape_scores_ : dict
        The cross-validated score of each shape; for one that was dropped early, its score then.
    shared: row_weights_, feature_importances_, classes_, device_, engine_
    """

    n_estimators: int = 300
    _: KW_ONLY
    shape: float | str = "auto"
    sampling_rate: float | str = "auto"
    member: str = "random_tree"
    estimator: Any = None
    max_depth: int | None = None
    class_weight: ClassWeight = None
    scoring: Scoring = None
    engine: str = "auto"
    device: str = "auto"
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: bool | None = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("member", self.member, TREE_KINDS)
        if self.shape != "auto":
            check_positive("shape", self.shape, MAX_SHAPE, '"auto" or ')
        if self.sampling_rate != "auto":
            check_positive("sampling_rate", self.sampling_rate, 1, '"auto" or ')

    def _work(self, data: TrainingSet) -> float:
        return boosting_work(data, self.n_estimators)

    def _least_gpu_bytes(self, data: TrainingSet) -> float:
        return boosting_gpu_bytes(data)

    def _choose_rate(self, job: Job, bagger: Bagger) -> float:
        """Choosing the rate and the shape in one search would mostly follow the luck of the folds.

        Weak members do not learn wrong labels by heart, so smaller resamples would not help them.
        """
        if self.sampling_rate != "auto":
            return float(self.sampling_rate)
        is_unpruned = self.member == "random_tree" and self.max_depth is None
        if self.shape != "auto" or self.estimator is not None or not is_unpruned:
            return 1.0
        forest = Subsampling(self.n_estimators, "auto", True, self.scoring)
        return forest.plan(job, bagger.learner).bagging.rate

    def _fit(self, job: Job) -> None:
        bagger = boosting_bagger(job, self.member, self.estimator, self.max_depth)
        n_rounds, rate = self.n_estimators, self._choose_rate(job, bagger)
        self.sampling_rate_ = rate
        if self.shape == "auto":
            self.shape_, self.shape_scores_ = choose_shape(
                bagger, job.data, self.scoring, n_rounds, rate
            )
        else:
            self.shape_, self.shape_scores_ = float(self.shape), {}
        priors, n_present = initial_log_weights(job)
        emphasis = BetaEmphasis(job.device, [self.shape_], priors, job.data.n_classes, n_rounds)
        boosting = Boosting(bagger, emphasis, count_draws(rate, n_present))
        job.progress.begin("Boosting", n_rounds)
        members = boosting.gather(boosting.grow_round() for _ in range(n_rounds))
        self._set_fitted(boosting.attributes(job, members, None, self.estimator is None))
        self.quantiles_ = column_quantiles(job.data)
