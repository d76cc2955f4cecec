"""Finding the table among a file's first rows: under any title, with or without names."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from gpu_ensembles.io.tables.numbers import MISSING_NUMBERS
from gpu_ensembles.io.tables.options import ReadOptions, TableError
from gpu_ensembles.io.tables.text import folded, tidy

HEAD_ROWS = 200
TITLE_ROWS = 50
_NUMBER_OR_DATE = re.compile(r"[-+]?[.,]?\d[\d.,:/ -]*([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Layout:
    start: int  # how many rows come before the data
    width: int
    header: list[str] | None  # as typed


def find_layout(
    head: list[list[str]], expected: Collection[str], options: ReadOptions, notes: list[str]
) -> Layout:
    """`expected` are names that the header should hold, which is the surest way to find it."""
    rows = {
        number: [cell.strip() for cell in row]
        for number, row in enumerate(head, 1)
        if "".join(row).strip()
        and number not in options.skip_rows
        and number >= (options.header or 0)
    }
    if not rows:
        raise TableError("The file has no rows" + (" from --header on." if options.header else "."))
    # A tie goes to the wider rows, because titles are narrow.
    width = max(Counter(map(len, rows.values())).items(), key=lambda item: item[::-1])[0]
    if options.header:
        first, named = min(rows), True
    elif options.header is None and (found := _row_with(expected, rows, width)):
        first, named = found, True
    else:
        first = _first_full_row(rows, width)
        below = [row for number, row in rows.items() if number > first and len(row) == width]
        named = options.header is None and _is_header(rows[first], below, first)
    if first > min(rows):
        span = f"rows {min(rows)} to {first - 1}" if first - 1 > min(rows) else f"row {min(rows)}"
        notes.append(f"Skipped {span}, above the table.")
    if not named:
        return Layout(first - 1, width, None)
    header = head[first - 1]
    unnamed = [row[len(header) :] for number, row in rows.items() if number > first]
    if any(header[width:]) or (width > len(header) and any(map(any, unnamed))):
        raise TableError(
            f"Row {first} has {len(header)} names, but the rows below have {width} cells. "
            "Name every column, or check --separator and --header."
        )
    return Layout(first, width, (header + [""] * width)[:width])


def _row_with(expected: Collection[str], rows: dict[int, list[str]], width: int) -> int | None:
    names = {folded(name) for name in expected if name and not _NUMBER_OR_DATE.fullmatch(name)}
    counts = {
        number: len(names.intersection(map(folded, row)))
        for number, row in list(rows.items())[:TITLE_ROWS]
        if len(row) >= width - 1
    }
    if not any(counts.values()):
        return None
    # Details above a table, such as "Target, churn", can hold a name as well.
    best = max(counts, key=lambda n: (counts[n], sum(map(bool, rows[n])) > width / 2))
    row = rows[best]
    places = [j for j, cell in enumerate(row) if folded(cell) in names]
    others = [other for other in rows.values() if len(other) == len(row) and other != row]
    is_value = all(any(other[j] == row[j] for other in others) for j in places)
    return None if is_value else best


def _first_full_row(rows: dict[int, list[str]], width: int) -> int:
    """A spreadsheet pads a title to the table's width, so the filled cells are what counts."""
    filled = {n: sum(map(bool, row)) for n, row in rows.items() if len(row) >= width - 1}
    usual = sorted(filled.values())[len(filled) // 2]
    return next(
        number
        for number, count in filled.items()
        if count > usual / 2 or any(map(_NUMBER_OR_DATE.fullmatch, rows[number][:1]))
    )


def _is_header(row: list[str], below: list[list[str]], number: int) -> bool:
    numbers_on_top = recurring = novel = 0
    for top, column in zip(row, zip(*below, strict=True), strict=False):
        cells = [cell for cell in column if cell.lower() not in MISSING_NUMBERS]
        if top.lower() in MISSING_NUMBERS or not cells:
            continue
        if sum(bool(_NUMBER_OR_DATE.fullmatch(cell)) for cell in cells) >= 0.9 * len(cells):
            if not _NUMBER_OR_DATE.fullmatch(top):
                return True
            numbers_on_top += 1
        elif top in cells:
            recurring += 1
        elif len(set(cells)) <= len(cells) / 4:
            novel += 1
    if not below:
        return not any(map(_NUMBER_OR_DATE.fullmatch, row))
    if not (numbers_on_top or recurring):
        return True
    counts_up = any(row == [str(j + base) for j in range(len(row))] for base in (0, 1))
    if novel > recurring or (counts_up and len(row) > 2):
        raise TableError(
            f"Row {number} could be names or data. Say which with --header {number} or --no-header."
        )
    return False


def column_names(header: list[str], notes: list[str]) -> list[str]:
    """A distinct name for each column."""
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = first = tidy(cell) or unnamed(number)
        copy = 1
        while name in names:
            copy += 1
            name = f"{first} ({copy})"
        if copy > 1:
            notes.append(f"Column {number} repeats the name {first!r}, and is called {name!r}.")
        names[name] = None
    return list(names)


def unnamed(number: int) -> str:
    return f"column {number}"
