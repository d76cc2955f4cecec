"""One classifier that needs no settings."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpu_ensembles.dask.dispatch import partitionwise
from gpu_ensembles.data.labels import require_labels
from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.data.weights import class_weights
from gpu_ensembles.device.arrays import Array
from gpu_ensembles.estimators.base import EnsembleClassifier, fit_dataset, fit_in_place
from gpu_ensembles.estimators.corrected_inputs import CorrectedInputs
from gpu_ensembles.estimators.explained import ShapMixin
from gpu_ensembles.explain.background import column_quantiles
from gpu_ensembles.explain.explainer import probabilities_of
from gpu_ensembles.explain.importances import column_importances
from gpu_ensembles.models.corrected import CorrectedPool
from gpu_ensembles.models.vote_counts import observed_probabilities
from gpu_ensembles.noise.known_noise import check_noise, read_noise
from gpu_ensembles.training.dataset import Dataset
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import check_choice, check_positive
from gpu_ensembles.training.pool.forests import (
    TREES,
    max_rate,
)
from gpu_ensembles.training.pool.robust import RobustTrainer
from gpu_ensembles.training.scoring import ScoredRows
from gpu_ensembles.training.tree_options import least_gpu_bytes


class RobustClassifier(ShapMixin, EnsembleClassifier):
    """Pools forests, SVMs and regressions by their out-of-bag votes, and corrects for label noise.

    `predict_proba` estimates the probability of the true class, and `predict_observed_proba` that
    of the label that a row would be given.

    Parameters
    ----------
    noise : "auto", float or matrix of shape (n_classes, n_classes), default="auto"
        What is known of the labels. "auto" corrects for as much noise as the table shows. A number
        is the fraction of the labels that are wrong: 0 says that they are recorded facts. A matrix
        is P(given label | true class) with a row for each true class, in the order of the sorted
        labels or as a DataFrame indexed by them.
    class_weight : dict or "balanced", optional
        Multiplies each true class's probability, which moves the predictions toward the classes
        that weigh more. The noise is estimated without it.
    text : "auto" or list of columns, default="auto"
        The columns of free text, by name or position. "auto" tells them from categories, names
        and codes.
    text_model : str or path, optional
        A sentence encoder whose embeddings of the texts join the features: the name of a
        sentence-transformers model on the Hugging Face Hub, or its folder. Needs the `text` extra.
    time_limit : float, optional
        Seconds to aim for. Models that do not fit in it are left out, so the result then depends
        on the machine.
    oob_score : bool, default=False
        Whether to keep the out-of-bag probabilities of all rows, and their accuracy.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
        "auto" takes a working GPU when the job is large enough to gain, or X is on it.
    n_jobs : int, optional
        CPU threads; all cores by default.
    random_state : int or RandomState, optional
        One seed gives one model, up to the rounding of floating-point sums.
    verbose : bool, optional
        Whether to show progress. By default long fits do, in a terminal or notebook.

    Attributes
    ----------
    composition_ : dict
        Each kept model's fraction of the pool's effect.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's fraction of the absolute changes in the probabilities, when training rows are
        turned into one another a column at a time.
    noise_matrix_ : ndarray of shape (n_classes, n_classes)
        P(given label | true class), with a row for each true class.
    timed_out_ : bool
        Whether `time_limit` left any model untried.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        Each training row's true-class probabilities, from members that never saw it.
    oob_score_ : float
        How often the likeliest of those is the given label.
    classes_, device_, engine_
        The sorted labels, where the fit ran, and whose code ran it.
    """

    n_estimators, engine = TREES, "native"
    model_: CorrectedPool
    _fits_partitions = True

    def __init__(
        self,
        *,
        noise: Any = "auto",
        class_weight: Any = None,
        text: Any = "auto",
        text_model: Any = None,
        time_limit: float | None = None,
        oob_score: bool = False,
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool | None = None,
    ) -> None:
        self.noise = noise
        self.class_weight = class_weight
        self.text = text
        self.text_model = text_model
        self.time_limit = time_limit
        self.oob_score = oob_score
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("oob_score", self.oob_score, (True, False))
        check_noise(self.noise)
        if self.time_limit is not None:
            check_positive("time_limit", self.time_limit, np.inf, "None or ")

    def _training_class_weight(self) -> None:
        """Weighted labels would look like noise that runs one way."""

    def _least_gpu_bytes(self, data: TrainingSet) -> float:
        return least_gpu_bytes(data, max_rate(data.n_rows))

    def _could_have_fitted(self, model: object) -> bool:
        return isinstance(model, CorrectedPool)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        reviewed: Any = None,
        client: Any = None,
    ) -> Self:
        """Fit the pool and its noise model. If this fails, the earlier fit stays whole.

        Parameters
        ----------
        X, y, sample_weight, groups, client
            As for every estimator.
        reviewed : Series, dict, or array of shape (n_rows,), optional
            The true labels of some rows, as for `audit_labels`; y stays as first given. The pool
            trains on the corrected labels, and the reviews decide the correction for noise.
        """
        if reviewed is None:
            return super().fit(X, y, sample_weight, groups, client=client)
        self._check_parameters()
        require_labels(y, type(self).__name__)
        corrected = CorrectedInputs.read(X, y, sample_weight, reviewed)

        def fit(estimator: Self, dataset: Dataset) -> Self:
            dataset.reviewed = corrected.reviewed_rows(dataset.sample.classes)
            return fit_dataset(estimator, dataset)

        inputs = X, corrected.y, corrected.sample_weight, groups, None
        return fit_in_place(self, fit, inputs, client, self._fits_partitions)

    def _fit(self, job: Job) -> None:
        known = read_noise(self.noise, self.classes_)
        # An unknown label is refused before the fit, and not after it.
        class_weights(self.class_weight, self.classes_, np.ones(len(self.classes_)))
        seconds, votes_on_all = (
            self.time_limit or np.inf,
            self.oob_score or bool(job.dataset.reviewed),
        )
        fit = RobustTrainer(job, known, self.class_weight, seconds, votes_on_all).fit()
        self.model_, self.noise_matrix_ = fit.model, fit.model.noise.matrix
        self.composition_, self.timed_out_ = fit.composition, fit.timed_out
        if self.oob_score and fit.out_of_bag is not None:
            data, probabilities = job.data, fit.out_of_bag.persist()
            sample = ScoredRows(None, data.classes, data.labels, data.weights)
            self.oob_score_ = sample.score(job.dataset.on_sample(probabilities))
            self.oob_decision_function_ = job.dataset.restore(probabilities)
        self.quantiles_ = column_quantiles(job.data)
        predict = partial(probabilities_of, fit.model, n_threads=job.n_threads)
        self.feature_importances_ = column_importances(
            predict, self.encoder_, job.data, fit.timed_out
        )

    @cached_property
    def feature_importances_(self) -> np.ndarray:
        # A fit sets the attribute, which hides this property.
        check_is_fitted(self)
        raise AttributeError(
            "This model was saved by an earlier version, which kept no feature_importances_. Fit "
            "it again, or average abs(shap_values(X, background=X)) over the rows."
        )

    def predict_proba(self, X: Any) -> Array:
        """The probability of each true class, with columns in the order of `classes_`."""
        return super().predict_proba(X)

    @partitionwise
    def predict_observed_proba(self, X: Any) -> Array:
        """The probability of each label that a row would be given, noise included.

        Use it to score against labels that are as noisy as those of the fit. It leaves out
        `class_weight`.
        """
        check_is_fitted(self)
        observed = partial(observed_probabilities, self.model_.noise.matrix)
        return self._vote(X, observed, model=replace(self.model_, class_weights=None))
