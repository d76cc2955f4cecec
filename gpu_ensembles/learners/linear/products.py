"""Products of a sparse matrix and a dense one, on either device."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.kernels import twin


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """A float32 matrix on a device, in compressed sparse row form."""

    starts: Array
    columns: Array
    values: Array

    @classmethod
    def put(cls, device: Device, matrix: sparse.sparray) -> Self:
        matrix = matrix.tocsr()
        columns = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
        arrays = matrix.indptr.astype(np.int64), columns, matrix.data.astype(np.float32, copy=False)
        return cls(*map(device.put, arrays))

    def times(self, device: Device, factors: Array) -> Array:
        """The product with a float32 matrix."""
        result = device.xp.empty((len(self.starts) - 1, factors.shape[1]), np.float32)
        arrays = self.starts, self.columns, self.values, device.xp.ascontiguousarray(factors)
        device.run(multiply_sparse, *result.shape, *arrays, result)
        return result


@twin(cell_nanoseconds=10)
def multiply_sparse(
    first_row: int,
    end_row: int,
    width: int,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    factors: np.ndarray,
    result: np.ndarray,
) -> None:
    totals = np.empty(width, np.float32)
    for row in range(first_row, end_row):
        totals[:] = 0
        for entry in range(starts[row], starts[row + 1]):
            value, column = values[entry], columns[entry]
            for output in range(width):
                totals[output] += value * factors[column, output]
        for output in range(width):
            result[row, output] = totals[output]
