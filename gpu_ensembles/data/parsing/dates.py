"""Parses dates in each possible order of day, month and year."""

import datetime as dt
from contextlib import suppress
from itertools import product

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpu_ensembles.data.parsing.text import flags

_ISO = r"^\d{4}-\d\d-\d\d"
_OTHER = (
    r"^(\d{1,4}[/-]\d\d?[/-]\d{1,4}|\d\d?\.\d\d?\.\d{4}|(\d\d)?\d\d\.\d\d\.\d\d"
    r"|\d\d?[ -]\pL{3,9}[ -]\d{2,4}|\pL{3,9} \d\d?,? \d{4})( |$)"
)
_UNAMBIGUOUS = ("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d.%m.%Y", "%d.%m.%y", "%d-%b-%Y", "%d-%b-%y")
_WITH_MONTH_NAME = ("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y")
_ORDERS = {
    "day-first": ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y"),
    "month-first": ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y"),
    "year-first": ("%y-%m-%d",),
}
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


def read_dates(text: pa.Array) -> dict[str, pa.Array]:
    """The timestamps under each date order, null where a cell does not parse. Zones become UTC."""
    iso = _parse(text, pc.match_substring_regex(text, _ISO), "ISO8601")
    others = pc.and_(pc.match_substring_regex(text, _OTHER), iso.is_null())
    # A column uses only a few formats, so only those that fit a sample are tried on all cells.
    examples = text.filter(others)
    examples = examples[:: len(examples) // 50 + 1].to_pylist()
    readings = {}
    for order, ambiguous in _ORDERS.items():
        times = iso
        for form in map("".join, product(_UNAMBIGUOUS + _WITH_MONTH_NAME + ambiguous, _TIMES)):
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
