"""A fitted ensemble that takes a weighted mean of its members' class shares."""

from dataclasses import dataclass

import numpy as np

from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.choice import Device
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.models.ensemble import Ensemble


@dataclass(frozen=True, eq=False)
class Averaged(Ensemble):
    """Members divide their `votes`, which in a plain `Ensemble` go whole to one class."""

    def count_votes(self, device: Device, values: Array, hard: bool = False) -> Array:
        if hard or self.votes is None:
            return super().count_votes(device, values, hard)
        members, features = self._members_on(device), self.transformer.transform(device, values)
        total = device.xp.zeros((len(values), members.n_classes), np.uint64)
        for number, vote in enumerate(self.votes):
            probabilities = device.xp.zeros(total.shape, np.uint32)
            members.part(number, number + 1).add_votes(device, features, probabilities)
            total += probabilities.astype(np.uint64) * np.uint64(vote)
        return (total // np.uint64(VOTE)).astype(np.uint32)
