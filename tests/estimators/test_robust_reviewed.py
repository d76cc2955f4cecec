"""`RobustClassifier.fit(reviewed=)`: corrected labels, and a correction that the reviews decide."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score

from gpu_ensembles import RobustClassifier, load, save

RNG = np.random.RandomState(0)
X, X_TEST = RNG.normal(size=(2, 1000, 3))
TRUE, TRUE_TEST = (1 * (RNG.rand(1000) < expit(1.5 * rows[:, 0])) for rows in (X, X_TEST))
REVIEWED = np.where(np.arange(1000) < 250, TRUE, np.nan)


def robust(**options):
    return RobustClassifier(random_state=0, n_jobs=1, **options)


def test_reviews_reveal_noise_that_looks_like_overlap(tmp_path):
    given = np.where(np.random.RandomState(1).rand(1000) < 0.45 * TRUE, 0, TRUE)
    model = robust().fit(X, given, reviewed=REVIEWED)
    plain = robust().fit(X, np.where(np.isnan(REVIEWED), given, TRUE))
    assert model.noise_matrix_[:, 0] == pytest.approx([1, 0.45], abs=0.08)
    losses = [log_loss(TRUE_TEST, each.predict_proba(X_TEST)) for each in (model, plain)]
    assert losses[0] < losses[1]
    assert model.classes_.dtype == TRUE.dtype
    assert not hasattr(model, "oob_decision_function_")
    save(model, tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict_proba(X), model.predict_proba(X))


def test_reviews_of_right_labels_match_noise_zero():
    model, facts = robust().fit(X, TRUE, reviewed=REVIEWED), robust(noise=0).fit(X, TRUE)
    assert abs(model.predict_proba(X_TEST) - facts.predict_proba(X_TEST)).max() < 0.01


def test_no_reviews_change_nothing():
    model, plain = robust().fit(X[:200], TRUE[:200], reviewed={}), robust().fit(X[:200], TRUE[:200])
    assert np.array_equal(model.predict_proba(X), plain.predict_proba(X))


def test_new_classes_unknown_truths_and_rows_without_a_label():
    frame = pd.DataFrame(X[:300], [f"r{k}" for k in range(300)])
    y = pd.Series(np.array(["no", "yes"])[TRUE[:300]], frame.index, object)
    y.iloc[:2], y.iloc[3] = None, "typo"
    reviewed = dict.fromkeys(frame.index[frame[1] > 1.2], "maybe")
    reviewed |= {"r0": "yes", "r1": None, "r2": "(wrong)", "r3": "no"}
    with (
        pytest.warns(UserWarning, match="1 row without a label"),
        pytest.warns(UserWarning, match="no row was given: 'maybe'"),
    ):
        model = robust(oob_score=True).fit(frame, y[::-1], reviewed=reviewed)
    assert model.classes_.tolist() == ["maybe", "no", "yes"]
    assert np.flatnonzero(np.isnan(model.oob_decision_function_[:, 0])).tolist() == [1]
    assert model.predict(pd.DataFrame([[0, 2.0, 0]])).tolist() == ["maybe"]


@pytest.mark.parametrize("kind", [np.asarray, pd.Series])
def test_splitters_slice_the_reviews(kind):
    params = {"reviewed": kind(REVIEWED[100:400])}
    scores = cross_val_score(robust(), X[100:400], TRUE[100:400], cv=2, params=params)
    assert scores.mean() > 0.65


def test_on_a_gpu_the_correction_gives_the_same_probabilities(cupy):
    model = robust().fit(X[:200], 1 - TRUE[:200] * (X[:200, 2] < 1), reviewed=1 - REVIEWED[:200])
    on_gpu = model.set_params(device="cuda").predict_proba(X[:20])
    assert on_gpu == pytest.approx(model.set_params(device="cpu").predict_proba(X[:20]), abs=1e-4)


def test_a_class_whose_rows_are_all_reviewed_as_wrong_leaves_the_model_finite():
    y = np.digitize(X[:150, 0], [-0.5, 0.5])
    model = robust().fit(X[:150], y, reviewed=dict.fromkeys(np.flatnonzero(y == 2), "(wrong)"))
    assert np.isfinite(model.noise_matrix_).all()
    assert model.predict([[-2, 0, 0], [0, 0, 0]]).tolist() == [0, 1]


def test_labels_keep_their_time_zone():
    days = pd.date_range("2024-01-01", periods=2, tz="Europe/Paris")
    y = pd.Series(days[TRUE[:100]])
    assert robust().fit(X[:100], y, reviewed=y[:20]).classes_.tolist() == days.tolist()
