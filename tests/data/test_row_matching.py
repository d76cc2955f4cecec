"""Rows are matched by their pandas indexes, and rows without a label keep their places."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.naive_bayes import GaussianNB

from gpu_ensembles import CleansedClassifier, SubsampledForestClassifier, audit_labels
from gpu_ensembles.analysis import bias_variance, compare, margins
from gpu_ensembles.data.alignment import align, select_rows
from gpu_ensembles.datasets import flip_labels, make_twonorm
from tests.small_models import KINDS, small

quick = settings(derandomize=True, database=None, deadline=None, max_examples=25)
VALUES, TRUE = make_twonorm(200, 4, random_state=0)
X = pd.DataFrame(VALUES, [f"r{k}" for k in range(200)]).add_prefix("c")
Y = pd.Series(flip_labels(TRUE, 0.15, random_state=0)[0], X.index)
WEIGHTS, GROUPS = (pd.Series(each, X.index) for each in (1 + Y, np.arange(200) // 2))
BLANK = np.arange(200) % 8 == 0
INDEXES = st.sampled_from(
    [
        pd.Index([5, 3, 9, 1]),
        pd.Index(["a", "b", None, "d"]),
        pd.date_range("2024-01-01", periods=4, tz="UTC"),
        pd.CategoricalIndex(list("abcd")),
        pd.MultiIndex.from_product([["a", "b"], [1, 2]]),
    ]
)


def shuffled(data, seed=0):
    return data.sample(frac=1, random_state=seed)


@quick
@given(INDEXES, st.permutations(range(4)))
def test_any_index_is_aligned_and_selects_by_label(index, order):
    series = pd.Series([True, False, False, True], index)
    for data in (series, series.to_frame()):
        assert align(data.iloc[order], index, "y").equals(data)
    for chosen in (series.iloc[order], index[[3, 0]], [0, 3], {0, 3}, series.to_numpy()):
        assert select_rows(chosen, index, 4, "confirmed").tolist() == series.tolist()


@pytest.mark.parametrize(
    ("own", "other", "message"),
    [
        ([0, 1, 2], [2, 0, 1], r"y\.loc\[X\.index\].*to_numpy"),
        ([2, 0, 1], [0, 1, 2], r"y\.loc\[X\.index\].*to_numpy"),
        ([5, 5, 6], [5, 6, 5], "repeat labels"),
    ],
)
def test_an_order_that_could_be_meant_either_way_is_refused(own, other, message):
    with pytest.raises(ValueError, match=message):
        align(pd.Series(list("abc"), own), pd.Index(other), "y")


@pytest.mark.parametrize("other", [[5, 5, 6], [0, 1, 2], list("abc"), [(5, 1), (5, 2), (6, 1)]])
def test_an_equal_or_unrelated_index_goes_by_position(other):
    series = pd.Series(list("abc"), [5, 5, 6])
    assert align(series, pd.Index(other), "y") is series


@pytest.mark.parametrize("kind", KINDS)
def test_fit_and_score_align_their_inputs(kind):
    expected = small(kind).fit(X, Y, WEIGHTS, GROUPS)
    model = small(kind).fit(X, shuffled(Y), shuffled(WEIGHTS, 1), shuffled(GROUPS, 2))
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
    assert model.score(X, shuffled(Y), shuffled(WEIGHTS, 1)) == model.score(X, Y, WEIGHTS)
    assert_array_equal(margins(model, X, shuffled(Y)), margins(model, X, Y))


def test_indexes_that_mostly_overlap_in_another_order_are_refused():
    with pytest.raises(ValueError, match=r"share most labels.*y\.reindex\(X\.index\)"):
        align(shuffled(Y[1:]), X.index[:-1], "y")
    assert align(Y[1:], X.index[:-1], "y").equals(Y[1:])


def test_bias_variance_aligns_the_test_labels():
    one, other = (bias_variance(GaussianNB(), X, Y, X, y, n_runs=2) for y in (Y, shuffled(Y)))
    assert one == other


@pytest.mark.parametrize("mark", [None, "?"])
def test_a_comparison_leaves_out_rows_without_a_label(mark):
    y, methods = Y.map({0: "no", 1: "yes"}), {"bayes": GaussianNB()}
    expected = compare(methods, (X[~BLANK], y[~BLANK], GROUPS[~BLANK])).errors_by_noise()
    with pytest.warns(UserWarning, match="25 rows without a label"):
        found = compare(methods, (X, y.mask(BLANK, mark), GROUPS)).errors_by_noise()
    pd.testing.assert_frame_equal(found, expected)


def test_the_audit_and_its_page_align_their_inputs(tmp_path):
    expected = audit_labels(X, Y, GROUPS, confirmed=BLANK)
    confirmed = shuffled(pd.Series(BLANK, X.index), 2)
    audit = audit_labels(X, shuffled(Y), shuffled(GROUPS, 1), confirmed=confirmed)
    pd.testing.assert_frame_equal(audit.table, expected.table)
    audit.to_html(tmp_path / "one", X)
    audit.to_html(tmp_path / "other", shuffled(X))
    assert (tmp_path / "one").read_bytes() == (tmp_path / "other").read_bytes()


def test_a_page_knows_whether_the_audit_had_an_index(tmp_path):
    frame = X.reset_index(drop=True)
    with pytest.raises(ValueError, match=r"rows\.loc\[audit\.table\.index\]"):
        audit_labels(frame, Y.to_numpy()).to_html(tmp_path / "page", shuffled(frame))
    audit_labels(VALUES, Y.to_numpy()).to_html(tmp_path / "page", shuffled(frame))
    assert (tmp_path / "page").exists()


@pytest.mark.parametrize("index", [X.index, np.arange(200)[::-1], 1000 + np.arange(200)])
def test_confirmed_takes_the_index_of_the_suspects(index):
    frame, y = X.set_axis(index), Y.to_numpy()
    checked = audit_labels(frame, y).most_suspect(10).index
    p_wrong = audit_labels(frame, y, confirmed=checked).table["p_wrong"]
    assert set(p_wrong.index[p_wrong == 0]) == set(checked)


def test_labels_that_name_no_row_or_several_are_refused():
    index = pd.Index(list("aabc"))
    assert select_rows(["c"], index, 4, "confirmed").tolist() == [False, False, False, True]
    for chosen, message in (["z"], "z, which is not a label"), (pd.Index(["a"]), "several rows"):
        with pytest.raises(ValueError, match=message):
            select_rows(chosen, index, 4, "confirmed")


def blanked(classes, blank):
    return [blank if is_blank else classes[k] for k, is_blank in zip(Y, BLANK, strict=True)]


LABELS = {
    "floats": (np.array(blanked([0, 1], np.nan)), [0, 1]),
    "list": (blanked([0, 1], None), [0, 1]),
    "nullable": (pd.Series(blanked([0, 1], None), X.index, "Int64"), [0, 1]),
    "masked": (np.ma.masked_array(Y.to_numpy(), BLANK), [0, 1]),
    "booleans": (pl.Series(blanked([False, True], None)), [False, True]),
    "arrow": (pa.array(blanked("ab", None)), ["a", "b"]),
    "categorical": (pd.Categorical(blanked("ab", None)), ["a", "b"]),
    "marks": (np.array(blanked("ab", "?")), ["a", "b"]),
    "blanks": (pd.Series(blanked("ab", " "), X.index), ["a", "b"]),
}


@pytest.mark.parametrize(("y", "classes"), LABELS.values(), ids=LABELS)
def test_an_audit_suggests_labels_for_the_rows_without_one(y, classes, tmp_path):
    classes = np.array(classes)
    audit = audit_labels(X, y, GROUPS)
    alone = audit_labels(X[~BLANK], classes[Y][~BLANK], GROUPS[~BLANK])
    table = audit.table
    assert table.index.equals(X.index)
    pd.testing.assert_frame_equal(table[~BLANK], alone.table, check_dtype=False)
    assert table[["given", "p_wrong"]][BLANK].isna().all(axis=None)
    assert not table["flagged"][BLANK].any()
    assert table["suggested"][BLANK].tolist() == alone.model.predict(X[BLANK]).tolist()
    assert audit.n_rows == len(audit.most_suspect(200)) == 175
    pd.testing.assert_frame_equal(audit.review_plan(), alone.review_plan())
    assert "25 rows without a label" in repr(audit)
    assert audit.model.score(X, y) == alone.model.score(X[~BLANK], classes[Y][~BLANK])
    audit.to_html(tmp_path / "page", X)
    assert ">r0<" not in (tmp_path / "page").read_text("utf-8")


def test_positions_count_the_rows_without_a_label():
    values, y = VALUES.copy(), LABELS["floats"][0].copy()
    values[10], y[10] = values[9], 1 - y[9]
    audit = audit_labels(np.column_stack([values, np.arange(200)]), y, confirmed=[0, 9])
    assert (audit.conflicts.index.tolist(), audit.id_columns) == ([9, 10], ["x4"])
    assert audit.table["p_wrong"][9] == 0
    probabilities = np.eye(2)[TRUE] * 0.6 + 0.2
    table = audit_labels(None, y, pred_probs=probabilities).table
    assert_array_equal(table["suggested"][BLANK], TRUE[BLANK])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("table", [X, VALUES, pl.from_pandas(X)], ids=["pandas", "array", "polars"])
def test_fit_leaves_out_the_rows_without_a_label(kind, table):
    options = {"oob_score": True} if "oob_score" in kind().get_params() else {}
    options |= {"replace": True} if "replace" in kind().get_params() else {}
    with pytest.warns(UserWarning, match="25 rows without a label"):
        model = small(kind, **options).fit(table, LABELS["list"][0], WEIGHTS.mask(BLANK))
    alone = small(kind, **options).fit(X[~BLANK], Y[~BLANK], WEIGHTS[~BLANK])
    assert_array_equal(model.predict_proba(table), alone.predict_proba(X))
    for name in {"oob_decision_function_", "row_weights_"} & vars(alone).keys():
        assert_array_equal(getattr(model, name)[~BLANK], getattr(alone, name))


@pytest.mark.filterwarnings("ignore:Left out of training")
def test_cleansing_gives_positions_in_the_users_table():
    model = CleansedClassifier(n_estimators=30, threshold=0.5, n_folds=None, random_state=0)
    touched = model.fit(X, LABELS["floats"][0]).touched_rows_
    assert (Y.to_numpy() != TRUE)[touched].mean() > 0.7


def test_a_mark_that_is_a_declared_category_is_a_class():
    y = LABELS["marks"][0]
    model = CleansedClassifier(n_estimators=9, n_folds=2, random_state=0).fit(X, pd.Categorical(y))
    assert model.estimator_.classes_.tolist() == ["?", "a", "b"]
    assert model.score(X, y) == (model.predict(X) == y).mean()


@pytest.mark.parametrize("train", [audit_labels, SubsampledForestClassifier().fit])
def test_unusable_labels_are_named(train):
    with pytest.raises(ValueError, match="no labels"):
        train(X, [None] * 200)
    with pytest.raises(ValueError, match="y has 199 values"):
        train(X, LABELS["list"][0][:199])


def test_rows_without_a_label_on_a_gpu(cupy):
    y = LABELS["floats"][0][:60]
    audit = audit_labels(
        cupy.asarray(np.column_stack([VALUES[:60], np.arange(60)])), cupy.asarray(y)
    )
    assert audit.id_columns == ["x4"]
    assert (audit.table["suggested"] == TRUE[:60])[BLANK[:60]].mean() > 0.7
