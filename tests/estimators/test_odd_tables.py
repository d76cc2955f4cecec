"""What holds for every estimator, and for the audit, on any table however odd."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpu_ensembles import audit_labels, load, save
from tests.small_models import KINDS, small

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")

SHAPES = [(2, 1), (2, 3), (3, 1), (3, 9), (6, 20), (12, 1), (12, 4), (40, 3)]
# Each takes a generator, a number of rows and the limits of a float type.
COLUMNS = {
    "plain": lambda rng, n, limits: rng.randn(n),
    "constant": lambda rng, n, limits: np.full(n, rng.choice([0, 0.1, limits.max])),
    "missing": lambda rng, n, limits: np.full(n, np.nan),
    "gaps": lambda rng, n, limits: np.where(rng.rand(n) < 0.6, np.nan, rng.randn(n)),
    "huge": lambda rng, n, limits: rng.uniform(0.5, 1, n) * limits.max,
    "both ends": lambda rng, n, limits: rng.choice([limits.min, limits.max, np.nan], n),
    "subnormal": lambda rng, n, limits: rng.randint(-2, 3, n) * limits.smallest_subnormal,
    "neighbours": lambda rng, n, limits: 1 + rng.randint(2, size=n) * limits.eps,
    "one wild cell": lambda rng, n, limits: rng.permutation([limits.min, *rng.randn(n - 1)]),
    "any size": lambda rng, n, limits: limits.max ** rng.uniform(-1, 1, n),
}
WEIGHTS = [[0, 1], [5e-324], [1e308], [5e-324, 1], [1e-30, 1, 1e30], [0, 5e-324, 1, 1e308]]
OPTIONS = {
    "oob_score": True,
    "class_weight": "balanced",
    "action": "relabel",
    "member": "pruned_cart",
}


@dataclass
class Case:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    new_rows: np.ndarray
    options: dict


@st.composite
def cases(draw):
    """Drawn from one seed, so that a few examples already differ in every way."""
    return make_case(draw(st.integers(0, 2**32 - 1)))


def make_case(seed):
    rng = np.random.RandomState(seed)
    (n_rows, n_columns), dtype = SHAPES[rng.randint(len(SHAPES))], rng.choice(["f4", "f8", "f8"])

    def table(n_rows):
        names = rng.choice(rng.choice(list(COLUMNS), 3), n_columns)
        return np.column_stack([COLUMNS[k](rng, n_rows, np.finfo(dtype)) for k in names])

    X = table(n_rows).astype(dtype)
    if rng.rand() < 0.3:
        X = X[rng.randint(rng.randint(1, 3), size=n_rows)]
    # The first two rows have a class and a weight each, which is the least that can be fitted.
    y = np.r_[-1, 0, rng.randint(rng.choice([-1, 0]), rng.choice([1, 2, 6]), n_rows - 2)]
    weights = None
    if rng.rand() < 0.6:
        choices = np.array(WEIGHTS[rng.randint(len(WEIGHTS))], float)
        weights = np.r_[rng.choice(choices[choices > 0], 2), rng.choice(choices, n_rows - 2)]
    options = {name: value for name, value in OPTIONS.items() if rng.rand() < 0.3}
    return Case(X, y, weights, np.vstack([X, table(5)]), options)


def strided(array):
    return np.repeat(array[::-1], 2, axis=-1)[::-1][..., ::2]


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def swapped_bytes(array):
    return array.astype(array.dtype.newbyteorder())


LAYOUTS = st.sampled_from([strided, read_only, swapped_bytes, np.asfortranarray])


def assert_distributions(probabilities, shape):
    assert probabilities.shape == shape
    assert ((probabilities >= 0) & (probabilities <= 1)).all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=8)
@given(case=cases(), layout=LAYOUTS)
def test_any_table_gives_one_proper_model(kind, tmp_path, case, layout):
    inputs = [case.X, case.y] + ([] if case.weights is None else [case.weights])
    before = [array.tobytes() for array in (*inputs, case.new_rows)]
    defaults = kind().get_params()
    options = {name: value for name, value in case.options.items() if name in defaults}
    if options.get("oob_score") and "replace" in defaults:
        options["replace"] = True
    model = small(kind, **options).fit(*inputs)
    probabilities = model.predict_proba(case.new_rows)
    assert [array.tobytes() for array in (*inputs, case.new_rows)] == before

    assert np.array_equal(model.classes_, np.unique(case.y))
    assert_distributions(probabilities, (len(case.new_rows), len(model.classes_)))
    assert np.array_equal(
        model.predict(case.new_rows), model.classes_[probabilities.argmax(axis=1)]
    )

    again = small(kind, **options).fit(*map(layout, inputs))
    assert np.array_equal(again.predict_proba(layout(case.new_rows)), probabilities)

    save(model, tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict_proba(case.new_rows), probabilities)


@settings(max_examples=8)
@given(case=cases(), layout=LAYOUTS)
def test_any_table_gives_one_proper_audit(case, layout):
    before = case.X.tobytes(), case.y.tobytes()
    audit = audit_labels(case.X, case.y, n_jobs=1)
    assert (case.X.tobytes(), case.y.tobytes()) == before
    assert len(audit.table) == len(case.y)
    assert audit.table["p_wrong"].between(0, 1).all()
    again = audit_labels(layout(case.X), layout(case.y), n_jobs=1)
    pd.testing.assert_frame_equal(again.table, audit.table, check_exact=True, check_dtype=False)


@pytest.mark.parametrize("kind", KINDS)
def test_a_gap_in_float32_rows_where_the_median_is_past_float32(kind):
    model = small(kind).fit([[1.1e308], [1.2e308], [1.3e308], [1.4e308]], [0, 0, 1, 1])
    assert_distributions(model.predict_proba(np.array([[np.nan], [1]], np.float32)), (2, 2))
