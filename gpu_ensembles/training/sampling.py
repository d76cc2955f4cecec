"""Which rows a member sees.

The sampler draws units: single rows, or whole groups. With replacement, a unit is drawn in
proportion to its mean weight. What remains of a row's weight (its ratio to that mean, or all of it
without replacement) is its scale, which the learner applies.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from gpu_ensembles.data.samples import MAX_SAMPLE_WEIGHT, Samples
from gpu_ensembles.data.weights import weights_or_ones
from gpu_ensembles.device.arrays import Array, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.gpu import WARP
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.training.draws import TILE, count_sampled, draw_units, gather_sampled

# The fixed-point value of the largest row scale, where the sample's total allows it.
MAX_SCALE = 2**16


@dataclass(frozen=True)
class Bags:
    """`draws[member, unit]` is how often the unit was drawn: at 0 it is out of the bag."""

    draws: Array
    gather: Callable[[], Samples]

    @cached_property
    def samples(self) -> Samples:
        """Listed only when asked for, since counting votes needs just the draws."""
        return self.gather()


class Sampler:
    """Draws samples of one table. Rows of weight zero count as absent."""

    def __init__(
        self,
        device: Device,
        labels: np.ndarray,
        weights: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        replace: bool = True,
    ) -> None:
        self.device = device
        self.replace = replace
        self.n_rows = len(labels)
        self.labels = device.put(labels)
        self.n_units = self.n_drawable = self.n_rows
        # The kernels read an empty array as the plain case: equal chances, rows as units, scale 1.
        self._cumulative = device.xp.empty(0, np.int64)
        self._units = self._scales = device.xp.empty(0, np.int32)
        self._row_scales: np.ndarray | None = None
        self._largest_unit = self._mean_unit = 1.0
        self._oversampled: tuple[np.ndarray, np.ndarray] | None = None
        if weights is not None or groups is not None:
            self._arrange_units(weights_or_ones(weights, self.n_rows), groups)

    def _arrange_units(self, weights: np.ndarray, groups: np.ndarray | None) -> None:
        present = weights > 0
        groups = np.arange(self.n_rows) if groups is None else groups
        sizes = np.bincount(groups, present)
        drawable = sizes > 0
        self.n_drawable = int(drawable.sum())
        # Units that cannot be drawn share the last number.
        self.n_units = self.n_drawable + 1
        numbers = np.where(drawable, np.cumsum(drawable) - 1, self.n_drawable)
        units = numbers[groups].astype(np.int32)
        self._units = self.device.put(units)
        chances = np.ones(self.n_drawable)
        if self.replace:
            chances = np.bincount(groups, weights)[drawable] / sizes[drawable]
        scales = weights / np.append(chances, 1)[units]
        scales /= scales.max()
        totals = np.bincount(units, scales)[: self.n_drawable]
        self._largest_unit = totals.max()
        self._mean_unit = np.average(totals, weights=chances)
        if chances.min() < chances.max():
            ticks = np.ceil(chances / chances.sum() * 2.0**52).astype(np.int64)
            self._cumulative = self.device.put(np.cumsum(ticks))
        if scales[present].min() < 1 - 1 / MAX_SCALE:
            self._row_scales = scales
        elif not present.all():
            self._scales = self.device.put(present.astype(np.int32))

    def oversample(self, rows: np.ndarray, chances: np.ndarray) -> None:
        """Give these rows, with their groups, these extra probabilities of being in a sample."""
        units, firsts = np.unique(to_host(self.units_of(self.device.put(rows))), return_index=True)
        self._oversampled = units, chances[firsts]

    def units_of(self, rows: Array) -> Array:
        """The column of `Bags.draws` for each of these rows."""
        return self._units[rows] if len(self._units) else rows

    def n_draws(self, rate: float) -> int:
        return max(1, round(rate * self.n_drawable))

    def out_of_bag_fraction(self, rate: float) -> float:
        return math.exp(-rate) if self.replace else 1 - rate

    def expected_rows(self, rate: float) -> float:
        """About how many distinct rows a sample holds."""
        return max(1, self.n_rows * (1 - self.out_of_bag_fraction(rate)))

    def draw(self, keys: np.ndarray, rate: float) -> Bags:
        """A sample for each key."""
        return self._draw(keys, self.n_draws(rate), self._cumulative, 0)

    def resample(self, keys: np.ndarray, weights: Array, n_draws: int) -> Samples:
        """For each key, a bootstrap sample of rows by its own row of int64 weights."""
        return self._draw(keys, n_draws, self.device.xp.cumsum(weights), self.n_rows).samples

    def _draw(self, keys: np.ndarray, n_draws: int, cumulative: Array, step: int) -> Bags:
        """Member k draws by the running sums of weights from `cumulative[k * step]` on."""
        device, xp, n_members = self.device, self.device.xp, len(keys)
        scales = self._fixed_point_scales(n_draws)
        draws = xp.zeros((n_members, self.n_units), np.int32)
        population = (
            self.n_units,
            self.n_drawable,
            int(self.replace),
            cumulative,
            len(cumulative),
            step,
        )
        device.run(draw_units, n_members, n_draws, device.put(keys), *population, draws)
        if self._oversampled is not None:
            units, chances = self._oversampled
            randoms = np.stack([random_keys(key, "favoured", units) for key in keys.tolist()])
            columns, is_in = device.put(units), device.put(randoms < chances * 2.0**64)
            draws[:, columns] = xp.maximum(draws[:, columns], is_in)
        return self._bags(draws, scales)

    def leave_out(self, units: range) -> Bags:
        """For each of these units, the sample of all the others."""
        xp = self.device.xp
        draws = xp.arange(self.n_units) != xp.arange(units.start, units.stop)[:, None]
        return self._bags(draws.astype(np.int32), self._fixed_point_scales(self.n_drawable))

    def _bags(self, draws: Array, scales: Array) -> Bags:
        return Bags(draws, partial(self._gather, draws, scales))

    def _gather(self, draws: Array, scales: Array) -> Samples:
        device, xp = self.device, self.device.xp
        tiles_each = -(-self.n_rows // TILE)
        n_tiles = len(draws) * tiles_each
        table = self.n_rows, self.n_units, draws, self._units, len(self._units), scales, len(scales)
        sizes = xp.zeros(n_tiles + 1, np.int64)
        device.run(count_sampled, n_tiles, WARP, *table, sizes[1:])
        starts = xp.cumsum(sizes)
        offsets = np.ascontiguousarray(to_host(starts[::tiles_each]))
        entries = xp.empty(int(offsets[-1]), np.uint64)
        device.run(gather_sampled, n_tiles, WARP, *table, self.labels, starts, entries)
        return Samples(entries, offsets)

    def _fixed_point_scales(self, n_draws: int) -> Array:
        # A sample's total is random. By Bernstein's inequality it stays below the second bound in
        # all but one of 1e13 samples.
        total = min(
            n_draws * self._largest_unit, 1.5 * n_draws * self._mean_unit + 50 * self._largest_unit
        )
        # Half of the range is left for rounding tiny scales up to 1.
        largest = min(MAX_SCALE, MAX_SAMPLE_WEIGHT // 2 / total)
        if largest < 1:
            raise ValueError(
                f"A sample of {n_draws:,} draws is past the limit of about a billion rows per "
                "member; lower sampling_rate."
            )
        if self._row_scales is None:
            return self._scales
        # With replacement a row's weight is also multiplied by its draws.
        largest = min(largest, MAX_SCALE / 16) if self.replace else largest
        return self.device.put(np.ceil(self._row_scales * largest).astype(np.int32))
