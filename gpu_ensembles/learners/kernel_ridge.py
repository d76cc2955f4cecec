"""Kernel ridge regression on class indicators, with its predictions for rows left out.

Squared error is linear in the labels, so wrong ones average out; and one decomposition gives every
penalty's fit and its exact leave-one-out predictions. The kernel is taken against a limited set of
centres (Nystrom's method), which keeps the cost linear in the rows.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from gpu_ensembles.device.arrays import Array, module_of
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.products import CACHE_BYTES, map_products, spans_in_cache
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.learners.svm.rbf import as_left_factor, as_right_factor

# Added to the centres' own kernel matrix, which repeated rows would make singular.
JITTER = 1e-4
# With features of bounded size, no sum of such coefficients overflows.
LARGEST_NUMBER = 1e12
ROWS_AT_ONCE = 1024
# Larger groups are dealt into folds, since leaving one out takes the cube of its size.
MAX_SOLVED_GROUP, GROUP_FOLDS = 64, 8


def kernel(
    features: Array, centres: Array, width: float, is_laplacian: bool, exact: bool = False
) -> Array:
    """exp(-d / width), where d is the squared distance or, if `is_laplacian`, the distance."""
    xp = module_of(features)
    # A square root magnifies the rounding of distances near zero.
    dtype = np.float64 if exact or is_laplacian else np.float32
    distances = as_left_factor(features.astype(dtype)) @ as_right_factor(centres.astype(dtype))
    distances = distances.astype(np.float64 if exact else np.float32, copy=False)
    xp.maximum(distances, 0, out=distances)
    if is_laplacian:
        xp.sqrt(distances, out=distances)
    distances *= -1 / width
    return xp.exp(distances, out=distances)


def as_votes(estimates: Array) -> Array:
    """Estimated class shares, which may stray outside 0 to 1, as one vote in fixed point."""
    probabilities = estimates.clip(1e-9, None)
    return (
        module_of(probabilities)
        .rint(probabilities * (VOTE / probabilities.sum(axis=-1, keepdims=True)))
        .astype(np.uint32)
    )


@dataclass(frozen=True, eq=False)
class KernelRidges:
    """Members on one kernel: `coefficients[member, centre, class]`, then the intercepts."""

    centres: Array
    width: float
    is_laplacian: bool
    coefficients: Array
    hard: bool = False

    def __len__(self) -> int:
        return len(self.coefficients)

    @property
    def n_classes(self) -> int:
        return self.coefficients.shape[2]

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        xp = module_of(parts[0].coefficients)
        return replace(parts[0], coefficients=xp.concatenate([part.coefficients for part in parts]))

    def part(self, first: int, end: int) -> Self:
        return replace(self, coefficients=self.coefficients[first:end])

    def on(self, device: Device) -> Self:
        return replace(
            self, centres=device.put(self.centres), coefficients=device.put(self.coefficients)
        )

    def with_hard_votes(self) -> Self:
        return replace(self, hard=True)

    def _estimates(self, device: Device, features: Array) -> Array:
        centres, coefficients = device.put(self.centres), device.put(self.coefficients)

        def estimate(rows: slice) -> Array:
            values = kernel(features[rows], centres, self.width, self.is_laplacian)
            # Coefficients nearly cancel, so float32 sums would depend on the rows' company.
            return values.astype(np.float64) @ coefficients[:, :-1] + coefficients[:, -1:]

        spans = spans_in_cache(device, len(features), 20 * len(centres))
        parts = map_products(device, estimate, spans, len(features) * len(centres) * 4e-9)
        return device.xp.concatenate(parts, axis=1)

    def predictions(self, device: Device, features: Array) -> Array:
        return self._estimates(device, features).argmax(axis=2).astype(np.int16)

    def add_votes(
        self,
        device: Device,
        features: Array,
        vote_counts: Array,
        draws: Array | None = None,
        units: Array | None = None,
    ) -> None:
        estimates = self._estimates(device, features)
        if self.hard:
            estimates = (
                estimates.argmax(axis=2)[:, :, None] == device.xp.arange(self.n_classes)
            ) * 1.0
        votes = as_votes(estimates)
        if draws is not None:
            votes *= (draws[:, units] == 0)[:, :, None]
        vote_counts += votes.sum(axis=0, dtype=np.uint32)

    def check(self, n_features: int, n_classes: int) -> None:
        n_centres = max(1, len(self.centres))
        for array, shape in (
            (self.centres, (n_centres, n_features)),
            (self.coefficients, (max(1, len(self)), n_centres + 1, n_classes)),
        ):
            if (
                array.shape != shape
                or array.dtype.kind != "f"
                or not abs(array).max() < LARGEST_NUMBER
            ):
                raise ValueError("a kernel regression has the wrong shape or impossible numbers")
        if not 1 / LARGEST_NUMBER < self.width < LARGEST_NUMBER:
            raise ValueError("a kernel has an impossible width")


class RidgeFit(NamedTuple):
    """`votes` are of a fit without the row. `freedom` is the effective parameters."""

    penalty: float
    member: KernelRidges
    votes: Array
    freedom: float


def fit_ridges(
    device: Device,
    features: Array,
    centres: Array,
    width: float,
    is_laplacian: bool,
    targets: Array,
    weights: Array,
    groups: np.ndarray | None,
    penalties: Sequence[float],
) -> Iterator[RidgeFit]:
    """`targets` are class indicators, and `weights` have a mean of one; both are float32.

    The votes on a row come from a fit without it, and without the rest of its group.
    """
    xp, n_rows, n_centres = device.xp, len(features), len(centres)
    spans = spans_in_cache(device, n_rows, max(12 * n_centres, CACHE_BYTES / ROWS_AT_ONCE))

    def for_each_span(work: Callable[[slice], Array]) -> list[Array]:
        return map_products(device, work, spans, n_rows * n_centres * (n_centres + 100) * 2e-11)

    among_centres = kernel(centres, centres, width, is_laplacian, exact=True)
    among_centres += JITTER * xp.eye(n_centres)
    whitening = xp.linalg.inv(xp.linalg.cholesky(among_centres)).T.astype(np.float32)
    basis, roots = xp.empty((n_rows, n_centres), np.float32), xp.sqrt(weights)[:, None]

    def whiten(rows: slice) -> Array:
        xp.matmul(kernel(features[rows], centres, width, is_laplacian), whitening, out=basis[rows])
        return weights[rows] @ basis[rows]

    basis_mean, target_mean = sum(for_each_span(whiten)) / n_rows, weights @ targets / n_rows
    centred = (targets - target_mean) * roots

    def centre(rows: slice) -> Array:
        part = basis[rows]
        part -= basis_mean
        part *= roots[rows]
        return part.T @ part

    spectrum, rotation = xp.linalg.eigh(sum(for_each_span(centre)))
    spectrum = spectrum.clip(0, None)
    shrinkage = 1 / (spectrum[:, None] + xp.asarray(penalties, np.float32))

    def rotate(rows: slice) -> Array:
        basis[rows] = part = basis[rows] @ rotation
        return (part * part) @ shrinkage

    leverages = xp.concatenate(for_each_span(rotate)).T + weights / n_rows
    solutions = shrinkage.T[:, :, None] * (basis.T @ centred)
    side_by_side = xp.concatenate(list(solutions), axis=1)
    fitted = xp.concatenate(for_each_span(lambda rows: basis[rows] @ side_by_side))
    errors = centred - fitted.reshape(n_rows, len(penalties), -1).transpose(1, 0, 2)
    residuals = errors / xp.maximum(1 - leverages, 1e-4)[:, :, None]
    small, folds = ([], []) if groups is None else _arrange_groups(groups)
    for rows in map(device.put, small):
        residuals[:, rows] = _group_residuals(
            basis[rows], roots[rows], errors[:, rows], shrinkage, n_rows
        )
    for rows in map(device.put, folds):
        residuals[:, rows] = _fold_residuals(basis, centred, roots, rows, spectrum, penalties)
    freedoms = (spectrum @ shrinkage).tolist()
    for number, penalty in enumerate(penalties):
        direction = rotation @ solutions[number]
        rows = [whitening @ direction, (target_mean - basis_mean @ direction)[None]]
        coefficients = xp.concatenate(rows).astype(np.float64)[None]
        member = KernelRidges(centres, width, is_laplacian, coefficients)
        votes = as_votes(targets - residuals[number] / roots)
        yield RidgeFit(penalty, member, votes, freedoms[number])


def _arrange_groups(groups: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The rows of small groups, as a matrix for each size from two up; and those of each fold."""
    sizes = np.bincount(groups)[groups]
    rows = np.lexsort((groups, sizes))
    sizes, large = sizes[rows], rows[sizes[rows] > MAX_SOLVED_GROUP]
    solved = np.unique(sizes[(sizes > 1) & (sizes <= MAX_SOLVED_GROUP)]).tolist()
    folds = np.cumsum(np.diff(groups[large], prepend=-1) != 0) % GROUP_FOLDS
    small = [rows[sizes == size].reshape(-1, size) for size in solved]
    return small, [large[folds == fold] for fold in np.unique(folds)]


def _group_residuals(
    basis: Array, roots: Array, errors: Array, shrinkage: Array, n_rows: int
) -> Array:
    """(I - H)^-1 times the errors, where H is each group's block of the hat matrix."""
    xp = module_of(basis)
    rest = (1 + 1e-4) * xp.eye(basis.shape[1], dtype=np.float32) - roots @ roots.swapaxes(
        1, 2
    ) / n_rows
    blocks = xp.stack([rest - (basis * factors) @ basis.swapaxes(1, 2) for factors in shrinkage.T])
    return xp.linalg.solve(blocks, errors)


def _fold_residuals(
    basis: Array,
    centred: Array,
    roots: Array,
    rows: Array,
    spectrum: Array,
    penalties: Sequence[float],
) -> Array:
    """Take these rows out of the normal equations, which include the intercept."""
    xp = module_of(basis)
    left_out = xp.concatenate([basis[rows], roots[rows]], axis=1)
    moments = xp.concatenate([basis.T @ centred, roots.T @ centred]) - left_out.T @ centred[rows]
    gram, intercept = left_out.T @ left_out, xp.full(1, len(basis) + 1e-3, np.float32)
    diagonals = (xp.diag(xp.concatenate([spectrum + each, intercept])) for each in penalties)
    solutions = (xp.linalg.solve(diagonal - gram, moments) for diagonal in diagonals)
    return xp.stack([centred[rows] - left_out @ solution for solution in solutions])
