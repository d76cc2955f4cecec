"""Fitted SVMs as flat host arrays, the form that every engine's members take."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpu_ensembles.data.samples import offsets_of
from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.choice import Device
from gpu_ensembles.learners.svm.blocks import Block, for_each_block, plan_blocks
from gpu_ensembles.learners.svm.votes import hard_predictions, summed_votes

# Kept outside the members, so that they are never pickled or saved.
_blocks: "weakref.WeakKeyDictionary[Svms, dict[str, list[Block]]]" = weakref.WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Svms:
    """One-against-one SVMs that share the support vectors of one table.

    `vector_keys` ascend, and hold each vector's class in the upper 32 bits and its training row in
    the lower. Member k owns the part of `supports` (numbers of vectors, ascending) and of
    `coefficients` from `support_offsets[k]` on. A support has a coefficient against each class but
    its own. `intercepts[k]` lists the pairs (0, 1), (0, 2) ... (1, 2) ..., where a positive
    decision is for the first class. `settings[k]` is (C, gamma). `soft` members divide their vote.
    """

    vectors: np.ndarray
    vector_keys: np.ndarray
    supports: np.ndarray
    support_offsets: np.ndarray
    coefficients: np.ndarray
    intercepts: np.ndarray
    settings: np.ndarray
    soft: bool = False

    def __len__(self) -> int:
        return len(self.settings)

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
        return cls(
            vectors,
            keys,
            np.concatenate([new[part.supports] for part, new in pairs]).astype(np.int32),
            offsets_of(np.concatenate([np.diff(part.support_offsets) for part in parts])),
            np.concatenate([part.coefficients for part in parts]),
            np.concatenate([part.intercepts for part in parts]),
            np.concatenate([part.settings for part in parts]),
            parts[0].soft,
        )

    def part(self, first: int, end: int) -> Self:
        if first == 0 and end >= len(self):
            return self
        offsets = self.support_offsets[first : end + 1]
        used, supports = np.unique(self.supports[offsets[0] : offsets[-1]], return_inverse=True)
        return replace(
            self,
            vectors=self.vectors[used],
            vector_keys=self.vector_keys[used],
            supports=supports.astype(np.int32),
            support_offsets=offsets - offsets[0],
            coefficients=self.coefficients[offsets[0] : offsets[-1]],
            intercepts=self.intercepts[first:end],
            settings=self.settings[first:end],
        )

    def on(self, device: Device) -> Self:
        """What a device needs is made at the first vote, and lives as long as this copy."""
        return replace(self)

    def with_hard_votes(self) -> Self:
        return replace(self, soft=False)

    def add_votes(
        self,
        device: Device,
        features: Array,
        vote_counts: Array,
        draws: Array | None = None,
        units: Array | None = None,
    ) -> None:
        def add(block: Block, span: slice, sums: Array) -> None:
            left_out = None
            if draws is not None and units is not None:
                left_out = draws[block.members[:, None], units[span]] == 0
            vote_counts[span] += summed_votes(sums, block.intercepts, self.soft, left_out)

        self._for_each_block(device, features, add)

    def predictions(self, device: Device, features: Array) -> Array:
        predictions = device.xp.empty((len(self), len(features)), np.int16)

        def choose(block: Block, span: slice, sums: Array) -> None:
            predictions[block.members, span] = hard_predictions(sums, block.intercepts)

        self._for_each_block(device, features, choose)
        return predictions

    def _for_each_block(
        self, device: Device, features: Array, use: Callable[[Block, slice, Array], None]
    ) -> None:
        blocks = _blocks.setdefault(self, {})
        if device.name not in blocks:
            blocks[device.name] = plan_blocks(device, self)
        for_each_block(device, blocks[device.name], features, use)

    def check(self, n_features: int, n_classes: int) -> None:
        keys, supports, offsets = self.vector_keys, self.supports, self.support_offsets
        expected = (
            (self.vectors, np.float32, (len(keys), n_features)),
            (keys, np.int64, (len(keys),)),
            (supports, np.int32, (len(supports),)),
            (offsets, np.int64, (len(self) + 1,)),
            (self.coefficients, np.float32, (len(supports), n_classes - 1)),
            (self.intercepts, np.float32, (len(self), n_classes * (n_classes - 1) // 2)),
            (self.settings, np.float64, (len(self), 2)),
        )
        if len(self) == 0 or any((a.dtype, a.shape) != (k, shape) for a, k, shape in expected):
            raise ValueError("the SVMs' arrays have the wrong shape or type")
        if offsets[0] != 0 or offsets[-1] != len(supports) or (np.diff(offsets) < 0).any():
            raise ValueError("the SVMs' offsets are inconsistent")
        if ((supports < 0) | (supports >= len(keys))).any():
            raise ValueError("an SVM points outside the support vectors")
        unordered = np.flatnonzero(np.diff(supports) <= 0) + 1
        if (np.diff(keys) <= 0).any() or not np.isin(unordered, offsets).all():
            raise ValueError("the support vectors are out of order")
        if ((keys < 0) | (keys >> 32 >= n_classes)).any():
            raise ValueError("a support vector has no class")
        numbers = self.vectors, self.coefficients, self.intercepts, self.settings
        if not all(np.isfinite(array).all() for array in numbers) or self.settings.min() <= 0:
            raise ValueError("the SVMs hold an impossible number")
