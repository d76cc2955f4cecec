"""The export command, from a model that `fit` made of a file."""

import sys

import numpy as np
import pandas as pd
import pytest
import treelite

from gpu_ensembles import SubsampledForestClassifier, save
from tests import commands
from tests.persist.exported import run_onnx

table, run = commands.table, commands.run
FIT = "fit train.csv --target label --out model --method forest"


def test_onnx_predicts_what_the_command_does(table, run):
    run(FIT)
    run("predict model new.csv --out out.csv --probabilities")
    said = run("export model --out model.onnx")
    assert "Doubles: 'size'.\nStrings: 'code'.\nDoubles, as seconds since 1970: 'day'." in said
    X = table.assign(day=pd.to_datetime(table["day"], dayfirst=True))
    (labels, probabilities), written = run_onnx("model.onnx", X), commands.written()
    assert labels.tolist() == written["prediction"]
    expected = np.array(written["probability_NA"], float)
    np.testing.assert_allclose(probabilities[:, 1], expected, atol=1e-4)


@pytest.mark.parametrize("options", ["model.tl", "checkpoint --format treelite"])
def test_treelite_by_suffix_or_by_name(run, options):
    run(FIT)
    summary = run(f"export model --json --out {options}")
    assert (summary["format"], summary["classes"]) == ("treelite", ["-1", "NA"])
    assert treelite.Model.deserialize(summary["out"]).num_feature == len(summary["columns"])


def test_refusals(run, tmp_path, monkeypatch):
    run(FIT.replace("forest", "rotation-forest"))
    assert "it is an input" in run("export model --out model", status=1)
    assert "Export it to ONNX" in run("export model --out out.tl", status=1)
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert run("export model --out out.onnx", status=1).startswith("error: This export needs onnx")
    assert not list(tmp_path.glob("out*"))


def test_the_summary_names_every_input_and_class(run):
    X = np.random.default_rng(0).normal(size=(60, 12))
    y = np.tile(list("abcdefghij"), 6)
    save(SubsampledForestClassifier(2, sampling_rate=1.0).fit(X, y), "model")
    said = run("export model --out model.onnx")
    assert "'x10', 'x11'." in said
    assert "'i', 'j'." in said
    assert "kB)" in said
