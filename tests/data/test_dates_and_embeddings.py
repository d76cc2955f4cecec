"""Columns that give several features: the parts of a date, and the numbers of an embedding."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import gpu_ensembles as ge
from gpu_ensembles.data.encoding import fit_features
from gpu_ensembles.data.free_text.encoder import TextOptions

RANDOM = np.random.default_rng(0)
TIMES = pd.Timestamp("2021-01-01") + pd.to_timedelta(RANDOM.integers(10**8, size=500), "s")
VECTORS = RANDOM.standard_normal((200, 6)).astype(np.float32)


def encoded(X):
    encoder, table = fit_features(X, "test", 1, TextOptions())
    return encoder, table.values


@settings(max_examples=25)
@given(
    st.lists(st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2200, 1, 1)), max_size=5),
    st.sampled_from([None, "Asia/Kolkata", "America/New_York", dt.timezone(dt.timedelta(hours=2))]),
)
def test_the_parts_are_those_of_pandas_in_the_columns_zone(times, zone):
    times = pd.Series([*TIMES[:5], *times, None], dtype="M8[s]")
    times = times.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else times
    expected = [times.dt.day_of_week, times.dt.hour, times.dt.day, times.dt.month]
    np.testing.assert_array_equal(encoded(times.to_frame())[1][:, 1:], np.transpose(expected))


def test_only_parts_that_vary_are_used():
    X = pd.DataFrame(
        {
            "days": pd.date_range("2024-03-01", periods=20),
            "hours": pd.date_range("2024-03-01", periods=20, freq="h").astype(str),
            "span": pd.to_timedelta(np.arange(20), "h"),
        }
    )
    parts = [column.date_parts for column in encoded(X)[0].columns]
    assert parts == [("weekday", "day"), ("hour",), ()]


def test_a_label_that_depends_on_the_weekday_and_hour_is_learnt(tmp_path):
    X, y = pd.DataFrame({"a": 1, "at": TIMES}), (TIMES.day_of_week > 4) | (TIMES.hour < 6)
    forest = ge.SubsampledForestClassifier(20, sampling_rate=1.0, random_state=0)
    ge.save(forest.fit(X[:400], y[:400]), tmp_path / "model")
    assert ge.load(tmp_path / "model").score(X[400:].astype({"at": str}), y[400:]) > 0.95
    assert forest.feature_importances_ == pytest.approx([0, 1])


def test_the_parts_of_a_date_neither_hide_copies_nor_count_as_leaks():
    X = pd.DataFrame(np.vstack([VECTORS, VECTORS[:1]])).assign(id=range(201), at=TIMES[:201])
    audit = ge.audit_labels(X, TIMES[:201].day_of_week > 3, pred_probs=np.full((201, 2), 0.5))
    assert (audit.copies.index.tolist(), audit.leaking_columns) == ([0, 200], [])


def test_a_pipeline_gets_the_columns_as_they_were_given():
    X, y = pd.DataFrame({"a": VECTORS[:, 0], "at": TIMES[:200]}), VECTORS[:, 0] > 0
    member = make_pipeline(FunctionTransformer(lambda X: X[["a"]]), LogisticRegression())
    assert ge.SubsampledBaggingClassifier(member, 3, sampling_rate=1.0).fit(X, y).score(X, y) > 0.9


CELLS = [None, *VECTORS[1:]]
TABLES = {
    "arrays": lambda: pd.DataFrame({"v": CELLS}),
    "lists": lambda: pd.DataFrame({"v": [np.nan, *VECTORS[1:].tolist()]}),
    "NumPy's NaN": lambda: pd.DataFrame({"v": [np.float32("nan"), *VECTORS[1:]]}),
    "an empty list": lambda: pl.DataFrame({"v": [[], *VECTORS[1:].tolist()]}),
    "two dtypes": lambda: pd.DataFrame({"v": [None, VECTORS[1].astype(float), *VECTORS[2:]]}),
    "arrow view": lambda: pa.table({"v": pa.array(CELLS, pa.list_view(pa.float32()))}),
    "pandas arrow": lambda: pa.table({"v": CELLS}).to_pandas(types_mapper=pd.ArrowDtype),
    "arrow": lambda: pa.table({"v": pa.chunked_array([CELLS[:50], CELLS[50:]])}),
    "arrow fixed": lambda: pa.table({"v": pa.array(CELLS, pa.list_(pa.float32(), 6))}),
    "polars": lambda: pl.from_arrow(pa.table({"v": CELLS})),
    "polars array": lambda: TABLES["polars"]().cast(pl.Array(pl.Float32, 6)),
}


@pytest.mark.parametrize("library", TABLES)
def test_an_embedding_is_its_numbers(library):
    expected = np.vstack([np.full(6, np.nan), VECTORS[1:]])
    np.testing.assert_array_equal(encoded(TABLES[library]())[1], expected)


def test_an_embedding_beside_other_columns_is_one_feature(tmp_path):
    X, y = pd.DataFrame({"id": range(200), "v": list(VECTORS), "b": 1}), VECTORS[:, 4] > 0
    audit = ge.audit_labels(X, y, n_jobs=1)
    assert (audit.id_columns, audit.leaking_columns) == (["id"], ["v"])
    ge.save(audit.model, tmp_path / "model")
    model = ge.load(tmp_path / "model")
    assert (model.n_features_in_, model.score(X, y)) == (2, 1)
    assert model.predict(X.assign(v=None)).shape == (200,)
    with pytest.raises(ValueError, match="'v' held lists of 6 numbers"):
        model.predict(X.assign(v=list(VECTORS[:, :5])))
    with pytest.raises(TypeError, match="'b' held no lists"):
        model.predict(X.assign(b=list(VECTORS)))
    with pytest.raises(ValueError, match="'v' holds infinity in row 0"):
        model.predict(X[:1].assign(v=[[0, 0, 0, np.inf, 0, 0]]))


@pytest.mark.parametrize("library", TABLES)
def test_a_lone_row_may_lack_its_embedding(library):
    X = TABLES[library]()
    for row in (X[:1], pd.DataFrame({"v": [[np.nan] * 6]})):
        np.testing.assert_array_equal(encoded(X)[0].transform(row, "test"), [[np.nan] * 6])


def test_lists_of_different_lengths_are_refused_with_their_rows():
    with pytest.raises(TypeError, match="2 in row 1, and 1 in row 3"):
        encoded(pd.DataFrame({"v": [None, [1, 2], [3, 4], [5]]}))


@pytest.mark.parametrize("cells", [[["a"], ["b"]], [[1], "b"]])
def test_other_lists_are_refused(cells):
    with pytest.raises(TypeError, match="'v' holds nested values"):
        encoded(pd.DataFrame({"v": cells}))
