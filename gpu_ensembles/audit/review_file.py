"""Reads files of reviews, in which everything is text, as labels keyed by the table's index."""

import os
import re
from functools import partial
from typing import Any

import pandas as pd

from gpu_ensembles.data.parsing.text import folded
from gpu_ensembles.estimators.reviewed import NEW_CLASS, WRONG_LABEL, new_class_in
from gpu_ensembles.tables.check_letters import is_row_check
from gpu_ensembles.tables.classes import Classes
from gpu_ensembles.tables.misplaced_reviews import refuse_misplaced_reviews
from gpu_ensembles.tables.review_file import FilledRow, read_review_file
from gpu_ensembles.training.dataset import RowLabels
from gpu_ensembles.training.partitions import Partitions

# The apostrophe that keeps a spreadsheet from taking a cell for a formula.
_ESCAPE = re.compile(r"^'(?=\s*[-+=@]|[\t\r])")


def read_reviews(reviewed: Any, rows: Partitions, classes: pd.Series) -> Any:
    """A path becomes a mapping from index labels to labels. Anything else is left as it is."""
    if not isinstance(reviewed, str | os.PathLike):
        return reviewed
    filled = read_review_file(os.fspath(reviewed), numbered=False)
    _refuse_other_numbering(filled, rows)
    names = {name for each in filled for name in (each.row, _ESCAPE.sub("", each.row))}
    parts = rows.map(partial(_rows_named, names)).gather()
    found = {text: row for part in parts for text, row in part.items()}
    texts, typed = list(map(str, classes)), {str(label): label for label in classes}
    known = Classes(texts)
    refuse_misplaced_reviews(os.fspath(reviewed), known)
    for each in filled:
        if (name := new_class_in(each.label)) and not (known.find(each.label) or known.find(name)):
            known.add(name)
            typed[name] = _new(name, classes)
    reviews: dict[Any, Any] = {}
    for each in filled:
        # A user's own text may begin with an apostrophe too.
        row = each.row if each.row in found else _ESCAPE.sub("", each.row)
        if row not in found or texts[found[row][1]] != known.find(each.given or ""):
            raise ValueError(
                f"{reviewed} is from another table: this one has no row {row} labelled "
                f"{each.given!r}."
            )
        label = _label(each, known, typed)
        if reviews.setdefault(found[row][0], label) != label:
            raise ValueError(f"{reviewed} has two reviews of row {row} that disagree.")
    return reviews


def _refuse_other_numbering(filled: list[FilledRow], rows: Partitions) -> None:
    """The commands have no row 0, so in such a table their numbers would name other rows."""
    is_from_command = any(is_row_check(each.check) for each in filled)
    if is_from_command and any(rows.map(lambda own: 0 in own.index[:1].tolist()).gather()):
        raise ValueError(
            f"{filled[0].path} numbers rows as the commands do, but this table counts from 0. "
            "Index X and y by those numbers: a CSV file's first row of data is usually row 2."
        )


def _label(review: FilledRow, known: Classes, typed: dict[str, Any]) -> Any:
    if folded(review.label) == WRONG_LABEL:
        return WRONG_LABEL
    name = known.find(review.label) or known.find(new_class_in(review.label) or review.label)
    if name is None:
        raise ValueError(
            f"{review.path}, review of row {review.row}: {review.label!r} is none of the classes. "
            f"Mend it, or write {NEW_CLASS + review.label!r} for a new class."
        )
    return typed[name]


def _rows_named(names: set[str], rows: RowLabels) -> dict[str, tuple[Any, int]]:
    """The index label and the class code of each labelled row whose index label reads as these."""
    pairs = zip(rows.index, rows.codes, strict=True)
    return {str(name): (name, code) for name, code in pairs if str(name) in names and code >= 0}


def _new(label: str, classes: pd.Series) -> Any:
    """A class that no row was given is a number if the others are."""
    is_number = classes.dtype.kind in "iuf" and label.removeprefix("-").isdecimal()
    return int(label) if is_number else label
