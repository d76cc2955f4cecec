"""A fitted ensemble that takes a weighted mean of its members' probabilities."""

from dataclasses import dataclass

import numpy as np

from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.choice import Device
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.models.vote_counts import weighted_sum


@dataclass(frozen=True, eq=False)
class Averaged(Ensemble):
    """Weighted soft voting: P = sum(votes[k] * P_k) / sum(votes). An `Ensemble`'s is hard."""

    def count_votes_on(self, device: Device, features: Array, hard: bool = False) -> Array:
        if hard or self.votes is None:
            return super().count_votes_on(device, features, hard)
        members = self._members_on(device)

        def count(number: int) -> Array:
            counts = device.xp.zeros((len(features), members.n_classes), np.uint32)
            members.part(number, number + 1).add_votes(device, features, counts)
            return counts

        return weighted_sum((vote / VOTE, count(k)) for k, vote in enumerate(self.votes.tolist()))
