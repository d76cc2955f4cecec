"""Applying SVMs by blocks: members of one gamma, with one kernel matrix for all their vectors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.products import ROW_MULTIPLE, map_products
from gpu_ensembles.learners.svm.rbf import (
    SECONDS_PER_OPERATION,
    apply_kernel,
    as_left_factor,
    as_right_factor,
)

if TYPE_CHECKING:
    from gpu_ensembles.learners.svm.machines import Svms

# What a kernel value costs beside its distance, in the operations of a matrix product.
KERNEL_OPERATIONS = 60
# Bounds on a block of several members: its sums for one row, its vectors and its coefficients.
MAX_SUMS = 2**13
MAX_VECTORS = 2**16
MAX_COEFFICIENTS = 2**23
# A CPU thread takes this many rows at a time. With fewer, the products would wait for memory.
CPU_ROWS = 192


@dataclass(frozen=True)
class Block:
    """Device arrays. `factors` times `as_right_factor(rows)` gives the kernel's exponents.

    `coefficients` has, for each class, a dense matrix [(other class, member), that class's vector].
    `centre` is the mean of `factors`, and `intercepts` is [pair, member, 1].
    """

    members: Array
    factors: Array
    centre: Array
    coefficients: list[Array]
    intercepts: Array

    @property
    def row_bytes(self) -> int:
        return 4 * len(self.factors) + 12 * len(self.coefficients) ** 2 * len(self.members)

    @property
    def row_operations(self) -> int:
        return _operations(len(self.factors), self.factors.shape[1], len(self.coefficients[0]))

    def sums(self, device: Device, right: Array) -> Array:
        """[c, o, member, row]: what the vectors of class c add to its decision against the o-th."""
        xp, n_classes, n_rows = device.xp, len(self.coefficients), right.shape[1]
        sums = xp.zeros((n_classes, len(self.coefficients[0]), n_rows), np.float32)
        if len(self.factors):
            kernel = self.factors @ right
            # The classes' sums nearly cancel. Centring each row's kernel keeps them small.
            levels = xp.expm1(xp.minimum(self.centre @ right, 0))
            device.run(apply_kernel, len(kernel), n_rows, levels, kernel)
            start = 0
            for label, matrix in enumerate(self.coefficients):
                if width := matrix.shape[1]:
                    xp.matmul(matrix, kernel[start : start + width], out=sums[label])
                start += width
        return sums.reshape(n_classes, n_classes - 1, len(self.members), n_rows)


def _operations(n_vectors: int, n_features: int, n_sums: int) -> int:
    return n_vectors * (2 * n_features + KERNEL_OPERATIONS + 2 * n_sums)


def plan_blocks(device: Device, svms: "Svms") -> list[Block]:
    gammas = svms.settings[:, 1]
    groups = (np.flatnonzero(gammas == gamma) for gamma in np.unique(gammas))
    return [block for members in groups for block in _blocks_of(device, svms, members)]


def _blocks_of(device: Device, svms: "Svms", members: np.ndarray) -> Iterator[Block]:
    """One block if that pays. On a large table members share few vectors, and each gets its own."""
    n_classes, n_features = svms.n_classes, svms.vectors.shape[1]
    starts, ends = svms.support_offsets[members], svms.support_offsets[members + 1]
    places = np.concatenate([np.arange(*span) for span in zip(starts, ends, strict=True)])
    used = supports = svms.supports[places]
    columns = np.arange(len(supports))
    n_sums = len(members) * (n_classes - 1)
    if len(members) > 1:
        is_used = np.zeros(len(svms.vectors), bool)
        is_used[supports] = True
        used = np.flatnonzero(is_used)
        apart = _operations(len(supports), n_features, n_classes - 1)
        pays = _operations(len(used), n_features, n_sums) <= apart
        fits = len(used) <= MAX_VECTORS and len(used) * n_sums <= MAX_COEFFICIENTS
        if not (pays and fits and n_sums * n_classes <= MAX_SUMS):
            n_parts = len(members) if 1.25 * len(used) > len(supports) else 2
            for part in np.array_split(members, n_parts):
                yield from _blocks_of(device, svms, part)
            return
        columns = (np.cumsum(is_used) - 1)[supports]

    dense = np.zeros((n_sums, len(used)), np.float32)
    owners = np.repeat(np.arange(len(members)), ends - starts)
    by_member = dense.reshape(n_classes - 1, len(members), len(used))
    by_member[:, owners, columns] = svms.coefficients[places].T
    bounds = np.searchsorted(svms.vector_keys[used] >> 32, np.arange(n_classes + 1))
    gamma = np.float32(svms.settings[members[0], 1])
    factors = -gamma * as_left_factor(device.put(svms.vectors[used]))
    yield Block(
        device.put(members),
        factors,
        factors.sum(axis=0) / max(1, len(used)),
        [device.put(np.ascontiguousarray(dense[:, a:b])) for a, b in pairwise(bounds)],
        device.put(np.ascontiguousarray(svms.intercepts[members].T[:, :, None])),
    )


def for_each_block(
    device: Device,
    blocks: list[Block],
    features: Array,
    use: Callable[[Block, slice, Array], None],
) -> None:
    """Hand `use` each block's sums on each span of the rows. One thread has a span to itself."""
    on_cpu = isinstance(device, Cpu)
    widest = max(block.row_bytes for block in blocks) + 8 * features.shape[1]
    step = min(device.chunk_rows(widest), CPU_ROWS if on_cpu else len(features) + 1)

    def work(first: int) -> None:
        span = slice(first, first + step)
        rows = features[span]
        if padding := -len(rows) % ROW_MULTIPLE * on_cpu:
            rows = np.vstack([rows, rows[:1].repeat(padding, axis=0)])
        right, n_rows = as_right_factor(rows), len(rows) - padding
        # A thread of the pool must not wait for the pool.
        with Cpu() as alone:
            for block in blocks:
                if isinstance(device, Cpu) and device.interrupted[0]:
                    return
                use(block, span, block.sums(alone if on_cpu else device, right)[..., :n_rows])

    seconds = len(features) * sum(block.row_operations for block in blocks) * SECONDS_PER_OPERATION
    map_products(device, work, range(0, len(features), step), seconds)
