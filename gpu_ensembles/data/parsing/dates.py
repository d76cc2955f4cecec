"""Dates as they are typed, read in each order of day, month and year."""

import datetime as dt
from contextlib import suppress

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpu_ensembles.data.parsing.text import flags

_ISO = r"^\d{4}-\d\d-\d\d"
_OTHER = (
    r"^(\d{1,4}[/-]\d\d?[/-]\d{1,4}|\d\d?\.\d\d?\.\d{4}|(\d\d)?\d\d\.\d\d\.\d\d"
    r"|\d\d?[ -]\pL{3,9}[ -]\d{2,4}|\pL{3,9} \d\d?,? \d{4})( |$)"
)
_CLEAR = ("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d.%m.%Y", "%d.%m.%y", "%d-%b-%Y", "%d-%b-%y")
_NAMED = ("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y")
_ORDERS = {
    "day-first": ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y"),
    "month-first": ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y"),
    "year-first": ("%y-%m-%d",),
}
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


def read_plain_dates(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """The fast path: the times, if all are ISO 8601 without a zone."""
    with suppress(pa.ArrowInvalid):
        # A failing cast is slow, so it is tried on a few cells first.
        text[:100].cast(pa.timestamp("us"))
        return text.cast(pa.timestamp("us"))
    return None


def read_dates(text: pa.Array) -> dict[str, pa.Array]:
    """For each order the cells' times, null where it fails. A time with a zone is put in UTC."""
    iso = _parse(text, pc.match_substring_regex(text, _ISO), "ISO8601")
    others = pc.and_(pc.match_substring_regex(text, _OTHER), iso.is_null())
    # A file keeps to a few formats, and cells from all along it show which.
    examples = text.filter(others)
    examples = examples[:: len(examples) // 50 + 1].to_pylist()
    readings = {}
    for order, ambiguous in _ORDERS.items():
        times = iso
        for form in (date + time for date in _CLEAR + _NAMED + ambiguous for time in _TIMES):
            if any(_fits(example, form) for example in examples):
                times = pc.coalesce(times, _parse(text, others, form))
        readings[order] = times
    return readings


def _fits(text: str, form: str) -> bool:
    with suppress(ValueError):
        dt.datetime.strptime(text, form)
        return True
    return False


def _parse(text: pa.Array, chosen: pa.Array, form: str) -> pa.Array:
    if not flags(chosen).any():
        return pa.nulls(len(text), pa.timestamp("us"))
    cells = pc.if_else(chosen, text, None).to_pandas()
    times = pd.to_datetime(cells, format=form, errors="coerce", utc=True)
    return pa.array(times.dt.tz_convert(None)).cast(pa.timestamp("us"), safe=False)
