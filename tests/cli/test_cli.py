"""The commands, run as a user runs them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.metrics import log_loss, roc_auc_score

import gpu_ensembles
from gpu_ensembles import SubsampledForestClassifier, load, save
from gpu_ensembles.cli.methods import METHODS, make_estimator
from gpu_ensembles.cli.reviewed import ReviewedRows
from gpu_ensembles.cli.scoring import Predictions, fit_and_score, score_of
from gpu_ensembles.device.choice import why_no_gpu
from gpu_ensembles.tables import table_file, text_file
from gpu_ensembles.tables.options import ColumnChoices, ReadOptions
from gpu_ensembles.tables.parts import Table
from gpu_ensembles.tables.training import read_training_table
from tests import commands
from tests.commands import written
from tests.cuda_emulator import emulated_cupy

FIT = "fit train.csv --target label --out model --method forest --members 15"
PREDICT = "predict model new.csv --out out.csv"

run, table = commands.run, commands.table


def test_fit_then_predict(run, table):
    summary = run(f"{FIT} --json")
    assert summary["features"] == {"size": "number", "code": "category", "day": "datetime"}
    assert summary["left_out"] == {"id": "ID"}
    assert summary["score"]["kind"] == "out-of-bag"
    assert summary["score"]["accuracy"] == pytest.approx(load("model").oob_score_)
    assert run(f"{PREDICT} --probabilities --json")["rows"] == 120
    out = written()
    assert list(out) == ["row", "id", "prediction", "probability_-1", "probability_NA"]
    assert out["id"] == table["id"].tolist()
    assert (out["prediction"] == table["label"]).mean() > 0.9


@pytest.mark.parametrize("method", METHODS)
def test_every_method_saves_a_model_that_predicts(run, table, method):
    members = "--members 15" * ("n_estimators" in make_estimator(method).get_params())
    summary = run(f"fit train.csv --target label --out model --method {method} {members} --json")
    assert type(load("model")) is getattr(gpu_ensembles, METHODS[method])
    assert summary["score"]["accuracy"] > 0.7
    assert round(sum(summary["composition"].values()), 6) in (0, 1)
    run(PREDICT)
    assert (written()["prediction"] == table["label"]).mean() > 0.8
    alone = written()["prediction"]
    run(f"{PREDICT} --probabilities")
    assert written()["prediction"] == alone


def test_the_default_method_says_which_columns_lead(run):
    said = run("fit train.csv --target label --out model --time-limit 30")
    model = load("model")
    assert (type(model).__name__, model.time_limit) == ("RobustClassifier", 30)
    assert f"Leading columns: 'size' {model.feature_importances_[0]:.0%}" in said
    assert "Out-of-bag accuracy" in said


def test_cleansing_says_what_it_dropped_and_whether_that_helped(run, table):
    command = FIT.replace("forest", "cleansed")
    table[["size", "label"]].to_csv("train.csv", index=False)
    assert "Dropped 0 rows with a doubtful label: cleaning did not help" in run(command)
    table.loc[::6, "label"] = table["label"][::6].map({"NA": "-1", "-1": "NA"})
    table[["size", "label"]].to_csv("train.csv", index=False)
    said, model = run(command), load("model")
    assert f"Dropped {len(model.touched_rows_)} rows" in said
    assert f"cleaning helped, by {100 * model.gain_:+.2f} points" in said
    Path("train.csv").write_text("size,label\n1,a\n2,b\n")
    assert run(f"{command} --json")["cleaning"] == {"touched_rows": 0, "helped": None, "gain": None}


def test_one_seed_gives_one_model(run):
    models = []
    for seed in (1, 1, 2):
        run(f"{FIT} --seed {seed}")
        models.append(Path("model").read_bytes())
    assert models[0] == models[1] != models[2]


def test_predict_reads_any_form_by_the_meanings_at_fit(run, table, monkeypatch):
    run(FIT)
    run(f"{PREDICT} --probabilities")
    expected = written()
    other = table.drop(columns="label").assign(extra="?").iloc[:, ::-1]
    other.rename(columns={"size": "Size "}).to_csv("new.csv", sep=";", decimal=",", index=False)
    monkeypatch.setattr(text_file, "BLOCK_BYTES", 256)
    monkeypatch.setattr(table_file, "CHUNK_CELLS", 200)
    run(f"{PREDICT} --probabilities")
    assert written() == expected

    # Alone, this row's code looks like a number and its day like a month.
    row = table.index[(table["code"] == "007") & (table["day"] < "12")][0]
    table.loc[[row]].to_csv("new.csv", index=False)
    assert "unseen" not in run(f"{PREDICT} --probabilities")
    assert written()["probability_NA"] == [expected["probability_NA"][row]]

    table.assign(day=pd.to_datetime(table["day"], dayfirst=True)).to_parquet("new.parquet")
    run("predict model new.parquet --out out.parquet --id code 1")
    out = pd.read_parquet("out.parquet")
    assert list(out) == ["row", "code", "id", "prediction"]
    assert out["prediction"].tolist() == expected["prediction"]


def test_files_without_a_header(run, table):
    table.to_csv("train.csv", header=False, index=False)
    run(FIT.replace("label", "5"))
    run("predict model train.csv --out out.csv")
    expected = written()
    table.iloc[:, :4].to_csv("new.csv", header=False, index=False)
    run(PREDICT)
    assert written() == expected
    table.iloc[:, :3].to_csv("new.csv", header=False, index=False)
    assert "by position" in run(PREDICT, 1)


@pytest.mark.parametrize("named", [True, False])
def test_a_model_fitted_in_python(run, table, named):
    X = table[["size"]].assign(big=table["size"] > 7)
    if named:
        X = X.assign(code=" " + table["code"], day=pd.to_datetime(table["day"], dayfirst=True))
    given = X if named else X.to_numpy(float)
    model = SubsampledForestClassifier(5, sampling_rate=1.0).fit(given, table["label"])
    save(model, "model")
    X.to_csv("new.csv", index=False)
    run(f"{PREDICT} --probabilities")
    assert np.allclose(np.float64(written()["probability_NA"]), model.predict_proba(given)[:, 1])


@pytest.mark.parametrize("form", ["named", "numbered", "array"])
def test_an_audits_model_from_python_reads_text_and_skips_ids(run, table, form):
    X = pd.DataFrame({"n": range(120), "size": table["size"].astype(str) + "%"})
    given = {"named": X, "numbered": X.set_axis([0, 1], axis=1), "array": X.to_numpy()}[form]
    save(model := gpu_ensembles.audit_labels(given, table["label"]).model, "model")
    for columns in (["n", "size"], ["size"]):
        X[columns].to_csv("new.csv", index=False)
        run(PREDICT)
        assert written()["prediction"] == model.predict(given).tolist()
        assert ("n" in written()) == ("n" in columns)


def test_a_column_made_categorical_stays_so_in_the_model(run, table):
    table.assign(shop=np.arange(120) % 7).to_csv("train.csv", index=False)
    for method in ("forest", "cleansed"):
        run(f"{FIT} --method {method} --categorical shop")
        model = load("model")
        assert getattr(model, "estimator_", model).encoder_.columns[-1].kind == "category"


def test_unseen_categories_are_counted(run, table):
    run(FIT)
    table.replace({"code": {"x": "y"}}).to_csv("new.csv", index=False)
    assert f"such as 'y', in {(table['code'] == 'x').sum()} rows" in run(PREDICT)


def test_typed_and_blank_columns_get_the_notes_that_text_does(run, table):
    table.assign(share=table["size"].astype(str) + "%").to_csv("train.csv", index=False)
    run(FIT)
    command = PREDICT.replace("new.csv", "new.parquet")
    table.assign(code=[7] * 110 + [8] * 10, size=np.nan, share="").to_parquet("new.parquet")
    said = run(command)
    assert "'code' has a category unseen at fit, such as '8', in 10 rows" in said
    assert "No row has a value in 'size', 'share'" in said
    table.assign(share=table["size"] / 100).to_parquet("new.parquet")
    assert "'share' was fitted in %" in run(command, 1)


def test_groups_keep_a_label_from_leaking_between_their_rows(run):
    random = np.random.default_rng(0)
    people = pd.DataFrame(random.normal(size=(80, 3)).round(2), columns=list("abc"))
    people = people.assign(person=range(80), label=random.integers(2, size=80))
    # Each visit has measurements of its own, so the rows are not copies.
    visits = people.loc[people.index.repeat(10)].copy()
    visits[list("defg")] = random.normal(size=(800, 4)).round(2)
    visits.to_csv("train.csv", index=False)
    assert run(f"{FIT} --drop person --json")["score"]["accuracy"] > 0.8
    assert run(f"{FIT} --group person --json")["score"]["accuracy"] < 0.7


@pytest.mark.parametrize("n_classes", [2, 4])
def test_auc_and_log_loss_are_scikit_learns_and_add_up_over_parts(n_classes):
    random = np.random.default_rng(0)
    y, probabilities = random.integers(n_classes, size=300), random.dirichlet([1] * n_classes, 300)
    matrix = 0.8 * np.eye(n_classes) + 0.2 / n_classes
    parts = [
        Predictions.of(y[rows], probabilities[rows], np.arange(n_classes), matrix)
        for rows in (slice(100), slice(100, None))
    ]
    score, observed = score_of("out-of-bag", parts), probabilities @ matrix
    assert score.log_loss == pytest.approx(log_loss(y, observed))
    assert score.auc == pytest.approx(roc_auc_score(np.eye(n_classes)[y], observed))


def test_fit_takes_a_noise_rate_and_prints_auc_and_log_loss(run):
    robust = "fit train.csv --target label --out model"
    assert re.search(r"AUC \d+\.\d%; log loss 0\.\d+", run(f"{robust} --noise-rate 0"))
    assert "takes no --noise-rate" in run(f"{FIT} --method forest --noise-rate 0.1", 1)


def test_without_out_of_bag_votes_whole_groups_are_held_out():
    class Memoriser(BaseEstimator):
        def fit(self, X, y, groups, client):
            self.seen_ = dict(zip(X["x"], y, strict=True))
            self.classes_ = np.arange(2)

        def predict_proba(self, X):
            return np.eye(2)[[self.seen_.get(x, 1 - int(x) % 2) for x in X["x"]]]

    groups, model = np.arange(200) // 10, Memoriser()
    pd.DataFrame({"x": groups, "y": groups % 2}).to_csv("t.csv", index=False)

    def score_by(group):
        choices = ColumnChoices("y", group, keep=["x"])
        return fit_and_score(
            model,
            Table(read_training_table("t.csv", choices, ReadOptions()), None),
            0,
            reviews=ReviewedRows(),
            emptied=None,
        )

    assert score_by(None).accuracy == 1
    score = score_by("x")
    assert (score.kind, score.rows, score.accuracy) == ("held-out", 40, 0)
    assert len(model.seen_) == 20


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (FIT.replace("label", "lable"), "Nearest: 'label'"),
        (FIT.replace("train", "absent"), "absent.csv: No such file"),
        (FIT.replace("model", "./train.csv"), "it is an input"),
        (FIT.replace("model", "absent/model"), "folder does not exist"),
        (f"{FIT} --method robust", "--method robust takes no --members. These do: forest"),
        (f"{FIT} --time-limit 5", "--method forest takes no --time-limit. These do: robust"),
        (f"{FIT} --drop label", "is the target"),
        (f"{FIT} --device cuda:99", "--device cuda:99 cannot be used"),
        (f"{PREDICT} --device cuda:99", "--device cuda:99 cannot be used"),
        ("predict train.csv new.csv --out out.csv", "not a model file"),
        ("predict model new.csv --out model", "it is an input"),
    ],
)
def test_errors_are_one_line(run, command, message):
    Path("model").touch()
    assert message in run(command, 1)


def test_a_failed_predict_leaves_the_earlier_output(run, table, monkeypatch):
    run(FIT)
    Path("out.csv").write_text("earlier")
    files = set(Path().iterdir())
    table.drop(columns="code").to_csv("new.csv", index=False)
    assert "needs: 'code'" in run(PREDICT, 1)

    monkeypatch.setattr(text_file, "BLOCK_BYTES", 256)
    monkeypatch.setattr(table_file, "CHUNK_CELLS", 200)
    table.assign(size=[*table["size"][:-1], "big"]).to_csv("new.csv", index=False)
    assert "row 121 has 'big'" in run(PREDICT, 1)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("gpu_ensembles.tables.writer._lines", interrupt)
    assert run(PREDICT, 130) == "Interrupted.\n"
    assert Path("out.csv").read_text() == "earlier"
    assert set(Path().iterdir()) == files


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "gpu_ensembles", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--target" in result.stdout
    assert "numpy" not in result.stderr
    assert "pyarrow" not in result.stderr


@pytest.mark.parametrize("method", ["robust", "forest"])
def test_predict_imports_nothing_that_only_fitting_needs(run, method):
    Path("small.csv").write_text(
        "a,b,y\n" + "".join(f"{i % 17},c{i % 3},{i % 2}\n" for i in range(60))
    )
    run(f"fit small.csv --target y --method {method} --out small.model")
    words = ["gpu_ensembles", "predict", "small.model", "small.csv", "--out", "small_out.csv"]
    command = [sys.executable, "-X", "importtime", "-m", *words]
    environment = os.environ | {"PYTHONPATH": str(Path(gpu_ensembles.__file__).parent.parent)}
    result = subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
    imported = {line.rpartition(" ")[2] for line in result.stderr.splitlines()}
    assert "gpu_ensembles.models.voting" in imported
    assert not imported & {"sklearn.base", "scipy.stats._stats_py", "scipy.optimize._minimize"}


def test_as_a_program_it_collects_garbage_after_its_imports():
    code = "import gc, gpu_ensembles.cli as c; print(c.main(), gc.isenabled())"
    command = [sys.executable, "-c", code, *PREDICT.split()]
    environment = os.environ | {"PYTHONPATH": str(Path(gpu_ensembles.__file__).parent.parent)}
    assert subprocess.check_output(command, text=True, env=environment).split() == ["1", "True"]


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr("gpu_ensembles.cli.doctor.CHECK_ROWS", 150)
    monkeypatch.setattr("gpu_ensembles.cli.doctor.CHECK_TREES", 2)
    why_no_gpu.cache_clear()
    with emulated_cupy() as cupy:
        yield cupy
    why_no_gpu.cache_clear()


def test_doctor_without_a_gpu(run, gpu):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cupy", None)
        assert "Device: cpu, because CuPy is not installed" in run("doctor")
        assert run("doctor --device cuda --json", 1)["device"] is None


def test_doctor_compares_the_devices(run, gpu):
    summary = run("doctor --json")
    assert (summary["device"], summary["devices_agree"]) == ("cuda:0", True)
    assert len(set(gpu.launches)) > 3


def test_doctor_fails_if_the_devices_differ(run, gpu, monkeypatch):
    def predict_proba(self, X):
        return np.array([self.device == "cpu"])

    monkeypatch.setattr(SubsampledForestClassifier, "predict_proba", predict_proba)
    assert "Check FAILED" in run("doctor", 1)
