"""The table that `audit` writes: its findings on each row, then the user's own cells."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpu_ensembles.audit.result import LabelAudit
from gpu_ensembles.data.parsing.text import distinct, flags
from gpu_ensembles.tables.check_letters import label_check
from gpu_ensembles.tables.parts import Table
from gpu_ensembles.tables.review_file import (
    AUDIT_COLUMNS,
    EVIDENCE,
    FINDINGS,
    GIVEN,
    REVIEWED_LABEL,
    ROW,
    ROW_CHECK,
    SUGGESTED,
    free_name,
)
from gpu_ensembles.tables.row_checks import row_checks
from gpu_ensembles.tables.storage import take_rows
from gpu_ensembles.tables.table_file import CHUNK_CELLS
from gpu_ensembles.tables.training import TrainingTable
from gpu_ensembles.tables.writer import DECIMALS

P_WRONG = FINDINGS.index("p_wrong")
# Each row's explanation takes a search of the table, so only the first rows get one.
EXPLAINED_ROWS = 1000


@dataclass(frozen=True)
class Selection:
    """Which rows to write: by default those flagged or without a label, unless `reviewed`."""

    everything: bool = False
    only: Collection[int] | None = None
    reviewed: Collection[int] = ()

    def mask(self, rows: np.ndarray, found: pa.Table) -> np.ndarray:
        if self.everything:
            return np.ones(len(rows), bool)
        if self.only is not None:
            return np.isin(rows, list(self.only))
        is_open = flags(pc.or_(found["flagged"], found[GIVEN].is_null()))
        return is_open & ~np.isin(rows, list(self.reviewed))


class Review:
    """The selected rows, most suspect first, and then those of them without a label.

    The cells stay in the table's parts, and are fetched in that order one chunk at a time.
    """

    def __init__(self, table: Table, audit: LabelAudit, selection: Selection, model: Any) -> None:
        """`model` suggests a label for the rows that the audit did not see, if there are any."""
        own = table.sample.cells.column_names
        self.names = {name: free_name(name, own) for name in AUDIT_COLUMNS}
        self._header = [*(self.names[name] for name in FINDINGS), *own, self.names[ROW_CHECK]]
        select = partial(_rows_to_review, selection=selection, model=model)
        self._parts = table.parts.map(select, table.parts.split(audit.table, "the audit")).persist()
        p_wrong = self._parts.map(_sort_key).gather()
        self._starts = np.cumsum([0, *map(len, p_wrong[:-1])])
        self._order = np.argsort(-np.concatenate(p_wrong), kind="stable")
        self._evidence = self._explain(audit)

    def _explain(self, audit: LabelAudit) -> pd.DataFrame:
        """`EVIDENCE` by row number, for the first rows that have a label."""
        first = self._fetch(self._order[:EXPLAINED_ROWS])
        rows = first.filter(first[P_WRONG].is_valid())[self.names[ROW]].to_pylist()
        return audit.explain(rows)[EVIDENCE]

    def __len__(self) -> int:
        return len(self._order)

    def chunks(self) -> Iterator[pa.Table]:
        """At least one chunk, so that a review without rows still has its header."""
        n_rows = 1 + CHUNK_CELLS // len(self._header)
        for first in range(0, max(len(self), 1), n_rows):
            rows = self._fetch(self._order[first : first + n_rows])
            rounded = pc.round(rows[P_WRONG], DECIMALS)
            rows = rows.set_column(P_WRONG, self._header[P_WRONG], rounded)
            names = [REVIEWED_LABEL, *EVIDENCE]
            added = self._evidence.reindex(rows[self.names[ROW]].to_numpy(), columns=names)
            for position, name in enumerate(names, len(FINDINGS)):
                cells = pa.array(added[name].astype(object), pa.string(), from_pandas=True)
                rows = rows.add_column(position, self.names[name], cells)
            yield rows

    def _fetch(self, wanted: np.ndarray) -> pa.Table:
        ascending = np.sort(wanted)
        by_part = np.split(ascending, ascending.searchsorted(self._starts[1:]))
        positions = [each - start for each, start in zip(by_part, self._starts, strict=True)]
        taken = self._parts.map(take_rows, positions).gather()
        named = [part.rename_columns(self._header) for part in taken]
        rows = pa.concat_tables(named, promote_options="permissive")
        return rows.take(ascending.searchsorted(wanted))

    def notes(self) -> list[str]:
        return [
            f"The file has its own column {name!r}, so the audit's is called {used!r}."
            for name, used in self.names.items()
            if used != name
        ]


def _rows_to_review(
    part: TrainingTable, issues: pd.DataFrame, selection: Selection, model: Any
) -> pa.Table:
    """One part's rows of the review, not yet sorted. `issues` are its rows of `audit.table`."""
    found = pa.Table.from_pandas(issues[FINDINGS[1:]], preserve_index=False)
    if len(unseen := part.features[len(issues) :]):
        guesses = {"suggested": model.predict(unseen), "flagged": np.zeros(len(unseen), bool)}
        found = pa.concat_tables([found, pa.table(guesses)], promote_options="permissive")
    columns = [part.rows.astype(np.int64), *found.columns, *part.cells.columns]
    rows = pa.table(columns, [*FINDINGS, *part.cells.column_names])
    mask = selection.mask(part.rows, found)
    rows = rows if mask.all() else rows.filter(mask)
    checks = pa.array(row_checks(part, np.flatnonzero(mask)), pa.string())
    of_labels = (_label_checks(rows[FINDINGS.index(name)]) for name in (GIVEN, SUGGESTED))
    return rows.append_column(ROW_CHECK, pc.binary_join_element_wise(checks, *of_labels, "-"))


def _label_checks(labels: pa.ChunkedArray) -> pa.Array:
    """By these, a label that a reviewer has typed over can be told from the audit's own."""
    texts, places = distinct(labels)
    return pa.array(map(label_check, texts.to_pylist()), pa.string()).take(places)


def _sort_key(rows: pa.Table) -> np.ndarray:
    """`p_wrong`, and -1 for a row without a label."""
    return rows[P_WRONG].fill_null(-1).to_numpy()
