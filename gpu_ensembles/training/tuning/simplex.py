"""The out-of-bag votes of every mixture of some ensembles, from one pass over each.

The places 0 .. T - 1 of a mixture are cut into one run for each part, and a part fills its run with
its own members of those numbers. The votes of any run are a difference of two cumulative tallies.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise

import numpy as np

from gpu_ensembles.training.bagging import Bagging, OutOfBag


def count_points(n_parts: int, n_steps: int) -> int:
    return math.comb(n_steps + n_parts - 1, n_steps)


@dataclass(frozen=True)
class Simplex:
    """At a point, part j has the places from `stops[cuts[point, j]]` up to the next cut's stop."""

    stops: np.ndarray
    cuts: np.ndarray

    @classmethod
    def regular(cls, n_parts: int, n_members: int, n_steps: int) -> "Simplex":
        inner = combinations_with_replacement(range(n_steps + 1), n_parts - 1)
        cuts = np.array([(0, *each, n_steps) for each in inner])
        return cls(np.arange(n_steps + 1) * n_members // n_steps, cuts)

    @property
    def compositions(self) -> np.ndarray:
        """The number of members, by point and part."""
        return np.diff(self.stops[self.cuts], axis=1)

    def runs(self, point: int) -> list[range]:
        return [range(*ends) for ends in pairwise(self.stops[self.cuts[point]].tolist())]

    def votes(self, point: int, all_counts: Sequence[np.ndarray]) -> np.ndarray:
        """A mixture's votes, from each part's `cumulative_vote_counts` at the stops."""
        return blend(
            [
                (vote_counts[end] - vote_counts[first], int(self.stops[end] - self.stops[first]))
                for vote_counts, (first, end) in zip(
                    all_counts, pairwise(self.cuts[point]), strict=True
                )
                if end > first
            ]
        )


def blend(parts: Iterable[tuple[np.ndarray, int]]) -> np.ndarray:
    """Out-of-bag tallies, each scaled row by row to its number of members, and added.

    A part on small samples has more of its members out of bag, and would otherwise have a say
    here that it does not have on new rows.
    """
    scaled = (_scaled(vote_counts, n_members) for vote_counts, n_members in parts)
    total = next(scaled)
    for votes in scaled:
        total += votes
    return total


def _scaled(vote_counts: np.ndarray, n_members: int) -> np.ndarray:
    votes = vote_counts.astype(np.float32)
    votes *= (n_members / np.maximum(np.einsum("rc->r", votes), 1))[:, None]
    return votes


def cumulative_vote_counts(
    bagging: Bagging, stops: Sequence[int] | np.ndarray, rows: np.ndarray | None
) -> np.ndarray:
    """[stop, row, class]: the out-of-bag votes of the members from the first stop up to each."""
    bagger, members = bagging.bagger, bagging.members()
    out_of_bag = OutOfBag(bagger, rows)
    all_counts = np.zeros((len(stops), len(out_of_bag.rows), members.n_classes), np.uint32)
    for stop, run in enumerate(pairwise(stops), 1):
        for numbers in bagger.batches(range(*run), bagging.rate):
            bags = bagger.draw(numbers, bagging.rate)
            out_of_bag.count(members.part(numbers.start, numbers.stop), bags)
        all_counts[stop] = out_of_bag.vote_counts()
    return all_counts
