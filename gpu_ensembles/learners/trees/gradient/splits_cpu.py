"""Choosing a tree's splits on the CPU: depth first, so that the histograms stay in the cache.

A histogram is flat [bin, column, lane], and holds running sums over the bins. Only the smaller
child's is built; the other's is the difference. With a = H_left + l2 and b = H_right + l2, a split
gains sum_k (G_left,k b - G_right,k a)^2 / (a b (a + b)): the usual gain, in a form that needs one
division and loses no digits. Of equal gains, the first cell wins.

`lanes` is a tuple whose length, and nothing else, tells the compiler the width of a cell.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.intrinsics import add_lanes, load_lanes, prefetch_row
from gpu_ensembles.device.kernels import at, compiled, inlined, signed
from gpu_ensembles.learners.trees.gradient.layout import (
    COLUMN,
    IMPORTANCE,
    L2,
    MAX_DEPTH,
    MIN_GAIN,
    MIN_HESSIAN,
    MULTIPLIER,
    N_COARSE_BINS,
    N_SAMPLED,
    OFFSET,
    sample_scale,
)
from gpu_ensembles.learners.trees.nodes import MAX_SCORE_LEAVES

f32 = np.float32
LAST_CELL = 2**31 - 1
PREFETCHED_ROWS = 12
# What one cell of the sample costs at one depth, and the least work of a depth that threads share.
CELL_SECONDS, MIN_SHARED_SECONDS = 4e-10, 4e-4


@inlined
def _build(
    histogram: np.ndarray, rows: np.ndarray, cells: np.ndarray, statistics: np.ndarray, lanes: tuple
) -> None:
    n_picks, n_lanes = at(cells.shape[1]), at(len(lanes))
    stride = n_picks * n_lanes
    for cell in range(at(len(histogram))):
        histogram[cell] = 0
    for i in range(len(rows)):
        prefetch_row(cells, signed(rows[at(min(i + PREFETCHED_ROWS, len(rows) - 1))]))
        row = at(rows[at(i)])
        amounts = load_lanes(statistics, row * n_lanes, lanes)
        for j in range(n_picks):
            add_lanes(histogram, cells[row, j] * stride + j * n_lanes, amounts)
    for start in range(at(0), at(len(histogram)) - stride, stride):
        for cell in range(start, start + stride, n_lanes):
            add_lanes(histogram, cell + stride, load_lanes(histogram, cell, lanes))


@inlined
def _best_split(histogram: np.ndarray, l2: np.float32, min_hessian: int, lanes: tuple) -> int:
    """The bits of the highest gain, followed by 32 that are LAST_CELL less its cell."""
    n_lanes, best = len(lanes), 0
    totals = load_lanes(histogram, at(len(histogram) - n_lanes), lanes)
    if totals[0] < 2 * min_hessian:
        return 0
    for cell in range(len(histogram) // n_lanes):
        left = histogram[at(cell * n_lanes)]
        right = np.int32(totals[0] - left)
        a, b, square = f32(left) + l2, f32(right) + l2, f32(0)
        for lane in range(1, n_lanes):
            gradient = histogram[at(cell * n_lanes + lane)]
            difference = f32(gradient) * b - f32(np.int32(totals[lane] - gradient)) * a
            square += difference * difference
        gain = f32(square / (a * b * (a + b))).view(np.int32)
        gain = gain if min(left, right) >= np.int32(min_hessian) else np.int32(0)
        best = max(best, signed(gain) << 32 | LAST_CELL - cell)
    return best


@inlined
def _partition(rows: np.ndarray, spare: np.ndarray, cells: np.ndarray, j: int, limit: int) -> int:
    """Put the rows that go left first, without a branch, and return their number."""
    n_left = n_right = at(0)
    for i in range(at(len(rows))):
        row = rows[i]
        goes_right = at(signed(cells[row, at(j)]) > limit)
        rows[n_left] = spare[n_right] = row
        n_left, n_right = n_left + at(1) - goes_right, n_right + goes_right
    for i in range(n_right):
        rows[n_left + i] = spare[i]
    return signed(n_left)


@compiled
def _root_histogram(
    order: np.ndarray, cells: np.ndarray, statistics: np.ndarray, lanes: tuple, span: tuple
) -> np.ndarray:
    histogram = np.empty(N_COARSE_BINS * cells.shape[1] * len(lanes), np.int32)
    for row in range(*span):
        order[row] = row
    _build(histogram, order[span[0] : span[1]], cells, statistics, lanes)
    return histogram


@compiled
def _grow_subtree(
    order: np.ndarray,
    spare: np.ndarray,
    cells: np.ndarray,
    statistics: np.ndarray,
    lanes: tuple,
    picks: np.ndarray,
    penalties: np.ndarray,
    total_importance: int,
    rules: np.ndarray,
    gains: np.ndarray,
    spans: np.ndarray,
    frontier: np.ndarray,
    max_depth: int,
    root_depth: int,
    end_depth: int,
    root: int,
) -> None:
    """Split from `root` down to `end_depth`. `frontier` has the histograms at both ends."""
    scale, size = sample_scale(total_importance), frontier.shape[1]
    l2, min_gain = penalties[L2] * scale + f32(1), penalties[MIN_GAIN] * scale
    min_hessian = signed(min(penalties[MIN_HESSIAN] * scale, f32(2**30))) + 1
    histograms = np.empty((end_depth - root_depth + 1, size), np.int32)
    nodes, depths = np.empty(MAX_DEPTH + 1, np.int64), np.empty(MAX_DEPTH + 1, np.int64)
    for cell in range(size):
        histograms[0, cell] = frontier[root, cell]
    nodes[0], depths[0], n_waiting = root, root_depth, 1
    while n_waiting:
        n_waiting -= 1
        node, depth, histogram = nodes[n_waiting], depths[n_waiting], histograms[n_waiting]
        if depth == end_depth:
            for cell in range(size):
                frontier[node, cell] = histogram[cell]
            continue
        best = _best_split(histogram, l2, min_hessian, lanes)
        gain = np.int32(best >> 32).view(f32)
        if gain <= min_gain:
            continue
        limit, j = divmod(LAST_CELL - (best & LAST_CELL), len(picks))
        threshold = (256 * limit + 255 - picks[j, OFFSET]) // picks[j, MULTIPLIER]
        rules[node], gains[node] = picks[j, COLUMN] << 8 | threshold, gain / scale
        if depth + 1 == max_depth:
            continue
        start, end = spans[node, 0], spans[node, 1]
        middle = start + _partition(order[start:end], spare[start:end], cells, j, limit)
        left, right = node + (1 << depth), node + (2 << depth)
        spans[left, 0], spans[left, 1], spans[right, 0], spans[right, 1] = (
            start,
            middle,
            middle,
            end,
        )
        smaller, larger = (left, right) if 2 * middle <= start + end else (right, left)
        built = histograms[n_waiting + 1]
        _build(built, order[spans[smaller, 0] : spans[smaller, 1]], cells, statistics, lanes)
        for cell in range(size):
            histogram[cell] -= built[cell]
        nodes[n_waiting], nodes[n_waiting + 1] = larger, smaller
        depths[n_waiting] = depths[n_waiting + 1] = depth + 1
        n_waiting += 2


@dataclass
class CpuSplitter:
    """Splits the samples in `cells` and `statistics`, which have one for each chain."""

    cpu: Cpu
    cells: np.ndarray
    statistics: np.ndarray
    penalties: np.ndarray
    max_depth: int

    def __post_init__(self) -> None:
        _, capacity, n_picks = self.cells.shape
        n_lanes = self.statistics.shape[2]
        self._lanes, self._orders = (0,) * n_lanes, tuple(np.empty((2, capacity), np.uint32))
        # Threads share the nodes of the first depths, until there are subtrees enough for all.
        is_shared = (
            self.cpu.n_threads > 1 and capacity * n_picks * CELL_SECONDS > MIN_SHARED_SECONDS
        )
        n_shared = min(self.cpu.n_threads.bit_length(), self.max_depth - 1) if is_shared else 0
        self._depths = [*range(n_shared + 1), self.max_depth]
        self._frontier = np.empty((2 << n_shared, N_COARSE_BINS * n_picks * n_lanes), np.int32)
        self._spans = np.zeros((MAX_SCORE_LEAVES, 2), np.int64)

    def split(
        self, picks: np.ndarray, totals: np.ndarray, rules: np.ndarray, gains: np.ndarray
    ) -> None:
        """Write a tree for each chain into `rules`, which are all LEAF so far, and `gains`."""
        cpu, spans = self.cpu, self._spans
        for chain, own in enumerate(totals.tolist()):
            sample = self.cells[chain], self.statistics[chain], self._lanes
            n_rows = min(own[N_SAMPLED], len(sample[0]))
            seconds = n_rows * picks.shape[1] * CELL_SECONDS
            build = partial(_root_histogram, self._orders[0], *sample)
            first, *others = cpu.map(build, cpu.split(n_rows, seconds), seconds)
            self._frontier[1], spans[1, 1], spans[2:] = sum(others, first), n_rows, 0
            tree = picks[chain], self.penalties, own[IMPORTANCE], rules[chain], gains[chain]
            arguments = *self._orders, *sample, *tree, spans, self._frontier, self.max_depth
            for depth, end in zip(self._depths, self._depths[1:], strict=False):
                sizes = {
                    node: spans[node, 1] - spans[node, 0] for node in range(1 << depth, 2 << depth)
                }
                roots = sorted(filter(sizes.get, sizes), key=sizes.__getitem__, reverse=True)
                cpu.map(
                    partial(_grow_subtree, *arguments, depth, end), roots, seconds * (end - depth)
                )
