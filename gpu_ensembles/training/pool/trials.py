"""Which candidates are tried for the pool.

On a small table all of them are, since each costs little and any may win. On a larger one boosted
trees nearly always lead, so the others race: each kind starts with one small trial, and gets more
time only while it adds enough to the stack to pay for its size and its time to predict.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpu_ensembles.data.weights import weights_or_ones
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.pool.boosted import BoostedTrees, rows_to_boost
from gpu_ensembles.training.pool.forests import (
    WITHOUT_TEXT,
    Candidate,
    Forest,
    ForestTrials,
    bins_without_text,
)
from gpu_ensembles.training.pool.linear import linear_candidates, while_useful
from gpu_ensembles.training.pool.selection import MIN_UNITS
from gpu_ensembles.training.pool.smooth_models import Smooth, smooth_candidates
from gpu_ensembles.training.pool.stacking import worth_their_prices
from gpu_ensembles.training.tree_options import bin_table

# What a candidate must gain, as `worth_their_prices` counts it. Forests at the highest rate are
# most of a model's size, and smooth models most of its time to predict.
LOW_PRICE, HIGH_PRICE = 0.0015, 0.004
# Where smooth models lead they are much alike, and each adds little; but their mean is what makes
# the probabilities well calibrated.
LEADING_SMOOTH_PRICE = 0.0003
# The votes that a forest first gives each row, and those of one that stays in the race. So few
# votes are noisy, and show only about this fraction of the gain.
FIRST_VOTES, FULL_VOTES, EARLY_GAIN = 10, 32, 0.5
# If the first forest gains so many times its price, the other kinds are tried at its rate.
CLEAR_GAIN = 2
SMALL_RATE = 0.35


@dataclass(frozen=True)
class Trials:
    """`deepest` is the forest that trusts the labels most, even if it is out of the race."""

    candidates: list[Candidate]
    deepest: Forest
    timed_out: bool


def try_candidates(
    job: Job, rows: np.ndarray, whole_groups: bool, deadlines: Sequence[float]
) -> Trials:
    """The trees should be tried by the first deadline, and the smooth models by the second."""
    linear = linear_candidates(job, rows, deadlines[0])
    binned, tries_smooth = bin_table(job), whole_groups and len(rows) >= MIN_UNITS
    without_text = bins_without_text(job, *binned)
    trials = ForestTrials(job, binned, rows, without_text)
    if (boosted_rows := rows_to_boost(job.data, job.seed, deadlines[0])) is not None:
        boosted = [BoostedTrees(job, binned, boosted_rows, rows, deadlines[0])]
        if without_text is not None and time.monotonic() < deadlines[0]:
            boosted.append(BoostedTrees(job, without_text, boosted_rows, rows, deadlines[0]))
            boosted[-1].name += WITHOUT_TEXT
        return _race(job, rows, [*boosted, *linear], trials, tries_smooth, deadlines[1])
    forests = list(while_useful(trials.every_kind_and_rate(deadlines[0]), linear, job.data, rows))
    candidates: list[Candidate] = [*forests, *linear]
    timed_out = bool(time.monotonic() > deadlines[0])
    if tries_smooth and time.monotonic() < deadlines[1]:
        candidates += smooth_candidates(job, rows, candidates, deadlines[1])
        timed_out |= bool(time.monotonic() > deadlines[1])
    return Trials(candidates, max(forests, key=lambda each: each.rate), timed_out)


def _race(
    job: Job,
    rows: np.ndarray,
    leaders: list[Candidate],
    trials: ForestTrials,
    tries_smooth: bool,
    deadline: float,
) -> Trials:
    labels, weights = (
        job.data.labels[rows],
        weights_or_ones(job.data.weights, job.data.n_rows)[rows],
    )

    def paying(among: list[Candidate], factor: float) -> list[Candidate]:
        prices = factor * np.array([_price(each, trials, smooth_models_lead) for each in among])
        votes = [each.stacking_votes() for each in among]
        return [among[k] for k in worth_their_prices(votes, labels, weights, prices)]

    job.progress.begin("Trying forests", None)
    deepest = trials.start("forest", 1, FIRST_VOTES, deadline)
    small = trials.start("large-leaved forest", SMALL_RATE, FIRST_VOTES, deadline)
    running: list[Candidate] = [*leaders, deepest, small]
    smooth = []
    if tries_smooth and time.monotonic() < deadline:
        smooth = smooth_candidates(job, rows, running, deadline, only_if_leading=True)
    smooth_models_lead = len(smooth) > 1
    running = paying([*running, *smooth], EARLY_GAIN)
    if deepest in paying(running, CLEAR_GAIN) and time.monotonic() < deadline:
        kinds = "randomised forest", "large-leaved forest"
        running += [trials.start(kind, 1, FIRST_VOTES, deadline) for kind in kinds]
        running = paying(running, EARLY_GAIN)
    for each in running:
        if isinstance(each, Forest):
            each.grow_to(trials.size_for(each.rate, FULL_VOTES), deadline)
    return Trials(paying(running, 1), deepest, bool(time.monotonic() > deadline))


def _price(candidate: Candidate, trials: ForestTrials, smooth_models_lead: bool) -> float:
    if isinstance(candidate, Smooth):
        return LEADING_SMOOTH_PRICE if smooth_models_lead else HIGH_PRICE
    is_large = isinstance(candidate, Forest) and candidate.rate == trials.highest_rate
    return HIGH_PRICE if is_large else LOW_PRICE
