"""Choosing and computing label statistics, so that no row's label reaches its own.

A chain's statistics, and its choice of the columns that get one, come from its own rows alone.
Those rows are cut into inner folds, and each gets the statistics of the earlier inner folds
(ordered statistics: Prokhorenkova et al. 2018), or the trees would learn to trust them too much.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from gpu_ensembles.data.samples import offsets_of
from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.data.weights import weights_or_ones
from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.learners.trees.gradient.label_statistics import (
    NEUTRAL_BIN,
    SMOOTHING,
    LabelStatistics,
    pair_keys,
    statistic_bins,
    value_bits,
)
from gpu_ensembles.training.folds import deal_folds

Pair: TypeAlias = tuple[int, int]

INNER_FOLDS = 32
# Only the largest classes get statistics, since each takes a column.
MAX_CLASSES = 5
# Trees sort fewer values than this well enough by themselves.
MIN_VALUES = 12
# A numeric column of so few values, such as a day of the month, may be part of a pair. With more
# it is a measurement, whose order the trees use better.
MAX_NUMERIC_VALUES = 32
# Two columns with this many categories make a pair that is worth having even if it seems to add
# nothing to them: it tells how much is known of exactly that combination.
WIDE_VALUES = 50
MAX_SCREENED_ROWS = 30_000
MAX_SINGLES, MAX_PAIRED_COLUMNS, MAX_INTERACTIONS, MAX_COLUMNS = 16, 10, 6, 40
# The standard errors by which rows that share a value must agree. Chance seldom reaches them.
MIN_SINGLE_Z, MIN_PAIR_Z = 4, 5


class FittedStatistics(NamedTuple):
    """`model` is from all the rows, for new ones. `by_chain` is [row, chain, column].

    `of_chains` are from each chain's own rows, for the rows that it holds out. A column that only
    other chains chose is constant in `by_chain`, so that this chain never splits it.
    """

    model: LabelStatistics
    of_chains: list[LabelStatistics]
    by_chain: np.ndarray


def fit_label_statistics(
    data: TrainingSet, folds: np.ndarray, held_out_folds: Sequence[int], seed: int
) -> FittedStatistics | None:
    """None if no column or pair is worth it."""
    if not any(data.n_categories):
        return None
    weights = weights_or_ones(data.weights, data.n_rows)
    weights = weights / weights[weights > 0].mean()
    sizes = np.bincount(data.labels, weights, data.n_classes)
    classes = np.argsort(-sizes, kind="stable")[: 1 if data.n_classes == 2 else MAX_CLASSES]
    chosen = _choose_for_chains(data, classes, folds, held_out_folds, seed)
    if not (pairs := list(dict.fromkeys(pair for own in chosen for pair in own))):
        return None
    inner = deal_folds(data.labels, weights, data.groups, INNER_FOLDS, seed + 1).clip(0)
    # Row 0 is the weights, and the others are those of each class.
    amounts = np.vstack([weights, weights * (data.labels == classes[:, None])])
    shape = len(held_out_folds), len(pairs), len(classes), data.n_rows
    by_chain = np.full(shape, NEUTRAL_BIN, np.uint8)
    all_keys, all_bins, chain_bins = [], [], []
    for number, pair in enumerate(pairs):
        codes, keys = pd.factorize(pair_keys(to_host(value_bits(data.values, pair))), sort=True)
        cells, cell_keys = pd.factorize(codes * INNER_FOLDS + inner, sort=True)
        all_keys.append(keys)
        all_bins.append(_bins(_sums(codes, amounts), amounts).T)
        owners = cell_keys // INNER_FOLDS
        for chain, fold in enumerate(held_out_folds):
            if pair not in chosen[chain]:
                chain_bins.append(np.full_like(all_bins[-1], NEUTRAL_BIN))
                continue
            in_bag = amounts * (folds != fold)
            by_cell = _sums(cells, in_bag)
            by_code, held_out = _sums(owners, by_cell), np.flatnonzero(folds == fold)
            before = by_cell.cumsum(1) - by_cell - (by_code.cumsum(1) - by_code)[:, owners]
            by_chain[chain, number] = _bins(before, in_bag)[:, cells]
            chain_bins.append(_bins(by_code, in_bag).T)
            by_chain[chain, number][:, held_out] = chain_bins[-1][codes[held_out]].T
    offsets = offsets_of(np.array([len(keys) for keys in all_keys]))
    n_chains, sources, keys = (
        len(held_out_folds),
        np.array(pairs, np.int64),
        np.concatenate(all_keys),
    )
    model, *of_chains = (
        LabelStatistics(sources, keys, offsets, np.ascontiguousarray(np.concatenate(bins)))
        for bins in (all_bins, *(chain_bins[chain::n_chains] for chain in range(n_chains)))
    )
    columns = by_chain.reshape(n_chains, -1, data.n_rows).transpose(2, 0, 1)
    return FittedStatistics(model, of_chains, columns)


def _sums(codes: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    return np.stack([np.bincount(codes, each) for each in amounts])


def _bins(sums: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    totals = amounts.sum(axis=1)
    return statistic_bins(sums[1:], sums[0], (totals[1:] / totals[0])[:, None])


class _Agreement:
    """How well the other rows that share a row's code predict its residual.

    With R the sum of a code's n residuals, T = sum((R^2 - sum(r^2)) / (n - 1 + SMOOTHING)) adds up
    the products of different rows. `z` is T over its standard error if the rows were independent.
    """

    def __init__(self, codes: np.ndarray, residuals: np.ndarray) -> None:
        self.codes, self.residuals = codes, residuals
        self._sums, self._shrink = _sums(codes, residuals), 1 / (np.bincount(codes) - 1 + SMOOTHING)
        lengths = np.square(residuals).sum(axis=0)
        squares, fourths = np.bincount(codes, lengths), np.bincount(codes, np.square(lengths))
        self.total = (np.square(self._sums).sum(axis=0) - squares) @ self._shrink
        variance = 2 * (np.square(squares) - fourths) @ np.square(self._shrink)
        self.z = self.total / np.sqrt(abs(variance) + 1e-9)

    def remainder(self) -> np.ndarray:
        """The residuals, less their least-squares fit by the other rows' smoothed mean."""
        others = (self._sums[:, self.codes] - self.residuals) * self._shrink[self.codes]
        slope = min(max(self.total, 0) / (np.square(others).sum() + 1e-9), 1)
        return self.residuals - slope * others


def _choose_for_chains(
    data: TrainingSet,
    classes: np.ndarray,
    folds: np.ndarray,
    held_out_folds: Sequence[int],
    seed: int,
) -> list[list[Pair]]:
    """The pairs that each chain chooses, on a sample of the rows outside its fold."""
    rows = np.arange(data.n_rows) if data.weights is None else np.flatnonzero(data.weights)
    if data.groups is not None:
        # Rows of one group agree for a reason that new rows will not share.
        rows = rows[~pd.Index(data.groups[rows]).duplicated()]
    if len(rows) > MAX_SCREENED_ROWS:
        rows = rows[random_keys(seed, "screened", rows) < MAX_SCREENED_ROWS / len(rows) * 2.0**64]
    values, is_in_class = to_host(data.values[rows]), data.labels[rows] == classes[:, None]
    codes, sizes = {}, {}
    for column, n_categories in enumerate(data.n_categories):
        found, distinct = pd.factorize(values[:, column], use_na_sentinel=False)
        if 2 < len(distinct) <= (np.inf if n_categories else MAX_NUMERIC_VALUES):
            codes[column], sizes[column] = found, len(distinct)
    may_be_single = {column for column in codes if data.n_categories[column] >= MIN_VALUES}

    def choose(own: np.ndarray) -> list[Pair]:
        own_codes = {column: found[own] for column, found in codes.items()}
        return _choose_pairs(own_codes, sizes, may_be_single, is_in_class[:, own])

    return [choose(folds[rows] != fold) for fold in held_out_folds]


def _choose_pairs(
    codes: dict[int, np.ndarray],
    sizes: dict[int, int],
    may_be_single: set[int],
    is_in_class: np.ndarray,
) -> list[Pair]:
    """Wide categorical columns that bear on the label, then pairs that add to their columns."""
    if not is_in_class.size:
        return []
    residuals = is_in_class - is_in_class.mean(axis=1, keepdims=True)
    alone = {column: _Agreement(codes[column], residuals) for column in codes}
    ranked = sorted(alone, key=lambda column: -alone[column].total)
    singles = [
        (column, column)
        for column in ranked
        if column in may_be_single and alone[column].z > MIN_SINGLE_Z
    ]
    paired = ranked[:MAX_PAIRED_COLUMNS]
    joint = {
        (a, b): pd.factorize(codes[a] * sizes[b] + codes[b])[0]
        for a, b in combinations(sorted(paired), 2)
    }
    wide = {
        pair: agreement.total
        for pair in joint
        if min(sizes[column] for column in pair) >= WIDE_VALUES
        and (agreement := _Agreement(joint[pair], residuals)).z > MIN_PAIR_Z
    }
    for column in paired:
        residuals = _Agreement(codes[column], residuals).remainder()
    chosen = singles[:MAX_SINGLES] + _interactions(joint, residuals)
    chosen += sorted(wide, key=wide.__getitem__, reverse=True)
    return list(dict.fromkeys(chosen))[: MAX_COLUMNS // len(residuals)]


def _interactions(joint: dict[Pair, np.ndarray], residuals: np.ndarray) -> list[Pair]:
    """The pairs whose `joint` codes explain some of the residuals, each what the others left."""
    totals = {pair: _Agreement(codes, residuals).total for pair, codes in joint.items()}
    pairs = []
    for pair in sorted(joint, key=totals.__getitem__, reverse=True)[:MAX_INTERACTIONS]:
        agreement = _Agreement(joint[pair], residuals)
        if agreement.z > MIN_PAIR_Z and joint[pair].max() >= MIN_VALUES:
            pairs.append(pair)
            residuals = agreement.remainder()
    return pairs
