"""Vote-boosting."""

from typing import Any

import numpy as np

from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.estimators.boosted import BoostedEnsemble
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.training.boosting import Boosting
from gpu_ensembles.training.emphasis import BetaEmphasis
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import check_positive
from gpu_ensembles.training.scoring import Scoring
from gpu_ensembles.training.tuning.shape_choice import choose_shape

MAX_SHAPE = 1000


class VoteBoostingClassifier(BoostedEnsemble):
    """Boosting that weighs a row by how much the members disagree on it, never by its label.

    Each member is fitted on a resample drawn by the symmetric beta density of the vote so far,
    and all members have one vote.

    Parameters
    ----------
    n_estimators : int, default=300
        The number of rounds.
    shape : float or "auto", default="auto"
        The beta density's parameter. 1 is bagging. Above 1 stresses disputed rows, which suits
        clean labels and weak members; below 1 stresses rows of agreement, which suits heavy
        noise. "auto" chooses it by cross-validation, with `groups` kept apart.
    member : {"random_tree", "stump", "cart", "pruned_cart"}, default="random_tree"
        The kind of tree.
    estimator : classifier, optional
        Any scikit-learn or cuML classifier or Pipeline, in place of trees.
    max_depth : int, optional
        The most splits between a tree's root and a leaf.
    class_weight : dict or "balanced", optional
        Weights by label. They and `sample_weight` multiply the emphasis.
    scoring : str or callable, optional
        A scikit-learn scorer for "auto". The default is accuracy, except that shapes which give
        away a rare class are passed over.
    engine : {"auto", "native", "cuml", "sklearn"}, default="auto"
        Whose code fits the members. Without a GPU, "cuml" falls back to "sklearn".
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
        "auto" takes a working GPU when the job is large enough to gain, or X is on it.
    n_jobs : int, optional
        CPU threads; all cores by default.
    random_state : int or RandomState, optional
        With the native engine, one seed gives one model on any device.
    verbose : bool, optional
        Whether to show progress. By default long fits do, in a terminal or notebook.

    Attributes
    ----------
    shape_ : float
        The shape that was used.
    shape_scores_ : dict
        The cross-validated score of each shape; for one that was dropped early, its score then.
    row_weights_ : ndarray of shape (n_rows,)
        The training rows' weights after the last round, which add up to 1.
    feature_importances_ : ndarray of shape (n_features,)
        With trees, each column's part of the total fall in Gini impurity.
    classes_, device_, engine_
        The sorted labels, where the fit ran, and whose code ran it.
    """

    def __init__(
        self,
        n_estimators: int = 300,
        *,
        shape: float | str = "auto",
        member: str = "random_tree",
        estimator: Any = None,
        max_depth: int | None = None,
        class_weight: dict[Any, float] | str | None = None,
        scoring: Scoring = None,
        engine: str = "auto",
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.shape = shape
        self.member = member
        self.estimator = estimator
        self.max_depth = max_depth
        self.class_weight = class_weight
        self.scoring = scoring
        self.engine = engine
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.shape != "auto":
            check_positive("shape", self.shape, MAX_SHAPE, '"auto" or ')

    def _fit(self, job: Job) -> None:
        bagger, n_rounds = self._bagger(job), self.n_estimators
        if self.shape == "auto":
            self.shape_, self.shape_scores_ = choose_shape(bagger, job.data, self.scoring, n_rounds)
        else:
            self.shape_, self.shape_scores_ = float(self.shape), {}
        priors, n_present = self._priors(job)
        emphasis = BetaEmphasis(job.device, [self.shape_], priors, job.data.n_classes, n_rounds)
        boosting = Boosting(bagger, emphasis, n_present)
        job.progress.begin("Boosting", n_rounds)
        members = boosting.gather(boosting.grow_round() for _ in range(n_rounds))
        self.model_ = Ensemble(bagger.learner.transformer, members.with_hard_votes())
        self._describe(job, to_host(boosting.weights()[0]))
