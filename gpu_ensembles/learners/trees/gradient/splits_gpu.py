"""Choosing splits on a GPU: a depth at a time for all the chains, with no wait for the host."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.gpu import BLOCK, WARP, Gpu, as_arguments
from gpu_ensembles.learners.trees.gradient.layout import N_COARSE_BINS
from gpu_ensembles.learners.trees.nodes import MAX_SCORE_LEAVES

SOURCE = Path(__file__).with_suffix(".cu")
# The sampled rows that one block takes, and the threads that search one node; as in the kernels.
CHUNK_ROWS, SEARCH_THREADS = 512, 128


@dataclass
class GpuSplitter:
    """The twin of `CpuSplitter`, which states the rules."""

    gpu: Gpu
    cells: Array
    statistics: Array
    penalties: Array
    max_depth: int

    def __post_init__(self) -> None:
        xp, (n_chains, capacity, n_picks) = self.gpu.xp, self.cells.shape
        n_lanes = self.statistics.shape[2]
        self._orders = list(xp.empty((2, n_chains, capacity), np.int32))
        self._histograms = xp.empty(
            (1 << self.max_depth, n_chains, n_lanes, N_COARSE_BINS, n_picks), np.int32
        )
        self._nodes = xp.zeros((n_chains, MAX_SCORE_LEAVES, 4), np.int32)
        self._shape = as_arguments((n_chains, capacity, n_picks, n_lanes, self.max_depth))

    def split(self, picks: Array, totals: Array, rules: Array, gains: Array) -> None:
        n_chains, capacity, n_picks = self.cells.shape
        n_chunks = n_chains * -(-capacity // CHUNK_ROWS)
        launch, histograms = self.gpu.launch, self._histograms
        histograms.fill(0)
        for depth in range(self.max_depth):
            level = *self._shape, np.int64(depth), totals, self._nodes
            order, next_order = self._orders[depth % 2], self._orders[1 - depth % 2]
            arguments = *level, order, self.cells, self.statistics, histograms
            launch(SOURCE, "build_histograms", n_chunks * -(-n_picks // WARP), BLOCK, arguments)
            arguments = *level, histograms, picks, self.penalties, rules, gains
            launch(SOURCE, "find_gradient_splits", n_chains << depth, SEARCH_THREADS, arguments)
            if depth + 1 < self.max_depth:
                arguments = *level, order, self.cells, next_order
                launch(SOURCE, "partition_sample", n_chunks, BLOCK, arguments)
