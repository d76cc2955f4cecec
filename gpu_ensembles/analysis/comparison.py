"""Cross-validates classifiers on several tables, at several rates of label noise."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from gpu_ensembles.analysis.significance import (
    RankTest,
    friedman_test,
    rank_methods,
    wilcoxon_tests,
)
from gpu_ensembles.analysis.trials import MAX_SEED, LabelledTable, subsample
from gpu_ensembles.analysis.votes import codes_of
from gpu_ensembles.data.injection import check_rate
from gpu_ensembles.data.synthetic import Seed
from gpu_ensembles.training.folds import assign_folds
from gpu_ensembles.training.parameters import check_integer
from gpu_ensembles.training.progress import Progress

NOISE_RATES = (0.0, 0.1, 0.2, 0.3)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare`.

    `results` has a row for each fit: its `table`, `noise`, `fold` and `method`, its `train_rows`,
    `test_rows` and test `error`, and the `seconds` and `cpu_seconds` of fitting.

    A `noise` argument selects one of the rates. By default each table's errors are averaged over
    the rates, because results on the same table are not independent evidence.
    """

    results: pd.DataFrame

    def errors(self, noise: float | None = None) -> pd.DataFrame:
        """The error, by table and method."""
        errors = self._errors()
        if noise is None:
            return errors.groupby("table", sort=False).mean()
        if noise not in (rates := self.results["noise"].unique().tolist()):
            raise ValueError(f"noise must be one of the rates that were run, {rates}.")
        return errors.xs(noise, level="noise")

    def errors_by_noise(self) -> pd.DataFrame:
        """The mean error over the tables, by noise rate and method."""
        return self._errors().groupby("noise").mean()

    def mean_ranks(self) -> pd.Series:
        """Each method's mean rank over all tables and noise rates, best first."""
        return rank_methods(self._errors()).mean().sort_values(kind="stable")

    def friedman_test(self, noise: float | None = None, alpha: float = 0.05) -> RankTest:
        """Friedman's and Nemenyi's tests over the tables."""
        return friedman_test(self.errors(noise), alpha)

    def wilcoxon_tests(self, noise: float | None = None) -> pd.DataFrame:
        """Wilcoxon's test over the tables, for each pair of methods."""
        return wilcoxon_tests(self.errors(noise))

    def _errors(self) -> pd.DataFrame:
        """Errors by table and noise. Folds are weighted by size, as groups make them uneven."""
        results = self.results.assign(wrong=self.results["error"] * self.results["test_rows"])
        folds = results.groupby(["table", "noise", "method"], sort=False)
        errors = folds["wrong"].sum() / folds["test_rows"].sum()
        cases = errors.index.droplevel("method").unique()
        return errors.unstack("method").reindex(cases)[results["method"].unique()]

    def __repr__(self) -> str:
        ranks = self.mean_ranks()
        shown = self.errors_by_noise().T.loc[ranks.index].map("{:.1%}".format)
        shown.columns = [f"{100 * rate:g}% noise" for rate in shown.columns]
        return shown.assign(rank=ranks.map("{:.2f}".format)).rename_axis(None).to_string()


def compare(
    classifiers: Mapping[Any, Any],
    tables: Mapping[Any, tuple[Any, ...]] | tuple[Any, ...],
    *,
    noise: float | Sequence[float] = NOISE_RATES,
    n_folds: int = 3,
    n_repeats: int = 1,
    max_train_rows: int | None = None,
    max_test_rows: int | None = None,
    record: Callable[[Any, Any, np.ndarray], Mapping[str, Any]] | None = None,
    random_state: Seed = 0,
    verbose: bool | None = None,
) -> Comparison:
    """Cross-validate classifiers with uniform noise on the training labels, and none on the others.

    All the classifiers get the same rows and the same wrong labels.

    Parameters
    ----------
    classifiers : dict
        Unfitted classifiers by name, with scikit-learn's interface. They are cloned, and any seed
        that is None is set.
    tables : dict or tuple
        `(X, y)` or `(X, y, groups)`, by name, or one such tuple. A group's rows share a fold, and
        a classifier that takes `groups` gets them. Rows without a label are left out.
    noise : float or list of float, default=(0, 0.1, 0.2, 0.3)
        The noise rates: each is the probability that a training label is changed.
    n_folds, n_repeats : int, default=3 and 1
        The number of folds, stratified unless there are groups, and of times that they are drawn.
    max_train_rows, max_test_rows : int, optional
        Limits on the rows that a fold trains and tests on, which are sampled at random.
    record : callable, optional
        Called with each fitted model and its training X and y. It returns columns for `results`.
    random_state : int or RandomState, default=0
        Decides the folds, the wrong labels and the classifiers' missing seeds.
    verbose : bool, optional
        Whether to show progress. By default long runs do, in a terminal or notebook.
    """
    tables = {"table": tables} if isinstance(tables, tuple) else tables
    if not isinstance(classifiers, Mapping) or not classifiers:
        raise ValueError("classifiers must be a dict of one or more classifiers, by name.")
    if not isinstance(tables, Mapping) or not tables or not all(map(_is_table, tables.values())):
        raise ValueError("tables must be (X, y) or (X, y, groups), or a dict of those by name.")
    rates = check_rates(noise)
    n_splits = check_integer("n_folds", n_folds, 2) * check_integer("n_repeats", n_repeats, 1)
    for name, limit in (("max_train_rows", max_train_rows), ("max_test_rows", max_test_rows)):
        if limit is not None:
            check_integer(name, limit, 2)
    read = {name: LabelledTable.read(*table) for name, table in tables.items()}
    first_seed, results = check_random_state(random_state).randint(MAX_SEED), []

    with Progress(verbose) as progress:
        progress.begin("Comparing", len(read) * n_splits * len(rates) * len(classifiers), "fits")
        for name, table in read.items():
            # A table's results do not depend on which others are compared with it.
            random = np.random.RandomState(first_seed)
            for fold, (train, test) in enumerate(_splits(table, n_folds, n_repeats, random)):
                train = subsample(train, max_train_rows, random)
                test = subsample(test, max_test_rows, random)
                seed = random.randint(MAX_SEED)
                labels = {rate: table.noisy_labels(rate, seed) for rate in rates}
                for rate, method in product(rates, classifiers):
                    case = {"table": name, "noise": rate, "fold": fold, "method": method}
                    try:
                        model, row = _trial(
                            classifiers[method], table, train, test, labels[rate], seed
                        )
                    except Exception as error:
                        error.add_note(f"This happened in the comparison at {case}.")
                        raise
                    if record is not None:
                        row |= record(model, table.features(train), labels[rate][train])
                    results.append(case | row)
                    progress.advance(1)
    return Comparison(pd.DataFrame(results))


def check_rates(noise: float | Sequence[float]) -> list[float]:
    if not (rates := sorted(set(map(check_rate, np.ravel(noise).tolist())))):
        raise ValueError("noise must hold one or more rates.")
    return rates


def _is_table(table: Any) -> bool:
    return isinstance(table, tuple | list) and len(table) in (2, 3)


def _splits(
    table: LabelledTable, n_folds: int, n_repeats: int, random: np.random.RandomState
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for _ in range(n_repeats):
        folds = assign_folds(table.labels, None, table.groups, n_folds, random.randint(MAX_SEED))
        for fold in np.unique(folds):
            if not np.ptp(table.labels[folds != fold]):
                raise ValueError(
                    "A fold would train on one class only: the table has too few rows, or too few "
                    "groups, of the other classes."
                )
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def _trial(
    classifier: Any,
    table: LabelledTable,
    train: np.ndarray,
    test: np.ndarray,
    y: np.ndarray,
    seed: int,
) -> tuple[Any, dict[str, Any]]:
    began, began_cpu = time.perf_counter(), time.process_time()
    model = table.fit(classifier, train, y, seed)
    times = {"seconds": time.perf_counter() - began, "cpu_seconds": time.process_time() - began_cpu}
    predicted = codes_of(table.classes, model.predict(table.features(test)), len(test))
    error = float(np.mean(predicted != table.labels[test]))
    return model, {"train_rows": len(train), "test_rows": len(test), "error": error, **times}
