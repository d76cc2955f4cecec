"""Refusing a review file in which labels were typed outside `reviewed_label`.

They are not read in its place. Such cells show only the rows that were found wrong, and without
those that were found right the table would look far worse than it is.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa

from gpu_ensembles.data.names import unnamed
from gpu_ensembles.data.parsing.text import as_text, distinct, folded, is_opaque, tidy
from gpu_ensembles.tables.check_letters import is_row_check, label_check
from gpu_ensembles.tables.classes import Classes
from gpu_ensembles.tables.options import TableError, quoted
from gpu_ensembles.tables.review_file import (
    AUDIT_COLUMNS,
    GIVEN,
    PREFIX,
    REVIEWED_LABEL,
    ROW_CHECK,
    SUGGESTED,
    ReviewFile,
    sheets_for_review,
)
from gpu_ensembles.tables.seal import is_sealed
from gpu_ensembles.tables.table_file import Chunk

# The start of a review that is none of the classes.
_MARK = re.compile(r"\s*\((wrong|new)\)", re.IGNORECASE)


def refuse_misplaced_reviews(
    path: str,
    classes: Classes,
    own_columns: Collection[str] = (),
    target: str | None = None,
) -> None:
    """`own_columns` and `target` are those of the user's table, if they are known."""
    if is_sealed(path):
        return
    n_rows = n_open = 0
    for file in sheets_for_review(path):
        search, reviews = _Search(file, classes, own_columns), file.review_columns(own_columns)
        for chunk in file.blocks():
            is_open = np.all([_is_blank(chunk.cells[name]) for name in reviews], axis=0)
            n_rows, n_open = n_rows + len(is_open), n_open + is_open.sum()
            chunk = chunk.without(~is_open)
            for found in search.typed_over(chunk, target):
                raise _misplaced(path, *found)
            search.count_added(chunk)
        for found in search.added_labels():
            raise _misplaced(path, *found)
    if n_open == n_rows > 0:
        raise TableError(
            f"{path} holds no reviews: they are read from its column {REVIEWED_LABEL!r}, which is "
            "empty. Fill that in, or leave the file out."
        )


def _misplaced(path: str, line: int, column: str, cell: str) -> TableError:
    return TableError(
        f"{path}: Its row {line} has {quoted(cell)} typed under {quoted(column)}, but reviews are "
        f"read from {REVIEWED_LABEL!r}. Copy the label of every row that you checked there, those "
        "that were right included."
    )


def _is_blank(column: pa.ChunkedArray) -> np.ndarray:
    cells, places = distinct(column)
    return np.array([not tidy(cell) for cell in cells.to_pylist()], bool)[places]


class _Search:
    """Looks through one sheet's rows that have no review, for a line, a column and its cell."""

    def __init__(self, file: ReviewFile, classes: Classes, own_columns: Collection[str]) -> None:
        self._file, self._classes = file, classes
        self._check, self._given, self._suggested = (
            file.audit_column(name, own_columns) for name in (ROW_CHECK, GIVEN, SUGGESTED)
        )
        # pandas saves its index as a first column without a name.
        known = {*map(folded, own_columns), unnamed(1), *file.label_columns()}
        known.update(PREFIX * n + name for name in AUDIT_COLUMNS for n in range(3))
        # The audit's file has the user's columns too, so these must be known to tell added ones.
        names = file.names if own_columns or not self._suggested else []
        self._added = [name for name in names if folded(name) not in known]
        self._balance = Counter[str]()  # by column: cells that are labels, less the other filled
        self._firsts: dict[str, tuple[int, str, str]] = {}

    def _is_label(self, cell: str) -> bool:
        return self._classes.find(cell) is not None or _MARK.match(cell) is not None

    def typed_over(self, chunk: Chunk, target: str | None) -> Iterator[tuple[int, str, str]]:
        """Labels that differ from what the audit wrote, by its checks of them."""
        if not (self._check and len(chunk.rows)):
            return
        checks = [folded(cell).split("-") for cell in as_text(chunk.cells[self._check]).to_pylist()]
        own = None if target is None else self._file.find(target)
        for column, part in ((self._given, 1), (own, 1), (self._suggested, 2)):
            if column is None:
                continue
            texts, places = distinct(chunk.cells[column])
            cells = texts.to_pylist()
            accepted = [self._checks_of(cell) if self._is_label(cell) else None for cell in cells]
            for line, k, check in zip(chunk.rows.tolist(), places.tolist(), checks, strict=True):
                is_other = len(check) == 3 and accepted[k] and check[part] not in accepted[k]
                if is_other and is_row_check(check[0]):
                    yield line, column, cells[k]

    def _checks_of(self, cell: str) -> set[str]:
        """The checks of the labels that a spreadsheet could have turned into this cell."""
        found = self._classes.find(cell) or cell
        return set(map(label_check, [cell, found, *self._classes.equal_in_value(found)]))

    def count_added(self, chunk: Chunk) -> None:
        for column in self._added if len(chunk.rows) else ():
            if is_opaque(chunk.cells[column]):
                continue
            texts, places = distinct(chunk.cells[column])
            cells = texts.to_pylist()
            signs = np.array([self._is_label(c) or -bool(tidy(c)) for c in cells], int)[places]
            self._balance[column] += int(signs.sum())
            if signs[first := signs.argmax()] > 0:
                self._firsts.setdefault(column, (chunk.rows[first], column, cells[places[first]]))

    def added_labels(self) -> list[tuple[int, str, str]]:
        """The first label of each column that someone added, and filled mostly with labels."""
        return [first for column, first in self._firsts.items() if self._balance[column] > 0]
