"""Finding the table among a file's first rows: under any title, with or without names."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from gpu_ensembles.data.names import unnamed
from gpu_ensembles.data.parsing.numbers import MISSING_NUMBERS
from gpu_ensembles.data.parsing.text import folded, tidy
from gpu_ensembles.tables.options import ReadOptions, TableError

HEAD_ROWS = 200
TITLE_ROWS = 50
# A second header is judged on at most SAMPLED_COLUMNS, and needs MIN_ROWS_BELOW to compare with.
SAMPLED_COLUMNS, MIN_ROWS_BELOW = 100, 4
_NUMBER_OR_DATE = re.compile(r"[-+]?[.,]?\d[\d.,:/ -]*([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Layout:
    start: int  # how many rows come before the data, or before a second header
    width: int
    headers: list[list[str]]  # the row of names, and any of units or descriptions below it


def find_layout(
    head: list[list[str]], expected: Collection[str], options: ReadOptions, notes: list[str]
) -> Layout:
    """Find the header in the file's first rows, preferably by the `expected` column names."""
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
        return Layout(first - 1, width, [])
    header = head[first - 1]
    surplus = [row[len(header) :] for number, row in rows.items() if number > first]
    if any(header[width:]) or (width > len(header) and any(map(any, surplus))):
        raise TableError(
            f"Row {first} has {len(header)} names, but the rows below have {width} cells. "
            "Name every column, or check --separator and --header."
        )
    headers = [header]
    for number in _second_headers(rows, first, width, options.missing):
        if options.header:
            notes.append(f"Row {number} looks like a header; --skip-rows {number} leaves it out.")
        else:
            notes.append(f"Skipped row {number}, a second header; --header {first} keeps it.")
            headers.append(rows[number])
    return Layout(first, width, [(row + [""] * width)[:width] for row in headers])


def _row_with(expected: Collection[str], rows: dict[int, list[str]], width: int) -> int | None:
    """The number of the row with most of the `expected` names, unless they recur as values."""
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
    """The first row below any title. Spreadsheets pad titles, so only filled cells count."""
    filled = {n: sum(map(bool, row)) for n, row in rows.items() if len(row) >= width - 1}
    usual = sorted(filled.values())[len(filled) // 2]
    return next(
        number
        for number, count in filled.items()
        if count > usual / 2 or any(map(_NUMBER_OR_DATE.fullmatch, rows[number][:1]))
    )


def _evidence(
    row: list[str], below: list[list[str]], missing: Collection[str] = ()
) -> Counter[str]:
    """How many of the row's cells are each kind of evidence that it holds names or data.

    For names: a "word" above numbers, and a "novel" value above a few that recur.
    For data: a "number" above numbers, and a "recurring" value.
    """
    evidence, absent = Counter[str](), MISSING_NUMBERS.union(map(str.lower, missing))
    for top, column in zip(row, zip(*below, strict=True), strict=False):
        cells = [cell for cell in column if cell.lower() not in absent]
        if top.lower() in absent or not cells:
            continue
        if sum(bool(_NUMBER_OR_DATE.fullmatch(cell)) for cell in cells) >= 0.9 * len(cells):
            evidence["number" if _NUMBER_OR_DATE.fullmatch(top) else "word"] += 1
        elif top in cells:
            evidence["recurring"] += 1
        elif len(set(cells)) <= len(cells) / 4:
            evidence["novel"] += 1
    return evidence


def _is_header(row: list[str], below: list[list[str]], number: int) -> bool:
    if not below:
        return not any(map(_NUMBER_OR_DATE.fullmatch, row))
    evidence = _evidence(row, below)
    if evidence["word"] or not (evidence["number"] or evidence["recurring"]):
        return True
    counts_up = any(row == [str(j + base) for j in range(len(row))] for base in (0, 1))
    if evidence["novel"] > evidence["recurring"] or (counts_up and len(row) > 2):
        raise TableError(
            f"Row {number} could be names or data. Say which with --header {number} or --no-header."
        )
    return False


def _second_headers(
    rows: dict[int, list[str]], first: int, width: int, missing: Collection[str]
) -> Iterator[int]:
    """The numbers of the rows of units or descriptions that follow the names in row `first`."""
    numbers = [number for number, row in rows.items() if number > first and len(row) == width]
    for k, number in enumerate(numbers[:-MIN_ROWS_BELOW], 1):
        # In files joined end to end, the row comes again under each repeated header.
        below = [rows[n] for n in numbers[k:] if rows.get(n - number + first) != rows[first]]
        evidence = _evidence(rows[number][:SAMPLED_COLUMNS], below, missing)
        for_names = evidence["word"] + evidence["novel"]
        for_data = evidence["number"] + evidence["recurring"]
        # One novel value alone is a rare category. A few cells may look like data, as 0-100 does.
        if not (evidence["word"] or for_names > 1) or for_names < 3 * for_data:
            return
        yield number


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
