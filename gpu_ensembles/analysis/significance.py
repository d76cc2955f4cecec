"""Whether methods differ over several tables: the tests of Friedman, Nemenyi and Wilcoxon."""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from gpu_ensembles.training.parameters import check_positive

# Means of the same errors can differ in their last bits, which must not break a tie.
DECIMALS = 12


@dataclass(frozen=True, eq=False)
class RankTest:
    """The result of `friedman_test`.

    Attributes
    ----------
    mean_ranks : Series
        By method, best first. The lowest error on a table has rank 1, and ties share their ranks.
    chi_square, f_statistic : float
        Friedman's statistic, without a correction for ties, and Iman and Davenport's form of it.
    p_value : float
        By the latter, for the hypothesis that all the methods are alike.
    critical_difference : float
        Nemenyi's: mean ranks that are further apart differ at the level `alpha`.
    n_tables : int
        How many tables were compared.
    alpha : float
        The level of significance.
    """

    mean_ranks: pd.Series
    chi_square: float
    f_statistic: float
    p_value: float
    critical_difference: float
    n_tables: int
    alpha: float

    def nemenyi(self) -> pd.DataFrame:
        """Nemenyi's p-value for each two methods."""
        ranks, names = self.mean_ranks.to_numpy(), self.mean_ranks.index
        ranges = abs(ranks[:, None] - ranks) / _rank_error(len(ranks), self.n_tables)
        return pd.DataFrame(stats.studentized_range.sf(ranges, len(ranks), np.inf), names, names)


def friedman_test(errors: Any, alpha: float = 0.05) -> RankTest:
    """Rank the methods (columns) on each table (row) of `errors`, where lower is better."""
    errors, alpha = _read(errors), check_positive("alpha", alpha, 0.5)
    n, k = errors.shape
    ranks = rank_methods(errors).mean().sort_values(kind="stable")
    chi_square = float(12 * n / (k * (k + 1)) * np.square(ranks - (k + 1) / 2).sum())
    unexplained = n * (k - 1) - chi_square
    f_statistic = (n - 1) * chi_square / unexplained if unexplained > 1e-9 else math.inf
    # On few tables the F form can go below the chance that all of them rank the methods alike.
    unanimous = math.exp(-(n - 1) * math.lgamma(k + 1))
    p_value = max(float(stats.f.sf(f_statistic, k - 1, (k - 1) * (n - 1))), unanimous)
    difference = float(stats.studentized_range.isf(alpha, k, np.inf)) * _rank_error(k, n)
    return RankTest(ranks, chi_square, f_statistic, p_value, difference, n, alpha)


def wilcoxon_tests(errors: Any) -> pd.DataFrame:
    """The two-sided signed-rank test for each two methods (columns) over the tables (rows).

    It gives the mean `difference` in error, `one` less `other`; the tables that `one` `wins`,
    `ties` and `loses`; the `p_value`; and `p_holm`, which allows for the number of pairs.
    """
    errors, rows = _read(errors), {}
    for one, other in combinations(errors.columns, 2):
        gaps = (errors[one] - errors[other]).round(DECIMALS).to_numpy()
        p_value = stats.wilcoxon(gaps[gaps != 0]).pvalue if np.count_nonzero(gaps) > 1 else 1.0
        counts = (gaps < 0).sum(), (gaps == 0).sum(), (gaps > 0).sum()
        rows[one, other] = gaps.mean(), *counts, p_value
    index = pd.MultiIndex.from_tuples(rows, names=["one", "other"])
    tests = pd.DataFrame(rows.values(), index, ["difference", "wins", "ties", "loses", "p_value"])
    ascending = tests["p_value"].sort_values()
    return tests.assign(p_holm=(ascending * np.arange(len(tests), 0, -1)).cummax().clip(upper=1))


def rank_methods(errors: pd.DataFrame) -> pd.DataFrame:
    return errors.round(DECIMALS).rank(axis=1)


def _rank_error(n_methods: int, n_tables: int) -> float:
    return math.sqrt(n_methods * (n_methods + 1) / (12 * n_tables))


def _read(errors: Any) -> pd.DataFrame:
    errors = pd.DataFrame(errors, dtype=float)
    if min(errors.shape) < 2:
        raise ValueError(
            "A test needs errors on two or more tables (rows) for two or more methods (columns), "
            f"not {errors.shape[0]} and {errors.shape[1]}."
        )
    if not np.isfinite(errors.to_numpy()).all() or errors.columns.has_duplicates:
        raise ValueError("Each method needs a name of its own, and an error on every table.")
    return errors
