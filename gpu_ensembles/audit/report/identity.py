"""Digests by which the browser keeps one table's decisions apart from another's."""

import hashlib
import json
from typing import TYPE_CHECKING, Any

import numpy as np

from gpu_ensembles.audit.lookup import fetch, take
from gpu_ensembles.audit.text import cell_text
from gpu_ensembles.data.limits import MAX_CLASSES
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.training.dataset import RowLabels

if TYPE_CHECKING:
    from gpu_ensembles.audit.result import LabelAudit

DIGESTED_ROWS, DIGESTED_COLUMNS = 64, 256


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def table_digest(audit: "LabelAudit") -> str:
    """Of every given label, and of some rows of X or, without X, of the probabilities.

    The seed, the reviews and the partitions have no part in it, so decisions outlive them.
    """
    evidence, features = audit._evidence, audit._features
    lengths, sums = zip(*evidence.rows.map(_label_sum).gather(), strict=True)
    positions = np.linspace(0, sum(lengths) - 1, DIGESTED_ROWS).astype(int)
    if features is None:
        cells = fetch(evidence.rows, positions, take, evidence.probabilities).round(2)
    else:
        cells = features.cells(positions, features.column_names[:DIGESTED_COLUMNS])
    classes = evidence.reviews.classes[: len(evidence.noise.priors)]
    texts = list(map(cell_text, cells.ravel().tolist()))
    return digest(sum(sums) % 2**64, list(map(str, classes)), texts)


def _label_sum(rows: RowLabels) -> tuple[int, int]:
    """A partition's length, and the sum of a hash of each row's position and label."""
    positions = rows.positions
    keys = random_keys(0, "labels", positions * (MAX_CLASSES + 1) + rows.codes)
    return len(positions), int(keys.sum())
