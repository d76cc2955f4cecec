import dataclasses
import datetime as dt
import json
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from gpu_ensembles.data.encoding import Column, TableEncoder, fit_encoder
from gpu_ensembles.data.limits import MAX_COLUMNS, MAX_ROWS

pytestmark = pytest.mark.filterwarnings("error")
quick = settings(derandomize=True, database=None, deadline=None, max_examples=25)
nan = np.nan
BIG = 2**62

LIBRARIES = {
    "arrow": pa.table,
    "batch": lambda data: pa.table(data).to_batches()[0],
    "polars": lambda data: pl.from_arrow(pa.table(data)),
    "pandas": lambda data: pa.table(data).to_pandas(integer_object_nulls=True),
    "pandas-arrow": lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas-object": lambda data: pd.DataFrame(pa.table(data).to_pydict(), dtype=object),
}


@pytest.fixture(params=LIBRARIES)
def frame(request):
    return LIBRARIES[request.param]


def fit(X):
    return fit_encoder(X, "Forest")


def encode(fitted_on, X):
    return fit(fitted_on)[0].transform(X, "Forest")


def day(number, *time):
    return dt.datetime(2020, 1, number, *time)


DAYS = [day(1), None, day(2), day(3, 0, 0, 1, 500_000)]
SECONDS = [-86400, nan, 0, 86401.5]
COLUMNS = {
    "float": ([1.5, None, nan, -2.0], "number", [1.5, nan, nan, -2]),
    "float16": (pa.array(np.float16([1.5, 2, 3, 4])), "number", [1.5, 2, 3, 4]),
    "int": ([1, None, 2**24 + 1, -4], "number", [1, nan, 2**24 + 1, -4]),
    "int8": (pa.array([1, None, 3, -4], pa.int8()), "number", [1, nan, 3, -4]),
    "bool": ([True, False, True, True], "number", [1, 0, 1, 1]),
    "bool-null": ([True, None, False, True], "number", [1, nan, 0, 1]),
    "decimal": ([Decimal("1.10"), None, Decimal(2), Decimal(0)], "number", [1.1, nan, 2, 0]),
    "text": (["b", None, "", "é"], "category", [1, nan, 0, 2]),
    "bytes": ([b"b", None, b"a", b"b"], "category", [1, nan, 0, 1]),
    "dictionary": (pa.array(["b", None, "a", "b"]).dictionary_encode(), "category", [1, nan, 0, 1]),
    "us": (DAYS, "datetime", SECONDS),
    "ms": (pa.array(DAYS, pa.timestamp("ms")), "datetime", SECONDS),
    "zoned": (pa.array(DAYS, pa.timestamp("ns", "Asia/Tokyo")), "datetime", SECONDS),
    "date": (
        [dt.date(9999, 12, 31), None, dt.date(9999, 12, 30), dt.date(9999, 12, 29)],
        "datetime",
        [86400, nan, 0, -86400],
    ),
    "time": ([dt.time(1), None, dt.time(2), dt.time(2, 1)], "duration", [-3600, nan, 0, 60]),
    "duration": (
        [dt.timedelta(seconds=-1.5), None, dt.timedelta(0), dt.timedelta(1)],
        "duration",
        [-1.5, nan, 0, 86400],
    ),
    "null": ([None] * 4, "category", [nan] * 4),
    "null-float": (pa.array([None] * 4, pa.float64()), "category", [nan] * 4),
    "null-text": (pa.array([None] * 4, pa.string()), "category", [nan] * 4),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_column_types(frame, name):
    values, kind, expected = COLUMNS[name]
    encoder, matrix = fit(frame({"a": values}))
    assert encoder.columns[0].kind == kind
    assert matrix.dtype in (np.float32, np.float64)
    assert_array_equal(matrix[:, 0], expected)


def test_any_library_predicts_from_any_other_in_any_column_order(frame):
    data = {name: values for name, (values, _, _) in COLUMNS.items()}
    encoder, matrix = fit(frame(data))
    assert encoder == fit(pa.table(data))[0]
    assert_array_equal(matrix.T, [expected for _, _, expected in COLUMNS.values()])
    for other in LIBRARIES.values():
        assert_array_equal(encoder.transform(other(dict(reversed(data.items()))), "F"), matrix)


def test_all_null_column_of_any_dtype_is_missing(frame):
    encoder, _ = fit(frame({"n": [1, 2], "c": ["a", "b"], "d": [day(1), day(2)]}))
    for dtype in (pa.null(), pa.string(), pa.int64(), pa.bool_(), pa.timestamp("us")):
        X = frame(dict.fromkeys("ncd", pa.array([None], dtype)))
        assert_array_equal(encoder.transform(X, "F"), [[nan] * 3])


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([1, 2], [2.0, nan], [2, nan]),
        ([BIG, BIG + 1], [float(BIG), nan], [-1, nan]),
        ([nan, nan], ["text"], [nan]),
        (["a", "b"], ["b", "new"], [1, nan]),
        (["007", "1.50", "True", "x"], [7, 1.5, 1, 3], [0, 1, 2, nan]),
        (["2020-01-01", "2020-01-03"], [day(3)], [86400]),
        (pd.Categorical(["2020-01-01", "2020-01-02"]), [day(2)], [1]),
        (pd.Categorical([10, 2], [10, 2, 5]), [10, 2, 5], [1, 0, nan]),
        (pd.Categorical([10, 2]), [10.0, nan, 2.5], [1, nan, nan]),
        (pd.Categorical([BIG + 1, BIG + 2]), [BIG + 2, BIG], [1, nan]),
        (pd.Categorical([True, False]), [True, None], [1, nan]),
        (pd.cut([1, 7, 20], [0, 5, 10, 50]).as_unordered(), ["(10, 50]", "(5, 10]"], [2, 1]),
        ([1, "a", 2.5, None], [2.5, "a", 1.0], [1, 2, 0]),
        ([1, 2], pd.Categorical([2], [2, "unused"]), [2]),
        ([day(1)], ["2020-01-02", "2020-01-01T03:00+02:00", None], [86400, 3600, nan]),
        ([day(1)], np.array(["2020-01-01T00:00:00.000000001"], "M8[ns]"), [1e-9]),
        (pd.period_range("2020-01", periods=1, freq="M"), [dt.date(2020, 1, 2)], [86400]),
        ([dt.time(1)], ["01:00:30"], [30]),
        (pd.array([1, None], "Int32"), pd.arrays.SparseArray([0, 3]), [0, 3]),
    ],
)
def test_dtype_drift(before, after, expected):
    matrix = encode(pd.DataFrame({"a": before}), pd.DataFrame({"a": after}))
    assert_array_equal(matrix[:, 0], expected)


def test_ordered_categories_keep_their_declared_order():
    order, values = ["low", "mid", "high"], ["high", None, "low"]
    pandas = pd.DataFrame({"a": pd.Categorical(values, order, ordered=True)})
    polars = pl.DataFrame({"a": pl.Series(values, dtype=pl.Enum(order))})
    for X in (pandas, polars, pa.table(pandas)):
        encoder, matrix = fit(X)
        assert encoder.columns == (Column("a", "ordered", categories=tuple(order)),)
        assert_array_equal(matrix[:, 0], [2, nan, 0])


def test_arrow_chunks_with_their_own_dictionaries():
    chunks = [pa.array(part).dictionary_encode() for part in ([30, 4], [4, None, 1])]
    assert_array_equal(fit(pa.table({"a": pa.chunked_array(chunks)}))[1][:, 0], [2, 1, 1, nan, 0])


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([-1, 0, BIG, BIG + 1, BIG + 2], "int64"),
        ([-(2**63), 1 - 2**63, -1, 0, 1], "int64"),
        ([1, 2, 3, 2**63 - 1], "int64"),
        ([2**53, 2**53 + 1], "int64"),
        ([0, 1, 2**64 - 2, 2**64 - 1], "uint64"),
    ],
)
def test_large_integers_stay_distinct_and_in_order(frame, values, dtype):
    encoder, matrix = fit(np.array([values, range(len(values))], dtype).T)
    assert (np.diff(matrix[:, 0]) > 0).all()
    assert_array_equal(matrix[:, 1], range(len(values)))
    X = frame({"a": pa.array([*values, None], dtype), "b": [0.5] * (len(values) + 1)})
    assert_array_equal(fit(X)[1][:, 0], [*matrix[:, 0], nan])
    assert_array_equal(encoder.transform(X, "F")[:, 0], [*matrix[:, 0], nan])


def test_integers_wider_than_64_bits():
    values = [2**100, 2**100 + 1]
    for X in ([[v] for v in values], pl.DataFrame({"a": pl.Series(values, dtype=pl.Int128)})):
        assert_array_equal(np.diff(fit(X)[1][:, 0]), [1])


@quick
@given(st.integers(2**54, 2**63 - 1000), st.sets(st.integers(-999, 999), min_size=2))
def test_offset_is_subtracted_exactly(centre, steps):
    values = [centre + step for step in sorted(steps)]
    encoder, matrix = fit(np.array(values)[:, None])
    assert matrix[:, 0].tolist() == [float(value - encoder.columns[0].offset) for value in values]
    assert (np.diff(matrix[:, 0]) > 0).all()


@quick
@given(st.lists(st.none() | st.text("abé ", max_size=2), min_size=1))
def test_text_codes_are_ranks(values):
    ranks = sorted(set(values) - {None})
    for frame in LIBRARIES.values():
        matrix = fit(frame({"a": values}))[1]
        assert_array_equal(matrix[:, 0], [nan if v is None else ranks.index(v) for v in values])


@pytest.mark.parametrize(
    ("X", "expected", "dtype"),
    [
        (np.array([[1, -(2**24)]]), [[1, -(2**24)]], "f4"),
        (np.array([[1, 2**24 + 1]], "i4"), [[1, 2**24 + 1]], "f8"),
        (np.array([[True, False]]), [[1, 0]], "f4"),
        (np.array([[0.1, 2]], ">f8"), [[0.1, 2]], "f8"),
        (np.arange(8.0).reshape(2, 4)[:, ::2], [[0, 2], [4, 6]], "f8"),
        (np.ma.masked_invalid([[1, np.inf]]), [[1, nan]], "f8"),
        (np.ma.masked_equal([[1], [2]], 2), [[1], [nan]], "f4"),
        (np.array([["b"], ["a"]]), [[1], [0]], "f4"),
        (np.array([["b"], ["a"]], "T"), [[1], [0]], "f4"),
        (np.array([["2020-01-01"], ["NaT"]], "M8[D]"), [[0], [nan]], "f8"),
        (np.array([(1, "b"), (2, "a")], "i4,U1"), [[1, 1], [2, 0]], "f4"),
        ([[10, "b", None], [9.5, nan, True]], [[10, 0, nan], [9.5, nan, 1]], "f8"),
        ([[BIG, 0.5], [BIG + 1, 1.5]], [[-1, 0.5], [0, 1.5]], "f8"),
        (pd.DataFrame({0: np.float32([1.5]), "a": [3], (1, 2): ["x"]}), [[1.5, 3, 0]], "f4"),
    ],
)
def test_arrays(X, expected, dtype):
    encoder, matrix = fit(X)
    assert type(matrix) is np.ndarray
    assert matrix.dtype == dtype
    assert_array_equal(matrix, expected)
    assert_array_equal(encoder.transform(X, "F"), expected)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_float_arrays_are_not_copied(order, dtype, tmp_path):
    X = np.full((100_000, 20), nan, dtype, order)
    tracemalloc.start()
    encoder, matrix = fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert matrix is X
    assert peak < X.size // 4
    np.save(tmp_path / "X.npy", X[:9].copy(order))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert np.shares_memory(encoder.transform(mapped, "F"), mapped)
    X[99_998, 17] = -np.inf
    with pytest.raises(ValueError, match="'x17' holds infinity in row 99998"):
        encoder.transform(X, "F")


def test_arrays_and_frames_meet_by_position_and_stay_unchanged():
    named, X = pd.DataFrame({"a": pd.Categorical([5, 7]), "b": [1, 2]}), np.array([[7.0, 3.0]])
    assert_array_equal(encode(named, X), [[1, 3]])
    assert_array_equal(X, [[7, 3]])
    assert_array_equal(encode(X, pd.DataFrame({"x1": [1], "x0": [2]})), [[1, 2]])


def test_columns_of_one_dtype_are_reordered(frame):
    assert_array_equal(encode(frame({"a": [1], "b": [2]}), frame({"b": [4], "a": [3]})), [[3, 4]])


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        ({"a": [1], "c": [2]}, ValueError, "unseen at fit time:\n- c\n.*now missing:\n- b\n"),
        ({"a": ["x"], "b": [day(1)]}, ValueError, r"'a' held numbers at fit.*text \('x'\)"),
        ({"a": [day(1)], "b": [day(1)]}, ValueError, "'a' held numbers at fit"),
        ({"a": [1], "b": [2]}, ValueError, "'b' held datetimes at fit"),
        ({"a": [1], "b": ["soon"]}, ValueError, "'b' cannot be read as datetimes.*soon"),
        ({"b": [day(1)], "a": [np.inf]}, ValueError, "'a' holds infinity"),
        ({"a": [[1, 2]], "b": [day(1)]}, TypeError, "'a' held no lists at fit"),
        ({"a": [{"k": 1}], "b": [day(1)]}, TypeError, "argument must be .* string.* number"),
    ],
)
def test_bad_frames_at_predict(frame, data, error, message):
    with pytest.raises(error, match=message):
        encode(frame({"a": [1], "b": [day(1)]}), frame(data))


def test_wrong_number_of_columns():
    with pytest.raises(ValueError, match="X has 3 features, but Forest is expecting 4 features"):
        encode(np.ones((1, 4)), np.ones((1, 3)))


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (np.ones((0, 3)), ValueError, "no rows"),
        (pd.DataFrame({"a": []}), ValueError, "no rows"),
        (np.ones((3, 0)), ValueError, r"0 feature\(s\) \(shape=\(3, 0\)\)"),
        (np.ones(3), ValueError, "1-D.*Reshape your data"),
        (pl.Series([1, 2]), ValueError, "1-D.*Reshape your data"),
        (np.ones((2, 2, 2)), ValueError, "3-D"),
        (None, TypeError, "not NoneType"),
        ([[1, 2], [3]], ValueError, "different lengths"),
        (np.ones((2, 2), complex), ValueError, "Complex data not supported"),
        (pd.DataFrame({"a": [1j, "x"]}), ValueError, "Complex data not supported.*'a'"),
        (pd.DataFrame({"a": [(1, 2), (3,)]}), TypeError, "'a' holds nested"),
        ([[10**400]], ValueError, "'x0' holds a number too large"),
        (sparse.eye(3, format="csr"), TypeError, "sparse.*toarray"),
        (pl.LazyFrame({"a": [1]}), TypeError, "lazy.*collect"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), ValueError, "(?s)duplicate.*'a'"),
        (pa.table([[1], [2]], names=["a", "a"]), ValueError, "(?s)duplicate.*'a'"),
        (np.broadcast_to(0, (MAX_ROWS + 1, 1)), ValueError, "limit is 1,000,000,000"),
        (np.broadcast_to(0, (1, MAX_COLUMNS + 1)), ValueError, "limit is 1,000,000"),
    ],
)
def test_bad_tables(X, error, message):
    with pytest.raises(error, match=message):
        fit(X)


def test_too_many_categories(monkeypatch):
    monkeypatch.setattr("gpu_ensembles.data.column_encoding.MAX_CATEGORIES", 2)
    with pytest.raises(ValueError, match=r"'x0' has 3 categories; the limit .* is 2"):
        fit([["a"], ["b"], ["c"]])


def test_columns_survive_json():
    encoder, _ = fit(pa.table({"a": [BIG, BIG + 1], "b": ["x", "y"], "c": [day(1), day(2)]}))
    saved = json.loads(json.dumps(dataclasses.asdict(encoder)))
    columns = [
        Column(**c | {"categories": tuple(c["categories"]), "date_parts": ()})
        for c in saved["columns"]
    ]
    assert TableEncoder(tuple(columns), saved["has_names"]) == encoder


@pytest.mark.parametrize(
    "fields",
    [
        (1, "number"),
        ("a", "prose"),
        ("a", "number", 0, (), False, "", "", ("hour",)),
        ("a", "datetime", 0, (), False, "", "", ("hour",), "../zone"),
        ("a", "number", 1.5),
        ("a", "number", 0, ("x",)),
        ("a", "category", 1),
        ("a", "category", 0, ("x", "x")),
        ("a", "ordered", 0, (1,)),
    ],
)
def test_inconsistent_columns_are_refused(fields):
    with pytest.raises(ValueError, match="invalid"):
        Column(*fields)
