import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.stats import chisquare

from gpu_ensembles.datasets import (
    flip_labels,
    flip_labels_by_class,
    flip_labels_by_feature,
    flip_labels_by_group,
)

Y = np.arange(60_000) % 3
MATRIX = np.array([[0.7, 0.3, 0], [0, 1, 0], [0.1, 0.4, 0.5]])
KINDS = {
    "uniform": lambda y, seed: flip_labels(y, 0.4, random_state=seed),
    "class": lambda y, seed: flip_labels_by_class(y, [[0.5, 0.5], [0.2, 0.8]], random_state=seed),
    "feature": lambda y, seed: flip_labels_by_feature(y, range(40), 0.4, random_state=seed),
    "group": lambda y, seed: flip_labels_by_group(y, [*"abcdefghij"] * 4, 0.4, random_state=seed),
}
LABELS = {
    "list": ["no", "yes"] * 20,
    "booleans": np.arange(40) < 20,
    "sparse integers": np.repeat([-7, 10**12], 20),
    "dates": np.array([dt.date(2020, 1, 1), dt.date(2021, 1, 1)] * 20, "datetime64[D]"),
    "categorical": pd.Series(["b", "a"] * 20, range(40, 0, -1), pd.CategoricalDtype([*"bca"]), "y"),
    "zoned": pd.Series(pd.to_datetime(["2020-01-01", "2021-01-01"] * 20).tz_localize("Asia/Tokyo")),
    "polars": pl.Series(["no", "yes"] * 20),
    "arrow": pa.array([3, 5] * 20),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", LABELS)
def test_the_mask_marks_the_changes_in_labels_of_any_type(kind, name):
    y = LABELS[name]
    before = np.array(y)
    noisy, changed = KINDS[kind](y, 0)
    assert changed.dtype == bool
    assert 0 < changed.sum() < 40
    np.testing.assert_array_equal(np.asarray(noisy) != before, changed)
    np.testing.assert_array_equal(np.asarray(y), before)
    np.testing.assert_array_equal(KINDS[kind](y, 0)[1], changed)
    assert set(np.asarray(noisy)) <= set(before)
    if isinstance(y, pd.Series):
        pd.testing.assert_series_equal(noisy[~changed], y[~changed])


def test_uniform_noise_goes_evenly_to_the_other_classes():
    noisy, changed = flip_labels(Y, 0.3, random_state=0)
    expected = np.where(np.eye(3), 0.7, 0.15).ravel() * len(Y) / 3
    assert chisquare(np.bincount(3 * Y + noisy), expected).pvalue > 0.001
    assert not flip_labels(Y, 0)[1].any()
    assert flip_labels(Y, 1)[1].all()
    np.testing.assert_array_equal(flip_labels(Y, 0.5, random_state=0)[0][changed], noisy[changed])


def test_a_seed_keeps_its_flips():
    """Recorded benchmark figures rest on them."""
    random = np.random.RandomState(4)
    expected = (Y + (random.rand(len(Y)) < 0.2) * random.randint(1, 3, len(Y))) % 3
    np.testing.assert_array_equal(flip_labels(Y, 0.2, random_state=4)[0], expected)


def test_class_noise_follows_the_matrix_by_position_or_by_name():
    noisy, _ = flip_labels_by_class(Y, MATRIX, random_state=0)
    seen = pd.crosstab(Y, noisy, normalize="index").to_numpy()
    np.testing.assert_allclose(seen, MATRIX, atol=0.015)
    assert not seen[MATRIX == 0].any()
    names = np.array([*"abc"])
    shuffled = pd.DataFrame(MATRIX, names, names).iloc[[2, 0, 1], [1, 2, 0]]
    by_name, _ = flip_labels_by_class(names[Y], shuffled, random_state=0)
    np.testing.assert_array_equal(by_name, names[noisy])


@pytest.mark.parametrize(("rate", "halves"), [(0.2, [0.1, 0.3]), (0.9, [0.85, 0.95])])
def test_feature_noise_rises_with_the_feature_and_keeps_its_mean(rate, halves):
    skewed = np.exp(np.linspace(0, 20, len(Y)))
    for feature in (skewed, skewed > np.median(skewed)):
        _, changed = flip_labels_by_feature(Y, feature, rate, random_state=0)
        np.testing.assert_allclose(changed.reshape(2, -1).mean(axis=1), halves, atol=0.01)


def test_a_group_goes_wrong_as_one():
    noisy, changed = flip_labels_by_group(Y, np.arange(len(Y)) // 6, 0.25, random_state=0)
    assert not np.ptp(changed.reshape(-1, 6).astype(int), axis=1).any()
    np.testing.assert_array_equal(*noisy.reshape(-1, 2, 3).transpose(1, 0, 2))
    assert changed.mean() == pytest.approx(0.25, abs=0.015)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: flip_labels(Y, 20), "from 0 to 1"),
        (lambda: flip_labels(Y, np.nan), "from 0 to 1"),
        (lambda: flip_labels([1, 1], 0.1), "only one class"),
        (lambda: flip_labels([1, None, 2], 0.1), "missing"),
        (lambda: flip_labels_by_class(Y, np.eye(2)), "3 classes"),
        (lambda: flip_labels_by_class(Y, MATRIX.T), "add up to 1"),
        (lambda: flip_labels_by_class(Y + 1, pd.DataFrame(MATRIX)), "must be the classes"),
        (lambda: flip_labels_by_feature([0, 1], ["a", "b"], 0.1), "numbers or dates"),
        (lambda: flip_labels_by_feature([0, 1], [1, np.nan], 0.1), "missing"),
        (lambda: flip_labels_by_group(Y, [1, 2], 0.1), "2 values"),
        (lambda: flip_labels_by_group(Y, None, 0.1), "is None"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
