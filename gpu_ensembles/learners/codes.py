"""Output codes: each member tells two random groups of classes apart."""

from dataclasses import dataclass

import numpy as np

from gpu_ensembles.data.samples import CLASS_BITS, Samples
from gpu_ensembles.device.arrays import Array, module_of, sort_in_place, spans_of
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.device.products import one_blas_thread
from gpu_ensembles.learners.members import VOTE, Learner, Members, check_arrays

# The group of a class with no training weight, which gets no votes.
NO_GROUP = -1


@dataclass(frozen=True, eq=False)
class Coded(Members):
    """Binary members, each with its own grouping of the classes: `codes[member, class]`, 0 or 1.

    A member gives a whole vote to every class of the group that it predicts.
    """

    binary: Members
    codes: np.ndarray

    STACKED = ("codes", "binary")
    ON_DEVICE = ("binary",)

    @property
    def n_classes(self) -> int:
        return self.codes.shape[1]

    def add_votes(
        self,
        device: Device,
        features: Array,
        vote_counts: Array,
        draws: Array | None = None,
        units: Array | None = None,
    ) -> None:
        if draws is not None:
            raise NotImplementedError("Output codes have no out-of-bag votes.")
        # Batches of members would each pass over all the vote counts, so the rows are batched.
        n_rows = device.chunk_rows(8 * len(self) + 16 * self.n_classes)
        in_first, in_second = ((self.codes == group).astype(np.float32) for group in (0, 1))
        base, change = device.put(in_first.sum(axis=0)), device.put(in_second - in_first)
        for rows in spans_of(len(features), n_rows):
            groups = self.binary.predictions(device, features[rows]).astype(np.float32)
            # Counts of members are exact in float32, in whatever order they are added.
            with one_blas_thread():
                counts = groups.T @ change + base
            vote_counts[rows] += counts.astype(np.uint32) * np.uint32(VOTE)

    def predictions(self, device: Device, features: Array) -> Array:
        raise NotImplementedError("A member of an output code votes for a group, not for a class.")

    def check(self, n_features: int, n_classes: int) -> None:
        codes = self.codes
        self.binary.check(n_features, 2)
        check_arrays("the output codes", (codes, np.int8, (len(self.binary), n_classes)))
        has_both = (codes == 0).any(axis=1) & (codes == 1).any(axis=1)
        if not (has_both.all() and np.isin(codes, (NO_GROUP, 0, 1)).all()):
            raise ValueError("an output code does not split the classes in two")

    def class_probabilities(self, vote_counts: Array) -> Array:
        """Class probabilities, corrected for the votes that a class gets through its group.

        If two classes share a group with probability q, a class of probability p expects the
        fraction q + (1 - q) p of the votes. Solve for p, and project onto the simplex.
        """
        xp, present = module_of(vote_counts), self.codes[0] != NO_GROUP
        n, half = int(present.sum()), int(present.sum()) // 2
        apart = 2 * half * (n - half) / (n * (n - 1))
        scores = vote_counts / (VOTE * len(self) * apart)
        scores[:, xp.asarray(np.flatnonzero(~present))] = -np.inf
        # The projection lowers all the scores by one amount, and cuts them off at zero.
        sums = xp.cumsum(sort_in_place(scores.copy())[:, ::-1], axis=1)
        scores -= ((sums - 1) / xp.arange(1, self.n_classes + 1)).max(axis=1, keepdims=True)
        return scores.clip(0, 1)


@dataclass
class CodeLearner:
    """Fits the binary learner `inner` on a random halving of the `present` classes per member."""

    device: Device
    inner: Learner
    n_classes: int
    present: np.ndarray

    def __post_init__(self) -> None:
        self.transformer, self.features = self.inner.transformer, self.inner.features

    def working_bytes(self, n_rows: float) -> float:
        return self.inner.working_bytes(n_rows) + 8 * (n_rows + self.n_classes)

    def fit(self, samples: Samples, keys: np.ndarray) -> Coded:
        codes = np.full((len(keys), self.n_classes), NO_GROUP, np.int8)
        for code, key in zip(codes, keys, strict=True):
            order = np.argsort(random_keys(int(key), "code", self.present))
            code[self.present[order]] = np.arange(len(order)) % 2
        words, groups = samples.entries.view(np.int64).copy(), self.device.put(codes)
        for member, span in enumerate(samples.spans()):
            labels = words[span] & (2**CLASS_BITS - 1)
            words[span] += groups[member][labels] - labels
        return Coded(self.inner.fit(Samples(words.view(np.uint64), samples.offsets), keys), codes)
