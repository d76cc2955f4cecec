"""Sampling a table in pieces: each row's draws depend on its own random number alone.

With replacement that is the Poisson bootstrap. A sample's size is then right on average, and its
rows do not depend on how the table is partitioned.
"""

from dataclasses import dataclass

import numpy as np

from gpu_ensembles.dask.partition import Partition
from gpu_ensembles.data.samples import Samples
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.hashing import random_bits
from gpu_ensembles.device.kernels import compiled, inlined, signed
from gpu_ensembles.training.sampling import Bags, Sampler

# Above this mean the chance of no draw underflows, and the count hardly varies.
MAX_MEAN = 500


@dataclass(frozen=True)
class TableWeights:
    """What a sampler must know of the whole table."""

    n_rows: int
    mean_weight: float
    replace: bool


class PoissonSampler(Sampler):
    """Draws the part of each sample that lies in one partition.

    Weights scale a row's chance. Within a group, or without replacement, they thin the sample.
    """

    def __init__(self, device: Device, partition: Partition, table_weights: TableWeights) -> None:
        super().__init__(device, partition.labels, replace=table_weights.replace)
        self.partition, self.table_weights, self.n_drawable = (
            partition,
            table_weights,
            table_weights.n_rows,
        )

    def draw(self, keys: np.ndarray, rate: float) -> Bags:
        partition, weights, means = self.partition, self.partition.weights, np.array([float(rate)])
        if weights is not None and self.replace and partition.groups is None:
            means, weights = rate / self.table_weights.mean_weight * weights, None
        nothing = np.exp(-means) if self.replace else 1 - means
        draws = np.empty((len(keys), self.n_rows), np.int32)
        _draw_poisson(keys, partition.units, means * self.replace, nothing, draws)

        def gather() -> Samples:
            # A row that is thinned out is still in the bag, since its group is.
            kept = draws.copy()
            if weights is not None:
                _thin(~keys, partition.numbers, weights, kept)
            return self._gather(self.device.put(kept), self._scales)

        return Bags(self.device.put(draws), gather)


@inlined
def _uniform(key: np.uint64, unit: int) -> float:
    return signed(random_bits(key, unit) >> np.uint64(11)) * 2.0**-53


@compiled
def _draw_poisson(
    keys: np.ndarray, units: np.ndarray, means: np.ndarray, nothing: np.ndarray, draws: np.ndarray
) -> None:
    """`nothing` is the chance of no draw. With a mean of zero, there is never a second."""
    step = len(means) > 1
    for member in range(len(keys)):
        for row in range(len(units)):
            mean, chance = means[row * step], nothing[row * step]
            uniform, count = _uniform(keys[member], units[row]) - chance, 0
            while uniform >= 0 and (chance > 0 or count == 0):
                count += 1
                chance *= mean / count
                uniform -= chance
            draws[member, row] = round(min(mean, 2**30)) if mean > MAX_MEAN else count


@compiled
def _thin(keys: np.ndarray, numbers: np.ndarray, weights: np.ndarray, draws: np.ndarray) -> None:
    for member in range(len(keys)):
        for row in range(len(numbers)):
            draws[member, row] *= _uniform(keys[member], numbers[row]) < weights[row]
