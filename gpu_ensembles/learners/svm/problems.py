"""The binary problems of a batch of members: one for each pair of classes in each sample."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpu_ensembles.data.samples import offsets_of
from gpu_ensembles.device.arrays import Array

# A solver stops when no pair of rows violates the optimality conditions by more; as in libsvm.
TOLERANCE = 1e-3
# The cap on iterations. Useful settings take a few for each row; a huge C on noisy labels could
# take thousands. A search has a lower cap, since it only has to rank the settings.
SPARE_ITERATIONS = 10_000
ITERATIONS_PER_ROW = 30
SEARCH_ITERATIONS_PER_ROW = 5

# The columns of `Problems.layout`; smo.cu has the same. START, SIZE and OUT are each followed by
# the same for the second class.
START, SIZE, OUT, ORIGIN, STRIDE, MAX_ITERATIONS = 0, 2, 4, 6, 7, 8


@dataclass(frozen=True)
class Batch:
    """Samples end to end, each sorted by class. All but `distances` is on the host.

    Class c of sample s starts at `class_starts[s, c]`. Entries t and u of that sample are
    `distances[origins[s] + places[t] * strides[s] + places[u]]` apart, squared.
    """

    rows: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    class_starts: np.ndarray
    distances: Array | None
    places: np.ndarray
    origins: np.ndarray
    strides: np.ndarray

    def __len__(self) -> int:
        return len(self.class_starts)


@dataclass(frozen=True)
class Problems:
    """Problem p separates the positive class `pairs[p, 0]` from the later class `pairs[p, 1]`.

    It is the SVM dual: minimise b'Kb / 2 - y'b subject to sum(b) = 0 and 0 <= y_t b_t <= C w_t,
    where y_t is +1 or -1, w_t is the row's weight, and b_t = y_t alpha_t is its coefficient.

    The solution is one matrix of coefficients in libsvm's layout: a row for each entry of each
    member, and a column for each class but the entry's own. `layout[p, OUT]` is the flat position
    of the problem's first coefficient there, and `entries` names each row's entry in the batch.
    """

    batch: Batch
    members: np.ndarray
    pairs: np.ndarray
    layout: np.ndarray
    costs: np.ndarray
    gammas: np.ndarray
    entries: np.ndarray
    entry_offsets: np.ndarray
    searching: bool

    @classmethod
    def of(
        cls,
        batch: Batch,
        owners: np.ndarray,
        settings: np.ndarray,
        searching: bool,
        extra_iterations: int,
    ) -> Self:
        """Member k trains on sample `owners[k]` with the (C, gamma) of `settings[k]`."""
        starts = batch.class_starts[owners]
        sizes, n_columns = np.diff(starts), starts.shape[1] - 2
        offsets = offsets_of(sizes.sum(axis=1))
        shifts = offsets[:-1] - starts[:, 0]
        members, *classes = np.nonzero(np.triu((sizes[:, :, None] > 0) & (sizes[:, None] > 0), 1))
        pairs = np.column_stack(classes)
        start, size = (array[members[:, None], pairs] for array in (starts, sizes))
        out = (start + shifts[members, None]) * n_columns + pairs[:, ::-1] - [1, 0]
        per_row = SEARCH_ITERATIONS_PER_ROW if searching else ITERATIONS_PER_ROW
        max_iterations = SPARE_ITERATIONS + extra_iterations + per_row * size.sum(axis=1)
        blocks = batch.origins[owners[members]], batch.strides[owners[members]]
        layout = np.column_stack([start, size, out, *blocks, max_iterations])
        costs, gammas = np.ascontiguousarray(settings[members].T)
        entries = np.arange(offsets[-1]) - np.repeat(shifts, np.diff(offsets))
        layout = np.ascontiguousarray(layout)
        return cls(batch, members, pairs, layout, costs, gammas, entries, offsets, searching)

    def take(self, chosen: np.ndarray) -> Self:
        """Some of the problems. Their coefficients keep their places in the solution's matrix."""
        names = "members", "pairs", "layout", "costs", "gammas"
        return replace(self, **{name: getattr(self, name)[chosen] for name in names})

    def __len__(self) -> int:
        return len(self.members)

    @property
    def n_columns(self) -> int:
        return self.batch.class_starts.shape[1] - 2

    @property
    def sizes(self) -> np.ndarray:
        return self.layout[:, SIZE] + self.layout[:, SIZE + 1]


@dataclass(frozen=True)
class Solution:
    """Host arrays: float32 coefficients (label times alpha), and the rest for each problem."""

    coefficients: np.ndarray
    intercepts: np.ndarray
    n_iterations: np.ndarray
