"""Bagged small neural networks."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, replace
from typing import Any

import numpy as np

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.estimators.base import EnsembleClassifier
from gpu_ensembles.estimators.declaration import ClassWeight, Seed, declare_parameters
from gpu_ensembles.learners.members import Learner
from gpu_ensembles.learners.mlp.engine import SklearnNetworkLearner
from gpu_ensembles.learners.mlp.learner import MAX_PASSES, NetworkLearner, Setting
from gpu_ensembles.learners.scaled import Scaled
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import check_integer, check_positive, grid_values
from gpu_ensembles.training.scoring import Scoring
from gpu_ensembles.training.subsampling import Plan, Subsampling
from gpu_ensembles.training.tuning.network_search import search_settings

HIDDEN_UNITS = (0, 5, 16)
ALPHAS = (0.1, 0.4, 1.6, 6.4, 25.6, 102.4)
MAX_HIDDEN_UNITS = 4096
MAX_ALPHA = 1e6


@declare_parameters
class MLPEnsembleClassifier(EnsembleClassifier):
    """Small neural networks, each on a subsample of the rows, with their probabilities averaged.

    A network has one layer of tanh units, and its inputs also reach its outputs directly. Features
    are scaled and encoded inside. The width and the penalty are tuned by a few grid searches, each
    on its own subsample, and the members take the winners in turn (POSE). The searches come
    before `sampling_rate="auto"` chooses.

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
        The maximum number of passes of L-BFGS over a member's sample.
    shared: sampling_rate
    max_rows : int or None, default=10000
        Lowers the rate so that a sample holds about this many rows at most.
    shared: replace, class_weight, oob_score
    scoring : str or callable, optional
        A scikit-learn scorer for the searches, "auto" and `oob_score_`. By default the searches
        use the Brier score, and the others accuracy.
    shared: device
    engine : {"auto", "native", "cuml", "sklearn"}, default="auto"
        "auto" is "native", and "sklearn" is MLPClassifier. cuML has no networks, so "cuml" means
        "native" on a GPU, and falls back to "sklearn" without one.
    shared: n_jobs, random_state, verbose

    Attributes
    ----------
    hidden_units_, alpha_ : ndarray of shape (n_estimators,)
        Each member's setting.
    shared: sampling_rate_, sampling_rate_scores_, oob_score_, oob_decision_function_
    shared: classes_, device_, engine_
    """

    n_estimators: int = 200
    _: KW_ONLY
    hidden_units: int | Sequence[int] | None = None
    alpha: float | Sequence[float] | None = None
    n_searches: int = 10
    max_passes: int = MAX_PASSES
    sampling_rate: float | str = 1.0
    max_rows: int | None = 10_000
    replace: bool = True
    class_weight: ClassWeight = None
    oob_score: bool = False
    scoring: Scoring = None
    device: str = "auto"
    engine: str = "auto"
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: bool | None = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_integer("max_passes", self.max_passes, 2)
        self._grid()

    def _grid(self) -> list[Setting]:
        """The settings to search, simplest first, since a tie goes to the earlier one."""
        widths = {
            check_integer("hidden_units", width, 0, MAX_HIDDEN_UNITS)
            for width in grid_values(self.hidden_units, HIDDEN_UNITS)
        }
        alphas = {
            check_positive("alpha", alpha, MAX_ALPHA, "None, a list of numbers, or ")
            for alpha in grid_values(self.alpha, ALPHAS)
        }
        return [Setting(w, alpha) for w in sorted(widths) for alpha in sorted(alphas, reverse=True)]

    def _work(self, data: TrainingSet) -> float:
        return Subsampling.of(self).expected_rate(data) * data.n_rows * self.n_estimators

    def _plan(self, job: Job) -> Plan:
        sampling, winners = Subsampling.of(self), self._grid()
        scaled = Scaled.fit(job.device, job.data)
        features, n_classes = scaled.transform(job.device, job.data.values), job.data.n_classes
        arguments = job.device, scaled, features, n_classes, winners, int(self.max_passes)
        learner = NetworkLearner(*arguments)
        if job.engine == "sklearn":
            learner = SklearnNetworkLearner(*arguments, n_threads=job.n_threads)
        if len(winners) > 1:
            n_searches = min(self.n_searches, self.n_estimators)
            winners = search_settings(job, learner, sampling, n_searches)
        learner = replace(learner, settings=winners)
        widths, alphas = (np.resize(each, self.n_estimators) for each in zip(*winners, strict=True))
        choices: dict[str, Any] = {"hidden_units_": widths, "alpha_": alphas}
        if job.engine == "cuml":
            choices["engine_"] = "native"

        def in_turn(numbers: np.ndarray) -> Learner:
            return replace(learner, turn_of=lambda _: numbers)

        return sampling.plan(job, learner, choices, learner_for=in_turn)

    def _fit(self, job: Job) -> None:
        self._set_fitted(self._plan(job).fit(self.oob_score, self.scoring))
