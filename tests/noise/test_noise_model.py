"""What the audit and RobustClassifier claim about noise, where the truth is known."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, recall_score, roc_auc_score

from gpu_ensembles import RobustClassifier, audit_labels, load, save
from gpu_ensembles.datasets import make_twonorm
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.noise import noise_fitting
from gpu_ensembles.noise.noise_matrix import ConfidentCounts
from gpu_ensembles.training.pool import forests as candidates
from gpu_ensembles.training.pool.stacking import stack
from tests.audit.test_audit import flip, relabel


def outcomes(n_rows, slope, intercept=0.0, seed=0):
    """Recorded facts that the features predict only in part, and their true probabilities."""
    rng = np.random.RandomState(seed)
    X = rng.normal(size=(n_rows, 5))
    chances = expit(intercept + slope * (X[:, 0] - X[:, 1]) / 2**0.5)
    return X, 1 * (rng.rand(n_rows) < chances), np.column_stack([1 - chances, chances])


@pytest.fixture(scope="module")
def flipped():
    X, y = make_twonorm(3000, 8, random_state=1)
    return X[:1000], flip(y[:1000], 0.2), X[1000:], y[1000:], y[:1000]


@pytest.mark.parametrize(("slope", "intercept"), [(1, 0), (2, 0), (1, -2), (2, -3), (0.6, -1.2)])
def test_overlapping_classes_are_not_called_noise(slope, intercept):
    _, y, chances = outcomes(10_000, slope, intercept)
    audit = audit_labels(None, y, pred_probs=chances)
    assert audit.noise_rate_interval[0] == 0
    assert audit.n_flagged < 0.08 * len(y)
    assert audit.review_plan(100)["low"].item() == 0


@pytest.mark.parametrize(("slope", "intercept"), [(0.5, 0), (1, -2.5)])
def test_probabilities_stay_calibrated_on_right_labels(slope, intercept):
    X, y, chances = outcomes(9000, slope, intercept)
    ours = RobustClassifier(random_state=0).fit(X[:3000], y[:3000]).predict_proba(X[3000:])
    assert log_loss(y[3000:], ours) < log_loss(y[3000:], chances[3000:]) + 0.02


@pytest.mark.parametrize("rate", [0.05, 0.2, 0.35])
def test_the_range_and_the_plan_hold_the_truth_and_are_narrow_on_a_separable_table(rate):
    X, y = make_blobs(4000, 6, centers=5, random_state=0)
    labels = flip(y, rate, 5)
    audit, wrong = audit_labels(X, labels), labels != y
    low, high = audit.noise_rate_interval
    assert low <= wrong.mean() <= high < low + 0.08
    plan = audit.review_plan([20, 500, 2000])
    found = np.cumsum(wrong[audit.most_suspect(2000).index])[plan.index - 1]
    assert (plan["low"] <= found).all()
    assert (found <= plan["high"]).all()
    assert f"range {low:.1%} to {high:.1%}" in repr(audit).splitlines()[0]
    assert audit.assumption in audit._repr_html_()


def test_mistakes_on_hard_rows_are_flagged_though_the_confident_rows_are_clean():
    rng = np.random.RandomState(0)
    true, hard = rng.randint(6, size=8000), rng.rand(8000) < 0.1
    rival = (true + rng.randint(1, 6, 8000)) % 6
    logits = 9 * np.eye(6)[true] + np.where(hard, 7, 0)[:, None] * np.eye(6)[rival]
    labels = np.where(hard & (rng.rand(8000) < 0.12), rival, true)
    audit = audit_labels(
        None, labels, pred_probs=softmax(logits + rng.normal(0, 0.3, (8000, 6)), 1)
    )
    flagged, wrong = audit.table["flagged"], labels != true
    assert flagged[wrong].mean() > 0.6
    assert wrong[flagged].mean() > 0.9
    assert wrong.mean() <= audit.noise_rate_interval[1]


def test_a_plateau_raises_the_odds_of_flipped_labels_and_not_of_overlapping_ones(monkeypatch):
    """The two kinds of table have about as many labels that the model disagrees with."""

    def fits(slope, rate):
        for seed in range(6):
            _, y, chances = outcomes(6000, slope, seed=seed)
            labels = y ^ (np.random.RandomState(100 + seed).rand(len(y)) < rate)
            # A linear fit to the labels, which has not learnt where they level off.
            score = np.log(chances[:, 1] / chances[:, 0])
            second = np.polyval(np.polyfit(score, labels, 1), score).clip(0, 1)
            yield noise_fitting.fit_noise_model(np.column_stack([1 - second, second]), labels, None)

    flipped, overlapping = list(fits(4, 0.3)), list(fits(0.8, 0))
    assert np.mean([model.odds_scales for model in flipped]) > 1.1
    assert np.mean([model.odds_scales for model in overlapping]) < 1
    monkeypatch.setattr(noise_fitting, "MAX_PLATEAU_FACTOR", 1)
    for model, without in zip(flipped, fits(4, 0.3), strict=True):
        assert np.array_equal(model.matrix, without.matrix)


def test_a_rare_grade_is_neither_flagged_whole_nor_erased():
    rng = np.random.RandomState(0)
    X = rng.normal(size=(6000, 3))
    y = np.digitize(X[:, 0] + 0.9 * rng.normal(size=6000), [-1, -0.2, 0.6, 1.4, 2.2])
    audit = audit_labels(X, y)
    assert audit.table["flagged"].groupby(y).mean().max() < 0.3
    assert 5 in audit.model.predict(X)


def test_the_smaller_of_two_classes_that_look_alike_is_not_flagged_whole():
    rng = np.random.RandomState(0)
    X = rng.normal(size=(900, 3))
    y = np.digitize(X[:, 0] + 0.7 * rng.normal(size=900), [-0.5, 0.6])
    y[(y == 0) & (rng.rand(900) < 0.4)] = 3
    audit = audit_labels(X, y)
    assert audit.table["flagged"].groupby(y).mean().max() < 0.75


def test_confident_counts_match_a_known_matrix_whatever_the_row_order_or_weights():
    rng, matrix = np.random.RandomState(0), np.array([[0.7, 0.3, 0], [0, 1, 0], [0.1, 0.1, 0.8]])
    true = rng.randint(3, size=40_000)
    labels = relabel(true, matrix)
    # Sorted by label, with every score tied; and half of label 1 stands for all of it.
    rows = np.argsort(labels)
    rows = rows[(labels[rows] != 1) | (rows % 2 == 0)]
    weights = 1.0 + (labels[rows] == 1)
    counts = ConfidentCounts.count(30 * np.eye(3)[true[rows]], labels[rows], weights)
    expected = matrix - np.diag(np.diag(matrix))
    assert counts.mislabelled / counts.rows[:, None] == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize("seed", range(4))
def test_features_of_pure_noise_are_said_to_be_useless(seed):
    rng = np.random.RandomState(seed)
    audit = audit_labels(rng.normal(size=(250, 8)), rng.randint(2, size=250))
    assert audit.n_flagged == 0
    assert repr(audit).startswith("The features cannot judge these labels: 0.0% to ")
    assert audit.noise_rate_interval[1] > 0.45
    assert audit.noise_rate > 0.05


def test_an_audit_that_ran_out_of_time_says_so_and_invents_no_noise(monkeypatch, tmp_path):
    clock = itertools.count()
    monkeypatch.setattr(candidates.time, "monotonic", lambda: next(clock))
    X = np.random.RandomState(0).normal(size=(3000, 300))
    audit = audit_labels(X, flip(1 * (X[:, :6].sum(axis=1) > 0), 0.2), time_limit=1e-9)
    assert audit.model.timed_out_
    assert audit.n_flagged == audit.noise_rate_interval[0] == 0
    assert repr(audit).startswith("Time ran out")
    audit.to_html(tmp_path / "page.html")
    assert "Time ran out" in (tmp_path / "page.html").read_text("utf-8").partition("</header>")[0]


def test_a_time_limit_drops_models_that_would_vote_too_slowly(monkeypatch):
    def voting_seconds(job, candidate, n_rows):
        return 1e-6 if isinstance(candidate, candidates.Forest) else 1e6

    monkeypatch.setattr("gpu_ensembles.training.pool.robust.STACKING_ROWS", 300)
    monkeypatch.setattr("gpu_ensembles.training.pool.selection._voting_seconds", voting_seconds)
    X, y = make_twonorm(900, 4, random_state=0)
    y ^= X[:, 0] > 1.5
    unlimited, limited = (
        RobustClassifier(time_limit=limit, random_state=0).fit(X, y) for limit in (None, 1e5)
    )
    assert not all("forest" in name for name in unlimited.composition_)
    assert all("forest" in name for name in limited.composition_)


def test_classes_that_the_scored_sample_hardly_holds_are_still_checked(monkeypatch):
    monkeypatch.setattr("gpu_ensembles.training.scoring.SCORED_CELLS", 300 * 400)
    true = np.arange(3000) % 300
    labels = flip(true, 0.1, 300)
    audit = audit_labels(None, labels, pred_probs=0.9 * np.eye(300)[true] + 0.1 / 300)
    assert audit.unchecked_classes == []
    assert (audit.table["flagged"] == (labels != true)).mean() > 0.99


def test_a_nearly_constant_candidate_does_not_push_out_the_others():
    rng = np.random.RandomState(0)
    first, second = rng.rand(2, 3000)
    labels = 1 * (rng.rand(3000) < 0.5 * first + 0.5 * second)
    columns = first, 0.1 + 0.002 * second
    all_counts = [(np.stack([1 - p, p], axis=1) * VOTE).astype(np.uint32) for p in columns]
    weights, contributions = stack(all_counts, labels, np.ones(3000))
    assert weights[0] == pytest.approx(0.5, abs=0.1)
    assert contributions[0] > 0.5


@pytest.mark.parametrize("seed", range(3))
def test_the_pool_ranks_a_rare_class_as_well_as_the_true_model_does(seed):
    X, y, _ = outcomes(9000, 1, -2.5, seed)
    ours, plain = (
        model.fit(X[:3000], y[:3000]).predict_proba(X[3000:])[:, 1]
        for model in (RobustClassifier(random_state=0), LogisticRegression())
    )
    assert roc_auc_score(y[3000:], ours) > roc_auc_score(y[3000:], plain) - 0.02


def test_labels_that_are_facts_get_no_flags_and_no_correction(flipped):
    X, labels, X_test, *_ = flipped
    audit = audit_labels(X, labels, noise=0)
    assert (audit.n_flagged, audit.noise_rate, audit.noise_rate_interval) == (0, 0, (0, 0))
    assert repr(audit).startswith("As you stated, 0.0%")
    assert np.array_equal(audit.model.noise_matrix_, np.eye(2))
    probabilities = audit.model.predict_proba(X_test)
    assert probabilities == pytest.approx(audit.model.predict_observed_proba(X_test))
    assert np.median(probabilities.max(axis=1)) < 0.85


@pytest.mark.parametrize("rate", [0.05, 0.2, 0.3])
def test_a_known_rate_is_obeyed(flipped, rate):
    audit = audit_labels(*flipped[:2], noise=rate)
    assert audit.noise_rate_interval == (rate, rate) == (audit.noise_rate,) * 2
    assert audit.table["p_wrong"].mean() == pytest.approx(rate, abs=0.002)
    assert 1 - np.diag(audit.model.noise_matrix_).mean() == pytest.approx(rate, abs=0.02)


def test_a_known_matrix_gives_bayes_rule_even_where_classes_overlap():
    _, y, chances = outcomes(20_000, 1.2)
    matrix = np.array([[0.65, 0.35], [0.05, 0.95]])
    labels, names = relabel(y, matrix), np.array(["no", "yes"])
    audit = audit_labels(None, names[labels], pred_probs=chances @ matrix, noise=matrix)
    joint = chances * matrix.T[labels]
    exact = 1 - joint[np.arange(len(y)), labels] / joint.sum(axis=1)
    assert np.abs(audit.table["p_wrong"] - exact).mean() < 0.015
    low, high = audit.noise_rate_interval
    assert low <= (labels != y).mean() <= high < low + 0.03
    shuffled = pd.DataFrame(matrix, names, names).iloc[::-1]
    same = audit_labels(None, names[labels], pred_probs=chances @ matrix, noise=shuffled)
    assert same.table.equals(audit.table)


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        (20, "a rate from 0"),
        (True, "a rate from 0"),
        ("high", "a rate from 0"),
        (None, "a rate from 0"),
        (0.5, "below 0.5"),
        ([[0.7, 0.1], [0.3, 0.9]], "transposed"),
        ([[0.5, 0.5], [0.5, 0.5]], "no two classes alike"),
        (np.eye(3), "3 rows for 2 classes"),
        (pd.DataFrame(np.eye(2), ["a", "b"], ["a", "b"]), "lack 0"),
    ],
    ids=str,
)
def test_impossible_noise_is_refused(flipped, noise, message):
    with pytest.raises(ValueError, match=message):
        RobustClassifier(noise=noise).fit(*flipped[:2])


def test_observed_probabilities_fit_noisy_labels_and_true_ones_fit_the_truth(flipped):
    X, labels, X_test, y_test, _ = flipped
    model = RobustClassifier(random_state=0).fit(X, labels)
    true, observed = model.predict_proba(X_test), model.predict_observed_proba(X_test)
    assert observed == pytest.approx(true @ model.noise_matrix_)
    noisy = flip(y_test, 0.2)
    assert log_loss(noisy, observed) < 0.55 < log_loss(noisy, true)
    assert log_loss(y_test, true) < 0.12 < log_loss(y_test, observed)


def test_class_weights_move_predictions_and_leave_the_noise_alone(tmp_path):
    X, y, _ = outcomes(4000, 1.5, -2.5)
    noise = pd.DataFrame([[0.99, 0.01], [0.02, 0.98]])
    plain, heavy, balanced = (
        RobustClassifier(noise=noise, class_weight=weight, random_state=0).fit(X[:2000], y[:2000])
        for weight in (None, {1: 5}, "balanced")
    )
    odds = (np.divide(*model.predict_proba(X).T[::-1]) for model in (heavy, plain))
    assert np.divide(*odds) == pytest.approx(5, rel=1e-3)
    assert heavy.predict_observed_proba(X) == pytest.approx(plain.predict_observed_proba(X))
    predicted = balanced.predict(X[2000:])
    assert recall_score(y[2000:], predicted, average=None) == pytest.approx(0.74, abs=0.08)
    save(balanced, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert np.array_equal(loaded.predict(X[2000:]), predicted)
    assert loaded.noise.equals(noise)


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    n_rows=st.sampled_from([2, 7, 60, 500]),
    n_classes=st.sampled_from([2, 3, 9]),
    skill=st.sampled_from([0, 1, 4, 1000]),
    noise=st.sampled_from(["auto", 0, 0.1, 0.45]),
)
def test_every_claim_agrees_with_the_others(seed, n_rows, n_classes, skill, noise):
    rng = np.random.RandomState(seed)
    true = np.append([0, 1], rng.choice(n_classes, n_rows - 2, p=rng.dirichlet([1] * n_classes)))
    true = np.unique(true, return_inverse=True)[1]
    identity = np.eye(true.max() + 1)
    guesses = np.where(rng.rand(n_rows) < 0.2, rng.permutation(true), true)
    scores = softmax(skill * identity[guesses] + rng.normal(size=identity[true].shape), axis=1)
    audit = audit_labels(None, true, pred_probs=scores, noise=noise)
    table, (low, high), plan = audit.table, audit.noise_rate_interval, audit.review_plan()
    assert 0 <= low <= audit.noise_rate <= high <= 1
    assert table["p_wrong"].between(0, 1).all()
    assert not table["flagged"][table["given"].isin(audit.unchecked_classes)].any()
    assert plan["expected_wrong"].between(plan["low"], plan["high"]).all()
    assert (plan["high"] <= plan.index).all()
    assert audit.noise_matrix.sum(axis=1).to_numpy() == pytest.approx(1)
    json.dumps([low, high, audit.noise_rate, audit.caveat], allow_nan=False)
