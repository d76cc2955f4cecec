"""IDs, leaks and measurements get one verdict, in Python and in a file, in any order of rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_iris

from gpu_ensembles import CleansedClassifier, SubsampledForestClassifier, audit_labels
from gpu_ensembles.data import leaks
from gpu_ensembles.data.targets import is_measurement
from gpu_ensembles.tables.options import ColumnChoices, ReadOptions
from gpu_ensembles.tables.training import read_training_table
from tests import commands
from tests.small_models import KINDS, small

quick = settings(derandomize=True, database=None, deadline=None, max_examples=15)
run, table = commands.run, commands.table
RNG, ROWS = np.random.RandomState(0), np.arange(400)
SORTED = 1 * (ROWS >= 200)
NOISY = SORTED ^ (RNG.rand(400) < 0.1)
SPARSE = np.sort(RNG.choice(np.arange(20_000, 200_000), 400, replace=False))


def examine(X, y, groups=None):
    """The audit's findings, with no model to wait for."""
    n_classes = len(np.unique(y))
    return audit_labels(
        X, np.asarray(y), groups, pred_probs=np.ones((len(y), n_classes)) / n_classes
    )


def features(n_rows, n_columns=4, seed=0):
    return pd.DataFrame(np.random.RandomState(seed).randn(n_rows, n_columns)).add_prefix("c")


@pytest.mark.parametrize(
    ("name", "column", "y", "is_id"),
    [
        ("income", SPARSE, NOISY, False),
        ("q", SPARSE, SORTED, False),
        ("q", SPARSE.astype(str), NOISY, False),
        ("YearBuilt", 1600 + ROWS, SORTED, False),
        ("age_days", ROWS, NOISY, False),
        ("q", 700 + ROWS, NOISY, False),
        ("q", ROWS - 200, SORTED, False),
        ("q", [f"{k} kg" for k in ROWS], SORTED, False),
        ("q", pd.date_range("2024-01-01", periods=400).astype(str), NOISY, False),
        ("q", pd.date_range("2024-01-01", periods=400, freq="s"), SORTED, False),
        ("Id", ROWS / 7, NOISY, False),
        ("valid", SPARSE, NOISY, False),
        ("shop_id", ROWS // 4, NOISY, False),
        ("q", ROWS, NOISY, True),
        ("q", np.where(ROWS % 9, ROWS + 1, np.nan), NOISY, True),
        ("q", np.maximum(ROWS, 3), NOISY, True),
        ("q", 700 + ROWS, SORTED, True),
        ("q", 700 + ROWS, ROWS // 10 % 2, True),
        ("q", 700 + ROWS, RNG.permutation(NOISY), True),
        ("q", 2**62 + ROWS, SORTED, True),
        ("customerID", SPARSE, NOISY, True),
        ("Order No.", SPARSE, NOISY, True),
        ("USERID", SPARSE, NOISY, True),
        ("txn_no", SPARSE, NOISY, True),
        ("Unnamed: 0.1", SPARSE, NOISY, True),
        ("q", [f"{k:07d}" for k in SPARSE], NOISY, True),
        ("q", [f"k{k}" for k in ROWS], NOISY, True),
        ("q", [f"k{k}" if k % 3 else "?" for k in ROWS], NOISY, True),
        ("ticket", SPARSE, SORTED, True),
        ("q", [f"call back on day number {k % 250}" for k in ROWS], NOISY, False),
    ],
)
def test_what_is_an_id(name, column, y, is_id):
    frame = features(400).assign(**{name: column}, label=y)
    for rows in (frame, frame.sample(frac=1, random_state=0)):
        assert examine(rows.drop(columns="label"), rows["label"]).id_columns == [name] * is_id
        rows.to_csv("train.csv", index=False)
        in_file = read_training_table("train.csv", ColumnChoices("label"), ReadOptions())
        assert list(in_file.left_out) == [name] * is_id


@quick
@given(st.integers(0, 2**32 - 1), st.integers(20, 300), st.sampled_from([1.1, 2, 2.5, 100]))
def test_sorting_a_table_changes_no_finding(seed, n_rows, spread):
    rng = np.random.RandomState(seed)
    q = rng.choice(int(spread * n_rows), n_rows, replace=False) + rng.choice([0, 500])
    X, y = features(n_rows).assign(q=q), 1 * (q > np.median(q)) ^ (rng.rand(n_rows) < 0.05)
    found = [examine(X.iloc[order], y[order]) for order in (np.argsort(q), np.arange(n_rows))]
    assert found[0].id_columns == found[1].id_columns
    assert found[0].leaking_columns == found[1].leaking_columns


def test_a_text_id_past_the_category_limit_is_left_out(monkeypatch):
    monkeypatch.setattr("gpu_ensembles.data.column_encoding.MAX_CATEGORIES", 100)
    X = features(400).assign(q=[f"k{k}" for k in ROWS], c0=SORTED + RNG.randn(400) / 4)
    audit = audit_labels(X, NOISY)
    assert (audit.id_columns, audit.model.n_features_in_) == (["q"], 4)
    with pytest.warns(UserWarning, match="row IDs and left out: 'q'"):
        forest = SubsampledForestClassifier(20, random_state=0).fit(X, NOISY)
    assert min(forest.score(X, SORTED), audit.model.score(X, SORTED)) > 0.9


@pytest.mark.parametrize("n_values", [30, 700, 2000])
@pytest.mark.parametrize("n_classes", [2, 7])
@pytest.mark.parametrize("is_sampled", [False, True])
def test_a_leak_with_many_values(n_values, n_classes, is_sampled, monkeypatch):
    if is_sampled:
        monkeypatch.setattr(leaks, "SAMPLED_CELLS", 0)
        monkeypatch.setattr(leaks, "MIN_SAMPLED_ROWS", 600)
    rng = np.random.RandomState(0)
    codes, other = rng.randint(n_values, size=(2, 5000))
    y = rng.randint(n_classes, size=n_values)[codes]
    for leak in (codes * 7, rng.rand(n_values)[codes], [f"k{code}" for code in codes]):
        X = features(5000).assign(leak=leak, other=other)
        assert examine(X, y).leaking_columns == ["leak"]
        assert examine(X, y, groups=codes).leaking_columns == [] or n_values == 30


@pytest.mark.parametrize("n_copies", [2, 10])
@pytest.mark.parametrize("n_columns", [2, 10])
def test_copied_rows_are_no_leak(n_copies, n_columns):
    rows = np.tile(ROWS, n_copies)
    X, y = features(400, n_columns).assign(paid=RNG.permutation(SPARSE)).iloc[rows], NOISY[rows]
    jitter = 1e-4 * features(len(X), n_columns).assign(paid=0).to_numpy()
    exported = X.assign(export=np.arange(len(X)) // 400, time=RNG.rand(len(X)))
    for copies in (X, X + jitter, exported):
        assert examine(copies, y).leaking_columns == []


def test_strong_features_and_rare_values_are_no_leak():
    assert examine(*load_iris(return_X_y=True)).leaking_columns == []
    assert examine(features(100, 2000), ROWS[:100] < 6).leaking_columns == []
    seldom_repeats = np.maximum(SPARSE, SPARSE[20])
    assert examine(features(400).assign(q=seldom_repeats), NOISY).leaking_columns == []


@pytest.mark.parametrize("method", ["forest", "adaboost"])
def test_fit_names_a_leak_as_audit_does(run, method):
    codes = RNG.randint(100, size=400)
    features(400).assign(q=[f"k{k}" for k in codes], label=codes % 2).to_csv("t.csv", index=False)
    fit = f"fit t.csv --target label --out model --method {method} --members 5"
    for command in (fit, "audit t.csv --target label --out out.csv"):
        assert run(f"{command} --json")["leaking_columns"] == ["q"]
    assert "The label can be read from 'q'" in run(fit)
    assert "can be read" not in run(f"{fit} --drop q")


X = features(3000).to_numpy()
SIGNAL = X[:, 0] + RNG.randn(3000)
MEASUREMENTS = {
    "exact": 2000 + 400 * X[:, 0],
    "noisy": 2000 + 300 * SIGNAL,
    "rounded": (50 + 12 * SIGNAL).round() * 100,
    "skewed": np.exp(4 + SIGNAL / 2),
    "even from zero": SIGNAL.argsort().argsort() // 6,
    "unrelated": 2000 + 300 * RNG.randn(3000),
    "row numbers": RNG.permutation(3000),
}


@pytest.mark.parametrize("name", MEASUREMENTS)
def test_a_measurement_is_refused_as_the_target(run, name):
    y = MEASUREMENTS[name].astype(int)
    for labels in (y, y * 1.0):
        with pytest.raises(ValueError, match=r"measurement.*categorical dtype"):
            audit_labels(X, labels)
    for form in ("{}", "{}.0", "${:,}"):
        features(3000).assign(y=list(map(form.format, y))).to_csv("t.csv", index=False)
        assert "--categorical 'y'" in run("audit t.csv --target y --out out.csv", 1)


def test_a_stray_word_does_not_make_a_measurement_classes(run):
    y = [*X[1:, 0].round(1), "unknown"]
    features(3000).assign(y=y).to_csv("t.csv", index=False)
    assert "like a measurement" in run("fit t.csv --target y --out model", 1)


@pytest.mark.parametrize("kind", KINDS)
def test_every_estimator_refuses_a_measurement_before_training(kind, monkeypatch):
    monkeypatch.setattr(kind, "_fit", lambda *_: pytest.fail("training began"))
    with pytest.raises(ValueError, match="measurement"):
        small(kind).fit(X, MEASUREMENTS["noisy"].astype(int))


def test_the_refusal_can_be_overruled_even_in_folds(run):
    y = pd.Series((50 + 15 * X[:300, 0]).astype(int))
    for labels in (y.astype("category"), y.astype(str)):
        model = CleansedClassifier(n_estimators=5, sampling_rate=0.5, n_folds=2)
        assert set(model.fit(X[:300], labels).classes_) == set(labels)
    features(300).assign(y=y).to_csv("t.csv", index=False)
    for command in (
        "fit --method adaboost --members 3 --out model",
        "audit --time-limit 1 --out out.csv",
        "compare --methods plain-forest --noise 0 --folds 2",
    ):
        assert "measurement" in run(f"{command} t.csv --target y", 1)
        assert len(run(f"{command} t.csv --target y --categorical y --json")["classes"]) > 50


@quick
@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from([60, 1000]),
    st.sampled_from(["even", "long tail", "bell", "taxonomy"]),
    st.booleans(),
)
def test_classes_with_any_codes_are_accepted(seed, n_classes, shape, has_gaps):
    rng = np.random.RandomState(seed)
    y = {
        "long tail": rng.zipf(1.2, 3000) % n_classes,
        "bell": (n_classes * rng.beta(4, 4, 3000)).astype(int),
    }.get(shape, np.arange(3000) % n_classes)
    values = rng.randn(n_classes, 4)[y] + X / 3
    if shape == "taxonomy":
        values += 3 * rng.randn(4, 4)[y * 4 // n_classes]
    codes = np.sort(rng.choice(10**6, n_classes, False))[y] if has_gaps else y
    assert not is_measurement("", *np.unique(codes, return_inverse=True), values)


@pytest.mark.parametrize("n_grades", [5, 21, 35, 101])
def test_grades_are_classes(n_grades):
    y = pd.Series(SIGNAL.argsort().argsort() * n_grades // 3000, name="grade")
    assert len(SubsampledForestClassifier(2, sampling_rate=0.1).fit(X, y).classes_) == n_grades
