"""Reading the `reviewed` argument: the true labels of some rows."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from gpu_ensembles.dask.dispatch import partitions_of
from gpu_ensembles.data.alignment import index_of
from gpu_ensembles.data.columns import Cells
from gpu_ensembles.data.labels import read_vector
from gpu_ensembles.data.limits import MAX_CLASSES
from gpu_ensembles.data.parsing.text import MISSING_TEXT, folded, tidy
from gpu_ensembles.noise.review_sample import CONFIRMED, NOT_REVIEWED, WRONG
from gpu_ensembles.tables.options import listed
from gpu_ensembles.training.dataset import RowLabels
from gpu_ensembles.training.partitions import Partitions

# What a reviewer writes for a label that is wrong, when they cannot say what is right.
WRONG_LABEL = "(wrong)"
# What a reviewer writes before a class that the table lacks, to show that it is no misspelling.
NEW_CLASS = "(new) "
_NEW_CLASS = re.compile(rf"{re.escape(NEW_CLASS.strip())}\s*(\S.*)", re.IGNORECASE)


@dataclass(frozen=True)
class Reviews:
    """`codes` is indexed by position in the whole table, and has the codes of `review_sample`.

    `classes` has the `n_given` classes of y, followed by those that only the reviews name.
    """

    classes: pd.Series
    codes: pd.Series
    n_given: int

    @classmethod
    def none(cls, classes: np.ndarray, confirmed: Any = ()) -> Self:
        positions = np.asarray(confirmed, np.int64)
        # A pandas index cannot hold NumPy's byte strings.
        classes = classes.astype(object) if classes.dtype.kind == "S" else classes
        return cls(pd.Series(classes), pd.Series(CONFIRMED, positions, np.int32), len(classes))

    @property
    def n_reviewed(self) -> int:
        return int((self.codes != CONFIRMED).sum())

    @property
    def new_classes(self) -> list[Any]:
        return self.classes[self.n_given :].tolist()

    def add(self, reviewed: Any, rows: Partitions, has_index: bool) -> Self:
        """With these reviews too. A new review of a row replaces an earlier one."""
        positions, labels = _locate(reviewed, rows, has_index)
        known = {WRONG_LABEL: WRONG} | {label: k for k, label in enumerate(self.classes)}
        labels = [_unmarked(label, known) for label in labels]
        is_blank = [_is_blank(label) and label not in known for label in labels]
        labels = pd.Series(labels, positions, object)[~np.array(is_blank, bool)]
        _refuse_mask(labels, self.classes)
        new = [label for label in labels.unique() if label not in known]
        known |= {label: len(self.classes) + k for k, label in enumerate(new)}
        codes = pd.Series([known[label] for label in labels], labels.index, np.int32)
        codes = pd.concat([self.codes, codes])
        classes = _with_classes(self.classes, new) if new else self.classes
        codes = codes[~codes.index.duplicated("last")]
        # A class that only a replaced review named, such as a misspelt one, is forgotten.
        is_kept = np.isin(np.arange(len(classes)), np.append(codes, np.arange(self.n_given)))
        codes = codes.where(codes < 0, (np.cumsum(is_kept) - 1).astype(np.int32)[codes.clip(0)])
        return type(self)(classes[is_kept].reset_index(drop=True), codes, self.n_given)

    def of(self, rows: RowLabels) -> np.ndarray:
        """A code for each row of a partition."""
        codes = np.full(len(rows.codes), NOT_REVIEWED, np.int32)
        places = self.codes.index.to_numpy() - rows.first
        is_here = (places >= 0) & (places < len(codes))
        codes[places[is_here]] = self.codes.to_numpy()[is_here]
        return codes

    def corrected(self, rows: RowLabels) -> np.ndarray:
        """A partition's class codes with the reviews applied; -1 where the label is unknown."""
        codes = self.of(rows)
        return np.where(codes >= 0, codes, np.where(codes == WRONG, -1, rows.codes))


def labels_of(classes: pd.Series, codes: np.ndarray, has_missing: bool) -> Any:
    """-1 is a missing label, which NumPy's integers and booleans cannot hold."""
    if has_missing and classes.dtype.kind in "biu":
        classes = classes.convert_dtypes()
    return classes.array.take(codes, allow_fill=has_missing)


def factorize_labels(cells: Cells) -> tuple[np.ndarray, pd.Series]:
    """Each row's index among the distinct labels, or -1, and those labels in their time zone."""
    codes, values = cells.factorize()
    distinct = pd.Series(values)
    if cells.time_zone is not None:
        distinct = distinct.dt.tz_localize("UTC").dt.tz_convert(cells.time_zone)
    return codes, distinct


def describe_new_classes(labels: list[Any]) -> str:
    """A misspelt review would otherwise pass for a class."""
    return f"The reviews name classes that no row was given: {listed(list(map(str, labels)))}."


def new_class_in(review: str) -> str | None:
    """The NAME of a review that reads "(new) NAME"."""
    marked = _NEW_CLASS.fullmatch(tidy(review))
    return marked[1] if marked else None


def _unmarked(label: Any, known: Mapping[Any, int]) -> Any:
    """The marks of a review file mean the same here, and are never taken for classes."""
    if not isinstance(label, str) or label in known:
        return label
    return WRONG_LABEL if folded(label) == WRONG_LABEL else new_class_in(label) or label


def _refuse_mask(labels: pd.Series, classes: pd.Series) -> None:
    """True equals 1, so a mask of the rows that were checked would pass for their labels."""
    if classes.dtype.kind in "iuf" and {bool, np.bool_} & set(map(type, labels)):
        raise ValueError(
            "reviewed holds True or False, but the labels are numbers. Pass the true labels of "
            "the rows that were checked, or mark rows whose labels are right with confirmed=."
        )


def _is_blank(label: Any) -> bool:
    return isinstance(label, str) and label.strip() in MISSING_TEXT


def _with_classes(classes: pd.Series, new: list[Any]) -> pd.Series:
    """A label of another type than y's, such as "1" for 1, is a mistake and not a new class."""
    example = classes.iloc[:1].tolist()[0]
    for label in new:
        if isinstance(example, Real) and not isinstance(example, bool):
            fits = isinstance(label, Real) and float(label).is_integer()
        else:
            fits = isinstance(label, type(example))
        if not fits:
            raise ValueError(
                f"reviewed holds {label!r}, but the labels are like {example!r}. For a label that "
                f"is wrong, when you cannot say what is right, write {WRONG_LABEL!r}."
            )
    if len(classes) + len(new) > MAX_CLASSES:
        raise ValueError(
            f"reviewed adds {len(new):,} classes; the limit is {MAX_CLASSES:,} in all."
        )
    dtype = np.int64 if classes.dtype.kind in "iu" else classes.dtype
    return pd.Series([*classes, *new], dtype=dtype)


def _locate(reviewed: Any, rows: Partitions, has_index: bool) -> tuple[np.ndarray, list[Any]]:
    """The positions of the rows that have a review, and those reviews."""
    n_rows = sum(rows.map(lambda own: len(own.codes)).gather())
    if isinstance(reviewed, Mapping):
        return _by_index(pd.Series(list(reviewed.values()), list(reviewed), object), rows)
    if isinstance(reviewed, str) or not hasattr(reviewed, "__len__") or _is_wide(reviewed):
        raise ValueError(
            "reviewed must be a Series or dict of labels keyed by row, or have one label for each "
            f"row, but is a {type(reviewed).__name__}."
            + " Pass its column of labels."
            * _is_wide(reviewed)
        )
    if isinstance(reviewed, pd.Series) and not _is_positional(reviewed, rows, n_rows, has_index):
        return _by_index(reviewed, rows)
    lengths, places, labels = zip(*partitions_of(reviewed).map(_filled).gather(), strict=True)
    if sum(lengths) != n_rows:
        raise ValueError(
            f"reviewed has {sum(lengths):,} values, but the table has {n_rows:,} rows. Pass one "
            "for each row, missing where nobody looked, or a Series or dict keyed by row."
        )
    starts = np.cumsum([0, *lengths])
    positions = np.concatenate([own + start for own, start in zip(places, starts, strict=False)])
    return positions, [label for own in labels for label in own]


def _is_wide(reviewed: Any) -> bool:
    return len(getattr(reviewed, "columns", ())) > 1


def _is_positional(reviewed: pd.Series, rows: Partitions, n_rows: int, has_index: bool) -> bool:
    """A splitter slices a Series along with an array, whose rows then have no such labels."""
    if len(reviewed) != n_rows:
        return False
    if not has_index:
        return not reviewed.index.isin(range(n_rows)).all()
    return all(rows.map(partial(_has_index, index_of(reviewed))).gather())


def _has_index(index: pd.Index, rows: RowLabels) -> bool:
    return index[rows.first : rows.first + len(rows.codes)].equals(rows.index)


def _filled(values: Any) -> tuple[int, np.ndarray, list[Any]]:
    if not len(values):
        return 0, np.empty(0, np.int64), []
    codes, distinct = factorize_labels(read_vector(values, None, "reviewed", allow_missing=True))
    places = np.flatnonzero(codes >= 0)
    return len(codes), places, distinct.iloc[codes[places]].tolist()


def _by_index(reviewed: pd.Series, rows: Partitions) -> tuple[np.ndarray, list[Any]]:
    reviewed = reviewed.dropna().astype(object)
    pairs = pd.DataFrame({"row": list(reviewed.index), "label": reviewed.to_numpy()})
    reviewed = reviewed[~pairs.duplicated().to_numpy()]
    found = pd.concat(rows.map(partial(RowLabels.positions_of, names=reviewed.index)).gather())
    for names, fault in (
        (reviewed.index[reviewed.index.duplicated()], "has two reviews that disagree"),
        (reviewed.index[~reviewed.index.isin(found.index)], "is not in the table's index"),
        (found.index[found.index.duplicated()], "names several rows of the table's index"),
    ):
        if len(names):
            raise ValueError(f"In reviewed, row {names[:1].tolist()[0]!r} {fault}.")
    return found.to_numpy(), reviewed.iloc[reviewed.index.get_indexer(found.index)].tolist()
