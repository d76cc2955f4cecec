"""Numbers as they are typed, read under either decimal mark."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

# In lower case. Among numbers or dates these can mean nothing else.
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
    # Groups of two before the last three digits are the Indian way.
    grouped = rf"[1-9]\d{{0,2}}({_THOUSANDS[mark]}\d{{2,3}})*{_THOUSANDS[mark]}\d{{3}}"
    digits = rf"(\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+"
    return rf"^[-+]?(({digits})([eE][-+]?\d+)?|(?i:inf|infinity))$"


def cast_plain(text: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray | None:
    """Integers if all are, which keeps long ones exact; else floats; else None."""
    for kind in (pa.int64(), pa.float64()):
        with suppress(pa.ArrowInvalid):
            # A failing cast is slow, so it is tried on a few cells first.
            text[:100].cast(kind)
            return text.cast(kind)
    return None


def read_plain_numbers(
    text: pa.ChunkedArray, mark: str | None
) -> tuple[str | None, pa.ChunkedArray] | None:
    """The fast path: the decimal mark (None for integers) and the values, if both are plain."""
    mark = mark or next((mark for mark in ".," if _proves(mark, text[:200])), None)
    if mark == ",":
        if pc.any(pc.match_substring(text, ".")).as_py():
            return None
        text = pc.replace_substring(text, ",", ".")
    values = cast_plain(text)
    if values is not None and pa.types.is_integer(values.type):
        return None, values
    return None if values is None or mark is None else (mark, values)


def _proves(mark: str, text: pa.ChunkedArray) -> bool:
    """Whether there is a cell such as 0.5, in which the mark cannot be for thousands."""
    marked = text.filter(pc.match_substring(text, mark))
    other = "," if mark == "." else "."
    return pc.all(pc.match_substring_regex(marked, _pattern(other))).as_py() is False


def read_numbers(text: pa.Array) -> tuple[dict[str, pa.Array], pa.Array]:
    """For each decimal mark the cells' values, null where it fails; and each cell's unit."""
    text = _usual_signs(text)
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
    """1.5M as 1.5e6."""
    for letter, exponent in _MAGNITUDES.items():
        text = pc.replace_substring_regex(text, rf"(\d){letter}$", rf"\1{exponent}")
    return text


def _usual_signs(text: pa.Array) -> pa.Array:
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
