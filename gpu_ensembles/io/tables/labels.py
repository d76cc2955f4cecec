"""The label column of a file as classes, with spellings of one label put together."""

import re
from collections import defaultdict
from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa

from gpu_ensembles.io.tables.options import TableError, counted, listed
from gpu_ensembles.io.tables.text import MISSING_TEXT, distinct, folded, tidy

# Up to this many, even 0.5, 1.5, ... are taken as classes.
FEW_CLASSES = 20
UNLABELLED_NOTE = "Left out of training:"


def read_labels(
    name: str, column: pa.ChunkedArray, exact: bool, missing: Collection[str], notes: list[str]
) -> tuple[pd.Categorical, np.ndarray]:
    """The labels of the rows that have one, and a mask of those rows."""
    cells, places = distinct(column)
    texts, counts = cells.to_pylist(), np.bincount(places)
    absent = {"", *missing, *(() if exact else MISSING_TEXT)}
    spellings: dict[str, list[int]] = defaultdict(list)
    for index in np.argsort(-counts, kind="stable").tolist():
        if tidy(texts[index]) not in absent:
            spellings[texts[index] if exact else _key(texts[index])].append(index)
    codes, classes, merged = (
        np.full(len(texts), -1, np.min_scalar_type(-len(texts))),
        list[str](),
        [],
    )
    for code, indices in enumerate(spellings.values()):
        codes[indices] = code
        commonest = texts[indices[0]]
        classes.append(commonest if exact else commonest.strip())
        if len(indices) > 1:
            merged.append(f"{listed([texts[i] for i in indices])} as {classes[-1]!r}")
    if merged:
        rest = f"; and {len(merged) - 5:,} more" if len(merged) > 5 else ""
        notes.append(
            f"Merged the labels {'; '.join(merged[:5])}{rest}. --exact-labels keeps them apart."
        )
    codes = codes[places]
    labelled = codes >= 0
    _refuse_unless_classes(name, classes, int(labelled.sum()))
    if not labelled.all():
        notes.append(f"{UNLABELLED_NOTE} {counted((~labelled).sum(), 'row')} without a label.")
    for label in {"NA", "N/A", "NULL"}.intersection(classes):
        notes.append(f"{label!r} is taken as a class; if it means no label, use --missing {label}.")
    return pd.Categorical.from_codes(codes[labelled], _typed(classes, column.type)), labelled


def _key(label: str) -> str:
    label = tidy(label)
    if whole := re.fullmatch(r"(-?\d+)[.,]00?", label):
        return whole[1]
    return folded(label) if sum(map(str.isalpha, label)) > 1 else label


def _typed(classes: list[str], stored: pa.DataType) -> np.ndarray:
    """Integers, so that 10 sorts after 9, only where they are written back as they were typed."""
    if stored == pa.bool_():
        return np.array(classes) == "true"
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in classes):
        return np.array(classes).astype(np.int64)
    return np.array(classes, object)


def _refuse_unless_classes(name: str, classes: list[str], n_rows: int) -> None:
    if len(classes) < 2:
        found = f"only the label {classes[0]!r}" if classes else "no labels"
        raise TableError(f"Column {name!r} holds {found}, and a fit needs two classes or more.")
    fractions = sum(bool(re.fullmatch(r"-?\d*[.,]\d*[1-9]0*", label)) for label in classes)
    if len(classes) > FEW_CLASSES and (len(classes) > n_rows / 2 or fractions > len(classes) / 2):
        raise TableError(
            f"Column {name!r} has {len(classes):,} different values in {n_rows:,} rows, like a "
            "measurement or an ID. --target must name a column of classes."
        )
