"""Squared distances and the RBF kernel, in float32.

An SVM's coefficients sum to zero, so a constant added to its kernel changes nothing. Ours is
exp(x) - 1, which keeps its digits where a small gamma puts every exp(x) next to 1.
"""

import math

import numpy as np

from gpu_ensembles.device.arrays import Array, module_of
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.kernels import at, inlined, twin
from gpu_ensembles.device.products import map_products, spans_in_cache

f32 = np.float32
# Below this exponent the result rounds to -1.
LOWEST_EXPONENT = f32(-20)
LOG_TWO = f32(math.log(2))
TAYLOR_TERMS = tuple(f32(1 / math.factorial(power)) for power in range(6, 0, -1))
SECONDS_PER_OPERATION = 2e-11


def as_left_factor(points: Array) -> Array:
    """`as_left_factor(a) @ as_right_factor(b)` holds the squared distances from a to b."""
    xp, norms = module_of(points), (points * points).sum(axis=1, keepdims=True)
    return xp.concatenate([points, norms, xp.ones_like(norms)], axis=1)


def as_right_factor(points: Array) -> Array:
    xp, norms = module_of(points), (points * points).sum(axis=1)[None]
    return xp.concatenate([-2 * points.T, xp.ones_like(norms), norms])


def fill_distances(device: Device, points: Array, out: Array) -> None:
    """Write all squared distances among the points to a flat array. Some may be just below 0."""
    n_points, n_features = points.shape
    left, right = as_left_factor(points), as_right_factor(points)
    square = out.reshape(n_points, n_points)
    map_products(
        device,
        lambda span: device.xp.matmul(left[span], right, out=square[span]),
        spans_in_cache(device, n_points, 4 * n_points),
        n_points**2 * (2 * n_features + 30) * SECONDS_PER_OPERATION,
    )


@inlined
def shifted_kernel(exponent: np.float32) -> np.float32:
    """exp(x) - 1 for x up to 0. Unlike the C library's, this compiles to vector instructions."""
    x = min(max(exponent, LOWEST_EXPONENT), f32(0))
    halvings = np.int32(f32(0.5) - x * (f32(1) / LOG_TWO))
    rest, series = x + f32(halvings) * LOG_TWO, f32(0)
    for term in TAYLOR_TERMS:
        series = (series + term) * rest
    scale = np.int32((127 - halvings) << 23).view(np.float32)
    return scale * series + (scale - f32(1))


@twin(cell_nanoseconds=0.3)
def apply_kernel(
    first_vector: int, end_vector: int, n_rows: int, levels: np.ndarray, exponents: np.ndarray
) -> None:
    """Replace `exponents[vector, row]` by its shifted kernel, minus `levels[row]`."""
    for vector in range(first_vector, end_vector):
        cells = exponents[vector]
        for row in range(at(n_rows)):
            cells[row] = shifted_kernel(cells[row]) - levels[row]
