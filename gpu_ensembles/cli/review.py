"""The table that `audit` writes: its verdicts, then the user's own cells."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from gpu_ensembles.cli.predict import DECIMALS
from gpu_ensembles.io.tables.text import folded
from gpu_ensembles.io.tables.training import TrainingTable
from gpu_ensembles.noise.audit_result import LabelAudit

CHUNK_ROWS = 2**16
PREFIX = "audit_"


class Review:
    """The flagged rows or all, most suspect first, and then those without a label.

    `audit.table` is indexed by the file's row numbers.
    """

    def __init__(self, table: TrainingTable, audit: LabelAudit, everything: bool) -> None:
        suspects = audit.most_suspect(len(audit.table) if everything else None)
        suspects = suspects.round({"p_wrong": DECIMALS}).reset_index(names="row")
        verdicts = pa.Table.from_pandas(suspects, preserve_index=False)
        if (unlabelled := ~table.labelled).any():
            guesses = {
                "row": table.rows[unlabelled],
                "suggested": audit.model.predict(table.features.filter(unlabelled)),
                "flagged": np.zeros(unlabelled.sum(), bool),
            }
            parts = [verdicts, pa.table(guesses)]
            verdicts = pa.concat_tables(parts, promote_options="permissive")

        taken = set(map(folded, table.cells.column_names))
        self.names = {name: _free_name(name, taken) for name in verdicts.column_names}
        cells = table.cells.take(np.searchsorted(table.rows, verdicts["row"].to_numpy()))
        self._table = pa.table(
            [*verdicts.columns, *cells.columns], [*self.names.values(), *cells.column_names]
        )

    def __len__(self) -> int:
        return len(self._table)

    def chunks(self) -> Iterator[pa.Table]:
        """At least one, so that a review without rows still has its header."""
        for first in range(0, max(len(self), 1), CHUNK_ROWS):
            yield self._table.slice(first, CHUNK_ROWS)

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
