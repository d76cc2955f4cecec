import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import cohen_kappa_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import gpu_ensembles as ge
from gpu_ensembles import analysis
from gpu_ensembles.datasets import make_twonorm, make_waveform

NAMES = np.array(["ash", "birch", "cedar"])
X, Y = make_waveform(300, random_state=0)
TRAIN, TEST = (X[:100], NAMES[Y[:100]]), (X[100:], NAMES[Y[100:]])


def forest(n_trees=15, **options):
    return ge.SubsampledForestClassifier(n_trees, sampling_rate=0.5, random_state=0, **options)


def test_the_modules_load_on_first_use_and_without_matplotlib():
    code = (
        "import sys, gpu_ensembles as ge; assert 'numpy' not in sys.modules; "
        "ge.datasets.flip_labels, ge.analysis.MarginDisplay; assert 'matplotlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_margins_count_the_trees_votes():
    model = RandomForestClassifier(9, random_state=0).fit(*TRAIN)
    predictions = np.array([tree.predict(TEST[0]) for tree in model.estimators_]).T
    expected = [
        np.mean(row == label) - max(np.mean(row == other) for other in {0, 1, 2} - {label})
        for row, label in zip(predictions, Y[100:], strict=True)
    ]
    np.testing.assert_allclose(analysis.margins(model, *TEST), expected, atol=1e-12)


def test_margins_out_of_bag_and_of_unseen_labels():
    model = forest(2, oob_score=True).fit(*TRAIN)
    unvoted = np.isnan(model.oob_decision_function_[:, 0])
    assert unvoted.any()
    np.testing.assert_array_equal(np.isnan(analysis.margins(model, None, TRAIN[1])), unvoted)
    assert analysis.margins(model, X[:2], ["oak", "ash"])[0] == -model.vote_fractions(X[:1]).max()
    with pytest.raises(ValueError, match="None of the labels"):
        analysis.margins(model, X, Y)
    with pytest.raises(ValueError, match="oob_score=True"):
        analysis.margins(forest().fit(*TRAIN), None, TRAIN[1])


def test_arrays_on_a_gpu_give_the_same_numbers(cupy):
    model, on_gpu = forest(3).fit(X, Y), (cupy.asarray(X[:20]), cupy.asarray(Y[:20]))
    for measure in (analysis.margins, analysis.error_by_size):
        np.testing.assert_array_equal(measure(model, *on_gpu), measure(model, X[:20], Y[:20]))


def test_condorcet_error():
    # Dietterich's example: 21 voters who are each wrong 30% of the time.
    assert analysis.condorcet_error(21, 0.3) == pytest.approx(0.026, abs=5e-4)
    for n in (1, 4, 5):
        wrong = np.array(list(product([0, 1], repeat=n))).sum(axis=1)
        expected = 0.2**wrong * 0.8 ** (n - wrong) @ (np.sign(wrong - n / 2) + 1) / 2
        assert analysis.condorcet_error(n, 0.2) == pytest.approx(expected)
    np.testing.assert_allclose(analysis.condorcet_error([[2], [7]], [0, 0.5, 1]), [[0, 0.5, 1]] * 2)
    for arguments in ((0, 0.1), (2.5, 0.1), (3, 30)):
        with pytest.raises(ValueError, match="must be"):
            analysis.condorcet_error(*arguments)


def test_error_by_size_is_that_of_smaller_ensembles():
    errors = analysis.error_by_size(forest().fit(*TRAIN), *TEST, sizes=[1, 4, 15])
    for size, error in errors.items():
        assert error == pytest.approx(1 - forest(size).fit(*TRAIN).score(*TEST))
    boosted = ge.AdaBoostClassifier(12, random_state=0).fit(*TRAIN)
    staged = [np.mean(stage != TEST[1]) for stage in boosted.staged_predict(TEST[0])]
    np.testing.assert_allclose(analysis.error_by_size(boosted, *TEST, range(1, 13)), staged)


@pytest.mark.parametrize(
    "model",
    [
        ge.SubsampledBaggingClassifier(DecisionTreeClassifier(), 4, sampling_rate=0.5),
        ge.HeterogeneousEnsembleClassifier([forest(), ge.SVMEnsembleClassifier(C=1, gamma=0.1)], 8),
        ge.CleansedClassifier(threshold=0.8, n_folds=None, n_estimators=6, sampling_rate=0.5),
        ge.RobustClassifier(),
        ge.BayesianVotingClassifier(n_estimators=5),
        ge.ClassSwitchingClassifier(n_estimators=5),
        ge.CommitteeClassifier(n_estimators=5),
        ge.OutputCodeClassifier(n_estimators=5),
        ge.RotationForestClassifier(n_estimators=5),
    ],
    ids=lambda model: type(model).__name__,
)
def test_any_of_our_models_can_be_taken_apart(model):
    model = clone(model).set_params(random_state=0).fit(*TRAIN)
    before = model.predict(X)
    errors = analysis.error_by_size(model, *TEST)
    assert errors.index[0] == 1
    assert errors.iloc[-1] == pytest.approx(1 - model.score(*TEST))
    if isinstance(model, ge.OutputCodeClassifier):
        with pytest.raises(TypeError, match="group of classes"):
            analysis.member_predictions(model, X)
    else:
        assert analysis.member_predictions(model, X, 3).shape == (3, len(X))
    np.testing.assert_array_equal(model.predict(X), before)


def test_members_predictions_add_up_to_the_vote():
    model = forest().fit(*TRAIN)
    votes = (analysis.member_predictions(model, X)[:, :, None] == NAMES).mean(axis=0)
    np.testing.assert_allclose(votes, model.vote_fractions(X))
    with pytest.raises(TypeError, match="of this library"):
        analysis.member_predictions(KNeighborsClassifier().fit(*TRAIN), X)


def test_pairwise_diversity():
    predictions = analysis.member_predictions(forest(4).fit(*TRAIN), TEST[0])
    pairs = analysis.pairwise_diversity([*predictions, predictions[0]], TEST[1])
    assert len(pairs) == 10
    assert pairs.loc[(0, 4), ["disagreement", "kappa", "q"]].tolist() == pytest.approx([0, 1, 1])
    one, other = predictions[[1, 3]]
    (neither, only_other), (only_one, both) = pd.crosstab(one != TEST[1], other != TEST[1]).values
    odds = neither * both / (only_one * only_other)
    assert pairs.loc[1, 3].to_dict() == pytest.approx(
        {
            "error": np.mean(predictions[[1, 3]] != TEST[1]),
            "disagreement": np.mean(one != other),
            "double_fault": both / len(one),
            "kappa": cohen_kappa_score(one, other),
            "q": (odds - 1) / (odds + 1),
        }
    )


class Guesser(ClassifierMixin, BaseEstimator):
    """Answers 0, 1 or 2 with chances of 0.6, 0.3 and 0.1."""

    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.random.RandomState(self.random_state).choice(3, len(X), p=[0.6, 0.3, 0.1])


def test_bias_and_variance_of_a_known_guesser():
    parts = analysis.bias_variance(Guesser(), X, Y, X, np.arange(300) % 2, n_runs=100)
    assert parts == pytest.approx((0.55, 0.5, 0.4, 0.2, 0.15), abs=0.01)
    assert parts.error == pytest.approx(
        parts.bias + parts.harmful_variance - parts.helpful_variance
    )


def test_wrong_labels_add_variance():
    data = *make_twonorm(400, random_state=0), *make_twonorm(200, random_state=1)
    clean, noisy = (
        analysis.bias_variance(KNeighborsClassifier(1), *data, n_runs=8, noise=noise)
        for noise in (0, 0.3)
    )
    assert noisy.variance > 2 * clean.variance


def test_rows_that_cannot_be_used_are_explained():
    model = ge.OutputCodeClassifier(n_estimators=15, random_state=0).fit(X, Y)
    with pytest.raises(ValueError, match="has no out-of-bag votes; give X"):
        analysis.margins(model, None, Y)
    with pytest.raises(ValueError, match="only for the whole model"):
        analysis.error_by_size(model, None, Y)
    with pytest.raises(TypeError, match="X is sparse"):
        analysis.error_by_size(model, sparse.csr_array(X), Y)
    with pytest.raises(TypeError, match="X is sparse"):
        analysis.bias_variance(model, X, Y, sparse.csr_array(X), Y)


def test_a_run_that_draws_one_class_says_so():
    rare = np.arange(len(X)) == 0
    with pytest.raises(ValueError, match="A run drew 150 rows of one class"):
        analysis.bias_variance(forest(), X, rare, X, rare)
