"""Ranking the rows of an audit's table by `p_wrong`, without sorting it across partitions."""

from functools import partial

import numpy as np
import pandas as pd

from gpu_ensembles.training.dataset import RowLabels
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


def most_suspect(tables: Partitions, count: int, unreviewed: bool = False) -> pd.DataFrame:
    """The `count` rows with the highest `p_wrong`, of all rows or of those not yet reviewed."""
    top = partial(_top_of, count, unreviewed)
    return top(pd.concat(tables.map(top).gather()))


def _top_of(count: int, unreviewed: bool, table: pd.DataFrame) -> pd.DataFrame:
    p_wrong = table["p_wrong"].to_numpy()
    if unreviewed and "reviewed" in table:
        p_wrong = np.where(table["reviewed"], np.nan, p_wrong)
    return table.iloc[highest(p_wrong, count)]


def numbered(rows: RowLabels, table: pd.DataFrame) -> pd.DataFrame:
    """Positions name rows even where index labels repeat."""
    return table.assign(position=rows.positions)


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
