"""Hashes rows, to find those whose features are identical."""

import numpy as np

from gpu_ensembles.device.arrays import Array, flat_layout, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.hashing import random_bits
from gpu_ensembles.device.kernels import at, twin


def row_hashes(device: Device, values: Array) -> np.ndarray:
    """A uint64 for each row, the same for identical ones."""
    hashes = device.xp.empty(len(values), np.uint64)
    for rows, piece in device.pieces(values):
        device.run(hash_rows, *piece.shape, *flat_layout(piece), hashes[rows])
    return to_host(hashes)


@twin(cell_nanoseconds=2)
def hash_rows(
    first_row: int,
    end_row: int,
    n_columns: int,
    values: np.ndarray,
    row_step: int,
    column_step: int,
    hashes: np.ndarray,
) -> None:
    for row in range(first_row, end_row):
        total = np.uint64(0)
        for column in range(n_columns):
            value = np.float64(values[at(row * row_step + column * column_step)])
            # NaN has many bit patterns, so it is hashed as infinity. Adding zero turns -0.0 into
            # 0.0.
            cell = np.float64(np.inf if np.isnan(value) else value + 0.0)
            total += random_bits(cell.view(np.uint64), column)
        hashes[row] = total
