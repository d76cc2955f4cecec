"""The scikit-learn interface that every ensemble shares: checking input, choosing the device."""

import copy
from collections.abc import Callable
from functools import partial
from itertools import starmap
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpu_ensembles.dask.dispatch import (
    open_dataset,
    partitions_of,
    partitionwise,
    without_collections,
)
from gpu_ensembles.data.free_text.encoder import TextOptions
from gpu_ensembles.data.labelled_rows import describe_unlabelled, rows_to_score
from gpu_ensembles.data.sparse.rows import EncodedTable
from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.choice import count_threads
from gpu_ensembles.device.notices import warn
from gpu_ensembles.learners.codes import Coded
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.models.predictor import Predictor, fitted_names
from gpu_ensembles.models.vote_counts import vote_probabilities
from gpu_ensembles.training.dataset import Dataset, FitInputs
from gpu_ensembles.training.engines import check_engine
from gpu_ensembles.training.job import Job, train
from gpu_ensembles.training.parameters import check_shared


class EnsembleClassifier(Predictor, ClassifierMixin, BaseEstimator):
    """The base of the estimators that predict by a vote.

    A subclass sets `model_` in `_fit`, and extends `_check_parameters` for parameters of its own.
    """

    n_estimators: int
    engine: str
    random_state: Any
    verbose: bool | int | None

    feature_names_in_: np.ndarray
    device_: str
    engine_: str
    _fits_partitions = False

    def _check_parameters(self) -> None:
        check_shared(vars(self))
        check_engine(self.engine, self._member_estimator())

    def _training_class_weight(self) -> Any:
        """The class weights that go into the rows' weights."""
        return getattr(self, "class_weight", None)

    def _fit(self, job: Job) -> None:
        raise NotImplementedError

    def _set_fitted(self, attributes: dict[str, Any]) -> None:
        self.__dict__.update(attributes)

    def _work(self, data: TrainingSet) -> float:
        """Rows times members, by which "auto" judges whether a GPU would gain."""
        return data.n_rows * self.n_estimators

    def _least_gpu_bytes(self, data: TrainingSet) -> float:
        """The GPU memory for the table and the smallest batch, where that is known beforehand."""
        return 0

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, *, client: Any = None
    ) -> Self:
        """Fit the ensemble. If this fails or is interrupted, the earlier fit stays whole.

        Parameters
        ----------
        X : array or table of shape (n_rows, n_features)
            A NumPy or CuPy array, or a pandas, Polars, Arrow or cuDF table. Columns may hold
            numbers, booleans, categories, dates, free text, embeddings and missing values. X may
            also be a SciPy or CuPy sparse matrix. The forest and `RobustClassifier` also take a
            Dask array or DataFrame, which stays on the cluster.
        y : array of shape (n_rows,)
            Labels of any one type. Rows without one are left out, with a warning. Whole numbers
            that look like a measurement are refused, unless their dtype is categorical.
            Like the weights and groups, a pandas Series is matched to X by its index.
        sample_weight : array of shape (n_rows,), optional
            Only the ratios matter. A row of weight zero is left out.
        groups : array of shape (n_rows,), optional
            The rows of a group are in or out of a sample together, so that one row's label
            cannot leak into the out-of-bag votes on another.
        client : dask.distributed.Client, optional
            Its workers share the work; native trees come out as without them. A Dask table takes
            the current client by default.
        """
        self._check_parameters()
        inputs = X, y, sample_weight, groups, self._training_class_weight()
        return fit_in_place(self, fit_dataset, inputs, client, self._fits_partitions)

    @partitionwise
    def predict(self, X: Any) -> Array:
        """The class with the most votes for each row. A tie goes to the earlier class."""
        return super().predict(X)

    @partitionwise
    def predict_proba(self, X: Any) -> Array:
        """The members' mean probabilities, with columns in the order of `classes_`."""
        return super().predict_proba(X)

    def _encode_table(self, X: Any) -> EncodedTable:
        if not hasattr(self, "model_"):
            check_is_fitted(self)
        return super()._encode_table(X)

    @partitionwise
    def vote_fractions(self, X: Any) -> Array:
        """The fraction of the members that predict each class."""
        return self._vote(X, vote_probabilities, hard=True)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label, which may be on a GPU or a Dask cluster."""
        return accuracy(self, X, y, sample_weight)

    def _check_loaded(self) -> None:
        if not self._could_have_fitted(self.model_):
            raise ValueError(f"its model is not that of a {type(self).__name__}")
        self._check_parameters()
        super()._check_loaded()

    def _could_have_fitted(self, model: object) -> bool:
        """Whether a model from a file is of the kind that `_fit` makes."""
        return isinstance(model, Ensemble) and not isinstance(model.members, Coded)

    def __getstate__(self) -> dict[str, Any]:
        return without_collections(super().__getstate__())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


Estimator = TypeVar("Estimator", bound=EnsembleClassifier)


def fit_in_place(
    estimator: Any,
    fit: Callable[[Any, Dataset], Any],
    inputs: tuple[Any, Any, Any, Any, Any],
    client: Any,
    takes_partitions: bool = False,
) -> Any:
    """Read X, y, the weights, groups and class weights, then adopt the state of a fitted copy."""
    text = TextOptions.of(estimator)
    named = FitInputs(type(estimator).__name__, *inputs, count_threads(estimator.n_jobs), text)
    with open_dataset(named, client, estimator.device, takes_partitions) as dataset:
        dataset.refuse_measurement()
        fitted = fit(estimator, dataset)
    if dataset.n_unlabelled:
        warn(describe_unlabelled(dataset.n_unlabelled))
    if ids := [each.name for each in fitted.encoder_.columns if each.kind == "identifier"]:
        warn(f"Taken for row IDs and left out: {', '.join(map(repr, ids))}.")
    estimator.__dict__ = fitted.__dict__
    return estimator


def fit_dataset(estimator: Estimator, dataset: Dataset) -> Estimator:
    """A fitted copy of the estimator. `fit` and the audit both train through this."""
    estimator._check_parameters()
    data = dataset.sample
    needs = estimator._work(data), estimator._least_gpu_bytes(data), estimator._member_estimator()
    return fit_copy(estimator, dataset, *needs)


def fit_copy(estimator: Any, dataset: Dataset, *needs: Any) -> Any:
    """Run `_fit` on a fresh copy for each attempt. `needs` are the last arguments of `train`."""
    encoder, data = dataset.encoder, dataset.sample

    def fit(job: Job) -> Any:
        model = copy.copy(estimator)
        for name in fitted_names(model):
            delattr(model, name)
        model.encoder_, model.n_features_in_ = encoder, encoder.n_inputs
        model.classes_, model.engine_ = data.classes, job.engine
        model.device_ = dataset.device_name(job.device)
        # As in scikit-learn, it exists only if all the names are strings.
        if encoder.has_names and not encoder.has_other_names:
            model.feature_names_in_ = np.array(encoder.names, object)
        model._fit(job)
        return model

    return train(fit, dataset, estimator, *needs)


def accuracy(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    predicted, partitions = model.predict(X), partitions_of(X)
    others = (predicted, "X"), (y, "y"), (sample_weight, "sample_weight")
    split = starmap(partitions.split, others)
    counts = partitions.map(partial(_count_hits, model.classes_), *split)
    hits, total = np.sum(counts.gather(), axis=0)
    if not total:
        raise ValueError("No row has both a label and a weight, so there is nothing to score.")
    return float(hits / total)


def _count_hits(
    classes: np.ndarray, X: Any, predicted: Array, y: Any, weights: Any
) -> tuple[float, float]:
    """The weight of the rows that are predicted right, and of all that have a label."""
    y, predicted, weights = rows_to_score(X, predicted, y, weights, classes)
    if not len(predicted):
        return 0, 0
    hits = accuracy_score(y, predicted, normalize=False, sample_weight=weights)
    return hits, len(predicted) if weights is None else np.sum(np.asarray(weights))
