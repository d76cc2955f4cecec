"""What a user's own estimator sees: plain numbers, or the table as it was given."""

from dataclasses import dataclass
from typing import Any, Self

import narwhals as nw
import numpy as np

from gpu_ensembles.data.columns import as_array, as_frame
from gpu_ensembles.data.names import column_names
from gpu_ensembles.device.arrays import Array, is_on_gpu, module_of, to_host
from gpu_ensembles.device.choice import Device

# One-hot features for each column. Rarer categories become all zeros, which bounds the width.
MAX_INDICATORS = 64
# What a feature of `Numbers` holds, where it is not the indicator of a category's code.
VALUE, IS_MISSING = -1, -2


@dataclass(frozen=True, eq=False)
class Numbers:
    """One-hot encodes categories and imputes numbers.

    Feature j comes from column `sources[j]`. It holds what `kinds[j]` says, or `fills[j]` for a
    missing number.
    """

    sources: np.ndarray
    kinds: np.ndarray
    fills: np.ndarray

    @classmethod
    def fit(cls, values: Array, n_categories: tuple[int, ...], keep_missing: bool) -> Self:
        """Unless `keep_missing`, missing values take the median and get an indicator."""
        xp = module_of(values)
        features: list[tuple[int, int, float]] = []
        for source, is_category in enumerate(n_categories):
            column = values[:, source]
            known = column[~xp.isnan(column)]
            if is_category and len(known):
                counts = to_host(xp.bincount(known.astype(np.int32)))
                codes = np.argsort(-counts, kind="stable")[:MAX_INDICATORS]
                features += [(source, code, 0) for code in np.sort(codes)]
            elif keep_missing:
                features.append((source, VALUE, np.nan))
            else:
                # Halving prevents overflow in the mean of the two middle values.
                median = 2 * float(xp.median(known / 2)) if len(known) else 0
                features.append((source, VALUE, median))
                if 0 < len(known) < len(column):
                    features.append((source, IS_MISSING, 0))
        return cls(*map(np.array, zip(*features, strict=True)))

    @property
    def n_outputs(self) -> int:
        return len(self.sources)

    def transform(self, device: Device, values: Array) -> Array:
        xp, kinds = device.xp, device.put(self.kinds)
        cells = device.put(values)[:, device.put(self.sources)]
        missing = xp.isnan(cells)
        largest = float(np.finfo(cells.dtype).max)
        fills = self.fills.clip(-largest, largest).astype(cells.dtype)
        numbers = xp.where(missing, device.put(fills), cells)
        if (self.kinds == VALUE).all():
            return numbers
        return xp.where(kinds == VALUE, numbers, xp.where(kinds >= 0, cells == kinds, missing))

    def check(self, n_sources: int) -> None:
        """Nothing to check: this never comes from a model file."""


@dataclass(frozen=True, eq=False)
class GivenRows:
    """A user's frame or array, whose rows can be indexed like those of a matrix."""

    table: Any
    # What the memory budget counts for a cell.
    itemsize = 8

    def __len__(self) -> int:
        return len(self.table)

    @property
    def shape(self) -> tuple[int, int]:
        return self.table.shape

    def __getitem__(self, rows: slice | Array) -> "GivenRows":
        on_host = isinstance(rows, slice) or is_on_gpu(self.table)
        return GivenRows(self.table[rows if on_host else to_host(rows)])

    def native(self, columns: np.ndarray | None) -> Any:
        table = self.table if columns is None else self.table[:, columns.tolist()]
        if not isinstance(table, nw.DataFrame):
            return table
        # Repeated rows would repeat pandas' index, on which transformers align their outputs.
        return nw.maybe_reset_index(table).to_native()


@dataclass(frozen=True)
class AsGiven:
    """Passes the table on unchanged. `names` are the columns of the frame at fit."""

    n_outputs: int
    names: tuple[str, ...] | None

    def read(self, X: Any) -> GivenRows:
        frame = as_frame(X, "X")
        if frame is None:
            return GivenRows(as_array(X, "X"))
        # Narwhals would take labels that are whole numbers for positions.
        places = {name: j for j, name in enumerate(column_names(frame.columns))}
        wanted = column_names(self.names or ())
        has_names = places.keys() == set(wanted)
        return GivenRows(frame[:, [places[name] for name in wanted]] if has_names else frame)

    @property
    def sources(self) -> np.ndarray:
        return np.arange(self.n_outputs)

    def transform(self, device: Device, values: GivenRows) -> GivenRows:
        return values

    def check(self, n_sources: int) -> None:
        """Nothing to check: this never comes from a model file."""
