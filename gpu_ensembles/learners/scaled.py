"""The view for learners that measure distances or take gradients."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.arrays import Array, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.learners.estimator_views import IS_MISSING, VALUE, Numbers

# Means and spreads come from evenly spaced rows, about this many cells in all.
FITTING_CELLS = 2**23
# In standard deviations. One wild cell must not overflow a squared distance.
FARTHEST = 30


@dataclass(frozen=True, eq=False)
class Scaled:
    """`Numbers` as C-ordered float32: values are standardised, and indicators only centred."""

    numbers: Numbers
    centres: np.ndarray
    spreads: np.ndarray

    @classmethod
    def fit(cls, device: Device, data: TrainingSet) -> Self:
        values = device.put(data.values[:: max(1, data.values.size // FITTING_CELLS)])
        numbers = Numbers.fit(values, data.n_categories, keep_missing=False)
        cells = numbers.transform(device, values).astype(np.float64)
        # Dividing by the largest size first keeps the squares finite.
        sizes = device.xp.maximum(abs(cells).max(axis=0), np.finfo(np.float64).tiny)
        centres, spreads = (
            to_host(m(axis=0) * sizes) for m in ((cells / sizes).mean, (cells / sizes).std)
        )
        return cls(numbers, centres, np.where((numbers.kinds == VALUE) & (spreads > 0), spreads, 1))

    @property
    def n_outputs(self) -> int:
        return self.numbers.n_outputs

    def transform(self, device: Device, values: Array) -> Array:
        features = device.xp.empty((len(values), self.n_outputs), np.float32)
        centres, spreads = device.put(self.centres), device.put(self.spreads)
        step = max(1, FITTING_CELLS // self.n_outputs)
        for first in range(0, len(values), step):
            cells = self.numbers.transform(device, values[first : first + step])
            with np.errstate(over="ignore"):
                features[first : first + step] = ((cells - centres) / spreads).clip(
                    -FARTHEST, FARTHEST
                )
        return features

    def check(self, n_sources: int) -> None:
        sources, kinds = self.numbers.sources, self.numbers.kinds
        floats = self.numbers.fills, self.centres, self.spreads
        if any(array.shape != (len(sources),) for array in (sources, kinds, *floats)):
            raise ValueError("the scaling's arrays differ in shape")
        if sources.dtype.kind != "i" or sources.min() < 0 or sources.max() >= n_sources:
            raise ValueError("the scaling points outside the table")
        if not np.isfinite(floats).all() or self.spreads.min() <= 0 or kinds.min() < IS_MISSING:
            raise ValueError("the scaling holds an impossible number")
