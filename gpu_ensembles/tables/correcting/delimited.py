"""The edits that change labels in CSV and its relatives."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from gpu_ensembles.tables.correcting.corrections import Corrections, refusal
from gpu_ensembles.tables.correcting.text import Edit
from gpu_ensembles.tables.options import quoted
from gpu_ensembles.tables.text_file import TextFile


@dataclass(frozen=True)
class _Record:
    start: int  # in the file
    text: str
    cells: list[str]
    label: slice  # of `text`, with any quotes


def delimited_edits(file: TextFile, position: int, corrections: Corrections) -> list[Edit]:
    """Each edited row is parsed again, and must differ from the old one in its label alone."""
    records, edits = dict(_find_records(file, position, corrections.rows)), []
    for row, label in corrections.labels.items():
        (example, is_same), record = corrections.example(row), records[row]
        model = records[example].text[records[example].label]
        expected = [*record.cells[:position], label or "", *record.cells[position + 1 :]]
        before, after = record.text[: record.label.start], record.text[record.label.stop :]
        for cell in [model] if is_same else _spellings(file, label or "", model):
            if list(file.reader([before + cell + after])) == [expected]:
                start, stop = record.start + record.label.start, record.start + record.label.stop
                edits.append(Edit(start, stop, cell, row))
                break
        else:
            raise refusal(file.path, f"row {row} cannot take {quoted(label or '')} in its dialect.")
    return edits


def _spellings(file: TextFile, label: str, model: str) -> list[str]:
    """Ways to write a label that no row has, the closest to the `model` cell first."""
    quote, escape = file.quote, file.escape
    escaped = label.replace(escape, 2 * escape) if escape else label
    in_quotes = quote + escaped.replace(quote, (escape or quote) + quote) + quote
    return [in_quotes] if model.startswith(quote) or quote in label else [label, in_quotes]


def _find_records(file: TextFile, position: int, rows: set[int]) -> Iterator[tuple[int, _Record]]:
    label, lines, start = _label_pattern(file, position), list[str](), 0

    def remember(line: str) -> str:
        lines.append(line)
        return line

    with file.open_text() as text:
        records = islice(file.reader(map(remember, text)), max(rows, default=0))
        for number, cells in enumerate(records, 1):
            record = "".join(lines)
            if number in rows:
                if not (found := label.match(record)):
                    raise refusal(file.path, f"the quotes in row {number} are irregular.")
                yield number, _Record(start, record, cells, slice(*found.span(1)))
            start += len(record)
            lines.clear()


def _label_pattern(file: TextFile, position: int) -> re.Pattern[str]:
    """Matches a record up to the cell at `position`, its only group. `csv` gives no offsets."""
    quote, separator = re.escape(file.quote), re.escape(file.separator)
    escaped = f"{re.escape(file.escape)}.|" if file.escape else ""
    in_quotes = f"{quote}(?:{escaped}{quote}{quote}|[^{quote}])*+{quote}"
    cell, padding = rf"(?:{in_quotes})?+(?:{escaped}[^{separator}\r\n])*+", " *+" * file.padded
    indent = r"\s*+" * (file.separator == " ")
    return re.compile(
        f"{indent}(?:{padding}{cell}{separator}){{{position}}}{padding}({cell})", re.S
    )
