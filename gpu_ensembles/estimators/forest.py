"""A random forest on subsamples."""

from typing import Any

import numpy as np

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.estimators.independent import heeding_weights
from gpu_ensembles.estimators.subsampled import SubsampledEnsemble
from gpu_ensembles.learners.members import Learner
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import count_features
from gpu_ensembles.training.scoring import Scoring
from gpu_ensembles.training.tree_options import TreeOptions, importances, least_gpu_bytes

# cuML pays a fixed cost for each fit, which the trees of one sample share. But wrong labels are
# outvoted by samples, not by trees: 300 trees on 150 samples lost 0.2 points of accuracy.
MIN_SAMPLES = 300
MAX_TREES_PER_SAMPLE = 4


class SubsampledForestClassifier(SubsampledEnsemble):
    """Unpruned random trees, each on a subsample of the rows, with a majority vote.

    Below a rate of ln 2 most trees never see a given wrong label, and outvote those that do.

    Parameters
    ----------
    n_estimators : int, default=300
        The number of trees.
    sampling_rate : float or "auto", default="auto"
        The size of a tree's sample, as a part of the rows (or of the groups); above 1 only with
        replacement. "auto" chooses it from out-of-bag votes.
    replace : bool, default=True
        Whether samples are drawn with replacement.
    max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
        How many columns a node searches: a count, a part of them, or None for all.
    splitter : {"best", "random"}, default="best"
        "random" tries one random threshold in each of those columns.
    max_depth : int, optional
        The most splits between the root and a leaf.
    min_samples_leaf : int, default=1
        The fewest distinct rows in a leaf.
    class_weight : dict or "balanced", optional
        Weights by label, which multiply `sample_weight`.
    oob_score : bool, default=False
        Whether to keep the out-of-bag votes on all rows, and their score.
    scoring : str or callable, optional
        A scikit-learn scorer for "auto" and `oob_score_`. The default is accuracy, except that
        "auto" passes over rates which give away a rare class.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
        "auto" takes a working GPU when the job is large enough to gain, or X is on it.
    engine : {"auto", "native", "cuml", "sklearn"}, default="auto"
        Who grows the trees. "auto" is "native". Without a GPU, "cuml" falls back to "sklearn".
    n_jobs : int, optional
        CPU threads; all cores by default.
    random_state : int or RandomState, optional
        One seed gives one forest with any number of threads; a native one, on any device too.
    verbose : bool, optional
        Whether to show progress. By default long fits do, in a terminal or notebook.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    sampling_rate_ : float
        The rate that was used.
    sampling_rate_scores_ : dict
        The out-of-bag score of each rate that "auto" tried.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's part of the total fall in Gini impurity.
    oob_score_ : float
        The score of the rows that have out-of-bag votes.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        Out-of-bag class shares; NaN for a row that every tree saw.
    device_ : str
        Where the fit ran.
    engine_ : str
        Which engine ran.
    """

    _fits_partitions = True

    def __init__(
        self,
        n_estimators: int = 300,
        *,
        sampling_rate: float | str = "auto",
        replace: bool = True,
        max_features: str | float | None = "sqrt",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_leaf: int = 1,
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
        self.sampling_rate = sampling_rate
        self.replace = replace
        self.max_features = max_features
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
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
        self._tree_options().check()

    def _tree_options(self) -> TreeOptions:
        return TreeOptions(self.max_features, self.max_depth, self.min_samples_leaf, self.splitter)

    def _least_gpu_bytes(self, data: TrainingSet) -> float:
        rate = 1 if self.sampling_rate == "auto" else float(self.sampling_rate)
        return least_gpu_bytes(data, rate)

    def _learner(self, job: Job) -> Learner:
        trees = self._tree_options().learner(job, self._members_per_sample(job))
        return heeding_weights(job, trees, self.replace)

    def _members_per_sample(self, job: Job) -> int:
        n_columns = job.data.values.shape[1]
        # Trees that search every column would come out the same on one sample.
        if job.engine != "cuml" or count_features(self.max_features, n_columns) == n_columns:
            return 1
        return min(max(1, int(self.n_estimators) // MIN_SAMPLES), MAX_TREES_PER_SAMPLE)

    def _fit(self, job: Job) -> None:
        super()._fit(job)
        self.feature_importances_ = importances(self.model_, self.n_features_in_)
