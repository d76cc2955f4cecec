"""The arrays and constants that the kernels of boosting share; `layout.cuh` has the same.

Rows are held in tiles of TILE, column by column, so that one vector instruction serves many rows.

While a tree grows, a leaf is named by its path: bit d is set if it turned right at depth d. The
node at depth d on path p is number 2^d + p, and its children are that plus 2^d and plus 2^(d+1).

A histogram has N_COARSE_BINS cells for each column. A cell's int32 lanes are a Hessian and then one
gradient, or with several outputs three. Integer sums do not depend on the order of the rows.
"""

import numpy as np

from gpu_ensembles.device.intrinsics import prefetch_row
from gpu_ensembles.device.kernels import inlined
from gpu_ensembles.learners.trees.nodes import MAX_SCORE_LEAVES

MAX_DEPTH = MAX_SCORE_LEAVES.bit_length() - 1
N_COARSE_BINS = 64

# A gradient or a loss of 1, in a row of the largest weight.
UNIT = np.float32(2**24)
# What a sample's gradients and Hessians are scaled to add up to, which leaves an int32 room for a
# sample of six times the expected size.
SAMPLE_TOTAL = np.float32(2**28)

# The fields of a chain's totals in one round.
IMPORTANCE, LOSS, N_SAMPLED = range(3)
# The fields of a column that a tree may split. Its coarse bin is (bin * MULTIPLIER + OFFSET) >> 8.
COLUMN, MULTIPLIER, OFFSET = range(3)
# The fields of the penalties, which count in UNIT.
L2, MIN_HESSIAN, MIN_GAIN = range(3)


@inlined
def sample_scale(total_importance: int) -> np.float32:
    """The factor from a row's gradients to those in the histograms."""
    return SAMPLE_TOTAL / np.float32(max(total_importance, 1))


@inlined
def prefetch_tile(halves: np.ndarray, first_column: int, picks: np.ndarray) -> None:
    """Start loading a tile's picked columns, whose scattered reads the processor cannot foresee.

    `halves` is the table's bins in rows of TILE / 2, which is two cache lines.
    """
    for j in range(len(picks)):
        prefetch_row(halves, 2 * (first_column + picks[j, COLUMN]))
        prefetch_row(halves, 2 * (first_column + picks[j, COLUMN]) + 1)
