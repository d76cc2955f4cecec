"""The candidates whose cost grows faster than their rows, and which so train on the jury alone."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.arrays import Array, spans_of, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.ensemble.bagging import Bagger, Bagging, OutOfBag
from gpu_ensembles.ensemble.model import Ensemble
from gpu_ensembles.ensemble.sampling import Sampler
from gpu_ensembles.estimators.job import Job
from gpu_ensembles.learners.kernel_ridge import fit_ridges
from gpu_ensembles.learners.members import Learner
from gpu_ensembles.learners.mlp.learner import NetworkLearner, Setting
from gpu_ensembles.learners.scaled import Scaled
from gpu_ensembles.learners.svm.learner import SvmLearner
from gpu_ensembles.learners.svm.table import SvmTable
from gpu_ensembles.noise.candidates import Candidate
from gpu_ensembles.noise.stacking import skill_of

if TYPE_CHECKING:
    from gpu_ensembles.cluster.shards import Shards

# Widths are in units of the features' total variance, or of its root for a rough kernel.
KERNELS = ((2.5, False), (10 / 3, True), (10, False), (2 / 3, False))
PENALTIES = (0.01, 0.03, 0.1, 0.3, 1, 3, 10)
PILOT_CENTRES, MOST_CENTRES, ROWS_PER_CENTRE = 250, 1000, 4
# All the centres gain a ridge about this part of its skill, times the square of the part of the
# pilot's that it uses. The most promising gets them, if that would bring it near the lead.
GAIN_FROM_CENTRES, LEAST_GAIN, NEAR_THE_LEAD = 0.15, 0.02, 0.97
# (C, gamma times the total variance). The last is nearly linear, and finds narrow margins.
SVM_SETTINGS = ((0.5, 0.3), (1, 1), (1024, 0.015))
MOST_SVM_CLASSES = 30
MOST_SVM_ROWS = 1000
LOGISTIC_PENALTIES = (1.0, 50.0)
# A pilot gives each row this many votes; fewer as the jury grows, down to the second number.
PILOT_VOTES = (20, 5)
PILOT_WORK = 10_000
# Bagged members are shared out by weight, as trees are.
SVMS, MOST_MEMBERS = 120, 40


@dataclass(frozen=True)
class Jury:
    """Its places among the job's rows, and its own rows, scaled."""

    job: Job
    rows: np.ndarray
    data: TrainingSet
    view: Scaled
    features: Array
    variance: float

    @property
    def weights(self) -> np.ndarray:
        weights = self.data.weights
        return np.ones(len(self.rows)) if weights is None else weights / weights.mean()

    def skill_of(self, tally: np.ndarray) -> float:
        return skill_of(tally, self.data.labels, self.weights)


class Smooth:
    """Every row outside the jury is unseen by all its members."""

    name: str

    def __init__(self, jury: Jury) -> None:
        self._jury = jury

    def develop(self, share: float, deadline: float, max_growth: float) -> None:
        pass

    def jury_tally(self) -> np.ndarray:
        raise NotImplementedError

    def ensemble(self) -> Ensemble:
        raise NotImplementedError

    def tally(self, rows: np.ndarray | None) -> np.ndarray:
        job, on_jury = self._jury.job, self.jury_tally()
        places = np.full(job.data.n_rows, -1, np.int32)
        places[self._jury.rows] = np.arange(len(on_jury))
        rows = np.arange(len(places), dtype=np.int32) if rows is None else rows
        places = places[rows]
        tally, outside = on_jury[places], places < 0
        if outside.any():
            tally[outside] = _tally_of(self.ensemble(), job.data.values, job.device, rows[outside])
        return tally

    def partitioned_tally(self, shards: "Shards") -> Any:
        jury, vote = shards.sample.take(self._jury.rows), partial(_tally_of, self.ensemble())
        return shards.tally_of_trained(vote, jury, self.jury_tally())


def _tally_of(
    model: Ensemble, values: Array, device: Device, rows: np.ndarray | None = None
) -> np.ndarray:
    step = device.chunk_rows(2 * values.shape[1] * values.itemsize + model.row_bytes())
    spans = spans_of(len(values if rows is None else rows), step)
    chunks = (values[span if rows is None else rows[span]] for span in spans)
    return np.concatenate([to_host(model.tally(device, chunk)) for chunk in chunks])


class Bagged(Smooth):
    def __init__(self, jury: Jury, name: str, learner: Learner, rate: float, in_all: int) -> None:
        super().__init__(jury)
        job, data, self.name, self._in_all = jury.job, jury.data, name, in_all
        sampler = Sampler(job.device, data.labels, data.weights, data.groups, replace=False)
        bagger = Bagger(job.device, sampler, learner, job.seed, job.progress)
        self._out_of_bag = OutOfBag(bagger)
        self._bagging = Bagging(bagger, rate, self._out_of_bag)
        votes = min(PILOT_VOTES[0], max(PILOT_VOTES[1], PILOT_WORK / data.n_rows))
        self._bagging.grow_to(round(votes / (1 - rate)))

    def develop(self, share: float, deadline: float, max_growth: float) -> None:
        if time.monotonic() < deadline:
            size = min(MOST_MEMBERS, share * self._in_all, max_growth * len(self._bagging))
            self._bagging.grow_to(round(size))

    def jury_tally(self) -> np.ndarray:
        return self._out_of_bag.tally()

    def ensemble(self) -> Ensemble:
        return Ensemble(self._jury.view, self._bagging.members())


class Ridge(Smooth):
    """One kernel, at its best penalty."""

    def __init__(self, jury: Jury, width: float, is_rough: bool) -> None:
        super().__init__(jury)
        self._width, self._is_rough = width, is_rough
        self._fit(PILOT_CENTRES, PENALTIES)

    def _fit(self, n_centres: int, penalties: tuple[float, ...]) -> None:
        jury, is_rough = self._jury, self._is_rough
        data, device, seed = jury.data, jury.job.device, jury.job.seed
        chosen = np.argsort(random_keys(seed, "centres", range(data.n_rows)))[:n_centres]
        # A row's residual is recovered by dividing by the root of its weight.
        weights = device.put(jury.weights.clip(1e-6).astype(np.float32))
        targets = device.put((data.labels[:, None] == np.arange(data.n_classes)).astype(np.float32))
        width = self._width * jury.variance ** (0.5 if is_rough else 1)
        kernel = jury.features[chosen], width, is_rough
        fits = fit_ridges(device, jury.features, *kernel, targets, weights, data.groups, penalties)
        scored = ((jury.skill_of(to_host(fit.votes)), fit) for fit in fits)
        self.skill, best = max(scored, key=itemgetter(0))
        self._member, self._tally = best.member.on(Cpu()), to_host(best.votes)
        self._penalty, has_all = best.penalty, len(chosen) == data.n_rows
        self.gain = 0.0 if has_all else GAIN_FROM_CENTRES * (best.freedom / len(chosen)) ** 2
        kind = "Laplace" if is_rough else "Gaussian"
        self.name = f"{kind} kernel ridge, width {self._width:.2g}, penalty {best.penalty:g}"
        jury.job.progress.advance(1)

    def refine(self) -> None:
        """More centres seldom call for a lower penalty."""
        n_centres = min(
            MOST_CENTRES, max(2 * PILOT_CENTRES, len(self._jury.rows) // ROWS_PER_CENTRE)
        )
        self._fit(n_centres, tuple(p for p in PENALTIES if 0.9 < p / self._penalty < 12))

    def jury_tally(self) -> np.ndarray:
        return self._tally

    def ensemble(self) -> Ensemble:
        return Ensemble(self._jury.view, self._member)


def smooth_candidates(
    job: Job, rows: np.ndarray, rivals: list[Candidate], deadline: float
) -> list[Smooth]:
    data, device = job.data.take(rows), job.device
    view = Scaled.fit(device, data)
    features = view.transform(device, data.values)
    jury = Jury(job, rows, data, view, features, float(features.var(axis=0).sum()) or 1)
    makers: list[Callable[[], Smooth]] = [partial(Ridge, jury, *kernel) for kernel in KERNELS]
    for alpha in LOGISTIC_PENALTIES:
        learner = NetworkLearner(device, view, features, data.n_classes, [Setting(0, alpha)])
        makers.append(partial(Bagged, jury, f"logistic, penalty {alpha:g}", learner, 0.5, 0))
    if data.n_classes <= MOST_SVM_CLASSES:
        rate = min(0.5, MOST_SVM_ROWS / len(rows))
        table = SvmTable.of_features(device, view, features, data, shares=rate > 0.2)
        for C, gamma in SVM_SETTINGS:
            svms = SvmLearner.at(table, [(C, gamma / jury.variance)], soft=True)
            makers.append(partial(Bagged, jury, f"SVM, C {C:g}", svms, rate, SVMS))
    job.progress.begin("Trying smooth models", None)
    pilots = [make() for make in makers if time.monotonic() < deadline]
    lead = max(jury.skill_of(each.jury_tally()) for each in (*rivals, *pilots))
    # Before the election, which a pilot with too few centres would lose.
    ridges = (each for each in pilots if isinstance(each, Ridge) and each.gain > LEAST_GAIN)
    hopes = {ridge.skill * (1 + ridge.gain): ridge for ridge in ridges}
    if hopes and max(hopes) > NEAR_THE_LEAD * lead and time.monotonic() < deadline:
        hopes[max(hopes)].refine()
    return pilots
