"""The audit's web page: its size and contents."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from gpu_ensembles import audit_labels
from gpu_ensembles.audit.report.sorting import value_ranks
from gpu_ensembles.audit.text import cell_text, percent
from tests.audit.made import made_audit, page_data

MAX_BYTES = 5_000_000


@pytest.fixture(scope="module")
def audit():
    return made_audit(["cat", "dog", "fox"])


def words_of(path):
    return " ".join(path.read_text("utf-8").partition("<body>")[2].partition("<dialog")[0].split())


def test_a_long_table_lists_its_round_and_says_how_to_get_the_rest(path):
    audit = made_audit(["cat", "dog"], 20_000)
    audit.to_html(path, np.broadcast_to(0.5, (20_000, 50)), next_rows=60)
    names = [int(row["name"]) for row in page_data(path)["rows"]]
    assert names[:60] == audit.next_to_review(60).index.tolist()
    assert set(names) == {*names[:60], *audit.most_suspect(1000).index}
    assert f"the first 1,000 of the {audit.n_flagged:,} flagged" in words_of(path)
    assert "most_suspect(k)" in words_of(path)
    assert "first 40 of 50 columns. Open a row to see them all" in words_of(path)


def test_many_classes_and_long_texts_make_a_small_page(path):
    # No character takes more bytes in the page than a quote or a bracket.
    long = '"<' * 1000
    classes = [f"{long}{k}" for k in range(300)]
    index = [f"{long}{k}" for k in range(1500)]
    audit = replace(made_audit(classes, 1500, index=index), warnings=[long] * 1000)
    rows = pd.DataFrame(long, index, classes[:50], object)
    audit.to_html(path, rows, title=long, notes=[long] * 1000, next_command=long * 100)
    assert path.stat().st_size < MAX_BYTES
    assert "classes with the most wrong labels, of 300" in words_of(path)
    assert "of its 100 rows fit on this page" in words_of(path)
    data = page_data(path)
    assert data["labels"][str(data["rows"][0]["given"])] in classes


def test_a_page_with_reviews_lists_none_of_them_and_shows_both_estimates(audit, path):
    rows = audit.next_to_review(30)
    later = audit.update(rows["suggested"])
    later.to_html(path)
    assert not {int(row["name"]) for row in page_data(path)["rows"]} & set(rows.index)
    for name, each in ("before any review", audit), ("after 30 reviews", later):
        span = "{:.1%} to {:.1%}".format(*each.noise_rate_interval)
        assert f"{name}</dt><dd><b>{each.noise_rate:.1%}</b> range {span}" in words_of(path)


def test_evidence_shows_no_column_that_rows_withholds(path):
    X = pd.DataFrame({"secret": np.arange(300) % 2 + 0.123456, "open": np.arange(300) % 2 + 0.5})
    audit = made_audit(["cat", "dog"], X=X)
    assert "secret = " in audit.explain(audit.most_suspect(1))["telling_columns"].item()
    for rows, n_columns in (None, 0), (X[["open"]], 1):
        audit.to_html(path, rows)
        assert ".12346" not in path.read_text("utf-8")
        assert len(page_data(path)["rows"][0]["forSuggested"]) == n_columns


def test_the_matrix_runs_as_the_bars_do_and_marks_an_unchecked_class(path):
    random = np.random.default_rng(0)
    true = random.choice(2, 600, p=[0.8, 0.2])
    y = np.array(["a", "b", "rare"])[np.append(2, (true ^ (random.random(600) < 0.1))[1:])]
    audit = audit_labels(None, y, pred_probs=np.eye(3)[true] * 0.85 + 0.05)
    audit.to_html(path)
    lines = words_of(path).partition('class="heat')[2].split('<th scope="row"')[1:]
    assert f'class="right" title="{1 - audit.by_class()["wrong"]["b"]:.1%}"' in lines[1]
    assert "not checked" in lines[2]
    assert 'class="right"' not in lines[2].partition("</tr>")[0]


def test_a_clean_table_gets_no_alarm_and_no_matrix(audit, path):
    made_audit(["cat", "dog"], noise=0).to_html(path)
    assert 'class="alarm"' not in words_of(path)
    assert 'id="matrix"' not in words_of(path)
    audit.to_html(path)
    assert f'class="alarm">About {300 * audit.noise_rate:.0f}</strong> of the 300' in words_of(path)


def test_repeated_row_names_are_warned_of(path):
    made_audit(["cat", "dog"], index=np.arange(300) // 2).to_html(path)
    assert "Several rows share a name" in words_of(path)


def test_the_warning_of_conflicts_names_their_rows():
    X = np.random.default_rng(0).normal(size=(300, 5))
    X[[11, 21]] = X[[10, 20]]
    warnings = made_audit(["cat", "dog"], noise=0, X=X).warnings
    assert any(line.endswith("another label: rows 10, 11; rows 20, 21.") for line in warnings)


@pytest.mark.parametrize(
    "ascending",
    [
        ["-$5.00", "$9.50", "$80.00", "$1,200.00"],
        ["-1,5", "2,25", "10,0", "1.200,5"],
        ["2%", "9.5%", "10%", "100%"],
        ["31/12/2019", "02/01/2020", "01/02/2020", "15/02/2020"],
        ["Dec 31, 2019", "Feb 1, 2020", "Apr 5, 2020", "Jan 2, 2021"],
    ],
)
def test_cells_are_ranked_by_value(ascending):
    ranks = value_ranks([[*ascending[::-1], "", "?"], ["cat", "dog", "1", "", "", ""]])
    assert ranks == [[4, 3, 2, 1, None, None], None]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table, None])
def test_rows_may_be_any_table(audit, path, convert):
    cells = {"name": [f"name{k}." for k in range(300)], "size": np.full(300, 0.1, np.float32)}
    audit.to_html(path, convert(cells) if convert else pd.DataFrame(cells).to_numpy())
    first = audit.most_suspect().index[0]
    line = path.read_text("utf-8").partition(f'<th scope="row">{first}</th><td>')[2].split("\n")[0]
    assert f"<td>name{first}.</td><td>0.1</td>" in line


@pytest.mark.parametrize(
    "classes",
    [[False, True], [1.0, 2.0], np.array(["2024-01-01", "2024-01-02"], "datetime64[D]")],
)
@pytest.mark.parametrize("noise", [0, 0.2])
def test_labels_may_be_of_any_type(path, classes, noise):
    made_audit(classes, 100, noise).to_html(path)
    assert ("No row is flagged" in path.read_text("utf-8")) == (noise == 0)


def test_rows_that_do_not_match_leave_the_earlier_page(audit, path):
    path.write_text("earlier")
    with pytest.raises(ValueError, match="300 rows"):
        audit.to_html(path, np.zeros((299, 2)))
    with pytest.raises(ValueError, match="row_checks"):
        audit.to_html(path, row_checks=["a"] * 299)
    with pytest.raises(ValueError, match="next_rows must be a whole number"):
        audit.to_html(path, next_rows=-1)
    named = made_audit(["cat", "dog"], index=np.arange(300) // 2)
    with pytest.raises(ValueError, match="another order"):
        named.to_html(path, named.table[::-1])
    assert path.read_text() == "earlier"


def test_values_as_text():
    values = [None, np.nan, pd.NaT, 3.0, 1234567.891, np.inf, [1, 2], " 007"]
    assert list(map(cell_text, values)) == ["", "", "", "3", "1234567.891", "inf", "[1, 2]", " 007"]
    assert [percent(p) for p in (0, 0.001, 0.5, 0.999)] == ["0%", "<1%", "50%", ">99%"]
