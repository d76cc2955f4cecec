"""A mixture of several kinds of bagged ensemble."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.data.weights import row_weights
from gpu_ensembles.estimators.base import EnsembleClassifier, fitted_names
from gpu_ensembles.estimators.forest import SubsampledForestClassifier
from gpu_ensembles.estimators.independent import out_of_bag_results
from gpu_ensembles.estimators.mlp import MLPEnsembleClassifier
from gpu_ensembles.estimators.subsampled import SubsampledEnsemble
from gpu_ensembles.estimators.svm import SVMEnsembleClassifier
from gpu_ensembles.learners.estimator_traits import is_from_cuml
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.models.pool import Pool
from gpu_ensembles.training.bagging import Bagging
from gpu_ensembles.training.engines import choose_engine
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import check_choice, check_integer
from gpu_ensembles.training.partitions import Partitions
from gpu_ensembles.training.scoring import Scoring
from gpu_ensembles.training.tuning.mixture_choice import (
    choose_mixture,
    count_steps,
    rows_for_mixing,
)
from gpu_ensembles.training.tuning.simplex import Simplex, blend, cumulative_vote_counts

DEFAULT_PARTS = {
    "forest": SubsampledForestClassifier,
    "svm": SVMEnsembleClassifier,
    "mlp": MLPEnsembleClassifier,
}


class HeterogeneousEnsembleClassifier(EnsembleClassifier):
    """Trees, SVMs and networks in one vote, in the proportions that their out-of-bag votes favour.

    Each part is grown to the full size once. Every mixture is then scored from those members'
    votes, and only the members of the chosen one are kept.

    Parameters
    ----------
    estimators : list, optional
        This library's bagged ensembles, or (name, ensemble) pairs; by default a forest, SVMs and
        networks. Their size, device, engine, threads and seed are the pool's, and so is their
        `scoring` if they have none. With a user's own `estimator` among them, the model is stored
        by pickle, not by `save`.
    n_estimators : int, default=300
        The number of members that are kept, and that each part grows.
    n_steps : int or "auto", default="auto"
        A part's share is a multiple of 1 / n_steps. "auto" is 30, or less for over three parts.
    class_weight : dict or "balanced", optional
        Weights by label, which multiply `sample_weight`.
    oob_score : bool, default=False
        Whether to keep the chosen members' out-of-bag votes on all rows, and their score.
    scoring : str or callable, optional
        A scikit-learn scorer; the mixture with the best score is then taken. By default it is the
        centre of the mixtures that are about as accurate as the best, and keeps rare classes.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
        "auto" takes a working GPU when the job is large enough to gain, or X is on it.
    engine : {"auto", "native", "cuml", "sklearn"}, default="auto"
        Who fits the members, as in each part.
    n_jobs : int, optional
        CPU threads; all cores by default.
    random_state : int or RandomState, optional
        One seed gives one pool with any number of threads, and a similar one on any device.
    verbose : bool, optional
        Whether to show progress. By default long fits do, in a terminal or notebook.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    composition_ : dict
        The number of members of each part, by name.
    simplex_ : ndarray of shape (n_points, n_parts)
        Every composition that was scored, with the parts in the order of `composition_`.
    simplex_errors_ : ndarray of shape (n_points,)
        The out-of-bag error of each, against the labels as given.
    simplex_scores_ : ndarray of shape (n_points,)
        Likewise its score by `scoring`, or its accuracy plus half the classes' mean skill.
    n_steps_ : int
        The number of steps that was used.
    part_choices_ : dict
        For each part, what it chose before it was grown, such as its `sampling_rate_`.
    oob_score_ : float
        The score of the rows that have out-of-bag votes, which also chose the mixture.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        Out-of-bag class shares; NaN for a row that every member saw.
    device_ : str
        Where the fit ran.
    engine_ : str
        Which engine ran.
    """

    model_: Pool

    def __init__(
        self,
        estimators: Sequence[SubsampledEnsemble | tuple[str, SubsampledEnsemble]] | None = None,
        n_estimators: int = 300,
        *,
        n_steps: int | str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        oob_score: bool = False,
        scoring: Scoring = None,
        device: str = "auto",
        engine: str = "auto",
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool | None = None,
    ) -> None:
        self.estimators = estimators
        self.n_estimators = n_estimators
        self.n_steps = n_steps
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
        check_choice("oob_score", self.oob_score, (True, False))
        parts = self._parts()
        for name, part in parts.items():
            part._check_parameters()
            if not part._leaves_rows_out():
                raise ValueError(
                    f"The pool needs rows that {name!r} leaves out, but with replace=False and "
                    "sampling_rate=1 every member sees them all."
                )
        self._count_steps(len(parts))

    def _count_steps(self, n_parts: int) -> int:
        asked = None if self.n_steps == "auto" else check_integer("n_steps", self.n_steps, 1)
        return count_steps(n_parts, int(self.n_estimators), asked)

    def _parts(self) -> dict[str, SubsampledEnsemble]:
        """Unfitted copies, by name, with the parameters that are the pool's to set."""
        shared = {"n_estimators": self.n_estimators, "engine": self.engine, "oob_score": False}
        return {
            name: clone(part).set_params(**shared, scoring=part.scoring or self.scoring)
            for name, part in _name_parts(self.estimators).items()
        }

    def _work(self, data: TrainingSet) -> float:
        parts = self._parts().values()
        estimators = (getattr(part, "estimator", None) for part in parts)
        if any(each is not None and is_from_cuml(each) for each in estimators):
            return math.inf
        return sum(part._work(data) for part in parts)

    def _grow(self, part: SubsampledEnsemble, job: Job) -> Bagging:
        """All parts take one seed, since a mixture uses each member number once."""
        data = job.data
        if part.class_weight is not None:
            weights = row_weights(data.weights, part.class_weight, data.classes, data.labels)
            job = job.with_data(weights=weights)
        if (estimator := getattr(part, "estimator", None)) is not None:
            engine, _ = choose_engine(self.engine, job.device.name, 1, data.values, 0, estimator)
            job = replace(job, engine=engine)
        bagging = part._begin_bagging(job)
        job.progress.begin(f"Fitting {type(part).__name__}", self.n_estimators - len(bagging))
        bagging.grow_to(self.n_estimators)
        return bagging

    def _could_have_fitted(self, model: object) -> bool:
        return isinstance(model, Pool)

    def _fit(self, job: Job) -> None:
        parts = self._parts()
        self.n_steps_ = self._count_steps(len(parts))
        simplex = Simplex.regular(len(parts), int(self.n_estimators), self.n_steps_)
        scored = rows_for_mixing(job.data, job.seed, simplex)
        baggings = [self._grow(part, job) for part in parts.values()]
        all_counts = [cumulative_vote_counts(each, simplex.stops, scored.rows) for each in baggings]
        point, self.simplex_errors_, self.simplex_scores_ = choose_mixture(
            simplex, all_counts, scored, self.scoring, job.n_threads
        )
        del all_counts
        self.simplex_ = simplex.compositions
        self.composition_ = dict(zip(parts, self.simplex_[point].tolist(), strict=True))
        self.part_choices_ = {
            name: {each: getattr(part, each) for each in fitted_names(part)}
            for name, part in parts.items()
        }

        kept = [pair for pair in zip(baggings, simplex.runs(point), strict=True) if pair[1]]
        self.model_ = Pool(
            tuple(
                # A copy, since a slice would keep the other members alive.
                Ensemble(
                    each.bagger.learner.transformer,
                    deepcopy(each.members().part(run.start, run.stop)),
                )
                for each, run in kept
            )
        )
        if self.oob_score:
            votes = blend(
                (cumulative_vote_counts(each, [run.start, run.stop], None)[1], len(run))
                for each, run in kept
            )
            results = out_of_bag_results(job, Partitions([votes]), self.scoring)
            self.oob_decision_function_, self.oob_score_ = results


def _name_parts(estimators: Any) -> dict[str, SubsampledEnsemble]:
    if estimators is None:
        return {name: kind() for name, kind in DEFAULT_PARTS.items()}
    if not isinstance(estimators, list | tuple) or not estimators:
        raise ValueError(f"estimators must be a list of one or more, not {estimators!r}.")
    usual_names = {kind: name for name, kind in DEFAULT_PARTS.items()}
    named: dict[str, SubsampledEnsemble] = {}
    for number, item in enumerate(estimators, 1):
        if isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[0], str):
            name, part = item
        else:
            name, part = usual_names.get(type(item), "bagging"), item
            name += f"-{number}" * (name in named)
        if not isinstance(part, SubsampledEnsemble):
            raise ValueError(
                f"estimators takes this library's bagged ensembles, not {part!r}. Any other "
                "classifier can join as SubsampledBaggingClassifier(classifier)."
            )
        if name in named:
            raise ValueError(f"Two of the estimators are named {name!r}.")
        named[name] = part
    return named
