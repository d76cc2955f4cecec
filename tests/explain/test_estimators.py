"""`shap_values` and `feature_importances_` as a user meets them."""

import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import gpu_ensembles as ge
from gpu_ensembles.learners.linear.members import LinearModels
from tests.explain.reference import enumerated, reviews, shop
from tests.persist.test_saved_models import FOLDER, ROWS

MODELS = {
    "robust": ge.RobustClassifier(class_weight={0: 2}),
    "forest": ge.SubsampledForestClassifier(9, sampling_rate=1.0),
    "adaboost": ge.AdaBoostClassifier(9),
    "vote-boosting": ge.VoteBoostingClassifier(9, shape=1.0),
    "gradient-boosting": ge.GradientBoostingClassifier(20, noise=0),
}
X, Y = shop(400, 3)


@pytest.fixture(scope="module")
def fitted():
    return {name: each.set_params(random_state=0).fit(X, Y) for name, each in MODELS.items()}


@pytest.fixture(params=MODELS)
def model(request, fitted):
    return fitted[request.param]


def assert_adds_up(model, rows, background=None):
    values = model.shap_values(rows, background)
    assert values.shape == (rows.shape[0], model.n_features_in_, len(model.classes_))
    total = model.shap_base_values(background) + values.sum(axis=1)
    np.testing.assert_allclose(total, model.predict_proba(rows), atol=1e-4)
    return values


def test_values_add_up_by_the_users_columns(model):
    rows = X[:20].assign(city=["Rome", None, *X["city"][2:20]])
    sizes = abs(assert_adds_up(model, rows)).mean(axis=(0, 2))
    assert X.columns[sizes.argmax()] == "price"
    assert sizes[X.columns.get_loc("constant")] == 0


def test_the_base_value_is_the_mean_prediction_on_a_given_background(model):
    assert_adds_up(model, X[:2], X)
    expected = model.predict_proba(X[:30]).mean(axis=0)
    np.testing.assert_allclose(model.shap_base_values(X[:30]), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["robust", "gradient-boosting"])
def test_sampled_values_are_near_enumeration(fitted, name):
    model, background = fitted[name], X[10:14]
    values = model.shap_values(X[:3], background, n_permutations=200)
    np.testing.assert_allclose(
        values, enumerated(model.predict_proba, X[:3], background), atol=0.02
    )


def test_values_depend_on_no_batch_thread_or_column_order(model):
    together = model.shap_values(X[:20])
    alone = pickle.loads(pickle.dumps(model)).set_params(n_jobs=1).shap_values(X.iloc[[7], ::-1])
    np.testing.assert_allclose(alone[0], together[7], atol=1e-4)


def test_a_loaded_model_explains_the_same(model, tmp_path):
    ge.save(model, tmp_path / "model")
    loaded = ge.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.shap_values(X[:2]), model.shap_values(X[:2]))
    np.testing.assert_array_equal(loaded.feature_importances_, model.feature_importances_)


def test_importances_are_by_the_users_columns(model):
    importances = pd.Series(model.feature_importances_, model.feature_names_in_)
    assert importances.sum() == pytest.approx(1)
    assert importances.idxmax() == "price"
    assert importances["constant"] == 0 <= importances["noise"] < importances["city"]


def test_importances_find_the_few_telling_columns_of_a_wide_table():
    rows = np.random.RandomState(0).normal(size=(300, 150))
    model = ge.RobustClassifier(random_state=0).fit(rows, rows[:, 17] + rows[:, 140] > 0)
    assert set(np.argsort(-model.feature_importances_)[:2]) == {17, 140}


def test_the_default_background_shows_no_row_and_no_extreme():
    """The columns are equal in training, so any row of it that was kept would show."""
    column = np.random.RandomState(0).normal(size=500)
    weights = column < 2
    model = ge.SubsampledForestClassifier(3, sampling_rate=1.0)
    model.fit(np.column_stack([column] * 4), column > 0, weights)
    background = model._explainer(None, False).background.values
    assert np.ptp(background, axis=1).all()
    expected = np.quantile(column[weights], (np.arange(32) + 0.5) / 32)
    np.testing.assert_allclose(np.sort(background, axis=0)[:, 2], expected, atol=0.05)
    assert column.min() < background.min() < background.max() < column[weights].max()


@pytest.mark.parametrize("name", ["robust", "forest"])
def test_each_text_column_gets_its_own_words(name):
    rows, y = reviews(300)
    model = pickle.loads(pickle.dumps(MODELS[name])).set_params(random_state=0).fit(rows, y)
    if name == "robust":
        assert any(isinstance(part.members, LinearModels) for part in model.model_.pool.parts)
    assert rows.columns[model.feature_importances_.argmax()] == "body"
    assert_adds_up(model, rows[:4])
    values = model.shap_values(rows[:3], rows[3:6], n_permutations=100)
    np.testing.assert_allclose(
        values, enumerated(model.predict_proba, rows[:3], rows[3:6]), atol=0.02
    )


@pytest.mark.parametrize("raw_score", [False, True])
def test_label_statistics_count_under_their_columns(raw_score):
    random = np.random.RandomState(0)
    codes = random.randint(15, size=(2000, 3))
    rows = pd.DataFrame(codes, columns=["user", "shop", "noise"]).map("c{}".format)
    y = random.rand(15, 15)[codes[:, 0], codes[:, 1]] > 0.5
    model = ge.GradientBoostingClassifier(10, noise=0, random_state=0).fit(rows, y)
    assert model.model_.statistics is not None

    def outputs(table):
        probabilities = model.predict_proba(table)
        return np.diff(np.log(probabilities)) if raw_score else probabilities

    values = model.shap_values(rows[:4], rows[4:8], n_permutations=100, raw_score=raw_score)
    expected = enumerated(outputs, rows[:4], rows[4:8])
    np.testing.assert_allclose(values, expected, atol=0.02 * abs(expected).max())


def test_an_embedding_is_one_column():
    vectors = np.random.RandomState(0).normal(size=(200, 6))
    rows = pd.DataFrame({"other": vectors[:, 5], "vector": list(vectors[:, :5])})
    model = ge.RobustClassifier(random_state=0).fit(rows, vectors[:, 3] > 0)
    assert model.feature_importances_[1] > 0.8
    values = model.shap_values(rows[:3], rows[3:6], n_permutations=2)
    np.testing.assert_allclose(
        values, enumerated(model.predict_proba, rows[:3], rows[3:6]), atol=1e-4
    )


def test_a_sparse_matrix_is_explained_by_its_own_columns(monkeypatch):
    monkeypatch.setattr("gpu_ensembles.data.sparse.encoder.MAX_DENSE_COLUMNS", 8)
    random = np.random.RandomState(0)
    rows = (random.rand(300, 400) < 0.02) * 1.0
    rows[:, 333] = y = random.rand(300) < 0.4
    matrix = sparse.csr_array(rows)
    model = ge.RobustClassifier(random_state=0).fit(matrix, y)
    assert model.feature_importances_.argmax() == 333
    assert_adds_up(model, matrix[:3])
    values = assert_adds_up(model, matrix[:10], sparse.csr_array((1, 400)))
    assert not values[rows[:10] == 0].any()
    assert values[y[:10], 333, 1].min() > 0.3


def test_boosted_copies_of_an_estimator_are_explained_unless_they_read_the_table():
    rows = X[["noise"]].assign(price=X["price"].fillna(0))
    model = ge.AdaBoostClassifier(3, estimator=LogisticRegression(), random_state=0)
    assert_adds_up(model.fit(rows, Y), rows[:3])
    picking = make_column_transformer(("passthrough", ["price"]))
    model.set_params(estimator=make_pipeline(picking, LogisticRegression()))
    with pytest.raises(TypeError, match="their own pipeline"):
        model.fit(rows, Y).shap_values(rows[:3])


def test_bad_arguments_are_refused(fitted, monkeypatch):
    model = fitted["forest"]
    with pytest.raises(NotFittedError):
        ge.RobustClassifier().shap_values(X)
    with pytest.raises(NotFittedError):
        _ = ge.RobustClassifier().feature_importances_
    with pytest.raises(ValueError, match="n_permutations"):
        model.shap_values(X, n_permutations=0)
    with pytest.raises(ValueError, match="no raw score"):
        model.shap_values(X, raw_score=True)
    with pytest.raises(ValueError, match="now missing"):
        model.shap_values(X, X.drop(columns="city"))
    monkeypatch.setattr("gpu_ensembles.explain.explainer.MAX_VALUES", 1000)
    with pytest.raises(ValueError, match="fewer rows"):
        model.shap_values(X)


def test_damaged_quantiles_are_refused(fitted, tmp_path):
    model = pickle.loads(pickle.dumps(fitted["forest"]))
    model.quantiles_ = model.quantiles_[:, :2]
    with pytest.raises(ValueError, match=r"could not be loaded.*quantiles"):
        ge.save(model, tmp_path / "model")


def test_a_version_1_model_says_what_it_lacks():
    model = ge.load(FOLDER / "version-1" / "RobustClassifier.model")
    assert not hasattr(model, "feature_importances_")
    with pytest.raises(AttributeError, match="earlier version"):
        _ = model.feature_importances_
    with pytest.raises(ValueError, match="background="):
        model.shap_values(ROWS)
    assert_adds_up(model, ROWS[:2], ROWS)


def test_shap_draws_the_explanation(fitted):
    shap = pytest.importorskip("shap")
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    explanation = fitted["forest"].shap_explanation(X[:20])[:, :, 2]
    expected = fitted["forest"].predict_proba(X[:20])[:, 2]
    np.testing.assert_allclose(
        explanation.base_values + explanation.values.sum(axis=1), expected, atol=1e-4
    )
    axes = shap.plots.waterfall(explanation[0], show=False)
    labels = " ".join(each.get_text() for ax in axes.figure.axes for each in ax.get_yticklabels())
    assert f"{X['city'][0]} = city" in labels
    assert f"{X['day'][0]:%Y-%m-%d}" in labels
    pyplot.close("all")
    shap.plots.beeswarm(explanation, show=False)
    pyplot.close("all")


def test_without_shap_only_the_explanation_object_is_refused(fitted, monkeypatch):
    monkeypatch.setitem(sys.modules, "shap", None)
    assert_adds_up(fitted["forest"], X[:1])
    with pytest.raises(ImportError, match="shap extra"):
        fitted["forest"].shap_explanation(X[:1])


@pytest.mark.parametrize("kind", ["date", "embedding"])
def test_the_default_background_lacks_a_cell_whole_or_not_at_all(kind):
    random = np.random.RandomState(0)
    is_missing = np.arange(400) % 4 == 0
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.randint(9000, size=400), "h")
    cells = pd.Series(dates if kind == "date" else list(random.randn(400, 10)))
    rows = pd.DataFrame({"noise": random.randn(400), kind: cells.mask(is_missing, None)})
    model = ge.RobustClassifier(random_state=0).fit(rows, is_missing)
    expected = model.predict_proba(rows).mean(axis=0)
    np.testing.assert_allclose(model.shap_base_values(), expected, atol=0.02)


def test_plots_label_far_dates_and_show_no_wrong_digits():
    pytest.importorskip("shap")
    times = np.array(["2024-07-01T10:00", "NaT", "9999-12-31T23:30"] * 200, "M8[s]")
    when = pd.Series(times).dt.tz_localize("UTC").dt.tz_convert("Europe/Madrid")
    rows = pd.DataFrame({"when": when, "serial": 2**62 + np.arange(600) % 5})
    model = ge.SubsampledForestClassifier(3, sampling_rate=1.0).fit(rows, np.arange(600) % 2)
    shown = model.shap_explanation(rows).display_data
    assert list(shown[:2, 0]) == ["2024-07-01 12:00:00", "missing"]
    assert shown[2, 0].startswith("10000-01-01")
    assert set(shown[:, 1]) == {"(large integer)"}
