"""AdaBoost."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.estimators.boosted import BoostedEnsemble
from gpu_ensembles.learners.members import Members
from gpu_ensembles.models.ensemble import Ensemble, fixed_votes
from gpu_ensembles.training.boosting import Boosting
from gpu_ensembles.training.emphasis import ErrorEmphasis
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import check_positive

MAX_LEARNING_RATE = 10
# One member no better than chance may have had an unlucky resample; this many in a row have not.
MAX_FAILURES = 10


class AdaBoostClassifier(BoostedEnsemble):
    """AdaBoost by resampling, with SAMME's votes for more than two classes.

    Misclassified rows gain weight, so wrong labels do too: on noisy labels prefer
    `VoteBoostingClassifier`.

    Parameters
    ----------
    n_estimators : int, default=300
        The most rounds. A member no better than chance is left out, and ten such in a row end
        the fit.
    member : {"cart", "stump", "pruned_cart", "random_tree"}, default="cart"
        The kind of tree.
    estimator : classifier, optional
        Any scikit-learn or cuML classifier or Pipeline, in place of trees.
    max_depth : int or None, default=3
        The most splits between a tree's root and a leaf.
    learning_rate : float, default=1.0
        Multiplies each member's vote, and with it the change in the weights.
    class_weight : dict or "balanced", optional
        Weights by label. With `sample_weight`, they are the first round's weights.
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
    estimator_weights_ : ndarray of shape (n_members,)
        Each member's vote: ln((1 - e) / e) + ln(n_classes - 1), times the learning rate.
    estimator_errors_ : ndarray of shape (n_members,)
        Each member's weighted error e.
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
        member: str = "cart",
        estimator: Any = None,
        max_depth: int | None = 3,
        learning_rate: float = 1.0,
        class_weight: dict[Any, float] | str | None = None,
        engine: str = "auto",
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.member = member
        self.estimator = estimator
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.class_weight = class_weight
        self.engine = engine
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_positive("learning_rate", self.learning_rate, MAX_LEARNING_RATE)

    def _fit(self, job: Job) -> None:
        bagger, (priors, n_present) = self._bagger(job), self._priors(job)
        labels, n_classes = bagger.sampler.labels, job.data.n_classes
        emphasis = ErrorEmphasis(job.device, labels, priors, n_classes, float(self.learning_rate))
        boosting = Boosting(bagger, emphasis, n_present)
        job.progress.begin("Boosting", self.n_estimators)
        members = boosting.gather(self._useful_members(boosting, emphasis))
        kept = np.flatnonzero(emphasis.votes) if any(emphasis.votes) else [-1]
        self.estimator_weights_ = np.array(emphasis.votes)[kept]
        self.estimator_errors_ = np.array(emphasis.errors)[kept]
        self.model_ = Ensemble(
            bagger.learner.transformer,
            members.with_hard_votes(),
            fixed_votes(self.estimator_weights_),
        )
        self._describe(job, to_host(boosting.weights()[0]))

    def _useful_members(self, boosting: Boosting, emphasis: ErrorEmphasis) -> Iterator[Members]:
        for n_done in range(1, self.n_estimators + 1):
            member = boosting.grow_round()
            if emphasis.votes[-1]:
                yield member
            elif n_done >= MAX_FAILURES and not any(emphasis.votes[-MAX_FAILURES:]):
                break
        # Where nothing beats chance, the last member's guess is as good as any.
        if not any(emphasis.votes):
            yield member
