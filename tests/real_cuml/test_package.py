"""What we assume of cuML, and what its double imitates, against the installed package.

Without a GPU cuML cannot fit, so a few of its private names put a model in place of a fit.
"""

import inspect
import re
import subprocess
import sys
import warnings
from pathlib import Path

import cudf
import cuml
import cupy
import numpy as np
import pytest
import rmm
import sklearn
import sklearn.ensemble
import treelite
from cuml.ensemble import RandomForestClassifier
from cuml.ensemble.randomforest_common import compute_max_features
from rmm.allocators.cupy import rmm_cupy_allocator
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from treelite.model_builder import Metadata, ModelBuilder, PostProcessorFunc, TreeAnnotation

from gpu_ensembles import SubsampledBaggingClassifier, SubsampledForestClassifier
from gpu_ensembles.device.choice import DeviceError
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.learners import estimator_traits as traits
from gpu_ensembles.learners.cuml_counterparts import CUML_COUNTERPARTS, with_retired_parameters
from gpu_ensembles.learners.engine_trees import CumlGrower
from gpu_ensembles.learners.foreign import ROUTINE_WARNINGS
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.learners.tree_import import ForeignTree
from gpu_ensembles.learners.trees.rules import NO_DEPTH_LIMIT, Limits
from gpu_ensembles.learners.trees.trees import Trees
from gpu_ensembles.training import engines
from tests.cuml_double import FOREST_KEYWORDS, NewForest, OldForest, treelite_fields
from tests.devices import HAS_GPU

RELEASE = tuple(map(int, cuml.__version__.split(".")[:2]))
CODES = np.random.RandomState(0).randint(0, 256, (800, 6)).astype(np.uint8)
X = CODES.astype(np.float32)


def labels(n_classes):
    return (CODES[:400, 0] // 40 + np.random.RandomState(1).randint(0, 2, 400)) % n_classes


def settings(n_columns=6, max_features=2):
    limits = Limits(3, max_features, NO_DEPTH_LIMIT, 1, 0)
    return CumlGrower(2).settings((500, n_columns), 3, limits, 7)


def test_we_set_every_parameter_of_the_forest_and_no_other():
    with warnings.catch_warnings(action="error"):
        held = RandomForestClassifier(**settings()).get_params()
    assert held.pop("class_weight", None) is None
    assert held.pop("handle", None) is None
    assert held == settings()
    assert held.keys() == FOREST_KEYWORDS.keys()


def test_weights_are_detected_and_the_double_has_the_signature_of_fit():
    assert CumlGrower().weighted == (RELEASE >= (26, 8))
    double = NewForest if CumlGrower().weighted else OldForest
    real = inspect.signature(RandomForestClassifier.fit).parameters
    assert list(real)[:4] == list(inspect.signature(double.fit).parameters)


def test_the_release_is_one_that_we_support():
    assert engines.OLDEST_CUML <= RELEASE <= engines.NEWEST_CUML


def test_cuml_installs_rmm_as_the_double_does():
    assert cupy.cuda.get_allocator() is rmm_cupy_allocator
    assert inspect.isclass(rmm.DeviceBuffer)
    assert inspect.isclass(rmm.mr.CudaMemoryResource)
    assert issubclass(rmm.mr.PoolMemoryResource, rmm.mr.UpstreamResourceAdaptor)
    assert callable(rmm.mr.PoolMemoryResource.pool_size)
    assert callable(rmm.mr.UpstreamResourceAdaptor.get_upstream)


def test_cudf_has_the_containers_that_we_bring_to_the_host():
    for kind in cudf.Series, cudf.DataFrame, cudf.Index:
        assert inspect.isclass(kind)
        assert callable(kind.to_pandas)


def test_no_column_is_lost_to_rounding():
    for n_columns in range(1, 201):
        for count in range(1, n_columns + 1):
            share = compute_max_features(settings(n_columns, count)["max_features"], n_columns)
            assert int(np.float32(share) * np.float32(n_columns)) == count


def build(trees, n_classes):
    """A real Treelite model in float32, put together node by node as cuML's are."""
    builder = ModelBuilder(
        threshold_type="float32",
        leaf_output_type="float32",
        metadata=Metadata(6, "kMultiClf", True, 1, [n_classes], (1, n_classes)),
        tree_annotation=TreeAnnotation(len(trees), [0] * len(trees), [-1] * len(trees)),
        postprocessor=PostProcessorFunc("identity_multiclass"),
        base_scores=[0.0] * n_classes,
    )
    for tree in trees:
        builder.start_tree()
        for node, left in enumerate(tree["cleft"].tolist()):
            builder.start_node(node)
            if left < 0:
                start = int(tree["leaf_vector_begin"][node])
                builder.leaf(tree["leaf_vector"][start : start + n_classes].tolist())
            else:
                builder.numerical_test(
                    int(tree["split_index"][node]),
                    float(tree["threshold"][node]),
                    default_left=True,
                    opname="<=",
                    left_child_key=left,
                    right_child_key=left + 1,
                )
            builder.data_count(int(tree["data_count"][node]))
            builder.end_node()
        builder.end_tree()
    return builder.commit()


def assert_extracted(forest, n_classes):
    """Our copies of the trees vote as Treelite says the originals do, once those are gone."""
    model = forest.as_treelite()
    expected = treelite.gtil.predict_per_tree(model, X.astype(model.input_type))
    foreign = [ForeignTree.from_treelite(model, number) for number in range(model.num_tree)]
    del model
    numbering = np.arange(6), 6, np.arange(n_classes), n_classes
    trees = Trees.concatenate([tree.convert(*numbering) for tree in foreign])
    trees.check(6, n_classes)
    for number in range(len(trees)):
        vote_counts = np.zeros((len(X), n_classes), np.uint32)
        trees.part(number, number + 1).add_votes(Cpu(), CODES, vote_counts)
        np.testing.assert_allclose(vote_counts / VOTE, expected[:, number], atol=1 / VOTE)
    return trees


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("options", [{}, {"max_depth": 3}, {"min_samples_leaf": 400}])
def test_trees_in_cumls_layout_are_extracted(n_classes, options):
    tree = DecisionTreeClassifier(random_state=0, **options).fit(X[:400], labels(n_classes)).tree_
    # cuML's thresholds are values of the data, so rows tie with them.
    fields = treelite_fields(tree, np.floor(tree.threshold))
    model = build([fields, fields], n_classes)
    for name, imitated in fields.items():
        real = model.get_tree_accessor(1).get_field(name)
        np.testing.assert_array_equal(real, imitated, name, strict=True)
    forest = RandomForestClassifier(**settings())
    vars(forest).update(_treelite_model_bytes=model.serialize_bytes(), n_features_in_=6)
    assert_extracted(forest, n_classes)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_a_forest_that_cuml_translated_is_extracted(n_classes):
    peer = sklearn.ensemble.RandomForestClassifier(3, bootstrap=False, max_depth=6, random_state=0)
    forest = RandomForestClassifier(**settings())
    vars(forest).update(forest._attrs_from_cpu(peer.fit(X[:400], labels(n_classes))))
    gains = assert_extracted(forest, n_classes).gains
    falls = sum(tree.tree_.compute_feature_importances(normalize=False) for tree in peer)
    assert gains / gains.sum() == pytest.approx(falls / falls.sum(), abs=1e-4)


@pytest.mark.skipif(not HAS_GPU, reason="cuML fits only on a GPU")
@pytest.mark.parametrize("n_classes", [2, 5])
def test_a_forest_that_cuml_fitted_is_extracted(n_classes):
    forest = RandomForestClassifier(**settings() | {"n_bins": 400})
    assert_extracted(forest.fit(X[:400], labels(n_classes).astype(np.int32)), n_classes)


def test_the_warning_that_we_silence_is_treelites():
    library = next((Path(treelite.__file__).parent / "lib").glob("libtreelite*")).read_bytes()
    message = re.search(rb"[ -~]*newer Treelite[ -~]*", library)[0].decode()
    assert any(
        re.match(pattern, f"[12:00:00] file.cc:1: {message}") for pattern in ROUTINE_WARNINGS
    )


@pytest.mark.parametrize(("name", "module"), CUML_COUNTERPARTS.items())
def test_every_counterpart_translates_and_can_be_bagged(name, module):
    kind, ours = getattr(getattr(cuml, module), name), getattr(getattr(sklearn, module), name)()
    assert inspect.ismethod(kind.from_sklearn)
    assert isinstance(ours, kind._get_cpu_class())
    counterpart = clone(kind(**kind._params_from_cpu(with_retired_parameters(ours))))
    for estimator in counterpart, make_pipeline(StandardScaler(), counterpart):
        engines.check_engine("auto", estimator)
        assert traits.is_from_cuml(estimator)
        assert not traits.takes_missing(estimator)
        assert not traits.reads_tables(estimator)
    if name == "SVC":
        counterpart.set_params(decision_function_shape="ovo", random_state=1)
        assert not traits.gives_probabilities(counterpart)


@pytest.mark.skipif(HAS_GPU, reason="needs a machine without a GPU")
def test_without_a_gpu_an_installed_cuml_falls_back(monkeypatch):
    monkeypatch.setattr(engines, "_announced", set())
    assert engines.why_no_cuml() is None
    with pytest.warns(engines.EngineFallbackWarning, match="no working NVIDIA driver"):
        model = SubsampledForestClassifier(5, engine="cuml").fit(X[:400], labels(2))
    assert model.engine_ == "sklearn"
    with pytest.raises(DeviceError, match="no working NVIDIA driver"):
        model.set_params(device="cuda").fit(X[:400], labels(2))
    with pytest.raises(DeviceError, match="A cuML estimator needs a GPU"):
        SubsampledBaggingClassifier(cuml.svm.SVC()).fit(X[:400], labels(2))


def test_other_engines_leave_cuml_unimported():
    script = (
        "import sys, gpu_ensembles\n"
        "gpu_ensembles.SubsampledForestClassifier(2).fit([[0], [1]], [0, 1]).predict([[0]])\n"
        "assert 'cuml' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])
