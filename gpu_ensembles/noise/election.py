"""Choosing the jury, the rows on which candidates are compared, and weighing them by its votes."""

import numpy as np

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.estimators.job import Job
from gpu_ensembles.noise.candidates import Candidate
from gpu_ensembles.noise.stacking import stack

# The smooth learners need this many rows or groups in the jury.
FEWEST_UNITS = 10


def choose_jury(data: TrainingSet, seed: int, most: int) -> tuple[np.ndarray, bool]:
    """Random rows with a weight, and whether they are whole groups, and enough of those."""
    rows = np.arange(data.n_rows) if data.weights is None else np.flatnonzero(data.weights)
    units = rows if data.groups is None else data.groups[rows]
    if len(rows) <= most:
        return rows.astype(np.int32), len(np.unique(units)) >= FEWEST_UNITS
    lots = random_keys(seed, "jury", units)
    whole = lots < np.partition(lots, most)[most]
    if len(np.unique(units[whole])) >= FEWEST_UNITS and whole.sum() >= most / 4:
        return rows[whole].astype(np.int32), True
    lots = random_keys(seed, "jury", rows)
    return rows[lots < np.partition(lots, most)[most]].astype(np.int32), False


def elect(
    job: Job, jury: np.ndarray, candidates: list[Candidate], deadline: float
) -> list[tuple[Candidate, float]]:
    """The candidates that earn a weight, heaviest first, once they are full grown."""
    data = job.data
    row_weights = np.ones(len(jury)) if data.weights is None else data.weights[jury]

    def weigh(among: list[Candidate]) -> list[tuple[Candidate, float]]:
        weights = stack([each.jury_tally() for each in among], data.labels[jury], row_weights)
        return [(among[k], float(weights[k])) for k in np.argsort(-weights) if weights[k] > 0]

    elected = weigh(candidates)
    total = sum(weight for _, weight in elected)
    job.progress.begin("Growing", None)
    for candidate, weight in elected:
        candidate.develop(weight / total, deadline)
    return weigh([each for each, _ in elected])
