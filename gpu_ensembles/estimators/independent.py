"""What all ensembles of independently grown members share: growing, and scoring out of bag."""

from typing import Any

from gpu_ensembles.estimators.base import EnsembleClassifier
from gpu_ensembles.learners.members import Learner
from gpu_ensembles.learners.thinning import ThinningLearner
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.models.vote_counts import vote_probabilities
from gpu_ensembles.training.bagging import Bagging, OutOfBag
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.own_estimator import estimator_learner
from gpu_ensembles.training.parameters import check_choice
from gpu_ensembles.training.partitions import Partitions
from gpu_ensembles.training.sampling import Sampler
from gpu_ensembles.training.scoring import ScoredRows, Scoring
from gpu_ensembles.training.tree_options import TreeOptions


class IndependentEnsemble(EnsembleClassifier):
    """A subclass's `_fit` sets up a `Bagging`, and hands it to `_complete`."""

    oob_score: bool = False
    scoring: Scoring = None
    model_: Ensemble

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("oob_score", self.oob_score, (True, False))

    def _leaves_rows_out(self) -> bool:
        """Whether there can be out-of-bag votes."""
        return True

    def _complete(self, job: Job, bagging: Bagging, n_members: int) -> None:
        job.progress.begin("Fitting", n_members - len(bagging))
        out_of_bag = OutOfBag(bagging.bagger) if self.oob_score else None
        if out_of_bag is not None:
            bagging.count_on(out_of_bag)
        bagging.grow_to(n_members)
        self.model_ = Ensemble(bagging.bagger.learner.transformer, bagging.members())
        if out_of_bag is not None:
            results = out_of_bag_results(job, job.dataset.out_of_bag_votes(bagging), self.scoring)
            self.oob_decision_function_, self.oob_score_ = results


def heeding_weights(job: Job, learner: Learner, replace: bool) -> Learner:
    """A learner in which weights count even if it fits every row exactly, as full trees do.

    They count already where single rows are drawn by weight, or a partition's sampler thins them.
    """
    is_drawn_by_weight = job.dataset.always_samples_by_weight or (
        replace and job.data.groups is None
    )
    return learner if job.data.weights is None or is_drawn_by_weight else ThinningLearner(learner)


def trees_or_estimator(
    job: Job, estimator: Any, max_features: str | float | None, replace: bool = False
) -> Learner:
    if estimator is None:
        return heeding_weights(job, TreeOptions(max_features).learner(job), replace)
    return heeding_weights(job, estimator_learner(job, estimator, max_features), replace)


def on_all_rows(job: Job, learner: Learner) -> Bagging:
    sampler = Sampler(job.device, job.data.labels, job.data.weights, replace=False)
    return Bagging(job.bagger(sampler, learner), 1)


def out_of_bag_results(job: Job, votes: Partitions, scoring: Scoring) -> tuple[Any, float]:
    """The probabilities of all rows, and their score, in which class weights have no part."""
    data, dataset = job.data, job.dataset
    sample = ScoredRows(None, data.classes, data.labels, data.sample_weights)
    probabilities = dataset.restore(votes.map(vote_probabilities).persist())
    return probabilities, sample.score(dataset.on_sample(votes), scoring)
