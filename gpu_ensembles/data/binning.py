"""Bins an encoded table into one byte per cell, which is all that trees see."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gpu_ensembles.data.bin_edges import (
    N_BINS,
    Variant,
    category_variants,
    count_codes,
    number_variants,
)
from gpu_ensembles.data.sorted_columns import map_tiles
from gpu_ensembles.device.arrays import Array, flat_layout
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.intrinsics import LANES, count_lanes_below
from gpu_ensembles.device.kernels import at, signed, twin

# The fields of a row of `Binner.recipes`; `Recipe` in binning.cu has the same.
SOURCE, TABLE_START, TABLE_LENGTH, MISSING_BIN, FIRST_BIN, IS_LOOKUP = range(6)
# This many rows stay in the cache while each of their columns is binned.
ROW_TILE = 128


@dataclass(frozen=True, eq=False)
class Binner:
    """Maps floats to bins. An input column may give several binned columns, one for each `Variant`.

    `recipes` has a row for each binned column, with the fields above. Its edges or lookup table are
    a slice of `tables`.
    """

    recipes: np.ndarray
    tables: np.ndarray

    @classmethod
    def fit(cls, cpu: Cpu, values: Array, n_categories: Sequence[int]) -> Self:
        """Find the bins of `values`, on a GPU if they are there.

        `n_categories` is 0 for a column whose values are ordered.
        """
        is_ordered = np.equal(n_categories, 0)
        numbers = iter(map_tiles(cpu, number_variants, values, np.flatnonzero(is_ordered)))
        counted = iter(map_tiles(cpu, count_codes, values, np.flatnonzero(~is_ordered)))
        per_source = [
            category_variants(next(counted), count) if count else next(numbers)
            for count in n_categories
        ]
        if not any(per_source):
            per_source[0] = [Variant(np.empty(0), 0)]
        recipes, tables, start = [], [], 0
        for source, variants in enumerate(per_source):
            for each in variants:
                size = len(each.table)
                recipes.append(
                    (source, start, size, each.missing_bin, each.first_bin, each.is_lookup)
                )
                tables.append(each.table)
                start += size
        return cls(np.array(recipes, np.int64), np.concatenate(tables))

    @classmethod
    def of_edges(cls, edges: Array) -> Self:
        """A binner with one row of ascending `edges` for each column. No value may be missing."""
        n_columns, n_edges = edges.shape
        recipes = np.zeros((n_columns, IS_LOOKUP + 1), np.int64)
        recipes[:, SOURCE], recipes[:, TABLE_LENGTH] = np.arange(n_columns), n_edges
        recipes[:, TABLE_START] = recipes[:, SOURCE] * n_edges
        return cls(recipes, edges.astype(np.float64).ravel())

    @property
    def n_outputs(self) -> int:
        return len(self.recipes)

    @property
    def sources(self) -> np.ndarray:
        """The input column of each binned column."""
        return self.recipes[:, SOURCE]

    def transform(self, device: Device, values: Array) -> Array:
        """The bins in row-major order, so that one cache line serves many of a node's features."""
        bins = device.xp.empty((len(values), self.n_outputs), np.uint8)
        recipes = device.put(self.recipes), device.put(self.tables)
        for rows, piece in device.pieces(values):
            layout = flat_layout(piece)
            device.run(bin_values, len(piece), self.n_outputs, *layout, *recipes, bins[rows])
        return bins

    def check(self, n_sources: int) -> None:
        """Raise ValueError if a loaded recipe would make the kernels read astray, or disagree."""
        recipes, tables = self.recipes, self.tables
        if recipes.dtype != np.int64 or recipes.shape[1:] != (6,) or len(recipes) == 0:
            raise ValueError("the binning recipes have the wrong shape or type")
        if tables.dtype != np.float64 or tables.ndim != 1 or not np.isfinite(tables).all():
            raise ValueError("the bin edges are not a list of finite numbers")
        if not recipes.flags.c_contiguous:
            raise ValueError("the binning recipes are not stored row by row")
        limits = (n_sources - 1, len(tables), len(tables), N_BINS - 1, 1, 1)
        ends = recipes[:, TABLE_START] + recipes[:, TABLE_LENGTH]
        if (recipes < 0).any() or (recipes > limits).any() or ends.max() > len(tables):
            raise ValueError("a binning recipe points outside its arrays")
        # The CPU searches at most LANES runs of LANES edges, and not in the order of the GPU.
        for start, length in recipes[recipes[:, IS_LOOKUP] == 0][:, [TABLE_START, TABLE_LENGTH]]:
            edges = tables[start : start + length]
            if length >= N_BINS or (edges[1:] < edges[:-1]).any():
                raise ValueError("a column's bin edges are too many, or out of order")


@twin(cell_nanoseconds=2)
def bin_values(
    first_row: int,
    end_row: int,
    n_columns: int,
    values: np.ndarray,
    row_step: int,
    source_step: int,
    recipes: np.ndarray,
    tables: np.ndarray,
    bins: np.ndarray,
) -> None:
    pivots = np.empty(LANES, np.float64)
    for tile in range(first_row, end_row, ROW_TILE):
        rows = range(at(tile), at(min(tile + ROW_TILE, end_row)))
        for column in range(at(n_columns)):
            start, length = recipes[column, TABLE_START], recipes[column, TABLE_LENGTH]
            missing_bin, first_bin = recipes[column, MISSING_BIN], recipes[column, FIRST_BIN]
            corner = at(recipes[column, SOURCE] * source_step)
            if recipes[column, IS_LOOKUP]:
                for row in rows:
                    cell = values[corner + row * at(row_step)]
                    known = 0 <= cell < length
                    bins[row, column] = (
                        signed(tables[start + signed(cell)]) if known else missing_bin
                    )
                continue
            # Two vector comparisons search the edges: with the last of each run, then within it.
            run = -(-length // LANES)
            for lane in range(LANES):
                last = (lane + 1) * run - 1
                pivots[lane] = tables[at(start + last)] if 0 <= last < length else np.inf
            for row in rows:
                cell = values[corner + row * at(row_step)]
                found = count_lanes_below(pivots, 0, cell)
                if run > 1:
                    found = min(found * run, length - LANES)
                    found += count_lanes_below(tables, start + found, cell)
                bins[row, column] = missing_bin if cell != cell else first_bin + found
