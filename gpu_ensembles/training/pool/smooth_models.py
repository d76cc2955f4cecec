"""Candidates whose cost grows faster than their rows, which train on the stacking rows alone."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import itemgetter

import numpy as np

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.arrays import Array, to_host
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.learners.kernel_ridge import fit_ridges
from gpu_ensembles.learners.members import Learner
from gpu_ensembles.learners.mlp.learner import NetworkLearner, Setting
from gpu_ensembles.learners.scaled import Scaled
from gpu_ensembles.learners.svm.learner import SvmLearner
from gpu_ensembles.learners.svm.table import SvmTable
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.training.bagging import Bagger, Bagging, OutOfBag
from gpu_ensembles.training.dataset import Dataset
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.partitions import Partitions
from gpu_ensembles.training.pool.forests import Candidate
from gpu_ensembles.training.pool.stacking import skill_of
from gpu_ensembles.training.sampling import Sampler
from gpu_ensembles.training.scoring import held_out_votes

# Widths are in units of the features' total variance, or of its root for a rough kernel.
KERNELS = ((2.5, False), (10 / 3, True), (10, False), (2 / 3, False))
PENALTIES = (0.01, 0.03, 0.1, 0.3, 1, 3, 10)
TRIAL_CENTRES, MAX_CENTRES, ROWS_PER_CENTRE = 250, 1000, 4
# All the centres gain a ridge about this part of its skill, times the square of the part of the
# trial's that it uses. The most promising gets them, if that would bring it near the lead.
GAIN_FROM_CENTRES, LEAST_GAIN, NEAR_THE_LEAD = 0.15, 0.02, 0.97
# In a race, a ridge that trails counts as leading if they would take it this far ahead.
PAST_THE_LEAD = 1.05
# (C, gamma times the total variance). The last is nearly linear, and finds narrow margins.
SVM_SETTINGS = ((0.5, 0.3), (1, 1), (1024, 0.015))
MAX_CLASSES_FOR_SVMS = 30
MAX_SVM_ROWS = 1000
LOGISTIC_PENALTIES = (1.0, 50.0)
# A trial gives each row this many votes; fewer with more stacking rows, down to the second number.
TRIAL_VOTES = (20, 5)
TRIAL_WORK = 10_000
# Bagged members are shared out by weight, as trees are.
SVMS, MAX_MEMBERS = 120, 40


@dataclass(frozen=True)
class StackingSet:
    """Its places among the job's rows, and its own rows, scaled."""

    job: Job
    rows: np.ndarray
    data: TrainingSet
    transformer: Scaled
    features: Array
    variance: float

    @property
    def weights(self) -> np.ndarray:
        weights = self.data.weights
        return np.ones(len(self.rows)) if weights is None else weights / weights.mean()

    def skill_of(self, vote_counts: np.ndarray) -> float:
        return skill_of(vote_counts, self.data.labels, self.weights)


class Smooth:
    """A candidate whose members have seen only the stacking rows."""

    name: str

    def __init__(self, stacking_rows: StackingSet) -> None:
        self._stacking = stacking_rows

    def grow(self, share: float, deadline: float, max_growth: float) -> None:
        pass

    def stacking_votes(self) -> np.ndarray:
        raise NotImplementedError

    def ensemble(self) -> Ensemble:
        raise NotImplementedError

    def votes_on(self, rows: np.ndarray | None) -> np.ndarray:
        job, own = self._stacking.job, (self._stacking.rows, self.stacking_votes())
        return held_out_votes(job.device, self.ensemble(), job.data.values, rows, *own)

    def all_votes(self, dataset: Dataset) -> Partitions:
        own = self._stacking.rows, self.stacking_votes()
        return dataset.held_out_votes(self._stacking.job.device, self.ensemble(), *own)


class Bagged(Smooth):
    def __init__(
        self, stacking_rows: StackingSet, name: str, learner: Learner, rate: float, in_all: int
    ) -> None:
        super().__init__(stacking_rows)
        job, data, self.name, self._in_all = stacking_rows.job, stacking_rows.data, name, in_all
        sampler = Sampler(job.device, data.labels, data.weights, data.groups, replace=False)
        bagger = Bagger(job.device, sampler, learner, job.seed, job.progress)
        self._out_of_bag = OutOfBag(bagger)
        self._bagging = Bagging(bagger, rate, self._out_of_bag)
        votes = min(TRIAL_VOTES[0], max(TRIAL_VOTES[1], TRIAL_WORK / data.n_rows))
        self._bagging.grow_to(round(votes / (1 - rate)))

    def grow(self, share: float, deadline: float, max_growth: float) -> None:
        if time.monotonic() < deadline:
            size = min(MAX_MEMBERS, share * self._in_all, max_growth * len(self._bagging))
            self._bagging.grow_to(round(size))

    def stacking_votes(self) -> np.ndarray:
        return self._out_of_bag.vote_counts()

    def ensemble(self) -> Ensemble:
        return Ensemble(self._stacking.transformer, self._bagging.members())


class Ridge(Smooth):
    """One kernel, at its best penalty."""

    def __init__(self, stacking_rows: StackingSet, width: float, is_laplacian: bool) -> None:
        super().__init__(stacking_rows)
        self._width, self._is_laplacian = width, is_laplacian
        self._fit(TRIAL_CENTRES, PENALTIES)

    def _fit(self, n_centres: int, penalties: tuple[float, ...]) -> None:
        stacking_rows, is_laplacian = self._stacking, self._is_laplacian
        data, device, seed = stacking_rows.data, stacking_rows.job.device, stacking_rows.job.seed
        chosen = np.argsort(random_keys(seed, "centres", range(data.n_rows)))[:n_centres]
        # A row's residual is recovered by dividing by the root of its weight.
        weights = device.put(stacking_rows.weights.clip(1e-6).astype(np.float32))
        targets = device.put((data.labels[:, None] == np.arange(data.n_classes)).astype(np.float32))
        width = self._width * stacking_rows.variance ** (0.5 if is_laplacian else 1)
        kernel = stacking_rows.features[chosen], width, is_laplacian
        fits = fit_ridges(
            device, stacking_rows.features, *kernel, targets, weights, data.groups, penalties
        )
        scored = ((stacking_rows.skill_of(to_host(fit.votes)), fit) for fit in fits)
        self.skill, best = max(scored, key=itemgetter(0))
        self._member, self._vote_counts = best.member.on(Cpu()), to_host(best.votes)
        self._penalty, has_all = best.penalty, len(chosen) == data.n_rows
        self.gain = 0.0 if has_all else GAIN_FROM_CENTRES * (best.freedom / len(chosen)) ** 2
        kind = "Laplace" if is_laplacian else "Gaussian"
        self.name = f"{kind} kernel ridge, width {self._width:.2g}, penalty {best.penalty:g}"
        stacking_rows.job.progress.advance(1)

    def refine(self) -> None:
        """More centres seldom call for a lower penalty."""
        n_centres = min(
            MAX_CENTRES, max(2 * TRIAL_CENTRES, len(self._stacking.rows) // ROWS_PER_CENTRE)
        )
        self._fit(n_centres, tuple(p for p in PENALTIES if 0.9 < p / self._penalty < 12))

    def stacking_votes(self) -> np.ndarray:
        return self._vote_counts

    def ensemble(self) -> Ensemble:
        return Ensemble(self._stacking.transformer, self._member)


def smooth_candidates(
    job: Job,
    rows: np.ndarray,
    rivals: list[Candidate],
    deadline: float,
    only_if_leading: bool = False,
) -> list[Smooth]:
    """With `only_if_leading`, the others are tried only if the first beats the `rivals`."""
    data, device = job.data.take(rows), job.device
    transformer = Scaled.fit(device, data)
    features = transformer.transform(device, data.values)
    stacking_rows = StackingSet(
        job, rows, data, transformer, features, float(features.var(axis=0).sum()) or 1
    )
    job.progress.begin("Trying smooth models", None)
    first = Ridge(stacking_rows, *KERNELS[0])
    lead = max(stacking_rows.skill_of(each.stacking_votes()) for each in rivals)
    may_lead = first.skill > lead or first.skill * (1 + first.gain) > PAST_THE_LEAD * lead
    if only_if_leading and not may_lead:
        return [first]
    makers: list[Callable[[], Smooth]] = [
        partial(Ridge, stacking_rows, *kernel) for kernel in KERNELS[1:]
    ]
    for alpha in LOGISTIC_PENALTIES:
        learner = NetworkLearner(device, transformer, features, data.n_classes, [Setting(0, alpha)])
        makers.append(
            partial(Bagged, stacking_rows, f"logistic, penalty {alpha:g}", learner, 0.5, 0)
        )
    if data.n_classes <= MAX_CLASSES_FOR_SVMS:
        rate = min(0.5, MAX_SVM_ROWS / len(rows))
        table = SvmTable.of_features(
            device, transformer, features, data, share_distances=rate > 0.2
        )
        for C, gamma in SVM_SETTINGS:
            svms = SvmLearner.at(table, [(C, gamma / stacking_rows.variance)], soft=True)
            makers.append(partial(Bagged, stacking_rows, f"SVM, C {C:g}", svms, rate, SVMS))
    trials = [first, *(make() for make in makers if time.monotonic() < deadline)]
    lead = max(lead, *(stacking_rows.skill_of(each.stacking_votes()) for each in trials))
    # Before stacking, in which a trial with too few centres would get no weight.
    ridges = (each for each in trials if isinstance(each, Ridge) and each.gain > LEAST_GAIN)
    hopes = {ridge.skill * (1 + ridge.gain): ridge for ridge in ridges}
    if hopes and max(hopes) > NEAR_THE_LEAD * lead and time.monotonic() < deadline:
        hopes[max(hopes)].refine()
    return trials
