"""The commands with --scheduler."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification

import gpu_ensembles as ge
from gpu_ensembles.dask import commands as on_cluster
from tests import commands
from tests.clusters import local_cluster
from tests.texts import reviews

# One process of the test run takes them all, and so starts the cluster once.
pytestmark = pytest.mark.xdist_group("commands-on-cluster")
run = commands.run


@pytest.fixture(scope="module")
def client():
    with local_cluster() as client:
        yield client


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Files sorted by class, with an ID, text, two spellings of a label, and rows without one."""
    X, true = make_classification(
        9000, 10, n_informative=5, n_classes=3, class_sep=2, flip_y=0, random_state=0
    )
    y = ge.datasets.flip_labels(true, 0.2, random_state=0)[0]
    order = np.argsort(y, kind="stable")[::3]
    X, y, true = X[order].astype(np.float32), y[order], true[order]
    names = np.array(["ant", "bee", "cat"], object)
    frame = pd.DataFrame(X).add_prefix("x").assign(n=np.arange(len(y)), label=names[y])
    frame["price"] = [f"${value:.2f}" for value in abs(X[:, 0])]
    frame["town"] = np.where(frame.index < 2500, "=Ayr", "Ely")
    frame.loc[[2990], "label"], frame.loc[[5, 1500], "label"] = "Cat ", None
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows").mkdir()
    for number, first in enumerate(range(0, len(frame), 1000)):
        frame[first : first + 1000].to_parquet(f"rows/part.{number}.parquet", row_group_size=500)
    monkeypatch.setattr(on_cluster, "MAX_PART_BYTES", 8 * frame.shape[1] * 600)
    return frame.assign(true=names[true], wrong=y != true)


def test_a_scheduler_leaves_the_commands_results_as_they_are(client, folder, run):
    for out, option in ("here", ""), ("there", f"--scheduler {client.scheduler.address}"):
        run(f"fit rows --target label --method forest --members 9 --out {out} {option}")
        said = run(f"predict {out} rows --probabilities --out {out}.csv {option}")
        assert "Wrote 3,000 predictions" in said
    assert Path("here").read_bytes() == Path("there").read_bytes()
    assert Path("here.csv").read_bytes() == Path("there.csv").read_bytes()


def test_the_commands_leave_a_large_folder_on_the_cluster(client, folder, run, monkeypatch):
    monkeypatch.setattr(on_cluster, "WHOLE_FRACTION", 0)
    monkeypatch.setattr("gpu_ensembles.cli.review.CHUNK_CELLS", 1500)
    monkeypatch.setattr("gpu_ensembles.tables.parts.Backend.read", None)
    options = f"rows --target label --scheduler {client.scheduler.address}"
    summary = run(f"fit {options} --method forest --members 20 --group x1 --out model --json")
    assert (summary["rows"], summary["unlabelled_rows"]) == (2998, 2)
    assert (set(summary["classes"]), summary["left_out"]["n"]) == ({"ant", "bee", "cat"}, "ID")
    assert (summary["features"]["price"], summary["features"]["town"]) == ("number", "category")
    assert summary["score"]["accuracy"] > 0.7
    assert summary["leaking_columns"] == []
    run("predict model rows --out predicted.csv")
    assert (pd.read_csv("predicted.csv")["prediction"] == folder["true"]).mean() > 0.8

    summary = run(f"audit {options} --drop town --out review.csv --json")
    review = pd.read_csv("review.csv")
    assert len(review) == summary["written_rows"] == summary["flagged"] + 2
    assert review["p_wrong"][:-2].is_monotonic_decreasing
    assert review["row"].tolist()[-2:] == [6, 1501]
    assert (review["row"] == review["n"] + 1).all()
    assert set(review["town"]) == {"'=Ayr", "Ely"}
    assert folder["wrong"][review["n"]].mean() > 0.9


@pytest.mark.parametrize("own", ["", "--pred-probs p.npy"])
def test_the_report_of_a_table_on_the_cluster_shows_its_rows(client, folder, run, monkeypatch, own):
    monkeypatch.setattr(on_cluster, "WHOLE_FRACTION", 0)
    is_true = pd.get_dummies(folder["true"]).to_numpy()
    np.save("p.npy", 0.7 * is_true + 0.3 * np.random.default_rng(0).dirichlet([1] * 3, len(folder)))
    options = f"--scheduler {client.scheduler.address} --time-limit 3 {own}"
    said = run(f"audit rows --target label --out review.csv --report r.html {options}")
    assert "stays on the cluster" in said
    review, page = pd.read_csv("review.csv"), Path("r.html").read_text("utf-8")
    assert folder["wrong"][review["n"]].mean() > 0.9
    assert review["suggested"][-2:].tolist() == folder["true"][[5, 1500]].tolist()
    for row, n in review[["row", "n"]][:5].to_numpy():
        assert f"<td>{n}</td>" in page.partition(f">{row}</th><td>")[2].partition("\n")[0]


def test_a_round_of_review_on_the_cluster(client, folder, run, monkeypatch):
    monkeypatch.setattr(on_cluster, "WHOLE_FRACTION", 0)
    is_true = pd.get_dummies(folder["true"]).to_numpy()
    np.save("p.npy", 0.7 * is_true + 0.3 * np.random.default_rng(0).dirichlet([1] * 3, len(folder)))
    cluster = f"--target label --scheduler {client.scheduler.address}"
    run(f"audit rows {cluster} --pred-probs p.npy --next 60 --out r1.csv")
    review = pd.read_csv("r1.csv")
    review["reviewed_label"] = ["(wrong)", *folder["true"][review["n"][1:]]]
    review.to_csv("r1.csv", index=False)
    n_wrong = folder["wrong"][review["n"]].sum()

    assert run(f"correct rows {cluster} --reviewed r1.csv --out fixed --json")["changed"] == n_wrong
    fixed = pd.read_parquet("fixed")["label"][review["n"]].fillna("(wrong)")
    assert fixed.tolist() == review["reviewed_label"].tolist()
    options = "--pred-probs p.npy --reviewed r1.csv --next 60 --json"
    there = run(f"audit fixed {cluster} {options} --out there.csv")
    here = run(f"audit rows --target label {options} --out here.csv")
    assert (there["reviewed"], there["found_wrong"]) == (60, n_wrong)
    assert there["noise_rate"] == pytest.approx(here["noise_rate"], abs=0.01)
    assert not pd.read_csv("there.csv")["row"].isin(review["row"]).any()
    for method in "forest --members 20", "robust --time-limit 1":
        summary = run(f"fit rows {cluster} --reviewed r1.csv --method {method} --out model --json")
        assert (summary["found_wrong"], summary["score"]["rows"]) == (n_wrong, 2998)


def test_text_and_written_embeddings_are_used_on_the_cluster(client, run, monkeypatch):
    monkeypatch.setattr(on_cluster, "WHOLE_FRACTION", 0)
    (X, y, _), vectors = reviews(400), np.random.default_rng(0).random((400, 2)).tolist()
    X.assign(v=list(map(str, vectors)), label=y).to_parquet("texts.parquet", row_group_size=100)
    options = f"--target label --scheduler {client.scheduler.address} --out model --json"
    summary = run(f"fit texts.parquet {options} --method forest --members 30")
    assert "stays on the cluster" in " ".join(summary["notes"])
    assert summary["features"] == {"text": "text", "v": "embedding"}
    assert summary["score"]["accuracy"] > 0.9
