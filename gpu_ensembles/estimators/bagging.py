"""Bagging of any classifier on subsamples."""

from dataclasses import KW_ONLY
from typing import Any

from gpu_ensembles.estimators.base import EnsembleClassifier
from gpu_ensembles.estimators.declaration import ClassWeight, Seed, declare_parameters
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.own_estimator import estimator_learner
from gpu_ensembles.training.recipes import respecting_weights
from gpu_ensembles.training.scoring import Scoring
from gpu_ensembles.training.subsampling import Plan, Subsampling
from gpu_ensembles.training.tree_options import full_tree_learner


@declare_parameters
class SubsampledBaggingClassifier(EnsembleClassifier):
    """Copies of one classifier, each on a subsample of the rows, with a vote.

    A member divides its vote by `predict_proba` where it has one. A sample of a single class
    gives a member that always votes for it.

    Parameters
    ----------
    estimator : classifier or Pipeline, optional
        From scikit-learn or cuML; by default unpruned trees that search all their columns. One
        that selects or encodes columns gets the table as it was given. Any other gets numbers,
        unscaled: categories as indicators, and medians for missing values if it takes none. Each
        copy has its own seeds. A model with an `estimator` is stored by pickle, not by `save`.
    n_estimators : int, default=100
        The number of members.
    sampling_rate : float or "auto", default="auto"
        The size of a member's sample, as a fraction of the rows (or of the groups); above 1 only
        with replacement. "auto" chooses it from out-of-bag votes, and skips rates whose samples
        are too small for the estimator.
    shared: replace
    max_features : {"sqrt", "log2"}, int, float or None, default=None
        How many of the table's columns a member sees: a count, a fraction, or None for all.
    shared: class_weight, oob_score, scoring
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
        "auto" takes a working GPU for cuML, and for our own trees when the job is large enough.
    engine : {"auto", "native", "cuml", "sklearn"}, default="auto"
        The library that fits the members. "auto" is "native", or that of `estimator`. "cuml" runs a
        scikit-learn `estimator` as cuML's counterpart on a GPU, and as it is without one.
    shared: n_jobs, random_state, verbose

    Attributes
    ----------
    shared: sampling_rate_, sampling_rate_scores_, oob_score_, oob_decision_function_
    shared: classes_, device_, engine_
    """

    estimator: Any = None
    n_estimators: int = 100
    _: KW_ONLY
    sampling_rate: float | str = "auto"
    replace: bool = True
    max_features: str | float | None = None
    class_weight: ClassWeight = None
    oob_score: bool = False
    scoring: Scoring = None
    device: str = "auto"
    engine: str = "auto"
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: bool | None = None

    def _plan(self, job: Job) -> Plan:
        if self.estimator is None:
            learner = full_tree_learner(job, self.max_features)
        else:
            learner = estimator_learner(job, self.estimator, self.max_features)
        return Subsampling.of(self).plan(job, respecting_weights(job, learner, self.replace))

    def _fit(self, job: Job) -> None:
        self._set_fitted(self._plan(job).fit(self.oob_score, self.scoring))
