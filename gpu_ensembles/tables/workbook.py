"""One sheet of a workbook as rows of text."""

import io
import re
from collections.abc import Collection, Iterator
from functools import reduce
from pathlib import Path
from zipfile import ZipFile

from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from gpu_ensembles.data.parsing.text import folded
from gpu_ensembles.tables.header import TITLE_ROWS
from gpu_ensembles.tables.options import (
    ReadOptions,
    TableError,
    check_unpacked_size,
    listed,
    quoted,
)

# A sheet may span up to 2 * (rows in use) * (columns in use) + MAX_EMPTY_CELLS cells.
MAX_EMPTY_CELLS = 2**19
MAX_STRAY_CELLS = 100
# In a sheet's XML, this follows the address of a row or cell that has content, not just a format.
_FILLED = rb'"[^>/]*+>\s*+<[^/]'


class Sheet:
    """The sheet of --sheet, else the first with most of the `expected` names, else the longest."""

    def __init__(
        self, path: Path, options: ReadOptions, expected: Collection[str], notes: list[str]
    ) -> None:
        content = path.read_bytes()
        if content.startswith(b"PK"):
            content = _without_stray_cells(path, content, notes)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if options.sheet not in (None, *book.sheet_names):
            raise TableError(f"{path} has no sheet {options.sheet!r}, only {listed(shown)}.")
        names = {folded(name) for name in expected if not name.isdecimal()}

        def preference(sheet: CalamineSheet) -> tuple[int, int]:
            top = sheet.to_python(skip_empty_area=False, nrows=TITLE_ROWS) if sheet.height else []
            found = len(names & {folded(str(cell)) for row in top for cell in row})
            return (found, 0) if found and sheet.width > 1 else (0, sheet.height)

        candidates = [options.sheet] if options.sheet else shown or book.sheet_names
        sheets = (book.get_sheet_by_name(name, load_merged_cells=True) for name in candidates)
        sheet = max(sheets, key=preference)
        if len(candidates) > 1:
            notes.append(
                f"Read sheet {quoted(sheet.name)} of {listed(shown)}; --sheet picks another."
            )
        self.name, self.merged_ranges = sheet.name, sheet.merged_cell_ranges or []
        self.other_names = [name for name in book.sheet_names if name != sheet.name]
        self._rows = sheet.to_python(skip_empty_area=False)
        # A cell merged down a column holds for each of its rows, but is stored in the first only.
        for (top, left), (bottom, right) in self.merged_ranges:
            if left == right < len(self._rows[0] if self._rows else ()):
                for row in self._rows[top + 1 : bottom + 1]:
                    row[left] = self._rows[top][left]
        self._decimal = options.decimal or "."

    def rows(self) -> Iterator[list[str]]:
        return ([self._text(cell) for cell in row] for row in self._rows)

    def _text(self, cell: object) -> str:
        if not isinstance(cell, float):
            return str(cell)
        # Every number is a float, and 7.0 is shown as 7. The mark must be that of the numbers
        # which are stored as text, since both are then read alike.
        return str(cell).removesuffix(".0").replace(".", self._decimal)


def _without_stray_cells(path: Path, content: bytes, notes: list[str]) -> bytes:
    """The workbook without far-off cells: Calamine allocates all from A1 to the farthest one."""
    archive, cleaned = ZipFile(io.BytesIO(content)), io.BytesIO()
    check_unpacked_size(path, sum(member.file_size for member in archive.infolist()))
    sheets = (name for name in archive.namelist() if "worksheets/" in name)
    by_sheet = {name: _stray_cells(archive.read(name)) for name in sheets}
    if not (stray := [cell for cells in by_sheet.values() for cell in cells]):
        return content
    if len(stray) > MAX_STRAY_CELLS:
        raise TableError(
            f"{path} has cells far from the rest: {listed(stray)}. Move or delete them."
        )
    notes.append(f"Ignored what is in {listed(stray)}, far from the rest of its sheet.")
    with ZipFile(cleaned, "w") as copy:
        for name in archive.namelist():
            xml = archive.read(name)
            if cells := "|".join(by_sheet.get(name, ())).encode():
                xml = re.sub(rb'(?s)<([\w:]+)[^<>]* r="(%s)".*?</\1>' % cells, b"", xml)
            copy.writestr(name, xml)
    return cleaned.getvalue()


def _stray_cells(xml: bytes) -> list[str]:
    """The addresses of the cells that lie so far out that the sheet would be nearly empty."""
    letters = set(re.findall(rb' r="([A-Z]+)\d+' + _FILLED, xml))
    numbers = {name: reduce(lambda n, letter: 26 * n + letter - 64, name, 0) for name in letters}
    rows = sorted({0, *map(int, re.findall(rb'row r="(\d+)' + _FILLED, xml))})
    columns, n_used = sorted({0, *numbers.values()}), len(rows) + len(numbers) + 1
    while rows[-1] * columns[-1] > 2 * len(rows) * len(columns) + MAX_EMPTY_CELLS:
        max(rows, columns, key=lambda used: used[-1] / len(used)).pop()
    if len(rows) + len(columns) == n_used:
        return []
    cells = re.findall(rb' r="([A-Z]+)(\d+)' + _FILLED, xml)
    return [(c + r).decode() for c, r in cells if int(r) > rows[-1] or numbers[c] > columns[-1]]
