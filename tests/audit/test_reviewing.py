"""The review loop through the audit: reviews in, and estimates and the next rows out."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from gpu_ensembles import audit_labels

N_ROWS = 3000
RNG = np.random.RandomState(0)
CHANCE = expit(2 * RNG.normal(size=N_ROWS))
TRUE = 1 * (RNG.rand(N_ROWS) < CHANCE)
GIVEN = np.where(RNG.rand(N_ROWS) < 0.15, 1 - TRUE, TRUE)
SCORES = np.column_stack([1 - CHANCE, CHANCE]) * 0.7 + 0.15
NAMES = pd.Index([f"r{k}" for k in range(N_ROWS)])


@pytest.fixture(scope="module")
def first():
    return audit_labels(None, pd.Series(GIVEN, NAMES), pred_probs=SCORES)


def reviewed_in_rounds(audit, truth, n_rounds=4):
    seen = []
    for _ in range(n_rounds):
        rows = audit.next_to_review(50).index
        seen += list(rows)
        audit = audit.update(truth[rows])
    return audit, seen


def test_rounds_of_reviews_measure_the_rate(first):
    audit, seen = reviewed_in_rounds(first, pd.Series(TRUE, NAMES))
    is_wrong = pd.Series(GIVEN != TRUE, NAMES)
    assert len(set(seen)) == audit.n_reviewed == 200
    assert audit.n_found == is_wrong[seen].sum() > 60
    (low, high), (first_low, first_high) = audit.noise_rate_interval, first.noise_rate_interval
    assert low <= is_wrong.mean() <= high
    assert high - low < (first_high - first_low) / 2
    assert audit.noise_rate - audit.remaining_noise_rate == pytest.approx(audit.n_found / N_ROWS)
    assert audit.noise_rate == pytest.approx(audit.table["p_wrong"].mean())
    assert audit.table["p_wrong"][seen].tolist() == is_wrong[seen].tolist()
    assert audit.table["reviewed"].sum() == 200
    plan = audit.review_plan(N_ROWS)["expected_wrong"].item()
    assert plan == pytest.approx(audit.remaining_noise_rate * N_ROWS)
    assert f"should find {audit.next_to_review(100)['p_wrong'].sum():.0f} more" in repr(audit)
    assert (first.n_reviewed, "reviewed" in first.table) == (0, False)

    expected = pd.Series(GIVEN, NAMES).mask(NAMES.isin(seen), TRUE)
    assert audit.corrected_labels().tolist() == expected.tolist()
    estimate, low, high = audit.true_accuracy(CHANCE > 0.5)
    # One draw of a 95% interval may just miss.
    assert low - 0.005 <= np.mean((CHANCE > 0.5) == TRUE) <= high + 0.005
    assert low < estimate < high < low + 0.15


def test_reviews_of_right_labels_rule_out_noise():
    audit = audit_labels(None, TRUE, pred_probs=np.column_stack([1 - CHANCE, CHANCE]))
    audit, _ = reviewed_in_rounds(audit, pd.Series(TRUE))
    assert (audit.n_flagged, audit.noise_rate_interval[0]) == (0, 0)
    assert audit.noise_rate_interval[1] < 0.01


@settings(max_examples=5)
@given(rows=st.lists(st.integers(0, N_ROWS - 1), min_size=2, max_size=30, unique=True))
def test_every_form_and_order_of_reviews_gives_one_audit(first, rows):
    series, array = pd.Series(TRUE[rows], NAMES[rows]), np.full(N_ROWS, np.nan)
    array[rows] = TRUE[rows]
    whole = pd.Series(array, NAMES)
    forms = series.to_dict(), array, whole, whole[::-1], pl.Series(array, nan_to_null=True)
    others = [first.update(form) for form in forms]
    others.append(first.update(1 - series[1:]).update(series[:1]).update(series[1:]))
    others.append(audit_labels(None, pd.Series(GIVEN, NAMES), pred_probs=SCORES, reviewed=series))
    expected = first.update(series)
    for other in others:
        pd.testing.assert_frame_equal(other.table, expected.table)
        assert other.noise_rate_interval == expected.noise_rate_interval


def test_new_classes_unknown_truths_and_rows_without_a_label():
    y = np.array(["cat", "dog"], object)[GIVEN]
    y[3] = None
    reviewed = {0: "fox", 1: "(wrong)", 2: y[2], 3: "dog", 4: "", 5: None}
    audit = audit_labels(None, y, pred_probs=SCORES, reviewed=reviewed, confirmed=[6])
    assert (audit.n_reviewed, audit.n_found) == (3, 2)
    assert audit.table["suggested"][[0, 2, 3]].tolist() == ["fox", y[2], "dog"]
    assert audit.table["p_wrong"][[0, 1, 2, 6]].tolist() == pytest.approx([1, 1, 0, 0])
    assert audit.corrected_labels()[:5].fillna("-").tolist() == ["fox", "-", y[2], "dog", y[4]]
    assert audit.noise_matrix.index.tolist() == ["cat", "dog", "fox"]
    assert "no row was given: 'fox'" in repr(audit)
    assert set(audit.next_to_review(N_ROWS).index) == set(range(N_ROWS)) - {0, 1, 2, 3, 6}


def test_an_audit_of_a_fully_reviewed_table_is_exact(first, tmp_path):
    audit = first.update(TRUE)
    assert audit.noise_rate_interval == pytest.approx([np.mean(GIVEN != TRUE)] * 2)
    assert audit.true_accuracy(GIVEN) == pytest.approx([np.mean(GIVEN == TRUE)] * 3)
    assert (len(audit.next_to_review()), audit.remaining_noise_rate) == (0, 0)
    assert "Reviewed: 3,000" in repr(audit)
    audit.to_html(tmp_path / "page.html")


def test_confirmed_rows_alone_do_not_make_a_table_look_clean(first):
    is_right = (GIVEN == TRUE) & first.table["flagged"].to_numpy()
    audit = audit_labels(None, GIVEN, pred_probs=SCORES, confirmed=is_right)
    assert audit.noise_rate_interval[1] >= first.noise_rate_interval[1] > np.mean(GIVEN != TRUE)


@pytest.mark.parametrize(
    ("reviewed", "message"),
    [
        ({"nowhere": 1}, "row 'nowhere' is not in"),
        ({7: 1}, "row 7 is not in"),
        (pd.Series([0, 1], ["r5", "r5"]), "row 'r5' has two reviews that disagree"),
        ({"r5": "1"}, "holds '1', but the labels are like 0"),
        ({"r5": 0.5}, "holds 0.5"),
        (np.arange(N_ROWS) < 5, "holds True or False"),
        (None, "must be a Series or dict"),
        (pd.DataFrame({"given": [0], "mine": [1]}, ["r5"]), "Pass its column of labels"),
        ([0, 1, 1], "has 3 values, but the table has 3,000 rows"),
    ],
)
def test_bad_reviews_are_refused(first, reviewed, message):
    with pytest.raises(ValueError, match=message):
        first.update(reviewed)


def test_a_repeated_index_label_takes_reviews_by_position_only():
    y = pd.Series(GIVEN, np.arange(N_ROWS) // 2)
    audit = audit_labels(None, y, pred_probs=SCORES)
    with pytest.raises(ValueError, match="row 4 names several rows"):
        audit.update({4: 1})
    assert audit.update(y.where(np.arange(N_ROWS) < 9)).n_reviewed == 9


def test_predictions_of_another_type_are_refused(first):
    with pytest.raises(ValueError, match="Pass a predicted class"):
        first.true_accuracy(GIVEN.astype(str))


def test_a_review_of_every_row_keeps_the_time_zone_of_the_labels():
    days = pd.date_range("2024-01-01", periods=2, tz="Europe/Paris")
    truth = pd.Series(days[TRUE])
    audit = audit_labels(None, pd.Series(days[GIVEN]), pred_probs=SCORES, reviewed=truth)
    assert audit.n_found == np.sum(GIVEN != TRUE)
    assert audit.true_accuracy(truth) == (1, 1, 1)


def test_marks_are_no_classes_and_a_replaced_misspelling_is_forgotten():
    audit = audit_labels(None, np.array(["cat", "dog"])[GIVEN], pred_probs=SCORES)
    mended = audit.update({0: "dgo", 1: "(new) fox", 2: "(Wrong) "}).update({0: "dog"})
    expected = audit.update({0: "dog", 1: "fox", 2: "(wrong)"})
    assert mended.noise_matrix.index.tolist() == ["cat", "dog", "fox"]
    assert mended.warnings == expected.warnings
    pd.testing.assert_frame_equal(mended.table, expected.table)


def test_an_index_may_be_named_like_a_column_of_the_table(first, tmp_path):
    audit = audit_labels(None, pd.Series(GIVEN, NAMES).rename_axis("given"), pred_probs=SCORES)
    assert repr(audit) == repr(first)
    audit.to_html(tmp_path / "page.html")


def test_a_mask_or_a_negative_count_selects_no_rows(first):
    with pytest.raises(ValueError, match="not a mask"):
        first.explain(first.table["flagged"])
    with pytest.raises(ValueError, match="whole number of rows"):
        first.most_suspect(-2)


def test_labels_may_be_byte_strings():
    y = np.array([b"cat", b"dog"])[GIVEN]
    audit = audit_labels(None, y, pred_probs=SCORES, reviewed={0: y[0]})
    assert audit.corrected_labels().tolist() == y.tolist()
    assert "Reviewed: 1," in repr(audit)
