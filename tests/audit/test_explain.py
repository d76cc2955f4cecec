"""Why a row is suspect, on tables in which the cause is planted."""

import gc
import weakref
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.stats import binomtest, norm

from gpu_ensembles import audit_labels
from gpu_ensembles.audit.explain import features, telling_columns
from tests.audit.made import page_data

N_ROWS = 900
RNG = np.random.RandomState(0)
NAMES = pd.Index([f"r{k}" for k in range(N_ROWS)])
# A high income makes "gold", the north makes "local", and the other columns say nothing.
INCOME = RNG.randint(10_000, 100_000, N_ROWS)
REGION = RNG.choice(["north", "south", "west"], N_ROWS)
TRUE = np.where(INCOME > 70_000, "gold", np.where(REGION == "north", "local", "plain"))
X = pd.DataFrame(RNG.normal(size=(N_ROWS, 8)), NAMES).add_prefix("noise")
X = X.assign(income=[f"${each:,.2f}" for each in INCOME], region=REGION)
IS_FLIPPED = (RNG.rand(N_ROWS) < 0.15) & (TRUE != "plain")
Y = pd.Series(np.where(IS_FLIPPED, "plain", TRUE), NAMES)
SCORES = 0.8 * pd.get_dummies(TRUE).to_numpy() + 0.2 * RNG.dirichlet([9, 9, 9], N_ROWS)


@pytest.fixture(scope="module")
def audit():
    return audit_labels(X, Y, pred_probs=SCORES)


@pytest.mark.parametrize("scores", [None, SCORES], ids=["own model", "pred_probs"])
def test_the_planted_cause_is_named_and_the_similar_rows_share_it(scores):
    rows = NAMES[IS_FLIPPED]
    why = audit_labels(X, Y, pred_probs=scores).explain(rows)
    true = pd.Series(TRUE, NAMES)
    causes = true[rows].map({"gold": "income", "local": "region"})
    assert why.index.equals(rows)
    named = why["for_suggested"].map(lambda columns: [each.column for each in columns])
    assert all(causes[row] in named[row] for row in rows)
    assert named.str[0].isin(["income", "region"]).all()
    assert named.explode().str.startswith("noise").sum() < 0.5 * len(rows)
    alike = [true[each.row] == true[row] for row in rows for each in why["neighbors"][row]]
    assert np.mean(alike) > 0.95
    assert all(each.label == Y[each.row] for row in rows for each in why["neighbors"][row])


def test_the_figures_are_those_of_the_table(audit):
    row = NAMES[IS_FLIPPED & (TRUE == "gold")][0]
    why, classes = audit.explain(row).iloc[0], audit.table["suggested"]
    income = why["for_suggested"][0]
    medians = [np.quantile(INCOME[classes == k], 0.5, method="lower") for k in why["compared"]]
    assert income[:4] == ("income", X["income"][row], *(f"${each:,.2f}" for each in medians))
    assert why["telling_columns"].startswith(
        f"income = {income.value} (like {income.fraction_suggested:.0%} of gold, "
        f"usually {income.usual_suggested}, and "
    )
    assert why["similar_rows"].startswith("row {}: {}".format(*why["neighbors"][0][:2]))
    assert all(each.flagged == audit.table["flagged"][each.row] for each in why["neighbors"])

    row = NAMES[IS_FLIPPED & (TRUE == "local")][0]
    region = audit.explain([row])["for_suggested"].item()[0]
    is_north = (X["region"] == "north").drop(row)
    expected = [is_north[classes.drop(row) == k].mean() for k in ("local", "plain")]
    assert [region.fraction_suggested, region.fraction_given] == pytest.approx(expected)


def test_similar_rows_follow_an_interaction():
    values = RNG.uniform(-1, 1, (2000, 6))
    true = 1 * (values[:, 0] * values[:, 1] > 0)
    audit = audit_labels(
        values, true ^ (RNG.rand(2000) < 0.1), pred_probs=np.eye(2)[true] * 0.8 + 0.1
    )
    why = audit.explain(audit.most_suspect(100))
    pairs = np.array([(row, each.row) for row, own in why["neighbors"].items() for each in own])
    assert (np.sign(values[pairs[:, 0], :2]) == np.sign(values[pairs[:, 1], :2])).mean() > 0.95


def test_a_missing_value_can_be_the_cause():
    values = RNG.normal(size=(400, 3))
    true = 1 * (RNG.rand(400) < 0.4)
    values[true == 1, 2] = np.nan
    y = np.where(np.arange(400) < 30, 0, true)
    audit = audit_labels(values, y, pred_probs=np.eye(2)[true] * 0.8 + 0.1)
    texts = audit.explain(np.flatnonzero(y != true))["telling_columns"]
    assert texts.str.startswith("x2 = blank (like >99% of 1, usually blank, ").all()


@pytest.mark.parametrize("kind", ["groups", "copies", "unlabelled copies"])
def test_no_row_is_shown_its_own_group_or_copies(kind):
    originals = np.tile(np.arange(300), 2)
    values, y = X.to_numpy()[originals, :8].astype(float), Y.to_numpy(object)[originals]
    groups = [f"g{k}" for k in originals] if kind == "groups" else None
    values += RNG.normal(size=values.shape) * (0.3 if groups else 1e-4)
    y[300:] = None if kind == "unlabelled copies" else y[300:]
    audit = audit_labels(values, y, groups, pred_probs=SCORES[originals])
    for row, own in audit.explain(range(600))["neighbors"].items():
        assert len(own) == 5
        assert originals[row] not in originals[[each.row for each in own]]


@settings(max_examples=5)
@given(places=st.lists(st.integers(0, N_ROWS - 1), max_size=6))
def test_a_row_is_explained_alike_whatever_rows_are_beside_it(audit, places):
    together = replace(audit).explain(NAMES[places])
    assert together.index.equals(NAMES[places])
    for k, row in enumerate(together.index):
        assert replace(audit).explain([row]).iloc[0].tolist() == together.iloc[k].tolist()


def test_a_long_table_is_sampled_and_keeps_its_rare_class(monkeypatch):
    monkeypatch.setattr(features, "MAX_SAMPLED", 200)
    true = 1 * (INCOME > 98_000)
    y = np.where(np.arange(N_ROWS) == true.argmax(), 0, true)
    audit = audit_labels(pl.from_pandas(X), y, pred_probs=np.eye(2)[true] * 0.9 + 0.05)
    assert len(audit._features.values) < 300
    assert [each.label for each in audit.explain(true.argmax())["neighbors"].item()] == [1] * 5


def test_similar_rows_show_their_reviewed_labels(audit):
    row = audit.most_suspect(1).index
    first = audit.explain(row)["neighbors"].item()[0]
    assert audit.update({first.row: "new"}).explain(row)["neighbors"].item()[0].label == "new"


def test_changing_the_frame_afterwards_changes_nothing(audit):
    table = X.copy()
    later = audit_labels(table, Y, pred_probs=SCORES)
    table.index = table.index[::-1]
    del table["region"]
    pd.testing.assert_frame_equal(later.explain(NAMES[:9]), audit.explain(NAMES[:9]))


def test_an_x_that_is_no_table_is_not_kept():
    images = np.zeros((N_ROWS, 2, 2))
    audit, reference = audit_labels(images, Y, pred_probs=SCORES), weakref.ref(images)
    del images
    gc.collect()
    assert reference() is None
    assert audit.explain(["r1"]).iloc[0, :2].tolist() == ["", ""]


@pytest.mark.parametrize("convert", [pl.from_pandas, partial(pd.DataFrame.to_records, index=False)])
def test_any_kind_of_table_is_explained_alike(audit, convert):
    other = audit_labels(convert(X), Y, pred_probs=SCORES)
    pd.testing.assert_frame_equal(other.explain(NAMES[:9]), audit.explain(NAMES[:9]))


def test_rows_that_cannot_be_told_are_refused(audit):
    with pytest.raises(ValueError, match="row 3: it is not in"):
        audit.explain([3])
    repeated = audit_labels(X.set_axis(np.arange(N_ROWS) // 2), Y.to_numpy(), pred_probs=SCORES)
    with pytest.raises(ValueError, match="row 3: it names several rows"):
        repeated.explain([3])


def test_the_ratio_is_of_wilsons_bounds():
    level = 2 * norm.cdf(telling_columns.Z) - 1
    one, other = (binomtest(*each).proportion_ci(level, "wilson") for each in ((30, 50), (4, 90)))
    found = telling_columns.log_ratios(np.array([30, 4]), np.array([50, 90]))
    expected = np.log([one.low / other.high, other.low / one.high])
    assert found == pytest.approx(expected - np.log(telling_columns.MIN_RATIO))


def test_a_notebook_shows_the_suspects_with_their_cells(audit):
    shown = audit._repr_html_()
    assert "<th>region</th>" in shown
    assert f"<td>{X['income'][audit.most_suspect(1).index].item()}</td>" in shown


def test_a_text_is_explained_by_its_words():
    causes = {"gold": "Premium", "local": "nearby", "plain": "basic"}
    filler = RNG.choice([f"w{letter}" for letter in "abcdefghijklmnop"], (N_ROWS, 8))
    notes = [f"{' '.join(own)} {causes[k]}!" for own, k in zip(filler, TRUE, strict=True)]
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.randint(400, size=N_ROWS), "D")
    table = pd.DataFrame({"note": notes, "day": dates}, NAMES)
    why = audit_labels(table, Y, pred_probs=SCORES).explain(NAMES[IS_FLIPPED])
    true = pd.Series(TRUE, NAMES)
    for row, own in why.iterrows():
        word = causes[true[row]].lower()
        assert own["words_for_suggested"][0][:2] == ("note", word)
        assert own["telling_columns"].startswith(f"note has {word!r}")
    alike = [true[each.row] == true[row] for row, own in why["neighbors"].items() for each in own]
    assert np.mean(alike) > 0.9


def test_a_sparse_matrix_is_explained(path):
    values = RNG.rand(N_ROWS, 200) * (RNG.rand(N_ROWS, 200) < 0.03)
    values[:, 150] = TRUE == "gold"
    audit = audit_labels(sparse.coo_array(values), Y.to_numpy(), pred_probs=SCORES)
    texts = audit.explain(np.flatnonzero(IS_FLIPPED & (TRUE == "gold")))["telling_columns"]
    assert texts.str.startswith("x150 = 1 ").all()
    audit.to_html(path, sparse.csr_matrix(values))
    first = page_data(path)["rows"][0]
    assert list(map(float, first["cells"])) == pytest.approx(values[first["position"]])
