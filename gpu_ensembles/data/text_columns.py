"""Parses the text columns of an array or frame, by the same rules as those of a file."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from gpu_ensembles.data.columns import Cells
from gpu_ensembles.data.inference import (
    MAX_LEVELS,
    are_levels,
    describe_mixture,
    infer_type,
    is_stray,
)
from gpu_ensembles.data.names import is_named_as_measurement
from gpu_ensembles.data.parsing.readings import NOUNS, Kind, Misfit, Reading, ValueReader
from gpu_ensembles.data.parsing.text import flags
from gpu_ensembles.data.value_counts import ValueCounts
from gpu_ensembles.data.values import as_arrow_text, types_in
from gpu_ensembles.device.notices import warn

_CONVERTERS = {"number": "pandas.to_numeric", "datetime": "pandas.to_datetime"}


@dataclass(frozen=True)
class TextFormat:
    """How a column of text writes its values. `convention` is a decimal mark or a date order."""

    kind: Kind
    convention: str = ""
    unit: str = ""


def infer_formats(
    columns: Mapping[str, ValueCounts],
) -> dict[str, tuple[TextFormat, np.ndarray]]:
    """The format and the parsed distinct values of each text column of numbers or dates."""
    reader, readings, formats = ValueReader(), {}, {}
    for name, column in columns.items():
        if column.is_categorical or not has_text(column.values) or _are_codes_as_text(name, column):
            continue
        found = infer_type(reader, name, as_arrow_text(column.values), column.counts)
        if isinstance(found, Reading):
            readings[name] = found
        elif found and is_stray(found):
            problem = f"Column {name!r} holds {NOUNS[found.kind]}, but also {found.cell!r}."
            _refuse_unless_few(column, problem, found.kind)
        elif found and len(column.values) > MAX_LEVELS:
            warn(f"Column {describe_mixture(name, found, repr(found.cell))}")
    for name, convention in reader.settle(readings).items():
        reading = readings[name]
        if convention is None:
            _refuse_unless_few(columns[name], _describe_ambiguity(name, reading), reading.kind)
        else:
            values = flags(reading.values[convention].drop_null())
            formats[name] = TextFormat(reading.kind, convention, reading.unit), values
    return formats


def _are_codes_as_text(name: str, column: ValueCounts) -> bool:
    """Whether the column is a few recurring integers that the user made text, as by `astype(str)`.

    pandas would have read them as numbers, so the text dtype is deliberate and means categories.
    """
    return (
        are_levels(len(column.values), column.n_filled)
        and all(isinstance(value, str) and value.isdecimal() for value in column.values)
        and not is_named_as_measurement(name)
    )


def has_text(values: np.ndarray) -> bool:
    return any(issubclass(type_, str | bytes) for type_ in types_in(values))


def _describe_ambiguity(name: str, reading: Reading) -> str:
    return f"Column {name!r} holds {NOUNS[reading.kind]}, but {reading.cell!r} has two readings."


def _refuse_unless_few(column: ValueCounts, problem: str, kind: Kind) -> None:
    advice = f"Convert it with {_CONVERTERS[kind]}, or give it a categorical dtype."
    if len(column.values) > MAX_LEVELS:
        raise ValueError(f"{problem} {advice}")
    warn(f"{problem} It has few values, so it is read as categories. {advice}")


def parse_text(cells: Cells, name: str, form: TextFormat, keep_unreadable: bool) -> Cells:
    """The column with its text parsed. Other text becomes missing, unless `keep_unreadable`."""
    values = cells.values.astype(object)
    is_text = np.array([isinstance(value, str | bytes) for value in values])
    text = as_arrow_text(values[is_text])
    reader = ValueReader(at_fit={name: form.convention}, prefers_point=form.convention != ",")
    found = reader.read(name, text, form.kind, form.unit)
    is_odd = np.zeros(len(text), bool)
    if isinstance(found, Misfit):
        if not keep_unreadable:
            warn(
                f"Column {name!r} held {NOUNS[form.kind]} at fit, but now holds "
                f"{found.cell!r}. Such cells count as missing."
            )
        readable = found.blank_out(text)
        is_odd = flags(pc.not_equal(readable, text))
        found = reader.read(name, readable, form.kind, form.unit)
    assert isinstance(found, Reading)
    if (convention := reader.settle({name: found})[name]) is None:
        raise ValueError(f"{_describe_ambiguity(name, found)} Use {_CONVERTERS[form.kind]}.")

    parsed = found.values[convention]
    is_read, known = flags(parsed.is_valid()), flags(parsed.drop_null())
    is_kept = ~is_text
    is_kept[is_text] = is_read | (is_odd & keep_unreadable)
    cells = replace(cells, values=values).keep(is_kept)
    if len(known) == len(cells.values):
        return replace(cells, values=known)
    values[np.flatnonzero(is_text)[is_read]] = known.astype(object)
    return replace(cells, values=values[is_kept])
