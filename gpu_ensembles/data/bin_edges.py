"""Chooses how each column's values map to bins, which are bytes.

A column may be binned in several ways, called its variants. With them, trees handle missing values
and categories by nothing but `bin <= threshold` splits.
"""

from dataclasses import dataclass

import numpy as np

from gpu_ensembles.data.sorted_columns import SortedColumns, keys_of
from gpu_ensembles.device.arrays import Array, to_host

N_BINS = 256
# One bin is kept for missing values.
MAX_EDGES = N_BINS - 2
N_QUANTILE_EDGES = 128
N_EQUAL_WIDTH_EDGES = 24
N_TAIL_EDGES = MAX_EDGES - N_QUANTILE_EDGES - N_EQUAL_WIDTH_EDGES
MAX_CATEGORY_ORDERS = 4
WIDTH_FRACTIONS = np.linspace(0, 1, N_EQUAL_WIDTH_EDGES + 2)[1:-1]
TAIL_EXPONENTS = np.linspace(0, 1, N_TAIL_EDGES // 2, endpoint=False)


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


def number_variants(columns: Array) -> list[list[Variant]]:
    """The variants of each numeric column of [column, row]: none if it is constant, usually one.

    With missing values there are two, which put them in the highest bin and in the lowest. Only the
    values beside the edges leave the columns' device.
    """
    ordered = SortedColumns(keys_of(columns))
    # Step k of a column is the one from its distinct value k to the next.
    n_steps = ordered.n_distinct[:, None] - 1
    steps = np.arange(min(MAX_EDGES, ordered.n_rows))[None].repeat(len(columns), axis=0)
    if len(crowded := np.flatnonzero(n_steps > MAX_EDGES)):
        steps[crowded] = _thin_steps(ordered, crowded)
    is_kept = steps < n_steps
    is_kept[:, 1:] &= steps[:, 1:] != steps[:, :-1]
    below = (ordered.starts[:, None] + steps)[is_kept]
    low, high = ordered.distinct(below + np.arange(2)[:, None])
    middle = low / 2 + high / 2
    # Between neighbouring floats the middle can round up to the higher one.
    edges = np.where(middle < high, middle, low)

    medians = ordered.ranks_at(np.arange(len(columns)), ordered.n_known[:, None] // 2)
    median_bins = (is_kept & (steps < medians)).sum(axis=1).tolist()
    ends = is_kept.sum(axis=1).cumsum().tolist()
    are_mixed = (ordered.has_missing & (ordered.n_known > 0)).tolist()
    return [
        _variants_with(edges[start:end], is_mixed, median_bin)
        for start, end, is_mixed, median_bin in zip(
            [0, *ends[:-1]], ends, are_mixed, median_bins, strict=True
        )
    ]


def _variants_with(edges: np.ndarray, is_partly_missing: bool, median_bin: int) -> list[Variant]:
    if is_partly_missing:
        return [Variant(edges, len(edges) + 1), Variant(edges, 0, first_bin=1)]
    # No value was missing at fit, so one that is missing at predict counts as the median.
    return [Variant(edges, median_bin)] if len(edges) else []


def _thin_steps(ordered: SortedColumns, columns: np.ndarray) -> np.ndarray:
    """MAX_EDGES ascending steps for each of these columns, some of which may repeat.

    Quantiles alone would hide a small class in a tail. So more edges go at ranks that grow
    geometrically from both ends, and at equal widths, which separates distant clusters.
    """
    starts, n_steps = ordered.starts[columns, None], ordered.n_distinct[columns, None] - 1
    lowest, highest = ordered.distinct(np.array([starts, starts + n_steps]))
    by_width = ordered.ranks_of(columns, lowest * (1 - WIDTH_FRACTIONS) + highest * WIDTH_FRACTIONS)
    rows = np.arange(1, N_QUANTILE_EDGES + 1) * ordered.n_known[columns, None]
    by_quantile = ordered.ranks_at(columns, rows // (N_QUANTILE_EDGES + 1))
    from_end = ((n_steps / 2) ** TAIL_EXPONENTS).astype(np.int64)
    chosen = np.concatenate([by_width, by_quantile, from_end - 1, n_steps - from_end], axis=1)
    return np.sort(np.minimum(chosen, n_steps - 1), axis=1)


def count_codes(columns: Array) -> list[np.ndarray]:
    """For each categorical column of [column, row]: its missing values' count, then each code's."""
    return [np.bincount(np.fmax(codes + 1, 0).astype(np.intp)) for codes in to_host(columns)]


def category_variants(code_counts: np.ndarray, n_categories: int) -> list[Variant]:
    """The variants of a categorical column, each with the categories in another order.

    A threshold separates only neighbours, so a single order would favour some groupings. No order
    depends on the labels, which would leak them into the out-of-bag votes.
    """
    counts = np.zeros(n_categories + 1, np.int64)
    counts[: len(code_counts) - 1], counts[-1] = code_counts[1:], code_counts[0]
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
