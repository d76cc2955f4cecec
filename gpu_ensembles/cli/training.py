"""What `fit` and `audit` do alike: read a table with labels, and say what was read."""

from argparse import Namespace
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd

from gpu_ensembles.cli import arguments
from gpu_ensembles.cli.outcome import show_notes, show_stage
from gpu_ensembles.data.copies.search import copy_groups
from gpu_ensembles.data.encoding import fit_encoder
from gpu_ensembles.data.leaks import find_leaks
from gpu_ensembles.tables.training import TrainingTable, read_training_table


def read_table(args: Namespace) -> tuple[TrainingTable, dict[str, Any]]:
    """The table, and its part of the summary."""
    show_stage(f"Reading {args.file}")
    table = read_training_table(
        args.file, arguments.column_choices(args), arguments.read_options(args)
    )
    show_notes(table.notes)
    if table.groups is not None and table.groups.min() == table.groups.max():
        raise ValueError("--group puts all rows in one group, and needs two or more.")
    sizes = pd.Series(table.y, copy=False).value_counts().to_dict()
    return table, describe_table(args, table, sizes, len(table.rows) - len(table.y))


def table_on_cluster(args: Namespace, client: Any) -> Any:
    """A `ClusterTable`, if there is a cluster and the table is too large to read here."""
    if client is None:
        return None
    from gpu_ensembles.cli.on_cluster import ClusterTable, split_if_large

    if (split := split_if_large(args, client)) is None:
        return None
    show_stage(f"Reading {args.file}")
    return ClusterTable(args, client, *split)


def leaking_columns(table: TrainingTable, fraction: float = 1.0) -> list[str]:
    """`table` may be a random `fraction` of the rows."""
    encoder, values = fit_encoder(table.X, "fit")
    about = values, encoder.n_categories, table.y.codes
    leaks = find_leaks(*about, partial(copy_groups, *about, table.groups), fraction)
    return [encoder.names[j] for j in leaks]


def describe_table(
    args: Namespace, table: TrainingTable, class_sizes: Mapping[Any, int], n_unlabelled: int
) -> dict[str, Any]:
    return {
        "target": table.target,
        "rows": sum(class_sizes.values()),
        "unlabelled_rows": n_unlabelled,
        "classes": {str(label): size for label, size in Counter(class_sizes).most_common()},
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
