"""The edits that change labels in JSON lines, or in an array of records."""

import json
import re
from collections.abc import Iterator

from gpu_ensembles.tables.correcting.corrections import Corrections, refusal
from gpu_ensembles.tables.correcting.text import Edit
from gpu_ensembles.tables.records import is_arff
from gpu_ensembles.tables.text_file import TextFile

# The file has been parsed already, so its punctuation need only be skipped.
_NEXT = re.compile(r"[^\s,:]")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_DECODER = json.JSONDecoder(parse_int=str)


def json_edits(file: TextFile, name: str, corrections: Corrections) -> list[Edit]:
    if is_arff(file):
        raise refusal(file.path, "it is ARFF. Save it as CSV or Parquet.")
    with file.open_text() as stream:
        text = stream.read()
    is_array = text.lstrip().startswith("[")
    records = list(_values(text, text.index("[") + 1 if is_array else 0))
    if len(records) < 2:
        raise refusal(file.path, "of JSON's layouts, only lines and an array of records can be.")
    spans = {row: _find_field(text, records[row - 1][0], name) for row in corrections.rows}
    edits = []
    for row, label in corrections.labels.items():
        example, is_same = corrections.example(row)
        model = text[slice(*span)] if (span := spans[example]) else ""
        is_number = label and _NUMBER.fullmatch(label) and _NUMBER.fullmatch(model)
        written = label if label and is_number else json.dumps(label, ensure_ascii=text.isascii())
        value = model if is_same else written
        if span := spans[row]:
            edits.append(Edit(*span, value, row))
        elif "." in name:
            raise refusal(file.path, f"row {row} lacks the nested field {name!r}.")
        else:
            start, end = records[row - 1]
            comma = ", " * any(_values(text, start + 1))
            edits.append(Edit(end - 1, end - 1, f"{comma}{json.dumps(name)}: {value}", row))
    return edits


def _values(text: str, end: int) -> Iterator[tuple[int, int]]:
    """The spans of the values from `end` to the closing bracket. An object's keys count too."""
    while (found := _NEXT.search(text, end)) and found[0] not in "]}":
        end = _DECODER.raw_decode(text, found.start())[1]
        yield found.start(), end


def _find_field(text: str, start: int, name: str) -> tuple[int, int] | None:
    """The span of a value in the object at `start`. The field `b` of a field `a` is `a.b`."""
    spans, found = list(_values(text, start + 1)), None
    for key_span, span in zip(spans[::2], spans[1::2], strict=True):
        key = json.loads(text[slice(*key_span)])
        if key == name:
            found = span
        elif name.startswith(f"{key}.") and text[span[0]] == "{":
            found = _find_field(text, span[0], name[len(key) + 1 :]) or found
    return found
