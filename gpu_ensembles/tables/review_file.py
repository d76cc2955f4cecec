"""Reading a review file back, after a person has filled it in and a spreadsheet has saved it."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from gpu_ensembles.data.parsing.text import as_text, folded, tidy
from gpu_ensembles.tables.options import ReadOptions, TableError, quoted
from gpu_ensembles.tables.table_file import NoRowsError, TableFile
from gpu_ensembles.tables.text_file import TextFile
from gpu_ensembles.tables.workbook import Sheet

ROW, GIVEN, REVIEWED_LABEL, ROW_CHECK = COLUMNS = "row", "given", "reviewed_label", "row_check"
PREFIX = "audit_"
_HEADER = rf'"?(?:{PREFIX})*{REVIEWED_LABEL}"?'
# The reader numbers a repeated name as "name (2)", and pandas as "name.1".
_LABEL_COLUMN = re.compile(rf"({_HEADER})(?: \(\d+\)|\.\d+)?")
_SEPARATOR = re.compile(rf"{_HEADER}([,;\t|])|([,;\t|]) *{_HEADER}", re.IGNORECASE)


@dataclass(frozen=True)
class FilledRow:
    """A row of a review file whose `reviewed_label` is not blank. Its cells are as typed."""

    path: str
    row: Any  # its number in the user's table, or its name as text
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

    def label_columns(self) -> list[str]:
        """The audit's column, which has more prefixes than any of the user's own, and its repeats.

        It is repeated where the columns of two reviewers were pasted side by side.
        """
        found = {name: _LABEL_COLUMN.fullmatch(folded(name)) for name in self.names}
        lengths = {name: len(match[1]) for name, match in found.items() if match}
        return [name for name, length in lengths.items() if length == max(lengths.values())]

    def filled(self, labels: list[str], others: list[str | None]) -> Iterator[tuple]:
        """For each review: the number of its row in this file, its cell, and the `others`."""
        with suppress(NoRowsError):
            for chunk in self.chunks([*labels, *filter(None, others)]):
                columns = [
                    as_text(chunk.cells[name]).to_pylist() if name else [None] * len(chunk.rows)
                    for name in others
                ]
                for label in labels:
                    cells = as_text(chunk.cells[label]).to_pylist()
                    rows = zip(chunk.rows, cells, *columns, strict=True)
                    yield from (row for row in rows if tidy(row[1]))


def _sheets_for_review(path: str) -> list[_ReviewFile]:
    """The file, or each sheet of a workbook, if it has the column `reviewed_label`."""
    files = [first := _ReviewFile(path)]
    if isinstance(first.source, Sheet):
        for name in first.source.other_names:
            with suppress(TableError):
                files.append(_ReviewFile(path, name))
    return [file for file in files if file.label_columns()]


def read_review_file(
    path: str, own_columns: Collection[str] = (), numbered: bool = True
) -> list[FilledRow]:
    """`own_columns` are those of the user's table. Rows that are not `numbered` have any names."""
    try:
        if files := _sheets_for_review(path):
            return [row for file in files for row in _read(file, own_columns, numbered)]
    except TableError as error:
        # The options that a reader's error suggests apply only to the user's table.
        cause = re.sub(r"(, or use|\. [^.]*) --\w.*", ".", str(error))
        raise TableError(cause if path in cause else f"{path}: {cause}") from error
    raise TableError(
        f"{path} has no column {REVIEWED_LABEL!r}. Pass a file that audit wrote, or that its page "
        "downloaded."
    )


def _read(file: _ReviewFile, own_columns: Collection[str], numbered: bool) -> Iterator[FilledRow]:
    # The report's download has none of the user's columns, and so no prefixes.
    row, given, check = (
        file.find(free_name(name, own_columns)) or file.find(name)
        for name in (ROW, GIVEN, ROW_CHECK)
    )
    if not row or not (given or check):
        raise TableError(f"It needs the column {ROW!r}, and {ROW_CHECK!r} or {GIVEN!r}.")
    first, *repeats = sorted(file.label_columns(), key=len)
    labels = [first, *(name for name in repeats if name not in own_columns)]
    for line, label, *cells in file.filled(labels, [row, given, check]):
        number = re.fullmatch(r"(\d{1,18})([.,]00?)?", tidy(cells[0]))
        if numbered and not number:
            raise TableError(f"Its row {line} has {quoted(cells[0])} under {row!r}, not a number.")
        name = int(number[1]) if numbered and number else cells[0]
        yield FilledRow(str(file.path), name, cells[1], label, folded(cells[2] or ""))


def holds_reviews(path: str) -> bool:
    """Whether replacing this file could lose someone's reviews. A damaged review file may."""
    if not os.path.isfile(path):
        return False
    try:
        files = _sheets_for_review(path)
        # The audit's file without its column for reviews is one in which someone renamed that.
        if not files and _ReviewFile(path).find(ROW_CHECK):
            return True
    except TableError:
        with open(path, "rb") as file:
            # Without its zero bytes, a header in UTF-16 reads like any other.
            header = file.readline(2**16).replace(b"\0", b"").decode("latin-1")
        return _SEPARATOR.search(header) is not None
    try:
        return any(any(file.filled(file.label_columns(), [])) for file in files)
    except TableError:
        return True
