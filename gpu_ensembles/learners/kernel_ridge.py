"""Kernel ridge regression on class indicators, with its leave-one-out predictions.

Squared error is linear in the labels, so wrong ones average out; and one decomposition gives every
penalty's fit and its exact leave-one-out predictions. The kernel is taken against a limited set of
centres (Nystrom's method), which keeps the cost linear in the rows.

With B the centred, whitened kernel features and penalty a, the hat matrix is
H = B (B'B + a I)^-1 B' + 1/n, and row i's leave-one-out residual is (y_i - fit_i) / (1 - H_ii).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from gpu_ensembles.device.arrays import Array, module_of
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.gpu import Gpu
from gpu_ensembles.device.products import CACHE_BYTES, map_products, spans_in_cache
from gpu_ensembles.learners.block_members import BlockMembers, UseBlock
from gpu_ensembles.learners.members import VOTE, check_arrays
from gpu_ensembles.learners.svm.rbf import as_left_factor, as_right_factor

# Added to the centres' own kernel matrix, which repeated rows would make singular.
JITTER = 1e-4
# With features of bounded size, no sum of such coefficients overflows.
MAX_NUMBER = 1e12
ROWS_AT_ONCE = 1024
# Larger groups are left out in folds, since leaving out one costs the cube of its size.
MAX_SOLVED_GROUP, GROUP_FOLDS = 64, 8


def _precise_distances(device: Device, features: Array, centres: Array) -> Array:
    """Squared distances in float32 that keep their digits near zero.

    A CPU multiplies in float64. A card such as the T4 does that at a 32nd of its speed, so a GPU
    multiplies in float32 and sums the few small distances again.
    """
    if not isinstance(device, Gpu):
        return _distances(features, centres, np.float64).astype(np.float32)
    left, others = (
        device.xp.ascontiguousarray(as_left_factor(points), np.float32)
        for points in (features, centres)
    )
    distances = device.xp.empty((len(left), len(others)), np.float32)
    device.xp.matmul(left, as_right_factor(centres), out=distances)
    arguments = *distances.shape, features.shape[1], left, others, distances
    source = Path(__file__).with_suffix(".cu")
    device.launch_over(source, "refine_distances", distances.size, arguments)
    return distances


def _distances(features: Array, centres: Array, dtype: type) -> Array:
    return as_left_factor(features.astype(dtype)) @ as_right_factor(centres.astype(dtype))


def kernel(
    device: Device,
    features: Array,
    centres: Array,
    width: float,
    is_laplacian: bool,
    exact: bool = False,
) -> Array:
    """exp(-d / width), where d is the squared distance or, if `is_laplacian`, the distance."""
    xp = module_of(features)
    # A square root magnifies the rounding of distances near zero.
    if is_laplacian and not exact:
        distances = _precise_distances(device, features, centres)
    else:
        distances = _distances(features, centres, np.float64 if exact else np.float32)
    xp.maximum(distances, 0, out=distances)
    if is_laplacian:
        xp.sqrt(distances, out=distances)
    distances *= -1 / width
    return xp.exp(distances, out=distances)


def as_votes(estimates: Array) -> Array:
    """Estimated probabilities, which may be negative, clipped and scaled to add up to VOTE."""
    xp, clipped = module_of(estimates), estimates.clip(1e-9, None)
    return xp.rint(clipped * (VOTE / clipped.sum(axis=-1, keepdims=True))).astype(np.uint32)


@dataclass(frozen=True, eq=False)
class KernelRidges(BlockMembers):
    """Regressions on one kernel. `coefficients[member, centre, class]` ends in the intercepts."""

    centres: Array
    width: float
    is_laplacian: bool
    coefficients: Array
    hard: bool = False

    STACKED = ("coefficients",)
    ON_DEVICE = ("centres", "coefficients")

    @property
    def n_classes(self) -> int:
        return self.coefficients.shape[2]

    def with_hard_votes(self) -> Self:
        return replace(self, hard=True)

    def _for_each_block(self, device: Device, features: Array, use: UseBlock) -> None:
        # Coefficients nearly cancel, so the rounding of float32 sums shows in the votes' last
        # digits, and depends on the batch of rows. Only a CPU avoids that cheaply.
        dtype = np.float32 if isinstance(device, Gpu) else np.float64
        centres = device.put(self.centres)
        coefficients = device.put(self.coefficients).astype(dtype, copy=False)

        def estimate(rows: slice) -> None:
            values = kernel(device, features[rows], centres, self.width, self.is_laplacian)
            sums = values.astype(dtype, copy=False) @ coefficients[:, :-1] + coefficients[:, -1:]
            use(slice(None), rows, sums)

        spans = spans_in_cache(device, len(features), 20 * len(centres))
        map_products(device, estimate, spans, len(features) * len(centres) * 4e-9)

    def _predict(self, outputs: Array) -> Array:
        return outputs.argmax(axis=2)

    def _soft_votes(self, outputs: Array) -> Array | None:
        return None if self.hard else as_votes(outputs).swapaxes(1, 2)

    def check(self, n_features: int, n_classes: int) -> None:
        n_centres = max(1, len(self.centres))
        check_arrays(
            "the kernel regressions",
            (self.centres, np.float32, (n_centres, n_features)),
            (self.coefficients, np.float64, (max(1, len(self)), n_centres + 1, n_classes)),
            limit=MAX_NUMBER,
        )
        if not 1 / MAX_NUMBER < self.width < MAX_NUMBER:
            raise ValueError("a kernel has an impossible width")


class RidgeFit(NamedTuple):
    """One penalty's fit, its leave-one-out `votes`, and its effective degrees of `freedom`."""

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
    """A fit for each penalty. `targets` (one-hot) and `weights` (of mean one) are float32.

    The votes on a row come from a fit without it, and without the rest of its group.
    """
    xp, n_rows, n_centres = device.xp, len(features), len(centres)
    spans = spans_in_cache(device, n_rows, max(12 * n_centres, CACHE_BYTES / ROWS_AT_ONCE))

    def for_each_span(work: Callable[[slice], Array]) -> list[Array]:
        return map_products(device, work, spans, n_rows * n_centres * (n_centres + 100) * 2e-11)

    among_centres = kernel(device, centres, centres, width, is_laplacian, exact=True)
    among_centres += JITTER * xp.eye(n_centres)
    whitening = xp.linalg.inv(xp.linalg.cholesky(among_centres)).T.astype(np.float32)
    basis, roots = xp.empty((n_rows, n_centres), np.float32), xp.sqrt(weights)[:, None]

    def whiten(rows: slice) -> Array:
        values = kernel(device, features[rows], centres, width, is_laplacian)
        xp.matmul(values, whitening, out=basis[rows])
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
    identity = (1 + 1e-4) * xp.eye(basis.shape[1], dtype=np.float32)
    rest = identity - roots @ roots.swapaxes(1, 2) / n_rows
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
    """Residuals of `rows` under a fit without them, by downdating the normal equations."""
    xp = module_of(basis)
    left_out = xp.concatenate([basis[rows], roots[rows]], axis=1)
    moments = xp.concatenate([basis.T @ centred, roots.T @ centred]) - left_out.T @ centred[rows]
    gram, intercept = left_out.T @ left_out, xp.full(1, len(basis) + 1e-3, np.float32)
    diagonals = (xp.diag(xp.concatenate([spectrum + each, intercept])) for each in penalties)
    solutions = (xp.linalg.solve(diagonal - gram, moments) for diagonal in diagonals)
    return xp.stack([centred[rows] - left_out @ solution for solution in solutions])
