"""Class switching."""

from typing import Any

import numpy as np

from gpu_ensembles.estimators.independent import trees_or_estimator
from gpu_ensembles.estimators.subsampled import SubsampledEnsemble
from gpu_ensembles.learners.members import Learner
from gpu_ensembles.learners.switching import SwitchingLearner
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import check_positive, count_features
from gpu_ensembles.training.scoring import Scoring

# The part of the highest possible switch rate that "auto" takes.
DEFAULT_PART = 0.6


class ClassSwitchingClassifier(SubsampledEnsemble):
    """Members that each train on labels of which a share was changed at random, with a vote.

    The members learn the switched labels too, so `predict_proba` stays near 1 - `switch_rate_`
    even where the class is certain.

    Parameters
    ----------
    estimator : classifier or Pipeline, optional
        From scikit-learn or cuML, as in `SubsampledBaggingClassifier`; by default unpruned trees.
    n_estimators : int, default=1000
        The number of members. Each is poor alone, so it takes many.
    switch_rate : float or "auto", default="auto"
        The chance that a label becomes one of the other classes. For K classes it must be below
        (K - 1) / K, at which labels say nothing; "auto" is 3/5 of that.
    max_features : {"sqrt", "log2"}, int, float or None, default=None
        How many columns a tree's node searches, or a copy of `estimator` sees; None for all.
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
        With the native engine, one seed gives one model on any device.
    verbose : bool, optional
        Whether to show progress. By default long fits do, in a terminal or notebook.

    Attributes
    ----------
    switch_rate_ : float
        The chance that was used.
    sampling_rate_, sampling_rate_scores_, oob_score_, oob_decision_function_
        As in `SubsampledForestClassifier`.
    classes_, device_, engine_
        The sorted labels, where the fit ran, and whose code ran it.
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 1000,
        *,
        switch_rate: float | str = "auto",
        max_features: str | float | None = None,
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
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.switch_rate = switch_rate
        self.max_features = max_features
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
        count_features(self.max_features, 1)
        if self.switch_rate != "auto":
            check_positive("switch_rate", self.switch_rate, 1, '"auto" or ')

    def _learner(self, job: Job) -> Learner:
        present = job.data.present_classes()
        bound = (len(present) - 1) / len(present)
        rate = DEFAULT_PART * bound if self.switch_rate == "auto" else float(self.switch_rate)
        if rate >= bound:
            raise ValueError(
                f"With {len(present):,} classes switch_rate must be below {bound:.4g}, at which "
                f"the labels say nothing, not {self.switch_rate!r}."
            )
        self.switch_rate_ = rate
        inner = trees_or_estimator(job, self.estimator, self.max_features, self.replace)
        return SwitchingLearner(job.device, inner, present, rate)
