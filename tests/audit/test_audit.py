import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import average_precision_score

from gpu_ensembles import audit_labels, load, save
from gpu_ensembles.datasets import make_twonorm, make_waveform


def relabel(y, matrix, seed=0):
    chances = np.random.RandomState(seed).rand(len(y), 1)
    return (chances > np.cumsum(matrix, axis=1)[y]).sum(axis=1)


def flip(y, rate, n_classes=2):
    other = rate / (n_classes - 1)
    return relabel(y, np.eye(n_classes) * (1 - rate - other) + other)


@pytest.fixture(scope="module")
def case():
    X, y = make_twonorm(600, 8, random_state=0)
    return X, y, flip(y, 0.2)


def test_the_table_follows_the_input_and_finds_the_wrong_labels(case):
    X, y, given = case
    names, index = np.array(["no", "yes"]), pd.Index([f"r{i % 590}" for i in range(600)][::-1])
    frame, labels = pd.DataFrame(X, index).add_prefix("c"), names[given]
    audit = audit_labels(frame, labels)
    table, wrong = audit.table, given != y
    assert table.index.equals(index)
    assert list(table) == ["given", "suggested", "p_wrong", "flagged"]
    assert table["given"].tolist() == names[given].tolist() == labels.tolist()
    assert average_precision_score(wrong, table["p_wrong"]) > 0.95
    assert (table["suggested"] == names[y]).mean() > 0.96
    assert table["flagged"].equals(table["suggested"] != table["given"])
    assert audit.noise_rate == pytest.approx(wrong.mean(), abs=0.03)
    assert audit.most_suspect()["p_wrong"].is_monotonic_decreasing
    assert len(audit.most_suspect()) == table["flagged"].sum()
    assert f"flagged: {table['flagged'].sum()}" in repr(audit)
    assert audit.warnings == []
    same = audit_labels(pl.from_pandas(frame), pl.Series(labels))
    assert np.array_equal(same.table["p_wrong"], table["p_wrong"])


def test_probabilities_matrix_and_plan_match_the_truth_under_class_noise():
    X, y = make_waveform(6000, random_state=0)
    matrix = np.array([[0.7, 0.3, 0], [0, 1, 0], [0.1, 0.1, 0.8]])
    given = relabel(y, matrix)
    wrong = given != y
    # These classes overlap, so without the rate the audit hedges, and its range must hold.
    hedged, audit = audit_labels(X, given), audit_labels(X, given, noise=wrong.mean())
    assert hedged.noise_rate == pytest.approx(wrong.mean(), abs=0.03)
    found, plan = wrong[hedged.most_suspect(1000).index].sum(), hedged.review_plan(1000)
    assert plan["low"].item() <= found <= plan["high"].item()
    assert audit.noise_matrix.to_numpy() == pytest.approx(matrix, abs=0.04)
    p_wrong = audit.table["p_wrong"].to_numpy()
    assert np.abs(np.bincount((p_wrong * 10).astype(int), p_wrong - wrong)).sum() / len(y) < 0.03
    found = np.cumsum(wrong[np.argsort(-p_wrong)])
    plan = audit.review_plan([100, 1000, 10**6])
    assert plan.index.tolist() == [100, 1000, 6000]
    assert plan["expected_wrong"].to_numpy() == pytest.approx(found[plan.index - 1], rel=0.1)


def test_clean_labels_are_left_alone(case):
    assert audit_labels(*case[:2]).table["flagged"].mean() < 0.01


def test_many_classes_and_a_class_of_one_row():
    X, y = make_blobs(1200, 10, centers=40, random_state=0)
    given = flip(y, 0.3, 40)
    given[0] = 99
    audit = audit_labels(X, given)
    assert (audit.table["flagged"] == (given != y))[1:].mean() > 0.98
    assert not audit.table["flagged"][0]
    assert audit.unchecked_classes == [99]


@pytest.mark.parametrize(("share", "shift"), [(0.2, 0), (0.1, 0), (0.03, 1), (0.01, 2), (0.1, 2)])
def test_a_rare_or_overlapping_class_is_not_taken_for_noise(share, shift):
    rng = np.random.RandomState(0)
    y = rng.rand(3000) < share
    audit = audit_labels(rng.normal(size=(3000, 4)) + shift / 2 * y[:, None], y)
    assert audit.table["flagged"][y].mean() < 0.15
    assert audit.table["flagged"].mean() < 0.03


def test_the_far_end_of_a_graded_scale_is_not_taken_for_noise():
    rng = np.random.RandomState(0)
    X = rng.normal(size=(4000, 3))
    y = np.digitize(X[:, 0] + 0.8 * rng.normal(size=4000), [-0.8, 0.8, 2.3])
    assert audit_labels(X, y).table["flagged"][y == 3].mean() < 0.15


def test_labels_that_the_features_cannot_judge_are_not_flagged(case):
    rng = np.random.RandomState(0)
    for audit in (
        audit_labels(rng.rand(2000, 3), rng.randint(2, size=2000)),
        audit_labels(*case[:2], groups=case[1]),
    ):
        assert not audit.table["flagged"].any()
        assert f"{len(audit.table):,} could not be checked" in repr(audit)


@pytest.mark.parametrize("copies", [True, False])
def test_siblings_do_not_vouch_for_each_other(copies):
    X, y = make_twonorm(300, 8, random_state=0)
    groups, given = np.repeat(np.arange(300), 5), flip(y, 0.15)
    X = X[groups] + (0 if copies else 1e-3) * np.random.RandomState(0).normal(size=(1500, 8))
    audit = audit_labels(X, given[groups], None if copies else groups)
    assert audit.table["flagged"][(given != y)[groups]].mean() > 0.8


def test_identical_rows_with_their_own_labels_are_evidence_and_are_named():
    X = np.random.RandomState(0).randint(2, size=(400, 3))
    y = X.sum(axis=1) % 2
    given = np.where(np.arange(400) < 3, 1 - y, y)
    audit = audit_labels(X, given)
    assert np.flatnonzero(audit.table["flagged"]).tolist() == [0, 1, 2]
    expected = np.flatnonzero((X[:, None] == X[:3]).all(axis=2).any(axis=1))
    assert audit.conflicts.index.tolist() == expected.tolist()
    assert audit.conflicts.nunique() == len(np.unique(X[:3], axis=0))


@pytest.mark.parametrize("as_mask", [True, False])
def test_confirmed_rows_are_never_flagged(case, as_mask):
    X, y, given = case
    rows = np.flatnonzero(given != y)[:30]
    table = audit_labels(X, given, confirmed=np.isin(range(600), rows) if as_mask else rows).table
    assert not table["p_wrong"][rows].any()
    assert table["flagged"].sum() > 60


def test_the_users_own_probabilities():
    _, y, posterior = make_twonorm(3000, return_posterior=True, random_state=0)
    given = np.array(["a", "b"])[flip(y, 0.2)]
    audit = audit_labels(None, given, pred_probs=0.2 + 0.6 * posterior)
    wrong = 1 - posterior[np.arange(3000), (given == "b") * 1]
    exact = 0.2 * wrong / (0.2 * wrong + 0.8 * (1 - wrong))
    assert np.abs(audit.table["p_wrong"] - exact).mean() < 0.03
    named = pd.DataFrame(0.2 + 0.6 * posterior, columns=["a", "b"])[["b", "a"]]
    assert audit_labels(None, given, pred_probs=named).table.equals(audit.table)


def test_an_id_in_a_table_sorted_by_label_is_left_out(case):
    X, y, given = (array[np.argsort(case[2], kind="stable")] for array in case)
    frame = (
        pd.DataFrame(X).add_prefix("c").assign(row=range(600), key=[f"k{i}" for i in range(600)])
    )
    audit = audit_labels(frame, given)
    assert audit.id_columns == ["row", "key"]
    assert audit.table["flagged"][given != y].mean() > 0.8
    assert audit_labels(frame, given, drop_ids=False).leaking_columns == ["row"]


@pytest.mark.parametrize("form", ["frame", "numbered", "years", "polars", "array"])
def test_the_audits_model_takes_the_table_with_or_without_its_ids(case, form, tmp_path):
    X = pd.DataFrame(case[0][:200, :3]).add_prefix("c")
    X.insert(1, "n", range(200))
    if form != "array":
        X["key"] = [f"k{i}" for i in range(200)]
    labels = {"numbered": range(5), "years": range(2020, 2025)}.get(form, X.columns)
    X = X.set_axis(labels, axis=1)
    convert = {"polars": pl.from_pandas, "array": pd.DataFrame.to_numpy}.get(form, pd.DataFrame)
    audit, ids = audit_labels(convert(X), case[2][:200]), X.columns[1::3]
    assert audit.id_columns == (["x1"] if form == "array" else ids.tolist())
    expected = audit.model.predict_proba(convert(X.drop(columns=ids)))
    save(audit.model, tmp_path / "model")
    for model in (audit.model, load(tmp_path / "model")):
        assert model.n_features_in_ == 3
        for table in (convert(X), X.to_numpy(), X.drop(columns=ids).to_numpy()):
            np.testing.assert_array_equal(model.predict_proba(table), expected)
        with pytest.raises(ValueError, match="with those that were left out"):
            model.predict(np.ones((2, 2)))
    if form != "array":
        other = convert(X.drop(columns=ids[0]).iloc[:, ::-1])
        np.testing.assert_array_equal(audit.model.predict_proba(other), expected)


def test_a_column_made_from_the_label_is_named_as_text(case):
    X, _, given = case
    audit = audit_labels(pd.DataFrame(X).add_prefix("c").assign(**{"<b>": given * 7}), given)
    assert (audit.leaking_columns, audit.id_columns) == (["<b>"], [])
    assert "&lt;b&gt;" in audit._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"confirmed": [600]}, "confirmed"),
        ({"confirmed": [True, False]}, "confirmed"),
        ({"confirmed": np.arange(600) % 2}, "booleans"),
        ({"pred_probs": np.ones((600, 3)) / 3}, "shape"),
        ({"pred_probs": np.ones((600, 2))}, "row 0"),
        ({"pred_probs": np.full((600, 2), np.nan)}, "row 0"),
        ({"groups": [1, 2]}, "groups"),
        ({"X": None}, "needs X"),
    ],
)
def test_bad_input_is_named(case, options, message):
    with pytest.raises(ValueError, match=message):
        audit_labels(**{"X": case[0], "y": case[2]} | options)


@pytest.mark.parametrize("grouped", [False, True])
def test_both_devices_agree(cupy, case, grouped):
    X, given, groups = case[0][:90], case[2][:90], np.arange(90) // 2 if grouped else None
    on_cpu, on_gpu = audit_labels(X, given, groups), audit_labels(cupy.asarray(X), given, groups)
    assert on_gpu.model.device_ == "cuda:0"
    assert np.abs(on_cpu.table["p_wrong"] - on_gpu.table["p_wrong"]).mean() < 0.01
    probabilities = on_gpu.model.predict_proba(cupy.asarray(X)).get()
    assert probabilities == pytest.approx(
        on_gpu.model.set_params(device="cpu").predict_proba(X), abs=1e-3
    )
