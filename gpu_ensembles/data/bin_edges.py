"""Chooses how one column's values map to bins, which are bytes.

A column may be binned in several ways, called its variants. With them, trees handle missing values
and categories by nothing but `bin <= threshold` splits.
"""

from dataclasses import dataclass

import numpy as np

N_BINS = 256
# One bin is kept for missing values.
MAX_EDGES = N_BINS - 2
N_QUANTILE_EDGES = 128
N_EQUAL_WIDTH_EDGES = 24
N_TAIL_EDGES = MAX_EDGES - N_QUANTILE_EDGES - N_EQUAL_WIDTH_EDGES
MAX_CATEGORY_ORDERS = 4


@dataclass(frozen=True)
class Variant:
    """One way to bin a column.

    For numbers `table` holds the edges, and a value's bin is `first_bin` plus the number of edges
    below it. For categories (`is_lookup`) the bin is `table[code]`.
    """

    table: np.ndarray
    missing_bin: int
    first_bin: int = 0
    is_lookup: bool = False


def number_variants(column: np.ndarray) -> list[Variant]:
    """The variants of a numeric column: none if it is constant, and usually one.

    With missing values there are two, which put them in the highest bin and in the lowest.
    """
    values = np.sort(column)
    n_known = int(np.searchsorted(values, values.dtype.type(np.nan)))
    if n_known == 0:
        return []
    values = values[:n_known]
    steps = np.flatnonzero(values[1:] != values[:-1])
    if len(steps) > MAX_EDGES:
        steps = _thin_steps(values, steps)
    low, high = values[steps].astype(np.float64), values[steps + 1].astype(np.float64)
    middle = low / 2 + high / 2
    # Between neighbouring floats the middle can round up to the higher one.
    edges = np.where(middle < high, middle, low)
    if n_known < len(column):
        return [Variant(edges, len(edges) + 1), Variant(edges, 0, first_bin=1)]
    # No value was missing at fit, so one that is missing at predict counts as the median.
    median_bin = int(np.searchsorted(edges, float(values[n_known // 2])))
    return [Variant(edges, median_bin)] if len(edges) else []


def _thin_steps(values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Keep at most MAX_EDGES of `steps`, the positions after which the sorted values increase.

    Quantiles alone would hide a small class in a tail. So more edges go at ranks that grow
    geometrically from both ends, and at equal widths, which separates distant clusters.
    """
    lowest, highest = float(values[0]), float(values[-1])
    fractions = np.linspace(0, 1, N_EQUAL_WIDTH_EDGES + 2)[1:-1]
    marks = (lowest * (1 - fractions) + highest * fractions).astype(values.dtype)
    by_width = np.searchsorted(values, marks, side="right") - 1
    by_quantile = np.arange(1, N_QUANTILE_EDGES + 1) * len(values) // (N_QUANTILE_EDGES + 1)
    by_row = np.searchsorted(steps, np.concatenate([by_width, by_quantile]))
    from_end = (len(steps) / 2) ** np.linspace(0, 1, N_TAIL_EDGES // 2, endpoint=False)
    ranks = from_end.astype(np.int64)
    chosen = np.concatenate([by_row, ranks - 1, len(steps) - ranks])
    return steps[np.unique(np.minimum(chosen, len(steps) - 1))]


def category_variants(codes: np.ndarray, n_categories: int) -> list[Variant]:
    """The variants of a categorical column, each with the categories in another order.

    A threshold separates only neighbours, so a single order would favour some groupings. No order
    depends on the labels, which would leak them into the out-of-bag votes.
    """
    with_missing = np.where(np.isnan(codes), n_categories, codes).astype(np.int32)
    counts = np.bincount(with_missing, minlength=n_categories + 1)
    # These rows may be a sample, but every category is somewhere in the table.
    counts[:-1] = np.maximum(counts[:-1], 1)
    seen = np.flatnonzero(counts)
    if len(seen) < 2:
        return []
    by_count = seen[np.argsort(-counts[seen], kind="stable")]
    n_orders = 1 if len(seen) == 2 else min(len(seen), MAX_CATEGORY_ORDERS)
    variants = []
    for order in _category_orders(by_count, n_orders):
        table = np.zeros(n_categories + 1)
        table[order] = _bins_in_order(counts[order])
        # If no value was missing at fit, a missing one counts as the most frequent category.
        table[counts == 0] = table[by_count[0]]
        variants.append(Variant(table[:-1], int(table[-1]), is_lookup=True))
    return variants


def _category_orders(by_count: np.ndarray, n_orders: int) -> list[np.ndarray]:
    """The order by frequency, then fixed shuffles, each led by another frequent category."""
    shuffler = np.random.RandomState(0)
    shuffles = [
        np.append(by_count[leader], shuffler.permutation(np.delete(by_count, leader)))
        for leader in range(1, n_orders)
    ]
    return [by_count, *shuffles]


def _bins_in_order(counts: np.ndarray) -> np.ndarray:
    """A bin for each category. With more than N_BINS, rare ones share with their neighbours."""
    if len(counts) <= N_BINS:
        return np.arange(len(counts))
    widths = counts / counts.sum() + 1 / len(counts)
    return ((np.cumsum(widths) - widths / 2) * (N_BINS / 2)).astype(np.int64)
