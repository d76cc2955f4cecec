"""A few rows, read cell by cell, are encoded as they are within a long table."""

from decimal import Decimal
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpu_ensembles.data import few_rows
from gpu_ensembles.data.encoding import fit_features
from gpu_ensembles.data.free_text.encoder import TextOptions

TABLE = pd.DataFrame(
    {
        "size": [0.1, np.nan, -3, 1e300],
        "narrow": np.array([0.1, 0.2, 0.3, np.nan], np.float32),
        "count": pd.array([1, None, 2**40, 4], "Int64"),
        "huge": 2**60 + np.arange(4),
        "flag": [True, False, True, True],
        "town": ["a", "é", None, "007"],
        "code": pd.Categorical([7, 8, 7, 9]),
        "grade": pd.Categorical(["low", "high", None, "low"], ["low", "high"], ordered=True),
        "price": ["1.5", "2.25", "3.5", None],
        "day": pd.date_range("2024-01-30", periods=4, tz="Europe/Oslo"),
        "wait": pd.to_timedelta([1, 2, None, 4], "h"),
        "vector": [[1.0, 2.0], [3.0, 4.0], None, [5.0, 6.0]],
        "note": ["good food", "bad food", None, "good wine"],
    }
)
FAR = pd.DatetimeIndex(np.array(["2024-01-01", "9999-12-31T23:30"], "M8[s]"), tz="UTC")
ENCODER = fit_features(TABLE, "test", 1, TextOptions(["note"]))[0]
CELLS = st.one_of(
    st.sampled_from([None, pd.NA, pd.NaT, "a", "007", "7", "low", "1.5", "", b"a", Decimal(7), 7]),
    st.sampled_from([np.float32(0.1), np.int8(8), np.str_("a"), 2**53 + 1, 1j, 7.0]),
    st.sampled_from([np.timedelta64(7, "ns"), np.datetime64(7, "ns"), np.True_, np.uint64(2**63)]),
    st.floats(),
    st.booleans(),
)


def outcome(encoder, X):
    try:
        return np.asarray(encoder.transform(X, "test"), np.float64)
    except (TypeError, ValueError) as error:
        return repr(error)


def assert_read_alike(X, encoder=ENCODER):
    assert few_rows.has_few_cells(X)
    found = outcome(encoder, X)
    with patch.object(few_rows, "MAX_CELLS", -1):
        np.testing.assert_equal(found, outcome(encoder, X))
    return found


@pytest.mark.parametrize("rows", [[0], [1], [2], [3], [0, 1, 2, 3]])
@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X,
        lambda X: X.iloc[:, ::-1],
        lambda X: X.astype(object),
        lambda X: X.to_numpy(),
        lambda X: X.astype({"town": "category", "flag": "boolean", "narrow": "Float32"}),
    ],
)
def test_every_kind_of_column(rows, convert):
    found = assert_read_alike(convert(TABLE.iloc[rows]))
    np.testing.assert_allclose(found, outcome(ENCODER, TABLE)[rows], atol=1e-6)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.sampled_from(TABLE.columns[:9].tolist()), CELLS, st.sampled_from([object, None]))
def test_any_cell_gives_the_same_number_or_the_same_error(name, cell, dtype):
    assert_read_alike(TABLE[:1].assign(**{name: pd.Series([cell], dtype=dtype)}))


@pytest.mark.parametrize(
    "names", [["size", "huge"], ["code", "narrow"], ["town"], ["flag", "huge"]]
)
def test_one_row_is_not_rounded_to_a_common_type(names):
    encoder, whole = fit_features(TABLE[names], "test", 1, TextOptions())
    np.testing.assert_equal(assert_read_alike(TABLE[names][1:2], encoder), whole.values[1:2])


def test_columns_that_were_left_out_may_be_there():
    plain = TABLE[["size", "town", "flag"]]
    encoder = fit_features(plain, "test", 1, TextOptions())[0].only([0, 2])
    for X in plain, plain[["flag", "size"]], plain.to_numpy():
        np.testing.assert_equal(assert_read_alike(X[:1], encoder), [[0.1, 1]])


@pytest.mark.parametrize("X", [TABLE[:0], TABLE.drop(columns="town"), TABLE.to_numpy()[0]])
def test_a_table_of_the_wrong_shape_gets_the_same_error(X):
    assert assert_read_alike(X).startswith("ValueError")


@pytest.mark.parametrize(
    "columns",
    [
        {"big": [2**60 + 1, 2**60 + 9], "x": pd.array([0.5, 1.5], "float[pyarrow]")},
        {"x": [0.5, 1.5], "day": FAR.tz_convert("Asia/Tokyo")},
    ],
)
def test_a_row_that_pandas_cannot_list_is_read_as_in_a_batch(columns):
    table = pd.DataFrame(columns)
    encoder = fit_features(table, "test", 1, TextOptions("auto"))[0]
    np.testing.assert_equal(outcome(encoder, table[1:]), outcome(encoder, table)[1:])
    assert isinstance(outcome(encoder, table[1:]), np.ndarray)


def test_a_float32_category_is_known_as_a_python_float():
    table = pd.DataFrame({"dose": pd.Categorical(np.float32([0.1, 0.2]))})
    encoder = fit_features(table, "test", 1, TextOptions("auto"))[0]
    assert outcome(encoder, pd.DataFrame({"dose": [float(np.float32(0.2))]})).tolist() == [[1]]
