"""What an audit found."""

import html
import os
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from gpu_ensembles.audit.evidence import Evidence
from gpu_ensembles.audit.explain.explainer import Explainer
from gpu_ensembles.audit.explain.explanation import Explanation, as_table
from gpu_ensembles.audit.explain.features import Features
from gpu_ensembles.audit.lookup import find_rows
from gpu_ensembles.audit.ranking import most_suspect, numbered, running_sums, runs_of
from gpu_ensembles.audit.review_file import read_reviews
from gpu_ensembles.audit.review_plan import plan_review
from gpu_ensembles.audit.text import cell_text
from gpu_ensembles.dask.dispatch import partitions_of
from gpu_ensembles.tables.options import counted
from gpu_ensembles.training.partitions import Partitions

# The summary says how many errors this many more reviews should find.
NEXT_REVIEWS = 100
# A notebook shows so many suspects, with so many of their columns.
DISPLAYED_ROWS, DISPLAYED_COLUMNS = 10, 20


@dataclass(frozen=True, eq=False, repr=False)
class LabelAudit:
    """The result of `audit_labels`.

    Attributes
    ----------
    table : DataFrame
        In the input's order and index: the `given` label, `p_wrong`, whether the row is `flagged`,
        and the `suggested` label, which for a flagged row is the likeliest other one. A row without
        a label has no `given` or `p_wrong`, and its `suggested` is the model's prediction.
        Once there are reviews, the column `reviewed` marks their rows.
    n_rows, n_flagged : int
        How many rows have a label, and how many of them are flagged.
    noise_rate : float
        The expected fraction of the labels that are wrong.
    noise_rate_interval : tuple of two floats
        The range in which that fraction lies, whether or not the classes overlap. With reviews
        it is a 95% interval. Both are for the labels as first given.
    remaining_noise_rate, remaining_noise_rate_interval
        The same once the reviewed rows are corrected.
    n_reviewed, n_found : int
        How many labels have been reviewed, and how many of those were wrong.
    caveat : str or None
        Why the labels could not be judged, if they could not: weak features, too little time, or
        `pred_probs` from the training rows.
    assumption : str
        What the range and the review plan rest on, in one sentence.
    noise_matrix : DataFrame
        P(given | true), with a row for each true class.
    id_columns, leaking_columns : list of column names
        Columns that look like row IDs or names, and columns that give the label away.
    conflicts : Series
        For the rows that are identical to one with another label, a number for each such set.
    copies : Series
        For the rows that seem to have been entered more than once, a number for each set.
    unchecked_classes : list
        Labels that the features cannot tell from others, so that none of their rows is flagged.
    warnings : list of str
        Those findings in words.
    model : RobustClassifier or None
        The fitted model. It takes X with or without the columns that were left out. None with
        `pred_probs`.
    """

    table: pd.DataFrame
    noise_rate: float
    noise_rate_interval: tuple[float, float]
    remaining_noise_rate: float
    remaining_noise_rate_interval: tuple[float, float]
    n_reviewed: int
    n_found: int
    noise_matrix: pd.DataFrame
    caveat: str | None
    assumption: str
    id_columns: list[Any]
    leaking_columns: list[Any]
    conflicts: pd.Series
    copies: pd.Series
    unchecked_classes: list[Any]
    warnings: list[str]
    model: Any
    _counts: np.ndarray  # the expected number of rows, by true class and given label
    _evidence: Evidence
    _features: Features | None
    _awaiting_table: Features | None = None  # in place of `_features`, once unpickled

    def __getstate__(self) -> dict[str, Any]:
        """X may be large, or private, so a pickle leaves it out."""
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        if self._features is not None:
            state |= {"_features": None, "_awaiting_table": self._features.without_table()}
        return state

    def __copy__(self) -> Self:
        return replace(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Unlike a pickle, a copy still refers to X."""
        public = (field.name for field in fields(self) if not field.name.startswith("_"))
        return replace(self, **{name: deepcopy(getattr(self, name), memo) for name in public})

    def with_features(self, X: Any) -> Self:
        """An unpickled audit that can explain rows again. X is the table that was audited.

        A pickle holds the audit's results and its model, but not X.
        """
        if (features := self._features or self._awaiting_table) is None:
            raise ValueError("This audit was made without a table X.")
        return replace(self, _features=features.with_table(X), _awaiting_table=None)

    def _on_partitions(self, function: Callable[[pd.DataFrame], Any]) -> list[Any]:
        return partitions_of(self.table).map(function).gather()

    @cached_property
    def _classes(self) -> pd.DataFrame:
        """For each given label: its `rows`, how many are `flagged`, and the sum of `p_wrong`."""
        return pd.concat(self._on_partitions(_sums_by_class)).groupby("given").sum()

    @property
    def n_rows(self) -> int:
        return int(self._classes["rows"].sum())

    @property
    def n_flagged(self) -> int:
        return int(self._classes["flagged"].sum())

    @cached_property
    def _running_sums(self) -> np.ndarray:
        return running_sums(self._on_partitions(runs_of))

    def _expected_wrong(self, sizes: np.ndarray) -> np.ndarray:
        """The expected number of wrong labels among so many of the most suspect rows."""
        return np.interp(sizes, *self._running_sums)

    def most_suspect(self, k: int | None = None) -> pd.DataFrame:
        """The k rows of `table` to review first, in memory; by default all that are flagged."""
        k = self.n_flagged if k is None else _row_count("k", k)
        return most_suspect(partitions_of(self.table), k)

    def _numbered(self) -> Partitions:
        """The partitions of `table`, with each row's `position` in the whole of it."""
        return self._evidence.rows.map(numbered, partitions_of(self.table))

    @cached_property
    def _explainer(self) -> Explainer | None:
        if self._awaiting_table is not None:
            raise ValueError(
                "A pickled audit does not hold X, which explanations and the page need. Use "
                "audit.with_features(X)."
            )
        features, tables = self._features, partitions_of(self.table)
        return None if features is None else Explainer(features, self._evidence, tables)

    def explain(self, rows: Any) -> pd.DataFrame:
        """Why these rows are suspect: the rows most like each, and its telling columns.

        Parameters
        ----------
        rows : index labels, or DataFrame
            Rows of `table`, as `most_suspect()` and `next_to_review()` give them, or their index.

        Returns
        -------
        DataFrame
            Indexed by `rows`. `similar_rows` and `telling_columns` are text. `compared` is the pair
            of labels that the columns tell apart: the likeliest other one, and the given one.
            `neighbors` lists the similar rows as named tuples, and `for_suggested` and `for_given`
            the columns that speak for each label; `words_for_suggested` and `words_for_given` do
            so for free text. An audit without a table X has no evidence.
        """
        if not isinstance(rows, pd.DataFrame | pd.Index):
            rows = pd.Index(list(rows) if pd.api.types.is_list_like(rows) else [rows])
        names = rows.index if isinstance(rows, pd.DataFrame) else rows
        if names.dtype.kind == "b":
            raise ValueError("explain takes rows, not a mask: pass audit.table[mask].")
        found = find_rows(self._evidence.rows, names)
        for faulty, fault in (
            (names[~names.isin(found.index)], "is not in the table's index"),
            (found.index[found.index.duplicated()], "names several rows of the table's index"),
        ):
            if len(faulty):
                raise ValueError(f"Cannot explain row {faulty[:1].tolist()[0]!r}: it {fault}.")
        if self._explainer is None:
            return as_table([Explanation()] * len(names), names)
        positions = found.to_numpy()[found.index.get_indexer(names)]
        return as_table(self._explainer.explain(positions), names)

    def next_to_review(self, k: int = NEXT_REVIEWS) -> pd.DataFrame:
        """The k rows of `table` whose review helps most. None has been reviewed or confirmed.

        Most are the likeliest errors. The others are drawn at random, which is what narrows the
        range of the noise rate.
        """
        return self._evidence.next_to_review(partitions_of(self.table), _row_count("k", k))

    def update(self, reviewed: Any) -> Self:
        """A new audit that has learnt from these reviews and all earlier ones, with no refit.

        `reviewed` is as for `audit_labels`. A new review of a row replaces an earlier one.
        """
        evidence = self._evidence
        reviewed = read_reviews(reviewed, evidence.rows, evidence.reviews.classes)
        reviews = evidence.reviews.add(reviewed, evidence.rows, evidence.has_index)
        evidence = replace(evidence, reviews=reviews)
        return replace(self, **evidence.estimates(), _evidence=evidence)

    def corrected_labels(self) -> pd.Series:
        """The given labels with the reviews applied. A label reviewed as "(wrong)" is missing.

        Categorical labels keep their categories and order, with any new class last.
        """
        return self._evidence.corrected_labels()

    def true_accuracy(self, predictions: Any) -> tuple[float, float, float]:
        """The accuracy of a prediction for each row against the true labels: estimate, low, high.

        The predictions must come from a model that saw neither these rows nor their reviews. The
        95% interval is wide until some rows have been reviewed.
        """
        return self._evidence.true_accuracy(predictions)

    def review_plan(self, sizes: Any = None) -> pd.DataFrame:
        """How many wrong labels to expect among the k most suspect rows, for each k in `sizes`.

        The columns are `expected_wrong`, that number as a fraction of k (`hit_rate`) and of all
        wrong labels (`share_found`), and its range, from `low` to `high`. Rows that have been
        reviewed come last, with nothing left to find.
        """
        n_rows, n_flagged = self.n_rows, self.n_flagged
        if sizes is None:
            round_sizes = [10**power for power in range(1, 10) if 10**power < n_rows]
            sizes = sorted({*round_sizes, n_flagged or n_rows, n_rows})
        sizes = np.atleast_1d(sizes)
        if sizes.dtype.kind not in "iu" or (sizes < 1).any():
            raise ValueError(f"sizes must be whole numbers of rows from 1 up, not {sizes}.")
        sizes = np.minimum(sizes, n_rows)
        return plan_review(sizes, n_rows, self._expected_wrong, self.remaining_noise_rate_interval)

    def by_class(self) -> pd.DataFrame:
        """For each given label: its rows, flags, fraction wrong, and whether it was checked."""
        sums = self._classes
        checked = ~sums.index.isin(self.unchecked_classes)
        return sums.assign(wrong=sums["wrong"] / sums["rows"], checked=checked)

    def to_html(
        self,
        path: str | os.PathLike[str],
        rows: Any = None,
        *,
        title: str | None = None,
        notes: Sequence[str] = (),
        row_checks: Any = None,
        next_rows: int = NEXT_REVIEWS,
        next_command: str | None = None,
    ) -> None:
        """Write the audit as one web page for reviewing, which works offline and is under 5 MB.

        Parameters
        ----------
        path : str or path
            The file to write.
        rows : array or table, optional
            Cells to show beside the suspect rows, such as X or the table that it was cut from,
            with the audit's rows in the same order or under the same pandas index. Without it the
            page holds no features.
        title : str, optional
            The page's heading.
        notes : list of str, optional
            Remarks for the foot of the page.
        row_checks : array of shape (n_rows,), optional
            A text for each row, such as a checksum, passed as `rows` is. The downloaded decisions
            carry it in the column `row_check`.
        next_rows : int, default=100
            How many rows of `next_to_review` to list first.
        next_command : str, optional
            What to run once the decisions are downloaded. By default, the call of `update`.
        """
        from gpu_ensembles.audit.report.page import write_report

        next_rows = _row_count("next_rows", next_rows)
        write_report(self, path, rows, title, notes, row_checks, next_rows, next_command)

    def _headline(self) -> str:
        n_rows, (low, high) = self.n_rows, self.noise_rate_interval
        span = f"{low:.1%} to {high:.1%}"
        if self.caveat:
            line = f"{self.caveat}: {span} of the {n_rows:,} may be wrong"
        elif low == high and not self.n_reviewed:
            line = f"As you stated, {self.noise_rate:.1%} of the {n_rows:,} labels are wrong"
        else:
            line = (
                f"About {self.noise_rate * n_rows:,.0f} of {n_rows:,} labels look wrong "
                f"({self.noise_rate:.1%}; range {span})"
            )
        n_unchecked = self.by_class().query("not checked")["rows"].sum()
        unchecked = f" {n_unchecked:,} could not be checked." if n_unchecked else ""
        return f"{line}; flagged: {self.n_flagged:,}.{unchecked}"

    def _review_progress(self) -> list[str]:
        (low, high), following = self.remaining_noise_rate_interval, self.next_to_review()
        lines = [
            f"Reviewed: {self.n_reviewed:,}, with {self.n_found:,} wrong. Once those are "
            f"corrected, {self.remaining_noise_rate:.1%} remain (range {low:.1%} to {high:.1%})."
        ]
        if len(following):
            reviews, expected = counted(len(following), "review"), following["p_wrong"].sum()
            lines.append(f"The next {reviews} should find {expected:,.0f} more.")
        return lines

    def __repr__(self) -> str:
        n_flagged, lines = self.n_flagged, [self._headline()]
        if self.n_reviewed:
            lines += self._review_progress()
        elif n_flagged:
            worst = self.by_class().query("checked").nlargest(3, "wrong")["wrong"]
            lines.append(
                "Noisiest: " + ", ".join(f"{k!r} ({v:.0%})" for k, v in worst.items()) + "."
            )
            lines += [
                f"Review the top {step.Index:,} to find "
                + f"{step.low:,.0f} to " * (round(step.low) < round(step.high))
                + f"{counted(round(step.high), 'wrong label')}."
                for step in self.review_plan().itertuples()
                if n_flagged / 100 < step.Index <= n_flagged
            ]
        return "\n".join([*lines, self.assumption, *self.warnings])

    def _repr_html_(self) -> str:
        summary = f"<pre>{html.escape(repr(self))}</pre>"
        suspects = most_suspect(self._numbered(), DISPLAYED_ROWS, unreviewed=True).query("flagged")
        if suspects.empty:
            return summary
        shown = suspects[["given", "suggested", "p_wrong"]]
        if self._features is not None:
            names = self._features.column_names[:DISPLAYED_COLUMNS]
            cells = self._features.cells(suspects["position"], names)
            shown = pd.concat(
                [shown, pd.DataFrame(cells, shown.index, names).map(cell_text)], axis=1
            )
        return summary + shown.to_html()


def _row_count(name: str, value: Any) -> int:
    if not isinstance(value, Integral) or int(value) < 0:
        raise ValueError(f"{name} must be a whole number of rows, not {value!r}.")
    return int(value)


def _sums_by_class(table: pd.DataFrame) -> pd.DataFrame:
    # By the column itself, since the index may have its name.
    return table.groupby(table["given"]).agg(
        rows=("p_wrong", "size"), flagged=("flagged", "sum"), wrong=("p_wrong", "sum")
    )
