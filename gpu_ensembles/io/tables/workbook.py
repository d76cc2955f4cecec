"""One sheet of a workbook as rows of text."""

from collections.abc import Collection, Iterator
from pathlib import Path

from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from gpu_ensembles.io.tables.header import TITLE_ROWS
from gpu_ensembles.io.tables.options import ReadOptions, TableError, listed, quoted
from gpu_ensembles.io.tables.text import folded


class Sheet:
    """By default the first sheet with most of the `expected` names, or else the longest."""

    def __init__(
        self, path: Path, options: ReadOptions, expected: Collection[str], notes: list[str]
    ) -> None:
        with open(path, "rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if options.sheet not in (None, *book.sheet_names):
            raise TableError(f"{path} has no sheet {options.sheet!r}, only {listed(shown)}.")
        names = {folded(name) for name in expected if not name.isdecimal()}

        def promise(sheet: CalamineSheet) -> tuple[int, int]:
            top = sheet.to_python(skip_empty_area=False, nrows=TITLE_ROWS) if sheet.height else []
            found = len(names & {folded(str(cell)) for row in top for cell in row})
            return (found, 0) if found and sheet.width > 1 else (0, sheet.height)

        candidates = [options.sheet] if options.sheet else shown or book.sheet_names
        sheets = (book.get_sheet_by_name(name, load_merged_cells=True) for name in candidates)
        sheet = max(sheets, key=promise)
        if len(candidates) > 1:
            notes.append(
                f"Read sheet {quoted(sheet.name)} of {listed(shown)}; --sheet picks another."
            )
        self._rows = sheet.to_python(skip_empty_area=False)
        # A cell merged down a column holds for each of its rows, but is stored in the first only.
        for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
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
