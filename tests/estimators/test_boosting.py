import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import ensemble
from sklearn.datasets import load_digits, make_classification
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from gpu_ensembles import (
    AdaBoostClassifier,
    SubsampledForestClassifier,
    VoteBoostingClassifier,
    load,
    save,
)
from gpu_ensembles.datasets import make_twonorm
from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.learners.trees.nodes import LEAF
from gpu_ensembles.learners.trees.pruning import prune
from gpu_ensembles.training import scoring
from gpu_ensembles.training.emphasis import BetaEmphasis, Exponentiator, fixed_log
from gpu_ensembles.training.folds import NO_FOLD, assign_folds
from gpu_ensembles.training.tuning.shape_choice import SHAPES
from tests.devices import assert_same_arrays, emulator, open_device


def weights_after(predictions, shapes, n_classes, device_name="cpu", priors=None):
    """Normalised weights [shape, row] after the rounds of `predictions` [round, row]."""
    priors = np.ones(predictions.shape[1]) if priors is None else priors
    with open_device(device_name) as device:
        priors = device.put(np.tile(fixed_log(priors), (len(shapes), 1)))
        emphasis = BetaEmphasis(device, shapes, priors, n_classes, len(predictions))
        for choice in predictions.astype(np.int16):
            emphasis.update(device.put(np.tile(choice, (len(shapes), 1))))
        weights = to_host(Exponentiator(device)(emphasis.log_weights))
    return weights / weights.sum(axis=1, keepdims=True)


def test_weights_are_the_beta_density_of_a_worked_tally(device_name):
    predictions = np.array([[1, 1, 1, 0, 0], [1, 1, 0, 0, 0], [1, 0, 1, 1, 0], [1, 1, 0, 0, 0]])
    shapes, p = [0.25, 1, 2.5, 10], (np.array([4, 3, 2, 1, 0]) + 1) / (4 + 2)
    for shape, weights in zip(
        shapes, weights_after(predictions, shapes, 2, device_name), strict=True
    ):
        density = stats.beta.pdf(p, shape, shape)
        assert weights == pytest.approx(density / density.sum(), rel=3e-4)


@settings(max_examples=30)
@given(seed=st.integers(0, 10**6), n_classes=st.integers(2, 6), shape=st.floats(0.05, 12))
def test_the_two_leading_classes_and_the_users_weights_count(device_name, seed, n_classes, shape):
    rng = np.random.RandomState(seed)
    predictions, priors = rng.randint(n_classes, size=(rng.randint(1, 30), 20)), rng.rand(20)
    priors[0] = 0
    second, first = np.sort([np.bincount(row, minlength=n_classes) for row in predictions.T]).T[-2:]
    density = priors * stats.beta.pdf((first + 1) / (first + second + 2), shape, shape)
    weights = weights_after(predictions, [shape], n_classes, device_name, priors)[0]
    assert weights == pytest.approx(density / density.sum(), rel=1e-3, abs=1e-9)
    assert weights[0] == 0


@pytest.mark.parametrize("probabilities", [[0, 0.01, 0.3, 0.5, 1], [0, 0, 1, 1, 1]])
def test_weights_stay_usable_over_5000_rounds(probabilities):
    predictions, shapes = np.arange(5000)[:, None] < 5000 * np.array(probabilities), [0.05, 100]
    p = (predictions.sum(axis=0) + 1) / 5002
    for shape, weights in zip(shapes, weights_after(predictions, shapes, 2), strict=True):
        logs = stats.beta.logpdf(p, shape, shape)
        density = np.exp(logs - logs.max())
        assert weights == pytest.approx(density / density.sum(), rel=1e-3, abs=1e-9)


def test_shape_one_is_a_random_forest(noisy_table):
    X, y = noisy_table[:2]
    boosted = VoteBoostingClassifier(12, shape=1, random_state=0).fit(X, y)
    forest = SubsampledForestClassifier(12, sampling_rate=1, random_state=0).fit(X, y)
    assert np.ptp(boosted.row_weights_) == 0
    assert_same_arrays(boosted.model_.members.nodes, forest.model_.members.nodes)


def test_given_the_votes_the_labels_do_not_matter(noisy_table):
    X, y = noisy_table[:2]
    fitted = VoteBoostingClassifier(15, shape=3, random_state=0).fit(X, y)
    density = stats.beta.pdf((15 * fitted.vote_fractions(X)[:, 1] + 1) / 17, 3, 3)
    assert fitted.row_weights_ == pytest.approx(density / density.sum(), rel=3e-4)


def test_the_chosen_shape_falls_as_noise_rises():
    def log_shape(noise, seed):
        X, y = make_twonorm(300, random_state=seed)
        y = y ^ (np.random.RandomState(seed).rand(300) < noise)
        return np.log(VoteBoostingClassifier(60, random_state=seed).fit(X, y).shape_)

    clean, noisy, noisier = (
        np.mean([log_shape(n, seed) for seed in range(6)]) for n in (0, 0.15, 0.3)
    )
    assert clean > noisy > noisier


def test_auto_boosts_a_short_table_on_the_cpu(cupy, monkeypatch):
    monkeypatch.setattr("gpu_ensembles.device.choice.GPU_WORTHWHILE_WORK", 1)
    monkeypatch.setattr("gpu_ensembles.training.boosting.MIN_GPU_ROWS", 50)
    X, y = make_twonorm(50, 2, random_state=0)
    assert AdaBoostClassifier(2).fit(X[:49], y[:49]).device_ == "cpu"
    assert AdaBoostClassifier(2).fit(X, y).device_ != "cpu"


@pytest.mark.parametrize("scored_rows", [100_000, 700])
def test_the_shapes_are_scored_on_unseen_groups(monkeypatch, scored_rows):
    monkeypatch.setattr(scoring, "SCORED_ROWS", scored_rows)
    monkeypatch.setattr(scoring, "RARE_ROWS", 10)
    rng, groups = np.random.RandomState(0), np.repeat(np.arange(150), 8)
    X, y = rng.rand(150, 4)[groups], rng.randint(2, size=150)[groups]
    model = VoteBoostingClassifier(10, random_state=0)
    assert model.fit(X, y).shape_scores_[1] > 0.9
    assert max(model.fit(X, y, groups=groups).shape_scores_.values()) < 0.65
    assert list(model.shape_scores_) == sorted(SHAPES)


def test_folds_are_even_within_classes_and_skip_absent_rows():
    labels, weights = np.arange(103) % 2, np.arange(103) >= 3
    folds = assign_folds(labels, weights, None, 5, 0)
    assert (folds[:3] == NO_FOLD).all()
    assert (np.bincount(folds[3:] * 2 + labels[3:]) == 10).all()


def test_emphasis_makes_stumps_stronger():
    X, y = make_twonorm(3000, random_state=0)
    bagged, boosted = (
        VoteBoostingClassifier(100, shape=shape, member="stump", random_state=0).fit(
            X[:1000], y[:1000]
        )
        for shape in (1, 10)
    )
    assert np.diff(boosted.model_.members.node_offsets).max() == 3
    assert boosted.score(X[1000:], y[1000:]) > bagged.score(X[1000:], y[1000:]) + 0.03


def test_a_pruned_tree_is_smaller_and_better_on_noisy_labels(noisy_table):
    X, y, X_test, y_test = noisy_table
    full, pruned = (
        [
            VoteBoostingClassifier(1, shape=1, member=member, random_state=s).fit(X, y)
            for s in range(8)
        ]
        for member in ("cart", "pruned_cart")
    )
    sizes, scores = zip(
        *[
            np.mean(
                [(len(m.model_.members.nodes), m.score(X_test, y_test)) for m in models], axis=0
            )
            for models in (full, pruned)
        ],
        strict=True,
    )
    assert sizes[1] < sizes[0] / 3
    assert scores[1] > scores[0] + 0.05


def test_pruning_keeps_the_split_that_held_out_rows_confirm():
    nodes = np.array([[5, 1], [LEAF, 0], [1 << 8, 3], [LEAF, 1], [LEAF, 0]], np.int32)
    weights = np.zeros((5, 2, 2), np.int32)
    weights[1], weights[3], weights[4] = [[9, 0], [4, 0]], [[0, 8], [0, 3]], [[1, 0], [0, 2]]
    tree = prune(nodes, weights, 2)
    tree.check(2, 2)
    assert tree.nodes.tolist() == [[5, 1], [LEAF, 2], [LEAF, 3]]
    assert tree.probabilities / 2**15 == pytest.approx(
        np.array([[1, 0], [1 / 14, 13 / 14]]), abs=1e-4
    )
    assert tree.gains[1] == 0


@pytest.mark.parametrize(
    "model",
    [
        VoteBoostingClassifier(8, shape=5),
        VoteBoostingClassifier(2),
        VoteBoostingClassifier(4, shape=0.3, member="pruned_cart"),
        AdaBoostClassifier(8),
    ],
    ids=repr,
)
def test_both_devices_give_the_same_model(cupy, model):
    X, y = make_classification(200, 6, n_informative=4, n_classes=3, flip_y=0.2, random_state=0)
    weights, results = np.arange(200) % 4, []
    for device in ("cpu", "cuda"):
        model.set_params(device=device, random_state=0).fit(X, y, weights)
        results.append(
            (model.model_, model.row_weights_, model.predict_proba(X), *model.staged_predict(X))
        )
    assert_same_arrays(*results)


@pytest.mark.parametrize("model", [VoteBoostingClassifier(shape=2), AdaBoostClassifier()], ids=repr)
def test_no_rows_cross_to_the_host_between_rounds(model):
    X, y = make_twonorm(4000, 4, random_state=0)
    moved = []
    for n_rounds in (1, 3):
        with emulator() as cupy:
            model.set_params(n_estimators=n_rounds, max_depth=2, device="cuda").fit(X, y)
            moved.append(cupy.transfers.to_host + cupy.transfers.to_device)
    # Each round uploads the table of column orders, whatever the number of rows.
    assert (moved[1] - moved[0]) / 2 < 256 * 4 * 4 + len(y) / 4


@pytest.mark.parametrize("kind", [VoteBoostingClassifier, AdaBoostClassifier])
def test_stages_are_the_shorter_models_and_a_model_can_be_saved(noisy_table, kind, tmp_path):
    X, y = noisy_table[0], np.array(["no", "yes"])[noisy_table[1]]
    options = {"random_state": 0} | ({"shape": 2} if kind is VoteBoostingClassifier else {})
    save(kind(9, **options).fit(X, y), tmp_path / "model")
    model = load(tmp_path / "model")
    stages = list(model.staged_predict(X))
    assert np.array_equal(stages[4], kind(5, **options).fit(X, y).predict(X))
    assert np.array_equal(stages[-1], model.predict(X))
    assert np.array_equal(list(model.staged_predict_proba(X))[-1], model.predict_proba(X))


@pytest.mark.parametrize("kind", [VoteBoostingClassifier, AdaBoostClassifier])
@pytest.mark.parametrize("options", [{"estimator": GaussianNB()}, {"engine": "sklearn"}], ids=repr)
def test_other_learners_can_be_members(kind, options):
    X, y = make_twonorm(600, random_state=0)
    fitted = kind(12, random_state=0, **options).fit(X[:200], y[:200])
    assert fitted.engine_ == "sklearn"
    assert fitted.score(X[200:], y[200:]) > 0.85


def test_adaboost_follows_the_samme_recurrence():
    X, y = load_digits(return_X_y=True)
    fitted = AdaBoostClassifier(12, learning_rate=0.7, random_state=0).fit(X, y)
    with open_device("cpu") as cpu:
        predictions = fitted.model_.members.predictions(
            cpu, fitted.model_.transformer.transform(cpu, X)
        )
    weights, vote_counts = np.full(len(y), 1 / len(y)), np.zeros((len(y), 10))
    for choice, vote in zip(predictions, fitted.estimator_weights_, strict=True):
        error = weights[choice != y].sum()
        assert vote == pytest.approx(0.7 * np.log((1 - error) / error * 9), rel=1e-3)
        weights *= np.exp(vote * (choice != y))
        weights /= weights.sum()
        vote_counts[np.arange(len(y)), choice] += vote
    assert fitted.row_weights_ == pytest.approx(weights, rel=1e-3)
    assert fitted.predict_proba(X) == pytest.approx(
        vote_counts / vote_counts.sum(axis=1)[:, None], abs=1e-6
    )


def test_adaboost_is_as_accurate_as_scikit_learns():
    X, y = load_digits(return_X_y=True)
    peer = ensemble.AdaBoostClassifier(DecisionTreeClassifier(max_depth=3), n_estimators=100)
    ours, theirs = (
        model.set_params(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2])
        for model in (AdaBoostClassifier(100), peer)
    )
    assert ours > theirs - 0.015


def test_adaboost_survives_flawless_and_hopeless_members():
    y = np.arange(40) % 2
    flawless = AdaBoostClassifier(20, random_state=0).fit(y[:, None], y)
    assert np.isfinite(flawless.estimator_weights_).all()
    assert flawless.score(y[:, None], y) == 1
    hopeless = AdaBoostClassifier(100_000, random_state=0).fit(np.zeros((40, 1)), y)
    assert hopeless.estimator_errors_.tolist() == [0.5]
    assert hopeless.predict_proba([[0]]).sum() == 1


def test_adaboost_importances_count_each_member_by_its_vote():
    X, y = make_twonorm(300, random_state=0)
    model = AdaBoostClassifier(12, member="stump", random_state=0).fit(X, y)
    stumps = [model.model_.members.part(k, k + 1) for k in range(len(model.model_))]
    # Moving one column to its extremes changes the votes of only the stumps that split on it.
    low, high = (np.where(np.eye(20), value, 0) for value in (-99, 99))
    low, high = (model.model_.transformer.transform(Cpu(), rows) for rows in (low, high))
    used = np.vstack([s.predictions(Cpu(), low) != s.predictions(Cpu(), high) for s in stumps])
    assert used.sum(axis=1).tolist() == [1] * len(stumps)
    expected = model.estimator_weights_ @ used / model.estimator_weights_.sum()
    np.testing.assert_allclose(model.feature_importances_, expected, atol=1e-6)


def test_heavy_noise_gets_small_resamples_and_a_lower_error():
    X, y = make_twonorm(3600, 6, random_state=0)
    labels = y[:600] ^ (np.random.RandomState(0).rand(600) < 0.35)
    chosen, whole = (
        VoteBoostingClassifier(60, sampling_rate=rate, random_state=0).fit(X[:600], labels)
        for rate in ("auto", 1)
    )
    assert chosen.sampling_rate_ <= 0.35
    assert chosen.score(X[600:], y[600:]) > whole.score(X[600:], y[600:]) + 0.02
    given = VoteBoostingClassifier(
        60, shape=chosen.shape_, sampling_rate=chosen.sampling_rate_, random_state=0
    )
    assert np.array_equal(given.fit(X[:600], labels).predict_proba(X), chosen.predict_proba(X))


@pytest.mark.parametrize("option", [{"shape": 1}, {"member": "stump"}, {"max_depth": 3}], ids=str)
def test_a_given_shape_or_member_keeps_whole_resamples(option):
    X, y = make_twonorm(200, 4, random_state=0)
    y ^= np.random.RandomState(0).rand(200) < 0.35
    assert VoteBoostingClassifier(8, random_state=0, **option).fit(X, y).sampling_rate_ == 1


@pytest.mark.parametrize("rate", [0, 1.5, "small"])
def test_an_impossible_sampling_rate_is_refused(rate):
    with pytest.raises(ValueError, match="sampling_rate"):
        VoteBoostingClassifier(sampling_rate=rate).fit(*make_twonorm(20))
