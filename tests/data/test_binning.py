import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gpu_ensembles import SubsampledForestClassifier
from gpu_ensembles.data import sorted_columns
from gpu_ensembles.data.binning import Binner
from gpu_ensembles.data.edge_rows import SeenValues
from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.device.cpu import Cpu
from tests.devices import assert_same_arrays, open_device


def bin_table(values, n_categories=None, device_name="cpu", later=None):
    with open_device(device_name) as device:
        binner = Binner.fit(Cpu(), device.put(values), n_categories or [0] * values.shape[1])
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


def edges_of_one_column(column):
    """The rule for the edges, written plainly."""
    values = np.sort(column[~np.isnan(column)])
    steps = np.flatnonzero(values[1:] != values[:-1])
    if len(steps) > 254:
        fractions = np.linspace(0, 1, 26)[1:-1]
        marks = float(values[0]) * (1 - fractions) + float(values[-1]) * fractions
        by_width = np.searchsorted(values, marks.astype(values.dtype), side="right") - 1
        by_row = np.searchsorted(steps, [*by_width, *np.arange(1, 129) * len(values) // 129])
        ranks = ((len(steps) / 2) ** np.linspace(0, 1, 51, endpoint=False)).astype(int)
        chosen = np.concatenate([by_row, ranks - 1, len(steps) - ranks])
        steps = steps[np.unique(np.minimum(chosen, len(steps) - 1))]
    low, high = values[steps].astype(float), values[steps + 1].astype(float)
    return np.where(low / 2 + high / 2 < high, low / 2 + high / 2, low)


def awkward_table(seed, n_rows, dtype):
    """Columns with ties, both zeros, subnormal and huge values, and NaNs of either sign."""
    rng, limits = np.random.RandomState(seed), np.finfo(dtype)
    normal = rng.normal(size=(8, n_rows))
    columns = [
        normal[0],
        np.exp(5 * normal[1]),
        normal[2].round(),
        (normal[3] * rng.choice([30, 50, 70])).round(),
        (normal[4] * 200).round() * float(limits.smallest_subnormal),
        np.tanh(normal[5]) * float(limits.max),
        1 + rng.randint(400, size=n_rows) * float(limits.eps),
        np.arange(n_rows) % rng.choice([255, 256, 257]),
        np.zeros(n_rows),
    ]
    values = np.column_stack(columns).astype(dtype)
    is_missing = rng.rand(*values.shape) < rng.choice([0, 0, 0.01, 0.6, 1], len(columns))
    values[is_missing] = rng.choice([np.nan, -np.nan], is_missing.sum())
    return values[:, rng.permutation(len(columns))]


awkward_tables = st.builds(
    awkward_table,
    st.integers(0, 10**6),
    st.sampled_from([1, 2, 40, 255, 256, 257, 700, 2001]),
    st.sampled_from([np.float32, np.float64]),
)


@settings(max_examples=60)
@given(values=awkward_tables, tile_cells=st.sampled_from([1, 5000, 10**6]))
def test_columns_together_get_the_edges_that_each_gets_alone(device_name, values, tile_cells):
    with pytest.MonkeyPatch.context() as patch, open_device(device_name) as device:
        patch.setattr(sorted_columns, "CPU_TILE_CELLS", tile_cells)
        patch.setattr(sorted_columns, "GPU_TILE_CELLS", tile_cells)
        binner = Binner.fit(Cpu(), device.put(values), [0] * values.shape[1])
    expected = []
    for source, column in enumerate(values.T):
        edges, is_missing = edges_of_one_column(column).tolist(), np.isnan(column)
        if is_missing.any() and not is_missing.all():
            expected += [(source, edges, len(edges) + 1), (source, edges, 0)]
        elif edges:
            median = float(np.sort(column)[len(column) // 2])
            expected.append((source, edges, np.searchsorted(edges, median)))
    found = [
        (source, binner.tables[start : start + length].tolist(), missing_bin)
        for source, start, length, missing_bin, *_ in binner.recipes
    ]
    assert found == (expected or [(0, [], 0)])


@settings(max_examples=25)
@given(values=awkward_tables)
def test_a_samples_summary_has_each_columns_range_and_few_values(device_name, values):
    with open_device(device_name) as device:
        seen = SeenValues.of(Cpu(), device.put(values))
        assert_same_arrays(to_host(seen.slots), SeenValues.of(Cpu(), values).slots)
    extremes = [np.fmin.reduce(values), np.fmax.reduce(values)]
    np.testing.assert_array_equal(seen.ranges.T, extremes)
    for column, few in zip(values.T, np.split(seen.few, seen.starts[1:-1]), strict=True):
        distinct = np.unique(column)
        assert few.tolist() == distinct[~np.isnan(distinct) & (len(distinct) <= 256)].tolist()


def test_categories_among_numbers_are_binned_as_they_are_alone(device_name):
    values = np.random.RandomState(0).geometric(0.4, (200, 5)).clip(0, 6) - 1.0
    values[::7, 1:3], n_categories = np.nan, [0, 8, 0, 6, 0]
    alone = [bin_table(values[:, [j]], [count])[1] for j, count in enumerate(n_categories)]
    assert_same_arrays(bin_table(values, n_categories, device_name)[1], np.hstack(alone))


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


@pytest.mark.parametrize("edges", [np.arange(300), np.array([0, 2, 1])], ids=["many", "unsorted"])
def test_edges_that_the_devices_would_search_differently_are_refused(edges):
    Binner.of_edges(np.sort(edges)[None, :255]).check(1)
    with pytest.raises(ValueError, match="too many, or out of order"):
        Binner.of_edges(edges[None]).check(1)
