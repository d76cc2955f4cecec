"""The commands on text and embeddings."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpu_ensembles import load
from tests import commands
from tests.commands import written
from tests.texts import reviews

run, table = commands.run, commands.table


def test_text_is_used_and_names_are_left_out(run):
    (X, given, true), (new, _, new_true) = reviews(200, noise=0.1), reviews(30, seed=1)
    names = [" ".join(text.split()[:3]).title() for text in reviews(200, seed=2)[0].text]
    X.loc[0, "text"] = None
    X.assign(who=names, label=given).to_csv("train.csv", index=False)
    summary = run("audit train.csv --target label --out out.csv --json")
    assert (summary["features"], summary["left_out"]) == ({"text": "text"}, {"who": "ID"})
    assert abs(summary["flagged"] - (given != true).sum()) <= 4

    new.to_csv("new.csv", index=False)
    run("fit train.csv --target label --out model")
    run("predict model new.csv --out out.csv")
    assert list(written()["prediction"]) == list(load("model").predict(new)) == list(new_true)


def test_the_guess_can_be_overruled_for_any_method(run):
    fit = "fit train.csv --target label --out model --members 5 --json --method"
    for method in ("forest", "cleansed", "adaboost"):
        assert run(f"{fit} {method} --text code")["features"]["code"] == "text"
        run("predict model new.csv --out out.csv")
    run("audit train.csv --target label --text code --out out.csv --report page.html")
    run("compare train.csv --target label --text code --methods forest --noise 0 --folds 2")
    fit = fit.replace(" --json", "")
    assert "both text and" in run(f"{fit} forest --text code --categorical code", status=1)
    assert "takes no --text-model" in run(f"{fit} forest --text-model any", status=1)


def test_a_parquet_list_column_is_an_embedding(run):
    vectors = np.random.default_rng(0).standard_normal((100, 4))
    labels = np.where(vectors[:, 2] + vectors[:, 3] > 0, "a", "b")
    pd.DataFrame({"v": list(vectors), "label": labels}).to_parquet("train.parquet")
    summary = run(
        "audit train.parquet --target label --out out.csv --report page.html --all --json"
    )
    assert summary["features"] == {"v": "embedding"}
    run("fit train.parquet --target label --out model --method forest")
    run("predict model train.parquet --out out.csv")
    assert np.mean(np.array(written()["prediction"]) == labels) > 0.9


@pytest.mark.parametrize("form", ["jsonl", "jsonl --decimal comma", "csv", "numpy"])
def test_lists_that_are_written_as_text_are_an_embedding(run, form):
    vectors = np.random.default_rng(0).standard_normal((100, 4)).round(5)
    vectors[3, 1] = np.nan
    cells = [None, *(vectors[1:] if form == "numpy" else vectors[1:].tolist())]
    frame = pd.DataFrame({"v": cells, "band": [[0, 9], [10, 19]] * 50, "label": vectors[:, 2] > 0})
    if "jsonl" in form:
        frame.to_json("table", orient="records", lines=True)
    else:
        Path("table").write_text(frame.to_csv(index=False, na_rep="NA").replace("nan", "N/A"))
    options = form.partition(" ")[2]
    summary = run(f"fit table --target label --out model --method forest --json {options}")
    assert summary["features"] == {"v": "embedding", "band": "category"}
    assert summary["score"]["accuracy"] > 0.9
    run(f"predict model table --out out.csv --probabilities {options}")
    model = load("model")
    expected = model.predict_proba(
        frame[["v"]].assign(band=model.encoder_.columns[1].categories * 50)
    )
    found = np.array(written()["probability_" + str(model.classes_[1])], float)
    assert found == pytest.approx(expected[:, 1], abs=1e-6)
