"""Recognising columns that name a row or talk about it, from which nothing can be learnt."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from gpu_ensembles.io.tables.text import as_text

# With fewer rows, any column's cells may all differ by chance.
ENOUGH_ROWS = 20
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|index|idx|row|key|unnamed: 0|__index_level_\d+__"
    r"|(row|record|serial|case|account|customer|order|invoice|code)[\W_]?(number|num|no\.?))"
    r"|.*[a-z]I[dD]"
)


def is_named_as_id(name: str) -> bool:
    return _ID_NAME.fullmatch(name) is not None


def mostly_distinct(column: pa.Array | pa.ChunkedArray, share: float = 0.9) -> bool:
    # The first rows settle nearly every column, which spares hashing the rest.
    return all(
        pc.count_distinct(part).as_py() >= share * (len(part) - part.null_count) > 0
        for part in (column[:2000], column)
        if part.null_count < len(part) or part is column
    )


def numbers_are_ids(numbers: pa.Array | pa.ChunkedArray, cells: pa.ChunkedArray) -> bool:
    """Whether they count the rows, or are all different and have leading zeros."""
    n_rows = len(numbers) - numbers.null_count
    if not pa.types.is_integer(numbers.type) or n_rows < ENOUGH_ROWS:
        return False
    if not mostly_distinct(numbers, 1):
        return False
    ends = pc.min_max(numbers).as_py()
    padded = pc.any(pc.match_substring_regex(as_text(cells[:2000]), r"^\s*0\d")).as_py()
    return bool(padded or ends["max"] - ends["min"] < 1.1 * n_rows)


def numbers_may_be_ids(numbers: pa.Array | pa.ChunkedArray) -> bool:
    """Long integers that seldom repeat. So are prices, and only a name could tell."""
    return (
        pa.types.is_integer(numbers.type)
        and len(numbers) - numbers.null_count >= ENOUGH_ROWS
        and pc.min(numbers).as_py() >= 10_000
        and mostly_distinct(numbers)
    )


def role_of_text(text: pa.Array) -> str | None:
    """Either "ID" or "free text", or None for categories. Missing cells are null."""
    text = text.drop_null()
    if len(text) < ENOUGH_ROWS:
        return None
    words = 1 + pc.mean(pc.count_substring(text[:2000], " ")).as_py()
    if mostly_distinct(text):
        return "free text" if words >= 3 else "ID"
    return "free text" if words >= 5 and mostly_distinct(text, 0.5) else None
