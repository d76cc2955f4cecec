"""What the audit says of whole tables, as they are or with labels flipped at random."""

from pathlib import Path

import numpy as np

from benchmarks.tables import flip_labels, read_csv
from gpu_ensembles import audit_labels


def add_arguments(parser):
    parser.add_argument("files", nargs="+", type=Path, help="CSV files with a column `target`")
    parser.add_argument("--noise", type=float, default=0, help="the fraction of labels to flip")


def run(args):
    for path in args.files:
        X, y = read_csv(path)
        given = flip_labels(y, args.noise)
        audit = audit_labels(X, given)
        flagged, (low, high) = audit.table["flagged"], audit.noise_rate_interval
        print(
            f"{path.name}: {np.mean(given != y):.1%} flipped, {audit.noise_rate:.1%} estimated "
            f"({low:.1%} to {high:.1%}); {flagged.mean():.1%} of the rows are flagged, and "
            f"{flagged[y == np.bincount(y).argmin()].mean():.1%} of the rarest class",
            flush=True,
        )
