"""Two-stage cleansing: find the doubtful labels, then fit any estimator without them."""

import copy
from collections.abc import Callable
from dataclasses import KW_ONLY
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gpu_ensembles.dask.dispatch import partitionwise
from gpu_ensembles.data.copies.search import with_copies_grouped
from gpu_ensembles.data.weights import read_weights
from gpu_ensembles.device.arrays import Array
from gpu_ensembles.estimators.base import EnsembleClassifier, accuracy, fit_copy, fit_in_place
from gpu_ensembles.estimators.cleansing.pipeline import CleaningPipeline, fit_keyword, widen
from gpu_ensembles.estimators.cleansing.suspects import CLEAN_NOTHING, NAMED_THRESHOLDS
from gpu_ensembles.estimators.cleansing.threshold_choice import THRESHOLDS, compare_thresholds
from gpu_ensembles.estimators.declaration import Seed, declare_parameters
from gpu_ensembles.estimators.forest import SubsampledForestClassifier
from gpu_ensembles.learners import estimator_traits as traits
from gpu_ensembles.learners.estimator_inputs import AsGiven
from gpu_ensembles.training.dataset import Dataset
from gpu_ensembles.training.engines import check_engine
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import check_choice, check_integer, check_shared
from gpu_ensembles.training.scoring import Scoring

# Our own forests have no more trees than this in the folds.
TRIAL_TREES = 100


def _final_has(method: str) -> Callable[[Any], bool]:
    def check(self: Any) -> bool:
        final = getattr(self, "estimator_", self.estimator)
        return hasattr(SubsampledForestClassifier if final is None else final, method)

    return check


def _fitted_copy(model: Any, dataset: Dataset) -> Any:
    return fit_copy(model, dataset, dataset.sample.n_rows * model.n_estimators)


@declare_parameters
class CleansedClassifier(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """Drops or relabels the rows that a forest's out-of-bag votes go against, then fits anew.

    It cleans a copy, and only inside `fit`: the rows that it is scored on stay as they are.

    Parameters
    ----------
    estimator : classifier or Pipeline, optional
        The final estimator, which gets the table as it was given; by default our forest at
        sampling rate 1. Seeds that it leaves at None come from `random_state`.
    action : {"filter", "relabel"}, default="filter"
        Whether a row is dropped or given its voted class.
    threshold : float, "auto", "majority" or "consensus", default="auto"
        A row is cleaned when the fraction of votes against its label is above this. "majority" is
        0.5, "consensus" needs every vote, and "auto" chooses from 0.5, 0.6 ... 1 (clean nothing).
    protect_classes : bool, default=True
        Whether to clean at most as many rows of each label as are estimated to be wrong. Without
        this a rare class can lose all its rows.
    n_folds : int or None, default=5
        The folds that compare thresholds with cleaning nothing. None skips that for a given one.
    n_estimators : int, default=300
        The trees of the detector, and of the default estimator.
    sampling_rate : float or "auto", default="auto"
        The detector's, as for `SubsampledForestClassifier`.
    shared: scoring
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
        The device of the detector, and of an estimator of this library that sets none itself.
        `n_jobs` is passed on in the same way.
    engine : {"auto", "native", "cuml", "sklearn"}, default="auto"
        The library that grows the trees of the detector and of the default estimator.
    shared: n_jobs, random_state, verbose

    Attributes
    ----------
    estimator_ : classifier
        The final estimator, fitted on the cleaned rows.
    touched_rows_, spared_rows_ : ndarray
        Positions, from 0, of the rows that were cleaned, and of those `protect_classes` kept.
    new_labels_ : ndarray
        The voted class of each touched row, which "relabel" gave it.
    threshold_, sampling_rate_ : float
        The values that were used.
    threshold_scores_ : dict
        The cross-validated score of each threshold, on the labels as given.
    gain_ : float
        The score of `threshold_` less that of cleaning nothing; NaN if it was not measured.
    helped_ : bool or None
        Whether rows were cleaned and `threshold_` beat cleaning nothing; None if not measured.
    trained_classes_ : ndarray
        The positions in `classes_` of the classes that `estimator_` saw.
    shared: classes_, device_, engine_
    """

    estimator: Any = None
    _: KW_ONLY
    action: str = "filter"
    threshold: float | str = "auto"
    protect_classes: bool = True
    n_folds: int | None = 5
    n_estimators: int = 300
    sampling_rate: float | str = "auto"
    scoring: Scoring = None
    device: str = "auto"
    engine: str = "auto"
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: bool | None = None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, *, client: Any = None
    ) -> Self:
        """Clean the rows, then fit the final estimator. The arguments are as for the ensembles."""
        self._check_parameters()
        return fit_in_place(self, _fitted_copy, (X, y, sample_weight, groups, None), client)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label, which may be on a GPU or a Dask cluster."""
        return accuracy(self, X, y, sample_weight)

    def _check_parameters(self) -> None:
        check_shared(vars(self))
        check_engine(self.engine)
        check_engine("auto", self.estimator)
        check_choice("action", self.action, ("filter", "relabel"))
        check_choice("protect_classes", self.protect_classes, (True, False))
        threshold, words = self.threshold, ("auto", *NAMED_THRESHOLDS)
        is_number = isinstance(threshold, Real) and not isinstance(threshold, bool)
        if not (0 <= float(threshold) <= 1 if is_number else threshold in words):
            raise ValueError(
                f"threshold must be a number from 0 to 1 or one of {words}, not {threshold!r}."
            )
        if self.n_folds is not None or threshold == "auto":
            check_integer("n_folds", self.n_folds, 2)

    def _with_given_weights(self, job: Job) -> Job:
        if (weights := job.dataset.sample_weight) is None:
            return job
        if self.estimator is not None and fit_keyword(self.estimator, "sample_weight") is None:
            raise ValueError(f"sample_weight was given, but {self.estimator!r} does not take it.")
        # To a regularised estimator their scale matters too.
        return job.with_data(sample_weights=read_weights(weights, job.data.n_rows))

    def _placement(self) -> dict[str, Any]:
        """The settings that a final estimator of ours takes over."""
        if not isinstance(self.estimator, EnsembleClassifier | CleansedClassifier | None):
            return {}
        unset = {"device": "auto", "n_jobs": None}
        return {k: getattr(self, k) for k, v in unset.items() if getattr(self.estimator, k, v) == v}

    def _pipeline(
        self, job: Job, groups: np.ndarray | None, is_trial: bool = False
    ) -> CleaningPipeline:
        shared = {name: getattr(self, name) for name in ("device", "engine", "n_jobs", "verbose")}
        forest = SubsampledForestClassifier(self.n_estimators, sampling_rate=1.0, **shared)
        if is_trial:
            forest.set_params(n_estimators=min(self.n_estimators, TRIAL_TREES), verbose=False)
        final = clone(forest if self.estimator is None else self.estimator)
        # Seeded alike, the candidates differ by their cleaning alone.
        unseeded = [k for k, v in final.get_params().items() if v is None and "random_state" in k]
        seeds = {name: (job.seed + 1 + k) % 2**31 for k, name in enumerate(unseeded)}
        final.set_params(**seeds, **self._placement())
        if is_trial:
            traits.tolerate_new_categories(final)
        detector = forest.set_params(
            sampling_rate=self.sampling_rate,
            oob_score=True,
            scoring=self.scoring,
            random_state=job.seed % 2**31,
        )
        table = AsGiven(self.n_features_in_, None).read(job.dataset.labelled_X)
        relabel = self.action == "relabel"
        client = getattr(job.dataset.executor, "client", None)
        return CleaningPipeline(
            table, job.data, groups, detector, final, relabel, self.protect_classes, client
        )

    def _fit(self, job: Job) -> None:
        job = self._with_given_weights(job)
        data = job.data
        groups = with_copies_grouped(data, None, job.n_threads).groups
        pipeline = self._pipeline(job, groups)
        rows = np.arange(data.n_rows) if data.weights is None else np.flatnonzero(data.weights)
        suspects, self.sampling_rate_ = pipeline.detect(rows)
        is_better = self._choose_threshold(job, self._pipeline(job, groups, is_trial=True))

        touched = suspects.touched(self.threshold_)
        positions = np.flatnonzero(job.dataset.labelled.mask)[rows]
        self.touched_rows_ = positions[touched]
        self.new_labels_ = data.classes[suspects.voted[touched]]
        self.spared_rows_ = positions[suspects.above(self.threshold_) & ~touched]
        self.helped_ = is_better and bool(touched.any())
        rows, labels = suspects.cleaned(self.threshold_)
        self.estimator_, self.trained_classes_ = pipeline.train(rows, labels), np.unique(labels)

    def _choose_threshold(self, job: Job, trial: CleaningPipeline) -> bool | None:
        """Set `threshold_`. Return whether it beat cleaning nothing, or None if not measured."""
        given = NAMED_THRESHOLDS.get(str(self.threshold), self.threshold)
        candidates = THRESHOLDS if given == "auto" else (CLEAN_NOTHING, float(given))
        scores: dict[float, float] = {}
        if self.n_folds is not None:
            with job.progress as progress:
                options = self.n_folds, self.scoring, job.seed, progress
                scores = compare_thresholds(trial, candidates, *options)
        best = next(iter(scores), CLEAN_NOTHING)
        self.threshold_ = best if given == "auto" else float(given)
        self.threshold_scores_ = dict(sorted(scores.items()))
        self.gain_ = scores.get(self.threshold_, np.nan) - scores.get(CLEAN_NOTHING, np.nan)
        return best != CLEAN_NOTHING if scores else None

    def _final(self) -> Any:
        """The fitted estimator, with `device` and `n_jobs` as they are set now."""
        check_is_fitted(self)
        if not (placement := self._placement()):
            return self.estimator_
        final = copy.copy(self.estimator_)
        vars(final).update(placement)
        return final

    def _delegate(self, method: str, X: Any) -> Array:
        final = self._final()
        # scikit-learn takes columns by position unless all their names are strings.
        if self.encoder_.has_other_names:
            X = AsGiven(self.n_features_in_, self.encoder_.names).read(X).native(None)
        return getattr(final, method)(X)

    @partitionwise
    def predict(self, X: Any) -> Array:
        """The final estimator's class for each row."""
        return self._delegate("predict", X)

    @available_if(_final_has("predict_proba"))
    @partitionwise
    def predict_proba(self, X: Any) -> Array:
        """The final estimator's probabilities, by `classes_`; zero for a class it never saw."""
        return widen(self._delegate("predict_proba", X), self.trained_classes_, len(self.classes_))

    @available_if(_final_has("vote_fractions"))
    @partitionwise
    def vote_fractions(self, X: Any) -> Array:
        """The final estimator's vote fractions, in the order of `classes_`."""
        return widen(self._delegate("vote_fractions", X), self.trained_classes_, len(self.classes_))

    @available_if(_final_has("decision_function"))
    def decision_function(self, X: Any) -> Array:
        """The final estimator's scores; minus infinity for a class that it never saw."""
        scores, n_classes = self._delegate("decision_function", X), len(self.classes_)
        if scores.ndim == 1 and n_classes > 2:
            scores = scores[:, None] * [-1, 1]
        return widen(scores, self.trained_classes_, n_classes, -np.inf)

    def _check_loaded(self) -> None:
        self._check_parameters()
        final, places = self.estimator_, self.trained_classes_
        if not self.n_features_in_ == final.n_features_in_ == self.encoder_.n_inputs:
            raise ValueError("the final estimator has other columns")
        if not np.array_equal(self.classes_[places], final.classes_):
            raise ValueError("the final estimator has other classes")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.estimator is None or traits.takes_missing(self.estimator)
        return tags
