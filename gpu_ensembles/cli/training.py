"""What `fit` and `audit` do alike: read a table with labels, and say what was read."""

from argparse import Namespace
from typing import Any

import pandas as pd

from gpu_ensembles.cli import arguments
from gpu_ensembles.cli.outcome import show_notes, show_stage
from gpu_ensembles.io.tables.training import TrainingTable, read_training_table


def read_table(args: Namespace) -> tuple[TrainingTable, dict[str, Any]]:
    """The table, and its part of the summary."""
    show_stage(f"Reading {args.file}")
    table = read_training_table(
        args.file, arguments.column_choices(args), arguments.read_options(args)
    )
    show_notes(table.notes)
    if table.groups is not None and table.groups.min() == table.groups.max():
        raise ValueError("--group puts all rows in one group, and needs two or more.")
    return table, {
        "target": table.target,
        "rows": len(table.y),
        "unlabelled_rows": len(table.rows) - len(table.y),
        "classes": {
            str(label): n for label, n in pd.Series(table.y, copy=False).value_counts().items()
        },
        "left_out": table.left_out,
        "notes": list(table.notes),
        "seed": args.seed,
    }


def describe_fit(model: Any, seconds: float) -> dict[str, Any]:
    """A fitted model's part of the summary."""
    return {
        "features": {column.name: column.kind for column in model.encoder_.columns},
        "device": model.device_,
        "seconds": round(seconds, 3),
    }
