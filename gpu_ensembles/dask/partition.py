"""Some of a partitioned table's rows, encoded, as a worker holds them."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd

from gpu_ensembles.dask.schema import Schema
from gpu_ensembles.data.labelled_rows import labelled_inputs
from gpu_ensembles.data.labels import read_vector
from gpu_ensembles.data.weights import read_weights
from gpu_ensembles.device.arrays import to_host

FINGERPRINTED_ROWS = 1000


def _hashes_of(names: np.ndarray) -> np.ndarray:
    """The same whichever type holds a name: a merge leaves floats in only some partitions."""
    if names.dtype == object:
        names = pd.Series(names, dtype=object).infer_objects().to_numpy()
    kind = names.dtype.kind
    if kind == "f":
        names = names.astype(np.float64)
        is_whole = (names == np.rint(names)) & (abs(names) < 2.0**63)
        wholes = np.where(is_whole, names, 0).astype(np.int64)
        return pd.util.hash_array(np.where(is_whole, wholes, names.view(np.int64)))
    if kind in "mM":
        return pd.util.hash_array(names.astype(f"{kind}8[us]"))
    return pd.util.hash_array(names.astype(np.int64 if kind in "biu" else object))


@dataclass(frozen=True)
class Partition:
    """`values` are floats, or later bins. `numbers` are the rows' places in the whole table.

    Rows with the same uint64 in `groups` belong together. `weights` includes the class weights.
    """

    values: np.ndarray
    labels: np.ndarray
    numbers: np.ndarray
    groups: np.ndarray | None
    weights: np.ndarray | None
    sample_weights: np.ndarray | None

    @classmethod
    def encode(
        cls,
        schema: Schema,
        name: str,
        rows: range,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
    ) -> Self:
        labelled, X, sample_weight, groups = labelled_inputs(name, X, y, sample_weight, groups)
        if len(X) != len(rows):
            raise ValueError("X gave other rows when it was computed again; persist it first.")
        labels, weights = schema.codes_of(labelled.take(y, "y"), name), None
        if sample_weight is not None:
            sample_weight = read_weights(sample_weight, len(X))
        if schema.factors is not None:
            weights = schema.factors[labels] * (1 if sample_weight is None else sample_weight)
        if groups is not None:
            cells = read_vector(groups, len(X), "groups")
            groups = cells.spread(_hashes_of(cells.values), 0)
        values = to_host(schema.encoder.transform(X, name))
        numbers = np.arange(rows.start, rows.stop)
        return cls(values, labels, numbers, groups, weights, sample_weight)

    def fingerprint(self) -> int:
        """Changes with the order of the rows."""
        some = self.values[:: 1 + len(self.labels) // FINGERPRINTED_ROWS]
        return zlib.crc32(some.tobytes(), zlib.crc32(self.labels.tobytes()))

    def checked(self, fingerprint: int) -> Self:
        """Draws go by position, so a row that moved would get votes from trees that saw it."""
        if self.fingerprint() != fingerprint:
            raise ValueError(
                "A partition was lost, and X gave its rows in another order when it was computed "
                "again. Write the table to Parquet, and fit on that."
            )
        return self

    @property
    def units(self) -> np.ndarray:
        """What is drawn, as int64: each row's group, or else the row itself."""
        return self.numbers if self.groups is None else self.groups.view(np.int64)

    def _arrays(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]

    def __sizeof__(self) -> int:
        """Dask goes by this in deciding what to spill to disk."""
        return sum(each.nbytes for each in self._arrays() if each is not None)

    def take(self, rows: np.ndarray) -> "Partition":
        arrays: list[Any] = [None if each is None else each[rows] for each in self._arrays()]
        return Partition(*arrays)

    @staticmethod
    def concatenate(parts: Sequence["Partition"]) -> "Partition":
        columns = zip(*(part._arrays() for part in parts), strict=True)
        arrays: list[Any] = [None if each[0] is None else np.concatenate(each) for each in columns]
        return Partition(*arrays)
