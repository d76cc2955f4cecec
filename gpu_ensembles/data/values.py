"""Converting one column's values, of whatever type, to numbers, seconds or category names."""

import datetime as dt
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from gpu_ensembles.data.columns import (
    FLOAT32_EXACT,
    FLOAT64_EXACT,
)

Kind: TypeAlias = Literal[
    "number", "datetime", "duration", "category", "ordered", "identifier", "text", "embedding"
]
# Durations come before numbers because NumPy's timedelta is an integer type.
_TYPES: dict[Kind, tuple[type, ...]] = {
    "datetime": (dt.date, np.datetime64, pd.Period),
    "duration": (dt.timedelta, dt.time, np.timedelta64),
    "number": (Real, Decimal, np.bool_),
}


def types_in(values: np.ndarray) -> set[type]:
    return set(map(type, values)) if values.dtype == object else {values.dtype.type}


def kind_of(type_: type) -> Kind:
    return next((kind for kind, types in _TYPES.items() if issubclass(type_, types)), "category")


def is_number(value: object) -> bool:
    return kind_of(type(value)) == "number"


def category_name(value: Any) -> str:
    """A category's name, the same whichever type holds it: 3, 3.0 and "3" are one category."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    kind = "category" if isinstance(value, str) else kind_of(type(value))
    if kind == "number":
        whole = abs(value) != np.inf and value == value and value == int(value)
        return str(int(value) if whole else float(value) if isinstance(value, Decimal) else value)
    if kind == "datetime":
        return str(pd.Timestamp(_instant(value))).removesuffix(" 00:00:00")
    return str(pd.Timedelta(_instant(value)) if kind == "duration" else value)


def as_arrow_text(values: Any) -> pa.ChunkedArray:
    """The values' category names, as Arrow text."""
    with suppress(pa.ArrowException, UnicodeError):
        return pa.chunked_array([pa.array(np.asarray(values, object), pa.large_string())])
    names = [category_name(value).encode(errors="backslashreplace") for value in values]
    return pa.chunked_array([names], pa.large_string())


def category_rank(value: Any) -> tuple[int, Any]:
    """A sort key for categories of mixed types: numbers, durations, intervals, then text."""
    if isinstance(value, str):
        return 3, value
    if isinstance(value, pd.Interval):
        return 2, (category_rank(value.left), category_rank(value.right))
    kind = kind_of(type(value))
    if kind == "number":
        return 0, value.item() if isinstance(value, np.generic) else value
    return (1, _instant(value)) if kind == "duration" else (3, category_name(value))


def _refuse_other_kinds(values: np.ndarray, kind: Kind, name: str, *allowed: type) -> None:
    if others := {t for t in types_in(values) if kind_of(t) != kind and not issubclass(t, allowed)}:
        value = next(value for value in values if type(value) in others)
        found = f"text ({str(value)!r})" if isinstance(value, str) else str(value)
        raise ValueError(f"Column {name!r} held {kind}s at fit, but now holds {found}.")


def as_numbers(values: np.ndarray, name: str) -> np.ndarray:
    """The values as a numeric array, or as Python integers if float64 would round them."""
    _refuse_other_kinds(values, "number", name)
    if values.dtype != object:
        return values
    try:
        floats = values.astype(np.float64)
    except OverflowError:
        raise ValueError(f"Column {name!r} holds a number too large for float64.") from None
    if np.isinf(floats).any() or (floats != np.rint(floats)).any():
        return floats
    if abs(floats).max() < FLOAT64_EXACT:
        return floats.astype(np.int64)
    return np.array([int(value) for value in values], dtype=object)


def choose_offset(numbers: np.ndarray) -> int:
    """An integer to subtract so that fewer values collide in float64, or 0 if none helps."""
    if numbers.dtype.kind not in "iuO":
        return 0
    distinct = np.sort(pd.unique(numbers))
    merged = distinct[1:][np.diff(shift(distinct, 0)) == 0]
    if not len(merged):
        return 0
    offset = int(merged[len(merged) // 2])
    return offset if (np.diff(shift(distinct, offset)) == 0).sum() <= len(merged) else 0


def shift(numbers: np.ndarray, offset: int) -> np.ndarray:
    """`numbers - offset`, rounded only after the subtraction."""
    kind = numbers.dtype.kind
    if offset == 0:
        small = kind in "iu" and max(-int(numbers.min()), int(numbers.max())) <= FLOAT32_EXACT
        return numbers.astype(
            np.float32 if small or np.can_cast(numbers.dtype, "f4") else np.float64
        )
    floats, base = numbers.astype(np.float64), float(offset)
    if kind == "O":
        shifted = (numbers - offset).astype(np.float64)
    elif kind in "iu" and numbers.itemsize == 8:
        # The differences of the 32-bit halves are exact and cannot overflow.
        high = (numbers >> 32) - float(offset >> 32)
        shifted = high * 2.0**32 + ((numbers & 0xFFFFFFFF) - float(offset & 0xFFFFFFFF))
    else:
        shifted = floats - base - (offset - int(base))
    # Sentinels such as 0 and -1 now lie far from zero, where floats are coarse. Scaling up the
    # distances between small integers keeps them distinct and in order. Large ones are unchanged.
    stretch = np.clip(floats, -(2.0**32), 2.0**32) - np.copysign(2.0**32, base)
    return shifted + stretch * 4 * np.spacing(abs(base))


def _instant(value: Any) -> Any:
    """A date, time or duration as a NumPy scalar; in UTC where it has a zone."""
    if isinstance(value, dt.time):
        value = dt.datetime.combine(dt.date.min, value, tzinfo=None) - dt.datetime.min
    if isinstance(value, _TYPES["duration"]):
        return pd.Timedelta(value).to_timedelta64()
    return pd.Timestamp(value.start_time if isinstance(value, pd.Period) else value).to_datetime64()


def as_seconds(values: np.ndarray, kind: Kind, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Whole seconds and their fractions, because no NumPy unit has both range and precision."""
    _refuse_other_kinds(values, kind, name, str)
    if values.dtype.kind not in "mM":
        try:
            if not any(issubclass(type_, str) for type_ in types_in(values)):
                values = np.array([_instant(value) for value in values])
            elif kind == "duration":
                values = pd.to_timedelta(values.astype(object)).to_numpy()
            else:
                values = (
                    pd.to_datetime(values, utc=True, format="ISO8601").tz_convert(None).to_numpy()
                )
        except (ValueError, OverflowError) as error:
            reason = str(error).splitlines()[0].removesuffix(" You might want to try:")
            raise ValueError(f"Column {name!r} cannot be read as {kind}s: {reason}") from None
    unit = np.datetime_data(values.dtype)[0]
    per_second = {"ms": 10**3, "us": 10**6, "ns": 10**9, "ps": 10**12}.get(unit, 1)
    ticks = values.astype(f"{values.dtype.kind}8[{unit if per_second > 1 else 's'}]").view(np.int64)
    seconds, rest = np.divmod(ticks, per_second)
    # Empty text parses to NaT.
    return seconds, np.where(np.isnat(values), np.nan, rest / per_second)
