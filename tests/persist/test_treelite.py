"""Treelite's own predictor on a converted model, against the model's predictions."""

import numpy as np
import pandas as pd
import pytest
import treelite
from hypothesis import given, settings
from sklearn.naive_bayes import GaussianNB

import gpu_ensembles as ge
from gpu_ensembles import to_treelite
from tests.persist.exported import (
    as_doubles,
    embeddings_and_times,
    mixed_table,
    new_rows,
    on_bin_edges,
    tables,
    wide_categories,
)
from tests.small_models import small

Forest = ge.SubsampledForestClassifier
TREE_KINDS = [
    Forest,
    ge.AdaBoostClassifier,
    ge.BayesianVotingClassifier,
    ge.ClassSwitchingClassifier,
    ge.CleansedClassifier,
    ge.CommitteeClassifier,
    ge.GradientBoostingClassifier,
    ge.SubsampledBaggingClassifier,
    ge.VoteBoostingClassifier,
]


def matrix_of(converted, X, unknown=np.nan):
    def read(column):
        cells = X[column["name"]]
        if "time_zone" in column:
            local = pd.to_datetime(cells, utc=True).dt.tz_convert(column["time_zone"])
            return getattr(local.dt, column["kind"].replace("weekday", "day_of_week")).to_numpy(
                float
            )
        if "index" in column:
            return as_doubles(cells, column)[:, column["index"]]
        if "categories" not in column:
            return as_doubles(cells, column)
        codes = {category: code for code, category in enumerate(column["categories"])}
        return np.array([codes.get(cell, unknown) for cell in cells], float)

    return np.column_stack([read(each) for each in converted.attributes["columns"]])


def assert_same(model, X, **options):
    converted = to_treelite(model)
    matrix = matrix_of(converted, X, **options) if isinstance(X, pd.DataFrame) else X
    probabilities = treelite.gtil.predict(converted, matrix, nthread=1)[:, 0]
    expected = model.predict_proba(X)[:, -probabilities.shape[1] :]
    np.testing.assert_allclose(probabilities, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kind", TREE_KINDS)
def test_every_tree_model(kind, n_classes):
    assert_same(small(kind).fit(*mixed_table(200, n_classes)), new_rows())


@pytest.mark.parametrize("unknown", [-1, 4, 1000])
def test_an_unknown_code_counts_as_missing(unknown):
    X, y = mixed_table(200, 3)
    model = small(Forest, min_samples_leaf=4).fit(X[["city", "size"]], y)
    assert_same(model, new_rows()[["city", "size"]], unknown=unknown)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_label_statistics_of_a_column(n_classes):
    X, y, rows = wide_categories(n_classes, with_pair=False)
    model = small(ge.GradientBoostingClassifier).fit(X, y)
    assert model.model_.trees.split_columns().max() >= model.model_.transformer.n_outputs
    assert_same(model, rows)


def test_label_statistics_of_a_pair_are_refused_by_name():
    X, y, _ = wide_categories(2, with_pair=True)
    with pytest.raises(ValueError, match="label statistic of the pair 'shop' and 'level'"):
        to_treelite(small(ge.GradientBoostingClassifier).fit(X, y))


def test_embeddings_and_the_parts_of_dates():
    X, y = embeddings_and_times()
    assert_same(small(Forest, sampling_rate=1.0).fit(X, y), X)


@settings(max_examples=30)
@given(tables())
def test_any_table(table):
    X, y, rows = table
    assert_same(small(Forest, sampling_rate=1.0).fit(X, y), rows)


def test_values_on_bin_edges():
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 3)) * [1, 1e-30, 1e30]
    X[::9, 1] = np.nan
    model = small(Forest, sampling_rate=1.0).fit(X, random.integers(0, 3, len(X)))
    assert_same(model, on_bin_edges(model.model_.transformer, X))


def test_the_file_holds_the_model(tmp_path):
    converted = to_treelite(small(Forest).fit(*mixed_table(60)), tmp_path / "model.tl")
    read = treelite.Model.deserialize(tmp_path / "model.tl")
    assert read.dump_as_json() == converted.dump_as_json()
    assert read.attributes["classes"] == ["a", "b"]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (small(ge.RobustClassifier), "This RobustClassifier cannot .* Export it to ONNX"),
        (small(ge.RotationForestClassifier), "This RotationForestClassifier cannot"),
        (small(ge.OutputCodeClassifier), "This OutputCodeClassifier cannot"),
        (small(ge.SubsampledBaggingClassifier, estimator=GaussianNB()), "The GaussianNB in this"),
    ],
)
def test_other_models_are_refused_by_name(model, message, tmp_path):
    X = np.random.default_rng(0).normal(size=(80, 2))
    with pytest.raises(ValueError, match=message):
        to_treelite(model.fit(X, X[:, 0] > 0), tmp_path / "model.tl")
    assert not any(tmp_path.iterdir())


def test_too_large_a_model_is_refused(monkeypatch):
    monkeypatch.setattr("gpu_ensembles.persist.treelite.MAX_NUMBERS", 20)
    with pytest.raises(ValueError, match="over 20 numbers"):
        to_treelite(small(Forest).fit(*mixed_table(100)))
