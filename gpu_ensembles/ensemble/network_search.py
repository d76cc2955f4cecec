"""Searching networks' settings on a few samples, each scored on the rows that it leaves out."""

import numpy as np

from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.ensemble.bagging import Bagger, OutOfBag
from gpu_ensembles.ensemble.progress import Progress
from gpu_ensembles.ensemble.sampling import Bags, Sampler
from gpu_ensembles.ensemble.scoring import ScoredRows, Scoring, vote_shares
from gpu_ensembles.learners.mlp.learner import NetworkLearner, Setting


def search_settings(
    learner: NetworkLearner,
    sampler: Sampler,
    rate: float,
    scored: ScoredRows,
    scoring: Scoring,
    seed: int,
    n_searches: int,
    progress: Progress,
) -> list[Setting]:
    """Each search's winner among the learner's settings; of equals, the earliest.

    Networks are cheap together and dear one by one, so the whole grid is trained at once.
    """
    bagger, grid = Bagger(learner.device, sampler, learner, seed), learner.settings
    out_of_bag = OutOfBag(bagger, scored.rows)
    keys = random_keys(seed, "searches", np.arange(n_searches).repeat(len(grid)))
    progress.begin("Searching for the networks' settings", len(keys))
    scores, before = [], out_of_bag.tally().copy()
    for numbers in bagger.batches(range(len(keys)), rate):
        own_keys = keys[numbers.start : numbers.stop]
        bags = sampler.draw(own_keys, rate)
        networks = learner.fit_each(bags.samples, own_keys, [grid[k % len(grid)] for k in numbers])
        for k in range(len(numbers)):
            out_of_bag.count(networks.part(k, k + 1), Bags(bags.samples, bags.draws[k : k + 1]))
            after = out_of_bag.tally().copy()
            scores.append(_score(scored, after - before, scoring))
            before = after
        progress.advance(len(numbers))
    by_search = np.nan_to_num(scores, nan=-np.inf).reshape(n_searches, len(grid))
    return [grid[winner] for winner in by_search.argmax(axis=1)]


def _score(scored: ScoredRows, tally: np.ndarray, scoring: Scoring) -> float:
    """By default minus the Brier score: one network's accuracy on wrong labels is mostly luck."""
    if scoring is not None:
        return scored.score(tally, scoring)
    tally, labels, weights = scored.voted(tally)
    if len(tally) == 0:
        return np.nan
    misses = vote_shares(tally)
    misses[np.arange(len(labels)), labels] -= 1
    return -float(np.einsum("r,rc,rc->", weights, misses, misses) / weights.sum())
