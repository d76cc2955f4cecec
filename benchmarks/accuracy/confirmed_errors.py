"""How many of the label errors that people have confirmed are flagged, from `pred_probs`.

Each file holds `labels`, `pred_probs`, the rows shown to reviewers (`ids_checked`), and those that
they found wrong (`ids_errors`).
"""

from pathlib import Path

import numpy as np

from gpu_ensembles import audit_labels


def add_arguments(parser):
    parser.add_argument("files", nargs="+", type=Path, help=".npz files")


def run(args):
    for path in args.files:
        data = np.load(path)
        audit = audit_labels(None, data["labels"], pred_probs=data["pred_probs"])
        found = audit.table["flagged"].to_numpy()[data["ids_errors"]]
        print(
            f"{path.stem}: {found.mean():.0%} of {len(found):,} confirmed errors are flagged; "
            f"{audit.n_flagged:,} flags against {len(data['ids_checked']):,} rows checked"
        )
