"""Each column's effect on any model, by permutation sampling.

One row is turned into another a column at a time, in a random order, and each change in the output
goes to the column that made it. The changes add up to f(end) - f(start) whatever the order, and
their mean over all orders is the Shapley value.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from gpu_ensembles.data.sparse.rows import EncodedTable
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.explain.mixing import RowPairs

# A model's outputs for some rows, as [row, output].
Predict: TypeAlias = Callable[[EncodedTable], np.ndarray]

# One in this many of a permutation's steps are halved in each round of refinement.
REFINED_ONE_IN = 4
CELLS_AT_ONCE = 2**20


class Effects(NamedTuple):
    """In pair `pairs[i]`, the user's column `columns[i]` changed the outputs by `changes[i]`."""

    pairs: np.ndarray
    columns: np.ndarray
    changes: np.ndarray


def pairs_at_once(n_columns: int, n_outputs: int, max_steps: int) -> int:
    """How many pairs to give `column_effects`, so that its mixed rows stay small."""
    return max(1, CELLS_AT_ONCE // (min(n_columns, max_steps) * (n_columns + n_outputs)))


def column_effects(
    predict: Predict,
    rows: RowPairs,
    outputs: tuple[np.ndarray, np.ndarray],
    permutations: np.ndarray,
    max_steps: int,
) -> Effects:
    """The effects in one order for each pair, given the `outputs` of the starts and of the ends.

    `permutations` numbers each pair's order. A pair that differs in more than `max_steps` columns
    changes several at each step. The steps with the largest changes are then halved until they
    hold one column, and the columns of any other step share its change equally.
    """
    differs = rows.differences()
    n_differing = differs.sum(axis=1, keepdims=True)
    order = np.lexsort((_sort_keys(rows, permutations), ~differs), axis=1)
    ranks = order.argsort(axis=1).astype(np.int32)

    def outputs_at(cuts: np.ndarray) -> np.ndarray:
        """As [pair, cut, output], where a cut is the number of columns changed so far."""
        found = np.where(cuts[:, :, None] == 0, outputs[0][:, None], outputs[1][:, None])
        if (is_mixed := (cuts > 0) & (cuts < n_differing)).any():
            found[is_mixed] = predict(rows.mix(ranks, is_mixed.nonzero()[0], cuts[is_mixed]))
        return found

    most = int(n_differing.max())
    steps = np.arange(min(most, max_steps) + 1)
    cuts = np.minimum(steps * np.maximum(n_differing, max_steps) // max_steps, n_differing)
    at_cuts = outputs_at(cuts)
    for n_halvings in range(math.ceil(math.log2(max(most / max_steps, 1)))):
        # A pair gets only the rounds that it needs, so that its neighbours do not affect it.
        is_coarse = n_differing > max_steps << n_halvings
        middles = _middles(cuts, at_cuts, max_steps // REFINED_ONE_IN) * is_coarse
        cuts = np.hstack([cuts, middles])
        ascending = cuts.argsort(axis=1, kind="stable")
        cuts = np.take_along_axis(cuts, ascending, axis=1)
        at_cuts = np.hstack([at_cuts, outputs_at(middles)])
        at_cuts = np.take_along_axis(at_cuts, ascending[:, :, None], axis=1)
    sizes = np.diff(cuts)
    is_step = sizes > 0
    shares = np.diff(at_cuts, axis=1)[is_step] / sizes[is_step, None]
    pairs, places = np.nonzero(np.arange(order.shape[1]) < n_differing)
    return Effects(pairs, rows.columns[order[pairs, places]], shares.repeat(sizes[is_step], axis=0))


def _sort_keys(rows: RowPairs, permutations: np.ndarray) -> np.ndarray:
    """Keys [pair, column] that depend only on the permutation and the column.

    Each odd permutation reverses the one before it. The mean of such a pair is exact for a model
    whose columns interact only in twos.
    """
    positions = permutations[:, None] // 2 * rows.encoder.n_inputs + rows.columns
    keys = random_keys(0, "order", positions.ravel()).reshape(positions.shape)
    return np.where(permutations[:, None] % 2, ~keys, keys)


def _middles(cuts: np.ndarray, at_cuts: np.ndarray, n_steps: int) -> np.ndarray:
    """The cuts that halve each pair's steps of largest change; 0 where none is left to halve."""
    changes = abs(np.diff(at_cuts, axis=1)).sum(axis=2) * (np.diff(cuts) > 1)
    largest = (-changes).argsort(axis=1, kind="stable")[:, :n_steps]
    middles = (cuts[:, :-1] + cuts[:, 1:]) // 2 * (changes > 0)
    return np.take_along_axis(middles, largest, axis=1)
