"""Reading a review file back, after a person has filled it in and a spreadsheet has saved it."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from gpu_ensembles.data.parsing.text import as_text, folded, tidy
from gpu_ensembles.tables.options import ReadOptions, TableError, quoted
from gpu_ensembles.tables.table_file import NoRowsError, TableFile
from gpu_ensembles.tables.text_file import TextFile
from gpu_ensembles.tables.workbook import Sheet

ROW, GIVEN, REVIEWED_LABEL, ROW_CHECK = COLUMNS = "row", "given", "reviewed_label", "row_check"
PREFIX = "audit_"
_HEADER = rf'"?(?:{PREFIX})*{REVIEWED_LABEL}"?'
_SEPARATOR = re.compile(rf"{_HEADER}([,;\t|])|([,;\t|]) *{_HEADER}", re.IGNORECASE)


@dataclass(frozen=True)
class FilledRow:
    """A row of a review file whose `reviewed_label` is not blank. Its cells are as typed."""

    path: str
    row: int  # in the user's table
    given: str | None  # None if the file has no such column
    label: str
    check: str


def free_name(name: str, own_columns: Collection[str]) -> str:
    """The user's columns keep their names, since their own tools may read the review."""
    taken = set(map(folded, own_columns))
    while name in taken:
        name = PREFIX + name
    return name


class _ReviewFile(TableFile):
    """Its layout is known, so none of the guesses that could drop or garble a review is made."""

    def __init__(self, path: str, sheet: str | None = None) -> None:
        expected = [PREFIX * n + name for name in COLUMNS for n in (0, 1)]
        super().__init__(path, ReadOptions(sheet=sheet), expected, streamed=True)
        if self._stored is None:
            self._layout = replace(self._layout, headers=self._layout.headers[:1])

    def _find_dialect(self, text: TextFile, expected: Collection[str]) -> None:
        # The apostrophes that guard formulas would pass for quotes.
        found = _SEPARATOR.search(text.start)
        text.set_dialect((found[1] or found[2]) if found else ",")

    def label_column(self) -> str | None:
        """The audit's column has more prefixes than any of the user's own."""
        names = [name for name in self.names if re.fullmatch(_HEADER, folded(name))]
        return max(names, key=len, default=None)

    def filled(self, label: str, others: list[str | None]) -> Iterator[tuple]:
        """For each row with a `label`: its number in this file, that cell, and the `others`."""
        with suppress(NoRowsError):
            for chunk in self.chunks([label, *filter(None, others)]):
                columns = [
                    as_text(chunk.cells[name]).to_pylist() if name else [None] * len(chunk.rows)
                    for name in (label, *others)
                ]
                yield from (row for row in zip(chunk.rows, *columns, strict=True) if tidy(row[1]))


def _sheets_for_review(path: str) -> list[_ReviewFile]:
    """The file, or each sheet of a workbook, if it has the column `reviewed_label`."""
    files = [first := _ReviewFile(path)]
    if isinstance(first.source, Sheet):
        for name in first.source.other_names:
            with suppress(TableError):
                files.append(_ReviewFile(path, name))
    return [file for file in files if file.label_column()]


def read_review_file(path: str, own_columns: Collection[str]) -> list[FilledRow]:
    """`own_columns` are those of the user's table."""
    try:
        if files := _sheets_for_review(path):
            return [row for file in files for row in _read(file, own_columns)]
    except TableError as error:
        # The options that a reader's error suggests apply only to the user's table.
        cause = re.sub(r"(, or use|\. [^.]*) --\w.*", ".", str(error))
        raise TableError(cause if path in cause else f"{path}: {cause}") from error
    raise TableError(
        f"{path} has no column {REVIEWED_LABEL!r}. --reviewed takes the files that audit writes."
    )


def _read(file: _ReviewFile, own_columns: Collection[str]) -> Iterator[FilledRow]:
    # The report's download has none of the user's columns, and so no prefixes.
    row, given, check = (
        file.find(free_name(name, own_columns)) or file.find(name)
        for name in (ROW, GIVEN, ROW_CHECK)
    )
    if not row or not (given or check):
        raise TableError(f"It needs the column {ROW!r}, and {ROW_CHECK!r} or {GIVEN!r}.")
    for line, label, *cells in file.filled(str(file.label_column()), [row, given, check]):
        if not (number := re.fullmatch(r"(\d{1,18})([.,]00?)?", tidy(cells[0]))):
            raise TableError(f"Its row {line} has {quoted(cells[0])} under {row!r}, not a number.")
        yield FilledRow(str(file.path), int(number[1]), cells[1], label, folded(cells[2] or ""))


def holds_reviews(path: str) -> bool:
    """Whether replacing this file could lose someone's reviews. A damaged review file may."""
    if not os.path.isfile(path):
        return False
    try:
        files = _sheets_for_review(path)
    except TableError:
        with open(path, "rb") as file:
            # Without its zero bytes, a header in UTF-16 reads like any other.
            header = file.readline(2**16).replace(b"\0", b"").decode("latin-1")
        return _SEPARATOR.search(header) is not None
    try:
        return any(any(file.filled(str(file.label_column()), [])) for file in files)
    except TableError:
        return True
