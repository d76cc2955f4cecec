"""Measures how close two rows are, and how unlikely that is by chance."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpu_ensembles.data.edge_rows import stratified_rows
from gpu_ensembles.device.arrays import Array, flat_layout, is_readable_in_place, spans_of, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.kernels import Twin, at, inlined, twin

MIN_SAMPLED_ROWS, MAX_SAMPLED_ROWS, SAMPLED_CELLS = 64, 1024, 2**20
# Two cells are "apart" if they differ by over APART standard deviations, or in category. An ignored
# column, such as a timestamp, has IGNORED_WEIGHT in the distance. closeness.cu has both too.
APART, IGNORED_WEIGHT = 0.6, 0.002
# The bits of evidence lost for each column that is apart. One with many categories names an entity,
# such as a product, so a difference there suggests another case and costs more.
APART_BITS, ENTITY_APART_BITS, MANY_CATEGORIES = 8, 64, 32
# A column is volatile, like a timestamp, if it is apart in over this fraction of the known copies.
VOLATILE_FRACTION = 0.25
GATHERED_CELLS = 2**22


@dataclass(frozen=True)
class ColumnProfile:
    """Statistics of each column, from a sorted `sample` in which missing values are infinity.

    `inverse_scales` convert a difference to standard deviations, and are infinite for categories.
    `resolutions` are the smallest steps between values, in standard deviations and at most 1. A
    column counts in the distance by its `weights`, and costs `penalties` bits when apart.
    """

    sample: np.ndarray
    inverse_scales: np.ndarray
    resolutions: np.ndarray
    penalties: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, values: Array, n_categories: tuple[int, ...]) -> Self:
        size = np.clip(SAMPLED_CELLS // values.shape[1], MIN_SAMPLED_ROWS, MAX_SAMPLED_ROWS)
        size, counts = min(size, len(values)), np.array(n_categories)
        rows = stratified_rows(len(values), size, "profile")
        sample = np.sort(to_host(values[rows]).T.astype(np.float64, order="C"))
        scales, is_missing = _standard_deviations(sample), np.isnan(sample)
        sample[is_missing] = np.inf
        inverse_scales = np.where(
            (counts == 0) & (scales > 1e-300), 1 / scales.clip(1e-300), np.inf
        )
        with np.errstate(invalid="ignore", over="ignore"):
            steps = np.diff(sample) * inverse_scales[:, None]
        resolutions = steps.min(axis=1, where=steps > 0, initial=1).clip(1 / size**2)
        penalties = np.where(counts > MANY_CATEGORIES, ENTITY_APART_BITS, APART_BITS).astype(float)
        return cls(sample, inverse_scales, resolutions, penalties, np.ones(len(sample)))

    @property
    def max_ignored(self) -> int:
        return (len(self.sample) >= 3) + (len(self.sample) >= 5)

    @property
    def max_apart(self) -> int:
        return self.max_ignored + len(self.sample) // 6

    def ignoring_volatile(self, first: np.ndarray, second: np.ndarray) -> Self:
        """A profile that ignores the columns in which these pairs of copies are often apart."""
        with np.errstate(invalid="ignore", over="ignore"):
            is_apart = abs(first.astype(np.float64) - second) * self.inverse_scales > APART
        is_volatile = is_apart.mean(axis=0) > VOLATILE_FRACTION
        penalties = self.penalties - APART_BITS * is_volatile
        return replace(self, penalties=penalties, weights=np.where(is_volatile, IGNORED_WEIGHT, 1))

    def distances(
        self, device: Device, values: Array, pairs: np.ndarray, n_ignored: int
    ) -> np.ndarray:
        """Each pair's mean of min(|a - b| / sd, 1) over the columns; infinite if many are apart.

        The `n_ignored` largest terms, at most two, count only with IGNORED_WEIGHT.
        """
        constants = *map(device.put, (self.inverse_scales, self.weights)), self.max_apart, n_ignored
        return _over_pairs(device, measure_distances, values, pairs, constants)

    def evidence(self, device: Device, values: Array, pairs: np.ndarray) -> np.ndarray:
        """Each pair's evidence in bits: the sum of -log2 P(a random cell is as close) over columns.

        A column that is apart subtracts its penalty instead. This is the match weight of record
        linkage (Fellegi and Sunter, 1969), which assumes independent columns.
        """
        arrays = self.inverse_scales, self.resolutions, self.penalties, self.sample
        constants = *map(device.put, arrays), self.sample.shape[1], self.max_apart
        return _over_pairs(device, weigh_evidence, values, pairs, constants)


def _standard_deviations(ordered: np.ndarray) -> np.ndarray:
    """The standard deviation of each sorted row, winsorised at 1% and ignoring NaN."""
    n_known = (~np.isnan(ordered)).sum(axis=1, keepdims=True)
    ends = np.hstack([n_known // 100, n_known - 1 - n_known // 100])
    low, high = np.take_along_axis(ordered, ends, axis=1).T[:, :, None]
    cells = np.ma.masked_invalid(np.where(low < high, ordered.clip(low, high), ordered))
    # Dividing by the largest size first keeps the squares finite.
    sizes = abs(cells).max(axis=1).filled(0).clip(1e-300)
    return (cells / sizes[:, None]).std(axis=1).filled(0) * sizes


def _over_pairs(
    device: Device, kernel: Twin, values: Array, pairs: np.ndarray, constants: tuple[Array, ...]
) -> np.ndarray:
    """Run a kernel on `pairs`, row numbers of shape (n_pairs, 2), for one float32 each."""
    results, n_columns = device.xp.empty(len(pairs), np.float32), values.shape[1]
    in_place = is_readable_in_place(values)
    for span in spans_of(len(pairs), 1 + (len(pairs) if in_place else GATHERED_CELLS // n_columns)):
        table, rows = values, pairs[span].astype(np.int64).ravel()
        if not in_place:
            table, rows = values[rows], np.arange(len(rows))
        arguments = *flat_layout(table), device.put(rows), *constants, results[span]
        device.run(kernel, len(rows) // 2, n_columns, *arguments)
    return to_host(results)


@inlined
def _cell(values: np.ndarray, position: int) -> float:
    value = np.float64(values[at(position)])
    return np.inf if np.isnan(value) else value


@inlined
def _term_of(first: float, second: float, inverse_scale: float) -> float:
    """One column's term of the distance: the difference in standard deviations."""
    return 0.0 if first == second else abs(first - second) * inverse_scale


@inlined
def _count_below(ordered: np.ndarray, limit: float, or_equal: bool) -> int:
    place, length = 0, len(ordered)
    while length > 0:
        half = (length + 1) >> 1
        value = ordered[at(place + half - 1)]
        place += half * (value <= limit if or_equal else value < limit)
        length >>= 1
    return place


@twin(cell_nanoseconds=4)
def measure_distances(
    first_pair: int,
    end_pair: int,
    n_columns: int,
    values: np.ndarray,
    row_step: int,
    column_step: int,
    rows: np.ndarray,
    inverse_scales: np.ndarray,
    weights: np.ndarray,
    max_apart: int,
    n_ignored: int,
    distances: np.ndarray,
) -> None:
    for pair in range(first_pair, end_pair):
        one, other = rows[2 * pair] * row_step, rows[2 * pair + 1] * row_step
        total, largest, second, n_apart = 0.0, 0.0, 0.0, 0
        for column in range(n_columns):
            offset = column * column_step
            term = _term_of(
                _cell(values, one + offset), _cell(values, other + offset), inverse_scales[column]
            )
            n_apart += term > APART
            if n_apart > max_apart:
                break
            term = min(term, 1.0) * weights[column]
            total += term
            largest, second = max(largest, term), max(second, min(largest, term))
        ignored = (n_ignored > 0) * largest + (n_ignored > 1) * second
        distance = (total - ignored) / (n_columns - n_ignored) + IGNORED_WEIGHT * ignored
        distances[pair] = distance if n_apart <= max_apart else np.inf


@twin(cell_nanoseconds=40)
def weigh_evidence(
    first_pair: int,
    end_pair: int,
    n_columns: int,
    values: np.ndarray,
    row_step: int,
    column_step: int,
    rows: np.ndarray,
    inverse_scales: np.ndarray,
    resolutions: np.ndarray,
    penalties: np.ndarray,
    sample: np.ndarray,
    n_sampled: int,
    max_apart: int,
    evidence: np.ndarray,
) -> None:
    for pair in range(first_pair, end_pair):
        bits, n_apart = 0.0, 0
        for column in range(n_columns):
            one = _cell(values, rows[2 * pair] * row_step + column * column_step)
            other = _cell(values, rows[2 * pair + 1] * row_step + column * column_step)
            term = _term_of(one, other, inverse_scales[column])
            if term > APART:
                bits, n_apart = bits - penalties[column], n_apart + 1
                continue
            # Count the sampled cells that are about as close, on either side.
            reach = 1.5 * abs(one - other) if term else 0.0
            count = _count_below(sample[column], max(one, other) + reach, True)
            count -= _count_below(sample[column], min(one, other) - reach, False)
            chance = max(count, 1) / n_sampled
            # So few cells may be these rows' own copies. The difference then estimates the chance.
            if count <= 2 + n_sampled // 100:
                chance = min(chance, max(2 * term, resolutions[column]))
            bits -= np.log2(chance)
        evidence[pair] = bits if n_apart <= max_apart else -np.inf
