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
        Each method's mean rank, best first. The lowest error has rank 1, and ties share ranks.
    chi_square, f_statistic : float
        Friedman's statistic, without a correction for ties, and Iman and Davenport's form of it.
    p_value : float
        From `f_statistic`, for the null hypothesis that all methods perform equally.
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
        """Nemenyi's p-value for each pair of methods."""
        ranks, names = self.mean_ranks.to_numpy(), self.mean_ranks.index
        ranges = abs(ranks[:, None] - ranks) / _rank_standard_error(len(ranks), self.n_tables)
        return pd.DataFrame(stats.studentized_range.sf(ranges, len(ranks), np.inf), names, names)


def friedman_test(errors: Any, alpha: float = 0.05) -> RankTest:
    """Test whether the methods (columns) of `errors` differ in rank over the tables (rows).

    With n tables, k methods and mean ranks R, chi2 = 12 n / (k (k + 1)) * sum((R - (k + 1) / 2)^2)
    and F = (n - 1) chi2 / (n (k - 1) - chi2). The critical difference is q sqrt(k (k + 1) / (12
    n)), with q the upper `alpha` quantile of the studentized range (Demsar, 2006).
    """
    errors, alpha = _check_errors(errors), check_positive("alpha", alpha, 0.5)
    n, k = errors.shape
    ranks = rank_methods(errors).mean().sort_values(kind="stable")
    chi_square = float(12 * n / (k * (k + 1)) * np.square(ranks - (k + 1) / 2).sum())
    unexplained = n * (k - 1) - chi_square
    f_statistic = (n - 1) * chi_square / unexplained if unexplained > 1e-9 else math.inf
    # On few tables the F approximation can fall below the exact probability that all tables rank
    # the methods alike, (k!)^-(n - 1).
    unanimous = math.exp(-(n - 1) * math.lgamma(k + 1))
    p_value = max(float(stats.f.sf(f_statistic, k - 1, (k - 1) * (n - 1))), unanimous)
    difference = float(stats.studentized_range.isf(alpha, k, np.inf)) * _rank_standard_error(k, n)
    return RankTest(ranks, chi_square, f_statistic, p_value, difference, n, alpha)


def wilcoxon_tests(errors: Any) -> pd.DataFrame:
    """The two-sided signed-rank test for each pair of methods (columns) over the tables (rows).

    The result has the mean `difference` in error, `one` minus `other`; the numbers of tables that
    `one` `wins`, `ties` and `loses`; the `p_value`; and `p_holm`, the p-value with Holm's
    correction for the number of pairs.
    """
    errors, rows = _check_errors(errors), {}
    for one, other in combinations(errors.columns, 2):
        diffs = (errors[one] - errors[other]).round(DECIMALS).to_numpy()
        p_value = stats.wilcoxon(diffs[diffs != 0]).pvalue if np.count_nonzero(diffs) > 1 else 1.0
        counts = (diffs < 0).sum(), (diffs == 0).sum(), (diffs > 0).sum()
        rows[one, other] = diffs.mean(), *counts, p_value
    index = pd.MultiIndex.from_tuples(rows, names=["one", "other"])
    tests = pd.DataFrame(rows.values(), index, ["difference", "wins", "ties", "loses", "p_value"])
    ascending = tests["p_value"].sort_values()
    return tests.assign(p_holm=(ascending * np.arange(len(tests), 0, -1)).cummax().clip(upper=1))


def rank_methods(errors: pd.DataFrame) -> pd.DataFrame:
    return errors.round(DECIMALS).rank(axis=1)


def _rank_standard_error(n_methods: int, n_tables: int) -> float:
    return math.sqrt(n_methods * (n_methods + 1) / (12 * n_tables))


def _check_errors(errors: Any) -> pd.DataFrame:
    errors = pd.DataFrame(errors, dtype=float)
    if min(errors.shape) < 2:
        raise ValueError(
            "A test needs errors on two or more tables (rows) for two or more methods (columns), "
            f"not {errors.shape[0]} and {errors.shape[1]}."
        )
    if not np.isfinite(errors.to_numpy()).all() or errors.columns.has_duplicates:
        raise ValueError("Each method needs a name of its own, and an error on every table.")
    return errors
