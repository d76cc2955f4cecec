"""The table that `audit` writes: its verdicts, then the user's own cells."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from gpu_ensembles.audit.result import LabelAudit
from gpu_ensembles.cli.predict import DECIMALS
from gpu_ensembles.data.parsing.text import folded
from gpu_ensembles.tables.storage import take_rows
from gpu_ensembles.tables.training import TrainingTable

CHUNK_ROWS = 2**16
PREFIX = "audit_"


class Review:
    """The flagged rows or all, most suspect first, and then those without a label.

    `audit.table` is indexed by position.
    """

    def __init__(self, table: TrainingTable, audit: LabelAudit, everything: bool) -> None:
        suspects = audit.most_suspect(len(audit.table) if everything else None)
        suspects = suspects.round({"p_wrong": DECIMALS}).reset_index(names="row")
        issues = pa.Table.from_pandas(suspects, preserve_index=False)
        if len(unlabelled := table.features[len(table.y) :]):
            guesses = {
                "row": np.arange(len(table.y), len(table.rows)),
                "suggested": audit.table["suggested"].to_numpy()[len(table.y) :]
                if audit.model is None
                else audit.model.predict(unlabelled),
                "flagged": np.zeros(len(unlabelled), bool),
            }
            parts = [issues, pa.table(guesses)]
            issues = pa.concat_tables(parts, promote_options="permissive")

        taken = set(map(folded, table.cells.column_names))
        self.names = {name: _free_name(name, taken) for name in issues.column_names}
        self._table, self._issues = table, issues

    def __len__(self) -> int:
        return len(self._issues)

    def chunks(self) -> Iterator[pa.Table]:
        """At least one, so that a review without rows still has its header."""
        for first in range(0, max(len(self), 1), CHUNK_ROWS):
            places, *issues = self._issues.slice(first, CHUNK_ROWS).columns
            places = places.to_numpy()
            cells = take_rows(self._table.cells, places)
            yield pa.table(
                [self._table.rows[places].astype(np.int64), *issues, *cells.columns],
                [*self.names.values(), *cells.column_names],
            )

    def notes(self) -> list[str]:
        return [
            f"The file has its own column {name!r}, so the audit's is called {used!r}."
            for name, used in self.names.items()
            if used != name
        ]


def _free_name(name: str, taken: set[str]) -> str:
    """The user's columns keep their names, since their own tools may read the review."""
    while name in taken:
        name = PREFIX + name
    return name
