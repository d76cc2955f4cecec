"""Reading a review file back, after a person has filled it in and a spreadsheet has saved it."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from gpu_ensembles.data.parsing.text import as_text, folded, tidy
from gpu_ensembles.tables.check_letters import CHECK_CELL, is_row_check
from gpu_ensembles.tables.options import ReadOptions, TableError, quoted
from gpu_ensembles.tables.seal import is_sealed
from gpu_ensembles.tables.table_file import Chunk, NoRowsError, TableFile
from gpu_ensembles.tables.text_file import TextFile
from gpu_ensembles.tables.workbook import Sheet

ROW, GIVEN, REVIEWED_LABEL, ROW_CHECK = COLUMNS = "row", "given", "reviewed_label", "row_check"
SUGGESTED = "suggested"
FINDINGS = [ROW, GIVEN, SUGGESTED, "p_wrong", "flagged"]
EVIDENCE = ["similar_rows", "telling_columns"]
AUDIT_COLUMNS = *FINDINGS, REVIEWED_LABEL, *EVIDENCE, ROW_CHECK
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


class ReviewFile(TableFile):
    """Its layout is known, so none of the guesses that could drop or garble a review is made."""

    def __init__(self, path: str, sheet: str | None = None) -> None:
        expected = [PREFIX * n + name for name in COLUMNS for n in (0, 1)]
        super().__init__(path, ReadOptions(sheet=sheet), expected, streamed=True)
        if self._stored is None:
            self._layout = replace(self._layout, headers=self._layout.headers[:1])
        self.sheet_name = self.source.name if isinstance(self.source, Sheet) else None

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

    def review_columns(self, own_columns: Collection[str]) -> list[str]:
        """The `label_columns`, without any repeat that is the user's own column."""
        first, *repeats = sorted(self.label_columns(), key=len)
        return [first, *(name for name in repeats if name not in own_columns)]

    def audit_column(self, name: str, own_columns: Collection[str]) -> str | None:
        # The report's download has none of the user's columns, and so no prefixes.
        return self.find(free_name(name, own_columns)) or self.find(name)

    def blocks(self, names: Collection[str] | None = None) -> Iterator[Chunk]:
        """As `chunks`, but none if the file has only its header."""
        with suppress(NoRowsError):
            yield from self.chunks(names)

    def filled(self, labels: list[str], others: list[str | None]) -> Iterator[tuple]:
        """For each review: the number of its row in this file, its cell, and the `others`."""
        for chunk in self.blocks([*labels, *filter(None, others)]):
            columns = [
                as_text(chunk.cells[name]).to_pylist() if name else [None] * len(chunk.rows)
                for name in others
            ]
            for label in labels:
                cells = as_text(chunk.cells[label]).to_pylist()
                rows = zip(chunk.rows, cells, *columns, strict=True)
                yield from (row for row in rows if tidy(row[1]))

    def first_rows(self, n_more: int) -> Iterator[list[str]]:
        """The rows above the header, and so many more. Parquet and JSON have none."""
        if self._stored is None:
            yield from islice(self._source.rows(), self._layout.start - self.has_header + n_more)


def sheets_for_review(path: str) -> list[ReviewFile]:
    """The file, or each sheet of a workbook, if it has the column `reviewed_label`.

    Rows of the review that are under no header are an error, since they could not be read.
    """
    files = {(first := ReviewFile(path)).sheet_name: first}
    others = first.source.other_names if isinstance(first.source, Sheet) else []
    for other in others:
        with suppress(TableError):
            files[other] = ReviewFile(path, other)
    if not (files := {name: file for name, file in files.items() if file.label_columns()}):
        return []
    for name in (first.sheet_name, *others):
        if name in files:
            rows = files[name].first_rows(0)
        else:
            rows = Sheet(first.path, ReadOptions(sheet=name), (), []).rows()
        if line := _first_review_row(rows, next(iter(files.values()))):
            place = f"Row {line}" + f" of its sheet {quoted(name or '')}" * bool(others)
            raise TableError(
                f"{place} looks like a row of the review, but has no header above it. Put the "
                "header first, or delete the row."
            )
    return list(files.values())


def _first_review_row(rows: Iterable[list[str]], like: ReviewFile) -> int | None:
    """Such a row has a check, or a number and a review where `like` has them."""
    row_column = like.find(PREFIX + ROW) or like.find(ROW)
    places = [like.names.index(name) for name in (row_column, like.label_columns()[0]) if name]
    for line, row in enumerate(rows, 1):
        number, label = (tidy(row[j]) if j < len(row) else "" for j in (places[0], places[-1]))
        if (number.isdecimal() and label) or any(map(is_row_check, row)):
            return line
    return None


def read_review_file(
    path: str, own_columns: Collection[str] = (), numbered: bool = True
) -> list[FilledRow]:
    """`own_columns` are those of the user's table. Rows that are not `numbered` have any names."""
    try:
        if files := sheets_for_review(path):
            return [row for file in files for row in _read(file, own_columns, numbered)]
    except TableError as error:
        # The options that a reader's error suggests apply only to the user's table.
        cause = re.sub(r"(, or use|\. [^.]*) --\w.*", ".", str(error))
        raise TableError(cause if path in cause else f"{path}: {cause}") from error
    raise TableError(
        f"{path} has no column {REVIEWED_LABEL!r}. Pass a file that audit wrote, or that its page "
        "downloaded."
    )


def _read(file: ReviewFile, own_columns: Collection[str], numbered: bool) -> Iterator[FilledRow]:
    row, given, check = (file.audit_column(name, own_columns) for name in (ROW, GIVEN, ROW_CHECK))
    if not row or not (given or check):
        raise TableError(f"It needs the column {ROW!r}, and {ROW_CHECK!r} or {GIVEN!r}.")
    for line, label, *cells in file.filled(file.review_columns(own_columns), [row, given, check]):
        number = re.fullmatch(r"(\d{1,18})([.,]00?)?", tidy(cells[0]))
        if numbered and not number:
            raise TableError(f"Its row {line} has {quoted(cells[0])} under {row!r}, not a number.")
        name = int(number[1]) if numbered and number else cells[0]
        of_row = folded(cells[2] or "").partition("-")[0]
        yield FilledRow(str(file.path), name, cells[1], label, of_row)


def holds_reviews(path: str) -> bool:
    """Whether replacing this file could lose someone's work: a review file that is not sealed."""
    if not os.path.isfile(path) or is_sealed(path):
        return False
    try:
        first = ReviewFile(path)
    except TableError:
        with open(path, "rb") as file:
            # Without its zero bytes, a header in UTF-16 reads like any other.
            header = file.readline(2**16).replace(b"\0", b"").decode("latin-1")
        return bool(_SEPARATOR.search(header) or CHECK_CELL.search(header))
    try:
        return any(map(_may_hold_work, sheets_for_review(path) or [first]))
    except TableError:
        return True


def _may_hold_work(file: ReviewFile) -> bool:
    """Someone may have renamed or deleted either of the columns that mark the audit's file."""
    labels = file.label_columns()
    if file.find(ROW_CHECK) or (labels and file.find(ROW)):
        return any(file.blocks())
    if labels:
        return any(file.filled(labels, []))
    # The header may be gone, or sorted to the end.
    return any(CHECK_CELL.search(" ".join(row)) for row in file.first_rows(2))
