"""Counting hard votes from predictions: each member's class for each row, as int16."""

import numpy as np

from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.kernels import at, twin
from gpu_ensembles.learners.members import VOTE


def add_predictions(
    device: Device,
    predictions: Array,
    vote_counts: Array,
    draws: Array | None = None,
    units: Array | None = None,
    weights: np.ndarray | None = None,
) -> None:
    """As `Members.add_votes`. `weights` are the members' votes in fixed point, by default whole."""
    n_members, n_rows = predictions.shape
    votes = np.full(n_members, VOTE, np.uint32) if weights is None else weights
    bags = bag_arguments(device, draws, units)
    arguments = predictions, device.put(votes), vote_counts.shape[1], *bags, vote_counts
    device.run(count_predictions, n_rows, n_members, *arguments)


def bag_arguments(device: Device, draws: Array | None, units: Array | None) -> tuple[Array, ...]:
    """The (draws, n_units, units) that kernels take. With n_units = 0, every member votes."""
    if draws is None:
        return device.xp.empty((0, 0), np.int32), 0, device.xp.empty(0, np.int32)
    return draws, draws.shape[1], units


@twin(cell_nanoseconds=1)
def count_predictions(
    first_row: int,
    end_row: int,
    n_members: int,
    predictions: np.ndarray,
    votes: np.ndarray,
    n_classes: int,
    draws: np.ndarray,
    n_units: int,
    units: np.ndarray,
    vote_counts: np.ndarray,
) -> None:
    for member in range(n_members):
        for row in range(at(first_row), at(end_row)):
            votes_here = n_units == 0 or draws[member, at(units[row])] == 0
            vote_counts[row, at(predictions[member, row])] += votes[member] * votes_here
