"""The learners and samples that several estimators build on."""

from typing import Any

from gpu_ensembles.learners.members import Learner
from gpu_ensembles.learners.thinning import ThinningLearner
from gpu_ensembles.training.bagging import Bagger, Bagging
from gpu_ensembles.training.folds import assign_folds
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.own_estimator import estimator_learner
from gpu_ensembles.training.sampling import Bags, Sampler
from gpu_ensembles.training.subsampling import Plan
from gpu_ensembles.training.tree_options import TreeOptions


def respecting_weights(job: Job, learner: Learner, replace: bool) -> Learner:
    """The learner, changed so that row weights matter even if it fits every row exactly.

    It needs no change where the sampler already draws single rows in proportion to their weights.
    """
    is_drawn_by_weight = job.dataset.always_samples_by_weight or (
        replace and job.data.groups is None
    )
    return learner if job.data.weights is None or is_drawn_by_weight else ThinningLearner(learner)


def trees_or_estimator(
    job: Job, estimator: Any, max_features: str | float | None, replace: bool = False
) -> Learner:
    if estimator is None:
        return respecting_weights(job, TreeOptions(max_features).learner(job), replace)
    return respecting_weights(job, estimator_learner(job, estimator, max_features), replace)


def on_all_rows(job: Job, learner: Learner, n_members: int) -> Plan:
    sampler = Sampler(job.device, job.data.labels, job.data.weights, replace=False)
    return Plan(job, Bagging(job.bagger(sampler, learner), 1), n_members)


class _FoldBagger(Bagger):
    """A bagger whose sampler's units are folds. Member k sees all but fold k."""

    def draw(self, numbers: range, rate: float) -> Bags:
        return self.sampler.leave_out(numbers)


def on_folds(job: Job, learner: Learner, n_folds: int) -> Plan:
    """A member for each fold. With few rows or groups, there are fewer than `n_folds`."""
    data = job.data
    folds = assign_folds(data.labels, data.weights, data.groups, n_folds, job.seed)
    if folds.max() == 0:
        raise ValueError("Only one group has any weight, so none could be left out.")
    # A row without weight is in no sample, so any one member may vote on it.
    sampler = Sampler(job.device, data.labels, data.weights, folds.clip(0), replace=False)
    bagger = _FoldBagger(
        job.device, sampler, learner, job.seed, job.progress, executor=job.dataset.executor
    )
    return Plan(job, Bagging(bagger, 1 - 1 / sampler.n_drawable), sampler.n_drawable)
