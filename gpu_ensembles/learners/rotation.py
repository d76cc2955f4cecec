"""Growing a rotation forest: each tree on the principal components of its own feature groups."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from gpu_ensembles.data.bin_edges import MAX_EDGES
from gpu_ensembles.data.binning import Binner
from gpu_ensembles.data.samples import Samples
from gpu_ensembles.device.arrays import Array, sort_in_place, to_host
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.device.products import map_products
from gpu_ensembles.learners.engine_trees import EngineTreeLearner
from gpu_ensembles.learners.members import LearnerWrapper
from gpu_ensembles.learners.trees.native import NativeTreeLearner
from gpu_ensembles.learners.trees.nodes import LEAF, RULE
from gpu_ensembles.learners.trees.rotated import RotatedTrees, rotate_rows

BOOTSTRAP_RATE = 0.75
# Rows for each PCA, which runs on the host. This is ample for the covariance of a few features.
MAX_DRAWS = 4096
# Extra bin edges in each tail, where quantiles alone would hide a small class.
N_TAIL_EDGES = 32
SECONDS_PER_CELL = 4e-9


def principal_axes(rows: np.ndarray, key: np.uint64, size: int) -> tuple[np.ndarray, np.ndarray]:
    """PCA on random groups of `size` columns: the `sources` and `axes` of `RotatedTrees`."""
    n_columns = rows.shape[1]
    order = np.argsort(random_keys(int(key), "groups", range(n_columns)))
    cells = rows.T[order].astype(np.float64)
    cells -= cells.mean(axis=1, keepdims=True)
    sources, axes = np.zeros((n_columns, size), np.int32), np.zeros((n_columns, size), np.float32)
    rest = n_columns % size
    for span, width in (slice(0, n_columns - rest), size), (slice(n_columns - rest, None), rest):
        if width:
            groups = cells[span].reshape(-1, width, len(rows))
            _, vectors = np.linalg.eigh(np.einsum("gin,gjn->gij", groups, groups))
            sources[span, :width] = order[span].reshape(-1, width).repeat(width, axis=0)
            axes[span, :width] = vectors.swapaxes(1, 2).reshape(-1, width)
    return sources, axes


@functools.lru_cache(maxsize=8)
def _edge_ranks(n_rows: int) -> np.ndarray:
    """The ranks after which sorted values get a bin edge: all, if there are enough bins."""
    if n_rows <= MAX_EDGES + 1:
        return np.arange(max(1, n_rows - 1))
    n_even = MAX_EDGES - 2 * N_TAIL_EDGES
    even = np.arange(1, n_even + 1) * n_rows // (n_even + 1)
    tail = np.geomspace(1, even[0], N_TAIL_EDGES).astype(np.int64)
    return np.unique(np.concatenate([tail, even, n_rows - tail])) - 1


@dataclass
class RotationLearner(LearnerWrapper):
    """Stacks the members' own bins into one table, so that they still grow as a batch.

    `inner` holds the float32 features to rotate, and has rules for as many byte columns.
    `group_size` is at most their number.
    """

    inner: NativeTreeLearner | EngineTreeLearner
    group_size: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self._device, self._width = self.inner.device, self.features.shape[1]

    def working_bytes(self, n_rows: float) -> float:
        # A cell is a float, its sorted copy, a byte, and on a GPU the sort's own buffers.
        column_bytes = 24 * n_rows + 4 * MAX_EDGES + 16 * self.group_size
        return self.inner.working_bytes(n_rows) + 32 * n_rows + self._width * column_bytes

    def fit(self, samples: Samples, keys: np.ndarray) -> RotatedTrees:
        device, xp, all_rows = self._device, self._device.xp, samples.rows()
        rows = [all_rows[span] for span in samples.spans()]
        seconds = len(all_rows) * self._width * SECONDS_PER_CELL
        rotations = map_products(
            device, lambda k: self._rotation(rows[k], keys[k]), range(len(keys)), seconds
        )
        sources, axes = (device.put(np.stack(each)) for each in zip(*rotations, strict=True))
        components = [self._rotate(rows[k], sources[k], axes[k]) for k in range(len(keys))]
        edges = device.map(self._edges, components, seconds)
        bins = xp.empty((len(all_rows), self._width), np.uint8)
        for member, span in enumerate(samples.spans()):
            bins[span] = Binner.of_edges(edges[member]).transform(device, components[member].T)
        del components

        trees = replace(self.inner, features=bins).fit(samples.stacked(), keys)
        thresholds = []
        for member, own_edges in enumerate(edges):
            rules = trees.part(member, member + 1).nodes[:, RULE]
            thresholds.append(own_edges[rules >> 8, (rules & 0xFF) * (rules != LEAF)])
        return RotatedTrees(trees, xp.concatenate(thresholds), sources, axes)

    def _rotation(self, rows: Array, key: np.uint64) -> tuple[np.ndarray, np.ndarray]:
        n_draws = min(max(1, round(BOOTSTRAP_RATE * len(rows))), MAX_DRAWS)
        randoms = random_keys(int(key), "pca", range(n_draws)) % np.uint64(len(rows))
        drawn = self.features[rows[self._device.put(np.sort(randoms.astype(np.int64)))]]
        return principal_axes(to_host(drawn), key, self.group_size)

    def _rotate(self, rows: Array, sources: Array, axes: Array) -> Array:
        """The rotated rows as [component, row], so that each component is contiguous to sort."""
        components = self._device.xp.empty((self._width, len(rows)), np.float32)
        arguments = self.features, rows, sources, axes, axes.shape[1], components
        self._device.run(rotate_rows, len(rows), self._width, *arguments)
        return components

    def _edges(self, components: Array) -> Array:
        """The bin edges as [component, edge]. Unlike those of `Binner.fit`, they stay on a GPU."""
        xp, n_rows = self._device.xp, components.shape[1]
        ordered, ranks = sort_in_place(components.copy()), self._device.put(_edge_ranks(n_rows))
        low, high = ordered[:, ranks], ordered[:, xp.minimum(ranks + 1, n_rows - 1)]
        middle = (low + high) / 2
        # Between neighbouring floats the middle can round up to the higher one.
        return xp.where(middle < high, middle, low)
