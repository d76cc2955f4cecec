"""How close two rows are, and how unlikely it is that chance made them so."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpu_ensembles.device.arrays import Array, flat_layout, is_readable_in_place, spans_of, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.device.kernels import Twin, at, inlined, twin

MIN_SAMPLED_ROWS, MAX_SAMPLED_ROWS, SAMPLED_CELLS = 64, 1024, 2**20
# Cells are apart beyond this many standard deviations, or if their categories differ. A column that
# is excused, as a timestamp must be, counts for the second number. Both are also in closeness.cu.
APART, EXCUSED_WEIGHT = 0.6, 0.002
# What a column that is apart takes from the evidence. One with many categories names a product or
# a person rather than an export, and so suggests another case.
APART_BITS, NAMED_APART_BITS, MANY_CATEGORIES = 8, 64, 32
# A column in which this fraction of the known copies are apart is a timestamp or the like.
STAMP_FRACTION = 0.25
GATHERED_CELLS = 2**22


@dataclass(frozen=True)
class ColumnProfile:
    """For each column: a sorted `sample` with missing values as infinity, and figures from it.

    `inverse_scales` turn a difference into standard deviations, and are infinite for a category.
    `resolutions` are the smallest steps between values, in standard deviations up to 1.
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
        # One row from each run of rows, at random so that no period of the table matters.
        starts = np.arange(size + 1) * len(values) // size
        rows = starts[:-1] + random_keys(0, "profile", range(size)).view(np.int64) % np.diff(starts)
        sample = np.sort(to_host(values[rows]).T.astype(np.float64, order="C"))
        scales, is_missing = _standard_deviations(sample), np.isnan(sample)
        sample[is_missing] = np.inf
        inverse_scales = np.where(
            (counts == 0) & (scales > 1e-300), 1 / scales.clip(1e-300), np.inf
        )
        with np.errstate(invalid="ignore", over="ignore"):
            steps = np.diff(sample) * inverse_scales[:, None]
        resolutions = steps.min(axis=1, where=steps > 0, initial=1).clip(1 / size**2)
        penalties = np.where(counts > MANY_CATEGORIES, NAMED_APART_BITS, APART_BITS).astype(float)
        return cls(sample, inverse_scales, resolutions, penalties, np.ones(len(sample)))

    @property
    def max_excused(self) -> int:
        return (len(self.sample) >= 3) + (len(self.sample) >= 5)

    @property
    def max_apart(self) -> int:
        return self.max_excused + len(self.sample) // 6

    def with_stamps(self, first: np.ndarray, second: np.ndarray) -> Self:
        """Excuses the columns in which these pairs of copies are often apart."""
        with np.errstate(invalid="ignore", over="ignore"):
            is_apart = abs(first.astype(np.float64) - second) * self.inverse_scales > APART
        is_stamp = is_apart.mean(axis=0) > STAMP_FRACTION
        penalties = self.penalties - APART_BITS * is_stamp
        return replace(self, penalties=penalties, weights=np.where(is_stamp, EXCUSED_WEIGHT, 1))

    def distances(
        self, device: Device, values: Array, pairs: np.ndarray, n_excused: int
    ) -> np.ndarray:
        """The mean difference of each pair of rows in standard deviations; infinite if far.

        A column counts for 1 at most, and the `n_excused` largest (up to two) for next to nothing.
        """
        constants = *map(device.put, (self.inverse_scales, self.weights)), self.max_apart, n_excused
        return _over_pairs(device, measure_distances, values, pairs, constants)

    def evidence(self, device: Device, values: Array, pairs: np.ndarray) -> np.ndarray:
        """-log2 of the chance that a random row is as close, were the columns independent.

        This is the match weight of record linkage (Fellegi and Sunter, 1969).
        """
        arrays = self.inverse_scales, self.resolutions, self.penalties, self.sample
        constants = *map(device.put, arrays), self.sample.shape[1], self.max_apart
        return _over_pairs(device, weigh_evidence, values, pairs, constants)


def _standard_deviations(ordered: np.ndarray) -> np.ndarray:
    """Of sorted rows that end with any NaN. The extremes are drawn in, so that none dominates."""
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
    """`pairs` has two row numbers in each row."""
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
def _gap(first: float, second: float, inverse_scale: float) -> float:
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
    n_excused: int,
    distances: np.ndarray,
) -> None:
    for pair in range(first_pair, end_pair):
        one, other = rows[2 * pair] * row_step, rows[2 * pair + 1] * row_step
        total, largest, second, n_apart = 0.0, 0.0, 0.0, 0
        for column in range(n_columns):
            offset = column * column_step
            gap = _gap(
                _cell(values, one + offset), _cell(values, other + offset), inverse_scales[column]
            )
            n_apart += gap > APART
            if n_apart > max_apart:
                break
            gap = min(gap, 1.0) * weights[column]
            total, largest, second = total + gap, max(largest, gap), max(second, min(largest, gap))
        excused = (n_excused > 0) * largest + (n_excused > 1) * second
        distance = (total - excused) / (n_columns - n_excused) + EXCUSED_WEIGHT * excused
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
            gap = _gap(one, other, inverse_scales[column])
            if gap > APART:
                bits, n_apart = bits - penalties[column], n_apart + 1
                continue
            # A near value could lie on either side, and any smaller gap would have done too.
            reach = 1.5 * abs(one - other) if gap else 0.0
            count = _count_below(sample[column], max(one, other) + reach, True)
            count -= _count_below(sample[column], min(one, other) - reach, False)
            chance = max(count, 1) / n_sampled
            # So few sampled rows may be these rows' own copies, and the gap is the better guide.
            if count <= 2 + n_sampled // 100:
                chance = min(chance, max(2 * gap, resolutions[column]))
            bits -= np.log2(chance)
        evidence[pair] = bits if n_apart <= max_apart else -np.inf
