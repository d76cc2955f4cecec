"""The audit command and the demo."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gpu_ensembles.cli import main
from tests import commands
from tests.commands import written

AUDIT = "audit train.csv --target label --out out.csv"
FINDINGS = ["row", "given", "suggested", "p_wrong", "flagged"]
EVIDENCE = ["similar_rows", "telling_columns"]

run, table = commands.run, commands.table


@pytest.fixture
def flipped(table):
    """Flips the labels of twelve plain cases, and gives their places."""
    places = table.index[abs(table["size"] - 5) > 2][::6][:12]
    table.loc[places, "label"] = table.loc[places, "label"].map({"NA": "-1", "-1": "NA"})
    table.to_csv("train.csv", index=False)
    return places


def test_flagged_rows_come_back_as_typed_with_their_row_numbers(run, table, flipped, monkeypatch):
    monkeypatch.setattr("gpu_ensembles.cli.review.CHUNK_CELLS", 40)
    header, *lines = table.to_csv(sep=";", decimal=",", index=False).splitlines()
    lines = ["Sizes in March", header, *lines[:50], "", *lines[50:]]
    Path("train.csv").write_text("\n".join(lines))
    summary, out = run(f"{AUDIT} --json"), written()
    assert list(out) == [*FINDINGS, "reviewed_label", *EVIDENCE, *table, "row_check"]
    assert summary["flagged"] == summary["written_rows"] == len(out["row"])
    assert len(set(out["id"]) & set(table["id"][flipped])) >= 10
    for row, *cells in zip(out["row"], *(out[name] for name in table), strict=True):
        assert ";".join(cells) == lines[int(row) - 1]
    assert out["given"] == out["label"]
    assert all(np.not_equal(out["given"], out["suggested"]))
    assert (np.diff(np.float64(out["p_wrong"])) <= 0).all()

    run(f"{AUDIT} --all")
    assert len(written()["row"]) == 120
    assert written()["row"][: summary["flagged"]] == out["row"]


@pytest.mark.parametrize("labels", [("big", "small"), ("1", "0")])
def test_rows_without_a_label_get_a_suggestion(run, table, flipped, labels):
    table["label"] = np.where(table["label"] == "NA", *labels)
    ends = sorted([table["size"].idxmax(), table["size"].idxmin()])
    table.loc[ends, "label"] = ["", "?"]
    table.to_csv("train.csv", index=False)
    said = run(f"{AUDIT} --report report.html")
    assert "note: Left out of training: 2 rows without a label." in said
    assert "Suggested a label for 2 rows" in said
    out = pd.DataFrame(written())
    assert out[FINDINGS].tail(2).to_numpy().tolist() == [
        [str(k + 2), "", labels[int(table["size"][k] < 5)], "", "false"] for k in ends
    ]
    first = out.iloc[0]
    line = Path("report.html").read_text("utf-8").partition(f">{first['row']}</th><td>")[2]
    assert f"<td>{first['id']}</td>" in line.partition("\n")[0]


def test_the_users_columns_keep_their_names_and_their_text(run, table, flipped):
    names = {"label": "given", "code": "Flagged", "day": "audit_given"}
    table.rename(columns=names).assign(row="=1+1").to_csv("train.csv", index=False)
    assert "called 'audit_flagged'" in run(AUDIT.replace("label", "given"))
    out = written()
    assert list(out)[:5] == ["audit_row", "audit_audit_given", *FINDINGS[2:4], "audit_flagged"]
    assert out["given"] == out["audit_audit_given"]
    assert set(out["row"]) == {"'=1+1"}


def test_the_range_is_shown_wherever_the_rate_is(run, flipped):
    summary, said = run(f"{AUDIT} --json"), run(f"{AUDIT} --report report.html")
    low, high = summary["noise_rate_interval"]
    assert low <= 0.1 <= high
    assert {"low", "high"} <= summary["review_plan"][0].keys()
    for text in (said, Path("report.html").read_text("utf-8")):
        assert f"range {low:.1%} to {high:.1%}" in text
        assert summary["assumption"] in text


@pytest.mark.parametrize("form", ["named", "numbers", "predict", "commas", "bare", "npy"])
def test_the_users_own_probabilities_come_from_a_file(run, form):
    rng = np.random.default_rng(0)
    true, chances = rng.integers(2, size=300), rng.uniform(0.7, 0.95, 300)
    names, wrong = (
        np.array(["0", "1"] if form == "numbers" else ["no", "yes"]),
        np.arange(5, 300, 10),
    )
    labels = names[true ^ np.isin(range(300), wrong)]
    labels[3] = ""
    pd.DataFrame({"x": rng.random(300), "label": labels}).to_csv("train.csv", index=False)
    scores = pd.DataFrame(
        np.where(true[:, None] == [0, 1], chances[:, None], 1 - chances[:, None]), columns=names
    )
    if form == "npy":
        np.save("p.npy", scores)
    elif form == "predict":
        scores = scores.add_prefix("probability_").assign(row=range(2, 302), prediction="no")
        scores[::-1].to_csv("p.csv", index=False)
    elif form == "bare":
        scores.to_csv("p.csv", index=False, header=False)
    else:
        dialect = {"sep": ";", "decimal": ","} if form == "commas" else {}
        scores.iloc[:, ::-1].to_csv("p.csv", index=False, **dialect)
    run(f"{AUDIT} --pred-probs p.{'npy' if form == 'npy' else 'csv'} --report report.html")
    out = written()
    assert sorted(map(int, out["row"][:-1])) == (wrong + 2).tolist()
    assert (out["row"][-1], out["suggested"][-1]) == ("5", names[true[3]])


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("classes", [[0, 1], [0, 1, 2], [1, 2, 3], ["a", "b", "c"]])
def test_probabilities_as_pandas_writes_an_array(run, classes, index):
    true, n_classes = np.arange(300) % len(classes), len(classes)
    wrong = np.arange(300) % 10 == 5
    labels = np.array(classes)[(true + wrong) % n_classes]
    pd.DataFrame({"x": np.arange(300) % 7, "label": labels}).to_csv("train.csv", index=False)
    scores = np.random.default_rng(0).dirichlet([1] * n_classes, 300)
    pd.DataFrame(0.3 * scores + 0.7 * np.eye(n_classes)[true]).to_csv("p.csv", index=index)
    run(f"{AUDIT} --pred-probs p.csv")
    assert sorted(map(int, written()["row"])) == (np.flatnonzero(wrong) + 2).tolist()


def test_a_header_of_digits_never_stands_in_for_a_missing_row_of_probabilities(run, table):
    table.assign(label=np.arange(120) % 2).to_csv("train.csv", index=False)
    Path("p.csv").write_text("0,1\n" + "0.4,0.6\n" * 119)
    assert "p.csv has 119 rows" in run(f"{AUDIT} --pred-probs p.csv", 1)


def test_a_file_of_probabilities_must_have_the_tables_rows_and_is_never_overwritten(run):
    Path("p.csv").write_text("NA,-1\n0.5,0.5\n")
    assert "p.csv has 1 row, but the table has 120" in run(f"{AUDIT} --pred-probs p.csv", 1)
    assert "it is an input" in run(f"{AUDIT} --pred-probs p.csv --report p.csv", 1)


@pytest.mark.parametrize("method", ["robust", "forest --members 30", "adaboost --members 30"])
def test_copies_do_not_flatter_the_score_of_fit(run, method):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(150, 6))).add_prefix("x")
    table = pd.concat([table.assign(label=rng.integers(2, size=150))] * 4)
    table.assign(at=rng.random(600)).to_csv("train.csv", index=False)
    score = run(f"fit train.csv --target label --out model --method {method} --json")["score"]
    assert score["accuracy"] < 0.7


def test_an_unchecked_class_does_not_pass_for_clean(run):
    sizes = np.random.default_rng(0).normal(size=300)
    labels = np.where(np.arange(300) % 20, "usual", "rare")
    pd.DataFrame({"size": sizes, "label": labels}).to_csv("train.csv", index=False)
    assert "No checked row is flagged" in run(f"{AUDIT} --report report.html")
    header, _, rest = Path("report.html").read_text("utf-8").partition("</header>")
    assert "The features cannot judge these labels" in header
    assert "300 could not be checked" in header
    assert "No checked row is flagged" in rest


def test_ids_are_spoken_of_as_the_reader_treated_them(run):
    summary = run(f"{AUDIT} --json")
    assert (summary["left_out"], summary["id_columns"]) == ({"id": "ID"}, [])
    said = run(f"{AUDIT} --keep id --report report.html")
    for text in (said, Path("report.html").read_text("utf-8")):
        assert text.count("use --drop") == 1
        assert "left out" not in text.lower()


@pytest.mark.parametrize("out", ["out.csv", "out.xlsx", "out.parquet"])
def test_a_parquet_file_in_which_the_label_leaks(run, table, out):
    big = table["label"] == "NA"
    cells = pa.table({"copy": big, "tags": [[1, 2]] * 120, "size": table["size"], "label": big})
    # Parquet takes string views from pyarrow 21.
    kind = pa.string_view() if int(pa.__version__.split(".")[0]) >= 21 else pa.string()
    codes = pa.array(table["code"].tolist(), kind)
    pq.write_table(cells.append_column("code", codes), "train.parquet")
    summary = run(f"audit train.parquet --target label --out {out} --report report.html --json")
    assert "copy" in summary["leaking_columns"]
    assert (summary["written_rows"], Path(out).exists()) == (0, True)


def test_the_options_reach_the_audit(run, monkeypatch):
    def audit_labels(X, y, groups, client, **options):
        raise RuntimeError(f"{len(set(groups))} groups, {sorted(options.items())}")

    monkeypatch.setattr("gpu_ensembles.audit.labels.audit_labels", audit_labels)
    assert (
        "3 groups, [('device', 'cpu'), ('drop_ids', False), ('noise', 0.15), ('random_state', 7), "
        "('reviewed', None), ('text_model', None), ('time_limit', 2.5)]"
    ) in run(f"{AUDIT} --group code --seed 7 --time-limit 2.5 --device cpu --noise-rate 15%", 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out train.csv", "it is an input"),
        ("--report ./train.csv", "it is an input"),
        ("--report ./OUT.csv", "it is another output"),
        ("--report absent/report.html", "folder does not exist"),
        ("--report .", "it is a folder"),
        ("--device cuda:99", "cannot be used"),
    ],
)
def test_refusals_come_before_the_work(run, options, message):
    Path("train.csv").write_text("")
    assert message in run(f"{AUDIT} {options}", 1)
    assert not Path("out.csv").exists()


def test_one_group_is_refused(run, table):
    table.assign(code="x").to_csv("train.csv", index=False)
    assert "all rows in one group" in run(f"{AUDIT} --group code", 1)


@pytest.mark.parametrize("seconds", ["0", "nan", "inf", "5m"])
def test_a_time_limit_is_a_number_of_seconds(seconds, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([*AUDIT.split(), "--time-limit", seconds])
    assert "not a number of seconds" in capsys.readouterr().err


def test_the_demo_finds_its_flips_and_replaces_no_file(run, monkeypatch):
    monkeypatch.setattr("gpu_ensembles.cli.demo.N_TREES", 50)
    Path("gpu-ensembles-demo.html").write_text("mine")
    summary = run("demo --json")
    assert summary["found"] > 0.7 * max(summary["flipped"], summary["flagged"])
    low, high = summary["review"]["noise_rate_interval"]
    assert low < 0.3 < high
    assert summary["review"]["found_wrong"] > summary["review"]["reviewed"] / 2
    errors = {name: result["error"] for name, result in summary["models"].items()}
    assert errors["RobustClassifier"] < errors["scikit-learn's forest"]
    assert Path("gpu-ensembles-demo.html").read_text() == "mine"
    assert "mean radius" in Path(summary["report"]).read_text("utf-8")
