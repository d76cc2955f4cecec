"""Fits many linear SVMs on the same rows at once, by sparse products.

With targets y of -1 or 1, row weights m and a penalty a, each SVM minimises

    sum_i m_i max(0, 1 - y_i x_i . w)^2 + a |w|^2

by nonlinear conjugate gradients (Polak-Ribiere), preconditioned by the Hessian's diagonal. The
SVMs are the columns of the arrays here, and none affects another.
"""

import numpy as np

from gpu_ensembles.data.sparse.rows import SparseRows
from gpu_ensembles.device.arrays import Array, module_of, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.learners.linear.products import SparseMatrix

# Predictions settle long before the weights do.
N_STEPS, N_LINE_STEPS = 12, 2
TINY = 1e-20


class Design:
    """The features on a device: those of the sparse rows, then the `dense` ones."""

    def __init__(self, device: Device, rows: SparseRows, dense: Array) -> None:
        counts, terms, self._dense = rows.counts, rows.terms, dense
        self._factors = [SparseMatrix.put(device, each) for each in (terms, counts)]
        self._transposed = [SparseMatrix.put(device, each.T) for each in (counts, terms)]
        by_column = np.bincount(counts.indices, np.square(counts.data), counts.shape[1])
        squares = np.append(by_column @ terms.power(2), to_host((dense * dense).sum(axis=0)))
        self.squares = device.put(squares.astype(np.float32)[:, None])
        self.n_rows, self.n_sparse, self.n_features = len(rows), rows.n_features, len(squares)
        self.n_stored = counts.nnz + terms.nnz + dense.size
        # The working memory of one SVM.
        self.column_bytes = 4 * (8 * self.n_rows + 6 * self.n_features + counts.shape[1])

    def times(self, device: Device, weights: Array) -> Array:
        terms, counts = self._factors
        scores = counts.times(device, terms.times(device, weights[: self.n_sparse]))
        scores += self._dense @ weights[self.n_sparse :]
        return scores

    def transposed_times(self, device: Device, residuals: Array) -> Array:
        counts, terms = self._transposed
        sums = terms.times(device, counts.times(device, residuals))
        return device.xp.concatenate([sums, self._dense.T @ residuals])


def fit_svms(
    device: Device,
    design: Design,
    targets: Array,
    row_weights: Array,
    penalties: Array,
    n_steps: int = N_STEPS,
) -> tuple[Array, Array]:
    """The weights, and the scores of all rows, those of weight zero included. All are float32."""
    xp = device.xp
    weights = xp.zeros((design.n_features, len(penalties)), np.float32)
    direction, last_descent = xp.zeros_like(weights), xp.zeros_like(weights)
    scaling, last_norm = 1 / (design.squares + penalties), xp.full(len(penalties), np.inf, "f4")
    # A row's slack is 1 - y x . w, and only a positive one costs anything.
    slacks, signed_weights = xp.ones(targets.shape, np.float32), row_weights * targets
    for _ in range(n_steps):
        descent = design.transposed_times(device, signed_weights * xp.maximum(slacks, 0))
        descent -= penalties * weights
        scaled = descent * scaling
        norm = _dots(descent, scaled)
        direction *= xp.maximum(norm - _dots(last_descent, scaled), 0) / (last_norm + TINY)
        direction += scaled
        last_descent, last_norm = descent, norm

        gains = design.times(device, direction)
        gains *= targets
        weighted_gains = row_weights * gains
        slope, curvature = _dots(descent, direction), penalties * _dots(direction, direction) + TINY
        pull, step = penalties * _dots(weights, direction), xp.zeros_like(slope)
        # Newton's method on the step's length. The loss is quadratic until a slack changes sign.
        for line_step in range(N_LINE_STEPS):
            active_gains = weighted_gains * (slacks > 0)
            if line_step:
                slope = _dots(active_gains, slacks) - pull - step * curvature
            change = slope / (_dots(active_gains, gains) + curvature)
            slacks -= change * gains
            step += change
        weights += step * direction
    return weights, (1 - slacks) * targets


def _dots(first: Array, second: Array) -> Array:
    """The dot product of each pair of columns."""
    return module_of(first).einsum("ij,ij->j", first, second)
