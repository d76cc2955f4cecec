"""Bayesian voting."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY
from typing import Any, cast

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax
from sklearn.frozen import FrozenEstimator

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.estimators.base import EnsembleClassifier
from gpu_ensembles.estimators.declaration import ClassWeight, Seed, declare_parameters
from gpu_ensembles.learners.estimator_traits import is_from_cuml
from gpu_ensembles.learners.members import VOTE, join
from gpu_ensembles.learners.trees.evidence import MAX_DEPTH, Evidence, as_counts, log_prior
from gpu_ensembles.learners.trees.trees import Trees
from gpu_ensembles.models.averaged import Averaged
from gpu_ensembles.models.ensemble import Ensemble, fixed_votes
from gpu_ensembles.models.pool import WEIGHTED_TOTAL, Pool
from gpu_ensembles.training.bagging import Bagging, OutOfBag
from gpu_ensembles.training.engines import check_engine
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.own_estimator import estimator_learner, fitted_ensemble
from gpu_ensembles.training.parameters import check_integer, check_positive
from gpu_ensembles.training.recipes import on_all_rows, on_folds
from gpu_ensembles.training.subsampling import Plan
from gpu_ensembles.training.tree_options import TreeOptions

N_FOLDS = 5
MAX_SMOOTHING = 1e6
MAX_TEMPERATURE = 1e12
# "auto" spreads the weight over this fraction of the trees. From a fifth to all of them the error
# is much the same, and the log loss is lowest in between.
EFFECTIVE_FRACTION = 0.5

# A hypothesis, its log likelihood and its log prior.
Hypothesis = tuple[Ensemble, float, float]


@declare_parameters
class BayesianVotingClassifier(EnsembleClassifier):
    """The class probabilities of several hypotheses h, weighted by P(data | h) P(h).

    Bayes's rule assumes that one hypothesis is true, and beyond a few hundred rows it gives one of
    them nearly all the weight. No single tree is true of a real table, so by default the trees'
    weights are flattened by a `temperature` until many of them vote.

    Parameters
    ----------
    hypotheses : list of classifiers, optional
        Each needs `predict_proba`. One in a `FrozenEstimator` is taken as it is. Any other is
        fitted, and its likelihood comes from 5-fold cross-validation. By default the hypotheses
        are trees from bootstrap samples, each with its marginal likelihood.
    n_estimators : int, default=300
        How many trees are sampled.
    priors : array of shape (n_hypotheses,), optional
        P(h) of the listed `hypotheses`, of which only the ratios matter; by default equal.
    max_depth : int, default=6
        The maximum depth of a tree, up to 14.
    max_features : {"sqrt", "log2"}, int, float or None, default=0.5
        How many columns a tree searches at each split: a count, a fraction, or None for all.
    smoothing : float, default=1.0
        The Dirichlet prior of a tree's leaves, as a pseudo-count of each class.
    temperature : float or "auto", default="auto"
        The weights are proportional to (P(data | h) P(h)) ** (1 / temperature), so 1 is Bayes's
        rule. "auto" is 1 for listed `hypotheses`. For trees it is the lowest value from 1 up at
        which the effective number of trees, 1 / sum(weights ** 2), is half of them.
    shared: class_weight, device, engine, n_jobs, random_state, verbose

    Attributes
    ----------
    log_likelihoods_, log_priors_ : ndarray of shape (n_hypotheses,)
        ln P(data | h), and ln P(h) up to a constant. A tree that was sampled twice is there once.
    posteriors_ : ndarray of shape (n_hypotheses,)
        The weights, which add up to 1. The model keeps only the hypotheses that can move a vote.
    temperature_ : float
        The temperature that was used.
    shared: classes_, device_, engine_
    """

    hypotheses: Sequence[Any] | None = None
    n_estimators: int = 300
    _: KW_ONLY
    priors: Any = None
    max_depth: int = 6
    max_features: str | float | None = 0.5
    smoothing: float = 1.0
    temperature: float | str = "auto"
    class_weight: ClassWeight = None
    device: str = "auto"
    engine: str = "auto"
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: bool | None = None

    def _check_parameters(self) -> None:
        listed = self.hypotheses
        if listed is not None and (not isinstance(listed, list | tuple) or not listed):
            raise ValueError(f"hypotheses must be None or a list of classifiers, not {listed!r}.")
        for hypothesis in listed or ():
            if not hasattr(hypothesis, "predict_proba"):
                raise ValueError(f"A hypothesis needs predict_proba, which {hypothesis!r} lacks.")
            check_engine(self.engine, hypothesis)
        super()._check_parameters()
        self._log_priors()
        check_integer("max_depth", self.max_depth, 1, MAX_DEPTH)
        check_positive("smoothing", self.smoothing, MAX_SMOOTHING)
        if self.temperature != "auto":
            check_positive("temperature", self.temperature, MAX_TEMPERATURE, '"auto" or ')

    def _log_priors(self) -> np.ndarray:
        n_listed = len(self.hypotheses or ())
        if self.priors is None:
            return np.zeros(n_listed)
        priors = np.asarray(self.priors)
        is_list = priors.shape == (n_listed,) and priors.dtype.kind in "iuf"
        if not (is_list and priors.any() and priors.min() >= 0 and np.isfinite(priors).all()):
            raise ValueError(
                f"priors must be a number for each of the {n_listed} listed hypotheses, none "
                f"negative and not all zero, not {self.priors!r}."
            )
        with np.errstate(divide="ignore"):
            return np.log(priors, dtype=np.float64)

    def _member_estimator(self) -> Any:
        """The hypothesis that decides the device: one of cuML's, if there is one."""
        return max(self.hypotheses or (), key=is_from_cuml, default=None)

    def _work(self, data: TrainingSet) -> float:
        """Zero, so that "auto" fits on the CPU: a GPU waits for the host to score each tree."""
        return 0

    def _could_have_fitted(self, model: object) -> bool:
        return isinstance(model, Pool) or super()._could_have_fitted(model)

    def _fit(self, job: Job) -> None:
        hypotheses = self._sampled(job) if self.hypotheses is None else self._listed(job)
        models, *logs = zip(*hypotheses, strict=True)
        self.log_likelihoods_, self.log_priors_ = map(np.array, logs)
        log_joint = self.log_likelihoods_ + self.log_priors_
        if self.temperature != "auto":
            self.temperature_ = float(self.temperature)
        else:
            self.temperature_ = choose_temperature(log_joint) if self.hypotheses is None else 1.0
        self.posteriors_ = softmax((log_joint - log_joint.max()) / self.temperature_)
        kept = np.flatnonzero(self.posteriors_ * WEIGHTED_TOTAL >= 0.5)
        models, weights = tuple(models[number] for number in kept), self.posteriors_[kept]
        if self.hypotheses is None:
            # The trees share their transformer, which a pool would store and apply once for each.
            trees = join([model.members for model in models])
            self.model_ = Averaged(models[0].transformer, trees, fixed_votes(weights))
        else:
            self.model_ = Pool(models, weights)

    def _sampled(self, job: Job) -> Iterator[Hypothesis]:
        data, learner = job.data, TreeOptions(self.max_features, self.max_depth).learner(job)
        bagging = Bagging(job.bagger(job.sampler(), learner), 1)
        trees = Plan(job, bagging, self.n_estimators).grow("Sampling trees").members
        evidence = Evidence(job.device, data, learner.features, float(self.smoothing))
        seen = set()
        for tree, log_likelihood in evidence(cast(Trees, trees)):
            if (splits := tree.nodes.tobytes()) not in seen:
                seen.add(splits)
                prior = log_prior(tree, data.values.shape[1])
                yield Ensemble(learner.transformer, tree), log_likelihood, prior

    def _listed(self, job: Job) -> Iterator[Hypothesis]:
        data, listed, counts = job.data, self.hypotheses or (), as_counts(job.data)
        for hypothesis, prior in zip(listed, self._log_priors(), strict=True):
            if isinstance(hypothesis, FrozenEstimator):
                model = fitted_ensemble(job, hypothesis)
                values = model.read(job.dataset.labelled_X, data.values)
                vote_counts = to_host(model.count_votes(job.device, values))
            else:
                model, vote_counts = _cross_validate(job.for_estimator(hypothesis), hypothesis)
            # One wrong label must not rule a hypothesis out, so no probability counts as zero.
            probabilities = vote_counts[np.arange(data.n_rows), data.labels].clip(1) / VOTE
            yield model, float(counts @ np.log(probabilities)), prior


def choose_temperature(log_joint: np.ndarray) -> float:
    """The lowest T >= 1 at which 1 / sum(w^2) reaches EFFECTIVE_FRACTION of the hypotheses.

    Here w = softmax(log_joint / T), and 1 / sum(w^2) rises with T to the number of hypotheses.
    """

    def surplus(log_temperature: float) -> float:
        weights = softmax(log_joint / np.exp(log_temperature))
        return 1 / np.square(weights).sum() - EFFECTIVE_FRACTION * len(weights)

    if surplus(0) >= 0:
        return 1.0
    return float(np.exp(brentq(surplus, 0, np.log(MAX_TEMPERATURE))))


def _cross_validate(job: Job, estimator: Any) -> tuple[Ensemble, np.ndarray]:
    """A fit on all rows, and cross-validated votes: training-set votes would reward memorising."""
    learner, stage = estimator_learner(job, estimator), f"Fitting {type(estimator).__name__}"
    committee = on_folds(job, learner, N_FOLDS)
    committee.bagging.count_on(held_out := OutOfBag(committee.bagging.bagger))
    committee.grow(stage)
    return on_all_rows(job, learner, 1).grow(stage), held_out.vote_counts()
