"""Ranking the rows of an audit's table by `p_wrong`, without sorting it across partitions."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gpu_ensembles.training.partitions import Partitions

# A partition's sorted `p_wrong` is summed up as so many single rows, and as many longer runs.
N_RUNS = 4096


def highest(values: np.ndarray, count: int) -> np.ndarray:
    """The positions of the highest values, earlier ones first in a tie. NaN is left out."""
    places = np.flatnonzero(~np.isnan(values))
    if 0 < count < len(places):
        rank = len(places) - count
        places = np.flatnonzero(values >= np.partition(values[places], rank)[rank])
    return places[np.argsort(-values[places], kind="stable")[:count]]


def most_suspect(
    tables: Partitions, count: int, describe: Callable[..., list] | None = None, *others: Iterable
) -> tuple[pd.DataFrame, list[Any]]:
    """The `count` rows with the highest `p_wrong`, and an item from `describe` for each.

    `describe(index, positions, *others)` is called on each partition.
    """
    found = tables.map(partial(_top_of, count, describe), *others).gather()
    table = pd.concat([top for top, _ in found])
    order = highest(table["p_wrong"].to_numpy(), count)
    items = [item for _, described in found for item in described]
    return table.iloc[order], [items[k] for k in order] if items else []


def _top_of(count: int, describe: Any, table: pd.DataFrame, *others: Any) -> tuple[Any, list]:
    order = highest(table["p_wrong"].to_numpy(), count)
    return table.iloc[order], describe(table.index, order, *others) if describe else []


def runs_of(table: pd.DataFrame) -> np.ndarray:
    """The lengths and the sums of runs of a partition's `p_wrong`, from the highest down."""
    unfound = table["p_wrong"] * ~table["reviewed"] if "reviewed" in table else table["p_wrong"]
    p_wrong = np.sort(unfound.dropna().to_numpy())[::-1]
    starts = np.union1d(np.arange(N_RUNS), np.geomspace(1, len(p_wrong) + 1, N_RUNS).astype(int))
    starts = starts[starts < len(p_wrong)]
    return np.stack([np.diff(starts, append=len(p_wrong)), np.add.reduceat(p_wrong, starts)])


def running_sums(runs: list[np.ndarray]) -> np.ndarray:
    """Numbers of the most suspect rows of the whole table, and the sum of their `p_wrong`."""
    lengths, sums = merged = np.concatenate(runs, axis=1)
    order = np.argsort(-sums / lengths, kind="stable")
    return np.pad(merged[:, order].cumsum(axis=1), ((0, 0), (1, 0)))
