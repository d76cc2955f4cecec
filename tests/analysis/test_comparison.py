import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import ExtraTreeClassifier

from gpu_ensembles.analysis import Comparison, compare, friedman_test, wilcoxon_tests
from gpu_ensembles.datasets import make_ringnorm, make_twonorm

# Fourteen tables on which four methods have mean ranks 3.143, 2.000, 2.893 and 1.964.
RANKS = pd.DataFrame(
    np.repeat(
        [[2, 1, 4, 3], [2, 4, 3, 1], [4, 2, 3, 1], [3, 2, 1, 4], [4, 1, 2.5, 2.5]],
        [3, 2, 6, 2, 1],
        axis=0,
    ),
    columns=[*"abcd"],
)


def test_friedman_gives_the_textbook_values():
    test = friedman_test(RANKS)
    assert test.mean_ranks.to_dict() == pytest.approx(
        {"a": 3.143, "b": 2.0, "c": 2.893, "d": 1.964}, abs=5e-4
    )
    assert list(test.mean_ranks.index) == [*"dbca"]
    statistics = test.chi_square, test.f_statistic, test.critical_difference
    assert statistics == pytest.approx((9.28, 3.69, 1.25), abs=0.005)
    assert test.p_value == pytest.approx(stats.f.sf(3.69, 3, 39), rel=0.01)


def test_friedman_and_nemenyi_agree_with_scipy():
    errors = np.random.RandomState(0).rand(12, 5) + np.arange(5) / 10
    test = friedman_test(errors)
    assert test.chi_square == pytest.approx(stats.friedmanchisquare(*errors.T).statistic)
    at_its_level = friedman_test(errors, alpha=test.nemenyi().loc[0, 4])
    difference = abs(test.mean_ranks[0] - test.mean_ranks[4])
    assert at_its_level.critical_difference == pytest.approx(difference)


def test_unanimous_and_tied_tables():
    assert friedman_test([[1, 2], [1, 2]]).p_value == pytest.approx(0.5)
    tied = [[0.1 + 0.2, 0.3]] * 3
    assert friedman_test(tied).p_value == 1
    assert wilcoxon_tests(tied).iloc[0].tolist() == [0, 0, 3, 0, 1, 1]


def test_wilcoxon_is_exact_and_holm_steps_down():
    steps = np.arange(1, 9) / 100
    tests = wilcoxon_tests({"a": 0 * steps, "b": steps, "c": steps * [-1, *[3] * 7]})
    assert tests.loc[("a", "b")].tolist()[:4] == pytest.approx([-0.045, 8, 0, 0])
    # Of the 256 ways to sign eight ranks, 1 has a sum of zero and 2 a sum of one or less.
    assert tests["p_value"].tolist() == pytest.approx([2 / 256, 4 / 256, 4 / 256])
    assert tests["p_holm"].tolist() == pytest.approx([6 / 256, 8 / 256, 8 / 256])


@pytest.mark.parametrize("test", [friedman_test, wilcoxon_tests])
@pytest.mark.parametrize("errors", [[[1, 2]], [[1], [2]], [[1, 2], [np.nan, 1]]])
def test_too_few_errors_are_refused(test, errors):
    with pytest.raises(ValueError, match="table"):
        test(errors)


class Oracle(ClassifierMixin, BaseEstimator):
    """Reads the true label from the table, and notes what it was trained on."""

    def fit(self, X, y, groups=None):
        self.rows_, self.wrong_ = X["row"].to_list(), (X["truth"].to_numpy() != y).tolist()
        self.had_groups_ = groups is not None
        return self

    def predict(self, X):
        self.tested_ = X["row"].to_list()
        return X["truth"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("groups", [None, np.arange(900) // 10])
def test_only_training_labels_are_changed_and_alike_for_all(frame, groups):
    y = np.array(["x", "y", "z"] * 300)
    table = frame({"row": np.arange(900), "truth": y}), y, groups
    results = compare(
        {"one": Oracle(), "other": Oracle()},
        table,
        noise=[0.3, 0],
        record=lambda model, X, y: vars(model),
    ).results
    assert len(results) == 12
    assert not results["error"].any()
    assert (results["had_groups_"] == (groups is not None)).all()
    np.testing.assert_allclose(results["wrong_"].map(np.mean), results["noise"], atol=0.06)
    one, other = (part for _, part in results.groupby("method"))
    assert one[["rows_", "wrong_"]].values.tolist() == other[["rows_", "wrong_"]].values.tolist()
    assert sorted(one["tested_"][one["noise"] == 0].explode()) == list(range(900))
    units = np.arange(900) if groups is None else groups
    for trained, tested in zip(one["rows_"], one["tested_"], strict=True):
        assert not set(units[trained]) & set(units[tested])


def test_a_comparison_ranks_and_can_be_repeated():
    methods = {"tree": ExtraTreeClassifier(), "bayes": GaussianNB(), "guess": DummyClassifier()}
    tables = {"two": make_twonorm(random_state=0), "ring": make_ringnorm(random_state=0)}
    options = {"noise": [0, 0.1], "n_repeats": 2, "max_train_rows": 150, "max_test_rows": 80}
    comparison = compare(methods, tables, **options)
    assert comparison.results[["train_rows", "test_rows"]].values.tolist() == [[150, 80]] * 72
    assert comparison.mean_ranks().to_dict() == {"bayes": 1, "tree": 2, "guess": 3}
    assert (list(comparison.errors().index), list(comparison.errors())) == ([*tables], [*methods])
    assert comparison.friedman_test().n_tables == 2
    assert comparison.wilcoxon_tests(0.1).loc[("tree", "guess"), "wins"] == 2
    assert repr(comparison).splitlines()[1].startswith("bayes")
    alone = compare(methods, tables["ring"], **options)
    assert alone.errors(0.1).values.tolist() == comparison.errors(0.1).loc[["ring"]].values.tolist()
    assert methods["tree"].random_state is None
    with pytest.raises(ValueError, match="rates that were run"):
        comparison.errors(0.2)


def test_folds_count_by_their_rows():
    folds = {"table": "t", "noise": 0.0, "method": "m", "test_rows": [90, 10], "error": [0.0, 1.0]}
    assert Comparison(pd.DataFrame(folds)).errors().loc["t", "m"] == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classifiers": [GaussianNB()]}, "dict of one or more"),
        ({"tables": np.eye(3)}, r"\(X, y\)"),
        ({"noise": [10, 20]}, "from 0 to 1"),
        ({"noise": []}, "one or more rates"),
        ({"n_folds": 1}, "n_folds"),
        ({"max_train_rows": 0.5}, "max_train_rows"),
        ({"tables": (np.eye(4), [0, 0, 1, 1], [0, 0, 1, 1])}, "one class only"),
        ({"classifiers": {"odd": GaussianNB(priors=[1])}}, "'method': 'odd'"),
    ],
)
def test_bad_input_is_named(options, message):
    usual = {"classifiers": {"bayes": GaussianNB()}, "tables": make_twonorm(30, random_state=0)}
    with pytest.raises(ValueError, match=message):
        compare(**usual | options)
