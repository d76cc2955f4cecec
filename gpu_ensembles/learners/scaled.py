"""Standardised features, for learners that measure distances or take gradients."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.arrays import Array, module_of, spans_of, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.learners.estimator_inputs import IS_MISSING, VALUE, Numbers

# Means and standard deviations come from evenly spaced rows, about this many cells in all.
FITTING_CELLS = 2**23
# In standard deviations. One outlier must not overflow a squared distance.
MAX_Z_SCORE = 30
# A feature has heavy tails above this kurtosis. A normal's is 3, and an exponential's 9.
HEAVY_KURTOSIS = 12
MAX_RATIO = 1e30


@dataclass(frozen=True, eq=False)
class Scaled:
    """`Numbers` as C-ordered float32: values are standardised, and indicators only centred.

    A few outliers would set the scale and crowd the rest together. So a feature with heavy
    tails, which has a positive `widths`, first becomes arsinh((value - median) / width).
    """

    numbers: Numbers
    widths: np.ndarray
    centres: np.ndarray
    spreads: np.ndarray

    @classmethod
    def fit(cls, device: Device, data: TrainingSet) -> Self:
        xp, step = device.xp, max(1, data.values.size // FITTING_CELLS)
        values = device.put(data.values[::step])
        numbers = Numbers.fit(values, data.n_categories, keep_missing=False)
        cells = numbers.transform(device, values).astype(np.float64)
        is_value = numbers.kinds == VALUE
        centres, spreads, kurtoses = _moments(cells)
        widths = np.zeros(numbers.n_outputs)
        for feature in np.flatnonzero(is_value & (kurtoses > HEAVY_KURTOSIS)).tolist():
            # Zero deviations, as in sparse counts, are skipped. Halving prevents overflow.
            deviations = abs(cells[:, feature] / 2 - float(numbers.fills[feature]) / 2)
            if len(deviations := deviations[deviations > 0]):
                widths[feature] = min(2 * float(xp.median(deviations)), np.finfo(np.float64).max)
        if widths.any():
            centres, spreads, _ = _moments(_compress_tails(device, cells, numbers.fills, widths))
        return cls(numbers, widths, centres, np.where(is_value & (spreads > 0), spreads, 1))

    @property
    def n_outputs(self) -> int:
        return self.numbers.n_outputs

    def transform(self, device: Device, values: Array) -> Array:
        features = device.xp.empty((len(values), self.n_outputs), np.float32)
        centres, spreads = device.put(self.centres), device.put(self.spreads)
        step = max(1, FITTING_CELLS // self.n_outputs)
        for rows in spans_of(len(values), step):
            cells = self.numbers.transform(device, values[rows])
            cells = _compress_tails(device, cells, self.numbers.fills, self.widths)
            with np.errstate(over="ignore"):
                features[rows] = ((cells - centres) / spreads).clip(-MAX_Z_SCORE, MAX_Z_SCORE)
        return features

    def check(self, n_sources: int) -> None:
        sources, kinds = self.numbers.sources, self.numbers.kinds
        floats = self.numbers.fills, self.widths, self.centres, self.spreads
        if any(array.shape != (len(sources),) for array in (sources, kinds, *floats)):
            raise ValueError("the scaling's arrays differ in shape")
        if sources.dtype.kind != "i" or sources.min() < 0 or sources.max() >= n_sources:
            raise ValueError("the scaling points outside the table")
        if not np.isfinite(floats).all() or self.spreads.min() <= 0 or kinds.min() < IS_MISSING:
            raise ValueError("the scaling holds an impossible number")


def _moments(cells: Array) -> tuple[np.ndarray, ...]:
    """Each column's mean, standard deviation and kurtosis."""
    xp, tiny = module_of(cells), np.finfo(np.float64).tiny
    # Dividing by the largest size first keeps the powers finite.
    sizes = xp.maximum(abs(cells).max(axis=0), tiny)
    cells = cells / sizes
    means = cells.mean(axis=0)
    squares = xp.square(cells - means)
    variances = squares.mean(axis=0)
    kurtoses = xp.square(squares).mean(axis=0) / xp.maximum(variances**2, tiny)
    return to_host(means * sizes), to_host(xp.sqrt(variances) * sizes), to_host(kurtoses)


def _compress_tails(device: Device, cells: Array, medians: np.ndarray, widths: np.ndarray) -> Array:
    heavy = np.flatnonzero(widths > 0)
    if len(heavy) == 0:
        return cells
    cells, columns = cells.astype(np.float64), device.put(heavy)
    with np.errstate(over="ignore"):
        ratios = (cells[:, columns] - device.put(medians[heavy])) / device.put(widths[heavy])
    cells[:, columns] = device.xp.arcsinh(ratios.clip(-MAX_RATIO, MAX_RATIO))
    return cells
