"""The ensembles that compete for a place in the pool, each with votes on rows it never saw.

Each starts as a small pilot. All are compared on the jury, a bounded subset of the rows, and only
those that earn a weight grow. Forests, which are here, train on the whole table.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.ensemble.bagging import Bagger, Bagging, OutOfBag
from gpu_ensembles.ensemble.model import Ensemble
from gpu_ensembles.estimators.job import Job
from gpu_ensembles.estimators.tree_options import TreeOptions, bin_table

if TYPE_CHECKING:
    from gpu_ensembles.cluster.shards import Shards

FOREST_RATES = (0.03, 0.1, 0.35, 1.0)
# A tree cannot vote for a class that its sample lacks.
MIN_DRAWS_PER_CLASS = 1.5
# Trees take as much memory as their samples, so on a long table the rates stop at this many
# draws, or at the second number if that is more.
MOST_DRAWS, LOWEST_TOP_RATE = 1_000_000, 0.1
# Two kinds of forest search half of the columns, but no more than this times their square root.
WIDE_SEARCH = 2.5
# Forests share this many trees by their weights; half as many on a large table.
TREES, LARGE_ROWS = 300, 30_000
# A pilot gives each row this many votes; fewer as the table grows, down to the second number.
PILOT_VOTES = (100, 24)
PILOT_WORK = 1_000_000
# The pilots of the highest rate, and the forests that are kept.
MOST_TREES_HELD = 400
# Trees are added this many at a time under a time limit.
TREES_PER_STEP = 8


class Candidate(Protocol):
    @property
    def name(self) -> str: ...

    def develop(self, share: float, deadline: float, max_growth: float) -> None:
        """Grow as far as this contribution deserves, and by at most this factor."""

    def jury_tally(self) -> np.ndarray: ...

    def tally(self, rows: np.ndarray | None) -> np.ndarray:
        """Votes on these training rows (by default all), by members that never saw them."""

    def partitioned_tally(self, shards: "Shards") -> Any:
        """The same on all the rows of a partitioned table, as a Dask array."""

    def ensemble(self) -> Ensemble: ...


class Forest:
    def __init__(
        self, name: str, bagger: Bagger, rate: float, jury: np.ndarray, n_rows: int
    ) -> None:
        self._trees_in_all = TREES if n_rows < LARGE_ROWS else TREES // 2
        self.name, self._jury = f"{name}, rate {rate:.2g}", OutOfBag(bagger, jury)
        self.rate, self._bagging = rate, Bagging(bagger, rate, self._jury)

    def __len__(self) -> int:
        return len(self._bagging)

    def develop(self, share: float, deadline: float, max_growth: float) -> None:
        self.grow_to(round(min(share * self._trees_in_all, max_growth * len(self))), deadline)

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

    def partitioned_tally(self, shards: "Shards") -> Any:
        return self._bagging.partitioned_tally()

    def ensemble(self) -> Ensemble:
        return Ensemble(self._bagging.bagger.learner.view, self._bagging.members())


def highest_rate(n_rows: int) -> float:
    return max(MOST_DRAWS / n_rows, LOWEST_TOP_RATE) if n_rows > MOST_DRAWS else 1.0


def pilot_forests(job: Job, jury: np.ndarray, deadline: float) -> Iterator[Forest]:
    """The cheapest first. There is always one, whatever the deadline."""
    binned, sampler, n_rows = bin_table(job), job.sampler(), job.n_rows
    wide = min(0.5, WIDE_SEARCH / math.sqrt(job.data.values.shape[1]))
    kinds = {
        "forest": TreeOptions("sqrt"),
        "randomised forest": TreeOptions(wide, splitter="random"),
        "large-leaved forest": TreeOptions(wide, min_samples_leaf=10),
    }
    learners = {name: options.on_bins(job, *binned) for name, options in kinds.items()}
    votes = min(PILOT_VOTES[0], max(PILOT_VOTES[1], PILOT_WORK / n_rows))
    highest = highest_rate(n_rows)
    if job.shards is not None:
        highest = min(highest, job.shards.highest_rate(MOST_TREES_HELD))
    lowest = MIN_DRAWS_PER_CLASS * job.data.n_classes / n_rows
    rates = (min(rate, highest) for rate in FOREST_RATES if rate >= min(lowest, 1))
    sizes = {rate: round(votes / sampler.out_of_bag_share(rate)) for rate in rates}
    job.progress.begin("Trying forests", len(learners) * sum(sizes.values()))
    seeds = iter(random_keys(job.seed, "forests", range(len(sizes) * len(learners))).tolist())
    for rate, size in sizes.items():
        for name, learner in learners.items():
            bagger = replace(job, seed=next(seeds)).bagger(sampler, learner)
            forest = Forest(name, bagger, rate, jury, n_rows)
            forest.grow_to(size, deadline)
            yield forest
            if time.monotonic() > deadline:
                return
