"""The review loop on the command line: --next, --reviewed, and correct."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gpu_ensembles as ge
from gpu_ensembles.cli import main
from gpu_ensembles.tables.check_letters import label_check, row_check
from gpu_ensembles.tables.row_checks import digests
from tests import commands

# With the user's probabilities an audit fits nothing, which keeps these tests quick.
AUDIT = "audit train.csv --target label --pred-probs p.csv"
CORRECT = "correct train.csv --target label --out fixed.csv --reviewed"
FIT = "fit train.csv --target label --out model"
FIGURES = ["noise_rate", "noise_rate_interval", "remaining_noise_rate", "reviewed", "found_wrong"]

run = commands.run


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.fixture(autouse=True)
def truth(tmp_path, monkeypatch):
    """Writes a table with a fifth of its labels wrong, and gives the true ones by row number."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    size = rng.normal(size=200)
    true = np.where(size > 0, "big", "small")
    given = np.where((size > 0) ^ (rng.random(200) < 0.2), "big", "small")
    cells = {"id": [f"{i:04d}" for i in range(200)], "size": [f"{x:.3f}0" for x in size]}
    pd.DataFrame(cells | {"label": given}).to_csv("train.csv", index=False)
    big = 0.2 + 0.6 / (1 + np.exp(-6 * size))
    pd.DataFrame({"big": big, "small": 1 - big}).to_csv("p.csv", index=False)
    return pd.Series(true, np.arange(2, 202))


def fill(path, truth):
    review = read(path)
    review["reviewed_label"] = truth[review["row"].astype(int)].to_numpy()
    review.to_csv(path, index=False)
    return review


@pytest.fixture
def review(run, truth):
    run(f"{AUDIT} --next 30 --out r1.csv")
    return fill("r1.csv", truth)


def figures(run, files, audit=AUDIT):
    summary = run(f"{audit} --out out.csv --json --reviewed {files}")
    return [summary[name] for name in FIGURES]


def test_two_rounds_give_the_figures_of_the_library(run, truth, review):
    summary = run(f"{AUDIT} --reviewed r1.csv --next 20 --out r2.csv --json")
    assert set(read("r2.csv")["reviewed_label"]) == {""}
    second = fill("r2.csv", truth)
    labels = read("train.csv")["label"].set_axis(truth.index)
    audit = ge.audit_labels(None, labels, pred_probs=pd.read_csv("p.csv").to_numpy())
    for rows in (review["row"].astype(int), second["row"].astype(int)):
        following = audit.next_to_review(len(rows))
        assert sorted(following.index) == sorted(rows)
        audit = audit.update(truth[rows])
    assert summary["next"]["expected_wrong"] == pytest.approx(following["p_wrong"].sum())
    rate, interval, remaining, *counts = figures(run, "r1.csv r2.csv")
    assert [rate, *interval, remaining] == pytest.approx(
        [audit.noise_rate, *audit.noise_rate_interval, audit.remaining_noise_rate]
    )
    assert counts == [50, audit.n_found]
    assert not set(read("out.csv")["row"]) & {*review["row"], *second["row"]}


@pytest.mark.parametrize("form", ["semicolons", "utf-16", "xlsx", "parquet", "page", "unchecked"])
def test_a_review_file_may_be_saved_in_any_way(run, review, form):
    expected = figures(run, "r1.csv")
    saved = review.sample(frac=1, random_state=0).astype({"id": int, "size": float, "row": int})
    saved["reviewed_label"] = " " + saved["reviewed_label"].str.upper()
    saved.loc[-1] = saved.iloc[0].mask(saved.columns == "reviewed_label", "")
    if form == "xlsx":
        with pd.ExcelWriter("saved", engine="xlsxwriter") as book:
            saved[:10].to_excel(book, sheet_name="Monday", index=False)
            saved[10:].to_excel(book, sheet_name="Tuesday", startrow=2)
    elif form == "parquet":
        saved.to_parquet("saved")
    elif form == "semicolons":
        saved.iloc[:, ::-1].to_csv("saved", sep=";", decimal=",", encoding="utf-8-sig")
    elif form == "utf-16":
        saved.to_csv("saved", sep="\t", encoding="utf-16", index=False)
    else:
        columns = ["row", "given", "reviewed_label", "row_check"][: 3 + (form == "page")]
        saved[columns].to_csv("saved", index=False)
    assert figures(run, "saved") == figures(run, "saved r1.csv") == expected


def test_a_corrected_copy_gives_the_figures_of_the_original(run, truth, review):
    review.loc[0, "reviewed_label"], review.loc[1, "reviewed_label"] = "(Wrong)", "(new) tiny"
    review.loc[2, "reviewed_label"] = "tiny"
    review.to_csv("r1.csv", index=False)
    summary = run(f"{CORRECT} r1.csv --json")
    expected = read("train.csv")
    labels = review["reviewed_label"].replace({"(Wrong)": "", "(new) tiny": "tiny"})
    expected.loc[review["row"].astype(int) - 2, "label"] = labels.to_numpy()
    assert read("fixed.csv").equals(expected)
    assert (summary["changed"], summary["emptied"]) == ((labels != review["given"]).sum(), 1)

    on_copy = AUDIT.replace("train", "fixed")
    assert figures(run, "r1.csv", on_copy) == figures(run, "r1.csv")
    assert "already has" in run(f"{on_copy} --reviewed r1.csv --next 20 --out r2.csv")
    fill("r2.csv", truth)
    run("correct fixed.csv --target label --reviewed r1.csv r2.csv --out twice.csv")
    run(f"{CORRECT} r1.csv r2.csv")
    assert Path("twice.csv").read_bytes() == Path("fixed.csv").read_bytes()


def test_a_correction_that_is_reviewed_again_in_the_copy_counts_once(run, review):
    run(f"{CORRECT} r1.csv")
    run(f"{AUDIT.replace('train', 'fixed')} --all --out all.csv")
    again = read("all.csv").query("row in @review.row")
    again.assign(reviewed_label=again["given"]).to_csv("again.csv", index=False)
    assert figures(run, "again.csv r1.csv") == figures(run, "r1.csv")
    assert "the reviews of all rounds" in run(f"{CORRECT} again.csv", 1)


@pytest.mark.parametrize("has_check", [True, False])
@pytest.mark.parametrize("change", ["moved", "cell", "label", "cut"])
def test_reviews_of_a_table_that_has_changed_are_refused(run, review, change, has_check):
    table, row = read("train.csv"), int(review["row"][0])
    if change == "cell":
        table.loc[row - 2, "size"] = "9"
    elif change == "label":
        table.loc[row - 2, "label"] = "medium"
    elif change == "moved":
        other = table.index[table["label"] != table["label"][row - 2]][0]
        table.iloc[[row - 2, other]] = table.iloc[[other, row - 2]].to_numpy()
    table[: row - 2 if change == "cut" else None].to_csv("train.csv", index=False)
    review.drop(columns=[] if has_check else "row_check").to_csv("r1.csv", index=False)
    if change == "cell" and not has_check:
        assert "With no row_check" in run(f"{CORRECT} r1.csv")
    else:
        assert f"r1.csv, review of row {row}:" in run(f"{CORRECT} r1.csv", 1)
        assert not Path("fixed.csv").exists()


@pytest.mark.parametrize(
    ("column", "text", "message"),
    [
        ("reviewed_label", "smal", "row {row}: 'smal' is none of the table's classes (nearest: 's"),
        ("reviewed_label", "?", "row {row}: '?' is none"),
        ("reviewed_label", "(new) =1+A1", "row {row}: '=1+A1' would be read as"),
        ("reviewed_label", "(wrong)", "Two reviews of row {row} disagree"),
        ("row", "soon", "bad.csv: Its row 5 has 'soon' under 'row'"),
        ("row", "1", "row 1: train.csv has no such row"),
    ],
)
def test_a_faulty_review_is_named(run, review, column, text, message):
    row, review.loc[3, column] = review["row"][3], text
    review.to_csv("bad.csv", index=False)
    assert message.format(row=row) in run(f"{CORRECT} r1.csv bad.csv", 1)


def test_a_file_that_is_no_review_file_is_refused_and_an_empty_one_is_noted(run, review):
    assert "p.csv has no column 'reviewed_label'" in run(f"{CORRECT} p.csv", 1)
    review.drop(columns="row").to_csv("bad.csv", index=False)
    assert "needs the column 'row'" in run(f"{CORRECT} bad.csv", 1)
    review[:0].to_csv("empty.csv", index=False)
    assert "empty.csv holds no reviews" in run(f"{CORRECT} empty.csv")
    assert Path("fixed.csv").read_bytes() == Path("train.csv").read_bytes()


@pytest.mark.parametrize(
    ("classes", "typed"),
    [
        (("007", "1.50"), ("7", "1,5")),
        (("true", "false"), ("TRUE", "FALSE")),
        (("=a", "@b"), ("'=a", "@b")),
        (("1.0", "2.0"), ("1", "2")),
    ],
)
def test_labels_that_a_spreadsheet_respells_are_understood(run, truth, classes, typed):
    names, table = dict(zip(["big", "small"], classes, strict=True)), read("train.csv")
    table.replace({"label": names}).to_csv("train.csv", index=False)
    pd.read_csv("p.csv").rename(columns=names).to_csv("p.csv", index=False)
    run(f"{AUDIT} --all --out r1.csv")
    review = fill("r1.csv", truth.replace(["big", "small"], typed))
    review[["row", "given", "reviewed_label"]].to_csv("page.csv", index=False)
    respelt = review.replace(classes, typed).assign(reviewed_label=review["reviewed_label"][:5])
    respelt.to_csv("some.csv", index=False)
    assert figures(run, "some.csv")[3] == 5
    assert figures(run, "r1.csv")[-1] == (table["label"] != truth.to_numpy()).sum()
    run(f"{CORRECT} page.csv")
    assert read("fixed.csv")["label"].tolist() == truth.replace(names).tolist()


def test_a_table_may_have_the_review_files_column_names(run, truth):
    read("train.csv").assign(row="7", reviewed_label="big").to_csv("train.csv", index=False)
    for _ in range(2):
        run(f"{AUDIT} --next 5 --out r1.csv")
    review = read("r1.csv")
    review.assign(audit_reviewed_label=["(wrong)", *[""] * 4]).to_csv("r1.csv", index=False)
    run(f"{CORRECT} r1.csv")
    assert read("fixed.csv").query("label == ''")["id"].tolist() == [review["id"][0]]


@pytest.mark.parametrize("name", ["r.csv", "r.xlsx", "r.parquet", "r.csv.gz", "ragged.csv"])
def test_no_output_replaces_reviews(run, review, name):
    for _ in range(2):
        run(f"{AUDIT} --next 5 --out {name}")
    writers = {".xlsx": review.to_excel, ".parquet": review.to_parquet}
    writers.get(Path(name).suffix, review.to_csv)(name, index=False)
    if name == "ragged.csv":
        Path(name).write_text(Path(name).read_text().replace("\n", "\n1,2\n", 1))
    before = Path(name).read_bytes()
    for command in (f"{AUDIT} --out", f"{AUDIT} --out o.csv --report", f"{FIT} --out"):
        assert "it holds reviews" in run(f"{command} {name}", 1)
    assert Path(name).read_bytes() == before


def test_reviews_under_a_renamed_header_are_kept(run, review):
    review.rename(columns={"reviewed_label": "my label"}).to_csv("mine.csv", index=False)
    assert "it holds reviews" in run(f"{AUDIT} --out mine.csv", 1)


@pytest.mark.parametrize("name", ["r.csv", "r.xlsx", "r.parquet"])
@pytest.mark.parametrize("column", ["label", "given", "suggested", "id", "notes", None])
def test_no_output_replaces_work_outside_the_column_for_reviews(run, name, column):
    run(f"{AUDIT} --next 5 --out r.csv")
    review = read("r.csv")
    run(f"{AUDIT} --next 5 --out {name}")
    changed = review[1:] if column is None else review.assign(**{column: "ask Monday"})
    writers = {".xlsx": changed.to_excel, ".parquet": changed.to_parquet}
    writers.get(Path(name).suffix, changed.to_csv)(name, index=False)
    before = Path(name).read_bytes()
    assert "Choose another name" in run(f"{AUDIT} --out {name}", 1)
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize("column", ["label", "given", "suggested", "notes"])
@pytest.mark.parametrize("is_mark", [False, True])
def test_a_label_typed_in_another_column_is_refused_by_name(run, review, column, is_mark):
    review.loc[3:, "reviewed_label"], review["notes"] = "", ""
    review.loc[4, "notes"] = "unsure" * (column != "notes")
    review.to_csv("r1.csv", index=False)
    assert figures(run, "r1.csv")[3] == 3
    typed = "(wrong)" if is_mark else "big" if review.loc[7, column] == "small" else "small"
    review.loc[7, column] = typed
    review.to_csv("r1.csv", index=False)
    assert f"row 9 has {typed!r} typed under {column!r}" in run(f"{CORRECT} r1.csv", 1)
    review.assign(reviewed_label=review[column]).to_csv("r1.csv", index=False)
    run(f"{CORRECT} r1.csv")


def test_a_changed_file_whose_rows_have_no_review_is_refused(run, review):
    run(f"{AUDIT} --next 5 --out r2.csv")
    assert "r2.csv holds no reviews yet" in run(f"{CORRECT} r1.csv r2.csv")
    review.assign(reviewed_label="", id="should be big").to_csv("other.csv", index=False)
    assert "other.csv holds no reviews" in run(f"{CORRECT} r1.csv other.csv", 1)


@pytest.mark.parametrize("has_checks", [True, False])
def test_rows_under_no_header_are_refused_and_kept(run, review, has_checks):
    review = review if has_checks else review[["row", "given", "reviewed_label"]]
    notes = pd.DataFrame({"Classes": ["big", "small"], "Rows": [20, 10]})
    for name, rest in (("notes.xlsx", notes), ("cut.xlsx", review[10:])):
        with pd.ExcelWriter(name, engine="xlsxwriter") as book:
            review[:10].to_excel(book, sheet_name="Monday", index=False)
            rest.to_excel(book, sheet_name="Tuesday", index=False, header=False)
    assert figures(run, "notes.xlsx")[3] == 10
    assert "Row 1 of its sheet 'Tuesday' looks like" in run(f"{CORRECT} cut.xlsx", 1)
    # Sorted along with the rows, the header comes after the numbers.
    Path("sorted.csv").write_text("".join(sorted(review.to_csv(index=False).splitlines(True))))
    assert "Row 1 looks like a row of the review" in run(f"{CORRECT} sorted.csv", 1)
    review.to_csv("bare.csv", index=False, header=False)
    for name in ("cut.xlsx", "sorted.csv", "bare.csv")[: 2 + has_checks]:
        assert "it holds reviews" in run(f"{AUDIT} --out {name}", 1)


def test_reviews_saved_during_an_audit_are_kept(run, review, monkeypatch):
    audit_labels = ge.audit_labels

    def while_someone_saves(**arguments):
        review.to_csv("late.csv", index=False)
        return audit_labels(**arguments)

    monkeypatch.setattr("gpu_ensembles.audit.labels.audit_labels", while_someone_saves)
    assert "it holds reviews" in run(f"{AUDIT} --out late.csv", 1)


def test_all_and_next_exclude_each_other():
    with pytest.raises(SystemExit, match="2"):
        main(f"{AUDIT} --out out.csv --all --next 5".split())


@pytest.mark.parametrize("method", ["robust", "forest --members 30", "adaboost --members 10"])
def test_fit_learns_the_reviews_but_is_scored_on_the_labels_as_given(run, truth, method):
    table = read("train.csv")
    table.loc[:2, "label"] = ""
    table.to_csv("train.csv", index=False)
    run(f"{AUDIT} --all --out all.csv")
    # The reviews put the border elsewhere, which a model can learn only from them.
    moved = pd.Series(np.where(table["size"].astype(float) > 1, "big", "small"), truth.index)
    fill("all.csv", moved.mask(moved.index % 10 == 0, "(wrong)"))
    summary = run(f"{FIT} --method {method} --reviewed all.csv --json")
    assert (summary["reviewed"], summary["newly_labelled"]) == (197, 3)
    run("predict model train.csv --out out.csv")
    assert (read("out.csv")["prediction"] == moved.to_numpy()).mean() > 0.95
    score, agreement = summary["score"], (table["label"] == moved.to_numpy()).mean()
    assert score["rows"] == (40 if "adaboost" in method else 200)
    assert score["accuracy"] == pytest.approx(agreement, abs=2 / np.sqrt(4 * score["rows"]))


@pytest.mark.parametrize("method", ["robust", "forest --members 9"])
def test_reviews_may_replace_a_whole_class_by_a_new_one(run, method):
    table = read("train.csv")
    table["label"] = table["label"].map({"big": "1", "small": "2"}).mask(table.index < 8, "3")
    table.to_csv("train.csv", index=False)
    np.save("p.npy", np.random.default_rng(0).dirichlet([1] * 3, 200))
    audit = AUDIT.replace("p.csv", "p.npy")
    run(f"{audit} --all --out r1.csv")
    read("r1.csv").query("given == '3'").assign(reviewed_label="(new) 10").to_csv("r1.csv")
    run(f"{CORRECT} r1.csv")
    assert figures(run, "r1.csv", audit.replace("train", "fixed")) == figures(run, "r1.csv", audit)
    run(f"{FIT.replace('train', 'fixed')} --method {method} --reviewed r1.csv")
    assert ge.load("model").classes_.tolist() == [1, 2, 10]


def test_the_audits_own_model_takes_reviews(run, review):
    table, audit = read("train.csv"), "audit train.csv --target label"
    summary = run(f"{audit} --reviewed r1.csv --all --out out.csv --json")
    found = read("out.csv").set_index("row").loc[review["row"]]
    assert found["suggested"].tolist() == review["reviewed_label"].tolist()
    assert found["row_check"].str[:10].tolist() == review["row_check"].str[:10].tolist()
    assert summary["written_rows"] == len(table)


def test_the_check_of_a_row_never_changes_and_holds_only_consonants():
    cells = pa.table({"a": ["1.50", "1.5"], "label": ["x", "y"], "b": [2.5, 2.5], "c": [None, ""]})
    first, second = digests(cells, "label")
    assert row_check(first, "Yes") == row_check(first, " yes") == "cbcknvrpjj"
    assert label_check("Yes") == label_check(" yes") == "brhm"
    assert len({row_check(d, label) for d in (first, second) for label in ("yes", "no", None)}) == 6


def test_the_first_rows_of_the_review_file_are_explained(run, monkeypatch):
    monkeypatch.setattr("gpu_ensembles.cli.review.EXPLAINED_ROWS", 7)
    monkeypatch.setattr("gpu_ensembles.cli.review.CHUNK_CELLS", 40)
    run(f"{AUDIT} --next 12 --out r.parquet")
    review, table = pd.read_parquet("r.parquet"), read("train.csv")
    assert review["similar_rows"].notna().tolist() == [True] * 7 + [False] * 5
    for row in review[:3].itertuples():
        assert row.telling_columns.startswith(f"size = {float(row.size):.1f}"[:-2])
        for number, label in re.findall(r"row (\d+): (\w+)", row.similar_rows) or [(2, None)]:
            assert table["label"][int(number) - 2] == label


def test_the_pages_rows_and_command_close_the_loop(run, truth):
    command = f"{AUDIT} --next 10 --out out.csv --report page.html"
    for n_reviewed in (0, 10):
        said = run(command)
        assert ("Reviewed: 10," in said) == bool(n_reviewed)
        page = Path("page.html").read_text("utf-8")
        data = json.loads(re.search(r'type="application/json"[^>]*>(.*?)</script>', page)[1])
        assert all(row["check"] for row in data["rows"])
        rows = [row for row in data["rows"] if row["next"]]
        assert {row["name"] for row in rows} == set(read("out.csv")["row"])
        lines = [f"{r['name']},,{truth[int(r['name'])]},{r['check']}\n" for r in rows]
        Path(data["file"]).write_text("".join(["row,given,reviewed_label,row_check\n", *lines]))
        command = re.search(r">gpu-ensembles (audit [^<]*)<", page)[1]
        assert command.count("--reviewed") == 1


@pytest.mark.parametrize("name", ["reviewed_label", "reviewed_label.1"])
def test_the_columns_of_two_reviewers_are_both_read(run, review, name):
    labels = review["reviewed_label"]
    both = review.assign(reviewed_label=labels[:10], second=labels[5:])
    both.rename(columns={"second": name}).to_csv("both.csv", index=False)
    assert figures(run, "both.csv") == figures(run, "r1.csv")


def test_a_date_finds_the_label_that_is_its_midnight(run):
    days = pd.to_datetime(["2024-01-01", "2024-02-01"])
    pd.DataFrame({"size": range(4), "label": days[[0, 1, 0, 1]]}).to_parquet("days.parquet")
    Path("r.csv").write_text("row,given,reviewed_label\n1,2024-01-01,2024-02-01\n")
    run("correct days.parquet --target label --reviewed r.csv --out fixed.parquet")
    assert pd.read_parquet("fixed.parquet")["label"].tolist() == days[[1, 1, 0, 1]].tolist()
