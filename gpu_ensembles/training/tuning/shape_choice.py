"""Choosing vote-boosting's shape by cross-validation.

Out-of-bag votes would not do: a large shape keeps disputed rows in nearly every sample, so the
rows that it is scored on differ from a small shape's.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.data.weights import weights_or_ones
from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.training.bagging import Bagger
from gpu_ensembles.training.boosting import Boosting
from gpu_ensembles.training.emphasis import BetaEmphasis, fixed_log
from gpu_ensembles.training.folds import NO_FOLD, assign_folds, count_folds_to_run
from gpu_ensembles.training.sampling import Sampler
from gpu_ensembles.training.scoring import ScoredRows, Scoring
from gpu_ensembles.training.tuning.racing import Race

# Nearest to plain bagging first, which is how ties are settled.
SHAPES = (1.0, 1.5, 0.75, 0.5, 2.5, 0.25, 5.0, 0.1, 10.0, 20.0, 40.0)
N_FOLDS = 5
# Significantly worse shapes are dropped after these fractions of the rounds. Shapes far from 1
# need many rounds to show their worth, so a lower score alone is not enough.
STAGES = (1 / 8, 1 / 4, 1 / 2, 1)
MIN_ROUNDS = 20
# Every chain has vote counts of rows by classes.
VOTE_CELLS = 2**28


@dataclass(frozen=True)
class _Chains:
    """Boosted ensembles, one for each shape and fold, in a form that can be sent to workers."""

    bagger: Bagger
    emphasis: BetaEmphasis
    streams: np.ndarray
    n_draws: int
    rows: np.ndarray | None
    n_rounds: int = 0

    def only(self, chains: np.ndarray) -> "_Chains":
        return replace(self, emphasis=self.emphasis.only(chains), streams=self.streams[chains])

    def grown_to(self, n_rounds: int) -> "_Chains":
        bagger = self.bagger
        if bagger.executor is None:
            boosting = Boosting(bagger, self.emphasis, self.n_draws, self.streams, self.rows)
            boosting.n_rounds = self.n_rounds
            while boosting.n_rounds < n_rounds:
                boosting.grow_round()
            return replace(self, n_rounds=n_rounds)
        runs = bagger.executor.divide(len(self.streams))
        first, *rest = bagger.executor.map(bagger.device, _grow_on_worker, (self, n_rounds), runs)
        bagger.progress.advance(n_rounds - self.n_rounds)
        return replace(self, emphasis=first.followed_by(rest), n_rounds=n_rounds)


def _grow_on_worker(task: tuple[_Chains, int], run: range) -> BetaEmphasis:
    chains, n_rounds = task
    return chains.only(np.array(run)).grown_to(n_rounds).emphasis


def count_draws(rate: float, n_rows: int) -> int:
    return max(1, round(rate * n_rows))


def choose_shape(
    bagger: Bagger, data: TrainingSet, scoring: Scoring, n_rounds: int, rate: float = 1
) -> tuple[float, dict[float, float]]:
    """The best shape, and each one's score at the last stage that it reached."""
    max_rows = VOTE_CELLS // (N_FOLDS * len(SHAPES) * data.n_classes)
    device = bagger.device
    chosen = ScoredRows.for_choosing(data, bagger.seed).thinned(bagger.seed + 1, max_rows)
    groups = data.groups if data.groups is None or chosen.rows is None else data.groups[chosen.rows]
    folds = assign_folds(chosen.labels, chosen.weights, groups, N_FOLDS, bagger.seed)
    if folds.max() < 1:
        raise ValueError('shape="auto" needs two groups with a weight above zero; give a number.')
    n_present = int((folds != NO_FOLD).sum())
    n_run = count_folds_to_run(folds, N_FOLDS)
    rows = np.flatnonzero((folds != NO_FOLD) & (folds < n_run))
    weights = weights_or_ones(chosen.weights, len(folds))
    priors = device.put(fixed_log(weights * (folds != np.arange(n_run)[:, None])))

    # Chain `index * n_run + fold` is for `shapes[index]`.
    shapes, streams = list(SHAPES), np.tile(np.arange(n_run), len(SHAPES))
    chain_shapes, priors = np.repeat(shapes, n_run).tolist(), priors[device.put(streams)]
    bagger = replace(bagger, sampler=Sampler(device, chosen.labels))
    chains = _Chains(
        bagger,
        BetaEmphasis(device, chain_shapes, priors, data.n_classes, n_rounds),
        streams + 1,
        count_draws(rate, n_present - len(rows) // n_run),
        chosen.rows,
    )
    held_out = device.put(folds[rows]), device.put(rows)
    race: Race[float] = Race(chosen.take(rows), scoring)

    bagger.progress.begin("Choosing the shape", n_rounds)
    for fraction in STAGES:
        chains = chains.grown_to(min(n_rounds, math.ceil(max(fraction * n_rounds, MIN_ROUNDS))))
        for index, shape in enumerate(shapes):
            race.enter(shape, to_host(chains.emphasis.vote_counts[index * n_run :][held_out]))
        ranking = race.ranking(shapes)
        kept = [not race.is_significantly_worse(shape, ranking[0]) for shape in shapes]
        if sum(kept) == 1:
            break
        chains = chains.only(np.flatnonzero(np.repeat(kept, n_run)))
        shapes = [shape for shape, goes_on in zip(shapes, kept, strict=True) if goes_on]
    return ranking[0], dict(sorted(race.scores.items()))
