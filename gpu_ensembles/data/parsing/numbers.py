"""Parses numbers with either decimal mark, thousands separators and units."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

# Marks for a missing value among numbers or dates, in lower case.
MISSING_NUMBERS = frozenset(
    {"", "?", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "\\n", "<na>", "n/a", "n.a.", "na"}
    | {"nan", "-nan", "nat", "none", "null", "missing"}
    | {"#n/a", "#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"}
)
_THOUSANDS = {".": "[, '\u2019]", ",": "[. '\u2019]"}
_WITH_UNIT = (
    r"^(?P<sign>[-+]?)(?P<before>(?:[A-Z]{0,2}\p{Sc})?) ?"
    r"(?P<number>[-+]?[.,]?\d(?:[\d.,' \x{2019}]*\d)?(?:[eE][-+]?\d+)?)"
    r"(?P<after>(?: ?[%\p{Sc}]| [\pL°][\pL/23]{0,9}|[\p{Ll}°][\pL/23]{1,3})?)$"
)
_MAGNITUDES = {"[kK]": "e3", "M": "e6", "B": "e9"}
WITH_MAGNITUDE = r"\d[kKMB]$"
# 12B alone may be a seat, and 6M an age in months.
_CLEAR_MAGNITUDE = r"\d[kK]$|[.,\p{Sc}]\d+[MB]$"


def _pattern(mark: str) -> str:
    # Indian numbering has groups of two before the last three digits, as in 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}({_THOUSANDS[mark]}\d{{2,3}})*{_THOUSANDS[mark]}\d{{3}}"
    digits = rf"(\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+"
    return rf"^[-+]?(({digits})([eE][-+]?\d+)?|(?i:inf|infinity))$"


def cast_plain(text: Any, dtypes: Sequence[pa.DataType] = (pa.int64(), pa.float64())) -> Any:
    """An Arrow column cast to the first dtype that parses all of it, or None.

    By default int64 comes first, which keeps long integers exact.
    """
    for dtype in dtypes:
        with suppress(pa.ArrowInvalid):
            # A failing cast is slow, so it is tried on a few cells first.
            text[:100].cast(dtype)
            return text.cast(dtype)
    return None


def read_plain_numbers(
    text: pa.ChunkedArray, mark: str | None
) -> tuple[str | None, pa.ChunkedArray] | None:
    """The fast path for bare numbers: the decimal mark (None for integers) and the values."""
    mark = mark or next((mark for mark in ".," if _is_decimal_mark(mark, text[:200])), None)
    if mark == ",":
        if pc.any(pc.match_substring(text, ".")).as_py():
            return None
        text = pc.replace_substring(text, ",", ".")
    values = cast_plain(text)
    if values is not None and pa.types.is_integer(values.type):
        return None, values
    return None if values is None or mark is None else (mark, values)


def _is_decimal_mark(mark: str, text: pa.ChunkedArray) -> bool:
    """Whether there is a cell such as 0.5, in which the mark cannot be for thousands."""
    marked = text.filter(pc.match_substring(text, mark))
    other = "," if mark == "." else "."
    return pc.all(pc.match_substring_regex(marked, _pattern(other))).as_py() is False


def read_numbers(text: pa.Array) -> tuple[dict[str, pa.Array], pa.Array]:
    """The values under each decimal mark, null where a cell does not parse, and the units."""
    text = _normalise_signs(text)
    units = pa.repeat("", len(text))
    if pc.any(pc.match_substring_regex(text, r"[%\p{Sc}\pL]")).as_py():
        parts = pc.extract_regex(text, _WITH_UNIT)
        sign, before, number, after = parts.flatten()
        text = pc.coalesce(pc.binary_join_element_wise(sign, number, ""), text)
        units = pc.utf8_trim_whitespace(pc.binary_join_element_wise(before, after, ""))
        units = units.fill_null("")
    readings = {}
    for mark, thousands in _THOUSANDS.items():
        valid = pc.if_else(pc.match_substring_regex(text, _pattern(mark)), text, None)
        plain = pc.replace_substring(pc.replace_substring_regex(valid, thousands, ""), ",", ".")
        readings[mark] = cast_plain(plain)
    return readings, units


def shows_magnitudes(text: pa.Array) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, _CLEAR_MAGNITUDE)).as_py())


def with_exponents(text: pa.Array) -> pa.Array:
    """Rewrite magnitude suffixes as exponents: 1.5M becomes 1.5e6."""
    for letter, exponent in _MAGNITUDES.items():
        text = pc.replace_substring_regex(text, rf"(\d){letter}$", rf"\1{exponent}")
    return text


def _normalise_signs(text: pa.Array) -> pa.Array:
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\N{MINUS SIGN}", "-")
    if pc.any(pc.match_substring_regex(text, r"[-)eE]$")).as_py():
        # Accountants write (5) or 5- for -5.
        for pattern, plain in [
            (r"^\((.*)\)$", r"-\1"),
            (r"^([\d.,]+)-$", r"-\1"),
            ("(?i)^true$", "1"),
            ("(?i)^false$", "0"),
        ]:
            text = pc.replace_substring_regex(text, pattern, plain)
    return text
