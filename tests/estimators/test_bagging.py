import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.random_projection import GaussianRandomProjection
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpu_ensembles import SubsampledBaggingClassifier, SubsampledForestClassifier, load, save
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.learners.trees.nodes import LEAF, RULE
from tests.devices import assert_same_arrays
from tests.estimators.test_common import EXPECTED_FAILURES

X, y = make_classification(300, 9, n_informative=5, n_classes=3, class_sep=2, random_state=0)


def bagged(estimator=None, n_estimators=10, **options):
    defaults = {"random_state": 0, "sampling_rate": 0.5}
    return SubsampledBaggingClassifier(estimator, n_estimators, **defaults | options)


def fitted_copies(model):
    return [member.estimator for member in model.model_.members.members]


@pytest.fixture(scope="module")
def customers():
    """The label follows from the town, which has rare values too, and from a missing age."""
    random = np.random.RandomState(0)
    table = pd.DataFrame({"town": random.choice(list("abcdef"), 300), "age": random.rand(300)})
    table.loc[::50, "town"] = [f"hamlet {number}" for number in range(6)]
    table.loc[::7, "age"] = np.nan
    table.index = random.permutation(300) // 2
    return table, np.where(table["town"].isin(["b", "e"]) | table["age"].isna(), "yes", "no")


@parametrize_with_checks(
    [
        SubsampledBaggingClassifier(n_estimators=10, max_features=0.9),
        bagged(GaussianNB(), 3, sampling_rate=1.0),
        SubsampledForestClassifier(5, sampling_rate=1.0, engine="sklearn"),
    ],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [None, SVC(), LogisticRegression()], ids=repr)
def test_accuracy_matches_scikit_learn(estimator):
    ours = bagged(estimator, 20, sampling_rate=1.0).fit(X[::2], y[::2])
    peer = BaggingClassifier(estimator, 20, random_state=0).fit(X[::2], y[::2])
    assert ours.engine_ == ("native" if estimator is None else "sklearn")
    assert ours.score(X[1::2], y[1::2]) == pytest.approx(peer.score(X[1::2], y[1::2]), abs=0.04)


def test_auto_lowers_the_rate_under_noise(noisy_table):
    model = bagged(KNeighborsClassifier(1), 30, sampling_rate="auto").fit(*noisy_table[:2])
    assert model.sampling_rate_ <= 0.2


def test_auto_passes_over_samples_that_are_too_small():
    model = bagged(KNeighborsClassifier(40), sampling_rate="auto").fit(X, y)
    assert min(model.sampling_rate_scores_) == 0.2
    with pytest.raises(ValueError, match=r"a sample of 30 rows: Expected n_neighbors"):
        bagged(KNeighborsClassifier(40), sampling_rate=0.1, oob_score=True).fit(X, y)


@pytest.mark.parametrize("estimator", [SVC(), LogisticRegression(), GaussianNB()], ids=repr)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_samples_that_lack_classes_are_routine(estimator):
    model = bagged(estimator, 30, sampling_rate=0.007).fit(X, y)
    assert {len(member.classes) for member in model.model_.members.members} == {1, 2}
    assert model.predict_proba(X).sum(axis=1) == pytest.approx(1)
    assert (model.vote_fractions(X).mean(axis=0) > 0.1).all()


@pytest.mark.parametrize("estimator", [ExtraTreeClassifier(), SVC(gamma=10)], ids=repr)
def test_out_of_bag_rows_were_never_seen(estimator, device_name):
    groups = np.arange(600) // 2
    labels = np.random.RandomState(0).randint(0, 2, 300)[groups]
    model = bagged(estimator, oob_score=True, device=device_name, sampling_rate=1.0)
    assert model.fit(X[groups], labels, groups=groups).oob_score_ < 0.6
    on_cpu = clone(model).set_params(device="cpu").fit(X[groups], labels, groups=groups)
    assert_same_arrays(model.oob_decision_function_, on_cpu.oob_decision_function_)
    assert model.score(X[groups], labels) > 0.8


def test_members_list_their_choices_and_come_apart():
    model = bagged(LogisticRegression(), sampling_rate=0.02).fit(X, y)
    members = model.model_.members
    predictions = members.predictions(Cpu(), X)
    assert (predictions.dtype, predictions.shape) == (np.int16, (10, 300))
    assert_same_arrays(members.part(2, 5).predictions(Cpu(), X), predictions[2:5])
    assert model.vote_fractions(X) == pytest.approx(np.eye(3)[predictions].mean(axis=0))
    assert not np.allclose(model.vote_fractions(X), model.predict_proba(X))


def test_nested_seeds_come_from_the_members_keys():
    pipeline = make_pipeline(GaussianRandomProjection(4), ExtraTreeClassifier(random_state=1))
    alone, together = (bagged(pipeline, n_jobs=n).fit(X, y) for n in (1, 3))
    assert_same_arrays(alone.predict_proba(X), together.predict_proba(X))
    assert len({step.random_state for copy in fitted_copies(alone) for step in copy}) == 20
    assert [step.random_state for step in pipeline] == [None, 1]


@pytest.mark.parametrize("replace", [True, False])
@pytest.mark.parametrize("estimator", [DummyClassifier(), make_pipeline(DummyClassifier())])
def test_a_weight_moves_its_own_class(estimator, replace):
    model = bagged(estimator, replace=replace).fit(X, y, sample_weight=np.where(y == 1, 8, 1))
    assert model.predict_proba(X[:1])[0] == pytest.approx([0.1, 0.8, 0.1], abs=0.04)


def test_an_estimators_class_weights_keep_their_labels():
    labels = np.array(["a", "b", "c"])[y]
    tree = DecisionTreeClassifier(class_weight={"c": 1000})
    model = bagged(tree, 30, sampling_rate=0.02).fit(np.zeros((300, 1)), labels)
    assert model.predict_proba([[0]])[0, 2] > 0.8


@pytest.mark.parametrize(
    "estimator",
    [SVC(), LogisticRegression(C=100), make_pipeline(StandardScaler(), RidgeClassifier())],
    ids=repr,
)
def test_numeric_estimators_take_categories_and_gaps(estimator, customers, device_name):
    table, labels = customers
    model = bagged(estimator, device=device_name).fit(table[:200], labels[:200])
    assert model.score(table[200:], labels[200:]) > 0.95


@pytest.mark.parametrize(
    "estimator", [DecisionTreeClassifier(), make_pipeline(SimpleImputer(), SVC())], ids=repr
)
def test_gaps_are_left_to_estimators_that_take_them(estimator, customers):
    model = bagged(estimator).fit(*customers)
    assert np.isnan(model.model_.transformer.fills).any()


@pytest.mark.parametrize("encoder", [OneHotEncoder(drop="first"), OrdinalEncoder()], ids=repr)
@pytest.mark.parametrize("as_frame", [pd.DataFrame, pl.from_pandas])
def test_a_pipeline_selects_and_encodes_columns_itself(customers, encoder, as_frame, device_name):
    table, labels = customers
    columns = make_column_transformer((encoder, ["town"]), ("passthrough", ["age"]))
    pipeline = make_pipeline(columns.set_params(sparse_threshold=0), DecisionTreeClassifier())
    try:
        clone(pipeline).fit(as_frame(table), labels)
    except AttributeError:
        pytest.skip("this scikit-learn cannot select columns of this Polars")
    model = bagged(pipeline, 4, oob_score=True, device=device_name, sampling_rate=1.0)
    with warnings.catch_warnings(action="error"):
        model.fit(as_frame(table[:200]), labels[:200])
        assert model.score(as_frame(table[200:][["age", "town"]]), labels[200:]) > 0.9
    assert model.oob_score_ > 0.85
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(table.rename(columns={"age": "years"}))


def test_a_pipeline_reads_text_that_was_not_seen_at_fit():
    table = pd.DataFrame({"note": [f"{word} {k}" for k in range(30) for word in ("good", "bad")]})
    columns = make_column_transformer((CountVectorizer(), "note"))
    model = bagged(make_pipeline(columns, LogisticRegression())).fit(table, [1, 0] * 30)
    assert model.predict(pd.DataFrame({"note": ["so bad", "very good"]})).tolist() == [0, 1]


def test_a_pipeline_encodes_an_array_of_strings(customers):
    towns = customers[0][["town"]].to_numpy(str)
    labels = towns[:, 0] == "b"
    model = bagged(make_pipeline(OneHotEncoder(), SVC()), max_features=1).fit(towns, labels)
    assert model.score(towns, labels) == 1


class Recorder(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.first_row_ = X[0]
        return self

    def predict(self, X):
        assert (self.first_row_ == X).all()
        return np.zeros(len(X), int)


def test_subspaces_are_even_and_the_same_at_predict():
    table = np.tile(np.arange(6.0), (40, 1))
    model = bagged(Recorder(), 300, max_features=2).fit(table, np.arange(40) % 2)
    model.predict(table)
    seen = np.array([copy.first_row_ for copy in fitted_copies(model)], int)
    assert (seen[:, 0] < seen[:, 1]).all()
    assert np.bincount(seen.ravel()) == pytest.approx([100] * 6, abs=30)


def test_our_trees_keep_to_their_subspaces_on_both_devices(cupy):
    table = pd.DataFrame(X).assign(kind=np.array(list("abc"))[y]).rename(columns=str)
    table.loc[::5, "2"] = np.nan
    on_cpu, on_gpu = (bagged(None, 30, max_features=2, device=d) for d in ("cpu", "cuda"))
    model = on_cpu.fit(table, y).model_
    assert_same_arrays(model, on_gpu.fit(table, y).model_)
    rules = [model.members.part(k, k + 1).nodes[:, RULE] for k in range(30)]
    used = [set(model.transformer.sources[each[each != LEAF] >> 8]) for each in rules]
    assert max(map(len, used)) == 2
    assert len(set.union(*used)) == 10
    assert on_cpu.score(table, y) > 0.9


def test_our_trees_are_saved_and_an_estimator_is_pickled(tmp_path, customers):
    trees = bagged(max_features=0.5).fit(X, y)
    save(trees, tmp_path / "trees")
    assert_same_arrays(load(tmp_path / "trees").predict_proba(X), trees.predict_proba(X))
    pipeline = make_pipeline(make_column_transformer((OneHotEncoder(), ["town"])), SVC())
    for estimator in SVC(), pipeline:
        model = bagged(estimator, 3).fit(*customers)
        with pytest.raises(TypeError, match="use pickle"):
            save(model, tmp_path / "own")
        copy = pickle.loads(pickle.dumps(model))
        assert_same_arrays(copy.predict(customers[0]), model.predict(customers[0]))
    assert not (tmp_path / "own").exists()


@pytest.mark.parametrize("estimator", [LinearRegression(), SVC, "svc", StandardScaler()], ids=repr)
def test_only_a_classifier_is_bagged(estimator):
    with pytest.raises(ValueError, match="estimator must be a scikit-learn or cuML classifier"):
        bagged(estimator).fit(X, y)
