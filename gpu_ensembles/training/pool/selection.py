"""Choosing the stacking rows, on which candidates are compared, and fitting the weights."""

import time
from typing import NamedTuple

import numpy as np

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.device.rowwise import SECONDS_PER_CELL
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.pool.forests import Candidate
from gpu_ensembles.training.pool.stacking import stack

# The smooth learners need this many rows or groups among the stacking rows.
MIN_UNITS = 10
MIN_TIMED_ROWS = 256


def choose_stacking_rows(data: TrainingSet, seed: int, most: int) -> tuple[np.ndarray, bool]:
    """Random rows with a weight, and whether they are whole groups, and enough of those."""
    rows = np.arange(data.n_rows) if data.weights is None else np.flatnonzero(data.weights)
    units = rows if data.groups is None else data.groups[rows]
    if len(rows) <= most:
        return rows.astype(np.int32), len(np.unique(units)) >= MIN_UNITS
    randoms = random_keys(seed, "jury", units)
    whole = randoms < np.partition(randoms, most)[most]
    if len(np.unique(units[whole])) >= MIN_UNITS and whole.sum() >= most / 4:
        return rows[whole].astype(np.int32), True
    randoms = random_keys(seed, "jury", rows)
    return rows[randoms < np.partition(randoms, most)[most]].astype(np.int32), False


class Stacked(NamedTuple):
    candidate: Candidate
    weight: float
    contribution: float


def select_and_grow(
    job: Job, stacking_rows: np.ndarray, candidates: list[Candidate], deadline: float, n_voted: int
) -> list[Stacked]:
    """The candidates that earn a weight, largest contribution first, once they are full grown.

    By the deadline they should also have voted on `n_voted` more rows.
    """
    data = job.data
    row_weights = (
        np.ones(len(stacking_rows)) if data.weights is None else data.weights[stacking_rows]
    )

    def weigh(among: list[Candidate]) -> list[Stacked]:
        all_counts = [each.stacking_votes() for each in among]
        weights, contributions = stack(all_counts, data.labels[stacking_rows], row_weights)
        kept = (k for k in np.argsort(-contributions) if weights[k] > 0)
        return [Stacked(among[k], float(weights[k]), float(contributions[k])) for k in kept]

    selected, max_growth = weigh(candidates), np.inf
    if deadline < np.inf and n_voted:
        costs = np.array([_voting_seconds(job, each.candidate, n_voted) for each in selected])
        order = np.argsort(costs / [each.contribution for each in selected])
        seconds = max(deadline - time.monotonic(), 0)
        kept = order[: max(1, np.searchsorted(np.cumsum(costs[order]), seconds))]
        selected = weigh([selected[k].candidate for k in kept])
        # Growing and voting share the time that is left.
        max_growth, deadline = seconds / 2 / costs[kept].sum(), deadline - seconds / 2
    job.progress.begin("Growing", None)
    for each in selected:
        each.candidate.grow(each.contribution, deadline, max_growth)
    return weigh([each.candidate for each in selected])


def _voting_seconds(job: Job, candidate: Candidate, n_rows: int) -> float:
    """Scaled up from a few rows. On a long table, voting takes longer than training did."""
    model, values = candidate.ensemble(), job.data.table[: max(MIN_TIMED_ROWS, n_rows // 200)]
    model.count_votes(job.device, values[:1])  # the first call may load or compile code
    began = time.perf_counter()
    to_host(model.count_votes(job.device, values))
    seconds = (time.perf_counter() - began) / len(values)
    return n_rows * (seconds + job.data.n_classes * SECONDS_PER_CELL)
