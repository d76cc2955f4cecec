"""`pred_probs` as users really hold them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_predict

from gpu_ensembles import audit_labels
from gpu_ensembles.audit.user_probabilities import check_order
from gpu_ensembles.datasets import make_waveform
from tests.audit.test_audit import flip

X, TRUE, POSTERIOR = make_waveform(600, return_posterior=True, random_state=0)
GIVEN, SCORES = flip(TRUE, 0.2, 3), 0.1 + 0.7 * POSTERIOR


def p_wrong(labels, pred_probs, table=None):
    return audit_labels(table, labels, pred_probs=pred_probs).table["p_wrong"].to_numpy()


@pytest.mark.parametrize(
    ("classes", "names"),
    [
        ([0.0, 1.0, 2.0], [0, 1, 2]),
        ([0, 1, 2], ["0.0", "1.0", "2.0"]),
        (["10", "20", "30"], [10, 20, 30]),
        (["01", "1", "1.0"], ["01", "1", "1.0"]),
        (["a", "b", "c"], ["probability_a", "probability_b", "probability_c"]),
    ],
    ids=str,
)
def test_columns_are_matched_by_the_value_of_their_names(classes, names):
    frame = pd.DataFrame(SCORES, columns=names).iloc[:, [2, 0, 1]]
    if "probability_a" in names:
        frame = pl.from_pandas(frame.assign(row=range(600), prediction="a"))
    assert p_wrong(np.array(classes)[GIVEN], frame) == pytest.approx(p_wrong(GIVEN, SCORES))


def test_names_that_match_no_label_are_refused_and_default_names_go_by_position():
    labels = np.array(["a", "b", "c"])[GIVEN]
    with pytest.raises(ValueError, match="none for 'a', 'c'"):
        p_wrong(labels, pd.DataFrame(SCORES, columns=["x", "b", "z"]))
    for frame in (pd.DataFrame(SCORES), pl.DataFrame(SCORES)):
        assert p_wrong(labels, frame) == pytest.approx(p_wrong(GIVEN, SCORES))


@pytest.mark.parametrize("order", [[1, 0, 2], [1, 2, 0], [2, 1, 0]])
def test_columns_in_the_wrong_order_are_refused_with_the_better_one(order):
    names = np.array(["a", "b", "c"])
    with pytest.raises(ValueError, match="order " + ", ".join(map(repr, names[order].tolist()))):
        p_wrong(names[GIVEN], SCORES[:, order])


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    n_rows=st.sampled_from([20, 200, 2000]),
    n_classes=st.sampled_from([2, 5, 60]),
    skill=st.sampled_from([0, 0.3, 3]),
)
def test_chance_and_weak_models_do_not_look_like_a_wrong_order(seed, n_rows, n_classes, skill):
    rng = np.random.RandomState(seed)
    labels = np.unique(np.append([0, 1], rng.randint(n_classes, size=n_rows)), return_inverse=True)[
        1
    ]
    signal = np.eye(labels.max() + 1)[labels]
    scores = softmax(skill * signal + rng.normal(size=signal.shape), axis=1)
    assert check_order(scores, np.unique(labels), labels) is None


def test_rounding_and_classes_without_rows_are_accepted():
    expected = p_wrong(GIVEN, SCORES)
    wider = np.insert(0.999 * SCORES, 1, 0.001, axis=1)
    for labels, scores in (
        (GIVEN, SCORES.round(2)),
        (GIVEN, SCORES.astype(np.float16)),
        (GIVEN + (GIVEN > 0), wider),
        (np.array(["a", "c", "d"])[GIVEN], pd.DataFrame(wider, columns=list("abcd"))),
    ):
        assert np.abs(p_wrong(labels, scores) - expected).mean() < 0.01


def test_probabilities_from_the_training_rows_are_named_in_the_first_line():
    forest = RandomForestClassifier(40, random_state=0)
    honest = cross_val_predict(forest, X, GIVEN, cv=3, method="predict_proba")
    assert audit_labels(None, GIVEN, pred_probs=honest).warnings == []
    for scores in (forest.fit(X, GIVEN).predict_proba(X), np.eye(3)[GIVEN]):
        audit = audit_labels(None, GIVEN, pred_probs=scores)
        assert "trained on these" in repr(audit).splitlines()[0]
        assert any("cross_val_predict" in line for line in audit.warnings)
        assert audit.noise_rate_interval[1] > 0.2


@pytest.mark.parametrize(
    "table",
    [np.zeros((600, 4, 4)), ["some text"] * 600, pd.DataFrame({"a": [[1, 2]] * 600, "b": np.inf})],
    ids=["images", "texts", "nested"],
)
def test_with_probabilities_x_may_be_anything(table):
    assert p_wrong(GIVEN, SCORES, table) == pytest.approx(p_wrong(GIVEN, SCORES))


def test_a_frame_of_probabilities_in_another_row_order_is_aligned():
    shuffled = pd.DataFrame(SCORES, 2 * np.arange(600)).sample(frac=1, random_state=0)
    assert p_wrong(pd.Series(GIVEN, 2 * np.arange(600)), shuffled) == pytest.approx(
        p_wrong(GIVEN, SCORES)
    )
