"""Applying SVMs by blocks: members of one gamma, with one kernel matrix for all their vectors."""

from dataclasses import dataclass

import numpy as np

from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.products import ROW_MULTIPLE, map_products
from gpu_ensembles.learners.block_members import UseBlock
from gpu_ensembles.learners.svm.rbf import SECONDS_PER_OPERATION, apply_kernel, as_right_factor

# What a kernel value costs beside its distance, in the operations of a matrix product.
KERNEL_OPERATIONS = 60
# A CPU thread takes this many rows at a time. With fewer, the products would wait for memory.
CPU_ROWS = 192


@dataclass(frozen=True)
class Block:
    """SVMs of one gamma, as arrays on a device.

    `factors @ as_right_factor(rows)` gives the kernel's exponents, and `centre` is the mean of
    `factors`. `coefficients` has, for each class, a dense matrix [(other class, member), support
    vector of that class]. `intercepts` is [pair, member, 1].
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
        return count_operations(len(self.factors), self.factors.shape[1], len(self.coefficients[0]))

    def sums(self, device: Device, right: Array) -> Array:
        """The terms of the decision values, as [c, o, member, row].

        Each is what the support vectors of class c add against the o-th of the other classes.
        """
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


def count_operations(n_vectors: int, n_features: int, n_sums: int) -> int:
    return n_vectors * (2 * n_features + KERNEL_OPERATIONS + 2 * n_sums)


def for_each_block(device: Device, blocks: list[Block], features: Array, use: UseBlock) -> None:
    """Call `use` with each block's sums and intercepts, on each span of the rows."""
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
                sums = block.sums(alone if on_cpu else device, right)[..., :n_rows]
                use(block.members, span, (sums, block.intercepts))

    seconds = len(features) * sum(block.row_operations for block in blocks) * SECONDS_PER_OPERATION
    map_products(device, work, range(0, len(features), step), seconds)
