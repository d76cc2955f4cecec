"""Voting for members that are evaluated by matrix products: kernel models and networks."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.choice import Device
from gpu_ensembles.learners.members import VOTE, Members

# Takes a block's members (a slice or indices), its rows, and those members' outputs on those rows.
UseBlock: TypeAlias = Callable[[Any, slice, Any], None]


def count_outputs(n_classes: int) -> int:
    """Number of outputs that a member needs. Of two classes, the second determines the first."""
    return 1 if n_classes == 2 else n_classes


class BlockMembers(Members):
    """Members whose outputs are computed for a block of members and rows at a time."""

    @abstractmethod
    def _for_each_block(self, device: Device, features: Array, use: UseBlock) -> None:
        """Call `use` on every block. No two threads may have the same row."""

    @abstractmethod
    def _predict(self, outputs: Any) -> Array:
        """The predicted classes of a block, [member, row]."""

    @abstractmethod
    def _soft_votes(self, outputs: Any) -> Array | None:
        """The probabilities of a block times VOTE, as uint32 [member, class, row].

        With two classes the first may be left out. Members that cast hard votes return None.
        """

    def add_votes(
        self,
        device: Device,
        features: Array,
        vote_counts: Array,
        draws: Array | None = None,
        units: Array | None = None,
    ) -> None:
        classes = device.xp.arange(self.n_classes, dtype=np.int16)[-count_outputs(self.n_classes) :]

        def add(members: Any, rows: slice, outputs: Any) -> None:
            votes, scale = self._soft_votes(outputs), 1
            if votes is None:
                votes, scale = self._predict(outputs)[:, None] == classes[:, None], VOTE
            n_voters = len(votes)
            if draws is not None and units is not None:
                if isinstance(members, slice):
                    out_of_bag = draws[members].take(units[rows], axis=1) == 0
                else:
                    out_of_bag = draws[members[:, None], units[rows]] == 0
                votes *= out_of_bag[:, None]
                n_voters = out_of_bag.sum(axis=0, dtype=np.uint32)
            totals = votes.sum(axis=0, dtype=np.uint32).T * np.uint32(scale)
            vote_counts[rows, -totals.shape[1] :] += totals
            if totals.shape[1] < self.n_classes:
                vote_counts[rows, 0] += n_voters * np.uint32(VOTE) - totals[:, 0]

        self._for_each_block(device, features, add)

    def predictions(self, device: Device, features: Array) -> Array:
        predictions = device.xp.empty((len(self), len(features)), np.int16)

        def predict(members: Any, rows: slice, outputs: Any) -> None:
            predictions[members, rows] = self._predict(outputs)

        self._for_each_block(device, features, predict)
        return predictions
