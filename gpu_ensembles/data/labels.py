"""Encodes labels of any type as class codes."""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from gpu_ensembles.data.columns import Cells, as_array, as_frame, read_column
from gpu_ensembles.data.limits import MAX_CLASSES
from gpu_ensembles.data.values import is_number
from gpu_ensembles.device.notices import warn

# A class that this many evenly spaced rows miss is found by hashing all the labels.
PROBED_ROWS = 2**14


def encode_labels(y: Any, n_rows: int, estimator_name: str) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, in the labels' own type, and each row's int32 index in them."""
    require_labels(y, estimator_name)
    cells = read_vector(y, n_rows, "y")
    if (consecutive := _encode_consecutive(cells)) is not None:
        return consecutive
    codes, classes = cells.factorize()
    classes = _typed(classes)
    if classes.dtype.kind == "f" and np.isinf(classes).any():
        raise ValueError("y holds infinity, which is not a class.")
    if classes.dtype.kind == "f" and len(fractional := classes[classes != np.rint(classes)]):
        raise ValueError(
            f"Unknown label type: continuous. y holds values such as {fractional[0]}, but "
            f"{estimator_name} predicts classes. If these are classes, convert them to str."
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes; the limit is {MAX_CLASSES:,}. "
            "Is it a continuous target or an identifier?"
        )
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class ({classes[0]}) in {n_rows:,} sample(s), but {estimator_name} "
            "needs at least two."
        )
    try:
        order = np.argsort(classes)
    except TypeError:
        types = " and ".join(sorted({type(label).__name__ for label in classes}))
        raise ValueError(
            f"Unknown label type: y holds {types} values that cannot be sorted. "
            "Convert the labels to one type, such as str."
        ) from None
    classes = classes[order]
    if cells.time_zone is not None:
        classes = pd.DatetimeIndex(classes, tz="UTC").tz_convert(cells.time_zone).to_numpy(object)
    return classes, np.argsort(order).astype(np.int32).take(codes)


def _encode_consecutive(cells: Cells) -> tuple[np.ndarray, np.ndarray] | None:
    """Many labels that are consecutive integers are encoded by a subtraction; others give None."""
    values = cells.values
    if cells.rows is not None or values.dtype.kind not in "biu" or len(values) < 4 * PROBED_ROWS:
        return None
    classes = np.unique(values[:: len(values) // PROBED_ROWS])
    n_possible = int(values.max()) - int(values.min()) + 1
    if not 2 <= len(classes) == n_possible <= MAX_CLASSES:
        return None
    return classes, np.subtract(values, classes[0], dtype=np.int32, casting="unsafe")


def require_labels(y: Any, estimator_name: str) -> None:
    if y is None:
        raise ValueError(f"{estimator_name} requires y to be passed, but the target y is None.")
    if isinstance(y, Cells) and y.rows is not None and not y.n_rows:
        raise ValueError("y has no labels: all its values are missing (NaN, None, null or blank).")


def read_vector(data: Any, n_rows: int | None, what: str, allow_missing: bool = False) -> Cells:
    """Read one value per row from any container. With `n_rows` None, it may have any length."""
    cells = data if isinstance(data, Cells) else _read_any_vector(data, what)
    if n_rows not in (None, cells.n_rows):
        raise ValueError(f"{what} has {cells.n_rows:,} values, but X has {n_rows:,} rows.")
    if not allow_missing and cells.rows is not None and cells.rows.min(initial=0) < 0:
        missing = np.flatnonzero(cells.rows < 0)
        raise ValueError(
            f"{what} has {len(missing):,} missing value(s) (NaN, None or null), the first in row "
            f"{missing[0]}. Drop those rows or fill them in."
        )
    return cells


def _read_any_vector(data: Any, what: str) -> Cells:
    frame = as_frame(data, what)
    if isinstance(data, pd.Index | pd.api.extensions.ExtensionArray):
        data = pd.Series(data)
    if frame is not None:
        shape: tuple[int, ...] = frame.shape
    elif nw.dependencies.is_into_series(data) or isinstance(data, pa.Array):
        shape = (len(data),)
    else:
        array = as_array(data, what)
        if array.ndim == 0:
            raise ValueError(f"{what} must hold one value per row, but is a {type(data).__name__}.")
        data, shape = array, array.shape
    if shape[1:] not in ((), (1,)):
        reason = ": multi-output targets are not supported" if what == "y" else ""
        raise ValueError(f"{what} should be a 1d array, but has shape {shape}{reason}.")
    if frame is not None:
        data = frame[:, 0].to_native()
    elif len(shape) == 2:
        data = data[:, 0]
        if what == "y":
            from sklearn.exceptions import DataConversionWarning

            warn(
                "A column-vector y was passed when a 1d array was expected. Use y.ravel().",
                DataConversionWarning,
            )
    return read_column(data, what).in_use()


def _typed(classes: np.ndarray) -> np.ndarray:
    """Give numbers held as objects a numeric dtype, which scikit-learn's metrics need."""
    if classes.dtype != object:
        return classes
    if any(isinstance(label, complex | np.complexfloating) for label in classes):
        raise ValueError("Complex data not supported: y holds complex numbers.")
    if not all(map(is_number, classes)):
        return classes
    typed = pd.Series(classes).infer_objects().to_numpy()
    if typed.dtype == object and ((floats := classes.astype(np.float64)) != np.rint(floats)).any():
        return floats
    return typed
