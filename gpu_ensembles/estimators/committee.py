"""The cross-validated committee."""

from dataclasses import KW_ONLY
from typing import Any

from gpu_ensembles.estimators.base import EnsembleClassifier
from gpu_ensembles.estimators.declaration import ClassWeight, Seed, declare_parameters
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import check_integer
from gpu_ensembles.training.recipes import on_folds, trees_or_estimator
from gpu_ensembles.training.scoring import Scoring


@declare_parameters
class CommitteeClassifier(EnsembleClassifier):
    """One member for each of k disjoint folds, trained on all the others, with a vote.

    Folds hold whole `groups` if there are any, and are otherwise stratified by class. By default
    the members are unpruned trees.

    Parameters
    ----------
    shared: estimator
    n_estimators : int, default=10
        The number of folds and of members, at most one for each row or group.
    shared: max_features, class_weight
    oob_score : bool, default=False
        Whether to keep each row's vote from the one member that left it out, and their score.
        That is the cross-validated score of a single member; the committee's is usually higher.
    scoring : str or callable, optional
        A scikit-learn scorer for `oob_score_`; by default accuracy.
    shared: device, engine, n_jobs, random_state, verbose

    Attributes
    ----------
    n_estimators_ : int
        The number of members.
    oob_score_ : float
        The score of the cross-validated votes.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        The cross-validated class probabilities.
    shared: classes_, device_, engine_
    """

    estimator: Any = None
    n_estimators: int = 10
    _: KW_ONLY
    max_features: str | float | None = None
    class_weight: ClassWeight = None
    oob_score: bool = False
    scoring: Scoring = None
    device: str = "auto"
    engine: str = "auto"
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: bool | None = None

    def _check_parameters(self) -> None:
        check_integer("n_estimators", self.n_estimators, 2)
        super()._check_parameters()

    def _fit(self, job: Job) -> None:
        learner = trees_or_estimator(job, self.estimator, self.max_features)
        plan = on_folds(job, learner, int(self.n_estimators))
        self._set_fitted(plan.fit(self.oob_score, self.scoring))
        self.n_estimators_ = plan.n_members
