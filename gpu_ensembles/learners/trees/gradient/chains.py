"""Chains of boosted trees on one table, which advance together round by round."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from gpu_ensembles.device.arrays import Array, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.gpu import Gpu
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.device.intrinsics import TILE
from gpu_ensembles.learners.trees.gradient.gradients import update_gradients
from gpu_ensembles.learners.trees.gradient.layout import LOSS, N_COARSE_BINS, UNIT
from gpu_ensembles.learners.trees.gradient.leaves import RUN_TILES, sum_by_leaf, take_newton_steps
from gpu_ensembles.learners.trees.gradient.row_sampling import sample_rows
from gpu_ensembles.learners.trees.gradient.splits_cpu import CpuSplitter
from gpu_ensembles.learners.trees.gradient.splits_gpu import GpuSplitter
from gpu_ensembles.learners.trees.nodes import LEAF, MAX_SCORE_LEAVES

# Splits are judged on this many signed sums of the classes' gradients (Iosipoi and Vakhrushev
# 2022), so a histogram costs the same for any number of classes.
SKETCH_SIZE = 3
MAX_GROWN_RATE = 0.3
# A smaller sample could be several times its expected size, and overflow the histograms.
MIN_SAMPLE = 32
# The noise matrix's entries keep products clear of the subnormal numbers.
MIN_FLIP_CHANCE = 1e-9
# Penalties stay low enough for the products in a gain to be finite.
MAX_PENALTY = 2.0**40


@dataclass(frozen=True)
class TiledTable:
    """`bins` is [tile, column, row], and the others [tile, row]. Rows of weight 0 fill the last.

    `weights` are at most 1. `top_bins`, on the host, is each column's highest bin.
    """

    bins: Array
    labels: Array
    weights: Array
    folds: Array
    top_bins: np.ndarray
    mean_weight: float

    @classmethod
    def of(
        cls, device: Device, bins: Array, labels: np.ndarray, weights: np.ndarray, folds: np.ndarray
    ) -> Self:
        (n_rows, n_columns), n_tiles = bins.shape, -(-len(bins) // TILE)
        tiles, n_whole = device.xp.zeros((n_tiles, n_columns, TILE), np.uint8), n_rows // TILE
        tiles[:n_whole] = (
            bins[: n_whole * TILE].reshape(n_whole, TILE, n_columns).transpose(0, 2, 1)
        )
        tiles[n_whole:, :, : n_rows % TILE] = bins[n_whole * TILE :].T

        def tiled(values: np.ndarray, dtype: type) -> Array:
            return device.put(np.pad(values.astype(dtype), (0, -n_rows % TILE)).reshape(-1, TILE))

        weights = weights / weights.max()
        by_row = tiled(labels, np.int16), tiled(weights, np.float32), tiled(folds, np.uint8)
        top_bins = to_host(tiles.max(axis=0).max(axis=1)).astype(np.int32)
        return cls(tiles, *by_row, top_bins, float(weights.sum() / np.count_nonzero(weights)))


@dataclass(frozen=True)
class TreeRules:
    """The penalties count in rows of mean weight. `sample_size` is 0 to take all the rows.

    The learning rate grows by `rate_growth` in every round, up to MAX_GROWN_RATE.
    """

    learning_rate: float
    max_depth: int
    l2: float
    min_hessian: float
    min_gain: float
    sample_size: int
    n_picks: int
    noise_matrix: np.ndarray
    rate_growth: float = 0.0

    def rate_in(self, number: int) -> float:
        grown = min(self.learning_rate + number * self.rate_growth, MAX_GROWN_RATE)
        return max(self.learning_rate, grown)

    def capacity(self, table: TiledTable) -> int:
        """A sample outgrows this less than once in 1e13 rounds, and then loses the excess."""
        size = max(self.sample_size, MIN_SAMPLE) if self.sample_size else table.labels.size
        return min(table.labels.size, size + 8 * math.isqrt(size) + 32)


class Chain(NamedTuple):
    """It never sees the labels of `fold`, and splits only on `columns`."""

    key: int
    fold: int
    intercepts: np.ndarray
    columns: np.ndarray


class Rounds(NamedTuple):
    """Host arrays of [round, chain, ...]: see `layout.py`. `losses` are sums, after each round."""

    rules: np.ndarray
    gains: np.ndarray
    values: np.ndarray
    losses: np.ndarray


def chain_bytes(table: TiledTable, rules: TreeRules) -> int:
    """The working memory of one chain."""
    histograms = (16 * N_COARSE_BINS * rules.n_picks) << rules.max_depth
    by_row = table.labels.size * (5 + 12 * len(rules.noise_matrix))
    return by_row + rules.capacity(table) * (rules.n_picks + 24) + histograms


class Chains:
    """A chain's trees depend on nothing but its own fields, the table and the rules."""

    def __init__(
        self, device: Device, table: TiledTable, rules: TreeRules, chains: Sequence[Chain]
    ) -> None:
        self.device, self.table, self.rules, self.chains = device, table, rules, chains
        xp, n_chains, n_tiles = device.xp, len(chains), len(table.bins)
        intercepts = np.array([chain.intercepts for chain in chains], np.float32)
        self.n_rounds, self._n_outputs = 0, (n_outputs := intercepts.shape[1])
        self._folds = device.put(np.array([chain.fold for chain in chains], np.uint8))
        matrix = rules.noise_matrix.clip(MIN_FLIP_CHANCE * (rules.noise_matrix > 0))
        self._matrix = device.put(np.ascontiguousarray(matrix, np.float32))
        penalties = np.array([rules.l2, rules.min_hessian, rules.min_gain]) * table.mean_weight
        self._penalties = device.put((penalties.clip(0, MAX_PENALTY) * UNIT).astype(np.float32))

        self._scores = xp.zeros((n_chains, n_tiles, n_outputs, TILE), np.float32)
        self._gradients = xp.empty((n_chains, n_tiles, n_outputs, 2, TILE), np.int32)
        self._importances = xp.empty((n_chains, n_tiles, TILE), np.int32)
        self._leaves = xp.zeros((n_chains, n_tiles, TILE), np.uint8)
        self._sums = xp.zeros((n_chains * n_outputs * MAX_SCORE_LEAVES, 2), np.int64)
        capacity, n_lanes = rules.capacity(table), 1 + (1 if n_outputs == 1 else SKETCH_SIZE)
        self._cells = xp.empty((n_chains, capacity, rules.n_picks), np.uint8)
        self._statistics = xp.empty((n_chains, capacity, n_lanes), np.int32)
        kind: Any = GpuSplitter if isinstance(device, Gpu) else CpuSplitter
        sample = self._cells, self._statistics
        self._splitter = kind(device, *sample, self._penalties, rules.max_depth)

        # The intercepts go in as a tree of one leaf.
        self._totals = xp.zeros((n_chains, 3), np.int64)
        self._add_tree(device.put(intercepts[..., None].repeat(MAX_SCORE_LEAVES, 2)), self._totals)

    def advance(self, n_rounds: int) -> Rounds:
        """Grow a tree for each chain, this many times. A GPU is waited for only at the end."""
        device, xp, shape = self.device, self.device.xp, (n_rounds, len(self.chains))
        numbers = range(self.n_rounds, self.n_rounds + n_rounds)
        drawn = zip(*(self._draw(chain, numbers) for chain in self.chains), strict=True)
        keys, picks, lanes = (device.put(np.stack(each, axis=1)) for each in drawn)
        rules = xp.full((*shape, MAX_SCORE_LEAVES), LEAF, np.int32)
        gains = xp.zeros((*shape, MAX_SCORE_LEAVES), np.float32)
        values = xp.empty((*shape, self._n_outputs, MAX_SCORE_LEAVES), np.float32)
        totals = xp.zeros((*shape, 3), np.int64)
        for k in range(n_rounds):
            self._sample(keys[k], picks[k], lanes[k])
            self._splitter.split(picks[k], self._totals, rules[k], gains[k])
            self._find_values(picks[k], rules[k], self.rules.rate_in(numbers[k]), values[k])
            self._totals = totals[k]
            self._add_tree(values[k], self._totals)
        self.n_rounds += n_rounds
        unit = float(UNIT) * self.table.mean_weight
        losses = to_host(totals)[..., LOSS] / unit
        return Rounds(to_host(rules), to_host(gains) / unit, to_host(values), losses)

    def _draw(self, chain: Chain, rounds: range) -> tuple[np.ndarray, ...]:
        """For each round: the key of its sample, its columns, and the classes' lanes.

        A column's bins are merged down to N_COARSE_BINS at an offset that changes every round. So
        histograms stay small, and the trees together can still use every threshold.
        """

        def keys(purpose: str, width: int) -> np.ndarray:
            positions = range(rounds.start * width, rounds.stop * width)
            return random_keys(chain.key, purpose, positions).reshape(-1, width)

        n_picks = self.rules.n_picks
        chosen = np.argsort(keys("columns", len(chain.columns)))[:, :n_picks]
        columns = chain.columns[np.sort(chosen)]
        multipliers = 256 * (N_COARSE_BINS - 1) // self.table.top_bins.clip(N_COARSE_BINS - 1)
        picks = columns, multipliers[columns], keys("offsets", n_picks) >> np.uint64(56)
        randoms = keys("sketch", self._n_outputs)
        lanes = (1 + np.argsort(randoms) % SKETCH_SIZE) * np.where(randoms & np.uint64(1), 1, -1)
        stacked = np.stack([field.astype(np.int32) for field in picks], axis=2)
        return keys("rows", 1)[:, 0], stacked, lanes.astype(np.int32)

    def _run(self, kernel: Any, n_items: int, *arguments: Any) -> None:
        self.device.run(kernel, n_items, len(self.chains) * TILE, *arguments)

    def _sample(self, keys: Array, picks: Array, lanes: Array) -> None:
        bins, size = self.table.bins, self.rules.sample_size
        rows = bins, bins.shape[1], self._n_outputs, self._gradients, self._importances
        drawing = keys, size and max(size, MIN_SAMPLE), picks, picks.shape[1], lanes
        _, capacity, n_lanes = self._statistics.shape
        sample = n_lanes, capacity, self._cells, self._statistics, self._totals
        self._run(sample_rows, len(bins), *rows, *drawing, *sample)

    def _find_values(self, picks: Array, rules: Array, rate: float, values: Array) -> None:
        bins, n_outputs, sums = self.table.bins, self._n_outputs, self._sums
        rows = len(bins), bins, bins.shape[1], n_outputs, picks, rules, self._gradients
        self._run(sum_by_leaf, -(-len(bins) // RUN_TILES), *rows, self._leaves, sums)
        steps = self._penalties, np.float32(rate), sums, values.reshape(-1)
        self.device.run(take_newton_steps, len(self.chains) * n_outputs, MAX_SCORE_LEAVES, *steps)

    def _add_tree(self, values: Array, totals: Array) -> None:
        table = self.table
        rows = self._n_outputs, table.labels, table.weights, table.folds, self._folds, self._matrix
        results = self._scores, self._gradients, self._importances, totals
        self._run(update_gradients, len(table.bins), *rows, self._leaves, values, *results)
