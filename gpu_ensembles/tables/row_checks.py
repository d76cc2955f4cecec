"""A short check value of a row's cells, by which a review is known to belong to that row.

Users keep review files for a long time, so the formula must never change.
"""

from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_ensembles.device.arrays import spans_of
from gpu_ensembles.tables.check_letters import row_check
from gpu_ensembles.tables.storage import take_rows
from gpu_ensembles.tables.training import TrainingTable
from gpu_ensembles.tables.writer import printable

JOINED_ROWS = 2**12


def digests(cells: pa.Table, target: str) -> list[bytes]:
    """A hash of each row's cells other than its label, which a corrected copy leaves the same."""
    texts = [printable(cells[name]) for name in cells.column_names if name != target]
    joined = pc.binary_join_element_wise(*texts, pa.repeat("", len(cells)), "\x1f")
    return [blake2b(row, digest_size=16).digest() for row in joined.cast(pa.binary()).to_pylist()]


def row_checks(part: TrainingTable, places: np.ndarray) -> list[str]:
    """The checks of the rows at these positions."""
    classes, codes, checks = list(map(str, part.y.categories)), part.y.codes, []
    for span in spans_of(len(places), JOINED_ROWS):
        hashed = digests(take_rows(part.cells, places[span]), part.target)
        labels = (classes[codes[k]] if k < len(codes) else None for k in places[span].tolist())
        checks += list(map(row_check, hashed, labels))
    return checks
