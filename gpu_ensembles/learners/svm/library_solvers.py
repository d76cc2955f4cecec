"""scikit-learn's and cuML's SVC, given one binary problem at a time."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from gpu_ensembles.device.arrays import Array, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.learners.cuml_limits import make_room
from gpu_ensembles.learners.foreign import map_members
from gpu_ensembles.learners.svm.problems import (
    MAX_ITERATIONS,
    ORIGIN,
    OUT,
    SIZE,
    START,
    STRIDE,
    TOLERANCE,
    Problems,
    Solution,
)
from gpu_ensembles.learners.svm.smo import SmoSolver

# Each cuML fit has a fixed cost, and ten classes make 45 pairs. These are all the pairs of three.
CUML_PAIRS_PER_MEMBER = 3
CUML_CACHE_MIB = 1024
# The kernel rows of cuML's working set, which it holds beside its cache.
CUML_WORKING_ROWS = 1024


@dataclass(frozen=True)
class LibrarySolver:
    device: Device
    features: Array
    n_threads: int

    def _fit(self, problems: Problems, number: int, entries: np.ndarray, labels: np.ndarray) -> Any:
        raise NotImplementedError

    def _count_threads(self, problems: Problems) -> int:
        return self.n_threads

    def solve(self, problems: Problems) -> Solution:
        coefficients = np.zeros((len(problems.entries), problems.n_columns), np.float32)
        intercepts, n_iterations = np.zeros(len(problems)), np.zeros(len(problems), np.int64)

        def solve_one(number: int) -> None:
            layout = problems.layout[number]
            sides = np.repeat([0, 1], layout[SIZE : SIZE + 2])
            ranks = np.arange(len(sides)) - sides * layout[SIZE]
            labels = (1 - sides).astype(np.int32)
            model = self._fit(problems, number, layout[START + sides] + ranks, labels)
            places = (layout[OUT + sides] + ranks * problems.n_columns)[to_host(model.support_)]
            coefficients.flat[places] = to_host(model.dual_coef_)[0]
            intercepts[number] = to_host(model.intercept_)[0]
            n_iterations[number] = to_host(model.n_iter_).max()

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            map_members(self.device, self._count_threads(problems), solve_one, len(problems))
        return Solution(coefficients, intercepts, n_iterations)


def shared_settings(problems: Problems, number: int) -> dict[str, Any]:
    """The parameters that both libraries take, as built-in types, which cuML requires."""
    max_iterations = int(problems.layout[number, MAX_ITERATIONS])
    return {"C": float(problems.costs[number]), "tol": TOLERANCE, "max_iter": max_iterations}


class SklearnSolver(LibrarySolver):
    reads_distances = True

    def _fit(self, problems: Problems, number: int, entries: np.ndarray, labels: np.ndarray) -> Any:
        batch, (origin, stride) = problems.batch, problems.layout[number, [ORIGIN, STRIDE]].tolist()
        assert batch.distances is not None
        square = batch.distances[origin : origin + stride**2].reshape(stride, stride)
        places = self.device.put(batch.places[entries])
        kernel = to_host(square[places[:, None], places]).astype(np.float64)
        np.maximum(kernel, 0, out=kernel)
        kernel *= -problems.gammas[number]
        model = SVC(kernel="precomputed", random_state=0, **shared_settings(problems, number))
        return model.fit(np.exp(kernel, out=kernel), labels, batch.weights[entries])


def _cache_mib(n_rows: int) -> int:
    return min(CUML_CACHE_MIB, 1 + 4 * n_rows**2 // 2**20)


class CumlSolver(LibrarySolver):
    """cuML computes kernel rows as it goes, so a member may be too large for a matrix."""

    reads_distances = False

    def _count_threads(self, problems: Problems) -> int:
        n_rows = int(problems.sizes.max(initial=0))
        row_bytes = 4 * min(n_rows, CUML_WORKING_ROWS) + 12 * self.features.shape[1]
        return make_room(
            self.device, _cache_mib(n_rows) * 2**20 + n_rows * row_bytes, self.n_threads
        )

    @staticmethod
    def settings(cost_and_limits: dict[str, Any], gamma: float, n_rows: int) -> dict[str, Any]:
        return cost_and_limits | {
            "kernel": "rbf",
            "gamma": float(gamma),
            "cache_size": float(_cache_mib(n_rows)),
            "class_weight": None,
            "verbose": False,
            "output_type": "cupy",
        }

    def _fit(self, problems: Problems, number: int, entries: np.ndarray, labels: np.ndarray) -> Any:
        from cuml.svm import SVC as CumlSVC

        batch, put = problems.batch, self.device.put
        shared = shared_settings(problems, number)
        model = CumlSVC(**self.settings(shared, problems.gammas[number], len(entries)))
        points = self.device.xp.asfortranarray(self.features[put(batch.rows[entries])])
        weights = batch.weights[entries]
        return model.fit(
            points, put(labels), sample_weight=None if (weights == 1).all() else put(weights)
        )


@dataclass(frozen=True)
class SharedSolver:
    """cuML fits each member's largest pairs of classes, one at a time.

    The native solver takes the other pairs, and all the fits of a search, in one launch. Both solve
    the same problem to the same tolerance.
    """

    cuml: CumlSolver
    native: SmoSolver
    reads_distances = True

    def solve(self, problems: Problems) -> Solution:
        if problems.searching:
            return self.native.solve(problems)
        # Members ascend, so this order keeps each member's problems where they were.
        order = np.lexsort((-problems.sizes, problems.members))
        ranks = np.arange(len(order)) - np.searchsorted(problems.members, problems.members)
        largest, others = (
            order[ranks < CUML_PAIRS_PER_MEMBER],
            order[ranks >= CUML_PAIRS_PER_MEMBER],
        )
        first = self.cuml.solve(problems.take(largest))
        second = self.native.solve(problems.take(others))
        places = np.argsort(np.concatenate([largest, others]))
        return Solution(
            first.coefficients + second.coefficients,
            np.concatenate([first.intercepts, second.intercepts])[places],
            np.concatenate([first.n_iterations, second.n_iterations])[places],
        )
