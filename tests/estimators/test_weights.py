import datetime as dt
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.tree import DecisionTreeClassifier

from gpu_ensembles import SubsampledBaggingClassifier
from gpu_ensembles.data.weights import encode_groups, row_weights
from tests.data.test_labels import each_container
from tests.small_models import KINDS, small

pytestmark = pytest.mark.filterwarnings("error")
CLASSES, CODES = np.array(["a", "b"]), np.array([0, 0, 0, 1], dtype=np.int32)


def weigh(sample_weight=None, class_weight=None):
    return row_weights(sample_weight, class_weight, CLASSES, CODES)


def test_nothing_given():
    assert weigh() is None
    assert encode_groups(None, 4) is None


@each_container
def test_sample_weights(container):
    weights = weigh(container([1, 0, 4, 2]))
    assert weights.dtype == np.float64
    assert weights.tolist() == [0.25, 0, 1, 0.5]


@pytest.mark.parametrize(
    ("sample_weight", "class_weight", "expected"),
    [
        (None, "balanced", [1 / 3, 1 / 3, 1 / 3, 1]),
        ([1, 0, 3, 100], "balanced", [0.25, 0, 0.75, 1]),
        ([1e308, 1e308, 0, 1e-300], "balanced", [0.5, 0.5, 0, 1]),
        (None, {"b": 4}, [0.25, 0.25, 0.25, 1]),
        ([1, 2, 0, 1], {"a": 2, "b": 1}, [0.5, 1, 0, 0.25]),
        ([1e300] * 4, {"a": 1e300, "b": 2e300}, [0.5, 0.5, 0.5, 1]),
        ([1e-300] * 4, {"a": 1e-300, "b": 2e-300}, [0.5, 0.5, 0.5, 1]),
    ],
)
def test_class_weights(sample_weight, class_weight, expected):
    assert_allclose(weigh(sample_weight, class_weight), expected)


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.lists(st.floats(1e-300, 1e300), min_size=6, max_size=6))
def test_product_matches_exact_arithmetic(numbers):
    sample_weight = np.array(numbers[:4])
    weights = weigh(sample_weight, {"a": numbers[4], "b": numbers[5]})
    exact = [Fraction(numbers[row]) * Fraction(numbers[4 + c]) for row, c in enumerate(CODES)]
    assert_allclose(weights, [float(w / max(exact)) for w in exact], rtol=1e-12, atol=1e-307)
    assert weights.min() > 0
    assert weights.max() == 1
    assert sample_weight.tolist() == numbers[:4]


@pytest.mark.parametrize(
    ("classes", "key"),
    [
        (np.array([False, True]), 1),
        (np.array([1.0, 2.0]), 2),
        (np.array(["2020-01-01", "2020-01-02"], "M8[ns]"), dt.date(2020, 1, 2)),
    ],
)
def test_keys_match_equal_labels(classes, key):
    assert row_weights(None, {key: 2}, classes, CODES).tolist() == [0.5, 0.5, 0.5, 1]


@pytest.mark.parametrize(
    ("sample_weight", "class_weight", "message"),
    [
        ([1, 1, -1, 1], None, "1 negative .* row 2"),
        ([1, np.nan, 1, 1], None, "NaN.* row 1"),
        ([1, 1, 1, np.inf], None, "1 infinite .* row 3"),
        (["1"] * 4, None, "must hold numbers"),
        ([0] * 4, None, "weights .* zero"),
        ([0] * 4, "balanced", "weights .* zero"),
        ([1] * 3, None, "3 values, but X has 4 rows"),
        (np.ones((4, 2)), None, r"shape \(4, 2\)"),
        (2.0, None, "one value per row"),
        ([1, 1, 1, 0], "balanced", r"one class \(a\)"),
        (None, {"a": 0}, r"one class \(b\)"),
        (None, {"c": 1}, r"key 'c', but the classes are \['a', 'b'\]"),
        (None, {"a": -1}, "non-negative"),
        (None, {"a": np.nan}, "finite"),
        (None, {"a": "2"}, "number"),
        (None, "even", "None, 'balanced' or a dict"),
    ],
)
def test_bad_weights(sample_weight, class_weight, message):
    with pytest.raises(ValueError, match=message):
        weigh(sample_weight, class_weight)


@each_container
@pytest.mark.parametrize("names", [(2**62 + 1, 2**62, 5), ("z", "a", "m"), (0.5, 0.25, 1.0)])
def test_group_codes_do_not_depend_on_the_container(container, names):
    codes = encode_groups(container([names[i] for i in (0, 1, 0, 2)]), 4)
    assert codes.dtype == np.int32
    assert codes.tolist() == [0, 1, 0, 2]


def test_groups_need_no_common_type():
    assert encode_groups(pd.Series([1, "1", ("a", 2), 1]), 4).tolist() == [0, 1, 2, 0]


@pytest.mark.parametrize(
    ("groups", "message"),
    [(["a", None, "b"], "1 missing"), ([1, 2], "2 values"), ([7, 7, 7], "single group")],
)
def test_bad_groups(groups, message):
    with pytest.raises(ValueError, match=message):
        encode_groups(groups, 3)


def _samplers():
    for kind in KINDS:
        parameters = kind().get_params()
        if "class_weight" in parameters:
            yield pytest.param(kind, {}, id=kind.__name__)
        if "class_weight" in parameters and "replace" in parameters:
            other = {"replace": not parameters["replace"], "sampling_rate": 0.5}
            yield pytest.param(kind, other, id=f"{kind.__name__}-{other['replace']}")
    tree = {"estimator": DecisionTreeClassifier(), "replace": False, "sampling_rate": 0.5}
    yield pytest.param(SubsampledBaggingClassifier, tree, id="own tree")


@pytest.mark.parametrize("groups", [None, np.arange(300) // 5], ids=["rows", "groups"])
@pytest.mark.parametrize(("kind", "options"), list(_samplers()))
def test_a_heavier_class_is_predicted_more_often(kind, options, groups):
    rng = np.random.RandomState(0)
    X = rng.normal(size=(900, 3))
    y = 1 * (X[:, 0] + 1.5 * rng.normal(size=900) > 0.5)
    light, heavy = (
        small(kind, class_weight={1: weight}, **options).fit(X[:300], y[:300], groups=groups)
        for weight in (0.1, 10)
    )
    assert heavy.predict(X[300:]).mean() > light.predict(X[300:]).mean() + 0.15
