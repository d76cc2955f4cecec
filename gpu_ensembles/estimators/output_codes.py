"""Error-correcting output codes."""

from dataclasses import KW_ONLY, field
from typing import Any, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpu_ensembles.dask.dispatch import partitionwise
from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.notices import warn
from gpu_ensembles.estimators.base import EnsembleClassifier
from gpu_ensembles.estimators.declaration import ClassWeight, Seed, declare_parameters
from gpu_ensembles.learners.codes import Coded, CodeLearner
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.recipes import on_all_rows, trees_or_estimator


@declare_parameters
class OutputCodeClassifier(EnsembleClassifier):
    """Binary members, each of which separates two random halves of the classes.

    A member trains on all the rows, and votes for every class of the half that it predicts. It is
    meant for many classes: two or three have so few splits that the members repeat each other.
    By default the members are unpruned trees.

    Parameters
    ----------
    shared: estimator
    n_estimators : int, default=100
        The number of members, which is the length of each class's code word.
    shared: max_features, class_weight, device, engine, n_jobs, random_state, verbose

    Attributes
    ----------
    code_book_ : ndarray of shape (n_classes, n_estimators)
        Each class's half, 0 or 1, for each member; -1 for a class without weight.
    shared: classes_, device_, engine_
    """

    estimator: Any = None
    n_estimators: int = 100
    _: KW_ONLY
    max_features: str | float | None = None
    class_weight: ClassWeight = None
    device: str = "auto"
    engine: str = "auto"
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: bool | None = None

    model_: Ensemble = field(init=False)

    def _could_have_fitted(self, model: object) -> bool:
        return isinstance(model, Ensemble) and isinstance(model.members, Coded)

    def _fit(self, job: Job) -> None:
        present = job.data.present_classes()
        binary_job = job.with_data(classes=np.arange(2))
        inner = trees_or_estimator(binary_job, self.estimator, self.max_features)
        learner = CodeLearner(job.device, inner, job.data.n_classes, present)
        self.model_ = on_all_rows(job, learner, self.n_estimators).grow()
        if n_hidden := len(present) - len({word.tobytes() for word in self.code_book_[present]}):
            warn(
                f"{n_hidden:,} of the {len(present):,} classes have the code word of an earlier "
                "one, and can never be predicted; raise n_estimators."
            )

    def _coded(self) -> Coded:
        check_is_fitted(self)
        return cast(Coded, self.model_.members)

    @property
    def code_book_(self) -> np.ndarray:
        return self._coded().codes.T

    @partitionwise
    def predict_proba(self, X: Any) -> Array:
        """The class probabilities that best explain the votes, in the order of `classes_`."""
        return self._vote(X, self._coded().class_probabilities)

    @partitionwise
    def vote_fractions(self, X: Any) -> Array:
        """The fraction of the members that vote for each class. Each votes for half of them."""
        return self._vote(X, lambda vote_counts: vote_counts / float(VOTE * len(self.model_)))
