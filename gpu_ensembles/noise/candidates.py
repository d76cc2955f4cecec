"""The ensembles that compete for a place in the pool, each with votes on rows it never saw.

Forests train on the whole table. The smooth learners, whose cost grows faster, train on the jury:
a bounded subset of the rows, on which all candidates are then compared.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from gpu_ensembles.device.arrays import Array, spans_of, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.device.products import map_products
from gpu_ensembles.ensemble.bagging import Bagger, Bagging, OutOfBag
from gpu_ensembles.ensemble.folds import assign_folds
from gpu_ensembles.ensemble.model import Ensemble
from gpu_ensembles.ensemble.sampling import Sampler
from gpu_ensembles.estimators.job import Job
from gpu_ensembles.estimators.tree_options import TreeOptions, bin_table
from gpu_ensembles.learners.kernel_ridge import KernelRidges, fit_ridges
from gpu_ensembles.learners.members import Learner
from gpu_ensembles.learners.mlp.learner import NetworkLearner, Setting
from gpu_ensembles.learners.scaled import Scaled
from gpu_ensembles.learners.svm.learner import SvmLearner
from gpu_ensembles.learners.svm.table import SvmTable

FOREST_RATES = (0.03, 0.1, 0.35, 1.0)
# Trees take as much memory as their samples, so on a long table the rates stop at this many
# draws, or at the second number if that is more.
MOST_DRAWS, LOWEST_TOP_RATE = 1_000_000, 0.1
FORESTS = {
    "forest": TreeOptions("sqrt"),
    "randomised forest": TreeOptions(0.5, splitter="random"),
    "large-leaved forest": TreeOptions(0.5, min_samples_leaf=10),
}
# A pilot gives each row this many votes; fewer as the table grows, down to the second number.
PILOT_VOTES = (100, 24)
PILOT_WORK = 1_000_000
# The pilots of the highest rate, and the forests that are kept.
MOST_TREES_HELD = 400
# Trees are added this many at a time under a time limit.
TREES_PER_STEP = 8

# Widths are in units of the features' total variance, or of its root for a rough kernel.
KERNELS = ((2.5, False), (10 / 3, True), (10, False), (2 / 3, False))
PENALTIES = (0.01, 0.1, 1, 10)
MOST_CENTRES = 1000
GROUP_FOLDS = 8
# (C, gamma times the total variance). The last is nearly linear, and finds narrow margins.
SVM_SETTINGS = ((0.5, 0.3), (1, 1), (1024, 0.015))
MOST_SVM_CLASSES = 30
LOGISTIC_PENALTIES = (1.0, 50.0)
SMOOTH_MEMBERS = 40
MOST_MEMBER_ROWS = 1000


class Candidate(Protocol):
    @property
    def name(self) -> str: ...

    def jury_tally(self) -> np.ndarray: ...

    def tally(self, rows: np.ndarray | None) -> np.ndarray:
        """Votes on these training rows (by default all), by members that never saw them."""

    def partitioned_tally(self, shards: Any) -> Any:
        """The same on all the rows of a partitioned table, as a Dask array."""

    def ensemble(self) -> Ensemble: ...


class Forest:
    def __init__(self, name: str, bagger: Bagger, rate: float, jury: np.ndarray) -> None:
        self.name, self._jury = f"{name}, rate {rate:.2g}", OutOfBag(bagger, jury)
        self.rate, self._bagging = rate, Bagging(bagger, rate, self._jury)

    def __len__(self) -> int:
        return len(self._bagging)

    def grow_to(self, n_trees: int, deadline: float) -> None:
        step = n_trees if deadline == np.inf else TREES_PER_STEP
        while len(self) < n_trees and (len(self) == 0 or time.monotonic() < deadline):
            self._bagging.grow_to(min(n_trees, len(self) + step))

    def jury_tally(self) -> np.ndarray:
        return self._jury.tally()

    def tally(self, rows: np.ndarray | None) -> np.ndarray:
        out_of_bag = OutOfBag(self._bagging.bagger, rows)
        self._bagging.count_on(out_of_bag)
        self._bagging.out_of_bag = self._jury
        return out_of_bag.tally()

    def partitioned_tally(self, shards: Any) -> Any:
        return self._bagging.partitioned_tally()

    def ensemble(self) -> Ensemble:
        return Ensemble(self._bagging.bagger.learner.view, self._bagging.members())


@dataclass(frozen=True)
class Smooth:
    """Trained on the jury, so that every other row is unseen by all its members."""

    name: str
    model: Ensemble
    on_jury: np.ndarray
    jury: np.ndarray
    device: Device
    values: Array

    def jury_tally(self) -> np.ndarray:
        return self.on_jury

    def tally(self, rows: np.ndarray | None) -> np.ndarray:
        values = self.values if rows is None else self.values[rows]
        tally = _tally_in_chunks(self.model, values, self.device)
        if rows is None:
            tally[self.jury] = self.on_jury
        else:
            _, here, there = np.intersect1d(rows, self.jury, True, return_indices=True)
            tally[here] = self.on_jury[there]
        return tally

    def partitioned_tally(self, shards: Any) -> Any:
        jury, vote = shards.sample.take(self.jury), partial(_tally_in_chunks, self.model)
        return shards.tally_of_trained(vote, jury, self.on_jury)

    def ensemble(self) -> Ensemble:
        return self.model


def _tally_in_chunks(model: Ensemble, values: Array, device: Device) -> np.ndarray:
    step = device.chunk_rows(values.shape[1] * values.itemsize + model.row_bytes())
    chunks = (values[rows] for rows in spans_of(len(values), step))
    return np.concatenate([to_host(model.tally(device, chunk)) for chunk in chunks])


def highest_rate(n_rows: int) -> float:
    return max(MOST_DRAWS / n_rows, LOWEST_TOP_RATE) if n_rows > MOST_DRAWS else 1.0


def pilot_forests(job: Job, jury: np.ndarray, deadline: float) -> Iterator[Forest]:
    """The cheapest first. There is always one, whatever the deadline."""
    binned, sampler, n_rows = bin_table(job), job.sampler(), job.n_rows
    learners = {name: options.on_bins(job, *binned) for name, options in FORESTS.items()}
    votes = min(PILOT_VOTES[0], max(PILOT_VOTES[1], PILOT_WORK / n_rows))
    highest = highest_rate(n_rows)
    if job.shards is not None:
        highest = min(highest, job.shards.highest_rate(MOST_TREES_HELD))
    rates = (min(rate, highest) for rate in FOREST_RATES)
    sizes = {rate: round(votes / sampler.out_of_bag_share(rate)) for rate in rates}
    job.progress.begin("Trying forests", len(learners) * sum(sizes.values()))
    seeds = iter(random_keys(job.seed, "forests", range(len(sizes) * len(learners))).tolist())
    for rate, size in sizes.items():
        for name, learner in learners.items():
            bagger = replace(job, seed=next(seeds)).bagger(sampler, learner)
            forest = Forest(name, bagger, rate, jury)
            forest.grow_to(size, deadline)
            yield forest
            if time.monotonic() > deadline:
                return


def smooth_candidates(job: Job, jury: np.ndarray, deadline: float) -> Iterator[Smooth]:
    data, device = job.data.take(jury), job.device
    view = Scaled.fit(device, data)
    features = view.transform(device, data.values)
    variance = float(features.var(axis=0).sum()) or 1
    learners: dict[str, Learner] = {
        f"logistic, penalty {alpha:g}": NetworkLearner(
            device, view, features, data.n_classes, [Setting(0, alpha)]
        )
        for alpha in LOGISTIC_PENALTIES
    }
    if data.n_classes <= MOST_SVM_CLASSES:
        table = SvmTable.build(device, data)
        for C, gamma in SVM_SETTINGS:
            learners[f"SVM, C {C:g}"] = SvmLearner.at(table, [(C, gamma / variance)], soft=True)
    job.progress.begin("Trying smooth models", len(learners) * SMOOTH_MEMBERS + len(KERNELS))
    sampler = Sampler(device, data.labels, data.weights, data.groups, replace=False)
    for name, learner in learners.items():
        if time.monotonic() > deadline:
            return
        bagger = Bagger(device, sampler, learner, job.seed, job.progress)
        out_of_bag = OutOfBag(bagger)
        is_svm = isinstance(learner, SvmLearner)
        bagging = Bagging(
            bagger, min(0.5, MOST_MEMBER_ROWS / len(jury)) if is_svm else 0.5, out_of_bag
        )
        bagging.grow_to(SMOOTH_MEMBERS)
        model = Ensemble(learner.view, bagging.members())
        yield Smooth(name, model, out_of_bag.tally(), jury, device, job.data.values)
    for name, ridge, tally in _ridges(replace(job, data=data), features, variance, deadline):
        yield Smooth(name, Ensemble(view, ridge), tally, jury, device, job.data.values)


def _ridges(
    job: Job, features: Array, variance: float, deadline: float
) -> list[tuple[str, KernelRidges, np.ndarray]]:
    data, device = job.data, job.device
    chosen = np.argsort(random_keys(job.seed, "centres", range(data.n_rows)))[:MOST_CENTRES]
    weights = np.ones(data.n_rows) if data.weights is None else data.weights / data.weights.mean()
    # A row's residual is recovered by dividing by the root of its weight.
    weights = device.put(weights.clip(1e-6).astype(np.float32))
    targets = device.put((data.labels[:, None] == np.arange(data.n_classes)).astype(np.float32))
    folds = None
    if data.groups is not None:
        folds = device.put(assign_folds(data.labels, None, data.groups, GROUP_FOLDS, job.seed))

    def fit(setting: tuple[float, bool]) -> list[tuple[str, KernelRidges, np.ndarray]]:
        if time.monotonic() > deadline:
            return []
        width, is_rough = setting
        kernel = features[chosen], width * variance ** (0.5 if is_rough else 1), is_rough
        fits = fit_ridges(features, *kernel, targets, weights, folds, PENALTIES)
        name = f"{'Laplace' if is_rough else 'Gaussian'} kernel ridge, width {width:.2g}"
        found = [
            (f"{name}, penalty {penalty:g}", member.on(Cpu()), to_host(votes))
            for penalty, (member, votes) in zip(PENALTIES, fits, strict=True)
        ]
        job.progress.advance(1)
        return found

    seconds = len(KERNELS) * data.n_rows * len(chosen) ** 2 * 2e-10
    return [each for found in map_products(device, fit, KERNELS, seconds) for each in found]
