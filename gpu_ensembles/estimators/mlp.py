"""Bagged small neural networks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.estimators.tuned import TunedEnsemble
from gpu_ensembles.learners.members import Learner
from gpu_ensembles.learners.mlp.engine import SklearnNetworkLearner
from gpu_ensembles.learners.mlp.learner import MAX_PASSES, NetworkLearner, Setting
from gpu_ensembles.learners.scaled import Scaled
from gpu_ensembles.training.bagging import member_numbers
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import check_integer, check_positive, grid_values
from gpu_ensembles.training.scoring import ScoredRows, Scoring
from gpu_ensembles.training.tuning.network_search import search_settings
from gpu_ensembles.training.tuning.svm_search import SEARCH_ROWS

HIDDEN_UNITS = (0, 5, 16)
ALPHAS = (0.1, 0.4, 1.6, 6.4, 25.6, 102.4)
MAX_HIDDEN_UNITS = 4096
LARGEST_ALPHA = 1e6


def network_learner(
    job: Job, settings: Sequence[Setting], max_passes: int = MAX_PASSES
) -> NetworkLearner:
    """Networks on scaled features. `replace(learner, settings=...)` shares those features."""
    transformer = Scaled.fit(job.device, job.data)
    features = transformer.transform(job.device, job.data.values)
    arguments = job.device, transformer, features, job.data.n_classes, settings, max_passes
    if job.engine == "sklearn":
        return SklearnNetworkLearner(*arguments, n_threads=job.n_threads)
    return NetworkLearner(*arguments)


class MLPEnsembleClassifier(TunedEnsemble):
    """Small neural networks, each on a subsample of the rows, with a vote by class shares.

    A network has one layer of tanh units, and its inputs also reach its outputs directly. Features
    are scaled and encoded inside. The width and the penalty are tuned as POSE does: a few
    searches, each on its own subsample, whose winners take turns in the ensemble.

    Parameters
    ----------
    n_estimators : int, default=200
        The number of networks.
    hidden_units : int or list of int, optional
        The widths to search, by default 0, 5 and 16. Width 0 is a logistic regression.
    alpha : float or list of float, optional
        The penalties on squared weights to search, as in MLPClassifier; by default 0.1 to 102.4
        in steps of a factor 4. With one width and one penalty nothing is searched.
    n_searches : int, default=10
        The number of searches.
    max_passes : int, default=60
        The most passes of L-BFGS over a member's sample.
    sampling_rate : float or "auto", default=1.0
        The size of a member's sample, as a part of the rows (or of the groups); above 1 only with
        replacement. "auto" chooses it from out-of-bag votes, after the searches.
    max_rows : int or None, default=10000
        Lowers the rate so that a sample holds about this many rows at most.
    replace : bool, default=True
        Whether samples are drawn with replacement.
    class_weight : dict or "balanced", optional
        Weights by label, which multiply `sample_weight`.
    oob_score : bool, default=False
        Whether to keep the out-of-bag votes on all rows, and their score.
    scoring : str or callable, optional
        A scikit-learn scorer for the searches, "auto" and `oob_score_`. By default the searches
        use the Brier score, and the others accuracy.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
        "auto" takes a working GPU when the job is large enough to gain, or X is on it.
    engine : {"auto", "native", "cuml", "sklearn"}, default="auto"
        Who trains the networks. "auto" is "native"; "sklearn" is MLPClassifier. cuML has no
        networks, so "cuml" means "native" on a GPU, and falls back to "sklearn" without one.
    n_jobs : int, optional
        CPU threads, those of BLAS included; all cores by default.
    random_state : int or RandomState, optional
        One seed gives one ensemble with any number of threads, and a similar one on any device.
    verbose : bool, optional
        Whether to show progress. By default long fits do, in a terminal or notebook.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    hidden_units_, alpha_ : ndarray of shape (n_estimators,)
        Each member's setting.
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
        n_estimators: int = 200,
        *,
        hidden_units: int | Sequence[int] | None = None,
        alpha: float | Sequence[float] | None = None,
        n_searches: int = 10,
        max_passes: int = MAX_PASSES,
        sampling_rate: float | str = 1.0,
        max_rows: int | None = 10_000,
        replace: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        oob_score: bool = False,
        scoring: Scoring = None,
        device: str = "auto",
        engine: str = "auto",
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.hidden_units = hidden_units
        self.alpha = alpha
        self.n_searches = n_searches
        self.max_passes = max_passes
        self.sampling_rate = sampling_rate
        self.max_rows = max_rows
        self.replace = replace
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
        check_integer("max_passes", self.max_passes, 2)
        self._grid()

    def _grid(self) -> list[Setting]:
        """From the simplest setting on, since a tie goes to the earlier."""
        widths = {
            check_integer("hidden_units", width, 0, MAX_HIDDEN_UNITS)
            for width in grid_values(self.hidden_units, HIDDEN_UNITS)
        }
        alphas = {
            check_positive("alpha", alpha, LARGEST_ALPHA, "None, a list of numbers, or ")
            for alpha in grid_values(self.alpha, ALPHAS)
        }
        return [Setting(w, alpha) for w in sorted(widths) for alpha in sorted(alphas, reverse=True)]

    def _work(self, data: TrainingSet) -> float:
        return self._member_rate(data) * data.n_rows * self.n_estimators

    def _learner(self, job: Job) -> Learner:
        data, winners = job.data, self._grid()
        if job.engine == "cuml":
            self.engine_ = "native"
        learner = network_learner(job, winners, int(self.max_passes))
        if len(winners) > 1:
            winners = search_settings(
                learner,
                self._sampler(job),
                self._search_rate(data),
                ScoredRows.for_choosing(data, job.seed, SEARCH_ROWS),
                self.scoring,
                job.seed,
                min(self.n_searches, self.n_estimators),
                job.progress,
            )
        self.hidden_units_, self.alpha_ = (
            np.resize(values, self.n_estimators) for values in zip(*winners, strict=True)
        )
        return replace(learner, settings=winners, turn_of=member_numbers(job.seed))
