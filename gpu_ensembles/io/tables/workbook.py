"""One sheet of a workbook as rows of text."""

from collections.abc import Iterator
from pathlib import Path

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from gpu_ensembles.io.tables.options import TableError, listed, quoted


class Sheet:
    def __init__(self, path: Path, name: str | None, notes: list[str]) -> None:
        with open(path, "rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if name is None:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            filled = (sheet for sheet in map(book.get_sheet_by_name, shown) if sheet.height)
            sheet = next(filled, None) or book.get_sheet_by_index(0)
            if len(shown) > 1:
                notes.append(
                    f"Read sheet {quoted(sheet.name)} of {listed(shown)}; --sheet picks another."
                )
        elif name in book.sheet_names:
            sheet = book.get_sheet_by_name(name)
        else:
            raise TableError(f"{path} has no sheet {name!r}, only {listed(book.sheet_names)}.")
        self._rows = sheet.to_python(skip_empty_area=False)

    def rows(self) -> Iterator[list[str]]:
        return ([_text(cell) for cell in row] for row in self._rows)


def _text(cell: object) -> str:
    # A workbook holds every number as a float, and shows 7.0 as 7.
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
