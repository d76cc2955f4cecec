"""Rows that were entered more than once are found, and do not leak into each other's scores."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from gpu_ensembles import RobustClassifier, audit_labels
from gpu_ensembles.dask.copy_keys import CopyKeys
from gpu_ensembles.data.converted import Converted
from gpu_ensembles.data.copies.closeness import APART, ColumnProfile
from gpu_ensembles.data.copies.row_sets import RowSets
from gpu_ensembles.data.copies.search import Repeats
from gpu_ensembles.data.encoding import fit_encoder
from gpu_ensembles.datasets import make_twonorm
from gpu_ensembles.device.cpu import Cpu
from tests.audit.test_audit import flip


def copies_of(X, labels=None):
    encoder, values = fit_encoder(X, "test")
    labels = np.arange(len(values)) % 2 if labels is None else labels
    return Repeats.find(values, encoder.n_categories, labels, 1).copies


def customers(n_rows, rng):
    columns = {
        "age": rng.randint(18, 80, n_rows),
        "income": rng.lognormal(10, 1, n_rows),
        "balance": np.where(rng.rand(n_rows) < 0.2, np.nan, rng.normal(0, 500, n_rows)),
        "score": rng.beta(2, 5, n_rows),
        "visits": rng.poisson(3, n_rows),
        "height": rng.normal(170, 9, n_rows),
    }
    return pd.DataFrame(columns).assign(city=rng.choice(list("abcdefgh"), n_rows))


def jittered(table, size, rng):
    numbers = table.select_dtypes("number")
    return table.assign(
        **numbers + size * numbers.std().to_numpy() * rng.normal(size=numbers.shape)
    )


CHANGES = {
    "exact": lambda table, rng: table,
    "rounded": lambda table, rng: table.mask(pd.Series(rng.rand(len(table)) < 0.5), table.round(2)),
    "tiny jitter": lambda table, rng: jittered(table, 1e-4, rng),
    "jitter": lambda table, rng: jittered(table, 0.01, rng),
    "timestamp": lambda table, rng: table.assign(at=pd.to_datetime(rng.rand(len(table)) * 1e17)),
    "export": lambda table, rng: table.assign(export=rng.choice(["jan", "feb"], len(table))),
    "both": lambda table, rng: table.assign(
        at=rng.rand(len(table)), export=rng.choice(["jan", "feb"], len(table))
    ),
}


@pytest.mark.parametrize("seed", range(3))
def test_a_second_export_is_found_though_three_columns_changed(seed):
    rng = np.random.RandomState(seed)
    table = pd.concat([customers(600, rng)] * 2, ignore_index=True).assign(
        created=rng.rand(1200), updated=rng.rand(1200), export=np.repeat(["jan", "feb"], 600)
    )
    leaders = copies_of(table).leaders()
    assert (leaders[600:] == leaders[:600]).mean() > 0.95
    assert len(set(leaders[:600])) > 590


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(("n_copied", "n_copies"), [(3, 1), (60, 2), (800, 1), (100, 12)])
def test_a_few_copies_or_many_are_found(change, n_copied, n_copies):
    rng = np.random.RandomState(0)
    origins = rng.permutation(np.append(np.arange(800), np.repeat(range(n_copied), n_copies)))
    table = CHANGES[change](customers(800, rng).iloc[origins].reset_index(drop=True), rng)
    found = pd.DataFrame({"origin": origins, "set": copies_of(table).leaders()})
    assert (found.groupby("origin")["set"].nunique()[:n_copied] == 1).mean() > 0.95
    assert (found.groupby("set")["origin"].nunique() > 1).mean() < 0.02


@pytest.mark.parametrize("conflicts", [0, 0.02, 0.1])
@pytest.mark.parametrize("jitter", [0, 0.01])
def test_the_audit_finds_copied_mistakes_and_reports_the_sets(conflicts, jitter):
    rng, (X, y) = np.random.RandomState(0), make_twonorm(400, 8, random_state=0)
    origins, labels = np.arange(1200) % 400, np.tile(flip(y, 0.15), 3)
    labels ^= rng.rand(1200) < conflicts
    table = pd.DataFrame(X[origins] + jitter * rng.normal(size=(1200, 8)), 5 * np.arange(1200))
    audit = audit_labels(table, labels)
    assert audit.table["flagged"][labels != y[origins]].mean() > 0.8
    assert audit.copies.index.equals(table.index)
    assert adjusted_rand_score(origins, audit.copies) > 0.99
    assert any("1,200 rows" in line and "copies" in line for line in audit.warnings)


def test_copies_do_not_make_the_classifier_learn_wrong_labels_by_heart():
    X, y = make_twonorm(2400, 8, random_state=0)
    labels, rows = flip(y[:400], 0.2), np.arange(2000) % 400
    copied = X[rows] + 1e-3 * np.random.RandomState(0).normal(size=(2000, 8))
    model = RobustClassifier(oob_score=True, random_state=0).fit(copied, labels[rows])
    assert model.oob_score_ < 0.85
    assert model.score(X[400:], y[400:]) > 0.94


@pytest.mark.parametrize(
    ("n_columns", "n_levels", "n_rows"), [(3, 2, 400), (2, 20, 3000), (4, 5, 4000)]
)
def test_equal_rows_of_few_discrete_columns_are_different_cases(n_columns, n_levels, n_rows):
    rng = np.random.RandomState(0)
    X = rng.randint(n_levels, size=(n_rows, n_columns))
    y = (rng.permutation(n_levels**n_columns) % 2)[X @ n_levels ** np.arange(n_columns)]
    audit = audit_labels(X, flip(y, 0.05))
    assert audit.copies.empty
    assert audit.model.score(X, y) > 0.95


def test_a_table_that_can_only_be_learnt_by_heart_still_is():
    rng = np.random.RandomState(0)
    X, y = np.repeat(rng.normal(size=(120, 8)), 6, axis=0), np.repeat(rng.randint(2, size=120), 6)
    audit = audit_labels(X, y)
    assert audit.caveat == "The features cannot judge these labels"
    assert audit.model.score(X, y) == 1


def test_dense_tables_and_tight_classes_hold_next_to_no_copies():
    rng = np.random.RandomState(0)
    curve = np.sin(rng.rand(3000, 2) @ rng.normal(size=(2, 30)))
    for X in (rng.normal(size=(20_000, 2)), rng.randint(2, size=(3000, 14)), curve):
        assert len(copies_of(X).rows) < 0.1 * len(X)
    X, y = make_blobs(1000, 10, centers=200, cluster_std=0.05, random_state=0)
    assert not len(copies_of(X, y).rows)


def test_copies_join_the_users_groups_unless_that_would_swallow_the_table():
    sets = RowSets.of_equal(np.array([0, *range(1, 99), 0]))
    pairs, halves = np.arange(100) // 2, np.arange(100) // 50
    assert sets.as_groups(pairs).tolist() == [*pairs[:98], 0, 0]
    assert sets.as_groups(halves).tolist() == [*halves[:99], 0]


def test_partitions_agree_on_their_copies_without_meeting():
    rng = np.random.RandomState(0)
    X = rng.normal(size=(600, 6))
    X[500:510], X[10:20] = X[:10], X[20:30] + 1e-4
    finder = CopyKeys.from_sample(fit_encoder(X, "fit")[0], X[::3], 600)
    keys = np.concatenate([finder.of(X[rows], rows) for rows in np.split(np.arange(600), 3)])
    assert np.array_equal(keys[:20], keys[[*range(500, 510), *range(20, 30)]])
    assert len(set(keys)) > 570
    discrete = rng.randint(3, size=(600, 3)).astype(float)
    finder = CopyKeys.from_sample(fit_encoder(discrete, "fit")[0], discrete, 600)
    keys = finder.of(discrete, np.arange(600))
    assert len(set(keys)) == 600


def test_distances_equal_those_of_plain_numpy():
    rng = np.random.RandomState(0)
    X = rng.normal(size=(300, 7))
    X = np.vstack([X, X + rng.normal(size=X.shape) * rng.rand(300, 1)])
    profile, pairs = ColumnProfile.of(X, (0,) * 7), np.arange(600).reshape(2, -1).T
    assert 1 / profile.inverse_scales == pytest.approx(X.std(axis=0), rel=0.06)
    terms = abs(X[:300] - X[300:]) * profile.inverse_scales
    expected = np.where((terms > APART).sum(axis=1) > 3, np.inf, terms.clip(0, 1).mean(axis=1))
    assert profile.distances(Cpu(), X, pairs, 0) == pytest.approx(expected, rel=1e-5)


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.sampled_from([2, 5, 70, 300]), st.sampled_from([1, 2, 3, 9])),
    cells=st.sampled_from([[0], [0, 1, np.nan], [-1e308, 0, 5e-324, 1e308], list(range(90))]),
)
def test_any_table_and_layout_gives_the_same_proper_sets(seed, shape, cells):
    rng = np.random.RandomState(seed)
    X = rng.choice(cells, shape).astype(float)[rng.randint(shape[0], size=shape[0])]
    labels = np.arange(len(X)) % 2
    first, *others = (
        Repeats.find(values, (0,) * shape[1], labels, 1)
        for values in (X, np.asfortranarray(X), Converted(X, X.dtype))
    )
    leaders = first.copies.leaders()
    assert all(np.array_equal(leaders, other.copies.leaders()) for other in others)
    assert np.bincount(first.copies.sets).min(initial=2) >= 2
    is_equal = pd.DataFrame(X).duplicated(keep=False).to_numpy()
    assert first.identical.rows.tolist() == np.flatnonzero(is_equal).tolist()
    # Identical rows are all in one set of copies, or all in none.
    in_set = np.where(np.isin(range(len(X)), first.copies.rows), leaders, -1)
    assert np.array_equal(in_set, in_set[first.identical.leaders()])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_both_devices_find_the_same_copies(cupy, dtype):
    rng = np.random.RandomState(0)
    table = CHANGES["both"](jittered(customers(90, rng).iloc[np.arange(150) % 90], 0.01, rng), rng)
    encoder, values = fit_encoder(pd.concat([table, table[:5]]), "test")
    on_cpu, on_gpu = (
        Repeats.find(xp.asarray(values.astype(dtype)), encoder.n_categories, np.arange(155) % 2, 1)
        for xp in (np, cupy)
    )
    assert len(on_cpu.copies.rows) > 110
    assert np.array_equal(on_cpu.copies.leaders(), on_gpu.copies.leaders())
