import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from gpu_ensembles import CleansedClassifier, SubsampledForestClassifier, load, save
from gpu_ensembles.estimators.cleansing import threshold_choice
from gpu_ensembles.estimators.cleansing.pipeline import fit_keyword
from gpu_ensembles.estimators.cleansing.suspects import NAMED_THRESHOLDS, Suspects
from gpu_ensembles.training import folds
from gpu_ensembles.training.scoring import ScoredRows

FIXED = {"threshold": "majority", "n_folds": None}


def cleansed(estimator=None, **options):
    options = {"n_estimators": 40, "sampling_rate": 0.2, "n_jobs": 1, "random_state": 0} | options
    return CleansedClassifier(estimator, **options)


def blobs(sizes=(150, 150), gap=6.0, noise=0.2):
    """Rows, their given labels and their true ones. Column 2 tells the rows apart."""
    rng = np.random.RandomState(0)
    true = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = np.column_stack([rng.randn(len(true), 2) + gap * true[:, None], np.arange(len(true))])
    shifts = rng.randint(1, len(sizes), len(true)) * (rng.rand(len(true)) < noise)
    return X, (true + shifts) % len(sizes), true


X, GIVEN, TRUE = blobs()


class Spy(ClassifierMixin, BaseEstimator):
    """Answers with the first class, and logs what it is given."""

    def fit(self, X, y, sample_weight=None, groups=None):
        self.classes_ = np.unique(y)
        self.seen_ = {"X": X, "y": y, "weights": sample_weight, "groups": groups}
        self.log.append(self.seen_)
        return self

    def predict(self, X):
        self.seen_["asked"] = X
        return self.classes_[np.zeros(len(X), int)]


@pytest.fixture
def log(monkeypatch):
    monkeypatch.setattr(Spy, "log", [], raising=False)
    return Spy.log


@pytest.fixture
def detections(monkeypatch):
    """The rows that each detector was fitted on, with their groups."""
    calls, fit = [], SubsampledForestClassifier.fit

    def logged(self, X, y, sample_weight=None, groups=None, client=None):
        calls.append((X[:, 2].astype(int), groups))
        return fit(self, X, y, sample_weight, groups)

    monkeypatch.setattr(SubsampledForestClassifier, "fit", logged)
    return calls


@pytest.mark.parametrize("action", ["filter", "relabel"])
@pytest.mark.parametrize("final", [None, DecisionTreeClassifier()], ids=repr)
def test_cleaning_helps_under_noise(noisy_table, action, final):
    X, y, X_test, y_test = noisy_table
    model = cleansed(final, action=action, n_estimators=100).fit(X, y)
    plain = cleansed(final, threshold=1, n_folds=None, n_estimators=100).fit(X, y)
    assert model.score(X_test, y_test) > plain.score(X_test, y_test) + 0.01
    assert model.helped_ is True
    scores = model.threshold_scores_
    assert list(scores) == [0.5, 0.6, 0.7, 0.8, 0.9, 1]
    assert model.gain_ == max(scores.values()) - scores[1] == scores[model.threshold_] - scores[1]
    assert (plain.helped_, len(plain.touched_rows_), np.isnan(plain.gain_)) == (None, 0, True)


def test_the_report_is_what_the_final_estimator_got(log):
    names = np.array(["no", "yes"])
    dropped = cleansed(Spy(), **FIXED).fit(X, names[GIVEN])
    rows = dropped.touched_rows_
    assert np.mean(GIVEN[rows] != TRUE[rows]) > 0.9
    assert len(rows) > 0.7 * np.sum(GIVEN != TRUE)
    assert np.array_equal(log[-1]["X"], np.delete(X, rows, axis=0))
    relabelled = cleansed(Spy(), action="relabel", **FIXED).fit(X, names[GIVEN])
    assert np.array_equal(np.flatnonzero(log[-1]["y"] != names[GIVEN]), rows)
    assert np.array_equal(log[-1]["y"][rows], relabelled.new_labels_)


def test_thresholds_are_strict_and_a_leading_label_is_not_replaced():
    probabilities = np.array(
        [[5, 5, 0], [4, 3, 3], [3, 7, 0], [1e-3, 0, 9.999], [0, 10, 0], [np.nan] * 3]
    )
    given = ScoredRows(None, np.arange(3), np.zeros(6, int), None)

    def touched(threshold, relabel=False):
        suspects = Suspects.find(given, probabilities / 10, relabel, protect=False)
        return np.flatnonzero(suspects.touched(NAMED_THRESHOLDS.get(threshold, threshold))).tolist()

    assert touched("majority") == [1, 2, 3, 4]
    assert touched("majority", relabel=True) == touched(0, relabel=True) == [2, 3, 4]
    assert (touched(0.7), touched("consensus"), touched(1)) == ([3, 4], [4], [])


def test_ties_clean_nothing_and_equal_candidates_are_fitted_once(log):
    model = cleansed(Spy()).fit(X, GIVEN)
    assert (model.threshold_, model.helped_, model.gain_) == (1, False, 0)
    fits = [(seen["X"].tobytes(), seen["asked"].tobytes()) for seen in log[:-1]]
    assert len(fits) == len(set(fits)) > 5
    log.clear()
    cleansed(Spy()).fit(X[:, :2], TRUE)
    assert len(log) == 5 + 1


def test_a_given_threshold_is_kept_and_compared_with_cleaning_nothing(log):
    model = cleansed(DecisionTreeClassifier(), threshold=0.65).fit(X, GIVEN)
    assert (list(model.threshold_scores_), model.helped_) == ([0.65, 1], True)
    useless = cleansed(Spy(), threshold=0.65).fit(X, GIVEN)
    assert (useless.threshold_, useless.helped_) == (0.65, False)


@pytest.mark.parametrize("groups", [None, np.arange(300) // 4], ids=["rows", "groups"])
def test_validation_rows_reach_no_detector_and_keep_their_labels(log, detections, groups):
    model = cleansed(Spy(), action="relabel").fit(X, GIVEN, groups=groups)
    held_out = list(dict.fromkeys(tuple(seen["asked"][:, 2].astype(int)) for seen in log[:-1]))
    assert sorted(sum(held_out, ())) == list(range(300))
    units = np.arange(300) if groups is None else groups
    for (rows, seen_groups), validation in zip(detections[1:], held_out, strict=True):
        assert not set(units[rows]) & set(units[list(validation)])
        assert groups is None or len({*zip(seen_groups, groups[rows], strict=True)}) == len(
            {*groups[rows]}
        )
    assert set(model.threshold_scores_.values()) == {np.mean(GIVEN == 0)}


def test_siblings_and_copies_do_not_vouch_for_each_other():
    rng, wrong = np.random.RandomState(0), np.repeat(GIVEN != TRUE, 5)
    copies, y = np.repeat(X, 5, axis=0), np.repeat(GIVEN, 5)
    siblings = copies + 1e-4 * rng.randn(*copies.shape)

    def recall(table, **groups):
        model = cleansed(sampling_rate=1.0, **FIXED).fit(table, y, **groups)
        return wrong[model.touched_rows_].sum() / wrong.sum()

    assert (
        min(recall(siblings, groups=np.arange(1500) // 5), recall(siblings), recall(copies)) > 0.5
    )


def test_the_cost_is_bounded_on_a_large_table(log, detections, monkeypatch):
    monkeypatch.setattr(folds, "HELD_OUT_ROWS", 50)
    monkeypatch.setattr(threshold_choice, "TRAINING_ROWS", 100)
    monkeypatch.setattr(threshold_choice, "VALIDATION_ROWS", 30)
    cleansed(Spy()).fit(X, GIVEN)
    assert [len(rows) for rows, _ in detections] == [300, 100]
    assert len(log) <= 7
    assert max(len(seen["asked"]) for seen in log[:-1]) < 45


def test_a_rare_overlapping_class_is_not_gutted():
    X, y, _ = blobs((2900, 100), gap=1.5, noise=0)
    guarded, plain = (
        cleansed(sampling_rate=1, protect_classes=on, **FIXED).fit(X, y) for on in (True, False)
    )
    assert y[guarded.touched_rows_].sum() < 30
    assert y[plain.touched_rows_].sum() > 50
    assert {*guarded.touched_rows_, *guarded.spared_rows_} == {*plain.touched_rows_}


def test_a_rare_label_that_is_mostly_noise_is_cleaned():
    X, y, true = blobs((2900, 100))
    is_touched = np.isin(np.arange(3000), cleansed(**FIXED).fit(X, y).touched_rows_)
    assert is_touched[(y == 1) & (true == 0)].mean() > 0.85
    assert is_touched[(y == 1) & (true == 1)].mean() < 0.1


@pytest.mark.parametrize("final", [None, LogisticRegression()], ids=repr)
def test_a_class_of_one_row_survives_or_keeps_its_column(final):
    y = np.where(np.arange(300) == 7, -1, TRUE)
    assert 7 not in cleansed(final, threshold=0).fit(X[:, :2], y).touched_rows_
    plain = cleansed(final, protect_classes=False, **FIXED).fit(X[:, :2], y)
    assert 7 in plain.touched_rows_
    for method in ("predict_proba", "decision_function" if final else "vote_fractions"):
        best = getattr(plain, method)(X[:, :2]).argmax(axis=1)
        assert np.array_equal(plain.classes_[best], plain.predict(X[:, :2]))


def test_cleaning_down_to_one_class_is_refused_or_passed_over():
    y = np.isin(np.arange(300), [3, 100, 200])
    with pytest.raises(ValueError, match=r"only one class.*protect_classes"):
        cleansed(protect_classes=False, **FIXED).fit(X, y)
    assert 0.5 not in cleansed(protect_classes=False).fit(X, y).threshold_scores_


def test_a_table_too_small_for_folds_is_left_alone():
    model = cleansed().fit([[0], [1]], ["a", "b"])
    assert (model.threshold_, model.threshold_scores_, model.helped_) == (1, {}, None)
    with pytest.raises(ValueError, match="n_neighbors") as caught:
        cleansed(KNeighborsClassifier(5)).fit(X[:5], [0, 1, 0, 1, 0])
    assert "n_folds=None" in caught.value.__notes__[0]


def test_weights_and_groups_reach_the_final_estimator_as_given(log):
    weights, groups = np.tile([0, 30.0, 50.0], 100), np.arange(300) // 2
    model = cleansed(Spy(), **FIXED).fit(X, GIVEN, weights, groups)
    kept = np.setdiff1d(np.flatnonzero(weights), model.touched_rows_)
    assert weights[model.touched_rows_].all()
    for name, given in {"X": X, "weights": weights, "groups": groups}.items():
        assert np.array_equal(log[-1][name], given[kept])
    search = GridSearchCV(Spy(), {}, cv=GroupKFold(2))
    cleansed(make_pipeline(StandardScaler(), search), **FIXED).fit(X, GIVEN, weights, groups)
    assert np.array_equal(log[-1]["weights"], weights[kept])
    with pytest.raises(ValueError, match="does not take it"):
        cleansed(KNeighborsClassifier()).fit(X, GIVEN, weights)


def test_labels_of_weight_zero_change_nothing():
    weights = np.arange(300) % 3
    first, second = (
        cleansed().fit(X, y, weights) for y in (GIVEN, np.where(weights, GIVEN, 1 - GIVEN))
    )
    assert first.threshold_scores_ == second.threshold_scores_
    assert np.array_equal(first.predict_proba(X), second.predict_proba(X))


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_the_final_estimator_gets_the_users_kind_of_table(log, kind):
    table = kind({"size": X[:, 0], "town": np.array(["a", "b", "c"])[np.arange(300) % 3]})
    cleansed(Spy(), n_folds=2).fit(table, GIVEN)
    assert {type(seen["X"]) for seen in log} == {type(table)}
    assert all(seen["X"].shape[1] == 2 for seen in log)


@pytest.mark.parametrize(
    "classes", [np.float16([1, 2]), pd.period_range("2024-01", periods=2, freq="M")]
)
def test_the_type_of_the_labels_changes_nothing(classes):
    typed, coded = (cleansed(n_folds=2).fit(X, y) for y in (classes[GIVEN], GIVEN))
    assert typed.threshold_scores_ == coded.threshold_scores_
    assert list(typed.new_labels_) == list(classes[coded.new_labels_])


def test_a_pipeline_selects_columns_and_meets_new_categories_in_a_fold():
    table = pd.DataFrame({"size": X[:, 0], "town": ["rare"] + ["a"] * 299}, np.arange(300)[::-1])
    columns = make_column_transformer((OneHotEncoder(), ["town"]), (StandardScaler(), ["size"]))
    model = cleansed(make_pipeline(columns, SVC()), n_folds=2).fit(table, GIVEN)
    assert model.score(table[1:], TRUE[1:]) > 0.95
    assert not hasattr(model, "predict_proba")


@pytest.mark.parametrize("action", ["filter", "relabel"])
def test_the_callers_data_and_estimator_are_unchanged(action):
    table, y = X.copy(), GIVEN.copy()
    final = make_pipeline(StandardScaler(copy=False), DecisionTreeClassifier())
    for threshold in (0.5, 1):
        cleansed(final, action=action, threshold=threshold, n_folds=2).fit(table, y)
    assert np.array_equal(table, X)
    assert np.array_equal(y, GIVEN)
    assert vars(final[-1]) == vars(DecisionTreeClassifier())


@pytest.mark.parametrize("scoring", ["roc_auc", make_scorer(f1_score, pos_label="yes")], ids=str)
def test_scoring_chooses_the_threshold(scoring):
    y = np.array(["no", "yes"])[GIVEN]
    model = cleansed(scoring=scoring, sampling_rate="auto").fit(X, y)
    scores = model.threshold_scores_
    assert scores[model.threshold_] == max(scores.values())
    assert scores != cleansed(sampling_rate="auto").fit(X, y).threshold_scores_


@pytest.mark.parametrize(
    "option",
    [
        *({"threshold": value} for value in ("most", 1.5, -0.1, np.nan, True, None)),
        {"action": "drop"},
        {"n_folds": 1},
        {"n_folds": None},
        {"protect_classes": "yes"},
        {"sampling_rate": 0},
        {"estimator": StandardScaler()},
    ],
    ids=str,
)
def test_bad_parameters_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        cleansed(**option).fit(X, GIVEN)


def test_the_gpu_gives_the_same_model_and_keeps_arrays_on_it(cupy):
    options = {"n_estimators": 8, "n_folds": 2, "threshold": 0.5}
    table, y = X[:150], GIVEN[:150]
    on_cpu = cleansed(**options).fit(table, y)
    on_gpu = cleansed(**options).fit(cupy.asarray(table), cupy.asarray(y))
    assert on_gpu.device_ == on_gpu.estimator_.device_ != "cpu"
    assert on_gpu.threshold_scores_ == on_cpu.threshold_scores_
    assert on_gpu.touched_rows_.tolist() == on_cpu.touched_rows_.tolist() != []
    probabilities = on_gpu.predict_proba(cupy.asarray(table))
    assert np.array_equal(probabilities.get(), on_cpu.predict_proba(table))


def test_a_final_estimator_of_ours_follows_the_device_and_is_saved(tmp_path):
    model = cleansed(SubsampledForestClassifier(5), **FIXED).fit(X, GIVEN)
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert np.array_equal(loaded.touched_rows_, model.touched_rows_)
    assert np.array_equal(loaded.predict_proba(X), model.predict_proba(X))
    with pytest.raises(ValueError, match="device must be"):
        loaded.set_params(device="abacus").predict(X)
    model.trained_classes_ = np.array([1, 0])
    with pytest.raises(ValueError, match="other classes"):
        save(model, tmp_path / "model")


def test_a_users_estimator_gets_columns_by_names_that_are_not_strings():
    table = pd.DataFrame(X[:, :2] * [1, -1], columns=[2019, 2020])
    model = cleansed(LogisticRegression(), **FIXED).fit(table, GIVEN)
    assert np.array_equal(model.predict(table[[2020, 2019]]), model.predict(table))


def test_groups_go_to_a_search_whose_splitter_asks_for_them():
    class BySite(GroupKFold):
        pass

    searches = [GridSearchCV(Spy(), {}, cv=cv) for cv in (BySite(2), 3, None)]
    assert [fit_keyword(search, "groups") for search in searches] == ["groups", None, None]
