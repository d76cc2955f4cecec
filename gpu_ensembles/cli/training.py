"""What `fit`, `audit` and `compare` do alike: read a table with labels, and say what was read."""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from gpu_ensembles.cli.arguments import options_from
from gpu_ensembles.cli.outcome import show_notes, show_stage
from gpu_ensembles.cli.reviewed import ReviewedRows
from gpu_ensembles.data.labelled_rows import describe_unlabelled
from gpu_ensembles.tables.options import ColumnChoices, ReadOptions, counted
from gpu_ensembles.tables.parts import Backend, Table
from gpu_ensembles.tables.table_file import TableFile
from gpu_ensembles.tables.training import TrainingTable


def open_table(args: Namespace, streamed: bool = False) -> TableFile:
    show_stage(f"Reading {args.file}")
    return TableFile(args.file, options_from(args, ReadOptions), [args.target], streamed)


def read_table(
    args: Namespace,
    backend: Backend,
    in_memory: bool = False,
    changes: Callable[[ReviewedRows], Mapping[int, str | None]] = ReviewedRows.reversals,
) -> tuple[Table, dict[str, Any], ReviewedRows]:
    """The table, the entries about it for the command's summary, and its reviews.

    `changes` picks the labels to read in place of the file's: by default those first given.
    """
    file, choices = open_table(args), options_from(args, ColumnChoices)
    reviews = ReviewedRows.read(getattr(args, "reviewed", []), file, choices, backend)
    file.notes += reviews.notes
    if n_corrected := len(reviews.reversals()):
        file.notes.append(
            f"The table already has {counted(n_corrected, 'correction')} from these reviews, "
            "which show the labels as first given."
        )
    file.change_cells(file.resolve(choices.target, "--target"), changes(reviews))
    table = backend.read(file, choices, in_memory)
    by_part, unlabelled = zip(*table.parts.map(_count_labels).gather(), strict=True)
    sample, class_sizes, n_unlabelled = table.sample, sum(by_part, Counter[str]()), sum(unlabelled)
    notes = [*sample.notes, describe_unlabelled(n_unlabelled)] if n_unlabelled else sample.notes
    show_notes(notes)
    if sample.groups is not None and sample.groups.min() == sample.groups.max():
        raise ValueError("--group puts all rows in one group, and needs two or more.")
    summary = {
        "target": sample.target,
        "rows": class_sizes.total(),
        "unlabelled_rows": n_unlabelled,
        "classes": dict(class_sizes.most_common()),
        "left_out": sample.left_out,
        "notes": notes,
        "seed": args.seed,
    }
    return table, summary, reviews


def _count_labels(part: TrainingTable) -> tuple[Counter[str], int]:
    """The number of rows in each class, and of rows without a label."""
    sizes = pd.Series(part.y, copy=False).value_counts().rename(index=str)
    return Counter(sizes.to_dict()), len(part.rows) - len(part.y)


def describe_fit(model: Any, seconds: float) -> dict[str, Any]:
    """The entries about a fitted model for the command's summary."""
    return {
        "features": {column.name: column.kind for column in model.encoder_.columns},
        "device": model.device_,
        "seconds": round(seconds, 3),
    }
