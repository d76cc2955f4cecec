"""What the classical ensembles have in common with the others: tables, devices, engines, files."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from gpu_ensembles import (
    BayesianVotingClassifier,
    ClassSwitchingClassifier,
    CommitteeClassifier,
    OutputCodeClassifier,
    RotationForestClassifier,
    load,
    save,
)
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.learners.thinning import thinned
from gpu_ensembles.training.sampling import Sampler
from tests.cuml_double import RELEASES, cuml_engine
from tests.devices import HAS_GPU, assert_same_arrays

RNG = np.random.RandomState(0)
CODES = RNG.randint(4, size=150)
TABLE = pd.DataFrame(
    {
        "size": np.where(RNG.rand(150) < 0.1, np.nan, CODES + RNG.randn(150) / 8),
        "town": np.array(["NA", "007", "", "b"])[np.where(RNG.rand(150) < 0.1, 0, CODES)],
        "day": pd.date_range("2024-01-01", periods=150),
        "fixed": 1.0,
    }
)
Y = np.array(list("abcd"))[CODES]
# Class "b" has no weight at all.
WEIGHTS, GROUPS = RNG.rand(150) * (Y != "b"), np.arange(150) // 3
MODELS = [
    ClassSwitchingClassifier(n_estimators=15, random_state=0),
    RotationForestClassifier(5, min_samples_leaf=2, random_state=0),
    CommitteeClassifier(n_estimators=4, oob_score=True, random_state=0),
    OutputCodeClassifier(n_estimators=12, random_state=0),
    BayesianVotingClassifier(n_estimators=8, random_state=0),
]
SUBSAMPLED = [clone(model).set_params(sampling_rate=0.6, oob_score=True) for model in MODELS[:2]]


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: type(model).__name__)


def fit(model, *arguments, **options):
    return clone(model).set_params(**options).fit(TABLE, Y, *arguments)


@each(MODELS + SUBSAMPLED)
@pytest.mark.parametrize("arguments", [(), (WEIGHTS, GROUPS)], ids=["plain", "weighted"])
def test_devices_agree(cupy, model, arguments):
    on_cpu, on_gpu = (fit(model, *arguments, device=name) for name in ("cpu", "cuda"))
    assert on_gpu.device_ == "cuda:0"
    if HAS_GPU and isinstance(model, RotationForestClassifier):
        # A real card adds up the features' means in another order.
        assert on_gpu.predict_proba(TABLE) == pytest.approx(on_cpu.predict_proba(TABLE), abs=0.25)
        return
    assert_same_arrays(on_cpu.model_, on_gpu.model_)
    assert on_gpu.predict_proba(TABLE) == pytest.approx(on_cpu.predict_proba(TABLE), abs=1e-12)
    assert_same_arrays(on_cpu.vote_fractions(TABLE), on_gpu.vote_fractions(TABLE))
    assert_same_arrays(*(getattr(m, "oob_decision_function_", 0) for m in (on_cpu, on_gpu)))


@each(MODELS)
def test_an_array_on_the_gpu_stays_there(cupy, model):
    X = cupy.asarray(TABLE[["size", "fixed"]].to_numpy())
    assert isinstance(clone(model).fit(X, CODES).predict_proba(X), cupy.ndarray)


@each(MODELS)
def test_batches_and_threads_change_nothing(model, monkeypatch):
    whole = fit(model, WEIGHTS, n_jobs=1)
    expected = whole.predict_proba(TABLE)
    monkeypatch.setattr(Cpu, "batch_size", lambda *_: 3)
    monkeypatch.setattr(Cpu, "chunk_rows", lambda _, size: 4000 // size + 1)
    monkeypatch.setattr("gpu_ensembles.device.cpu.MIN_TASK_SECONDS", 1e-6)
    assert_same_arrays(fit(model, WEIGHTS, n_jobs=2).predict_proba(TABLE), expected)


@pytest.fixture(params=["native", "sklearn", pytest.param("cuml", marks=pytest.mark.gpu)])
def engine(request):
    with cuml_engine(RELEASES[-1]) if request.param == "cuml" else nullcontext():
        yield request.param


@each(MODELS)
def test_a_class_without_weight_gets_no_votes(model, engine):
    model = fit(model, WEIGHTS, GROUPS, engine=engine)
    probabilities = model.predict_proba(TABLE)
    assert model.engine_ == engine
    assert not probabilities[:, 1].any()
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert model.score(TABLE, Y, WEIGHTS) > 0.85


@each([MODELS[0], MODELS[2], MODELS[3]])
def test_members_can_be_any_classifier(model, device_name):
    model = clone(model).set_params(estimator=LogisticRegression(), device=device_name)
    assert model.fit(TABLE[["size", "town"]], Y).score(TABLE[["size", "town"]], Y) > 0.85


def test_thinning_keeps_each_rows_expected_weight():
    weights, keys = np.array([1, 0.5, 0.1, 0.02, 0]), RNG.randint(2**63, size=4000, dtype=np.uint64)
    samples = Sampler(Cpu(), np.zeros(5, np.int32), weights, replace=False).draw(keys, 1).samples
    kept = thinned(samples, keys)
    totals = np.bincount(kept.rows(), (kept.entries >> 12 & 2**20 - 1).astype(float), 5)
    assert totals / totals[0] == pytest.approx(weights, abs=0.01)
    assert np.bincount(kept.rows()) / 4000 == pytest.approx([1, 1, 0.247, 0.049], abs=0.02)


@each(MODELS)
def test_a_model_comes_back_whole(model, tmp_path):
    save(model := fit(model), tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_same_arrays(loaded.model_, model.model_)
    assert_same_arrays(loaded.predict_proba(TABLE), model.predict_proba(TABLE))


@pytest.mark.parametrize(
    ("model", "field", "spoil"),
    [
        (MODELS[1], "sources", lambda sources: sources + 1),
        (MODELS[1], "sources", lambda sources: sources - 1),
        (MODELS[1], "sources", lambda sources: sources[:, :, :2].copy()),
        (MODELS[1], "axes", lambda axes: axes[1:]),
        (MODELS[1], "axes", lambda axes: axes * np.nan),
        (MODELS[1], "axes", np.asfortranarray),
        (MODELS[1], "thresholds", lambda thresholds: thresholds[1:]),
        (MODELS[1], "trees", lambda trees: replace(trees, nodes=trees.nodes + 1)),
        (MODELS[3], "codes", lambda codes: codes[1:]),
        (MODELS[3], "codes", lambda codes: codes[:, 1:]),
        (MODELS[3], "codes", np.zeros_like),
        (MODELS[3], "binary", lambda trees: replace(trees, nodes=trees.nodes + 1)),
    ],
)
def test_a_spoilt_model_is_refused(model, field, spoil, tmp_path):
    model = fit(model)
    members = model.model_.members
    members = replace(members, **{field: spoil(getattr(members, field))})
    model.model_ = replace(model.model_, members=members)
    with pytest.raises(ValueError, match="could not be loaded"):
        save(model, tmp_path / "model")
