"""Converts column labels to names, and guesses from a name what its column holds."""

import re
from collections.abc import Sequence
from typing import Any

from gpu_ensembles.data.values import category_name

# The patterns below are applied to a name as `_words` spells it.
_NUMBERED = (
    "row|record|serial|case|account|acct|customer|client|member|patient|order|invoice|ticket"
    "|policy|card|phone|ref|reference|code|sr|sl|transaction|txn|loan|claim"
)
# Only known nouns can have "id" joined on in one case, as "paid" and "valid" are no IDs.
_JOINED = "user|cust|emp|employee|student|person|passenger|subject|session|sample|product|item"
_ID = re.compile(
    rf"(.* )?(id|uid|uuid|guid)|id .*|(.* )?({_NUMBERED}) ?(id|number|num|no|nr)"
    rf"|(.* )?({_JOINED})id"
    r"|index|idx|row|rownames?|key|pk|no|nr|ref|serial|record|account|invoice|ticket"
    r"|unnamed 0( \d+)?|index level \d+|s no"
)
_CODE = re.compile(r"(.* )?(zip|(zip|post|pin)?code|postal|plz|cep|fips|sku|phone|isbn)( ?\d)?")
_MEASUREMENT = re.compile(
    r"\b(age|altitude|amount|area|balance|budget|cost|count|day|depth|distance|duration|elevation"
    r"|fare|fee|height|hour|income|length|mass|mileage|minute|month|population|pressure|price"
    r"|profit|quantity|revenue|salary|sale|score|size|speed|temperature|tenure|time|total|volume"
    r"|wage|week|weight|width|year)s?\b"
)
_PARTY = re.compile(r"(.* )?(author|customer|client|company|employer|owner|person|passenger)s?")
_NAME = re.compile(r"(.* )?\w*names?")
_ADDRESS = re.compile(r"(.* )?(address|addresses|addr|street)( line)?( ?\d)?")
_TEXT = re.compile(
    r"\b(comment|description|headline|item|message|note|product|query|question|review|subject"
    r"|summary|text|title)s?\b"
)


def column_names(labels: Sequence[Any]) -> tuple[str, ...]:
    """A name for each of a frame's column labels. 2019, 2019.0 and "2019" get the same one."""
    names = tuple(map(_name, labels))
    return names if len(set(names)) == len(names) else tuple(map(repr, labels))


def _name(label: Any) -> str:
    if isinstance(label, tuple):
        return f"({', '.join(map(_name, label))})"
    return str(label) if isinstance(label, str | int) else category_name(label)


def unnamed(number: int) -> str:
    """The name of a file's column that has no header. Columns are numbered from 1."""
    return f"column {number}"


def _words(name: str) -> str:
    """`customerID` and `Customer_Id` both give `customer id`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return " ".join(re.findall(r"[^\W_]+", spaced))


def is_named_as_id(name: str) -> bool:
    return _ID.fullmatch(_words(name)) is not None


def is_named_as_code(name: str) -> bool:
    return _CODE.fullmatch(_words(name)) is not None


def is_named_as_name(name: str) -> bool:
    return any(pattern.fullmatch(_words(name)) for pattern in (_NAME, _PARTY))


def is_named_as_address(name: str) -> bool:
    return _ADDRESS.fullmatch(_words(name)) is not None


def is_named_as_text(name: str) -> bool:
    """True of `product_name`, but not of `review_author`."""
    return _TEXT.search(_words(name)) is not None and not _PARTY.fullmatch(_words(name))


def is_named_as_measurement(name: str) -> bool:
    is_other = is_named_as_id(name) or is_named_as_code(name)
    return not is_other and _MEASUREMENT.search(_words(name)) is not None
