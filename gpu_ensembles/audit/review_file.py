"""Reads the file of decisions that the page downloads, in which everything is text."""

import os
from functools import partial
from typing import Any

import pandas as pd

from gpu_ensembles.tables.review_file import GIVEN, REVIEWED_LABEL, ROW
from gpu_ensembles.training.dataset import RowLabels
from gpu_ensembles.training.partitions import Partitions

COLUMNS = [ROW, GIVEN, REVIEWED_LABEL]
NEW_CLASS = "(new) "
# The apostrophe that keeps a spreadsheet from taking a cell for a formula.
_ESCAPE = r"^'(?=\s*[-+=@]|[\t\r])"


def read_reviews(reviewed: Any, rows: Partitions, classes: pd.Series) -> Any:
    """A path becomes a mapping from index labels to labels. Anything else is left as it is."""
    if not isinstance(reviewed, str | os.PathLike):
        return reviewed
    file = pd.read_csv(reviewed, dtype=object, na_filter=False, encoding="utf-8-sig")
    if missing := [name for name in COLUMNS if name not in file]:
        raise ValueError(f"{reviewed} has no column {missing[0]!r}. Pass the page's download.")
    file = file.loc[file[REVIEWED_LABEL] != "", COLUMNS]
    plain, known = file.replace(_ESCAPE, "", regex=True), {str(label): label for label in classes}
    names = {*file[ROW], *plain[ROW]}
    parts = rows.map(partial(_rows_named, names)).gather()
    found = {text: row for part in parts for text, row in part.items()}
    texts, pairs = list(known), []
    for cells, unescaped in zip(file.to_numpy(), plain.to_numpy(), strict=True):
        # A user's own text may begin with an apostrophe too.
        row, given, label = (
            cell if cell in among else bare
            for cell, bare, among in zip(cells, unescaped, (found, known, known), strict=True)
        )
        if row not in found or texts[found[row][1]] != given:
            raise ValueError(
                f"{reviewed} is from another table: this one has no row {row} labelled {given!r}."
            )
        label = label if label in known else label.removeprefix(NEW_CLASS)
        pairs.append((found[row][0], known[label] if label in known else _new(label, classes)))
    if len(set(pairs)) > len(reviews := dict(pairs)):
        raise ValueError(f"{reviewed} has two reviews of one row that disagree.")
    return reviews


def _rows_named(names: set[str], rows: RowLabels) -> dict[str, tuple[Any, int]]:
    """The index label and the class code of each labelled row whose index label reads as these."""
    pairs = zip(rows.index, rows.codes, strict=True)
    return {str(name): (name, code) for name, code in pairs if str(name) in names and code >= 0}


def _new(label: str, classes: pd.Series) -> Any:
    """A class that no row was given is a number if the others are."""
    is_number = classes.dtype.kind in "iuf" and label.removeprefix("-").isdecimal()
    return int(label) if is_number else label
