"""JSON and ARFF, whose columns have names without a header row, as tables of text."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

import arff
import pandas as pd
import pyarrow as pa

from gpu_ensembles.data.parsing.text import folded
from gpu_ensembles.tables.options import ReadOptions, TableError, quoted
from gpu_ensembles.tables.text_file import TextFile

# These match the start of a file. A CSV file may begin with [name] or {GUID}. JSON under a
# comment is not valid, but is matched so that the error names the format.
_JSON_START = re.compile(r'(?:\s|(?://|#|```).*+)*+(\{\s*["}]|\[\s*([\[{\]"]|-?[\d.]+\s*,))')
_ARFF_START = re.compile(r"(?:\s|%.*+)*+@relation\s", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""(?im)^[ \t]*@attribute\s+('.*?'|".*?"|[^\s{]+)[ \t]*(.*)""")
_NEXT_VALUE = re.compile(r"\S")


def is_arff(file: TextFile) -> bool:
    return _ARFF_START.match(file.start) is not None


def read_records(
    file: TextFile, expected: Collection[str], options: ReadOptions
) -> pa.Table | None:
    """The table, or None if it is neither JSON nor ARFF. It should have the `expected` columns."""
    try:
        if is_arff(file):
            return _read_arff(file.read())
        if _JSON_START.match(file.start) and not options.separator:
            return _read_json(file.read(), expected, options.decimal or ".")
    except (TableError, UnicodeError):
        raise
    except arff.ArffException as error:
        # The library's own formatting fails if the offending cell holds a percent sign.
        cause = error.message.replace("%d", str(error.line))
        raise TableError(f"{file.path} cannot be read as a table in ARFF: {cause}") from None
    except ValueError as error:
        kind = "ARFF" if is_arff(file) else "JSON"
        raise TableError(f"{file.path} cannot be read as a table in {kind}: {error}") from error
    return None


def _read_arff(text: str) -> pa.Table:
    """Nominal attributes become categories, even if their values are digits."""
    text = re.sub(r"(?i)@relation\s.*", "@relation table", text, count=1)
    content = arff.loads(_ATTRIBUTE.sub(_plain_attribute, text))
    if not content["data"]:
        raise ValueError("it has no rows of data.")
    frame = pd.DataFrame(content["data"], columns=list(dict(content["attributes"])), dtype=object)
    columns = {name: pa.array(frame[name], pa.string()) for name in frame}
    nominal = [name for name, kind in content["attributes"] if isinstance(kind, list)]
    return pa.table(columns | {name: columns[name].dictionary_encode() for name in nominal})


def _plain_attribute(line: re.Match[str]) -> str:
    """The declaration in a form that the library reads right."""
    # It knows no dates and would cut 1.5 to an integer, whereas strings stay as typed.
    kind = re.sub(r"(?i)^(numeric|real|integer|date)\b.*", "string", line[2])
    # It takes a quote before a space for the end of the name.
    return f"@attribute {line[1]} " + re.sub(r"""(?<=['"])\s+(?=[,}])""", "", kind)


def _read_json(text: str, expected: Collection[str], decimal: str) -> pa.Table:
    """A field `b` of a nested record `a` becomes the column `a.b`."""
    # Numbers stay text, with the decimal mark of --decimal, so that they read like quoted ones.
    decoder = json.JSONDecoder(
        parse_int=str, parse_float=lambda n: n.replace(".", decimal), object_pairs_hook=_object
    )
    values, end = [], 0
    while start := _NEXT_VALUE.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        values.append(value)
    records = values if len(values) > 1 else _records_in(values[0], expected)
    if not any(records) or not all(isinstance(record, dict) for record in records):
        raise ValueError('it needs one record for each row, such as {"name": "value"}.')
    for record in records:
        if dict in map(type, record.values()):
            _object(list(_flat_fields(record)))
    frame = pd.json_normalize(records).map(_as_text, na_action="ignore").astype(object)
    return pa.table({name: pa.array(frame[name], pa.string()) for name in frame})


def _object(fields: list[tuple[Any, Any]]) -> dict[Any, Any]:
    """As `dict`, which would silently keep only the last field of a name."""
    if len(record := dict(fields)) < len(fields):
        name = Counter(name for name, _ in fields).most_common(1)[0][0]
        raise ValueError(f"two fields are named {quoted(str(name))}. Rename one of them.")
    return record


def _flat_fields(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flat_fields(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _records_in(document: Any, expected: Collection[str]) -> list[Any]:
    """The records of a document in any layout of pandas' `to_json` that has column names."""
    if isinstance(document, list):
        return document
    if {"columns", "data"} <= document.keys():
        return [_object([*zip(document["columns"], row, strict=True)]) for row in document["data"]]
    parts, has_names = document.values(), {*map(folded, document)} & {*map(folded, expected)}
    if not has_names and len(tables := _arrays_of_records(parts)) == 1:
        return tables[0]
    if len(parts) < 2 or not all(isinstance(part, list | dict) for part in parts):
        return [document]
    frame = pd.DataFrame(document, dtype=object)
    by_column = has_names or all(str(label).isdecimal() for label in frame.index)
    return (frame if by_column else frame.T.reset_index()).to_dict("records")


def _arrays_of_records(nodes: Collection[Any]) -> list[list[Any]]:
    """The outermost arrays of records in JSON values, as in `{"result": {"records": [...]}}`."""
    arrays = [each for each in nodes if isinstance(each, list) and each and type(each[0]) is dict]
    deeper = [child for each in nodes if isinstance(each, dict) for child in each.values()]
    return _arrays_of_records(deeper) if deeper and not arrays else arrays


def _as_text(cell: Any) -> str:
    return cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)
