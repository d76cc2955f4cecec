"""The leading columns that `fit` prints and `predict --explain` writes."""

import numpy as np
import pandas as pd
import pytest

from gpu_ensembles import CommitteeClassifier, SubsampledForestClassifier, load, save
from tests import commands
from tests.explain.reference import shop
from tests.persist.test_saved_models import FOLDER, ROWS

table, run = commands.table, commands.run
PREDICT = "predict model new.csv --out out.csv"


def test_fit_names_the_leading_columns_and_predict_explains_by_them(run):
    said = run("fit train.csv --target label --out model")
    assert "Leading columns: 'size' " in said
    assert "Pooled" not in said
    run(f"{PREDICT} --explain 1")
    assert pd.Series(commands.written()["column_1"]).mode()[0] == "size"


def test_the_summary_has_every_importance(run):
    summary = run("fit train.csv --target label --out model --method forest --members 5 --json")
    model = load("model")
    expected = dict(zip(model.feature_names_in_, model.feature_importances_, strict=True))
    assert summary["importances"] == expected


@pytest.mark.parametrize(("n_classes", "option"), [(3, ""), (2, "--threshold 0.9")])
def test_the_written_values_are_the_largest_for_the_predicted_class(
    run, monkeypatch, n_classes, option
):
    monkeypatch.setattr("gpu_ensembles.explain.leading.VALUES_AT_ONCE", 100)
    X, y = shop(100, n_classes)
    model = SubsampledForestClassifier(9, sampling_rate=1.0, random_state=0).fit(X, y)
    save(model, "model")
    X.to_csv("new.csv", index=False)
    run(f"{PREDICT} --explain 2 {option}")
    written = pd.read_csv("out.csv")
    assert list(written)[-4:] == ["column_1", "shap_1", "column_2", "shap_2"]
    for row, values in zip(written.itertuples(), model.shap_values(X), strict=True):
        own = pd.Series(values[:, row.prediction], X.columns)
        leading = own[own.abs().nlargest(2).index]
        assert [row.column_1, row.column_2] == list(leading.index)
        np.testing.assert_allclose([row.shap_1, row.shap_2], leading, atol=1e-6)


def test_there_are_no_more_leading_columns_than_columns_and_their_names_stay_text(run, table):
    X = table[["size"]].rename(columns={"size": "=1+size"})
    save(SubsampledForestClassifier(3, sampling_rate=1.0).fit(X, table["label"]), "model")
    X.to_csv("new.csv", index=False)
    run(f"{PREDICT} --explain 5")
    assert list(commands.written())[-3:] == ["prediction", "column_1", "shap_1"]
    assert set(commands.written()["column_1"]) == {"'=1+size"}


def test_a_model_that_cannot_be_explained_is_refused(run, table):
    save(CommitteeClassifier(n_estimators=3).fit(table[["size"]], table["label"]), "model")
    assert "CommitteeClassifier" in run(f"{PREDICT} --explain 1", 1)
    save(load(FOLDER / "version-1" / "RobustClassifier.model"), "model")
    ROWS.to_csv("new.csv", index=False)
    assert "Fit it again" in run(f"{PREDICT} --explain 1", 1)
