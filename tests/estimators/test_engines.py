"""Trees from scikit-learn and cuML: real cuML where it can run, and otherwise its double."""

import pickle
import sys
import warnings
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from sklearn.datasets import load_digits, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from gpu_ensembles import SubsampledBaggingClassifier, SubsampledForestClassifier, load, save
from gpu_ensembles.data.samples import CLASS_BITS
from gpu_ensembles.device.choice import DeviceError
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.memory import GpuMemoryError, GpuMemoryWarning
from gpu_ensembles.estimators import forest as forest_module
from gpu_ensembles.learners.foreign import Sample
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.learners.tree_import import ForeignTree
from gpu_ensembles.learners.trees.rules import GAIN_SCALE
from gpu_ensembles.training import engines
from gpu_ensembles.training.engines import EngineFallbackWarning
from tests.cuda_emulator.machine import machine
from tests.cuml_double import RELEASES, cuml_double, cuml_engine, replaced_modules
from tests.devices import HAS_GPU, assert_same_arrays, emulator

X, y = make_classification(300, 9, n_informative=5, n_classes=3, class_sep=2, random_state=0)


def forest(n_estimators=12, **options):
    defaults = {"random_state": 0, "sampling_rate": 0.6}
    return SubsampledForestClassifier(n_estimators, **defaults | options)


@pytest.fixture(params=["sklearn", *(pytest.param(r, marks=pytest.mark.gpu) for r in RELEASES)])
def engine(request):
    with nullcontext() if request.param == "sklearn" else cuml_engine(request.param):
        yield "sklearn" if request.param == "sklearn" else "cuml"


@pytest.fixture(params=RELEASES)
def double(request):
    with cuml_double(request.param) as cuml:
        yield cuml


@pytest.fixture(autouse=True)
def nothing_announced(monkeypatch):
    monkeypatch.setattr(engines, "_announced", set())


@pytest.mark.parametrize("options", [{}, {"max_depth": 3}, {"max_leaf_nodes": 20}])
def test_an_imported_tree_is_the_same_tree(options):
    random = np.random.RandomState(0)
    codes = random.randint(0, 256, (600, 7)).astype(np.uint8)
    columns, classes = np.array([5, 0, 3]), np.array([1, 2, 4])
    tree = DecisionTreeClassifier(random_state=0, **options)
    tree.fit(codes[:300, columns], random.randint(0, 3, 300), random.rand(300) + 0.5)
    trees = ForeignTree.from_sklearn(tree.tree_).convert(columns, 7, classes, 5)
    trees.check(7, 5)
    vote_counts = np.zeros((600, 5), np.uint32)
    trees.add_votes(Cpu(), codes, vote_counts)
    assert vote_counts[:, classes] / VOTE == pytest.approx(
        tree.predict_proba(codes[:, columns]), abs=1 / VOTE
    )
    falls = tree.tree_.compute_feature_importances(normalize=False)
    weight = tree.tree_.weighted_n_node_samples[0]
    assert trees.gains[columns] == pytest.approx(falls * weight * GAIN_SCALE, abs=1)


def entries_of(weights, labels):
    return (np.arange(len(weights)) << 32 | weights << CLASS_BITS | labels).view(np.uint64)


def test_counts_become_repeats_or_weights():
    entries, key = entries_of(np.array([1, 3, 2]), np.array([7, 2, 7])), np.uint64(2**64 - 1)
    repeated, weighted = Sample.unpack(entries, key, False), Sample.unpack(entries, key, True)
    assert repeated.rows.tolist() == [0, 1, 1, 1, 2, 2]
    assert repeated.classes[repeated.labels].tolist() == [7, 2, 2, 2, 7, 7]
    assert weighted.weights.tolist() == [1, 3, 2]


def test_fixed_point_weights_keep_their_ratios_and_the_size_of_the_sample():
    labels = np.arange(400) // 200
    entries = entries_of(np.where(labels, 3 * 2**14, 2**14), labels)
    assert np.bincount(Sample.unpack(entries, np.uint64(5), False).labels).tolist() == [100, 300]
    assert set(Sample.unpack(entries, np.uint64(5), True).weights) == {0.5, 1.5}


def test_an_engine_agrees_with_the_native_one(engine):
    X, y = load_digits(return_X_y=True)
    ours = forest(40, engine="native", device="cpu").fit(X[::2], y[::2])
    theirs = forest(40, engine=engine).fit(X[::2], y[::2])
    assert (theirs.engine_, theirs.device_) == (engine, "cuda:0" if engine == "cuml" else "cpu")
    assert theirs.score(X[1::2], y[1::2]) == pytest.approx(ours.score(X[1::2], y[1::2]), abs=0.02)
    assert np.corrcoef(ours.feature_importances_, theirs.feature_importances_)[0, 1] > 0.9


def test_one_seed_gives_one_forest_on_any_number_of_threads(engine):
    alone, together = (forest(engine=engine, n_jobs=n).fit(X, y).model_ for n in (1, 3))
    assert_same_arrays(alone, together)
    assert len({alone.members.part(k, k + 1).nodes.tobytes() for k in range(12)}) == 12


def test_a_saved_forest_predicts_without_its_engine(engine, tmp_path):
    model = forest(engine=engine).fit(X, y)
    save(model, tmp_path / "model")
    with replaced_modules({"cuml": None, "cupy": None}):
        for copy in load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
            assert_same_arrays(copy.predict_proba(X), model.predict_proba(X))


def test_limits_on_trees_are_kept(engine):
    # cuML misreads NumPy's integers.
    stumps = forest(engine=engine, max_depth=np.int64(1), max_features=np.int64(3)).fit(X, y)
    assert set(np.diff(stumps.model_.members.node_offsets)) == {3}
    coarse = forest(engine=engine, min_samples_leaf=np.int64(50)).fit(X, y)
    assert 3 <= np.diff(coarse.model_.members.node_offsets).max() <= 5
    assert len(forest(engine=engine, min_samples_leaf=2**40).fit(X, y).model_.members.nodes) == 12


@pytest.mark.parametrize("rate", [0.001, 0.01])
def test_samples_that_lack_classes_are_routine(engine, rate):
    labels = np.array(["a", "b", "c"])[y]
    with warnings.catch_warnings(action="error"):
        model = forest(30, engine=engine, sampling_rate=rate).fit(X, labels)
    model._check_loaded()
    assert (model.predict_proba(X).mean(axis=0) > 0.1).all()


def test_categories_and_missing_values_are_learnt(engine):
    random = np.random.RandomState(0)
    table = pd.DataFrame({"town": random.choice(list("abcdef"), 300), "age": random.rand(300)})
    table.loc[::3, "age"] = np.nan
    labels = table["town"].isin(["b", "e"]) | table["age"].isna()
    model = forest(engine=engine, max_features=None).fit(table[:200], labels[:200])
    assert model.score(table[200:], labels[200:]) > 0.97


@pytest.mark.parametrize("replace", [True, False])
def test_a_weight_moves_its_own_class(engine, replace):
    model = forest(engine=engine, replace=replace, class_weight={1: 8})
    probabilities = model.fit(np.zeros((300, 2)), y).predict_proba(np.zeros((1, 2)))
    assert probabilities[0] == pytest.approx([0.1, 0.8, 0.1], abs=0.04)


def test_out_of_bag_rows_were_never_seen(engine, monkeypatch):
    monkeypatch.setattr(forest_module, "MIN_SAMPLES", 10)
    groups = np.arange(600) // 2
    labels = np.random.RandomState(0).randint(0, 2, 300)[groups]
    model = forest(31, engine=engine, oob_score=True).fit(X[groups], labels, groups=groups)
    assert model.oob_score_ < 0.6 < model.score(X[groups], labels)


@pytest.mark.gpu
def test_a_large_cuml_forest_shares_fits_between_trees(monkeypatch):
    monkeypatch.setattr(forest_module, "MIN_SAMPLES", 7)
    options = {"n_estimators": 22, "engine": "cuml", "oob_score": True}
    with cuml_double() as cuml:
        auto = forest(sampling_rate="auto", **options).fit(X[:40], y[:40])
        cuml.fits.clear()
        fixed = forest(sampling_rate=auto.sampling_rate_, **options).fit(X[:40], y[:40])
        assert [fit.settings.n_estimators for fit in cuml.fits] == [3] * 8
        cuml.fits.clear()
        forest(max_features=None, **options).fit(X[:40], y[:40])
        assert len(cuml.fits) == 22
    assert len(auto.model_) == 22
    assert_same_arrays(auto.model_.members.nodes, fixed.model_.members.nodes)
    assert_same_arrays(auto.oob_decision_function_, fixed.oob_decision_function_)


@pytest.mark.gpu
def test_only_a_sample_crosses_to_the_host(double, monkeypatch):
    monkeypatch.setattr("gpu_ensembles.data.edge_rows.SAMPLED_ROWS", 100)
    monkeypatch.setattr("gpu_ensembles.explain.background.SAMPLED_ROWS", 32)
    cupy, random = sys.modules["cupy"], np.random.RandomState(0)
    table = cupy.asarray(random.randint(0, 4, (20_000, 3)).astype(np.float32))
    forest(2, engine="cuml", max_depth=2).fit(table, random.randint(0, 2, 20_000))
    assert len(double.fits) == 2
    assert cupy.transfers.to_host < 2000


@pytest.mark.gpu
def test_many_classes_fit_cumls_memory(double):
    forest(1, engine="cuml", max_depth=2).fit(np.arange(2000.0)[:, None], np.arange(2000) // 20)
    assert double.fits[0].settings.n_bins > 100


@pytest.mark.gpu
def test_cuml_is_kept_off_every_gpu_but_the_first():
    advice = "only on the first visible GPU.*CUDA_VISIBLE_DEVICES"
    with cuml_double(n_devices=2) as cuml:
        cupy = sys.modules["cupy"]
        with pytest.raises(DeviceError, match=advice):
            forest(engine="cuml", device="cuda:1").fit(X, y)
        bagged = SubsampledBaggingClassifier(cuml.svm.SVC(), 2, sampling_rate=0.3).fit(X, y)
        with cupy.cuda.Device(1):
            assert forest(2, engine="cuml", n_jobs=2).fit(X, y).device_ == "cuda:0"
            with pytest.warns(EngineFallbackWarning, match=advice):
                assert forest(2, engine="cuml").fit(cupy.asarray(X), y).engine_ == "sklearn"
            with pytest.raises(DeviceError, match=advice):
                bagged.predict(cupy.asarray(X))


@pytest.mark.gpu
def test_every_thread_works_on_the_gpu_that_was_named():
    with emulator(n_devices=2):
        assert forest(engine="sklearn", device="cuda:1", n_jobs=3).fit(X, y).device_ == "cuda:1"


@pytest.mark.gpu
@pytest.mark.parametrize("release", RELEASES)
def test_cuml_is_not_called_without_room_for_its_workspace(release):
    with cuml_double(release, free_bytes=2**20) as cuml:
        with pytest.raises(GpuMemoryError, match="MiB or more on cuda:0"):
            forest(2, engine="cuml", device="cuda").fit(X, y)
        with pytest.warns(EngineFallbackWarning), pytest.warns(GpuMemoryWarning):
            assert forest(2, engine="cuml").fit(X, y).engine_ == "sklearn"
        assert cuml.fits == []


@pytest.mark.gpu
@pytest.mark.parametrize("holder", ["cupy", "rmm"])
def test_cuml_gets_the_memory_that_a_pool_holds(holder, monkeypatch):
    with cuml_double(free_bytes=2**20) as cuml:
        mr, pool = sys.modules["rmm"].mr, sys.modules["cupy"].get_default_memory_pool()
        if holder == "rmm":
            mr.set_current_device_resource(mr.PoolMemoryResource(mr.CudaMemoryResource(), 2**30))
        else:
            monkeypatch.setattr(
                pool, "free_all_blocks", lambda: setattr(machine(), "free_bytes", 2**30)
            )
        assert forest(2, engine="cuml", device="cuda").fit(X, y).engine_ == "cuml"
        assert len(cuml.fits) == 2


@pytest.mark.gpu
def test_a_release_outside_our_range_is_named():
    supported = "supports cuML 26.02 to 26.10"
    with cuml_double("25.12"):
        with pytest.raises(DeviceError, match=f"25.12.00 is too old.*{supported}"):
            forest(2, engine="cuml", device="cuda").fit(X, y)
        with pytest.warns(EngineFallbackWarning, match="too old"):
            assert forest(2, engine="cuml").fit(X, y).engine_ == "sklearn"
    with cuml_double("26.02"), warnings.catch_warnings(action="error"):
        assert forest(2, engine="cuml").fit(X, y).engine_ == "cuml"
    with cuml_double("27.02"), pytest.warns(UserWarning, match=f"{supported}, and will") as said:
        assert forest(2, engine="cuml", device="cuda").fit(X, y).engine_ == "cuml"
    assert len(said) == 1


def later_logistic_regression(**parameters):
    """scikit-learn's class as a later release might have it, with only these parameters."""

    class Later(GaussianNB):
        def __init__(self, **given):
            vars(self).update(GaussianNB().get_params() | given)

        def get_params(self, deep=True):
            return {name: getattr(self, name) for name in parameters}

    Later.__name__, Later.__module__ = "LogisticRegression", "sklearn.linear_model"
    return Later(**parameters)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("estimator", "obstacle"),
    [
        (LogisticRegression(C=0.5), None),
        (later_logistic_regression(C=0.5, intercept_scaling="deprecated"), None),
        (later_logistic_regression(C="deprecated", alpha=2), "C has been replaced"),
        (later_logistic_regression(alpha=2), "no attribute 'C'"),
    ],
    ids=["today", "no penalty", "C deprecated", "no C"],
)
def test_parameters_that_scikit_learn_retires_do_not_fail_on_a_gpu(estimator, obstacle):
    model = SubsampledBaggingClassifier(estimator, 2, sampling_rate=0.5, engine="cuml")
    expected = pytest.warns(EngineFallbackWarning, match=obstacle) if obstacle else nullcontext()
    with cuml_double(), expected:
        assert model.fit(X, y).score(X, y) > 0.7
    assert model.engine_ == ("sklearn" if obstacle else "cuml")
    if not obstacle:
        assert model.model_.members.members[0].estimator.get_params() == {"C": 0.5, "penalty": "l2"}


def test_scikit_learn_gives_the_same_forest_when_a_gpu_draws(cupy):
    on_gpu, on_cpu = (forest(engine="sklearn", device=d).fit(X, y) for d in ("cuda", "cpu"))
    assert_same_arrays(on_gpu.model_, on_cpu.model_)
    assert forest(engine="sklearn").fit(cupy.asarray(X), y).device_ == "cpu"


@pytest.mark.parametrize("device", ["cpu"] if HAS_GPU else ["cpu", "auto"])
def test_the_fallback_is_announced_once(device):
    with pytest.warns(EngineFallbackWarning, match="falls back to scikit-learn") as said:
        first, _ = (forest(engine="cuml", device=device).fit(X, y) for _ in range(2))
    assert [warning.filename for warning in said] == [__file__]
    assert (first.engine_, first.device_) == ("sklearn", "cpu")
    assert_same_arrays(first.model_, forest(engine="sklearn").fit(X, y).model_)


@pytest.mark.gpu
def test_a_missing_cuml_gives_the_install_command():
    command = r'pip install "\.\[cuml13\]"'
    with emulator(), replaced_modules({"cuml": None}):
        with pytest.raises(DeviceError, match=command):
            forest(engine="cuml", device="cuda").fit(X, y)
        with pytest.warns(EngineFallbackWarning, match=command):
            assert forest(engine="cuml").fit(X, y).device_ == "cpu"


def test_the_default_engine_is_native_and_never_imports_cuml():
    with replaced_modules({"cuml": None}):
        assert forest().fit(X, y).engine_ == "native"


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore::gpu_ensembles.training.engines.EngineFallbackWarning")
@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(
    ("model", "message"),
    [
        (forest(engine="xgboost"), "engine must be one of"),
        (forest(engine="cuml", splitter="random"), "has no splitter='random'"),
        (SubsampledBaggingClassifier(GaussianNB(), engine="cuml"), "no counterpart of GaussianNB"),
        (SubsampledBaggingClassifier(GaussianNB(), engine="native"), "cannot fit this GaussianNB"),
    ],
)
def test_what_an_engine_cannot_do_is_refused_on_every_device(model, message, device):
    with cuml_engine(), pytest.raises(ValueError, match=message):
        model.set_params(device=device).fit(X, y)


def test_subspaces_of_trees_work_on_every_engine(engine):
    options = {"sampling_rate": 1.0, "max_features": 4, "random_state": 0}
    model = SubsampledBaggingClassifier(None, 10, engine=engine, **options).fit(X[::2], y[::2])
    model._check_loaded()
    assert model.score(X[1::2], y[1::2]) > 0.8


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore::gpu_ensembles.training.engines.EngineFallbackWarning")
def test_svms_run_in_cuml_on_a_gpu_and_in_scikit_learn_without():
    def bagged(estimator, **options):
        options |= {"sampling_rate": 0.3, "oob_score": True, "random_state": 0}
        return SubsampledBaggingClassifier(estimator, 8, **options).fit(X, y)

    fallback = bagged(sklearn.svm.SVC(C=3), engine="cuml", device="cpu")
    assert fallback.engine_ == "sklearn"
    with cuml_engine() as cuml:
        for model in bagged(sklearn.svm.SVC(C=3), engine="cuml"), bagged(cuml.svm.SVC(C=3)):
            assert (model.engine_, model.device_) == ("cuml", "cuda:0")
            assert isinstance(model.model_.members.members[0].estimator, cuml.svm.SVC)
            assert model.oob_score_ == pytest.approx(fallback.oob_score_, abs=0.02)
            assert np.mean(model.predict(X) == fallback.predict(X)) > 0.97
            on_gpu = model.predict(sys.modules["cupy"].asarray(X))
            assert_same_arrays(on_gpu.get(), model.predict(X))
        with pytest.raises(DeviceError, match="A cuML estimator needs a GPU"):
            bagged(cuml.svm.SVC(), device="cpu")
        with pytest.raises(ValueError, match="cannot fit this SVC"):
            bagged(sklearn.svm.SVC(kernel=np.inner), engine="cuml", device="cuda")
        with pytest.warns(EngineFallbackWarning, match="cannot fit this SVC"):
            assert bagged(sklearn.svm.SVC(kernel=np.inner), engine="cuml").engine_ == "sklearn"
