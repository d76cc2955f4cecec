"""SHAP values as the object that the `shap` package's plots take."""

from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from gpu_ensembles.data.column_encoding import Column
from gpu_ensembles.data.date_parts import EARLIEST, LATEST, local_seconds
from gpu_ensembles.data.encoding import TableEncoder
from gpu_ensembles.data.sparse.encoder import as_csr
from gpu_ensembles.device.arrays import to_host


def import_shap() -> ModuleType:
    try:
        import shap
    except ImportError as error:
        raise ImportError(
            "A shap.Explanation needs the shap package: install this package's shap extra. "
            "shap_values works without it."
        ) from error
    return shap


def cells_for_plots(X: Any, encoder: TableEncoder, values: np.ndarray) -> dict[str, Any]:
    """The arguments of `shap.Explanation` that describe X, whose encoding is `values`.

    Plots colour and place a cell by its `data`, a number, and label it with its `display_data`.
    """
    if encoder.sparse:
        cells = as_csr(X if hasattr(X, "tocsr") else np.asarray(X)).toarray()
        return {"data": cells, "feature_names": [f"x{j}" for j in range(encoder.n_inputs)]}
    offsets = [float(column.offset) for column in encoder.columns]
    numbers = to_host(values[:, : len(offsets)]) + np.array(offsets)
    shown = np.column_stack(list(map(_shown, encoder.columns, numbers.T)))
    return {"data": numbers, "display_data": shown, "feature_names": list(encoder.names)}


def _shown(column: Column, numbers: np.ndarray) -> np.ndarray:
    if column.categories:
        codes = np.nan_to_num(numbers, nan=-1).astype(np.int64)
        return np.array([*column.categories, "missing or new"], object)[codes]
    if column.kind == "datetime":
        return _local_times(numbers, column.time_zone)
    if column.offset and column.kind == "number":
        # A double would show other digits than the cell's.
        return np.full(len(numbers), "(large integer)", object)
    if column.kind in ("text", "embedding", "identifier"):
        return np.full(len(numbers), f"({column.kind})", object)
    return numbers.astype(object)


def _local_times(seconds: np.ndarray, zone: str) -> np.ndarray:
    """As the zone's clocks show them. pandas' own conversion fails on dates such as 9999-12-31."""
    times = seconds.round().astype("M8[s]")
    is_known = ~np.isnat(times)
    if zone:
        near = times[is_known].view(np.int64).clip(EARLIEST, LATEST)
        times[is_known] += local_seconds(near, zone) - near
    return np.where(is_known, pd.DatetimeIndex(times).astype(str).to_numpy(object), "missing")
