"""The weekday, hour, day and month of times, on which a label may depend."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

HOUR, DAY = 3600, 86_400
# Time zones are known only from the year 1 to 9999, so times are cut off just inside those.
EARLIEST, LATEST = -62_135_000_000, 253_402_000_000
ZONE_NAME = re.compile(r"[A-Z][\w/+-]*|[+-]\d\d:\d\d")


def _days(seconds: np.ndarray) -> np.ndarray:
    return (seconds // DAY).view("M8[D]")


# Each takes local seconds since 1970, which began on a Thursday. Monday is 0.
PARTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "weekday": lambda seconds: (seconds // DAY + 3) % 7,
    "hour": lambda seconds: seconds // HOUR % 24,
    "day": lambda seconds: ((days := _days(seconds)) - days.astype("M8[M]")).view(np.int64) + 1,
    "month": lambda seconds: _days(seconds).astype("M8[M]").view(np.int64) % 12 + 1,
}


def zone_name(time_zone: Any) -> str:
    """Any library's time zone as "Europe/Paris" or "+02:00". One with no such name gives ""."""
    with suppress(ValueError, TypeError, KeyError):
        if ZONE_NAME.fullmatch(name := pa.timestamp("s", time_zone).tz or ""):
            pd.Timestamp(0, tz=name)  # raises if the name is unknown
            return name
    return ""


def local_seconds(seconds: np.ndarray, zone: str) -> np.ndarray:
    """What the zone's clocks show at these int64 seconds since 1970 in UTC, in the same form."""
    times = pd.DatetimeIndex(seconds.view("M8[s]"), tz="UTC").tz_convert(zone)
    return times.tz_localize(None).to_numpy("M8[s]").view(np.int64)


def date_parts(seconds: np.ndarray, zone: str, parts: Sequence[str]) -> np.ndarray:
    """A float32 column for each part, from seconds since 1970 in UTC. NaN stays NaN."""
    is_known = ~np.isnan(seconds)
    whole = np.floor(np.where(is_known, seconds, 0).clip(EARLIEST, LATEST)).astype(np.int64)
    local = local_seconds(whole, zone) if zone else whole
    columns = np.array([PARTS[part](local) for part in parts], np.float32)
    columns[:, ~is_known] = np.nan
    return columns.T


def varying_parts(seconds: np.ndarray, zone: str) -> tuple[str, ...]:
    """The parts in which these times differ."""
    # Every zone is a multiple of 15 minutes from UTC, so one time for each such interval will do.
    distinct = pd.unique(seconds // 900) * 900.0
    spreads = np.ptp(date_parts(distinct, zone, list(PARTS)), axis=0)
    return tuple(part for part, spread in zip(PARTS, spreads, strict=True) if spread > 0)
