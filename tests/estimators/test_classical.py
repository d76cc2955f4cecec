"""The defining property of each classical ensemble, against an independent reference."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn import multiclass
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_digits, make_classification
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from gpu_ensembles import (
    BayesianVotingClassifier,
    ClassSwitchingClassifier,
    CommitteeClassifier,
    OutputCodeClassifier,
    RotationForestClassifier,
    SubsampledBaggingClassifier,
)
from gpu_ensembles.datasets import make_twonorm
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.estimators.bayesian_voting import choose_temperature
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.learners.rotation import principal_axes
from gpu_ensembles.learners.trees.nodes import LEAF

X, Y = make_classification(600, 8, n_informative=6, n_classes=4, random_state=0)
# Each row's number, and a column that tells apart the rows which share a bin.
NUMBERED = np.column_stack([np.arange(600.0), np.arange(600) % 25])


class Recorder(ClassifierMixin, BaseEstimator):
    """Keeps the rows of NUMBERED that it was fitted on."""

    def fit(self, X, y):
        self.rows_, self.classes_ = X[:, 0].astype(int), np.unique(y)
        return self

    def predict(self, X):
        return np.isin(X[:, 0], self.rows_).astype(int)


def choices_of(model, X):
    features = model.model_.transformer.transform(Cpu(), model._encode(X))
    return model.model_.members.predictions(Cpu(), features)


def test_labels_are_switched_evenly_and_independently():
    # A full tree repeats its training labels, so its choices show what it was given.
    model = ClassSwitchingClassifier(n_estimators=200, random_state=0).fit(NUMBERED, Y)
    given = choices_of(model, NUMBERED)
    assert model.switch_rate_ == pytest.approx(0.45)
    for label in range(4):
        counts = np.bincount(given[:, label == Y].ravel())
        expected = np.where(np.arange(4) == label, 0.55, 0.15) * counts.sum()
        assert stats.chisquare(counts, expected).pvalue > 1e-3
    for axis, n_trials in enumerate(given.shape):
        variance = (given != Y).sum(axis=axis).var()
        assert variance == pytest.approx(n_trials * 0.45 * 0.55, rel=0.3)


def test_the_switch_rate_is_bounded_by_the_classes_that_have_weight():
    model = ClassSwitchingClassifier(n_estimators=3, switch_rate=0.5)
    model.fit(X, Y)
    with pytest.raises(ValueError, match=r"2 classes switch_rate must be below 0\.5"):
        model.fit(X, Y, sample_weight=Y < 2)


def test_axes_are_each_groups_principal_components():
    rows = X @ np.random.RandomState(0).randn(8, 8)
    sources, axes = principal_axes(rows, np.uint64(7), 3)
    assert sorted([*sources[0], *sources[3], *sources[6, :2]]) == list(range(8))
    for first, width in (0, 3), (3, 3), (6, 2):
        expected = PCA().fit(rows[:, sources[first, :width]]).components_[::-1]
        found = axes[first : first + width, :width]
        assert abs(found @ expected.T) == pytest.approx(np.eye(width), abs=1e-5)
    assert not axes[6:, 2].any()


@pytest.mark.parametrize("group_size", [1, 3, 50])
def test_each_tree_learns_the_whole_table_in_its_own_rotation(group_size):
    model = RotationForestClassifier(4, group_size=group_size, random_state=0).fit(X, Y)
    forest = model.model_.members
    assert (choices_of(model, X) == Y).all()
    assert len({each.tobytes() for each in forest.sources}) == 4
    new = np.random.RandomState(0).randn(50, 8) * X.std(axis=0)
    features = model.model_.transformer.transform(Cpu(), new)
    for number, predictions in enumerate(choices_of(model, new)):
        tree, rotation = forest.part(number, number + 1), np.zeros((8, 8))
        np.add.at(rotation, (tree.sources[0], np.arange(8)[:, None]), tree.axes[0])
        assert rotation.T @ rotation == pytest.approx(np.eye(8), abs=1e-6)
        for row, choice in zip(features @ rotation, predictions, strict=True):
            node = 0
            while (rule := tree.trees.nodes[node, 0]) != LEAF:
                node = tree.trees.nodes[node, 1] + (row[rule >> 8] > tree.thresholds[node])
            assert tree.trees.nodes[node, 1] == choice


def test_rotation_beats_bagging_on_an_oblique_boundary():
    train, test = make_twonorm(300, random_state=0), make_twonorm(5000, random_state=1)
    rotated = RotationForestClassifier(50, random_state=0).fit(*train)
    bagged = SubsampledBaggingClassifier(None, 50, sampling_rate=1.0, random_state=0).fit(*train)
    assert rotated.score(*test) > max(0.955, bagged.score(*test) + 0.015)


def test_rotation_finds_a_small_class_in_a_tail():
    values = np.random.RandomState(0).randn(20_000, 1)
    rare = values[:, 0] > np.quantile(values, 0.9995)
    assert RotationForestClassifier(1).fit(values, rare).predict(values[rare]).mean() >= 0.9


@pytest.mark.parametrize("groups", [None, np.arange(600) % 37])
def test_each_row_is_left_out_by_exactly_one_member(groups):
    weights = np.arange(600) >= 20
    model = CommitteeClassifier(Recorder(), 5, oob_score=True, random_state=0)
    model.fit(NUMBERED, Y, weights, groups)
    seen = np.array([m.estimator.predict(NUMBERED) for m in model.model_.members.members])
    assert (seen.sum(axis=0) == 4 * weights).all()
    # A Recorder answers class 0 for a row that it never saw.
    assert (model.oob_decision_function_[:, 0] == 1).all()
    folds = seen.argmin(axis=0)[weights]
    if groups is None:
        assert np.ptp(stats.contingency.crosstab(Y[weights], folds).count, axis=1).max() <= 1
    else:
        assert len(set(zip(groups[weights], folds, strict=True))) == 37


def test_a_committee_shrinks_to_its_groups():
    groups = np.arange(600) % 3
    assert CommitteeClassifier().fit(X, Y, groups=groups).n_estimators_ == 3
    with pytest.raises(ValueError, match="Only one group"):
        CommitteeClassifier().fit(X, Y, groups == 0, groups)


def test_members_vote_for_every_class_of_their_group():
    model = OutputCodeClassifier(GaussianNB(), 12, random_state=0).fit(X[:400], Y[:400])
    assert (model.code_book_.sum(axis=0) == 2).all()
    votes = sum(
        GaussianNB().fit(X[:400], code[Y[:400]]).predict(X[400:])[:, None] == code
        for code in model.code_book_.T
    )
    assert model.vote_fractions(X[400:]) == pytest.approx(votes / 12)
    assert (model.predict(X[400:]) == votes.argmax(axis=1)).all()


def test_codes_correct_their_members_errors():
    X, y = load_digits(return_X_y=True)
    model = OutputCodeClassifier(n_estimators=60, random_state=0).fit(X[::2], y[::2])
    tree = DecisionTreeClassifier(random_state=0)
    peer = multiclass.OutputCodeClassifier(tree, code_size=6, random_state=0)
    error = 1 - model.score(X[1::2], y[1::2])
    assert error < 1 - peer.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) + 0.015
    member_error = 1 - model.vote_fractions(X[1::2])[np.arange(len(y) // 2), y[1::2]].mean()
    assert error < 0.6 * member_error
    with pytest.warns(UserWarning, match="can never be predicted"):
        OutputCodeClassifier(n_estimators=3).fit(X[:100], y[:100])


def test_probabilities_are_recovered_from_the_votes():
    coded = OutputCodeClassifier(n_estimators=3000, random_state=0).fit(NUMBERED[:5], range(5))
    coded, truth = coded.model_.members, np.array([[0.6, 0.3, 0.1, 0, 0], [0, 0, 0, 0, 1]])
    together = (coded.codes[:, :, None] == coded.codes[:, None]).sum(axis=0)
    assert coded.class_probabilities(VOTE * truth @ together) == pytest.approx(truth, abs=0.03)


def test_a_trees_evidence_is_the_product_of_its_predictions_one_row_at_a_time():
    model = BayesianVotingClassifier(None, 30, max_depth=2, smoothing=0.5, random_state=0)
    model.set_params(temperature=1).fit(X[:25], Y[:25])
    log_joint = model.log_likelihoods_ + model.log_priors_
    assert model.posteriors_ == pytest.approx(softmax(log_joint))
    trees, bins = model.model_.members, model.model_.transformer.transform(Cpu(), X[:25])
    assert len(trees) == len(log_joint)
    expected = np.zeros((25, 4))
    for number in range(len(trees)):
        nodes = trees.part(number, number + 1).nodes
        counts, leaves, log_likelihood = np.full((len(nodes), 4), 0.5), [], 0
        for row, label in zip(bins, Y[:25], strict=True):
            node = 0
            while (rule := nodes[node, 0]) != LEAF:
                node = nodes[node, 1] + (row[rule >> 8] > rule & 0xFF)
            log_likelihood += np.log(counts[node, label] / counts[node].sum())
            counts[node, label] += 1
            leaves.append(node)
        assert model.log_likelihoods_[number] == pytest.approx(log_likelihood)
        prior = np.where(nodes[:, 0] == LEAF, 1 / 2, 1 / 2 / 8).prod()
        assert np.exp(model.log_priors_[number]) == pytest.approx(prior)
        expected += model.posteriors_[number] * (counts / counts.sum(axis=1)[:, None])[leaves]
    assert model.posteriors_.max() < 0.9
    assert model.predict_proba(X[:25]) == pytest.approx(expected, abs=1e-4)


def test_a_temperature_lets_many_trees_outvote_wrong_labels():
    X, y = make_twonorm(2500, random_state=0)
    given = y[:500] ^ (np.random.RandomState(0).rand(500) < 0.2)
    plain, tempered = (
        BayesianVotingClassifier(None, 60, temperature=each, random_state=0).fit(X[:500], given)
        for each in (1, "auto")
    )
    assert plain.posteriors_.max() > 0.5
    log_joint = plain.log_likelihoods_ + plain.log_priors_
    assert tempered.posteriors_ == pytest.approx(softmax(log_joint / tempered.temperature_))
    assert tempered.score(X[500:], y[500:]) > plain.score(X[500:], y[500:]) + 0.1


@pytest.mark.parametrize("spread", [0, 0.1, 10, 1e8])
@pytest.mark.parametrize("n_trees", [1, 2, 3, 300])
def test_the_temperature_is_the_lowest_at_which_half_the_trees_count(n_trees, spread):
    log_joint = spread * (np.random.RandomState(n_trees).randn(n_trees) - 10)
    temperature = choose_temperature(log_joint)
    n_effective = 1 / np.square(softmax(log_joint / temperature)).sum()
    if temperature == 1:
        assert n_effective >= n_trees / 2
    else:
        assert temperature > 1
        assert n_effective == pytest.approx(n_trees / 2)


def test_auto_fits_bayesian_voting_on_the_cpu(cupy, monkeypatch):
    monkeypatch.setattr("gpu_ensembles.device.choice.GPU_WORTHWHILE_WORK", 1)
    assert CommitteeClassifier(n_estimators=2).fit(X[:40], Y[:40]).device_ != "cpu"
    assert BayesianVotingClassifier(None, 2).fit(X[:40], Y[:40]).device_ == "cpu"


def test_a_tree_sampled_twice_counts_once():
    model = BayesianVotingClassifier(n_estimators=20).fit(Y[:, None] > 1, Y > 1)
    assert model.posteriors_.tolist() == [1]


def test_fixed_hypotheses_follow_bayes_rule(device_name):
    def coin(n_heads):
        tosses = np.where(np.arange(10) < n_heads, "heads", "tails")
        return FrozenEstimator(DummyClassifier().fit(X[:10], tosses))

    heads, priors = np.array([0.2, 0.5, 0.9]), [1, 4, 2]
    model = BayesianVotingClassifier([coin(2), coin(5), coin(9)], priors=priors, device=device_name)
    model.fit(X[:4], ["heads", "heads", "tails", "heads"])
    joint = stats.binom.pmf(3, 4, heads) * priors
    assert model.posteriors_ == pytest.approx(joint / joint.sum(), rel=1e-3)
    assert model.predict_proba(X[:1])[0, 0] == pytest.approx(joint @ heads / joint.sum(), rel=1e-3)
    assert model.vote_fractions(X[:1])[0, 1] == pytest.approx(model.posteriors_[0])
    model.set_params(temperature=2).fit(X[:4], ["heads", "heads", "tails", "heads"])
    assert model.posteriors_ == pytest.approx(joint**0.5 / (joint**0.5).sum(), rel=1e-3)
    with pytest.raises(ValueError, match="class heads, which is not in y"):
        model.fit(X, Y.astype(str))


def test_a_hypothesis_gains_nothing_by_memorising(device_name):
    X, y = make_twonorm(300, random_state=0)
    hypotheses = [KNeighborsClassifier(1), LogisticRegression(C=0.1)]
    model = BayesianVotingClassifier(hypotheses, device=device_name).fit(X, y)
    expected = LogisticRegression(C=0.1).fit(X, y).predict_proba(X)
    assert model.predict_proba(X) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ClassSwitchingClassifier(switch_rate=0), "switch_rate must be"),
        (ClassSwitchingClassifier(oob_score=True), "rows that are left out"),
        (RotationForestClassifier(group_size=0), "group_size must be"),
        (CommitteeClassifier(n_estimators=1), "at least 2"),
        (OutputCodeClassifier(max_features="all"), "max_features must be"),
        (BayesianVotingClassifier(GaussianNB()), "a list of classifiers"),
        (BayesianVotingClassifier([LinearSVC()]), "needs predict_proba"),
        (BayesianVotingClassifier([GaussianNB()], priors=[1, 2]), "each of the 1 listed"),
        (BayesianVotingClassifier([GaussianNB()], priors=[0]), "not all zero"),
        (BayesianVotingClassifier(max_depth=15), "from 1 to 14"),
        (BayesianVotingClassifier(smoothing=0), "smoothing must be"),
        (BayesianVotingClassifier(temperature=0), "temperature must be"),
    ],
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y)
