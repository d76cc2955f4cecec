import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import DataConversionWarning

from gpu_ensembles.data.labels import encode_labels
from gpu_ensembles.data.limits import MAX_CLASSES

pytestmark = pytest.mark.filterwarnings("error")

CONTAINERS = {
    "list": list,
    "numpy": np.array,
    "object": lambda values: np.array(values, dtype=object),
    "pandas": pd.Series,
    "index": pd.Index,
    "nullable": pd.array,
    "categorical": pd.Categorical,
    "polars": pl.Series,
    "arrow": pa.array,
    "chunked": lambda values: pa.chunked_array([pa.array(values)[:1], pa.array(values)[1:]]),
    "pandas-frame": lambda values: pd.DataFrame({"y": values}),
    "polars-frame": lambda values: pl.DataFrame({"y": values}),
    "arrow-frame": lambda values: pa.table({"y": values}),
}
each_container = pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)


def encode(y):
    return encode_labels(y, len(y), "Forest")


@each_container
@pytest.mark.parametrize(
    ("low", "high"),
    [
        (-1, 10),
        (2**62, 2**62 + 1),
        (False, True),
        (1.0, 2.0),
        ("no", "yes"),
        (b"a", b"b"),
        (dt.date(2020, 1, 1), dt.date(2021, 1, 1)),
        (dt.datetime(2020, 1, 1, tzinfo=dt.UTC), dt.datetime(2021, 1, 1, tzinfo=dt.UTC)),
    ],
)
def test_labels_keep_their_type(container, low, high):
    classes, codes = encode(container([high, low, high]))
    assert classes.tolist() == [low, high]
    assert isinstance(classes.tolist()[0], type(low))
    assert codes.tolist() == [1, 0, 1]
    assert codes.dtype == np.int32
    if isinstance(low, int | float):
        assert classes.dtype == type(low)


@pytest.mark.parametrize(
    "dtype", ["u1", "i2", ">i4", "u8", "f2", "f4", "U2", "S2", "M8[D]", "m8[s]"]
)
def test_numpy_dtypes(dtype):
    y = np.array([3, 1, 2, 1]).astype(dtype)
    classes, codes = encode(y)
    assert classes.dtype == y.dtype.newbyteorder("=")
    assert codes.tolist() == [2, 0, 1, 0]
    assert (classes[codes] == y).all()


def test_declared_categories_are_sorted_and_unused_ones_dropped():
    order = ["z", "unused", "a"]
    for y in (pd.Categorical(["z", "a"], order, True), pl.Series(["z", "a"], dtype=pl.Enum(order))):
        classes, codes = encode(y)
        assert (classes.tolist(), codes.tolist()) == (["a", "z"], [1, 0])


@settings(derandomize=True, database=None, deadline=None, max_examples=25)
@given(st.lists(st.integers(-(2**63), 2**63 - 1)) | st.lists(st.text("abé", max_size=3)))
def test_codes_are_ranks(labels):
    ranks = sorted(set(labels))
    if len(ranks) > 1:
        classes, codes = encode(labels)
        assert (classes.tolist(), codes.tolist()) == (ranks, [ranks.index(v) for v in labels])


@each_container
@pytest.mark.parametrize(("low", "high"), [(0, 1), ("a", "b")])
def test_missing_labels(container, low, high):
    with pytest.raises(ValueError, match=r"2 missing .* first in row 1"):
        encode(container([low, None, high, None]))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "Forest requires y to be passed"),
        ("abc", "one value per row"),
        ([0, 1], "y has 2 values, but X has 3 rows"),
        (np.eye(3), "multi-output"),
        (pl.DataFrame(np.eye(3)), "multi-output"),
        ([0, 1, np.nan], "1 missing"),
        (["a", "b", np.nan], "1 missing"),
        (np.ma.masked_equal([0, 1, 2], 2), "1 missing"),
        ([0, 1, 0.5], "Unknown label type: continuous"),
        ([0, 1, Decimal("0.5")], "Unknown label type: continuous"),
        ([0, 1, np.inf], "infinity"),
        ([0, 1, 1j], "Complex data not supported"),
        ([1, 1, 1], r"one class \(1\)"),
        ([0, 1, "a"], "Unknown label type: y holds int and str"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        encode_labels(y, 3, "Forest")


def test_class_limit():
    assert len(encode(np.arange(MAX_CLASSES))[0]) == MAX_CLASSES
    with pytest.raises(ValueError, match="limit is 4,096"):
        encode(np.arange(MAX_CLASSES + 1))


def test_column_vector_warns():
    with pytest.warns(DataConversionWarning, match="A column-vector y was passed"):
        assert encode([[5], [3]])[1].tolist() == [1, 0]


@pytest.mark.parametrize(
    "classes",
    [
        np.array([False, True]),
        np.arange(-100, 100, dtype=np.int8),
        np.arange(2**31 - 2, 2**31 + 2),
        np.array([2**64 - 2, 2**64 - 1], np.uint64),
        np.array([0, 1, 3]),
    ],
    ids=lambda classes: str(classes.dtype),
)
@pytest.mark.parametrize("rare", [None, 0, 1])
def test_many_integer_labels_are_encoded_as_by_numpy(classes, rare):
    common = classes if rare is None else np.delete(classes, rare)
    y = np.random.RandomState(0).choice(common, 70_000)
    y[1] = classes[rare or 0]
    found, codes = encode_labels(y, len(y), "a model")
    np.testing.assert_array_equal(found, classes, strict=True)
    np.testing.assert_array_equal(codes, np.searchsorted(classes, y).astype(np.int32), strict=True)
