"""Error-correcting output codes."""

from typing import Any, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpu_ensembles.dask.dispatch import partitionwise
from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.notices import warn
from gpu_ensembles.estimators.independent import (
    IndependentEnsemble,
    on_all_rows,
    trees_or_estimator,
)
from gpu_ensembles.learners.codes import Coded, CodeLearner
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import count_features


class OutputCodeClassifier(IndependentEnsemble):
    """Binary members, each telling two random halves of the classes apart.

    A member trains on all the rows, and votes for every class of the half that it predicts. It is
    meant for many classes: two or three have so few splits that the members repeat each other.

    Parameters
    ----------
    estimator : classifier or Pipeline, optional
        From scikit-learn or cuML, as in `SubsampledBaggingClassifier`; by default unpruned trees.
    n_estimators : int, default=100
        The number of members, which is the length of each class's code word.
    max_features : {"sqrt", "log2"}, int, float or None, default=None
        How many columns a tree's node searches, or a copy of `estimator` sees; None for all.
    class_weight : dict or "balanced", optional
        Weights by label, which multiply `sample_weight`.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
        "auto" takes a working GPU when the job is large enough to gain, or X is on it.
    engine : {"auto", "native", "cuml", "sklearn"}, default="auto"
        Whose code fits the members. Without a GPU, "cuml" falls back to "sklearn".
    n_jobs : int, optional
        CPU threads; all cores by default.
    random_state : int or RandomState, optional
        With the native engine, one seed gives one model on any device.
    verbose : bool, optional
        Whether to show progress. By default long fits do, in a terminal or notebook.

    Attributes
    ----------
    code_book_ : ndarray of shape (n_classes, n_estimators)
        Each class's half, 0 or 1, for each member; -1 for a class without weight.
    classes_, device_, engine_
        The sorted labels, where the fit ran, and whose code ran it.
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 100,
        *,
        max_features: str | float | None = None,
        class_weight: dict[Any, float] | str | None = None,
        device: str = "auto",
        engine: str = "auto",
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.class_weight = class_weight
        self.device = device
        self.engine = engine
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_parameters(self) -> None:
        super()._check_parameters()
        count_features(self.max_features, 1)

    def _could_have_fitted(self, model: object) -> bool:
        return isinstance(model, Ensemble) and isinstance(model.members, Coded)

    def _fit(self, job: Job) -> None:
        present = job.data.present_classes()
        binary_job = job.with_data(classes=np.arange(2))
        inner = trees_or_estimator(binary_job, self.estimator, self.max_features)
        learner = CodeLearner(job.device, inner, job.data.n_classes, present)
        self._complete(job, on_all_rows(job, learner), self.n_estimators)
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
        """The part of the members that vote for each class. Each votes for half of them."""
        return self._vote(X, lambda vote_counts: vote_counts / float(VOTE * len(self.model_)))
