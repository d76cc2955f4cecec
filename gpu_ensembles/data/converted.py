"""A large sparse array, or one of another numeric type, read as floats without a whole copy."""

from dataclasses import dataclass
from typing import Any

import numpy as np

# For fewer cells, one converted copy is cheaper than converting at each pass.
LARGE_CELLS = 2**24


@dataclass(frozen=True, eq=False)
class Converted:
    """Acts as a float matrix, by converting only the cells that are indexed."""

    array: Any
    dtype: np.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        return self.array[key].astype(self.dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.array.astype(dtype or self.dtype)


class Densified(Converted):
    """The same for a SciPy sparse `array` of floats."""

    def __getitem__(self, key: Any) -> np.ndarray:
        return self.array[key].toarray()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.array.toarray().astype(dtype or self.dtype, copy=False)


def as_floats(block: Any, dtype: type) -> Any:
    if isinstance(block, np.ndarray) and block.size >= LARGE_CELLS and block.dtype != dtype:
        return Converted(block, np.dtype(dtype))
    return block.astype(dtype, copy=False)
