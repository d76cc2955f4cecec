import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gpu_ensembles import SubsampledForestClassifier
from gpu_ensembles.data.binning import Binner
from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.device.cpu import Cpu
from tests.devices import open_device


def bin_table(values, n_categories=None, device_name="cpu", later=None):
    with open_device(device_name) as device:
        binner = Binner.fit(Cpu(), values, n_categories or [0] * values.shape[1])
        return binner, to_host(binner.transform(device, values if later is None else later))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@settings(max_examples=40)
@given(data=st.data())
def test_few_distinct_values_keep_their_ranks(device_name, dtype, data):
    width = np.finfo(dtype).bits
    elements = st.floats(allow_nan=False, allow_infinity=False, width=width)
    column = data.draw(arrays(dtype, st.integers(1, 255), elements=elements))
    _, bins = bin_table(column[:, None], device_name=device_name)
    assert bins[:, 0].tolist() == np.unique(column, return_inverse=True)[1].tolist()


def test_neighbouring_floats_stay_apart():
    column = 1 + np.arange(255) * np.finfo(float).eps
    assert bin_table(column[:, None])[1][:, 0].tolist() == list(range(255))


@pytest.mark.parametrize("layout", ["C", "F", "strided"])
def test_bins_are_numpys_searchsorted(device_name, layout):
    values = np.random.RandomState(0).lognormal(size=(1400, 6))
    values = values[::2, ::2] if layout == "strided" else np.asarray(values, order=layout)
    binner, bins = bin_table(values, device_name=device_name)
    for column, (_, start, length, *_) in enumerate(binner.recipes):
        edges = binner.tables[start : start + length]
        assert 150 < len(edges) <= 254
        assert np.array_equal(bins[:, column], np.searchsorted(edges, values[:, column]))


def test_missing_values_get_a_bin_at_each_end(device_name):
    _, bins = bin_table(np.array([[1.0], [np.nan], [3.0], [2.0]]), device_name=device_name)
    assert bins.T.tolist() == [[0, 3, 2, 1], [1, 0, 3, 2]]


def test_a_missing_value_first_met_at_predict_counts_as_the_median():
    _, bins = bin_table(np.arange(9.0)[:, None], later=np.array([[np.nan], [4.0]]))
    assert bins[0] == bins[1]


def test_constant_and_empty_columns_get_no_bytes():
    values = np.array([[5, np.nan, 1], [5, np.nan, 2]])
    assert bin_table(values)[0].sources.tolist() == [2]


@pytest.mark.parametrize("n_categories", [2, 3, 30, 256, 3000])
def test_the_bytes_of_a_category_tell_it_from_the_others(device_name, n_categories):
    codes = np.arange(n_categories, dtype=np.float32)[:, None]
    _, bins = bin_table(codes, [n_categories], device_name)
    assert len(np.unique(bins, axis=0)) == n_categories


def rare_indicator(rng, n):
    y = np.isin(np.arange(n), rng.choice(n, 20, replace=False))
    return y.astype(float), y


def rare_middle_value(rng, n):
    _, y = rare_indicator(rng, n)
    return np.where(y, 5, rng.choice([0, 10], n)), y


def far_tail(rng, n):
    _, y = rare_indicator(rng, n)
    return rng.normal(size=n) + 10 * y, y


def tail_without_a_gap(rng, n):
    x = rng.normal(size=n)
    return x, x > 3.3


def close_large_integers(rng, n):
    steps = rng.randint(4, size=n)
    return 2**60 + steps, steps % 2 == 1


def close_timestamps(rng, n):
    steps = rng.randint(4, size=n)
    return pd.Timestamp("2024-01-01") + pd.to_timedelta(steps, "ms"), steps % 2 == 1


@pytest.mark.parametrize(
    "make",
    [
        rare_indicator,
        rare_middle_value,
        far_tail,
        tail_without_a_gap,
        close_large_integers,
        close_timestamps,
    ],
)
def test_binning_hides_no_class(make):
    rng = np.random.RandomState(0)
    (x, y), (later_x, later_y) = make(rng, 40_000), make(rng, 40_000)
    forest = SubsampledForestClassifier(15, sampling_rate=1.0, random_state=0)
    predicted = forest.fit(pd.DataFrame({"x": x}), y).predict(pd.DataFrame({"x": later_x}))
    assert predicted[later_y].mean() >= 0.8
    assert later_y[predicted].mean() >= 0.7
