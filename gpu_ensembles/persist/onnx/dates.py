"""The weekday, hour, day and month of a time, as `date_parts` gives them."""

import numpy as np

from gpu_ensembles.data.column_encoding import Column
from gpu_ensembles.data.date_parts import DAY, EARLIEST, HOUR, LATEST, local_seconds
from gpu_ensembles.persist.onnx.graph import Tensor

# Days from 1 March of the year 0, a Wednesday, to 1970. Counted from then, no time is negative,
# and a leap day ends its year.
EPOCH_DAYS, FIRST_WEEKDAY = 719_468, 2
# The graph knows a zone's changes of the clock between these dates.
ZONE_SPAN = np.array(["1800", "2200"], "M8[s]").view(np.int64)


def date_parts_of(column: Column, encoded: Tensor) -> list[Tensor]:
    """A column of doubles for each of the column's parts, from its encoded times."""
    graph, is_missing = encoded.graph, encoded.apply("IsNaN")
    seconds = graph.where(is_missing, 0, encoded + column.offset).apply("Floor")
    seconds = seconds.apply("Clip", EARLIEST, LATEST)
    if column.time_zone:
        starts, changes = _clock_changes(column.time_zone)

        def offsets_of(rows: Tensor) -> Tensor:
            return rows.apply("GreaterOrEqual", starts).astype(np.float64) @ changes[:, None]

        seconds += graph.in_chunks(seconds, offsets_of)
    seconds = seconds.astype(np.int64) + EPOCH_DAYS * DAY
    days = seconds / DAY
    # The Gregorian calendar repeats every 146,097 days. From March, five months take 153 days.
    in_era = _remainder(days, 146_097)
    years = (in_era - in_era / 1460 + in_era / 36_524 - in_era / 146_096) / 365
    in_year = in_era - (years * 365 + years / 4 - years / 100)
    months = (in_year * 5 + 2) / 153
    parts = {
        "weekday": _remainder(days + FIRST_WEEKDAY, 7),
        "hour": _remainder(seconds / HOUR, 24),
        "day": in_year - (months * 153 + 2) / 5 + 1,
        "month": _remainder(months + 2, 12) + 1,
    }
    return [graph.where(is_missing, np.nan, parts[name]) for name in column.date_parts]


def _remainder(numbers: Tensor, divisor: int) -> Tensor:
    return numbers - numbers / divisor * divisor


def _clock_changes(zone: str) -> tuple[np.ndarray, np.ndarray]:
    """The times at which the zone's offset from UTC changes, and by how many seconds."""

    def offsets_at(seconds: np.ndarray) -> np.ndarray:
        return local_seconds(seconds, zone) - seconds

    offsets = offsets_at(days := np.arange(ZONE_SPAN[0], ZONE_SPAN[1], DAY))
    changed = np.flatnonzero(np.diff(offsets))
    # A binary search within each such day finds the last second of the old offset.
    last = days[changed]
    for step in 2 ** np.arange(DAY.bit_length())[::-1]:
        last += step * (offsets_at(last + step) == offsets[changed])
    return np.append(EARLIEST, last + 1), np.append(offsets[0], np.diff(offsets)[changed])
