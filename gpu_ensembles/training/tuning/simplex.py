"""The out-of-bag votes of every mixture of some ensembles, from one pass over each.

The member numbers 0 .. T - 1 of a mixture are cut into one range for each ensemble, which supplies
its own members of those numbers. The votes of a range are a difference of two cumulative counts.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise

import numpy as np

from gpu_ensembles.training.bagging import Bagging, OutOfBag


def count_points(n_ensembles: int, n_steps: int) -> int:
    return math.comb(n_steps + n_ensembles - 1, n_steps)


@dataclass(frozen=True)
class Simplex:
    """At a point, ensemble j has the members from `stops[cuts[point, j]]` to the next cut."""

    stops: np.ndarray
    cuts: np.ndarray

    @classmethod
    def regular(cls, n_ensembles: int, n_members: int, n_steps: int) -> "Simplex":
        inner = combinations_with_replacement(range(n_steps + 1), n_ensembles - 1)
        cuts = np.array([(0, *each, n_steps) for each in inner])
        return cls(np.arange(n_steps + 1) * n_members // n_steps, cuts)

    @property
    def compositions(self) -> np.ndarray:
        """The number of members, by point and ensemble."""
        return np.diff(self.stops[self.cuts], axis=1)

    def runs(self, point: int) -> list[range]:
        return [range(*ends) for ends in pairwise(self.stops[self.cuts[point]].tolist())]

    def votes(self, point: int, all_counts: Sequence[np.ndarray]) -> np.ndarray:
        """A mixture's votes, from each ensemble's `cumulative_vote_counts` at the stops."""
        spans = zip(all_counts, pairwise(self.cuts[point]), strict=True)
        return blend(
            (counts[end] - counts[first], int(self.stops[end] - self.stops[first]))
            for counts, (first, end) in spans
            if end > first
        )


def blend(ensembles: Iterable[tuple[np.ndarray, int]]) -> np.ndarray:
    """Out-of-bag vote counts, each scaled row by row to its number of members, and added.

    An ensemble on small samples has more of its members out of bag, and would otherwise weigh more
    here than it does on new rows.
    """
    scaled = (_scaled(vote_counts, n_members) for vote_counts, n_members in ensembles)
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
    out_of_bag = OutOfBag(bagging.bagger, rows)
    all_counts = np.zeros((len(stops), *out_of_bag.vote_counts().shape), np.uint32)
    for stop, ends in enumerate(pairwise(stops), 1):
        all_counts[stop] = bagging.count(out_of_bag, range(*ends)).vote_counts()
    return all_counts
