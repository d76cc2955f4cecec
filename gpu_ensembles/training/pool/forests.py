"""The ensembles that compete for a place in the pool, each with votes on rows it never saw.

Each starts as a small trial ensemble. All are compared on a bounded number of stacking rows, and
only those that earn a weight grow. Forests train on the whole table.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Protocol

import numpy as np

from gpu_ensembles.data.binning import Binner
from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.models.pool import Part
from gpu_ensembles.training.bagging import Bagger, Bagging, OutOfBag
from gpu_ensembles.training.dataset import Dataset
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import count_features
from gpu_ensembles.training.partitions import Partitions
from gpu_ensembles.training.tree_options import TreeOptions

FOREST_RATES = (0.03, 0.1, 0.35, 1.0)
# A tree cannot vote for a class that its sample lacks.
MIN_DRAWS_PER_CLASS = 1.5
# Trees take as much memory as their samples, so on a long table the rates stop at this many
# draws, or at the second number if that is more.
MAX_DRAWS, LOWEST_TOP_RATE = 1_000_000, 0.1
# Two kinds of forest search half of the columns, but no more than this times their square root.
WIDE_SEARCH = 2.5
# Forests share this many trees by their weights; half as many on a large table.
TREES, LARGE_ROWS = 300, 30_000
# A trial gives each row this many votes; fewer as the table grows, down to the second number.
TRIAL_VOTES = (100, 24)
TRIAL_WORK = 1_000_000
# The trials of the highest rate, and the forests that are kept.
MAX_TREES_HELD = 400
# Trees are added this many at a time under a time limit.
TREES_PER_STEP = 8
WITHOUT_TEXT = " without text"


class Candidate(Protocol):
    @property
    def name(self) -> str: ...

    def grow(self, fraction: float, deadline: float, max_growth: float) -> None:
        """Grow as far as this contribution deserves, and by at most this factor."""

    def stacking_votes(self) -> np.ndarray: ...

    def votes_on(self, rows: np.ndarray | None) -> np.ndarray:
        """The out-of-bag vote counts of these rows of the sample (None means all)."""

    def all_votes(self, dataset: Dataset) -> Partitions:
        """The same for every labelled row of the table."""

    def ensemble(self) -> Part: ...


class Forest:
    def __init__(
        self, name: str, bagger: Bagger, rate: float, stacking_rows: np.ndarray, n_rows: int
    ) -> None:
        self._trees_in_all = TREES if n_rows < LARGE_ROWS else TREES // 2
        self.name, self._stacking = f"{name}, rate {rate:.2g}", OutOfBag(bagger, stacking_rows)
        self.rate, self._bagging = rate, Bagging(bagger, rate, self._stacking)

    def __len__(self) -> int:
        return len(self._bagging)

    def grow(self, fraction: float, deadline: float, max_growth: float) -> None:
        self.grow_to(round(min(fraction * self._trees_in_all, max_growth * len(self))), deadline)

    def grow_to(self, n_trees: int, deadline: float) -> None:
        step = n_trees if deadline == np.inf else TREES_PER_STEP
        while len(self) < n_trees and (len(self) == 0 or time.monotonic() < deadline):
            self._bagging.grow_to(min(n_trees, len(self) + step))

    def stacking_votes(self) -> np.ndarray:
        return self._stacking.vote_counts()

    def votes_on(self, rows: np.ndarray | None) -> np.ndarray:
        return self._bagging.votes_on(rows)

    def all_votes(self, dataset: Dataset) -> Partitions:
        return dataset.out_of_bag_votes(self._bagging)

    def ensemble(self) -> Ensemble:
        return Ensemble(self._bagging.bagger.learner.transformer, self._bagging.members())


def max_rate(n_rows: int) -> float:
    return max(MAX_DRAWS / n_rows, LOWEST_TOP_RATE) if n_rows > MAX_DRAWS else 1.0


def bins_without_text(job: Job, binner: Binner, bins: Array) -> tuple[Binner, Array] | None:
    """The bins before the components of a text, if the table has other columns beside it.

    Where the text says little, its components crowd those columns out of the trees' searches.
    """
    encoder = job.dataset.encoder
    if encoder.text is None or all(column.kind == "text" for column in encoder.columns):
        return None
    n_kept = int((binner.sources < encoder.n_beside_sparse_rows).sum())
    if not 0 < n_kept < binner.n_outputs:
        return None
    return replace(binner, recipes=binner.recipes[:n_kept]), bins[:, :n_kept].copy()


def _wide_searches(n_columns: int) -> dict[str, TreeOptions]:
    n_searched = count_features(min(0.5, WIDE_SEARCH / math.sqrt(n_columns)), n_columns)
    return {
        "randomised forest": TreeOptions(n_searched, splitter="random"),
        "large-leaved forest": TreeOptions(n_searched, min_samples_leaf=10),
    }


class ForestTrials:
    """Starts trial forests on one table, each with a seed of its own."""

    def __init__(
        self,
        job: Job,
        binned: tuple[Binner, Array],
        stacking_rows: np.ndarray,
        without_text: tuple[Binner, Array] | None = None,
    ) -> None:
        self._job, self._sampler, self._stacking_rows = job, job.sampler(), stacking_rows
        kinds = {"forest": TreeOptions("sqrt")} | _wide_searches(job.data.values.shape[1])
        self._learners = {name: options.on_bins(job, *binned) for name, options in kinds.items()}
        if without_text is not None:
            for name, options in _wide_searches(job.dataset.encoder.n_beside_sparse_rows).items():
                self._learners[name + WITHOUT_TEXT] = options.on_bins(job, *without_text)
        self.highest_rate = min(max_rate(job.dataset.n_rows), job.dataset.max_rate(MAX_TREES_HELD))
        n_seeds = len(FOREST_RATES) * len(self._learners)
        self._seeds = iter(random_keys(job.seed, "forests", range(n_seeds)).tolist())

    def size_for(self, rate: float, n_votes: float) -> int:
        """The number of trees that give each row so many out-of-bag votes."""
        return round(n_votes / self._sampler.out_of_bag_fraction(rate))

    def start(self, kind: str, fraction: float, n_votes: float, deadline: float) -> Forest:
        """A forest at this fraction of the highest rate."""
        return self._start(kind, fraction * self.highest_rate, n_votes, deadline)

    def _start(self, kind: str, rate: float, n_votes: float, deadline: float) -> Forest:
        job = replace(self._job, seed=next(self._seeds))
        bagger = job.bagger(self._sampler, self._learners[kind])
        forest = Forest(kind, bagger, rate, self._stacking_rows, job.dataset.n_rows)
        forest.grow_to(self.size_for(rate, n_votes), deadline)
        return forest

    def every_kind_and_rate(self, deadline: float) -> Iterator[Forest]:
        """The cheapest first. There is always one, whatever the deadline."""
        job, n_rows = self._job, self._job.dataset.n_rows
        votes = min(TRIAL_VOTES[0], max(TRIAL_VOTES[1], TRIAL_WORK / n_rows))
        lowest = min(MIN_DRAWS_PER_CLASS * job.data.n_classes / n_rows, 1)
        rates = sorted({min(rate, self.highest_rate) for rate in FOREST_RATES if rate >= lowest})
        n_trees = len(self._learners) * sum(self.size_for(rate, votes) for rate in rates)
        job.progress.begin("Trying forests", n_trees)
        for rate, kind in product(rates, self._learners):
            yield self._start(kind, rate, votes, deadline)
            if time.monotonic() > deadline:
                return
