"""A training table made ready for SVMs, which any number of learners can share."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd

from gpu_ensembles.data.samples import CLASS_BITS, MAX_WEIGHT, Samples, offsets_of
from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.arrays import Array, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.learners.foreign import MAX_MEAN_COUNT
from gpu_ensembles.learners.scaled import Scaled
from gpu_ensembles.learners.svm.library_solvers import CumlSolver, SharedSolver, SklearnSolver
from gpu_ensembles.learners.svm.machines import Svms
from gpu_ensembles.learners.svm.problems import MAX_ITERATIONS, Batch, Problems
from gpu_ensembles.learners.svm.rbf import fill_distances
from gpu_ensembles.learners.svm.smo import SmoSolver
from gpu_ensembles.learners.svm.votes import CERTAIN

Solver = SmoSolver | SklearnSolver | CumlSolver | SharedSolver

# A member's time and memory grow with the square of its rows, and of the classes.
DEFAULT_MAX_ROWS = 5000
MAX_SVM_CLASSES = 256
# Up to this size, and as memory allows, all members read one matrix of the table's distances.
MAX_SHARED_ROWS = 2**14
# The largest member for a solver that reads distances, which then take 4 GiB.
MAX_MATRIX_ROWS = 2**15
# The native solver gives each pair of classes one block of threads. With more rows in a pair, few
# members' distances fit on a card at once, and so few blocks would leave it idle.
MAX_BATCHED_ROWS = 2**14


def suits_native_solver(n_rows: float, n_classes: int) -> bool:
    """Whether members of this size can keep a GPU busy with the native solver."""
    return n_rows <= MAX_MATRIX_ROWS and 2 * n_rows / n_classes <= MAX_BATCHED_ROWS


@dataclass(frozen=True)
class SvmTable:
    """The scaled features and, if the table is small, all its squared `distances`.

    Row k is at `places[k]` in that flat matrix. On a larger table each sample gets its own matrix.
    A sample of more than `max_rows` rows, as a large group can give, is subsampled.
    `extra_iterations` raise the cap on each binary problem.
    """

    device: Device
    transformer: Scaled
    features: Array
    n_classes: int
    solver: Solver
    distances: Array | None
    places: np.ndarray
    max_rows: int
    extra_iterations: int = 0

    @classmethod
    def build(
        cls,
        device: Device,
        data: TrainingSet,
        engine: str = "native",
        n_threads: int = 1,
        max_rows: int = DEFAULT_MAX_ROWS,
    ) -> Self:
        """`n_threads` is for the other engines; the native one takes the device's."""
        if data.n_classes > MAX_SVM_CLASSES:
            raise ValueError(
                f"An SVM is fitted for every pair of classes, which limits them to "
                f"{MAX_SVM_CLASSES}, but y has {data.n_classes:,}. Use a forest."
            )
        transformer = Scaled.fit(device, data)
        features = transformer.transform(device, data.values)
        solver: Solver = SmoSolver(device)
        if engine == "sklearn":
            solver = SklearnSolver(device, features, n_threads)
        elif engine == "cuml":
            solver = CumlSolver(device, features, n_threads)
            if suits_native_solver(min(max_rows, data.n_rows), data.n_classes):
                solver = SharedSolver(solver, SmoSolver(device))
        return cls.of_features(device, transformer, features, data, True, solver, max_rows)

    @classmethod
    def of_features(
        cls,
        device: Device,
        transformer: Scaled,
        features: Array,
        data: TrainingSet,
        share_distances: bool,
        solver: Solver | None = None,
        max_rows: int = DEFAULT_MAX_ROWS,
    ) -> Self:
        """`share_distances` says that there will be enough samples to repay one whole matrix."""
        solver, n_rows = solver or SmoSolver(device), data.n_rows
        distances, places = None, np.arange(n_rows, dtype=np.int32)
        is_small = n_rows <= min(MAX_SHARED_ROWS, device.chunk_rows(4 * n_rows))
        if share_distances and solver.reads_distances and is_small:
            distances = device.xp.empty(n_rows**2, np.float32)
            # In order of class, the cells of a pair of classes lie close together.
            order = np.argsort(data.labels, kind="stable")
            places[order] = places.copy()
            fill_distances(device, features[device.put(order)], distances)
        return cls(
            device, transformer, features, data.n_classes, solver, distances, places, max_rows
        )

    def typical_gamma(self) -> float:
        """One over the features' total variance, which is scikit-learn's "scale"."""
        return 1 / (float(self.features[:: 1 + len(self.features) // 2**16].var(axis=0).sum()) or 1)

    def sample_bytes(self, n_rows: float) -> float:
        """The memory for a sample in a batch, with one member on it."""
        n_rows = min(n_rows, self.max_rows)
        has_matrix = self.distances is None and self.solver.reads_distances
        return has_matrix * 4 * n_rows**2 + self.member_bytes(n_rows)

    def member_bytes(self, n_rows: float) -> float:
        return min(n_rows, self.max_rows) * (40 + 25 * self.n_classes) + 300 * self.n_classes**2

    def batch(self, samples: Samples, keys: np.ndarray) -> Batch:
        entries = np.split(to_host(samples.entries).view(np.int64), samples.offsets[1:-1])
        parts = [self._arrange(part, key) for part, key in zip(entries, keys, strict=True)]
        rows, labels, weights = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        sizes = np.array([len(part[0]) for part in parts])
        offsets, classes = offsets_of(sizes), np.arange(self.n_classes + 1)
        class_starts = offsets[:-1, None] + [np.searchsorted(part[1], classes) for part in parts]
        sorted_samples = rows, labels, weights, class_starts
        if self.distances is not None or not self.solver.reads_distances:
            places, strides = self.places[rows], np.full_like(sizes, len(self.features))
            return Batch(*sorted_samples, self.distances, places, np.zeros_like(sizes), strides)

        if sizes.max() > MAX_MATRIX_ROWS:
            raise ValueError(
                f"A member would train on {sizes.max():,} rows, but without cuML and a GPU the "
                f"limit is {MAX_MATRIX_ROWS:,}. Lower max_rows."
            )
        # Each matrix starts on a cache line, as fast products need.
        origins = offsets_of(-(-(sizes**2) // 64) * 64)
        distances = self.device.xp.empty(int(origins[-1]), np.float32)
        on_device = self.device.put(rows)
        for origin, (start, end) in zip(origins.tolist(), pairwise(offsets.tolist()), strict=False):
            points = self.features[on_device[start:end]]
            fill_distances(self.device, points, distances[origin : origin + len(points) ** 2])
        places = (np.arange(len(rows)) - np.repeat(offsets[:-1], sizes)).astype(np.int32)
        return Batch(*sorted_samples, distances, places, origins[:-1], sizes)

    def _arrange(self, entries: np.ndarray, key: np.uint64) -> tuple[np.ndarray, ...]:
        """One sample's rows, labels and weights, sorted by class."""
        if len(entries) > self.max_rows:
            randoms = random_keys(int(key), "thinning", entries >> 32)
            entries = entries[np.sort(np.argpartition(randoms, self.max_rows)[: self.max_rows])]
        labels = (entries & (2**CLASS_BITS - 1)).astype(np.int16)
        order = np.argsort(labels, kind="stable")
        entries = entries[order]
        weights = (entries >> CLASS_BITS & MAX_WEIGHT).astype(np.float32)
        if (mean := weights.mean()) > MAX_MEAN_COUNT:
            weights /= mean
        return (entries >> 32).astype(np.int32), labels[order], weights

    def fit(
        self, batch: Batch, owners: np.ndarray, settings: np.ndarray, searching: bool = False
    ) -> tuple[Svms, np.ndarray]:
        """Fit member k on sample `owners[k]` with the (C, gamma) of `settings[k]`.

        Also returns the fraction of its allowed iterations that each member took, or 1 if C bounds
        none of its coefficients. At 1, a larger C is not worth trying.
        """
        problems = Problems.of(batch, owners, settings, searching, self.extra_iterations)
        solution = self.solver.solve(problems)
        if not all(np.isfinite(a).all() for a in (solution.coefficients, solution.intercepts)):
            raise FloatingPointError("An SVM's coefficients are not finite. Try a smaller C.")

        seen = (np.diff(batch.class_starts[owners]) > 0).astype(np.float32)
        intercepts = CERTAIN * (seen[:, :, None] - seen[:, None])
        intercepts[problems.members, *problems.pairs.T] = solution.intercepts
        peaks = abs(solution.coefficients).max(axis=1, initial=0)
        kept = np.flatnonzero(peaks > 0)
        entries = problems.entries[kept]
        all_keys = batch.labels[entries].astype(np.int64) << 32 | batch.rows[entries]
        supports, keys = pd.factorize(all_keys, sort=True)
        is_capped = solution.n_iterations >= problems.layout[:, MAX_ITERATIONS]
        svms = Svms(
            to_host(self.features[self.device.put(keys & (2**32 - 1))]),
            keys,
            supports.astype(np.int32),
            np.searchsorted(kept, problems.entry_offsets).astype(np.int64),
            solution.coefficients[kept],
            np.ascontiguousarray(intercepts[:, *np.triu_indices(self.n_classes, 1)]),
            settings,
            capped_costs=tuple(np.unique(problems.costs[is_capped]).tolist()),
        )
        taken, allowed = (
            np.bincount(problems.members, counts, len(owners))
            for counts in (solution.n_iterations, problems.layout[:, MAX_ITERATIONS])
        )
        alphas = peaks / batch.weights[problems.entries]
        is_bound = np.maximum.reduceat(alphas, problems.entry_offsets[:-1]) > 0.999 * settings[:, 0]
        return svms, np.where(is_bound, taken / np.maximum(allowed, 1), 1)
