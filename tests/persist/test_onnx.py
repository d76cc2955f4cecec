"""ONNX Runtime on an exported model, against the model's own predictions."""

import json
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB

import gpu_ensembles as ge
from gpu_ensembles import to_onnx
from gpu_ensembles.data.column_encoding import Column
from gpu_ensembles.data.date_parts import PARTS
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.learners.kernel_ridge import KernelRidges, fit_ridges
from gpu_ensembles.learners.trees.trees import Trees
from gpu_ensembles.models.ensemble import Ensemble, fixed_votes
from gpu_ensembles.models.pool import Pool
from gpu_ensembles.persist.onnx import graph
from gpu_ensembles.persist.onnx.dates import date_parts_of
from gpu_ensembles.persist.onnx.graph import CHUNK_ROWS
from gpu_ensembles.persist.onnx.protobuf import serialise
from tests.persist.exported import (
    embeddings_and_times,
    mixed_table,
    new_rows,
    on_bin_edges,
    onnx_inputs,
    open_onnx,
    run_onnx,
    tables,
    wide_categories,
)
from tests.small_models import KINDS, small

Forest = ge.SubsampledForestClassifier


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("onnx") / "model.onnx"


def assert_same(model, X, path, tolerance=1e-4):
    to_onnx(model, path)
    onnx.checker.check_model(path, full_check=True)
    labels, probabilities = run_onnx(path, X)
    np.testing.assert_allclose(probabilities, model.predict_proba(X), rtol=0, atol=tolerance)
    assert labels.tolist() == model.predict(X).tolist()


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kind", KINDS)
def test_every_estimator(kind, n_classes, path):
    assert_same(small(kind).fit(*mixed_table(200, n_classes)), new_rows(), path)


MEMBERS = ["trees", "svms", "networks", "gaussian", "laplacian"]


def with_soft_members(members, X, y):
    """A fitted estimator whose members are of one of the kinds in `RobustClassifier`'s pool."""
    if members == "trees":
        return small(Forest, min_samples_leaf=5).fit(X, y)
    kind = ge.SVMEnsembleClassifier if members == "svms" else ge.MLPEnsembleClassifier
    model = small(kind).fit(X, y)
    transformer, fitted = model.model_.transformer, model.model_.members
    if members == "svms":
        fitted = replace(fitted, soft=True)
    elif members != "networks":
        features = transformer.transform(Cpu(), model.encoder_.transform(X, "X"))
        targets = (y[:, None] == model.classes_).astype(np.float32), np.ones(len(y), np.float32)
        kernel = features[:40], 10.0, members == "laplacian"
        fits = fit_ridges(Cpu(), features, *kernel, *targets, None, [1, 9])
        fitted = KernelRidges.concatenate([fit.member for fit in fits])
    model.model_ = Ensemble(transformer, fitted)
    return model


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("members", MEMBERS)
def test_every_kind_of_member_in_every_kind_of_vote(members, n_classes, path):
    model = with_soft_members(members, *mixed_table(150, n_classes))
    soft, votes = model.model_, fixed_votes(np.sqrt(2.0 + np.arange(len(model.model_))))
    hard = replace(soft, members=soft.members.with_hard_votes())
    for ensemble in soft, hard, replace(soft, votes=votes):
        model.model_ = ensemble
        assert_same(model, new_rows(), path)


def test_a_corrected_pool_of_every_kind_of_member(path):
    X, y, rows = wide_categories(3, with_pair=True)
    model = small(ge.RobustClassifier).fit(X[:500], y[:500])
    boosted = small(ge.GradientBoostingClassifier).fit(X, y)
    assert boosted.encoder_ == model.encoder_
    assert boosted.model_.statistics is not None
    parts = boosted.model_, *(with_soft_members(each, X[:500], y[:500]).model_ for each in MEMBERS)
    pool = Pool(parts, np.full(len(parts), model.model_.total_weight / len(parts)))
    model.model_ = replace(model.model_, pool=pool)
    assert_same(model, rows, path)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_label_statistics_of_columns_and_of_pairs(n_classes, path):
    X, y, rows = wide_categories(n_classes, with_pair=True)
    model = small(ge.GradientBoostingClassifier, class_weight="balanced").fit(X, y)
    assert {len(set(pair)) for pair in model.model_.statistics.sources.tolist()} == {1, 2}
    assert_same(model, rows, path, tolerance=1e-6)


def test_the_correction_with_class_weights_and_reviews(path):
    X, truth = mixed_table(400, 3)
    y = np.where(np.arange(len(X)) % 4 == 0, "a", truth)
    model = small(ge.RobustClassifier, class_weight={"a": 1, "b": 3, "c": 0})
    model.fit(X, y, reviewed=pd.Series(truth[:100]))
    assert model.model_.noise.mixing.any()
    assert_same(model, new_rows(), path)


@pytest.mark.parametrize("kind", [ge.SVMEnsembleClassifier, ge.OutputCodeClassifier, Forest])
def test_a_class_without_training_weight(kind, path):
    X, y = mixed_table(150, 4)
    assert_same(small(kind).fit(X, y, sample_weight=y != "b"), new_rows(), path)


def test_a_class_that_cleaning_removed(path):
    X, y = mixed_table(150, 2)
    y[:2] = "A"
    model = small(ge.CleansedClassifier, threshold=0.5, protect_classes=False).fit(X, y)
    assert model.trained_classes_.tolist() == [1, 2]
    assert_same(model, new_rows(), path)


@settings(max_examples=40)
@given(tables(), st.sampled_from([Forest, ge.GradientBoostingClassifier, ge.MLPEnsembleClassifier]))
def test_any_table(path, table, kind):
    X, y, rows = table
    assert_same(small(kind).fit(X, y), rows, path)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_on_bin_edges(dtype, path):
    random = np.random.default_rng(0)
    X = (random.normal(size=(400, 3)) * [1, 1e-30, 1e30]).astype(dtype)
    X[:, 0] = 1 + np.finfo(dtype).eps * random.integers(0, 30, len(X))
    X[::9, 1] = np.nan
    model = small(Forest, sampling_rate=1.0).fit(X, random.integers(0, 3, len(X)))
    assert_same(model, on_bin_edges(model.model_.transformer, X), path, tolerance=0)


def test_times_on_bin_edges(path):
    times = np.datetime64("2026-05-17T03:00", "ms") + np.arange(200)
    X = pd.DataFrame({"time": times, "span": times - np.datetime64("2026-05-01")})
    model = small(Forest, sampling_rate=1.0).fit(X[::2], np.arange(100) % 2)
    assert_same(model, X, path, tolerance=0)


def test_embeddings_and_time_zones(path):
    X, y = embeddings_and_times()
    assert_same(small(ge.HeterogeneousEnsembleClassifier).fit(X, y), X, path)
    assert open_onnx(path).get_inputs()[0].shape == ["rows", 3]


@pytest.mark.parametrize("zone", ["", "UTC", "-03:30", "Australia/Lord_Howe"])
def test_the_parts_of_dates_are_the_calendars(zone, path):
    """On every day of four centuries, and on either side of each half hour of a year."""
    days = np.arange(*np.array(["1801", "2199"], "M8[s]").view(int), 86_399)
    half_hours = np.arange(*np.array(["2023", "2024"], "M8[s]").view(int), 1800)
    seconds = np.concatenate([days[:: 50 if zone else 1], half_hours, half_hours - 0.5, [np.nan]])
    built = graph.Graph(reserved={"seconds", "parts"})
    column = Column("time", "datetime", date_parts=tuple(PARTS), time_zone=zone)
    parts = date_parts_of(column, built.add_input("seconds", float, 1))
    outputs = {"parts": graph.Port(built.concatenate(parts, 1), (len(parts),))}
    path.write_bytes(serialise(built, outputs, {}))
    (found,) = open_onnx(path).run(None, {"seconds": seconds[:, None]})
    local = pd.to_datetime(np.floor(seconds), unit="s", utc=True).tz_convert(zone or "UTC")
    np.testing.assert_array_equal(found.T, [local.day_of_week, local.hour, local.day, local.month])


@pytest.mark.parametrize("n_rows", [0, 1, CHUNK_ROWS, 2 * CHUNK_ROWS + 1])
def test_any_number_of_rows(n_rows, path):
    model, X = small(ge.HeterogeneousEnsembleClassifier).fit(*mixed_table(100, 3)), new_rows(600)
    to_onnx(model, path)
    labels, probabilities = run_onnx(path, X[:n_rows])
    assert labels.tolist() == model.predict(X)[:n_rows].tolist()
    np.testing.assert_allclose(probabilities, model.predict_proba(X)[:n_rows], atol=1e-4)


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (np.array([False, True]), [False, True]),
        (np.array([-3, 7], np.int8), [-3, 7]),
        (np.array([1, 2**64 - 1], np.uint64), [1, 2**64 - 1]),
        (np.array([1, 2], np.float32), [1.0, 2.0]),
        (np.array(["nein", "sí"]), ["nein", "sí"]),
        (np.array(["2024-01-01", "2024-02-01"], "M8[D]"), ["2024-01-01", "2024-02-01"]),
    ],
)
def test_labels_keep_their_type(classes, expected, path):
    X = np.array([[0.0], [1.0]] * 10)
    to_onnx(small(Forest, sampling_rate=1.0).fit(X, np.tile(classes, 10)), path)
    labels = run_onnx(path, X[:2])[0].tolist()
    assert (labels, type(labels[0])) == (expected, type(expected[0]))
    assert json.loads(open_onnx(path).get_modelmeta().custom_metadata_map["classes"]) == expected


def test_the_inputs_are_the_columns_by_name(path):
    X, y = mixed_table(100)
    names = {"size": "label", "income": "label_", "city": "", "visits": "constant_0"}
    X = X.rename(columns=names).assign(blank=np.nan)
    model = small(Forest).fit(X, y)
    assert_same(model, X, path)
    inputs = {each.name: (each.type, each.shape) for each in open_onnx(path).get_inputs()}
    assert list(inputs) == ["label__", "label_", "_", *X.columns[3:]]
    assert inputs["grade"] == ("tensor(string)", ["rows"])
    assert inputs["joined"] == inputs["member"] == ("tensor(double)", ["rows"])


def test_ids_are_no_inputs(path):
    X, y = mixed_table(100)
    model = small(Forest).fit(X.assign(size=0.0), y)
    first, *others = model.encoder_.columns
    model.encoder_ = replace(model.encoder_, columns=(replace(first, kind="identifier"), *others))
    assert_same(model, X, path)
    assert list(onnx_inputs(open_onnx(path), X)) == list(X.columns[1:])


@pytest.mark.parametrize("file", sorted(Path(__file__).parents[1].glob("saved_models/*-1/*.model")))
def test_models_of_the_first_format_export(file, path):
    to_onnx(ge.load(file), path)
    assert [output.name for output in open_onnx(path).get_outputs()] == ["label", "probabilities"]


def test_one_model_gives_one_file_of_standard_operators(path, tmp_path):
    model = small(ge.HeterogeneousEnsembleClassifier).fit(*mixed_table(100))
    ge.save(model, tmp_path / "model")
    to_onnx(model, path)
    to_onnx(ge.load(tmp_path / "model"), tmp_path / "again.onnx")
    assert path.read_bytes() == (tmp_path / "again.onnx").read_bytes()
    assert {each.domain for each in onnx.load(path).opset_import} == {"", "ai.onnx.ml"}


def assert_refused(model, folder, message):
    (folder / "old.onnx").write_text("kept")
    with pytest.raises(ValueError, match=message):
        to_onnx(model, folder / "old.onnx")
    assert [file.read_text() for file in folder.iterdir()] == ["kept"]


@pytest.mark.parametrize(
    "kind", [ge.SubsampledBaggingClassifier, ge.OutputCodeClassifier, ge.CleansedClassifier]
)
def test_a_users_estimator_is_refused_by_name(kind, tmp_path):
    X = np.random.default_rng(0).normal(size=(80, 2))
    model = small(kind, estimator=GaussianNB()).fit(X, X[:, 0] > 0)
    assert_refused(model, tmp_path, "The GaussianNB in this model cannot be exported")


def test_an_unknown_member_is_refused_by_name(tmp_path):
    @dataclass(frozen=True, eq=False)
    class ObliqueTrees(Trees):
        pass

    model = small(Forest).fit(*mixed_table(50))
    model.model_ = replace(model.model_, members=ObliqueTrees(**vars(model.model_.members)))
    assert_refused(model, tmp_path, "The ObliqueTrees in this model")


def test_a_sparse_matrix_is_refused(tmp_path):
    X = sparse.random(60, 3000, 0.01, format="csr", random_state=0)
    assert_refused(small(Forest).fit(X, np.arange(60) % 2), tmp_path, "fitted on a sparse matrix")


def test_integers_that_no_double_holds_are_refused_by_name(tmp_path):
    model = small(Forest).fit(pd.DataFrame({"serial": 2**60 + np.arange(30)}), np.arange(30) % 2)
    assert_refused(model, tmp_path, "Column 'serial' cannot be exported")


def test_too_large_a_model_is_refused(tmp_path, path, monkeypatch):
    model = small(Forest, n_estimators=100, sampling_rate=1.0).fit(*mixed_table(200))
    to_onnx(model, path)
    monkeypatch.setattr(graph, "MAX_BYTES", path.stat().st_size)
    assert_refused(model, tmp_path, "at most 2 GB")


def test_only_our_fitted_estimators_are_taken(path):
    with pytest.raises(NotFittedError):
        to_onnx(Forest(), path)
    with pytest.raises(TypeError, match="not a GaussianNB"):
        to_onnx(GaussianNB(), path)


def test_the_optional_packages_are_imported_only_to_export():
    code = """
import sys
sys.modules.update(onnx=None, treelite=None)
from gpu_ensembles import to_onnx, to_treelite
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
