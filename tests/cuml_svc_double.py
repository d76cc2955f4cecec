"""A strict stand-in for cuML's binary SVC as the SVM ensemble calls it; libsvm does the solving."""

import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import sklearn.svm

from tests.cuml_double import HAS_CUML, _read, _whole, cuml_double


def _positive(value):
    return type(value) is float and value > 0


SVC_KEYWORDS = {
    "C": _positive,
    "kernel": lambda value: value == "rbf",
    "gamma": _positive,
    "tol": _positive,
    "cache_size": _positive,
    "max_iter": _whole(1),
    "class_weight": lambda value: value is None,
    "verbose": lambda value: value is False,
    "output_type": lambda value: value == "cupy",
}
SVC_ATTRIBUTES = ("support_", "dual_coef_", "intercept_", "n_iter_")


class BinarySVC:
    def __init__(self, **settings):
        assert settings.keys() == SVC_KEYWORDS.keys()
        for name, is_valid in SVC_KEYWORDS.items():
            assert is_valid(settings[name]), f"{name}={settings[name]!r}"
        self._settings = {name: settings[name] for name in ("C", "gamma", "tol", "max_iter")}

    def fit(self, X, y, sample_weight=None):
        X, y = _read(X, np.float32, 2), _read(y, np.int32, 1)
        assert set(y.tolist()) == {0, 1}, "cuML refuses one class, and misplaces weights with three"
        if sample_weight is not None:
            sample_weight = _read(sample_weight, np.float32, 1)
            assert sample_weight.min() > 0
        sys.modules["cuml"].fits.append(SimpleNamespace(settings=self._settings, X=X.copy(), y=y))
        model = sklearn.svm.SVC(**self._settings).fit(X, y, sample_weight)
        put = sys.modules["cupy"].asarray
        self.support_, self.n_iter_ = put(model.support_), model.n_iter_
        self.dual_coef_ = put(model.dual_coef_.astype(np.float32))
        self.intercept_ = put(model.intercept_.astype(np.float32))
        return self


@contextmanager
def svc_double(**options):
    with cuml_double(**options) as cuml:
        cuml.svm.SVC = BinarySVC
        yield cuml


@contextmanager
def cuml_svc():
    """Real cuML where it can run, and otherwise the double."""
    if HAS_CUML:
        yield
    else:
        with svc_double():
            yield
