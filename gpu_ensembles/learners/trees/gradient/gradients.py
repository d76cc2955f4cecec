"""The gradients of the log loss, with a noise matrix in it (Patrini et al. 2017).

With p = softmax(scores) and M[true, given], a row labelled y has the loss -ln sum_k p_k M[k, y].
Its gradient is p_k - t_k, where t_k is proportional to p_k M[k, y]: so it fades once the model is
sure that the label is wrong. The Hessian is taken as p_k (1 - p_k), which bounds the true one.

The libraries' exp and log differ between devices in the last bit, so these are polynomials.
"""

import numpy as np

from gpu_ensembles.device.intrinsics import TILE, atomic_add
from gpu_ensembles.device.kernels import at, inlined, signed, twin
from gpu_ensembles.learners.trees.gradient.layout import IMPORTANCE, LOSS, UNIT

f32 = np.float32
ZERO, HALF, ONE = f32(0), f32(0.5), f32(1)
# Odds stay far above the subnormal numbers, which a GPU flushes to zero.
MIN_LOG_ODDS = f32(-30)
LN_2, LOG2_E = f32(0.693147181), f32(1.44269504)
# The bits of sqrt(1/2). Mantissas are taken from there to sqrt(2), where the series is quickest.
ROOT_HALF_BITS = 0x3F3504F3


@inlined
def exp_of_negative(x: np.float32) -> np.float32:
    """e^x = 2^n e^r, with Taylor's series for |r| <= ln(2) / 2. The relative error is 4e-6."""
    x = x if x > MIN_LOG_ODDS else MIN_LOG_ODDS
    n = np.int32(x * LOG2_E - HALF)
    r = x - f32(n) * LN_2
    series = ONE + r * (ONE + r * (HALF + r * (f32(1 / 6) + r * (f32(1 / 24) + r * f32(1 / 120)))))
    return series * np.int32((n + 127) << 23).view(f32)


@inlined
def log_of(x: np.float32) -> np.float32:
    """ln(2^n m) = n ln 2 + 2 atanh(z), where z = (m - 1) / (m + 1)."""
    bits = f32(x).view(np.int32)
    n = np.int32(np.int32(bits - ROOT_HALF_BITS) >> 23)
    mantissa = np.int32(bits - (n << 23)).view(f32)
    z = (mantissa - ONE) / (mantissa + ONE)
    return f32(n) * LN_2 + z * (f32(2) + z * z * (f32(2 / 3) + z * z * f32(2 / 5)))


@inlined
def _two_classes(
    scores: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    matrix: np.ndarray,
    gradients: np.ndarray,
    likelihoods: np.ndarray,
) -> None:
    m00, m01, m10, m11 = matrix[0, 0], matrix[0, 1], matrix[1, 0], matrix[1, 1]
    for row in range(TILE):
        score, is_second = scores[0, row], labels[row] != 0
        odds = exp_of_negative(-abs(score))
        first, second = odds if score > ZERO else ONE, ONE if score > ZERO else odds
        inverse = ONE / (first + second)
        joint = second * (m11 if is_second else m10)
        evidence = first * (m01 if is_second else m00) + joint
        p = second * inverse
        gradients[0, 0, row] = np.int32((p - joint / evidence) * weights[row])
        gradients[0, 1, row] = np.int32(p * (first * inverse) * weights[row])
        likelihoods[row] = evidence * inverse


@inlined
def _many_classes(
    scores: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    matrix: np.ndarray,
    gradients: np.ndarray,
    likelihoods: np.ndarray,
    work: np.ndarray,
) -> None:
    n_classes = len(scores)
    top, total, evidence, odds, joint = work[0], work[1], work[2], work[3:], work[3 + n_classes :]
    for row in range(TILE):
        top[row], total[row], evidence[row] = scores[0, row], ZERO, ZERO
    for k in range(at(n_classes)):
        for row in range(TILE):
            top[row] = scores[k, row] if scores[k, row] > top[row] else top[row]
    for k in range(at(n_classes)):
        for row in range(TILE):
            joint[k, row] = matrix[k, at(labels[row])]
        for row in range(TILE):
            value = exp_of_negative(scores[k, row] - top[row])
            product = value * joint[k, row]
            odds[k, row], joint[k, row] = value, product
            total[row] += value
            evidence[row] += product
    for row in range(TILE):
        total[row] = ONE / total[row]
        likelihoods[row] = evidence[row] * total[row]
        evidence[row] = ONE / evidence[row]
    for k in range(at(n_classes)):
        for row in range(TILE):
            p, weight = odds[k, row] * total[row], weights[row]
            gradients[k, 0, row] = np.int32((p - joint[k, row] * evidence[row]) * weight)
            gradients[k, 1, row] = np.int32(p * (ONE - p) * weight)


@inlined
def _add_leaf_values(scores: np.ndarray, values: np.ndarray, leaves: np.ndarray) -> None:
    for k in range(at(len(scores))):
        for row in range(TILE):
            scores[k, row] += values[k, leaves[row]]


@inlined
def _sum_importances(gradients: np.ndarray, importances: np.ndarray) -> int:
    for row in range(TILE):
        importances[row] = 0
    for k in range(at(len(gradients))):
        for row in range(TILE):
            importances[row] += abs(gradients[k, 0, row]) + gradients[k, 1, row]
    total = 0
    for row in range(TILE):
        total += importances[row]
    return total


@twin(cell_nanoseconds=2)
def update_gradients(
    first_tile: int,
    end_tile: int,
    width: int,
    n_outputs: int,
    labels: np.ndarray,
    weights: np.ndarray,
    folds: np.ndarray,
    held_out_folds: np.ndarray,
    matrix: np.ndarray,
    leaves: np.ndarray,
    values: np.ndarray,
    scores: np.ndarray,
    gradients: np.ndarray,
    importances: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add the last tree to the scores, and find the gradients and the loss that is held out.

    A row that a chain holds out has no gradient there. A row's importance is sum(|g| + h).
    """
    work = np.empty((2 * n_outputs + 5, TILE), f32)
    in_bag, likelihoods = work[0], work[1]
    for chain in range(width // TILE):
        fold, importance, loss = held_out_folds[chain], 0, 0
        for tile in range(first_tile, end_tile):
            own, found = scores[chain, tile], gradients[chain, tile]
            tile_weights, tile_folds = weights[tile], folds[tile]
            _add_leaf_values(own, values[chain], leaves[chain, tile])
            for row in range(TILE):
                in_bag[row] = tile_weights[row] * (ZERO if tile_folds[row] == fold else UNIT)
            if n_outputs == 1:
                _two_classes(own, labels[tile], in_bag, matrix, found, likelihoods)
            else:
                _many_classes(own, labels[tile], in_bag, matrix, found, likelihoods, work[2:])
            importance += _sum_importances(found, importances[chain, tile])
            for row in range(TILE):
                held_out = tile_weights[row] * UNIT - in_bag[row]
                loss -= signed(np.int32(log_of(likelihoods[row]) * held_out))
        atomic_add(totals[chain], IMPORTANCE, importance)
        atomic_add(totals[chain], LOSS, loss)
