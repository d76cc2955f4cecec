"""The rotation forest."""

from typing import Any

import numpy as np

from gpu_ensembles.estimators.independent import heeding_weights
from gpu_ensembles.estimators.subsampled import SubsampledEnsemble
from gpu_ensembles.learners.members import Learner
from gpu_ensembles.learners.rotation import RotationLearner
from gpu_ensembles.learners.scaled import Scaled
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import check_integer
from gpu_ensembles.training.scoring import Scoring
from gpu_ensembles.training.tree_options import TreeOptions


class RotationForestClassifier(SubsampledEnsemble):
    """Unpruned trees, each on its own rotation of the features, with a majority vote.

    A tree splits the features into random groups, and keeps all the principal components of each,
    found on a 75% bootstrap sample. Features are standardised first; categories become indicators,
    and a missing number becomes the median and an indicator.

    Parameters
    ----------
    n_estimators : int, default=200
        The number of trees.
    group_size : int, default=3
        How many features are rotated together. The last group has the rest.
    max_features : {"sqrt", "log2"}, int, float or None, default=None
        How many components a node searches, as a count or a part of the table's columns.
    max_depth : int, optional
        The most splits between the root and a leaf.
    min_samples_leaf : int, default=1
        The fewest distinct rows in a leaf.
    sampling_rate : float or "auto", default=1.0
        The size of a member's sample, as a part of the rows (or of the groups); above 1 only with
        replacement. "auto" chooses it from out-of-bag votes.
    replace : bool, default=False
        Whether samples are drawn with replacement. By default every member sees all the rows.
    class_weight : dict or "balanced", optional
        Weights by label, which multiply `sample_weight`.
    oob_score : bool, default=False
        Whether to keep the out-of-bag votes and their score, for which rows must be left out.
    scoring : str or callable, optional
        A scikit-learn scorer for `sampling_rate="auto"` and `oob_score_`; by default accuracy.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
        "auto" takes a working GPU when the job is large enough to gain, or X is on it.
    engine : {"auto", "native", "cuml", "sklearn"}, default="auto"
        Whose code fits the members. Without a GPU, "cuml" falls back to "sklearn".
    n_jobs : int, optional
        CPU threads; all cores by default.
    random_state : int or RandomState, optional
        One seed gives one forest with any number of threads. Devices may round differently.
    verbose : bool, optional
        Whether to show progress. By default long fits do, in a terminal or notebook.

    Attributes
    ----------
    sampling_rate_, sampling_rate_scores_, oob_score_, oob_decision_function_
        As in `SubsampledForestClassifier`.
    classes_, device_, engine_
        The sorted labels, where the fit ran, and whose code ran it.
    """

    def __init__(
        self,
        n_estimators: int = 200,
        *,
        group_size: int = 3,
        max_features: str | float | None = None,
        max_depth: int | None = None,
        min_samples_leaf: int = 1,
        sampling_rate: float | str = 1.0,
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
        self.group_size = group_size
        self.max_features = max_features
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.sampling_rate = sampling_rate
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
        check_integer("group_size", self.group_size, 1)
        self._tree_options().check()

    def _tree_options(self) -> TreeOptions:
        return TreeOptions(self.max_features, self.max_depth, self.min_samples_leaf)

    def _learner(self, job: Job) -> Learner:
        transformer = Scaled.fit(job.device, job.data)
        features = transformer.transform(job.device, job.data.values)
        trees = self._tree_options().on_transformer(
            job, transformer, features, transformer.numbers.sources
        )
        rotated = RotationLearner(trees, min(int(self.group_size), transformer.n_outputs))
        return heeding_weights(job, rotated, self.replace)
