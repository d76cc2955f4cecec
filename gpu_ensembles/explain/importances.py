"""How much each of the user's columns moves a model's probabilities, whatever its members."""

import numpy as np

from gpu_ensembles.data.encoding import TableEncoder
from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.data.weights import weights_or_ones
from gpu_ensembles.device.arrays import spans_of
from gpu_ensembles.explain.mixing import RowPairs, on_host
from gpu_ensembles.explain.permutations import Predict, column_effects, pairs_at_once

MAX_STEPS = 32
MIN_PAIRS, MAX_PAIRS = 16, 256
# A wide table gets as many pairs as have this many cells, or one for every so many of its rows.
# That keeps the cost a small fraction of the fit's.
PAIR_CELLS, ROWS_PER_PAIR = 2**14, 64


def column_importances(
    predict: Predict, encoder: TableEncoder, data: TrainingSet, is_hurried: bool
) -> np.ndarray:
    """Each column's fraction of the absolute changes in the probabilities; all zero if none.

    The changes are those of `column_effects`, between random pairs of training rows. The second
    row of a pair is as likely to be of one class as of another, so that a rare class counts too.
    """
    affordable = max(
        PAIR_CELLS // (encoder.n_outputs + data.n_classes), data.n_rows // ROWS_PER_PAIR
    )
    n_pairs = MIN_PAIRS if is_hurried else min(max(affordable, MIN_PAIRS), MAX_PAIRS)
    weights, random = weights_or_ones(data.weights, data.n_rows), np.random.RandomState(0)
    class_sizes = np.bincount(data.labels, weights)
    balanced = weights / np.where(class_sizes > 0, class_sizes, 1)[data.labels]
    starts, ends = (
        on_host(data.table[random.choice(data.n_rows, n_pairs, p=odds / odds.sum())])
        for odds in (weights.astype(np.float64), balanced)
    )
    before, after, totals = predict(starts), predict(ends), np.zeros(encoder.n_inputs)
    for span in spans_of(n_pairs, pairs_at_once(encoder.n_outputs, data.n_classes, MAX_STEPS)):
        pairs, permutations = RowPairs(encoder, starts[span], ends[span]), np.r_[span]
        effects = column_effects(
            predict, pairs, (before[span], after[span]), permutations, MAX_STEPS
        )
        np.add.at(totals, effects.columns, abs(effects.changes).sum(axis=1))
    return totals / (totals.sum() or 1)
