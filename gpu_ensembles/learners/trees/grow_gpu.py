"""Growing trees on a GPU: all the trees of a batch advance a level at a time.

The work queues stay on the device; the host reads five counters a level. `growth.cuh` describes
the records, and each `.cu` file its own kernels.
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


class Level(NamedTuple):
    """The nodes of one depth by size, and the chunks of the large ones."""

    small: Array
    medium: Array
    large: Array
    chunks: Array


class _Batch:
    def __init__(
        self, gpu: Gpu, bins: Array, samples: Samples, keys: np.ndarray, rules: GrowthRules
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
        n_affordable = min(HISTOGRAM_BYTES, gpu.free_bytes() // 8) // (4 * node_cells)
        wanted = min(max(n_entries // BLOCKS_WANTED, LARGE_ROWS[0]), LARGE_ROWS[1])
        self.large_rows = max(wanted, n_entries // (n_affordable + 1))
        self.max_large = n_entries // (self.large_rows + 1)
        self.counted = xp.zeros(self.max_large * node_cells, np.int32)
        self.decisions = xp.empty((self.max_large, 2), np.int64)

        # One warp to a node gives the most throughput, but a small batch waits on latency.
        self.small_rows = SMALL_ROWS if n_entries >= SMALL_BATCH else 0
        self.max_nodes = n_entries // (TINY_ROWS + 1)

    def _new_level(self) -> Level:
        xp = self.gpu.xp
        small, medium = xp.empty((2, self.max_nodes, TASK_FIELDS), np.int32)
        large = xp.empty((self.max_large, TASK_FIELDS), np.int32)
        chunks = xp.empty((len(self.buffers[0]) // self.large_rows + self.max_large, 2), np.int32)
        return Level(small, medium, large, chunks)

    def grow(self) -> None:
        """Tiny nodes wait until their list is nearly full, which spares most levels a launch."""
        gpu, n_trees = self.gpu, len(self.samples)
        max_tiny = len(self.buffers[0]) // 8
        tiny = gpu.xp.empty((max_tiny + 2 * self.max_nodes + n_trees, TASK_FIELDS), np.int32)
        lengths, levels = gpu.xp.zeros(5, np.int32), (self._new_level(), self._new_level())
        level_lengths, bounds = lengths[1:], (TINY_ROWS, self.small_rows, self.large_rows)
        queues = [as_arguments((tiny, *level, lengths, *bounds)) for level in levels]
        gpu.launch_over(LEVEL, "queue_roots", n_trees, (*queues[0], self.offsets, n_trees))
        for depth in itertools.count():
            n_tiny, *sizes = lengths.get().tolist()
            if n_tiny > max_tiny or not any(sizes):
                n_blocks = -(-n_tiny * WARP // SUBTREE_BLOCK)
                arguments = *self.growth, tiny, n_tiny
                gpu.launch(SUBTREES, "grow_subtrees", n_blocks, SUBTREE_BLOCK, arguments)
                lengths.fill(0)
            else:
                level_lengths.fill(0)
            if not any(sizes):
                return
            self._split_level(levels[depth % 2], sizes, queues[1 - depth % 2])

    def _split_level(self, level: Level, sizes: list[int], queues: tuple[Any, ...]) -> None:
        n_small, n_medium, n_large, n_chunks = sizes

        def search(name: str, n_blocks: int, *arguments: Any, n_warps: int = self.n_warps) -> None:
            values = *self.growth, *arguments
            self.gpu.launch(
                LEVEL, name, n_blocks, n_warps * WARP, values, n_warps * self.warp_bytes
            )

        search("split_medium", n_medium, *queues, level.medium)
        search("split_medium", n_small, *queues, level.small, n_warps=1)
        search("count_large", n_chunks, level.large, level.chunks, self.large_rows, self.counted)
        search("decide_large", n_large, level.large, self.counted, self.decisions)
        arguments = *self.growth, *queues, level.large, level.chunks, self.decisions
        self.gpu.launch(LEVEL, "partition_large", n_chunks, BLOCK, arguments)

    def assemble(self) -> Trees:
        gpu, xp, n_trees = self.gpu, self.gpu.xp, len(self.samples)
        n_entries = len(self.buffers[0])
        leaves_so_far = xp.cumsum(self.starts_leaf, dtype=np.int32)
        mixed_so_far = xp.cumsum(self.starts_mixed, dtype=np.int32)
        lasts = self.offsets[1:] - 1
        through_tree = to_host(xp.stack([leaves_so_far[lasts], mixed_so_far[lasts]]))
        leaf_offsets, probability_offsets = np.pad(through_tree.astype(np.int64), ((0, 0), (1, 0)))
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
        gains = to_host(self.gains.sum(axis=0)).astype(np.int64)
        return Trees(nodes, node_offsets, probabilities_of(weights), probability_offsets, gains)


def grow_on_gpu(
    gpu: Gpu, bins: Array, samples: Samples, keys: np.ndarray, rules: GrowthRules
) -> Trees:
    batch = _Batch(gpu, bins, samples, keys, rules)
    batch.grow()
    return batch.assemble()
