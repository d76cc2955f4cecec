"""A mixture of several kinds of bagged ensemble."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.estimators.base import EnsembleClassifier
from gpu_ensembles.estimators.components import Component, name_estimators
from gpu_ensembles.estimators.declaration import ClassWeight, Seed, declare_parameters
from gpu_ensembles.learners.svm.machines import Svms
from gpu_ensembles.models.corrected import CorrectedPool
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.models.pool import Pool
from gpu_ensembles.training.bagging import Bagging, OutOfBag
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import check_choice, check_integer
from gpu_ensembles.training.partitions import Partitions
from gpu_ensembles.training.pool.vote_correction import correct_vote, corrected_votes
from gpu_ensembles.training.scoring import Scoring
from gpu_ensembles.training.subsampling import out_of_bag_attributes
from gpu_ensembles.training.tuning.mixture_choice import (
    choose_mixture,
    count_steps,
    rows_for_mixing,
)
from gpu_ensembles.training.tuning.simplex import Simplex, blend, cumulative_vote_counts


@declare_parameters
class HeterogeneousEnsembleClassifier(EnsembleClassifier):
    """Trees, SVMs and networks in one vote, in the proportions that their out-of-bag votes favour.

    Each ensemble is grown to the full size once. Every mixture is then scored from those members'
    votes, and only the members of the chosen one are kept. Their vote is then corrected for label
    noise, so that `predict_proba` estimates the probability of the true class.

    Parameters
    ----------
    estimators : list, optional
        This library's bagged ensembles, or (name, ensemble) pairs; by default a forest, SVMs and
        networks. Their size, device, engine, threads and seed are the pool's, and so is their
        `scoring` if they have none. With a user's own `estimator` among them, the model is stored
        by pickle, not by `save`.
    n_estimators : int, default=300
        The number of members that are kept, and that each ensemble grows.
    n_steps : int or "auto", default="auto"
        Each ensemble's fraction of the members is a multiple of 1 / n_steps. "auto" is 30, or less
        for more than three ensembles.
    correct_noise : bool, default=True
        Whether to calibrate the vote and correct it for wrong labels, as `RobustClassifier` does.
        With False, `predict_proba` is the members' mean. So it is with a `class_weight` or a
        `scoring`, here or in one of the `estimators`, whose effect the correction would undo.
    shared: class_weight
    oob_score : bool, default=False
        Whether to keep the chosen members' out-of-bag votes on all rows, and their score.
    scoring : str or callable, optional
        A scikit-learn scorer; the mixture with the best score is then taken. By default it is the
        centre of the mixtures that are about as accurate as the best, moved if it loses much of a
        rare class's recall.
    shared: device, engine, n_jobs, random_state, verbose

    Attributes
    ----------
    composition_ : dict
        The number of members of each ensemble, by name.
    simplex_ : ndarray of shape (n_points, n_ensembles)
        Every composition that was scored, with the ensembles in the order of `composition_`.
    simplex_errors_ : ndarray of shape (n_points,)
        The out-of-bag error of each, against the labels as given.
    simplex_scores_ : ndarray of shape (n_points,)
        The score of each by `scoring`, or else its accuracy plus half the classes' mean Youden's J
        (recall minus false positive rate).
    noise_matrix_ : ndarray of shape (n_classes, n_classes)
        P(given label | true class), with a row for each true class; the identity if the vote was
        not corrected.
    n_steps_ : int
        The number of steps that was used.
    part_choices_ : dict
        For each ensemble, what it chose before it was grown, such as its `sampling_rate_`.
    oob_score_ : float
        The score of the rows that have out-of-bag votes, which also chose the mixture.
    shared: oob_decision_function_, classes_, device_, engine_
    """

    estimators: Sequence[EnsembleClassifier | tuple[str, EnsembleClassifier]] | None = None
    n_estimators: int = 300
    _: KW_ONLY
    n_steps: int | str = "auto"
    correct_noise: bool = True
    class_weight: ClassWeight = None
    oob_score: bool = False
    scoring: Scoring = None
    device: str = "auto"
    engine: str = "auto"
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: bool | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With `deep`, this includes the parameters of the listed `estimators`, by name."""
        params = super().get_params(deep)
        if deep and self.estimators is not None:
            # As in scikit-learn, a wrong parameter is reported by `fit` and not here.
            with suppress(ValueError):
                for name, estimator in name_estimators(self.estimators).items():
                    params.setdefault(name, estimator)
                    params |= {f"{name}__{k}": v for k, v in estimator.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Also reaches the ensembles by name, the default ones too: `forest__max_depth=3`."""
        own = {key: params.pop(key) for key in self.get_params(deep=False) if key in params}
        super().set_params(**own)
        if params:
            named = name_estimators(self.estimators)
            self.estimators = [(name, params.pop(name, each)) for name, each in named.items()]
        return super().set_params(**params)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("correct_noise", self.correct_noise, (True, False))
        self._count_steps(len(self._components()))

    def _count_steps(self, n_components: int) -> int:
        asked = None if self.n_steps == "auto" else check_integer("n_steps", self.n_steps, 1)
        return count_steps(n_components, int(self.n_estimators), asked)

    def _components(self) -> list[Component]:
        shared = {"n_estimators": self.n_estimators, "engine": self.engine, "oob_score": False}
        return [
            Component(name, clone(each).set_params(**shared, scoring=each.scoring or self.scoring))
            for name, each in name_estimators(self.estimators).items()
        ]

    def _work(self, data: TrainingSet) -> float:
        return sum(component.work(data) for component in self._components())

    def _could_have_fitted(self, model: object) -> bool:
        return isinstance(model, Pool | CorrectedPool)

    def _fit(self, job: Job) -> None:
        components, baggings, self.part_choices_ = self._components(), [], {}
        for component in components:
            plan = component.plan(job)
            members = plan.grow(f"Fitting {type(component.recipe).__name__}").members
            if isinstance(members, Svms):
                members.warn_if_capped()
            self.part_choices_[component.name] = plan.choices
            baggings.append(plan.bagging)
        self.n_steps_ = self._count_steps(len(components))
        simplex = Simplex.regular(len(components), int(self.n_estimators), self.n_steps_)
        scored = rows_for_mixing(job.data, job.seed, simplex)
        all_counts = [cumulative_vote_counts(each, simplex.stops, scored.rows) for each in baggings]
        point, self.simplex_errors_, self.simplex_scores_ = choose_mixture(
            simplex, all_counts, scored, self.scoring, job.n_threads
        )
        out_of_bag = simplex.votes(point, all_counts)
        del all_counts
        self.simplex_ = simplex.compositions
        sizes = self.simplex_[point].tolist()
        self.composition_ = dict(zip(self.part_choices_, sizes, strict=True))

        kept = [pair for pair in zip(baggings, simplex.runs(point), strict=True) if pair[1]]
        pool = Pool(tuple(_only(bagging, run) for bagging, run in kept))
        recipes = self, *(component.recipe for component in components)
        is_steered = any(each.class_weight is not None or each.scoring for each in recipes)
        corrects = self.correct_noise and not is_steered
        self.model_ = correct_vote(pool, out_of_bag, scored, job.data) if corrects else pool
        noise = self.model_.noise if isinstance(self.model_, CorrectedPool) else None
        self.noise_matrix_ = noise.matrix if noise else np.eye(job.data.n_classes)
        if self.oob_score:
            votes = blend(
                (each.count(OutOfBag(each.bagger), run).vote_counts(), len(run))
                for each, run in kept
            )
            votes = corrected_votes(noise, votes) if noise else votes
            self._set_fitted(out_of_bag_attributes(job, Partitions([votes]), self.scoring))


def _only(bagging: Bagging, numbers: range) -> Ensemble:
    """These members as a copy, since a slice would keep the others in memory."""
    members = bagging.members().part(numbers.start, numbers.stop)
    return Ensemble(bagging.bagger.learner.transformer, deepcopy(members))
