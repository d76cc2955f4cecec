"""What an audit found."""

import html
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from gpu_ensembles.noise.findings import Findings
from gpu_ensembles.noise.verdicts import FLAG_ABOVE

# From this noise rate up, as a part of that of random labels, the features say next to nothing.
NEARLY_RANDOM = 0.85
MOST_NAMED = 8


@dataclass(frozen=True, eq=False, repr=False)
class LabelAudit:
    """The result of `audit_labels`.

    Attributes
    ----------
    table : DataFrame
        In the input's order and index: the `given` label, `p_wrong`, whether the row is `flagged`,
        and the `suggested` label, which for a flagged row is the likeliest other one.
    n_rows, n_flagged : int
        How many rows there are, and how many of them are flagged.
    noise_rate : float
        The expected part of the labels that are wrong.
    noise_matrix : DataFrame
        P(given | true), with a row for each true class.
    id_columns, leaking_columns : list of str
        Columns that look like row IDs, and columns that give the label away.
    conflicts : Series
        For the rows that are identical to one with another label, a number for each such set.
    unchecked_classes : list
        Labels that the features cannot tell from others, so that none of their rows is flagged.
    warnings : list of str
        Those findings in words.
    model : RobustClassifier or None
        The fitted model, on the columns that were used. None with `pred_probs`.
    """

    table: pd.DataFrame
    noise_rate: float
    noise_matrix: pd.DataFrame
    id_columns: list[str]
    leaking_columns: list[str]
    conflicts: pd.Series
    unchecked_classes: list[Any]
    warnings: list[str]
    model: Any

    @classmethod
    def _assemble(
        cls,
        table: Any,
        counts: np.ndarray,
        classes: np.ndarray,
        trust: np.ndarray,
        findings: Findings,
        model: Any,
    ) -> Self:
        """`counts` is that of the `Verdicts` on all rows."""
        joint, shares = counts + 1e-12 * np.eye(len(classes)), counts / counts.sum()
        matrix = pd.DataFrame(
            joint / joint.sum(axis=1, keepdims=True),
            pd.Index(classes, name="true"),
            pd.Index(classes, name="given"),
        )
        noise_rate = float((shares - np.diag(np.diag(shares))).sum())
        unchecked = classes[trust <= FLAG_ABOVE].tolist()
        is_random = noise_rate > NEARLY_RANDOM * (1 - np.square(shares.sum(axis=0)).sum())
        warnings = _warnings(findings, unchecked, is_random and len(classes) > len(unchecked))
        found = findings.id_columns, findings.leaking_columns, findings.conflicts
        return cls(table, noise_rate, matrix, *found, unchecked, warnings, model)

    @cached_property
    def _classes(self) -> pd.DataFrame:
        """For each given label: its `rows`, how many are `flagged`, and the sum of `p_wrong`."""
        return sums_by_class(self.table)

    @property
    def n_rows(self) -> int:
        return int(self._classes["rows"].sum())

    @property
    def n_flagged(self) -> int:
        return int(self._classes["flagged"].sum())

    @cached_property
    def _running_sums(self) -> np.ndarray:
        return np.cumsum(np.sort(self.table["p_wrong"].to_numpy())[::-1])

    def _expected_wrong(self, sizes: np.ndarray) -> np.ndarray:
        """Among the most suspect rows, for each of these numbers of them."""
        return self._running_sums[sizes - 1]

    def most_suspect(self, k: int | None = None) -> pd.DataFrame:
        """The k rows of `table` to review first; by default all that are flagged."""
        p_wrong, k = self.table["p_wrong"].to_numpy(), self.n_flagged if k is None else k
        rows = np.flatnonzero(p_wrong > (FLAG_ABOVE if 0 <= k <= self.n_flagged else -1))
        return self.table.iloc[rows[np.argsort(-p_wrong[rows], kind="stable")[:k]]]

    def review_plan(self, sizes: Any = None) -> pd.DataFrame:
        """How many wrong labels to expect among the k most suspect rows, for each k in `sizes`."""
        n_rows, n_flagged = self.n_rows, self.n_flagged
        if sizes is None:
            round_sizes = [10**power for power in range(1, 10) if 10**power < n_rows]
            sizes = sorted({*round_sizes, n_flagged or n_rows, n_rows})
        sizes = np.atleast_1d(sizes)
        if sizes.dtype.kind not in "iu" or (sizes < 1).any():
            raise ValueError(f"sizes must be whole numbers of rows from 1 up, not {sizes}.")
        sizes = np.minimum(sizes, n_rows)
        *_, in_all = found = self._expected_wrong(np.append(sizes, n_rows))
        return pd.DataFrame(
            {
                "expected_wrong": found[:-1],
                "hit_rate": found[:-1] / sizes,
                "share_found": found[:-1] / (in_all or 1),
            },
            pd.Index(sizes, name="rows_reviewed"),
        )

    def by_class(self) -> pd.DataFrame:
        """For each given label: its rows, flags, part that is wrong, and whether it was checked."""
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
    ) -> None:
        """Write the audit as one web page that works offline, of 5 MB at most.

        Parameters
        ----------
        path : str or path
            The file to write.
        rows : array or table, optional
            Cells to show beside the suspect rows, such as X or the table that it was cut from,
            with the audit's rows in the same order. Without it the page holds no features.
        title : str, optional
            The page's heading.
        notes : list of str, optional
            Remarks for the foot of the page.
        """
        from gpu_ensembles.noise.report.page import write_report

        write_report(self, path, rows, title, notes)

    def __repr__(self) -> str:
        n_rows, n_flagged = self.n_rows, self.n_flagged
        lines = [
            f"About {self.noise_rate * n_rows:,.0f} of {n_rows:,} labels look wrong "
            f"({self.noise_rate:.1%}); flagged: {n_flagged:,}."
        ]
        if n_unchecked := self.by_class().query("not checked")["rows"].sum():
            lines[0] += f" {n_unchecked:,} could not be checked."
        if n_flagged:
            worst = self.by_class().nlargest(3, "wrong")["wrong"]
            lines.append(
                "Noisiest: " + ", ".join(f"{k!r} ({v:.0%})" for k, v in worst.items()) + "."
            )
            lines += [
                f"Review the top {size:,} to find about {found:,.0f} ({share:.0%} of them)."
                for size, found, _, share in self.review_plan().itertuples()
                if n_flagged / 100 < size <= n_flagged
            ]
        return "\n".join([*lines, *self.warnings])

    def _repr_html_(self) -> str:
        suspects = self.most_suspect(min(10, self.n_flagged))
        return f"<pre>{html.escape(repr(self))}</pre>" + (
            suspects.to_html() if len(suspects) else ""
        )


def sums_by_class(table: pd.DataFrame) -> pd.DataFrame:
    return table.groupby("given").agg(
        rows=("p_wrong", "size"), flagged=("flagged", "sum"), wrong=("p_wrong", "sum")
    )


def _named(names: list[Any]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(map(repr, names[:MOST_NAMED])) + more


def _warnings(findings: Findings, unchecked: list[Any], is_random: bool) -> list[str]:
    lines = []
    if findings.id_columns:
        outcome = " and left out" if findings.ids_left_out else ""
        lines.append(f"Taken for row IDs{outcome}: {_named(findings.id_columns)}.")
    if findings.leaking_columns:
        lines.append(
            f"The label can be read from {_named(findings.leaking_columns)}. "
            "A column made from the label hides wrong labels: drop it and audit again."
        )
    if len(conflicts := findings.conflicts):
        lines.append(f"{len(conflicts):,} rows have the same features as a row with another label.")
    if unchecked:
        lines.append(f"Not checked, being too rare or too like other classes: {_named(unchecked)}.")
    if is_random:
        lines.append(
            "The features say very little about the labels, so the flags are near guesses."
        )
    return lines
