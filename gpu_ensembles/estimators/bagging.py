"""Bagging of any classifier on subsamples."""

from typing import Any

import numpy as np

from gpu_ensembles.estimators.independent import heeding_weights
from gpu_ensembles.estimators.subsampled import SubsampledEnsemble
from gpu_ensembles.learners.members import Learner
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.own_estimator import estimator_learner
from gpu_ensembles.training.parameters import count_features
from gpu_ensembles.training.scoring import Scoring
from gpu_ensembles.training.tree_options import full_tree_learner


class SubsampledBaggingClassifier(SubsampledEnsemble):
    """Copies of one classifier, each on a subsample of the rows, with a vote.

    A member divides its vote by `predict_proba` where it has one. A sample of a single class
    gives a member that always votes for it.

    Parameters
    ----------
    estimator : classifier or Pipeline, optional
        From scikit-learn or cuML; by default unpruned trees that search all their columns. One
        that selects or encodes columns gets the table as it was given. Any other gets numbers,
        unscaled: categories as indicators, and medians for the gaps that it cannot take. Each
        copy has its own seeds. A model with an `estimator` is stored by pickle, not by `save`.
    n_estimators : int, default=100
        The number of members.
    sampling_rate : float or "auto", default="auto"
        The size of a member's sample, as a part of the rows (or of the groups); above 1 only with
        replacement. "auto" chooses it from out-of-bag votes, and passes over rates whose samples
        are too small for the estimator.
    replace : bool, default=True
        Whether samples are drawn with replacement.
    max_features : {"sqrt", "log2"}, int, float or None, default=None
        How many of the table's columns a member sees: a count, a part of them, or None for all.
    class_weight : dict or "balanced", optional
        Weights by label, which multiply `sample_weight`.
    oob_score : bool, default=False
        Whether to keep the out-of-bag votes on all rows, and their score.
    scoring : str or callable, optional
        A scikit-learn scorer for "auto" and `oob_score_`. The default is accuracy, except that
        "auto" passes over rates which give away a rare class.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
        "auto" takes a working GPU for cuML, and for our own trees when the job is large enough.
    engine : {"auto", "native", "cuml", "sklearn"}, default="auto"
        Who fits the members. "auto" is "native", or the library of `estimator`. "cuml" runs a
        scikit-learn `estimator` as cuML's counterpart on a GPU, and as it is without one.
    n_jobs : int, optional
        CPU threads; all cores by default.
    random_state : int or RandomState, optional
        One seed gives one ensemble, with any number of threads.
    verbose : bool, optional
        Whether to show progress. By default long fits do, in a terminal or notebook.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    sampling_rate_ : float
        The rate that was used.
    sampling_rate_scores_ : dict
        The out-of-bag score of each rate that "auto" tried.
    oob_score_ : float
        The score of the rows that have out-of-bag votes.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        Out-of-bag class shares; NaN for a row that every member saw.
    device_ : str
        Where the fit ran.
    engine_ : str
        Which engine ran.
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 100,
        *,
        sampling_rate: float | str = "auto",
        replace: bool = True,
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
        self.sampling_rate = sampling_rate
        self.replace = replace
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
        super()._check_parameters()
        count_features(self.max_features, 1)

    def _learner(self, job: Job) -> Learner:
        if self.estimator is None:
            learner = full_tree_learner(job, self.max_features)
        else:
            learner = estimator_learner(job, self.estimator, self.max_features)
        return heeding_weights(job, learner, self.replace)
