"""Bagged support vector machines."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, field, replace
from itertools import product
from typing import cast

import numpy as np

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.gpu import Gpu
from gpu_ensembles.estimators.base import EnsembleClassifier
from gpu_ensembles.estimators.declaration import ClassWeight, Seed, declare_parameters
from gpu_ensembles.learners.cuml_limits import why_not_this_gpu
from gpu_ensembles.learners.members import Learner
from gpu_ensembles.learners.svm.learner import SvmLearner
from gpu_ensembles.learners.svm.machines import Svms
from gpu_ensembles.learners.svm.table import DEFAULT_MAX_ROWS, SvmTable, suits_native_solver
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.training.engines import why_no_cuml
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import (
    check_choice,
    check_positive,
    grid_values,
    require_left_out_rows,
)
from gpu_ensembles.training.scoring import ScoredRows, Scoring
from gpu_ensembles.training.subsampling import Plan, Subsampling
from gpu_ensembles.training.tuning.svm_search import SEARCH_ROWS, GridSearch

GRIDS = {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(-15, 4, 2)}
# Far beyond any use, and far from overflow in float32.
MAX_SETTING = 1e9
# A search finds the best C for one SVM alone. The vote averages away variance but not bias, so it
# needs members regularised only as much as one SVM on all the rows: C / rate. Beyond this factor,
# fits slow down for little gain.
MAX_COST_FACTOR = 4
# On noisy labels a search may pick a large C, with which members converge only after many times
# the usual cap on iterations. A C that was not searched for may never converge, and gets no more.
WINNER_ITERATIONS = 250_000
# For a row, a tree costs as much as about this many kernel values.
KERNEL_VALUES_PER_TREE = 100


@declare_parameters
class SVMEnsembleClassifier(EnsembleClassifier):
    """RBF support vector machines, each on a subsample of the rows, with a majority vote.

    About as accurate as one fully tuned SVM, at a small fraction of the cost. Features are scaled
    and encoded inside, and several classes are handled one against one.

    Parameters
    ----------
    n_estimators : int, default=501
        The number of SVMs.
    strategy : {"pose", "cose", "rose"}, default="pose"
        How members get their C and gamma. A search fits the grid on a subsample and scores it on
        the rows left out. "pose" runs `n_searches` of them, and the members take the winners in
        turn; "cose" runs one for every member, on its own sample; "rose" draws from the grid.
    n_searches : int, default=10
        The number of searches of "pose".
    C : float or list of float, optional
        The grid's penalties. By default they are 2^-5, 2^-3 ... 2^15, and members take a search's
        winner divided by the rate (at most four times it), since a vote needs less regularising.
    gamma : float or list of float, optional
        The grid's kernel coefficients, for scaled features; by default 2^-15, 2^-13 ... 2^3.
    sampling_rate : float or "auto", default=0.5
        The size of a member's sample, as a fraction of the rows (or of the groups). "auto" chooses
        it from out-of-bag votes, after "pose" has searched at 0.5.
    max_rows : int or None, default=5000
        The maximum size of a member's sample. It lowers the rate on a large table, which bounds
        time and memory.
    shared: replace, class_weight
    oob_score : bool, default=False
        Whether to keep the out-of-bag votes on all rows, and their score. No member votes on a row
        that it was trained on, but the searches do read those rows' labels: the score is slightly
        optimistic with "pose", and more so with "cose".
    scoring : str or callable, optional
        A scikit-learn scorer for the searches, "auto" and `oob_score_`. The default is accuracy,
        except that the searches add half the classes' mean Youden's J (recall minus false positive
        rate), and that a setting which loses much of a rare class's recall is skipped.
    shared: device
    engine : {"auto", "native", "cuml", "sklearn"}, default="auto"
        Whose solver fits the members. "auto" is "native", but on a GPU it is "cuml", if installed,
        for members of over 32,768 rows, or 16,384 in a pair of classes. In smaller members "cuml"
        fits the three largest pairs, and leaves the rest and the searches to the native solver.
        Without a GPU, "cuml" falls back to "sklearn".
    shared: n_jobs, random_state, verbose

    Attributes
    ----------
    C_ : ndarray of shape (n_estimators,)
        Each member's C.
    gamma_ : ndarray of shape (n_estimators,)
        Each member's gamma.
    shared: sampling_rate_, sampling_rate_scores_, oob_score_, oob_decision_function_
    shared: classes_, device_, engine_
    """

    n_estimators: int = 501
    _: KW_ONLY
    strategy: str = "pose"
    n_searches: int = 10
    C: float | Sequence[float] | None = None
    gamma: float | Sequence[float] | None = None
    sampling_rate: float | str = 0.5
    max_rows: int | None = DEFAULT_MAX_ROWS
    replace: bool = False
    class_weight: ClassWeight = None
    oob_score: bool = False
    scoring: Scoring = None
    device: str = "auto"
    engine: str = "auto"
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: bool | None = None

    model_: Ensemble = field(init=False)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("strategy", self.strategy, ("pose", "cose", "rose"))
        is_grid = len(self._grid("C")) * len(self._grid("gamma")) > 1
        if is_grid and self.strategy == "cose":
            require_left_out_rows("strategy='cose'", self.sampling_rate, self.replace)

    def _grid(self, name: str) -> np.ndarray:
        values, also = grid_values(getattr(self, name), GRIDS[name]), "None, a list of numbers, or "
        return np.unique([check_positive(name, value, MAX_SETTING, also) for value in values])

    def _work(self, data: TrainingSet) -> float:
        n_rows = Subsampling.of(self).expected_rate(data) * data.n_rows
        n_fits = self.n_estimators * (100 if self.strategy == "cose" else 1)
        return n_fits * n_rows**2 / KERNEL_VALUES_PER_TREE

    def _svms(self) -> Svms:
        return cast(Svms, self.model_.members)

    def _prediction_work(self, n_rows: int) -> float:
        return n_rows * len(self._svms().supports) / KERNEL_VALUES_PER_TREE**2

    def _plan(self, job: Job) -> Plan:
        data, sampling, choices = job.data, Subsampling.of(self), {}
        rate, engine = sampling.expected_rate(data), job.engine
        is_large = not suits_native_solver(min(rate, 1) * data.n_rows, data.n_classes)
        wants_cuml = job.requested_engine == "auto" and is_large and isinstance(job.device, Gpu)
        if wants_cuml and not (why_not_this_gpu(job.device) or why_no_cuml()):
            choices["engine_"] = engine = "cuml"
        max_rows = int(self.max_rows or data.n_rows)
        table = SvmTable.build(job.device, data, engine, job.n_threads, max_rows)
        costs, gammas = self._grid("C"), self._grid("gamma")
        if self.strategy == "rose" or len(costs) * len(gammas) == 1:
            return sampling.plan(job, SvmLearner.at(table, list(product(costs, gammas))), choices)

        scored = ScoredRows.for_choosing(data, job.seed, SEARCH_ROWS)
        factor = max(1, min(1 / rate, self.n_estimators, MAX_COST_FACTOR)) if self.C is None else 1
        search = GridSearch(table, costs, gammas, scored, self.scoring, factor)
        table = replace(table, extra_iterations=WINNER_ITERATIONS)
        if self.strategy == "cose":
            return sampling.plan(job, SvmLearner(table, search.best_settings), choices)
        n_searches = min(self.n_searches, self.n_estimators)
        winners = search.on_fresh_samples(job, sampling, n_searches)

        def in_turn(numbers: np.ndarray) -> Learner:
            return SvmLearner(table, lambda *_: winners[numbers % n_searches])

        return sampling.plan(job, SvmLearner.at(table, winners), choices, learner_for=in_turn)

    def _fit(self, job: Job) -> None:
        self._set_fitted(self._plan(job).fit(self.oob_score, self.scoring))
        self.C_, self.gamma_ = self._svms().settings.T.copy()
        self._svms().warn_if_capped()
