"""Growing trees on a GPU: all the trees of a batch advance a level at a time.

The work queues stay on the device; the host reads only their lengths. `growth.cuh` describes the
records, and each `.cu` file its own kernels.
"""

import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpu_ensembles.data.bin_edges import N_BINS
from gpu_ensembles.data.samples import Samples
from gpu_ensembles.device.arrays import Array, to_host
from gpu_ensembles.device.gpu import BLOCK, WARP, Gpu, as_arguments
from gpu_ensembles.learners.trees.rules import GrowthRules
from gpu_ensembles.learners.trees.trees import Trees, probabilities_of

LEVEL, SUBTREES, ASSEMBLE = (
    Path(__file__).with_name(f"{name}.cu") for name in ("grow_level", "grow_subtrees", "assemble")
)
# The same as in the kernels.
PADDED_BINS = N_BINS + N_BINS // WARP
CLASS_TILE = 4
MAX_WARPS = 8
SUBTREE_BLOCK = 128
TASK_FIELDS = 6

# One warp finishes the whole subtree of a node of up to TINY_ROWS, and splits one of up to
# SMALL_ROWS. A node counts as large, and is spread over several blocks, from a size within
# LARGE_ROWS that gives the card about BLOCKS_WANTED blocks.
TINY_ROWS = WARP
SMALL_ROWS = 256
SMALL_BATCH = 2**21
LARGE_ROWS = (1024, 8192)
BLOCKS_WANTED = 4096
HISTOGRAM_BYTES = 2**28
GAIN_CELLS = 4096
# A level of a small batch takes less time than a wait for it does, so the host launches this many
# between waits. The bound on their lists doubles with each, and spare blocks are not quite free.
LEVELS_AT_ONCE = 4


class Level(NamedTuple):
    """The nodes of one depth by size, and the chunks of the large ones."""

    small: Array
    medium: Array
    large: Array
    chunks: Array


# The counters start with the number of tiny nodes. Then each level has one for each of its lists.
N_LISTS = len(Level._fields)
SMALL, MEDIUM, LARGE, CHUNKS = range(N_LISTS)


def histogram_budget(gpu: Gpu) -> int:
    """The bytes that the histograms of a batch's large nodes may take."""
    return min(HISTOGRAM_BYTES, gpu.free_bytes() // 8)


class _Batch:
    def __init__(
        self,
        gpu: Gpu,
        bins: Array,
        samples: Samples,
        keys: np.ndarray,
        rules: GrowthRules,
        histogram_bytes: int,
    ) -> None:
        xp, limits = gpu.xp, rules.limits
        self.gpu, self.samples, self.n_classes = gpu, samples, limits.n_classes
        n_entries, n_columns = len(samples.entries), bins.shape[1]
        self.offsets = gpu.put(samples.offsets)
        self.buffers = samples.entries, xp.empty(n_entries, np.uint64)
        self.splits, self.leaves = xp.empty((2, n_entries, 4), np.int32)
        self.starts_leaf, self.starts_mixed = xp.zeros((2, n_entries), np.uint8)
        self.gains = xp.zeros((max(1, GAIN_CELLS // n_columns), n_columns), np.uint64)
        self.growth = as_arguments(
            (
                *(*self.buffers, bins, n_columns, gpu.put(keys), self.offsets),
                *(gpu.put(rules.column_orders), *rules.column_orders.shape, *limits),
                *(self.splits, self.leaves, self.starts_leaf, self.starts_mixed),
                *(self.gains, len(self.gains)),
            )
        )

        n_passes = -(-limits.max_features // MAX_WARPS)
        self.n_warps = -(-limits.max_features // n_passes)
        counts_rows = limits.min_samples_leaf > 1
        self.warp_bytes = (min(limits.n_classes, CLASS_TILE) + counts_rows) * PADDED_BINS * 4

        # With many classes or columns, fewer nodes count as large, so that their histograms fit.
        node_cells = limits.max_features * (limits.n_classes + counts_rows) * PADDED_BINS
        n_affordable = histogram_bytes // (4 * node_cells)
        wanted = min(max(n_entries // BLOCKS_WANTED, LARGE_ROWS[0]), LARGE_ROWS[1])
        self.large_rows = max(wanted, n_entries // (n_affordable + 1))
        self.max_large = n_entries // (self.large_rows + 1)
        self.counted = xp.zeros(self.max_large * node_cells, np.int32)
        self.decisions = xp.empty((self.max_large, 2), np.int64)

        # One warp to a node gives the most throughput, but a small batch waits on latency.
        is_small = n_entries < SMALL_BATCH
        self.small_rows = 0 if is_small else SMALL_ROWS
        self.levels_at_once = LEVELS_AT_ONCE if is_small else 1
        self.max_depth = limits.max_depth
        self.max_nodes = n_entries // (TINY_ROWS + 1)
        self.whole_chunks = n_entries // self.large_rows
        # One run of levels counts in one half, starting from the last lengths of the other half.
        self.counters = xp.zeros(1 + 2 * self.levels_at_once * N_LISTS, np.int32)

    def _new_level(self) -> Level:
        xp = self.gpu.xp
        small, medium = xp.empty((2, self.max_nodes, TASK_FIELDS), np.int32)
        large = xp.empty((self.max_large, TASK_FIELDS), np.int32)
        chunks = xp.empty((self.whole_chunks + self.max_large, 2), np.int32)
        return Level(small, medium, large, chunks)

    def _first_counter(self, depth: int) -> int:
        return 1 + (depth - 1) % (2 * self.levels_at_once) * N_LISTS

    def grow(self) -> None:
        """Tiny nodes wait until their list is nearly full, which spares most levels a launch."""
        gpu, n_trees, at_once = self.gpu, len(self.samples), self.levels_at_once
        max_tiny = len(self.buffers[0]) // 8
        tiny = gpu.xp.empty(
            (max_tiny + 2 * at_once * self.max_nodes + n_trees, TASK_FIELDS), np.int32
        )
        levels = self._new_level(), self._new_level()
        bounds = as_arguments((TINY_ROWS, self.small_rows, self.large_rows))

        def queues(depth: int) -> tuple[Any, ...]:
            return tiny, *levels[depth % 2], self.counters, self._first_counter(depth), *bounds

        gpu.launch_over(LEVEL, "queue_roots", n_trees, (*queues(0), self.offsets, n_trees))
        for start in itertools.count(0, at_once):
            counts = self.counters.get().tolist()
            n_tiny, sizes = counts[0], counts[self._first_counter(start) :][:N_LISTS]
            if n_tiny > max_tiny or not any(sizes):
                n_blocks = -(-n_tiny * WARP // SUBTREE_BLOCK)
                arguments = *self.growth, tiny, n_tiny
                gpu.launch(SUBTREES, "grow_subtrees", n_blocks, SUBTREE_BLOCK, arguments)
                if not any(sizes):
                    return
                self.counters[:1].fill(0)
            self.counters[self._first_counter(start + 1) :][: at_once * N_LISTS].fill(0)
            for depth in range(start, min(start + at_once, self.max_depth + 1)):
                self._split_level(depth, levels[depth % 2], sizes, queues(depth + 1))
                sizes = self._bounds_after(sizes)

    def _bounds_after(self, sizes: list[int]) -> list[int]:
        """The most that the next level's lists can hold. No child is larger than its parent."""
        n_nodes = min(2 * sum(sizes[:CHUNKS]), self.max_nodes)
        n_large = min(2 * sizes[LARGE], self.max_large)
        n_chunks = min(sizes[CHUNKS] + sizes[LARGE], self.whole_chunks + n_large)
        return [n_nodes if self.small_rows else 0, n_nodes, n_large, n_chunks]

    def _split_level(
        self, depth: int, level: Level, sizes: list[int], queues: tuple[Any, ...]
    ) -> None:
        first = self._first_counter(depth)

        def launch(name: str, kind: int, *arguments: Any, n_warps: int = self.n_warps) -> None:
            values = *self.growth, self.counters, first + kind, *arguments
            shared_bytes = n_warps * self.warp_bytes
            self.gpu.launch(LEVEL, name, sizes[kind], n_warps * WARP, values, shared_bytes)

        launch("split_medium", MEDIUM, *queues, level.medium)
        launch("split_medium", SMALL, *queues, level.small, n_warps=1)
        launch("count_large", CHUNKS, level.large, level.chunks, self.large_rows, self.counted)
        launch("decide_large", LARGE, level.large, self.counted, self.decisions)
        lists = level.large, level.chunks, self.decisions
        arguments = *self.growth, self.counters, first + CHUNKS, *queues, *lists
        self.gpu.launch(LEVEL, "partition_large", sizes[CHUNKS], BLOCK, arguments)

    def assemble(self) -> Trees:
        gpu, xp, n_trees = self.gpu, self.gpu.xp, len(self.samples)
        n_entries = len(self.buffers[0])
        leaves_so_far = xp.cumsum(self.starts_leaf, dtype=np.int32)
        mixed_so_far = xp.cumsum(self.starts_mixed, dtype=np.int32)
        lasts = self.offsets[1:] - 1
        totals = leaves_so_far[lasts], mixed_so_far[lasts], self.gains.view(np.int64).sum(axis=0)
        *through_tree, gains = np.split(to_host(xp.concatenate(totals)), [n_trees, 2 * n_trees])
        leaf_offsets, probability_offsets = (np.append(0, each) for each in through_tree)
        node_offsets = 2 * leaf_offsets - np.arange(n_trees + 1)

        nodes = xp.empty((int(node_offsets[-1]), 2), np.int32)
        mixed_leaves = xp.empty((int(probability_offsets[-1]), 2), np.int32)
        records = self.splits, self.leaves, self.starts_leaf, leaves_so_far, mixed_so_far
        arguments = n_entries, n_trees, self.offsets, *records, self.n_classes, nodes, mixed_leaves
        gpu.launch_over(ASSEMBLE, "write_nodes", n_entries, arguments)
        weights = xp.zeros((len(mixed_leaves), self.n_classes), np.int32)
        if len(mixed_leaves):
            mixed = n_entries, *self.buffers, mixed_so_far, mixed_leaves, self.n_classes, weights
            gpu.launch_over(ASSEMBLE, "weigh_mixed_leaves", n_entries, mixed)
        return Trees(nodes, node_offsets, probabilities_of(weights), probability_offsets, gains)


def grow_on_gpu(
    gpu: Gpu,
    bins: Array,
    samples: Samples,
    keys: np.ndarray,
    rules: GrowthRules,
    histogram_bytes: int,
) -> Trees:
    batch = _Batch(gpu, bins, samples, keys, rules, histogram_bytes)
    batch.grow()
    return batch.assemble()
