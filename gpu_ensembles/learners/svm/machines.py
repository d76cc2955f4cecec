"""Fitted SVMs as flat host arrays, whichever engine solved them."""

import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.notices import warn
from gpu_ensembles.learners.block_members import BlockMembers, UseBlock
from gpu_ensembles.learners.members import VOTE, check_arrays, check_offsets
from gpu_ensembles.learners.svm.blocks import Block, count_operations, for_each_block
from gpu_ensembles.learners.svm.rbf import as_left_factor
from gpu_ensembles.learners.svm.votes import hard_predictions, soft_probabilities

# Bounds on a block of several members: its sums for one row, its vectors and its coefficients.
MAX_SUMS = 2**13
MAX_VECTORS = 2**16
MAX_COEFFICIENTS = 2**23
# Blocks by device name. Kept outside the members, so that they are never pickled or saved.
_blocks: "weakref.WeakKeyDictionary[Svms, dict[str, list[Block]]]" = weakref.WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Svms(BlockMembers):
    """One-against-one SVMs that share the support vectors of one table.

    `vector_keys` ascend, and hold each vector's class in the upper 32 bits and its training row in
    the lower. Member k owns the part of `supports` (numbers of vectors, ascending) and of
    `coefficients` from `support_offsets[k]` on. A support has a coefficient against each class but
    its own. `intercepts[k]` lists the pairs (0, 1), (0, 2) ... (1, 2) ..., where a positive
    decision is for the first class. `settings[k]` is (C, gamma). `soft` members vote probabilities.
    `capped_costs` are the values of C at which a fit ran out of iterations; they are not saved.
    """

    vectors: np.ndarray
    vector_keys: np.ndarray
    supports: np.ndarray
    support_offsets: np.ndarray
    coefficients: np.ndarray
    intercepts: np.ndarray
    settings: np.ndarray
    soft: bool = False
    capped_costs: tuple[float, ...] = ()

    STACKED = ("settings", "intercepts")
    RAGGED = dict.fromkeys(("supports", "coefficients"), "support_offsets")

    @property
    def n_classes(self) -> int:
        return self.coefficients.shape[1] + 1

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        all_keys = np.concatenate([part.vector_keys for part in parts])
        keys, numbers = np.unique(all_keys, return_inverse=True)
        vectors = np.empty((len(keys), parts[0].vectors.shape[1]), np.float32)
        renumberings = np.split(numbers, np.cumsum([len(part.vectors) for part in parts[:-1]]))
        pairs = list(zip(parts, renumberings, strict=True))
        for part, new in pairs:
            vectors[new] = part.vectors
        if not all(np.array_equal(vectors[new], part.vectors) for part, new in pairs):
            raise ValueError("SVMs that were fitted on different tables cannot be joined.")
        renumbered = [replace(p, supports=new[p.supports].astype(np.int32)) for p, new in pairs]
        capped = tuple(sorted({cost for part in parts for cost in part.capped_costs}))
        joined = super().concatenate(renumbered)
        return replace(joined, vectors=vectors, vector_keys=keys, capped_costs=capped)

    def part(self, first: int, end: int) -> Self:
        if first == 0 and end >= len(self):
            return self
        part = super().part(first, end)
        used, supports = np.unique(part.supports, return_inverse=True)
        vectors, keys = self.vectors[used], self.vector_keys[used]
        return replace(part, vectors=vectors, vector_keys=keys, supports=supports.astype(np.int32))

    def warn_if_capped(self) -> None:
        if costs := [cost for cost in self.capped_costs if cost in self.settings[:, 0]]:
            from sklearn.exceptions import ConvergenceWarning

            listed = ", ".join(f"{cost:g}" for cost in costs)
            warn(
                f"Some SVMs with C = {listed} reached the limit on iterations before they "
                "converged. They still vote, but may be less accurate. A smaller C converges "
                "sooner, and suits noisy labels better.",
                ConvergenceWarning,
            )

    def with_hard_votes(self) -> Self:
        return replace(self, soft=False)

    def _for_each_block(self, device: Device, features: Array, use: UseBlock) -> None:
        """The blocks for a device are made at the first vote, and live as long as this copy."""
        blocks = _blocks.setdefault(self, {})
        if device.name not in blocks:
            gammas = self.settings[:, 1]
            groups = (np.flatnonzero(gammas == gamma) for gamma in np.unique(gammas))
            blocks[device.name] = [b for group in groups for b in blocks_of(device, self, group)]
        for_each_block(device, blocks[device.name], features, use)

    def _predict(self, outputs: tuple[Array, Array]) -> Array:
        return hard_predictions(*outputs)

    def _soft_votes(self, outputs: tuple[Array, Array]) -> Array | None:
        if not self.soft:
            return None
        return (soft_probabilities(*outputs) * VOTE + 0.5).astype(np.uint32).swapaxes(0, 1)

    def check(self, n_features: int, n_classes: int) -> None:
        keys, supports, offsets = self.vector_keys, self.supports, self.support_offsets
        check_arrays(
            "the SVMs",
            (self.vectors, np.float32, (len(keys), n_features)),
            (keys, np.int64, (len(keys),)),
            (supports, np.int32, (len(supports),)),
            (offsets, np.int64, (len(self) + 1,)),
            (self.coefficients, np.float32, (len(supports), n_classes - 1)),
            (self.intercepts, np.float32, (len(self), n_classes * (n_classes - 1) // 2)),
            (self.settings, np.float64, (max(len(self), 1), 2)),
        )
        check_offsets("the SVMs", offsets, len(supports))
        if ((supports < 0) | (supports >= len(keys))).any():
            raise ValueError("an SVM points outside the support vectors")
        unordered = np.flatnonzero(np.diff(supports) <= 0) + 1
        if (np.diff(keys) <= 0).any() or not np.isin(unordered, offsets).all():
            raise ValueError("the support vectors are out of order")
        if ((keys < 0) | (keys >> 32 >= n_classes)).any():
            raise ValueError("a support vector has no class")
        if self.settings.min() <= 0:
            raise ValueError("an SVM's C or gamma is not positive")


def blocks_of(device: Device, svms: Svms, members: np.ndarray) -> Iterator[Block]:
    """One block if that saves work, or else several. On a large table members share few vectors."""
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
        apart = count_operations(len(supports), n_features, n_classes - 1)
        pays = count_operations(len(used), n_features, n_sums) <= apart
        fits = len(used) <= MAX_VECTORS and len(used) * n_sums <= MAX_COEFFICIENTS
        if not (pays and fits and n_sums * n_classes <= MAX_SUMS):
            n_parts = len(members) if 1.25 * len(used) > len(supports) else 2
            for part in np.array_split(members, n_parts):
                yield from blocks_of(device, svms, part)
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
