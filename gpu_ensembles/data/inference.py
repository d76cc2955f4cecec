"""Deciding whether a column of text holds numbers, dates or categories."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_ensembles.data.names import is_named_as_code, is_named_as_id, is_named_as_measurement
from gpu_ensembles.data.parsing.readings import NOUNS, Kind, Misfit, Reading, ValueReader
from gpu_ensembles.data.parsing.text import flags
from gpu_ensembles.data.roles import ID_DISTINCT

# A long column is first tested on a sample: this many random runs, each of this many rows.
N_RUNS, RUN_ROWS = 200, 10
# A column with at most this many distinct values loses little if it is read as categories.
MAX_LEVELS = 30
# A quick filter that every number and date passes: a digit before any word, a month's name, or a
# boolean. It avoids Unicode classes, which take longer to compile than most columns to search.
_MAY_BE_VALUE = (
    r"^[^A-Za-z]*([A-Z]{1,2}[^\w ][^A-Za-z]*)?[\d\x{FF10}-\x{FF19}]"
    r"|^\s*\S+ \d\d?,? \d{4}|^\s*(?i:true|false)\s*$"
)


def infer_type(
    reader: ValueReader, name: str, text: pa.ChunkedArray, counts: np.ndarray | None = None
) -> Reading | Misfit | None:
    """The column parsed as numbers or dates; None for categories; a Misfit if it mixes the two.

    `counts` is the number of rows that each cell stands for, by default one.
    """
    parts = (text[:100], text)
    if not any(pc.any(pc.match_substring_regex(part, _MAY_BE_VALUE)).as_py() for part in parts):
        return None
    misfits = list[Misfit]()
    for kind in ("number", "datetime"):
        if _sample_rules_out(kind, reader, name, text, counts):
            continue
        found = reader.read(name, text, kind, counts=counts)
        if kind == "number" and _are_codes(name, text, counts, found):
            return None
        if isinstance(found, Reading):
            # A column of nothing but words such as "None" and "NA" is categorical.
            return found if found.any_values.null_count < len(text) else None
        misfits.append(found)
    best = max(misfits, key=lambda misfit: misfit.fraction, default=None)
    return best if best and (is_stray(best) or best.fraction >= 0.25 or best.has_units) else None


def are_levels(n_values: int, n_rows: int) -> bool:
    """Whether the values are few and recur, like the levels of a categorical column."""
    return n_values <= min(MAX_LEVELS, n_rows / 10)


def is_stray(misfit: Misfit) -> bool:
    """Whether the unreadable cells are typos among measurements, not levels as in 1, 2, 3+."""
    n_values = misfit.n_fitting
    if n_values <= 10 or are_levels(n_values, misfit.n_fitting_rows):
        return misfit.fraction >= 0.95 and n_values > 2
    return misfit.fraction >= 0.85 or len(misfit.odd) <= 3


def describe_mixture(name: str, misfit: Misfit, example: str) -> str:
    noun = NOUNS[misfit.kind]
    return f"{name!r} mixes {noun} with other text, such as {example}, and is not read as {noun}."


def _sample_rules_out(
    kind: Kind, reader: ValueReader, name: str, text: pa.ChunkedArray, counts: np.ndarray | None
) -> bool:
    """Whether so little of a long column's sample parses as `kind` that the rest cannot matter."""
    if len(text) < 10 * N_RUNS * RUN_ROWS:
        return False
    chances = None if counts is None else counts / counts.sum()
    starts = np.random.default_rng(0).choice(len(text), N_RUNS, p=chances)
    runs = [part for start in starts for part in text.slice(start, RUN_ROWS).chunks]
    found = reader.read(name, pa.chunked_array([pa.concat_arrays(runs)]), kind)
    return (
        isinstance(found, Misfit)
        and found.fraction < 0.02
        and len(found.odd) > 3
        and not found.has_units
    )


def _are_codes(
    name: str, text: pa.ChunkedArray, counts: np.ndarray | None, found: Reading | Misfit
) -> bool:
    """Whether the digits are codes, such as postcodes, whose order and size mean nothing."""
    if is_named_as_measurement(name):
        return False
    if isinstance(found, Misfit):
        # Dates have leading zeros too, but do not read as numbers.
        is_named = is_named_as_code(name) or is_named_as_id(name)
        return found.n_fitting > 0 and (is_named or _are_padded(text, counts))
    if not pa.types.is_integer((numbers := found.any_values).type):
        # Plain digits parse as floats only if they are too long for int64, as no measurement is.
        parts = (text[:100], text)
        return all(pc.all(pc.match_substring_regex(part, r"^\d*$")).as_py() for part in parts)
    if is_named_as_code(name) or _are_padded(text, counts):
        return True
    if not is_named_as_id(name):
        return False
    # An ID that repeats is a category, such as a shop. One that numbers the rows stays a number.
    n_filled = len(numbers) - numbers.null_count
    n_filled = n_filled if counts is None else counts[flags(numbers.is_valid())].sum()
    return bool(pc.count_distinct(numbers).as_py() < ID_DISTINCT * n_filled)


def _are_padded(text: pa.ChunkedArray, counts: np.ndarray | None) -> bool:
    """Whether leading zeros are padding: they are common, or bring the digits to one width."""
    has_zero = pc.and_(pc.starts_with(text, "0"), pc.greater(pc.binary_length(text), 1))
    if not pc.any(has_zero).as_py():
        return False
    is_digits = flags(pc.ascii_is_decimal(text))
    is_padded, widths = flags(has_zero)[is_digits], flags(pc.binary_length(text))[is_digits]
    return bool(is_padded.any()) and (
        widths[is_padded].min() == widths.min()
        or np.average(is_padded, weights=None if counts is None else counts[is_digits]) >= 0.05
    )
