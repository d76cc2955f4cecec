"""The label column of a file as classes, with spellings of one label put together."""

import re
from collections import defaultdict
from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa

from gpu_ensembles.data.encoding import fit_encoder
from gpu_ensembles.data.inference import infer_type, is_stray
from gpu_ensembles.data.limits import MAX_CLASSES
from gpu_ensembles.data.parsing.readings import Misfit, Reading, ValueReader
from gpu_ensembles.data.parsing.text import MISSING_TEXT, distinct, folded, tidy
from gpu_ensembles.data.targets import FEW_CLASSES, is_measurement, may_be_measurement
from gpu_ensembles.tables.options import TableError, listed, quoted


def read_labels(
    name: str, column: pa.ChunkedArray, exact: bool, missing: Collection[str], notes: list[str]
) -> tuple[pd.Categorical, np.ndarray]:
    """The labels of the rows that have one, and a mask of those rows."""
    cells, places = distinct(column)
    texts, counts = cells.to_pylist(), np.bincount(places)
    codes = np.full(len(texts), -1, np.min_scalar_type(-len(texts)))
    classes, merged = list[str](), list[str]()
    for code, indices in enumerate(group_spellings(texts, counts, exact, missing)):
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
    if len(classes) < 2:
        found = f"only the label {classes[0]!r}" if classes else "no labels"
        raise TableError(f"Column {name!r} holds {found}, and a fit needs two classes or more.")
    for label in {"NA", "N/A", "NULL"}.intersection(classes):
        notes.append(f"{label!r} is taken as a class; if it means no label, use --missing {label}.")
    return pd.Categorical.from_codes(codes[labelled], _typed(classes, column.type)), labelled


def group_spellings(
    texts: list[str], counts: np.ndarray, exact: bool, missing: Collection[str]
) -> list[list[int]]:
    """For each class, the positions of its spellings among `texts`, the commonest first."""
    absent = {"", *missing, *(() if exact else MISSING_TEXT)}
    spellings: dict[str, list[int]] = defaultdict(list)
    for index in np.argsort(-counts, kind="stable").tolist():
        if tidy(texts[index]) not in absent:
            spellings[texts[index] if exact else label_key(texts[index])].append(index)
    return list(spellings.values())


def is_integer_label(label: str) -> bool:
    return re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) is not None


def label_key(label: str) -> str:
    """The same text for all spellings of one label, such as "1" and "1.0", or "Yes" and "yes"."""
    label = tidy(label)
    if whole := re.fullmatch(r"(-?\d+)[.,]00?", label):
        return whole[1]
    return folded(label) if sum(map(str.isalpha, label)) > 1 else label


def _typed(classes: list[str], stored: pa.DataType) -> np.ndarray:
    """Classes become integers, so that 10 sorts after 9, if that changes no spelling."""
    if stored == pa.bool_():
        return np.array(classes) == "true"
    if all(map(is_integer_label, classes)):
        return np.array(classes).astype(np.int64)
    return np.array(classes, object)


def refuse_measurement(name: str, y: pd.Categorical, X: pa.Table | pd.DataFrame) -> None:
    n_classes = len(y.categories)
    if n_classes <= FEW_CLASSES:
        return
    text = pa.chunked_array([y.categories.astype(str).tolist()], pa.string())
    found = infer_type(ValueReader(), name, text, np.bincount(y.codes, minlength=n_classes))
    if isinstance(found, Misfit) and is_stray(found):
        found = ValueReader().read(name, found.blank_out(text), found.kind)
    is_refused = n_classes > len(y) / 2
    if isinstance(found, Reading):
        numbers = found.any_values.to_numpy(zero_copy_only=False).astype(np.float64)
        is_refused = n_classes > MAX_CLASSES or np.mean(numbers > np.floor(numbers)) > 0.5
        if not is_refused and may_be_measurement(n_classes, len(y)):
            is_refused = is_measurement(name, numbers, y.codes, fit_encoder(X, "the command")[1])
    if is_refused:
        raise TableError(
            f"Column {name!r} has {n_classes:,} different values, like a measurement or an ID. "
            "--target must name a column of classes"
            + f"; if these are classes, add --categorical {quoted(name)}"
            * (n_classes <= MAX_CLASSES)
            + "."
        )
