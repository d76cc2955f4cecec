"""The transformers: from the encoded table to the features that members read."""

from dataclasses import dataclass

import numpy as np

from gpu_ensembles.data.binning import IS_LOOKUP, TABLE_LENGTH, Binner
from gpu_ensembles.data.samples import offsets_of
from gpu_ensembles.learners.estimator_inputs import IS_MISSING, VALUE, Numbers
from gpu_ensembles.learners.scaled import MAX_RATIO, MAX_Z_SCORE, Scaled
from gpu_ensembles.learners.trees.gradient.label_statistics import NEUTRAL_BIN, LabelStatistics
from gpu_ensembles.persist.exporting import lookup_table, with_lookups
from gpu_ensembles.persist.onnx.graph import Converters, Tensor

# Stands for a missing value among the keys of label statistics, whose values are at most 1e38.
MISSING_KEY = 2.0**127

# (transformer, encoded table) -> features
features_of = Converters()


@dataclass(frozen=True, eq=False)
class Binned:
    """What trees read in place of bins: the binner's column j is `values[:, places[j]]`.

    Categories are looked up there, but numbers stay as they are: trees compare them with the edges.
    """

    binner: Binner
    values: Tensor
    places: np.ndarray

    def followed_by(self, bins: Tensor, n_columns: int) -> "Binned":
        """With further columns that hold their bins already, as a looked-up category does."""
        binner = with_lookups(self.binner, np.zeros(n_columns), [np.zeros(1)] * n_columns)
        places = np.append(self.places + n_columns, np.arange(n_columns))
        return Binned(binner, bins.graph.concatenate([bins, self.values], 1), places)


@features_of.register(Binner)
def _binned(binner: Binner, values: Tensor) -> Binned:
    lookups = np.flatnonzero(binner.recipes[:, IS_LOOKUP])
    if not len(lookups):
        return Binned(binner, values, binner.sources)
    graph, tables = values.graph, [lookup_table(binner, column) for column in lookups.tolist()]
    codes, lengths = values.take(binner.sources[lookups], 1), binner.recipes[lookups, TABLE_LENGTH]
    # NaN is less than nothing, so it takes its table's last entry.
    entries = graph.where(codes.apply("Less", lengths), codes, lengths).astype(np.int64)
    starts = offsets_of(lengths + 1)[:-1]
    bins = graph.tensor(np.concatenate(tables), np.uint8).take(entries + starts, 0)
    places = binner.sources + len(lookups)
    places[lookups] = np.arange(len(lookups))
    return Binned(binner, graph.concatenate([bins.astype(np.float64), values], 1), places)


@features_of.register(LabelStatistics)
def _statistics(statistics: LabelStatistics, values: Tensor) -> Tensor:
    """ONNX cannot read a float's bits, so values are numbered, and keys made of their numbers."""
    graph, n_pairs = values.graph, len(statistics.sources)
    halves = np.stack([statistics.keys >> 32, statistics.keys], axis=1).astype(np.uint32)
    floats = np.nan_to_num(halves.view(np.float32), nan=MISSING_KEY)
    known, numbers = np.unique(floats, return_inverse=True)
    # A key's digits are its pair and its two numbers. An unknown value has the last number.
    base, pairs = len(known) + 1, np.repeat(np.arange(n_pairs), np.diff(statistics.offsets))
    keys = pairs * base**2 + numbers.reshape(-1, 2) @ [base, 1]

    columns, places = np.unique(statistics.sources, return_inverse=True)
    cells = values.take(columns, 1)
    narrow = cells.apply("Clip", -1e38, 1e38).astype(np.float32)
    narrow = graph.where(narrow.apply("Abs").apply("Less", 1e-30), 0, narrow, np.float32)
    found = graph.where(cells.apply("IsNaN"), MISSING_KEY, narrow, np.float32).index_in(known)
    first, second = (found.take(each, 1) for each in places.reshape(-1, 2).T)
    rows = (first * base + second + np.arange(n_pairs) * base**2).index_in(keys)
    table = np.pad(statistics.bins, ((0, 1), (0, 0)), constant_values=NEUTRAL_BIN)
    return graph.tensor(table, np.uint8).take(rows, 0).apply("Flatten").astype(np.float64)


@features_of.register(Numbers)
def _numbers(numbers: Numbers, values: Tensor) -> Tensor:
    graph, kinds = values.graph, numbers.kinds
    present = cells = values.take(numbers.sources, 1)
    if (kinds != VALUE).any():
        is_category = cells.apply("Equal", np.where(kinds >= 0, kinds, np.nan))
        present = graph.where(kinds == VALUE, cells, is_category)
    fills = np.where(kinds == VALUE, numbers.fills, kinds == IS_MISSING)
    return graph.where(cells.apply("IsNaN"), fills, present)


@features_of.register(Scaled)
def _scaled(scaled: Scaled, values: Tensor) -> Tensor:
    """Doubles, rounded to float32 as the members saw them at fit."""
    cells = features_of(scaled.numbers, values)
    if len(heavy := np.flatnonzero(scaled.widths > 0)):
        ratios = (cells.take(heavy, 1) - scaled.numbers.fills[heavy]) / scaled.widths[heavy]
        compressed = _arcsinh(ratios.apply("Clip", -MAX_RATIO, MAX_RATIO))
        places = np.arange(scaled.n_outputs)
        places[heavy] = scaled.n_outputs + np.arange(len(heavy))
        cells = values.graph.concatenate([cells, compressed], 1).take(places, 1)
    scores = ((cells - scaled.centres) / scaled.spreads).apply("Clip", -MAX_Z_SCORE, MAX_Z_SCORE)
    return scores.astype(np.float32).astype(np.float64)


def _arcsinh(x: Tensor) -> Tensor:
    """sign(x) log(|x| + sqrt(x^2 + 1)), since ONNX Runtime's Asinh takes no doubles."""
    return x.apply("Sign") * (x.apply("Abs") + (x * x + 1).apply("Sqrt")).apply("Log")
