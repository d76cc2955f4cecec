"""The cross-validated committee."""

from typing import Any

import numpy as np

from gpu_ensembles.estimators.independent import IndependentEnsemble, trees_or_estimator
from gpu_ensembles.learners.members import Learner
from gpu_ensembles.training.bagging import Bagger, Bagging
from gpu_ensembles.training.folds import assign_folds
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import check_integer, count_features
from gpu_ensembles.training.sampling import Bags, Sampler
from gpu_ensembles.training.scoring import Scoring


class _FoldBagger(Bagger):
    """The sampler's units are folds, and member k sees all but fold k."""

    def draw(self, numbers: range, rate: float) -> Bags:
        return self.sampler.leave_out(numbers)


def on_folds(job: Job, learner: Learner, n_folds: int) -> tuple[Bagging, int]:
    """A committee to grow, and its size: with few rows or groups, less than `n_folds`."""
    data = job.data
    folds = assign_folds(data.labels, data.weights, data.groups, n_folds, job.seed)
    if folds.max() == 0:
        raise ValueError("Only one group has any weight, so none could be left out.")
    # A row without weight is in no sample, so any one member may vote on it.
    sampler = Sampler(job.device, data.labels, data.weights, folds.clip(0), replace=False)
    bagger = _FoldBagger(
        job.device, sampler, learner, job.seed, job.progress, executor=job.dataset.executor
    )
    return Bagging(bagger, 1 - 1 / sampler.n_drawable), sampler.n_drawable


class CommitteeClassifier(IndependentEnsemble):
    """One member for each of k disjoint folds, trained on all the others, with a vote.

    Folds hold whole `groups` if there are any, and otherwise an even part of each class.

    Parameters
    ----------
    estimator : classifier or Pipeline, optional
        From scikit-learn or cuML, as in `SubsampledBaggingClassifier`; by default unpruned trees.
    n_estimators : int, default=10
        The number of folds and of members, at most one for each row or group.
    max_features : {"sqrt", "log2"}, int, float or None, default=None
        How many columns a tree's node searches, or a copy of `estimator` sees; None for all.
    class_weight : dict or "balanced", optional
        Weights by label, which multiply `sample_weight`.
    oob_score : bool, default=False
        Whether to keep each row's vote from the one member that left it out, and their score.
        That is the cross-validated score of a single member; the committee's is usually higher.
    scoring : str or callable, optional
        A scikit-learn scorer for `oob_score_`; by default accuracy.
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
    n_estimators_ : int
        The number of members.
    oob_score_ : float
        The score of the cross-validated votes.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        The cross-validated class shares.
    classes_, device_, engine_
        The sorted labels, where the fit ran, and whose code ran it.
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_features: str | float | None = None,
        class_weight: dict[Any, float] | str | None = None,
        oob_score: bool = False,
        scoring: Scoring = None,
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
        self.oob_score = oob_score
        self.scoring = scoring
        self.device = device
        self.engine = engine
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_parameters(self) -> None:
        check_integer("n_estimators", self.n_estimators, 2)
        super()._check_parameters()
        count_features(self.max_features, 1)

    def _fit(self, job: Job) -> None:
        learner = trees_or_estimator(job, self.estimator, self.max_features)
        bagging, self.n_estimators_ = on_folds(job, learner, int(self.n_estimators))
        self._complete(job, bagging, self.n_estimators_)
