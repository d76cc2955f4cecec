"""Bagged support vector machines."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.gpu import Gpu
from gpu_ensembles.estimators.tuned import TunedEnsemble
from gpu_ensembles.learners.members import Learner
from gpu_ensembles.learners.svm.learner import SvmLearner
from gpu_ensembles.learners.svm.machines import Svms
from gpu_ensembles.learners.svm.table import DEFAULT_MAX_ROWS, SvmTable
from gpu_ensembles.training.bagging import member_numbers
from gpu_ensembles.training.engines import why_no_cuml
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import check_choice, check_positive, grid_values
from gpu_ensembles.training.scoring import ScoredRows, Scoring
from gpu_ensembles.training.tuning.svm_search import SEARCH_ROWS, GridSearch

GRIDS = {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(-15, 4, 2)}
# Far beyond any use, and far from overflow in float32.
LARGEST_SETTING = 1e9
# A search finds the best C for one SVM alone. The vote averages away variance but not bias, so it
# wants members held back only as much as one SVM on all the rows: C over the rate. Beyond this
# factor, fits slow down for little gain.
HIGHEST_COST_FACTOR = 4
# Above this, few members' distances fit on a card at once, and a block each would leave it idle.
MAX_BATCHED_ROWS = 2**14
# For a row, a tree costs as much as about this many kernel values.
KERNEL_VALUES_PER_TREE = 100


class SVMEnsembleClassifier(TunedEnsemble):
    """RBF support vector machines, each on a subsample of the rows, with a majority vote.

    About as accurate as one fully tuned SVM, at a small part of the cost. Features are scaled and
    encoded inside, and several classes are handled one against one.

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
        The size of a member's sample, as a part of the rows (or of the groups). "auto" chooses it
        from out-of-bag votes, after "pose" has searched at 0.5.
    max_rows : int or None, default=5000
        The most rows in a member's sample. It lowers the rate on a large table, which bounds time
        and memory.
    replace : bool, default=False
        Whether samples are drawn with replacement.
    class_weight : dict or "balanced", optional
        Weights by label, which multiply `sample_weight`.
    oob_score : bool, default=False
        Whether to keep the out-of-bag votes on all rows, and their score. No member votes on a row
        that it was trained on, but the searches do read those rows' labels: the score is slightly
        optimistic with "pose", and more so with "cose".
    scoring : str or callable, optional
        A scikit-learn scorer for the searches, "auto" and `oob_score_`. The default is accuracy,
        except that the searches also count how well each class is told from the rest, and that
        settings which give away a rare class are passed over.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
        "auto" takes a working GPU when the job is large enough to gain, or X is on it.
    engine : {"auto", "native", "cuml", "sklearn"}, default="auto"
        Whose solver fits the members. "auto" is "native", but on a GPU it is "cuml", if installed,
        for members of over 16,384 rows. Without a GPU, "cuml" falls back to "sklearn".
    n_jobs : int, optional
        CPU threads; all cores by default.
    random_state : int or RandomState, optional
        One seed gives the same samples on any device. The fits then agree up to rounding.
    verbose : bool, optional
        Whether to show progress. By default long fits do, in a terminal or notebook.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    C_ : ndarray of shape (n_estimators,)
        Each member's C.
    gamma_ : ndarray of shape (n_estimators,)
        Each member's gamma.
    sampling_rate_ : float
        The rate that was used, after `max_rows`.
    sampling_rate_scores_ : dict
        The out-of-bag score of each rate that "auto" tried.
    oob_score_ : float
        The score of the rows that have out-of-bag votes.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        Out-of-bag vote shares; NaN for a row that every member saw.
    device_ : str
        Where the fit ran.
    engine_ : str
        Which engine ran.
    """

    def __init__(
        self,
        n_estimators: int = 501,
        *,
        strategy: str = "pose",
        n_searches: int = 10,
        C: float | Sequence[float] | None = None,
        gamma: float | Sequence[float] | None = None,
        sampling_rate: float | str = 0.5,
        max_rows: int | None = DEFAULT_MAX_ROWS,
        replace: bool = False,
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
        self.strategy = strategy
        self.n_searches = n_searches
        self.C = C
        self.gamma = gamma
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
        check_choice("strategy", self.strategy, ("pose", "cose", "rose"))
        is_grid = len(self._grid("C")) * len(self._grid("gamma")) > 1
        if is_grid and self.strategy == "cose" and not self.replace and self.sampling_rate == 1:
            raise ValueError(
                "strategy='cose' needs rows that are left out, but with replace=False and "
                "sampling_rate=1 every member sees them all."
            )

    def _grid(self, name: str) -> np.ndarray:
        values, also = grid_values(getattr(self, name), GRIDS[name]), "None, a list of numbers, or "
        return np.unique([check_positive(name, value, LARGEST_SETTING, also) for value in values])

    def _work(self, data: TrainingSet) -> float:
        n_rows = self._member_rate(data) * data.n_rows
        n_fits = self.n_estimators * (100 if self.strategy == "cose" else 1)
        return n_fits * n_rows**2 / KERNEL_VALUES_PER_TREE

    def _prediction_work(self, n_rows: int) -> float:
        assert isinstance(self.model_.members, Svms)
        return n_rows * len(self.model_.members.supports) / KERNEL_VALUES_PER_TREE**2

    def _learner(self, job: Job) -> Learner:
        data, rate, engine = job.data, self._member_rate(job.data), job.engine
        is_large = min(rate, 1) * data.n_rows > MAX_BATCHED_ROWS and isinstance(job.device, Gpu)
        if job.requested_engine == "auto" and is_large and why_no_cuml() is None:
            self.engine_ = engine = "cuml"
        max_rows = int(self.max_rows or data.n_rows)
        table = SvmTable.build(job.device, data, engine, job.n_threads, max_rows)
        costs, gammas = self._grid("C"), self._grid("gamma")
        if self.strategy == "rose" or len(costs) * len(gammas) == 1:
            return SvmLearner.at(table, [(cost, gamma) for cost in costs for gamma in gammas])

        scored = ScoredRows.for_choosing(data, job.seed, SEARCH_ROWS)
        factor = max(1, min(1 / rate, self.n_estimators, HIGHEST_COST_FACTOR))
        search = GridSearch(
            table, costs, gammas, scored, self.scoring, factor if self.C is None else 1
        )
        if self.strategy == "cose":
            return SvmLearner(table, search.best_settings)
        sampler = self._sampler(job)
        rate = self._search_rate(data)
        n_searches = min(self.n_searches, self.n_estimators)
        winners = search.on_fresh_samples(
            sampler, rate, job.seed, n_searches, job.progress, job.dataset.executor
        )
        number_of = member_numbers(job.seed)
        return SvmLearner(table, lambda samples, batch, keys: winners[number_of(keys) % n_searches])

    def _fit(self, job: Job) -> None:
        super()._fit(job)
        assert isinstance(self.model_.members, Svms)
        self.C_, self.gamma_ = self.model_.members.settings.T.copy()
