"""What `audit --report` hands to the page, so that its download can be read by `--reviewed`."""

import shlex
from argparse import Namespace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from gpu_ensembles.audit.report.listing import MAX_SUSPECTS
from gpu_ensembles.audit.report.page import DOWNLOAD_NAME
from gpu_ensembles.audit.result import LabelAudit
from gpu_ensembles.tables.parts import Table
from gpu_ensembles.tables.row_checks import row_checks
from gpu_ensembles.tables.training import TrainingTable


def write_page(
    args: Namespace, table: Table, audit: LabelAudit, next_rows: pd.Index, notes: list[str]
) -> None:
    # With the user's probabilities, the audit also has the rows without a label.
    has_all_rows = args.pred_probs is not None
    # Only the rows that the page can list need a check.
    listed = next_rows.union(audit.most_suspect(MAX_SUSPECTS + audit.n_reviewed).index)
    checks = table.parts.map(partial(_checks_of, listed.to_numpy(), has_all_rows))
    audit.to_html(
        args.report,
        table.field("cells" if has_all_rows else "labelled_cells"),
        title=f"{table.sample.target} in {Path(args.file).name}",
        notes=notes,
        row_checks=table.join(checks),
        next_rows=len(next_rows),
        next_command=_next_command(args),
    )


def _checks_of(listed: np.ndarray, has_all_rows: bool, part: TrainingTable) -> np.ndarray:
    rows = part.rows if has_all_rows else part.rows[: len(part.y)]
    checks, places = np.full(len(rows), "", object), np.flatnonzero(np.isin(rows, listed))
    checks[places] = row_checks(part, places)
    return checks


def _next_command(args: Namespace) -> str:
    """This command again, with the page's download among its reviews."""
    added = [] if DOWNLOAD_NAME in args.reviewed else ["--reviewed", DOWNLOAD_NAME]
    return shlex.join(["gpu-ensembles", *args.words, *added])
