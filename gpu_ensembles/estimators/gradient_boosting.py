"""Gradient-boosted trees."""

from dataclasses import KW_ONLY
from functools import partial
from typing import Any, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpu_ensembles.dask.dispatch import partitionwise
from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.data.weights import class_weights
from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.notices import warn
from gpu_ensembles.estimators.base import EnsembleClassifier
from gpu_ensembles.estimators.declaration import ClassWeight, Seed, declare_parameters
from gpu_ensembles.estimators.explained import ShapMixin
from gpu_ensembles.estimators.staged import StagedPredictionMixin
from gpu_ensembles.explain.background import column_quantiles
from gpu_ensembles.learners.members import check_arrays
from gpu_ensembles.learners.trees.gradient.layout import MAX_DEPTH
from gpu_ensembles.models.additive import TREE_WORK, AdditiveModel
from gpu_ensembles.models.vote_counts import observed_probabilities
from gpu_ensembles.noise.known_noise import check_noise, read_noise
from gpu_ensembles.training.gradient_boosting import MAX_CHAINS, BoostingOptions, boost
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import (
    check_choice,
    check_integer,
    check_nonnegative,
    check_positive,
    check_shared,
)


@declare_parameters
class GradientBoostingClassifier(ShapMixin, StagedPredictionMixin, EnsembleClassifier):
    """Histogram gradient boosting that stops by itself, and allows for wrong labels.

    Several chains of trees each hold out one fold of the rows, which tells when to stop. The model
    is the mean of their scores. `predict_proba` estimates the probability of the true class.

    Parameters
    ----------
    n_estimators : int, default=2000
        The maximum number of rounds. In each, every chain grows one tree for all the classes.
    learning_rate : float, default=0.1
        Multiplies the value of each leaf.
    max_depth : int, default=7
        The maximum depth of a tree, up to 8.
    noise : "auto", float or matrix of shape (n_classes, n_classes), default="auto"
        What is known of the labels, as in `RobustClassifier`. The noise matrix goes into the loss.
        "auto" and a rate take a first fit to estimate it, and fit again if there is clear noise.
        0 says that the labels are facts.
    l2_regularization : float, default=10.0
        Added to the sum of a leaf's Hessians. Like the next two, it counts in rows of mean weight.
    min_child_weight : float, default=0.5
        The minimum sum of Hessians on each side of a split.
    min_split_gain : float, default=0.0
        A split must gain more than this, in units of twice the log loss.
    subsample : float or "auto", default="auto"
        The fraction of the rows, drawn by their gradients, on which a tree's splits are chosen.
        Leaf values come from all the rows. "auto" falls as the table grows.
    max_features : {"auto", "sqrt", "log2"}, int, float or None, default="auto"
        How many binned columns each tree may split: a count, a fraction, or None for all. "auto"
        is three times their square root, and at most 80% of them.
    n_chains : int or "auto", default="auto"
        "auto" is five on a small table, and falls to one on a large one.
    early_stopping : bool, default=True
        Whether to keep only the rounds that lower the held-out loss. Without it, a single chain
        trains on all the rows.
    class_weight : dict or "balanced", optional
        Multiplies each true class's probability, which moves the predictions toward the classes
        that weigh more. The trees are grown without it.
    shared: device, n_jobs, random_state, verbose

    Attributes
    ----------
    n_estimators_ : int
        The number of rounds that were kept.
    validation_loss_ : ndarray of shape (n_estimators_,)
        The log loss of the held-out rows' given labels after each round; empty if there are none.
    noise_matrix_ : ndarray of shape (n_classes, n_classes)
        P(given label | true class) as it was in the loss, with a row for each true class.
    class_weight_ : ndarray of shape (n_classes,)
        The factor on each class's probability.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's fraction of the splits' gains.
    shared: classes_, device_, engine_
    """

    n_estimators: int = 2000
    _: KW_ONLY
    learning_rate: float = 0.1
    max_depth: int = 7
    noise: Any = "auto"
    l2_regularization: float = 10.0
    min_child_weight: float = 0.5
    min_split_gain: float = 0.0
    subsample: float | str = "auto"
    max_features: int | float | str | None = "auto"
    n_chains: int | str = "auto"
    early_stopping: bool = True
    class_weight: ClassWeight = None
    device: str = "auto"
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: bool | None = None

    engine = "native"
    _fits_partitions = True

    def _check_parameters(self) -> None:
        # The shared checks do not know "auto" for max_features.
        check_shared(vars(self) | ({"max_features": None} if self.max_features == "auto" else {}))
        check_noise(self.noise)
        self._options()

    def _options(self) -> BoostingOptions:
        check_choice("early_stopping", self.early_stopping, (True, False))
        subsample = n_chains = None
        if self.subsample != "auto":
            subsample = check_positive("subsample", self.subsample, 1, '"auto" or ')
        if self.n_chains != "auto":
            n_chains = check_integer('n_chains, unless "auto",', self.n_chains, 1, MAX_CHAINS)
        return BoostingOptions(
            n_rounds=int(self.n_estimators),
            learning_rate=check_positive("learning_rate", self.learning_rate, 1),
            max_depth=check_integer("max_depth", self.max_depth, 1, MAX_DEPTH),
            l2=check_nonnegative("l2_regularization", self.l2_regularization),
            min_hessian=check_nonnegative("min_child_weight", self.min_child_weight),
            min_gain=check_nonnegative("min_split_gain", self.min_split_gain),
            subsample=subsample,
            max_features=self.max_features,
            n_chains=n_chains,
            stops_early=bool(self.early_stopping),
        )

    def _training_class_weight(self) -> None:
        """Weighted labels would look like noise that runs one way."""

    def _work(self, data: TrainingSet) -> float:
        return TREE_WORK * super()._work(data)

    def _fit(self, job: Job) -> None:
        known = read_noise(self.noise, self.classes_)
        # An unknown label is refused before the fit, and not after it.
        ones = np.ones(len(self.classes_))
        class_weights(self.class_weight, self.classes_, ones)
        data = job.data
        if self.early_stopping and data.groups is not None and data.units_by_class().max() < 2:
            warn("Each class lies in one group, so rows are held out singly to tell when to stop.")
        if self.early_stopping:
            # A held-out row whose copy was trained on would make boosting go on too long.
            job.dataset.group_copies()
        fit = boost(job, self._options(), known)
        weights = class_weights(self.class_weight, self.classes_, fit.class_sizes)
        self.class_weight_ = ones if weights is None else weights.clip(1e-300)
        self.model_, self.noise_matrix_ = fit.model.weighted(self.class_weight_), fit.noise_matrix
        self.n_estimators_, self.validation_loss_ = len(fit.model.trees_per_round), fit.losses
        gains = fit.model.sum_by_source(fit.gains, self.encoder_.n_outputs)
        gains = self.encoder_.sum_by_input(gains)
        self.feature_importances_ = gains / (gains.sum() or 1)
        self.quantiles_ = column_quantiles(job.data)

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
        observed = partial(observed_probabilities, self.noise_matrix_)
        model = cast(AdditiveModel, self.model_)
        return self._vote(X, observed, model=model.weighted(1 / self.class_weight_))

    def _could_have_fitted(self, model: object) -> bool:
        return isinstance(model, AdditiveModel)

    def _check_loaded(self) -> None:
        super()._check_loaded()
        size = len(self.classes_)
        expected = (
            (self.noise_matrix_, np.float64, (size, size)),
            (self.class_weight_, np.float64, (size,)),
        )
        check_arrays("the classes", *expected)
        if self.class_weight_.min() < 1e-300:
            raise ValueError("a class has an impossible weight")
