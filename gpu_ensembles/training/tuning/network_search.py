"""Searching networks' settings on a few samples, each scored on the rows that it leaves out."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.learners.mlp.learner import NetworkLearner, Setting
from gpu_ensembles.learners.mlp.networks import Networks
from gpu_ensembles.models.vote_counts import vote_probabilities
from gpu_ensembles.training.bagging import Bagger, OutOfBag
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.sampling import Bags
from gpu_ensembles.training.scoring import ScoredRows, Scoring
from gpu_ensembles.training.subsampling import Subsampling
from gpu_ensembles.training.tuning.svm_search import SEARCH_ROWS


def search_settings(
    job: Job, learner: NetworkLearner, sampling: Subsampling, n_searches: int
) -> list[Setting]:
    """Each search's best among the learner's settings. A tie goes to the earlier one.

    A search judges a setting on the rows that its sample leaves out, by the mean vote of all the
    searches' networks that left them out too. Judged alone, networks would be penalised for a
    variance that the ensemble averages away, and too strong a penalty would win.
    """
    sampler, scoring, progress = sampling.sampler(job), sampling.scoring, job.progress
    scored = ScoredRows.for_choosing(job.data, job.seed, SEARCH_ROWS)
    bagger, grid = Bagger(learner.device, sampler, learner, job.seed), learner.settings
    keys = random_keys(job.seed, "searches", range(n_searches))
    progress.begin("Searching for the networks' settings", n_searches * len(grid))
    out_of_bag = OutOfBag(bagger, scored.rows)
    units = sampler.units_of(learner.device.put(out_of_bag.rows))
    left_out: list[np.ndarray] = []
    scores, before = [], out_of_bag.vote_counts().copy()
    for networks, bags in _fit_grid(bagger, learner, keys, sampling.search_rate(job.data)):
        out_of_bag.count(networks, bags)
        left_out += map(np.flatnonzero, to_host(bags.draws[:, units] == 0))
        progress.advance(len(networks))
        if len(left_out) == n_searches:
            after = out_of_bag.vote_counts().copy()
            vote_counts, before = after - before, after
            scores.append([_score(scored.take(own), vote_counts[own], scoring) for own in left_out])
            left_out = []
    return [grid[winner] for winner in np.nan_to_num(scores, nan=-np.inf).argmax(axis=0)]


def _fit_grid(
    bagger: Bagger, learner: NetworkLearner, keys: np.ndarray, rate: float
) -> Iterator[tuple[Networks, Bags]]:
    """A network for each setting and key, in that order, in pieces that hold one setting only.

    Networks are much faster to fit together, so a batch spans as many settings as it can.
    """
    for numbers in bagger.batches(range(len(learner.settings) * len(keys)), rate):
        picks, searches = np.divmod(numbers, len(keys))
        bags = bagger.sampler.draw(keys[searches], rate)
        settings = [learner.settings[pick] for pick in picks]
        networks = learner.fit_each(bags.samples, keys[searches], settings)
        ends = np.flatnonzero(np.diff(picks, append=-1)) + 1
        for first, end in pairwise([0, *ends.tolist()]):
            yield networks.part(first, end), replace(bags, draws=bags.draws[first:end])


def _score(scored: ScoredRows, vote_counts: np.ndarray, scoring: Scoring) -> float:
    """By default minus the Brier score, which is the mean over the rows of sum_c (p_c - [c = y])^2.

    Accuracy would not do, since on wrong labels its small differences are luck.
    """
    if scoring is not None:
        return scored.score(vote_counts, scoring)
    vote_counts, labels, weights = scored.voted(vote_counts)
    if len(vote_counts) == 0:
        return np.nan
    residuals = vote_probabilities(vote_counts)
    residuals[np.arange(len(labels)), labels] -= 1
    return -float(np.einsum("r,rc,rc->", weights, residuals, residuals) / weights.sum())
