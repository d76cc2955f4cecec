"""`--reviewed`: matching the rows of review files to the user's table, or saying why they fail."""

import copy
import difflib
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from gpu_ensembles.data.limits import MAX_CLASSES
from gpu_ensembles.data.parsing.text import MISSING_TEXT, distinct, folded, tidy
from gpu_ensembles.estimators.reviewed import NEW_CLASS, WRONG_LABEL, new_class_in
from gpu_ensembles.tables.check_letters import row_check
from gpu_ensembles.tables.classes import Classes
from gpu_ensembles.tables.labels import group_spellings, is_integer_label
from gpu_ensembles.tables.misplaced_reviews import refuse_misplaced_reviews
from gpu_ensembles.tables.options import ColumnChoices, TableError, counted, listed, quoted
from gpu_ensembles.tables.parts import Backend
from gpu_ensembles.tables.review_file import ROW_CHECK, FilledRow, read_review_file
from gpu_ensembles.tables.row_checks import digests
from gpu_ensembles.tables.table_file import TableFile
from gpu_ensembles.tables.writer import is_formula


@dataclass(frozen=True)
class ReviewedRow:
    """Labels in the file's commonest spelling. None is no label, and so stands for "(wrong)"."""

    given: str | None  # when the row was first reviewed
    current: str | None  # in the table, which may be a corrected copy
    corrected: str | None


@dataclass(frozen=True)
class ReviewedRows:
    rows: dict[int, ReviewedRow] = field(default_factory=dict)  # by row number
    examples: dict[str, int] = field(default_factory=dict)  # a row of each class, commonest first
    notes: list[str] = field(default_factory=list)

    @classmethod
    def read(
        cls, paths: Sequence[str], file: TableFile, choices: ColumnChoices, backend: Backend
    ) -> Self:
        if not paths:
            return cls()
        by_file = {path: read_review_file(path, file.names) for path in paths}
        filled = [row for rows in by_file.values() for row in rows]
        target = file.resolve(choices.target, "--target")
        scan = partial(_Scan.of, target=target, wanted=np.unique([each.row for each in filled]))
        matcher = _Matcher(file, _Scan.merge(backend.map(scan, file)), choices.exact_labels)
        classes = Classes(matcher.examples)
        for path in paths:
            refuse_misplaced_reviews(path, classes, file.names, target)
        notes = [f"{path} holds no reviews yet." for path, rows in by_file.items() if not rows]
        if n_unchecked := sum(not each.check for each in filled):
            notes.append(
                f"With no {ROW_CHECK}, only the given label shows that a row has not moved: "
                f"{counted(n_unchecked, 'review')}."
            )
        if alike := classes.equal_as_numbers():
            notes.append(
                f"A spreadsheet can confuse the labels {listed(alike)}, unless its cells are text."
            )
        return cls(matcher.match(filled), matcher.examples, notes)

    def corrections(self) -> dict[int, str | None]:
        """The cells to change so that the table has the reviewed labels."""
        return {n: row.corrected for n, row in self.rows.items() if row.corrected != row.current}

    def reversals(self) -> dict[int, str | None]:
        """The cells to change so that a corrected copy has the labels as first given."""
        return {n: row.given for n, row in self.rows.items() if row.given != row.current}

    def new_labels(self) -> dict[int, str | None]:
        """The reviews of rows that had no label."""
        return {n: row.corrected for n, row in self.rows.items() if row.given is None}

    def completions(self) -> dict[int, str | None]:
        """The `reversals`, except that a row that had no label gets its review."""
        return self.reversals() | self.new_labels()

    def argument(self, classes: pd.Index) -> dict[int, Any] | None:
        """`reviewed` for the estimators, in the type of `classes`: rows that had a label."""
        labels = {n: row.corrected for n, row in self.rows.items() if row.given is not None}
        return _typed(labels, classes) or None

    def replaced_labels(self, classes: pd.Index) -> dict[int, Any]:
        """The first labels of the rows that were found wrong, in the type of `classes`."""
        rows = self.rows.items()
        labels = {n: row.given for n, row in rows if row.given not in (None, row.corrected)}
        return _typed(labels, classes)

    def summary(self) -> dict[str, int]:
        labelled = [row for row in self.rows.values() if row.given is not None]
        return {
            "reviewed": len(labelled),
            "found_wrong": sum(row.corrected != row.given for row in labelled),
            "newly_labelled": sum(label is not None for label in self.new_labels().values()),
        }


def _typed(labels: Mapping[int, str | None], classes: pd.Index) -> dict[int, Any]:
    find, typed = Classes(map(str, classes)).find, {str(c): c for c in classes.tolist()}

    def value(label: str | None) -> Any:
        if label is None:
            return WRONG_LABEL
        if (name := find(label)) is not None:
            return typed[name]
        name = tidy(label)
        return int(name) if classes.dtype.kind == "i" and is_integer_label(name) else name

    return {row: value(label) for row, label in labels.items()}


@dataclass
class _Scan:
    """What the reviews need to know of the table, or of a part of it."""

    counts: Counter[str]  # of each spelling in the label column
    first_rows: dict[str, int]  # where each first occurs
    rows: dict[int, tuple[str, bytes]]  # the label's cell and the other cells' digest

    @classmethod
    def of(cls, file: TableFile, target: str, wanted: np.ndarray) -> Self:
        # The table is read again later, and would otherwise give its notes twice.
        file, scan = copy.copy(file), cls(Counter(), {}, {})
        file.notes = []
        for chunk in file.chunks():
            spellings, places = distinct(chunk.cells[target])
            texts = spellings.to_pylist()
            for k, first, count in zip(*np.unique(places, True, False, True), strict=True):
                scan.counts[texts[k]] += int(count)
                scan.first_rows.setdefault(texts[k], int(chunk.rows[first]))
            if len(scan.counts) > 2 * MAX_CLASSES:
                raise TableError(f"Column {target!r} has too many values to be classes.")
            if (is_wanted := np.isin(chunk.rows, wanted)).any():
                labels = (texts[k] for k in places[is_wanted])
                found = zip(labels, digests(chunk.cells.filter(is_wanted), target), strict=True)
                scan.rows.update(zip(chunk.rows[is_wanted].tolist(), found, strict=True))
        return scan

    @classmethod
    def merge(cls, parts: list[Self]) -> Self:
        return cls(
            sum((part.counts for part in parts), Counter()),
            {text: row for part in parts for text, row in part.first_rows.items()},
            {number: row for part in parts for number, row in part.rows.items()},
        )


class _Matcher:
    def __init__(self, file: TableFile, scan: _Scan, exact: bool) -> None:
        self._file, self._rows = file, scan.rows
        texts, counts = list(scan.counts), np.array(list(scan.counts.values()))
        groups = group_spellings(texts, counts, exact, file.options.missing)
        self._class_of = {texts[k]: texts[group[0]] for group in groups for k in group}
        self._classes = Classes(texts[group[0]] for group in groups)
        self.examples = {name: scan.first_rows[name] for name in self._classes.names}

    def match(self, filled: list[FilledRow]) -> dict[int, ReviewedRow]:
        """All the files are read first, so that a class is new in one and known in the others."""
        given = self._each(self._given, filled)
        self._each(self._add_new_class, filled)
        by_row = defaultdict(list)
        for each in zip(filled, given, self._each(self._corrected, filled), strict=True):
            by_row[each[0].row].append(each)
        return {number: self._settle(number, by_row[number]) for number in sorted(by_row)}

    def _each(self, step: Callable[[FilledRow], Any], filled: list[FilledRow]) -> list[Any]:
        """`step` for each review. An error lists all that fail, to be mended at one sitting."""
        results, errors = [], {}
        for review in filled:
            try:
                results.append(step(review))
            except TableError as error:
                errors[str(review.row)] = f"{review.path}, review of row {review.row}: {error}"
        if errors:
            (_, first), *others = errors.items()
            rows = listed([row for row, _ in others]).replace("'", "")
            raise TableError(first + f" Also at fault: the reviews of rows {rows}." * bool(others))
        return results

    def _current(self, number: int) -> str | None:
        return self._class_of.get(self._rows[number][0])

    def _given(self, review: FilledRow) -> str | None:
        """The label that the reviewer saw. Of the row's labels, only that one gives its check."""
        if review.row not in self._rows:
            raise TableError(f"{self._file.path} has no such row of data.")
        current, typed = self._current(review.row), review.given or ""
        stated = self._classes.find(typed) or tidy(typed).removeprefix("'") or None
        if not review.check:
            if stated != current:
                raise TableError(
                    f"it was given {_named(stated)}, but has {_named(current)} in "
                    f"{self._file.path}. Pass the table as it was audited."
                )
            return current
        digest = self._rows[review.row][1]
        for label in (stated, current, None, *self._classes.names):
            if row_check(digest, label) == review.check:
                # The corrections may have left no row of this class.
                if label is not None and self._classes.find(label) is None:
                    self._classes.add(label)
                return label
        raise TableError(
            f"that row of {self._file.path} has moved or changed. Pass the table as it was "
            f"audited, with the same options; if it is still the same row, clear its {ROW_CHECK}."
        )

    def _add_new_class(self, review: FilledRow) -> None:
        name = new_class_in(review.label)
        if not name or self._classes.find(review.label) or self._classes.find(name):
            return
        known = [tidy(each) for each in self._classes.names]
        if name in (*MISSING_TEXT, *self._file.options.missing, WRONG_LABEL) or is_formula(name):
            raise TableError(f"{quoted(name)} would be read as no label or as a formula.")
        if known and all(map(is_integer_label, known)) and not is_integer_label(name):
            raise TableError(f"the classes are whole numbers, and {quoted(name)} is not.")
        if set(known) == {"true", "false"}:
            raise TableError("a column of true and false can take no other class.")
        self._classes.add(name)

    def _corrected(self, review: FilledRow) -> str | None:
        text, find = tidy(review.label), self._classes.find
        if folded(text) == WRONG_LABEL:
            return None
        marked = new_class_in(text)
        if label := find(review.label) or (marked and find(marked)):
            return label
        names = [tidy(name) for name in self._classes.names]
        near = difflib.get_close_matches(text, names)
        raise TableError(
            f"{quoted(text)} is none of the table's classes "
            f"({'nearest: ' * bool(near)}{listed(near or names)}). Mend it, leave it blank, or "
            f"write {WRONG_LABEL!r}, or {quoted(NEW_CLASS + text)} for a new class."
        )

    def _settle(self, number: int, reviews: list[tuple[FilledRow, Any, Any]]) -> ReviewedRow:
        (first, _, corrected), current = reviews[0], self._current(number)
        for other, _, label in reviews:
            if label != corrected:
                raise TableError(
                    f"Two reviews of row {number} disagree: {quoted(first.label)} in {first.path} "
                    f"and {quoted(other.label)} in {other.path}. Mend or clear one of them."
                )
        # A later review may have been made on a corrected copy, and have seen the correction.
        seen = [given for _, given, _ in reviews]
        given = next((label for label in seen if label != corrected), corrected)
        if not {current, *seen} <= {given, corrected}:
            raise TableError(
                f"{first.path}, review of row {number}: it was given {_named(given)}, but has "
                f"{_named(current)} in {self._file.path}. Pass the table as it was audited, and "
                "the reviews of all rounds."
            )
        return ReviewedRow(given, current, corrected)


def _named(label: str | None) -> str:
    return "no label" if label is None else quoted(tidy(label))
