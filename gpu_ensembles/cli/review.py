"""The table that `audit` writes: its findings on each row, then the user's own cells."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpu_ensembles.audit.result import LabelAudit
from gpu_ensembles.data.parsing.text import folded
from gpu_ensembles.tables.parts import Table
from gpu_ensembles.tables.storage import take_rows
from gpu_ensembles.tables.table_file import CHUNK_CELLS
from gpu_ensembles.tables.training import TrainingTable
from gpu_ensembles.tables.writer import DECIMALS

COLUMNS = ["row", "given", "suggested", "p_wrong", "flagged"]
P_WRONG = COLUMNS.index("p_wrong")
PREFIX = "audit_"


class Review:
    """The flagged rows or all, most suspect first, and then the rows without a label.

    The cells stay in the table's parts, and are fetched in that order one chunk at a time.
    """

    def __init__(self, table: Table, audit: LabelAudit, everything: bool, model: Any) -> None:
        """`model` suggests a label for the rows that the audit did not see, if there are any."""
        own = table.sample.cells.column_names
        self.names = {name: _free_name(name, set(map(folded, own))) for name in COLUMNS}
        self._header = [*self.names.values(), *own]
        select = partial(_rows_to_review, everything=everything, model=model)
        self._parts = table.parts.map(select, table.parts.split(audit.table, "the audit")).persist()
        p_wrong = self._parts.map(_sort_key).gather()
        self._starts = np.cumsum([0, *map(len, p_wrong[:-1])])
        self._order = np.argsort(-np.concatenate(p_wrong), kind="stable")

    def __len__(self) -> int:
        return len(self._order)

    def chunks(self) -> Iterator[pa.Table]:
        """At least one chunk, so that a review without rows still has its header."""
        n_rows = 1 + CHUNK_CELLS // len(self._header)
        for first in range(0, max(len(self), 1), n_rows):
            wanted = self._order[first : first + n_rows]
            ascending = np.sort(wanted)
            by_part = np.split(ascending, ascending.searchsorted(self._starts[1:]))
            positions = [each - start for each, start in zip(by_part, self._starts, strict=True)]
            taken = self._parts.map(take_rows, positions).gather()
            named = [part.rename_columns(self._header) for part in taken]
            rows = pa.concat_tables(named, promote_options="permissive")
            rows = rows.set_column(
                P_WRONG, self._header[P_WRONG], pc.round(rows[P_WRONG], DECIMALS)
            )
            yield rows.take(ascending.searchsorted(wanted))

    def notes(self) -> list[str]:
        return [
            f"The file has its own column {name!r}, so the audit's is called {used!r}."
            for name, used in self.names.items()
            if used != name
        ]


def _rows_to_review(
    part: TrainingTable, issues: pd.DataFrame, everything: bool, model: Any
) -> pa.Table:
    """One part's rows of the review, not yet sorted. `issues` are its rows of `audit.table`."""
    found = pa.Table.from_pandas(issues[COLUMNS[1:]], preserve_index=False)
    if len(unseen := part.features[len(issues) :]):
        guesses = {"suggested": model.predict(unseen), "flagged": np.zeros(len(unseen), bool)}
        found = pa.concat_tables([found, pa.table(guesses)], promote_options="permissive")
    columns = [part.rows.astype(np.int64), *found.columns, *part.cells.columns]
    rows = pa.table(columns, [*COLUMNS, *part.cells.column_names])
    return rows if everything else rows.filter(pc.or_(found["flagged"], found["given"].is_null()))


def _sort_key(rows: pa.Table) -> np.ndarray:
    """`p_wrong`, and -1 for a row without a label."""
    return rows[P_WRONG].fill_null(-1).to_numpy()


def _free_name(name: str, taken: set[str]) -> str:
    """The user's columns keep their names, since their own tools may read the review."""
    while name in taken:
        name = PREFIX + name
    return name
