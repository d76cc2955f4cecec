"""A strict stand-in for the part of cuML that we call, on the emulator's device arrays.

    with cuml_engine():
        SubsampledForestClassifier(engine="cuml").fit(X, y)

It refuses what cuML refuses, and also what cuML would quietly misread, copy or warn about. Its
trees are scikit-learn's, on cuML's quantiles and in cuML's layout, so it shows that our calls are
right, not how well cuML learns. tests/real_cuml holds it to the real package.
"""

import sys
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace
from unittest import mock

import numpy as np
import sklearn.linear_model
import sklearn.svm
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.tree import DecisionTreeClassifier

from gpu_ensembles.training.engines import why_no_cuml
from tests.devices import HAS_GPU, emulator
from tests.rmm_double import rmm_modules

# The forest of 26.02 is as that of 26.06, and the forest of 26.08 as that of 26.10.
RELEASES = ("26.06", "26.10")
HAS_CUML = HAS_GPU and why_no_cuml() is None


class Abort(BaseException):
    """Where real cuML ends the process, so that no `except Exception` may hide it."""


def _whole(least, most=2**31 - 1):
    return lambda value: type(value) is int and least <= value <= most


def _fraction(value):
    return type(value) is float and 0 < value <= 1


# Defaults differ between releases, so every one of these must be given.
FOREST_KEYWORDS = {
    "n_estimators": _whole(1),
    "split_criterion": lambda value: value == "gini",
    "bootstrap": lambda value: value is False,
    "max_samples": lambda value: _fraction(value) and value == 1,
    "max_depth": _whole(1),
    "max_leaves": lambda value: type(value) is int and value == -1,
    "max_features": _fraction,
    "n_bins": _whole(1, 1024),
    "min_samples_leaf": _whole(1),
    "min_samples_split": _whole(2),
    "min_impurity_decrease": lambda value: type(value) is float and value >= 0,
    "max_batch_size": _whole(1),
    "random_state": _whole(0, 2**32 - 1),
    "n_streams": _whole(1),
    "oob_score": lambda value: value is False,
    "verbose": lambda value: value is False,
    "output_type": lambda value: value in ("cupy", "numpy"),
}


def _require_first_gpu():
    if sys.modules["cupy"].cuda.runtime.getDevice() != 0:
        raise Abort("cuML's threads and handles work on the first GPU, whichever is selected")


def _read(array, dtype, ndim):
    """The values of a device array, which cuML reads in place: no transfer is counted."""
    cupy = sys.modules["cupy"]
    assert isinstance(array, cupy.ndarray), "cuML was given a host array"
    _require_first_gpu()
    assert array.device.id == cupy.cuda.runtime.getDevice(), "the array is on another GPU"
    assert (array.dtype, array.ndim) == (dtype, ndim)
    assert array.flags.f_contiguous, "cuML would copy this array"
    assert np.isfinite(array._values).all()
    return array._values


class TreeliteModel:
    def __init__(self, trees):
        self._trees = [{name: field.copy() for name, field in tree.items()} for tree in trees]
        self.num_tree = len(trees)

    def get_tree_accessor(self, number):
        return SimpleNamespace(get_field=self._trees[number].__getitem__)

    def __del__(self):
        # Real fields are views of memory that goes with the model.
        for tree in self._trees:
            for field in tree.values():
                field[...] = 77


def treelite_fields(tree, thresholds):
    """A scikit-learn tree as cuML exports its own: breadth first, in float32."""
    order = [0]
    for node in order:
        if tree.children_left[node] >= 0:
            order += [tree.children_left[node], tree.children_right[node]]
    leaf, width = tree.children_left[order] < 0, tree.value.shape[2]
    left = np.where(leaf, -1, np.argsort(order)[tree.children_left[order]])
    ends = np.cumsum(leaf) * width
    return {
        "cleft": left.astype(np.int32),
        "cright": np.where(leaf, -1, left + 1).astype(np.int32),
        "split_index": np.where(leaf, -1, tree.feature[order]).astype(np.int32),
        "threshold": np.where(leaf, 0, thresholds[order]).astype(np.float32),
        "cmp": np.where(leaf, 0, 3).astype(np.int8),
        "leaf_vector": tree.value[order][leaf].ravel().astype(np.float32),
        "leaf_vector_begin": (ends - leaf * width).astype(np.uint64),
        "leaf_vector_end": ends.astype(np.uint64),
        "data_count": tree.n_node_samples[order].astype(np.uint64),
    }


class Forest:
    """`fits` lists every fit: its settings, rows, labels and weights."""

    fits: list
    samples_quantiles: bool

    def __init__(self, **settings):
        if unknown := settings.keys() - FOREST_KEYWORDS.keys():
            raise TypeError(f"__init__() got an unexpected keyword argument {unknown.pop()!r}")
        self.settings = settings

    def _fit(self, X, y, weights):
        for name, is_valid in FOREST_KEYWORDS.items():
            assert is_valid(self.settings[name]), f"{name}={self.settings[name]!r}"
        given = SimpleNamespace(**self.settings)
        X, y = _read(X, np.float32, 2), _read(y, np.int32, 1)
        classes, y = np.unique(y, return_inverse=True)
        assert len(X) == len(y) >= given.n_bins, "cuML would warn, and lower n_bins"
        assert len(classes) > 1, "cuML would pad its leaves to two classes"
        # Both fail inside an OpenMP loop, where an exception ends the process.
        bin_bytes = (8 if weights is None else 16) if self.samples_quantiles else 4
        workspace = given.max_batch_size * given.n_bins * 10 * len(classes) * bin_bytes
        if min(given.n_streams, given.n_estimators) * workspace > sys.modules["rmm"].room():
            raise Abort("terminate called after throwing an instance of 'rmm::out_of_memory'")
        if not self.samples_quantiles and 4 * given.n_bins * (len(classes) + 1) + 20 > 48 * 1024:
            raise Abort("Not enough shared memory. Consider reducing max_n_bins.")
        if weights is not None:
            weights = _read(weights, np.float64, 1)
            assert weights.shape == y.shape
            assert weights.min() > 0
        self.fits.append(SimpleNamespace(settings=given, X=X.copy(), y=y, weights=weights))

        random = np.random.RandomState(given.random_state)
        seen = X[random.permutation(len(X))[: 4 * given.n_bins]] if self.samples_quantiles else X
        ranks = np.arange(1, given.n_bins + 1) * len(seen) // given.n_bins - 1
        quantiles = np.sort(seen, axis=0)[ranks]
        edges = [np.unique(column) for column in quantiles.T]
        bins = np.column_stack([np.searchsorted(*pair) for pair in zip(edges, X.T, strict=True)])
        self._trees = []
        for _ in range(given.n_estimators):
            tree = DecisionTreeClassifier(
                max_depth=given.max_depth,
                max_features=max(1, int(np.float32(given.max_features) * np.float32(X.shape[1]))),
                min_samples_leaf=given.min_samples_leaf,
                # cuML takes no split of zero gain.
                min_impurity_decrease=1e-12,
                random_state=random.randint(2**31),
            ).fit(bins, y, weights)
            splits = zip(tree.tree_.feature, tree.tree_.threshold, strict=True)
            thresholds = [edges[column][int(at)] if column >= 0 else 0 for column, at in splits]
            self._trees.append(treelite_fields(tree.tree_, np.array(thresholds)))
        return self

    def as_treelite(self):
        return TreeliteModel(self._trees)


class OldForest(Forest):
    samples_quantiles = False

    def fit(self, X, y, *, convert_dtype=True):
        return self._fit(X, y, None)


class NewForest(Forest):
    samples_quantiles = True

    def fit(self, X, y, sample_weight=None):
        return self._fit(X, y, sample_weight)


class SVC(ClassifierMixin, BaseEstimator):
    __module__ = "cuml.svm.svc"
    probability = False

    def __init__(self, *, C=1.0, decision_function_shape="ovo", random_state=None):
        self.C = C
        self.decision_function_shape = decision_function_shape
        self.random_state = random_state

    @classmethod
    def from_sklearn(cls, model):
        if callable(model.kernel):
            raise ValueError("a callable kernel is not supported")
        assert not model.probability, 'cuML 26.02 takes "deprecated" for True'
        return cls(C=model.C, decision_function_shape=model.decision_function_shape)

    def fit(self, X, y, sample_weight=None):
        assert sample_weight is None, "before 26.10, cuML ignores the weights of several classes"
        assert self.decision_function_shape == "ovo"
        assert _whole(0, 2**32 - 1)(self.random_state)
        assert isinstance(X, sys.modules["cupy"].ndarray), "cuML was given a host array"
        self.model_ = sklearn.svm.SVC(C=self.C).fit(X._values, _read(y, np.int32, 1))
        return self

    def predict(self, X):
        _require_first_gpu()
        if isinstance(X, np.ndarray):
            return self.model_.predict(X)
        return type(X)(self.model_.predict(X._values))

    def predict_proba(self, X):
        raise AssertionError("cuML 26.02 has this method, but it needs probability=True")


class LogisticRegression(ClassifierMixin, BaseEstimator):
    __module__ = "cuml.linear_model.logistic_regression"
    predict = SVC.predict

    def __init__(self, *, penalty="l2", C=1.0):
        self.penalty = penalty
        self.C = C

    @classmethod
    def from_sklearn(cls, model):
        if model.intercept_scaling != 1:
            raise ValueError(f"`intercept_scaling={model.intercept_scaling}` is not supported")
        return cls(penalty="l2" if model.penalty == "deprecated" else model.penalty, C=model.C)

    def fit(self, X, y):
        self.model_ = sklearn.linear_model.LogisticRegression(C=self.C)
        self.model_.fit(X._values, _read(y, np.int32, 1))
        return self


@contextmanager
def replaced_modules(modules):
    """Unlike `patch.dict`, this keeps the modules that are first imported meanwhile."""
    earlier = {name: sys.modules[name] for name in modules if name in sys.modules}
    sys.modules.update(modules)
    try:
        yield
    finally:
        for name in modules:
            del sys.modules[name]
        sys.modules.update(earlier)


@contextmanager
def cuml_double(release="26.10", **emulator_options):
    """Make `import cuml` give the double, on the emulator. Its `fits` lists the forests' fits."""
    names = "cuml", "cuml.ensemble", "cuml.linear_model", "cuml.svm"
    cuml, *parts = modules = [ModuleType(name) for name in names]
    cuml.ensemble, cuml.linear_model, cuml.svm = parts
    cuml.__version__, cuml.fits = f"{release}.00", []
    cuml.ensemble.RandomForestClassifier = OldForest if release < "26.08" else NewForest
    cuml.linear_model.LogisticRegression, cuml.svm.SVC = LogisticRegression, SVC
    with (
        emulator(**{"free_bytes": 2**33} | emulator_options) as cupy,
        replaced_modules(dict(zip(names, modules, strict=True)) | rmm_modules(cupy)),
        mock.patch.object(Forest, "fits", cuml.fits, create=True),
    ):
        # As importing cuML does.
        cupy.cuda.set_allocator(sys.modules["rmm.allocators.cupy"].rmm_cupy_allocator)
        yield cuml


@contextmanager
def cuml_engine(release="26.10"):
    """Real cuML where it can run, and otherwise the double of this release."""
    if HAS_CUML:
        import cuml

        yield cuml
    else:
        with cuml_double(release) as cuml:
            yield cuml
