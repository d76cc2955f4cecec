"""Class switching."""

from dataclasses import KW_ONLY
from typing import Any

from gpu_ensembles.estimators.base import EnsembleClassifier
from gpu_ensembles.estimators.declaration import ClassWeight, Seed, declare_parameters
from gpu_ensembles.learners.switching import SwitchingLearner
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import check_positive
from gpu_ensembles.training.recipes import trees_or_estimator
from gpu_ensembles.training.scoring import Scoring
from gpu_ensembles.training.subsampling import Plan, Subsampling

# "auto" takes this fraction of the highest possible switch rate.
DEFAULT_FRACTION = 0.6


@declare_parameters
class ClassSwitchingClassifier(EnsembleClassifier):
    """Members that each train on labels of which a fraction was changed at random.

    The members learn the switched labels too, so `predict_proba` stays near 1 - `switch_rate_`
    even where the class is certain. By default they are unpruned trees that see all the rows.

    Parameters
    ----------
    shared: estimator
    n_estimators : int, default=1000
        The number of members. Each is poor alone, so it takes many.
    switch_rate : float or "auto", default="auto"
        The probability that a label becomes another class. For K classes it must be below
        (K - 1) / K, at which labels say nothing; "auto" is 3/5 of that.
    shared: max_features, sampling_rate, replace, class_weight, oob_score, scoring, device, engine
    shared: n_jobs, random_state, verbose

    Attributes
    ----------
    switch_rate_ : float
        The switch rate that was used.
    shared: sampling_rate_, sampling_rate_scores_, oob_score_, oob_decision_function_
    shared: classes_, device_, engine_
    """

    estimator: Any = None
    n_estimators: int = 1000
    _: KW_ONLY
    switch_rate: float | str = "auto"
    max_features: str | float | None = None
    sampling_rate: float | str = 1.0
    replace: bool = False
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
        if self.switch_rate != "auto":
            check_positive("switch_rate", self.switch_rate, 1, '"auto" or ')

    def _plan(self, job: Job) -> Plan:
        present = job.data.present_classes()
        bound = (len(present) - 1) / len(present)
        rate = DEFAULT_FRACTION * bound if self.switch_rate == "auto" else float(self.switch_rate)
        if rate >= bound:
            raise ValueError(
                f"With {len(present):,} classes switch_rate must be below {bound:.4g}, at which "
                f"the labels say nothing, not {self.switch_rate!r}."
            )
        inner = trees_or_estimator(job, self.estimator, self.max_features, self.replace)
        learner = SwitchingLearner(job.device, inner, present, rate)
        return Subsampling.of(self).plan(job, learner, {"switch_rate_": rate})

    def _fit(self, job: Job) -> None:
        self._set_fitted(self._plan(job).fit(self.oob_score, self.scoring))
